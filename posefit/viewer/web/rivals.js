{
  let redraws = [];

  function figure(shot, step, title, place) {
    const canvas = page.element("canvas", { role: "img", ariaLabel: title }), note = page.element("span", { className: "aside" });
    canvas.style.maxHeight = "320px";
    redraws.push(page.painter(canvas, (...surface) => {
      note.textContent = `residuals ×${shots.draw(...surface, { shot, step, view: shots.home(shot) }).magnification}`;
    }));
    const stage = page.element("div", { className: "stage" }, canvas, page.element("div", { className: "key" }, note));
    const words = [page.element("b", {}, title), ` · ${step.caption}`, page.element("div", { className: "note" }, place)];
    return page.element("figure", {}, stage, page.element("figcaption", {}, ...words));
  }

  page.watch(["frame"], ({ shot }) => {
    redraws = [];
    const rivals = shot.rivals.map((rival, index) => figure(shot, rival, `Rival pose ${index + 1}`, rival.place));
    const shown = rivals.length ? [figure(shot, shot.answer, "The answer", shot.place), ...rivals] : ["This frame has no rival."];
    page.find("rival-poses").replaceChildren(...shown);
  });
  page.watch(["photosLoaded"], () => redraws.forEach((redraw) => redraw()));
}
