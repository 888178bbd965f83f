// What does not fit its place is laid out anew, whichever panel it is in, so that nothing is hidden.
{
  /** A table too wide for its holder puts each row on several lines, with its columns' titles among them. */
  page.fitTable = (table) => {
    const holder = table.parentElement;
    table.classList.remove("stacked");
    if (table.offsetWidth <= holder.clientWidth + 1) return;
    const titles = [...(table.tHead?.rows[0].cells ?? [])].map((cell) => cell.textContent.trim());
    for (const cell of table.querySelectorAll("td")) cell.dataset.title = titles[cell.cellIndex] ?? "";
    table.classList.add("stacked");
  };

  /** A plot shown too small to read can be enlarged, and then scrolls. */
  function offerEnlarging(plot) {
    const holder = page.element("div", { className: "scrolls" }), button = page.element("button", { className: "enlarge" }, "Enlarge");
    plot.replaceWith(holder);
    holder.append(plot);
    holder.after(button);
    button.onclick = () => {
      const isEnlarged = plot.classList.toggle("enlarged");
      button.textContent = isEnlarged ? "Fit to the page" : "Enlarge";
      holder.tabIndex = isEnlarged ? 0 : -1;
    };
    return () => (button.hidden = !plot.classList.contains("enlarged") && plot.clientWidth > 0.42 * plot.naturalWidth);
  }

  addEventListener("load", () => {
    const plots = [...document.querySelectorAll("main img")].map(offerEnlarging);
    const fit = () => {
      for (const table of document.querySelectorAll("main table")) page.fitTable(table);
      for (const check of plots) check();
      for (const holder of document.querySelectorAll(".scrolls, .advice")) {
        const scrolls = holder.scrollWidth > holder.clientWidth + 1 || holder.scrollHeight > holder.clientHeight + 1;
        scrolls ? (holder.tabIndex = 0) : holder.removeAttribute("tabindex");
      }
    };
    fit();
    addEventListener("resize", fit);
    addEventListener("toggle", fit, true);
  });
}
