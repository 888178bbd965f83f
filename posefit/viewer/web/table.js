/** Fill a table with parameters, each [name, value, std, state]. */
page.showParameters = (table, parameters) => {
  const note = (std, state) => (!state ? [std] : state === "undetermined" && std ? [`${std} `, page.tag(state)] : [page.tag(state)]);
  const row = ([name, value, std, state]) =>
    page.element("tr", {}, ...[[name], [value], note(std, state)].map((cell) => page.element("td", {}, ...cell)));
  table.replaceChildren(page.element("tbody", {}, ...parameters.map(row)));
  page.fitTable(table);
};

/**
 * A table in `holder` that sorts and pages, so that 100,000 rows cost no more to show than 12.
 * Rows are numbers. A column is {title, value(row), show(value, row)?, words?}.
 */
page.sortedTable = (holder, columns, { sortBy, descending, onChoose }) => {
  const PAGE = 12, words = new Intl.Collator("en", { numeric: true }).compare;
  let rows = [], first = 0, chosen = null;
  const classes = (column) => (column.words ? "words" : "");
  const heads = columns.map((column, index) => {
    const onclick = () => {
      [sortBy, descending] = [index, index === sortBy ? !descending : !column.words];
      sort();
    };
    return page.element("th", { className: classes(column) }, page.element("button", { onclick }, column.title));
  });
  const body = page.element("tbody"), range = page.element("span", { className: "note grow" });
  // At an end, a button is not `disabled`, since it would drop the keyboard's focus.
  const turn = (label, by) => page.element("button", { onclick: () => first + by in rows && show(first + by) }, label);
  const back = turn("Previous", -PAGE), on = turn("Next", PAGE);
  const table = page.element("table", { className: "sorted" }, page.element("thead", {}, page.element("tr", {}, ...heads)), body);
  holder.append(page.element("div", { className: "scrolls" }, table), page.element("div", { className: "bar" }, range, back, on));

  function sort() {
    const column = columns[sortBy], keys = [], sign = descending ? -1 : 1;
    // What has no value, as behind the camera, counts as worst.
    for (const row of rows) keys[row] = column.value(row);
    const size = (row) => (Number.isFinite(keys[row]) ? keys[row] : Number.MAX_VALUE);
    rows.sort(column.words ? (a, b) => sign * words(keys[a], keys[b]) : (a, b) => sign * (size(a) - size(b)));
    heads.forEach((head, index) => (head.ariaSort = index !== sortBy ? null : descending ? "descending" : "ascending"));
    show(0);
  }

  function line(row) {
    const cell = (column) => {
      const value = column.value(row), shown = column.show?.(value, row) ?? (column.words ? value : page.number(value));
      return page.element("td", { className: classes(column) }, shown);
    };
    return page.element("tr", { tabIndex: -1, onclick: () => onChoose(row) }, ...columns.map(cell));
  }

  // The rows are one stop for Tab, and keys move among them.
  body.onkeydown = (event) => {
    const here = first + event.target.sectionRowIndex;
    const by = { Enter: 0, " ": 0, ArrowUp: -1, ArrowDown: 1, PageUp: -PAGE, PageDown: PAGE, Home: -Infinity, End: Infinity }[event.key];
    if (by === undefined || event.altKey) return;
    event.preventDefault();
    const index = page.clamp(here + by, 0, rows.length - 1);
    onChoose(rows[index]);
    reveal(index);
    body.rows[index - first].focus();
  };

  function reveal(index) {
    const start = index - (index % PAGE);
    index < 0 || start === first ? mark() : show(start);
  }

  function show(start) {
    first = start;
    const last = Math.min(first + PAGE, rows.length);
    body.replaceChildren(...rows.slice(first, last).map(line));
    range.textContent = rows.length ? `${page.count(first + 1)}–${page.count(last)} of ${page.count(rows.length)}` : "No match";
    back.hidden = on.hidden = rows.length <= PAGE;
    [back.ariaDisabled, on.ariaDisabled] = [first === 0, last === rows.length];
    mark();
    page.fitTable(table);
  }

  function mark() {
    const place = rows.slice(first, first + PAGE).indexOf(chosen);
    [...body.rows].forEach((element, index) => {
      element.classList.toggle("chosen", index === place);
      Object.assign(element, { ariaCurrent: index === place || null, tabIndex: index === Math.max(place, 0) ? 0 : -1 });
    });
  }

  return {
    setRows(numbers) {
      rows = numbers;
      sort();
    },
    /** Mark a row, and turn to its page. */
    choose(row) {
      chosen = row;
      reveal(rows.indexOf(row));
    },
  };
};
