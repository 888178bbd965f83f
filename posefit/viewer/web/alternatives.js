{
  let redraws = [];

  function figure(frameView, step, title, position) {
    const canvas = page.element("canvas", { role: "img", ariaLabel: title }), key = page.element("div", { className: "key" });
    canvas.style.maxHeight = "320px";
    redraws.push(page.painter(canvas, (...surface) => {
      page.showLegend(key, frameViews.draw(...surface, { frameView, step, view: frameViews.home(frameView) }).legend);
    }));
    const viewport = page.element("div", { className: "viewport" }, canvas, key);
    const words = [page.element("b", {}, title), ` · ${step.caption}`, page.element("div", { className: "note" }, position)];
    return page.element("figure", {}, viewport, page.element("figcaption", {}, ...words));
  }

  page.watch(["frame"], ({ frameView }) => {
    redraws = [];
    const alternatives = frameView.alternatives.map((alternative, index) => figure(frameView, alternative, `Alternative pose ${index + 1}`, alternative.position));
    const shown = alternatives.length ? [figure(frameView, frameView.answer, "The answer", frameView.position), ...alternatives] : ["This frame has no second solution."];
    page.find("alternative-poses").replaceChildren(...shown);
  });
  page.watch(["photosLoaded"], () => redraws.forEach((redraw) => redraw()));
}
