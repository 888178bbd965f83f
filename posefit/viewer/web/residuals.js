{
  const { state } = page, search = page.find("find-point");
  const observed = (side) => (row) => state.shot.observed[2 * row + side];
  const residual = (side) => (row) => shots.residuals(state.shot.answer)[2 * row + side];
  const length = (row) => Math.hypot(residual(0)(row), residual(1)(row));
  let worst = 0;

  const table = page.sortedTable(page.find("residual-table"), [
    { title: "Point", value: (row) => state.shot.name(row), words: true },
    { title: "u", value: observed(0), wide: true },
    { title: "v", value: observed(1), wide: true },
    { title: "du", value: residual(0), wide: true },
    { title: "dv", value: residual(1), wide: true },
    { title: "Residual", value: length },
    { title: "Use", value: (row) => (state.shot.outliers.has(row) ? "outlier" : "used"), words: true,
      show: (use) => (use === "used" ? use : page.tag(use)) },
  ], { sortBy: 5, descending: true, onChoose: (point) => page.set({ point }) });

  function fill() {
    const wanted = search.value.trim().toLowerCase(), rows = [...Array(state.shot.size).keys()];
    table.setRows(wanted ? rows.filter((row) => state.shot.name(row).toLowerCase().includes(wanted)) : rows);
  }

  /** On the chosen point, or else the worst, and as near as keeps its residual in sight. */
  function closeUp() {
    const { shot } = state, point = state.point ?? worst, height = shot.focus[3] - shot.focus[1];
    const nearest = Math.max(6, Math.sqrt(shot.size) / 2), zoom = page.clamp(height / 3 / (length(point) || 1e-9), 0.5, nearest);
    return { point, view: { u: observed(0)(point), v: observed(1)(point), zoom } };
  }

  const redraw = page.painter(page.find("close-up"), (...surface) => {
    shots.draw(...surface, { shot: state.shot, step: state.shot.answer, magnify: 1, ...closeUp() });
  });

  search.oninput = fill;
  page.find("show-point").onclick = () => {
    page.set({ step: state.shot.steps.length - 1, ...closeUp() });
    page.find("picture").scrollIntoView();
  };
  page.watch(["frame"], ({ shot }) => {
    worst = 0;
    for (let row = 1; row < shot.size; row++) if (length(row) > length(worst)) worst = row;
    const sample = `The page holds a sample: ${page.count(shot.size)} of ${page.count(shot.count)} observations.`;
    Object.assign(page.find("rows-left-out"), { hidden: shot.size === shot.count, textContent: sample });
    fill();
  });
  page.watch(["frame", "point"], ({ shot, point }) => {
    table.choose(point);
    const about = shots.describe(shot, shot.answer, point ?? worst);
    page.find("close-up-caption").textContent = point === null ? `Largest: ${about}` : about;
  });
  page.watch(["frame", "point", "photosLoaded"], redraw);
}
