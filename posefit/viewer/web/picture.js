// The page's state: `frame` (an index into the frames), `step`, `view`, `magnify`, and the chosen `point`.
page.showFrame = (frame) => {
  const frameView = frameViews.at(frame);
  if (frame !== page.state.frame) page.set({ frame, frameView, step: frameView.steps.length - 1, view: frameViews.home(frameView), point: null });
};
page.showFrame(page.data.picture.first);

/** The frame so many after the chosen one, if there is one. */
page.stepFrame = (by) => page.showFrame(page.clamp(page.state.frame + by, 0, page.data.picture.frames.length - 1));

{ // The overlay
  const canvas = page.find("overlay"), tooltip = page.find("tooltip"), { state } = page;
  let marks = [], isStepping = false;

  const redraw = page.painter(canvas, (pen, width, height) => {
    const { frameView, view } = state, drawn = frameViews.draw(pen, width, height, { ...state, step: frameView.steps[state.step] });
    marks = drawn.marks;
    const share = marks.length < frameView.count ? `${page.count(marks.length)} of ${page.count(frameView.count)} points drawn · ` : "";
    page.showLegend(page.find("overlay-key"), drawn.legend);
    page.find("view-note").textContent = `${share}zoom ${page.count(Math.round(100 * view.zoom))}%`;
    canvas.classList.toggle("holds-touch", view.zoom > 1);
    if (isStepping) describe(state.point, marks.find((mark) => mark.row === state.point)?.observed);
    isStepping = false;
  });
  page.watch(["frame", "step", "view", "magnify", "point", "photosLoaded"], () => {
    tooltip.hidden = true;
    redraw();
  });

  const scale = () => frameViews.scaleOf(state.frameView, state.view, canvas.clientWidth, canvas.clientHeight);

  function zoom(factor, x, y) {
    const { view } = state, shift = (1 - 1 / factor) / scale();
    const [across, down] = [x - canvas.clientWidth / 2, y - canvas.clientHeight / 2];
    page.set({ view: { u: view.u + across * shift, v: view.v + down * shift, zoom: view.zoom * factor } });
  }

  /** The zoom that shows the whole image. */
  function least() {
    const { focus, imageBox: box } = state.frameView;
    return box ? Math.min(1, (focus[2] - focus[0]) / (box[2] - box[0])) : 1;
  }

  function rowNear(x, y) {
    let best = null, reach = 14;
    for (const mark of marks) {
      for (const [markX, markY] of [mark.observed, mark.expected]) {
        const distance = Math.hypot(markX - x, markY - y);
        if (distance < reach) [best, reach] = [mark.row, distance];
      }
    }
    return best;
  }

  function describe(row, [x, y] = [0, 0]) {
    tooltip.hidden = row === null;
    if (row === null) return;
    tooltip.textContent = frameViews.describe(state.frameView, state.frameView.steps[state.step], row);
    tooltip.style.left = "0";
    tooltip.style.left = `${page.clamp(x + 14, 0, canvas.clientWidth - tooltip.offsetWidth)}px`;
    tooltip.style.top = `${canvas.offsetTop + (y > 70 ? y - 14 - tooltip.offsetHeight : y + 20)}px`;
  }

  /** Choose the point with the next smaller residual, or the next larger, and keep it in view. */
  function stepPoint(by) {
    const { frameView, view } = state, rows = frameViews.worstFirst(frameView);
    const point = rows[page.clamp(rows.indexOf(state.point) + by, 0, rows.length - 1)];
    const [u, v] = frameView.observed.subarray(2 * point, 2 * point + 2);
    const isInView = 2 * scale() * Math.abs(u - view.u) < canvas.clientWidth && 2 * scale() * Math.abs(v - view.v) < canvas.clientHeight;
    isStepping = true;
    page.set({ point, view: isInView ? { ...view } : { ...view, u, v } });
  }

  const stepIteration = (by) => page.set({ step: page.clamp(state.step + by, 0, state.frameView.steps.length - 1) });

  page.gestures(canvas, {
    zoom,
    least,
    level: () => state.view.zoom,
    pan: (dx, dy) => page.set({ view: { ...state.view, u: state.view.u - dx / scale(), v: state.view.v - dy / scale() } }),
    reset: () => page.set({ view: frameViews.home(state.frameView) }),
    hover: (x, y) => describe(rowNear(x, y), [x, y]),
    click(x, y) {
      page.set({ point: rowNear(x, y) });
      describe(state.point, [x, y]);
    },
    keys: {
      ArrowLeft: () => stepIteration(-1),
      ArrowRight: () => stepIteration(1),
      Home: () => stepIteration(-Infinity),
      End: () => stepIteration(Infinity),
      " ": () => page.find("play").click(),
      ArrowUp: () => page.stepFrame(-1),
      ArrowDown: () => page.stepFrame(1),
      n: () => stepPoint(1),
      p: () => stepPoint(-1),
      Escape: () => page.set({ point: null }),
    },
  });
  canvas.onpointerleave = (event) => (tooltip.hidden ||= event.pointerType === "mouse");
  page.find("magnify").onchange = (event) => page.set({ magnify: Number(event.target.value) });
}

