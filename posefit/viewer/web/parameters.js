page.watch(["frame"], ({ frame }) => {
  const { lenses, lensIdx, frames } = page.data.parameters, lens = lenses[lensIdx[frame]];
  page.find("lens-title").textContent = lens.title;
  page.showParameters(page.find("lens"), lens.parameters);
  for (const [id, parameters] of Object.entries(frames[frame])) page.showParameters(page.find(id), parameters);
});
