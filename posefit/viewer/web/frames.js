{
  const frames = page.data.frames;
  const column = (title, key, more) => ({ title, value: (row) => frames[row][key], ...more });
  const table = page.sortedTable(page.find("frame-table"), [
    column("Frame", "name", { words: true }),
    column("Verdict", "verdict", { words: true }),
    column("RMS (px)", "rms"),
    column("Observations", "observations", { show: page.count }),
    column("Outliers", "outliers", { show: page.count }),
    ...(frames.some(({ marks }) => marks) ? [column("Survey marks", "marks", { show: page.count })] : []),
  ], { sortBy: 2, descending: true, onChoose: page.showFrame });
  table.setRows([...frames.keys()]);
  page.watch(["frame"], ({ frame }) => table.choose(frame));
}
