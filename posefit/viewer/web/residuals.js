{
  const { state } = page, search = page.find("find-point");
  const observed = (side) => (row) => state.frameView.observed[2 * row + side];
  const residual = (side) => (row) => frameViews.residuals(state.frameView.answer)[2 * row + side];
  const length = (row) => Math.hypot(residual(0)(row), residual(1)(row));
  let worst = 0;

  const table = page.sortedTable(page.find("residual-table"), [
    { title: "Point", value: (row) => state.frameView.name(row), words: true },
    { title: "u", value: observed(0) },
    { title: "v", value: observed(1) },
    { title: "du", value: residual(0) },
    { title: "dv", value: residual(1) },
    { title: "Residual", value: length },
    { title: "Use", value: (row) => frameViews.useOf(state.frameView, row), words: true, show: (use) => (use === "outlier" ? page.tag(use) : use) },
  ], { sortBy: 5, descending: true, onChoose: (point) => page.set({ point }) });

  function fill() {
    const wanted = search.value.trim().toLowerCase(), rows = [...Array(state.frameView.size).keys()];
    table.setRows(wanted ? rows.filter((row) => state.frameView.name(row).toLowerCase().includes(wanted)) : rows);
  }

  /** On the chosen point, or else the worst, and as near as keeps its residual in sight. */
  function closeUp() {
    const { frameView } = state, point = state.point ?? worst, height = frameView.focus[3] - frameView.focus[1];
    const nearest = Math.max(6, Math.sqrt(frameView.size) / 2), zoom = page.clamp(height / 3 / (length(point) || 1e-9), 0.5, nearest);
    return { point, view: { u: observed(0)(point), v: observed(1)(point), zoom } };
  }

  const redraw = page.painter(page.find("close-up"), (...surface) => {
    const { legend } = frameViews.draw(...surface, { frameView: state.frameView, step: state.frameView.answer, magnify: 1, ...closeUp() });
    page.showLegend(page.find("close-up-key"), legend);
  });

  search.oninput = fill;
  page.find("show-point").onclick = () => {
    page.set({ step: state.frameView.steps.length - 1, ...closeUp() });
    page.find("picture").scrollIntoView();
    page.find("overlay").focus({ preventScroll: true });
  };
  page.watch(["frame"], ({ frameView }) => {
    worst = 0;
    for (let row = 1; row < frameView.size; row++) if (length(row) > length(worst)) worst = row;
    const sample = `The page holds a sample: ${page.count(frameView.size)} of ${page.count(frameView.count)} observations.`;
    Object.assign(page.find("rows-left-out"), { hidden: frameView.size === frameView.count, textContent: sample });
    fill();
  });
  page.watch(["frame", "point"], ({ frameView, point }) => {
    table.choose(point);
    const about = frameViews.describe(frameView, frameView.answer, point ?? worst);
    page.find("close-up-caption").textContent = point === null ? `Largest: ${about}` : about;
  });
  page.watch(["frame", "point", "photosLoaded"], redraw);
}
