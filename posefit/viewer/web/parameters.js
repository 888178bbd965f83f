page.showParameters(page.find("lens"), page.data.parameters.lens);
page.watch(["frame"], ({ frame }) => {
  for (const [id, parameters] of Object.entries(page.data.parameters.frames[frame])) page.showParameters(page.find(id), parameters);
});