{ // The slider, play, and the choice of frame
  const slider = page.find("iteration"), play = page.find("play"), frames = page.find("frame"), { state } = page;
  const last = () => state.frameView.steps.length - 1;
  let timer = null;

  function pause() {
    clearInterval(timer);
    [timer, play.textContent] = [null, "Play"];
  }

  play.onclick = () => {
    if (timer) return pause();
    if (state.step === last()) page.set({ step: 0 });
    play.textContent = "Pause";
    timer = setInterval(() => {
      page.set({ step: Math.min(state.step + 1, last()) });
      if (state.step === last()) pause();
    }, state.frameView.stepMs);
  };
  slider.oninput = () => {
    pause();
    page.set({ step: slider.valueAsNumber });
  };
  page.watch(["frame"], pause);
  frames.onchange = () => page.showFrame(frames.selectedIndex);

  page.watch(["frame", "step"], ({ frame, frameView, step }) => {
    const { title, caption, rank, parameters } = frameView.steps[step];
    Object.assign(slider, { max: last(), value: step, ariaValueText: title });
    slider.disabled = play.disabled = last() === 0;
    frames.selectedIndex = frame;
    page.find("step-title").textContent = title;
    page.find("frame-name").textContent = frames.value.includes(frameView.title) ? "" : frameView.title;
    page.find("step-caption").textContent = caption;
    page.find("rank").textContent = rank === null ? "" : `rank ${rank}`;
    page.showParameters(page.find("step-parameters"), parameters);
  });
}

{ // RMS by iteration
  const chart = page.find("rms-chart"), [LEFT, RIGHT, TOP, BOTTOM] = [46, 308, 8, 118];
  const across = ({ steps }, index) => LEFT + ((RIGHT - LEFT) * steps[index].number) / (steps.at(-1).number || 1);

  function add(tag, attributes, text = "") {
    const element = chart.appendChild(document.createElementNS(chart.namespaceURI, tag));
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    element.textContent = text;
  }

  page.watch(["frame", "step"], ({ frameView, step }) => {
    const [low, high] = frameView.powers, down = (power) => BOTTOM - ((BOTTOM - TOP) * (power - low)) / (high - low);
    chart.replaceChildren();
    for (let power = high; power >= low; power -= Math.ceil((high - low) / 5)) {
      add("line", { x1: LEFT, x2: RIGHT, y1: down(power), y2: down(power) });
      add("text", { x: LEFT - 8, y: down(power) + 4, "text-anchor": "end" }, Math.abs(power) > 3 ? `1e${power}` : Number(`1e${power}`));
    }
    add("text", { x: (LEFT + RIGHT) / 2, y: BOTTOM + 31, "text-anchor": "middle" }, "iteration (the large dot is the one shown)");
    let labelled = -Infinity;
    const dots = frameView.steps.flatMap(({ number, rms }, index) => {
      const cx = across(frameView, index);
      if (cx - labelled > 30) add("text", { x: (labelled = cx), y: BOTTOM + 17, "text-anchor": "middle" }, number);
      return rms === null ? [] : [{ cx, cy: down(Math.log10(rms)), r: index === step ? 5.5 : 2.5, class: index === step ? "now" : "" }];
    });
    add("path", { d: dots.map(({ cx, cy }, index) => `${index ? "L" : "M"}${cx} ${cy}`).join("") });
    for (const dot of dots) add("circle", dot);
  });

  chart.onclick = (event) => {
    const { frameView } = page.state, box = chart.getBoundingClientRect();
    const x = ((event.clientX - box.left) / box.width) * chart.viewBox.baseVal.width;
    const distances = frameView.steps.map((_, index) => Math.abs(across(frameView, index) - x));
    page.set({ step: distances.indexOf(Math.min(...distances)) });
  };
}
