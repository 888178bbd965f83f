// One frame's observations, and how to draw them. The picture, the alternatives and the close-up share it.
const frameViews = (() => {
  const { frames, names, photos, magnifications, roles, most } = page.data.picture;
  const unpacked = new Map(), images = new Map();

  function at(index) {
    if (!unpacked.has(index)) {
      const frame = frames[index], nameIdx = page.floats(frame.nameIdx);
      unpacked.set(index, {
        ...frame,
        observed: page.floats(frame.observed),
        outliers: new Set(page.floats(frame.outliers)),
        roles: new Map(frame.roles),
        size: nameIdx.length,
        name: (row) => names[nameIdx[row]],
        answer: frame.steps.at(-1),
      });
    }
    return unpacked.get(index);
  }

  /** du, dv, du, dv, … at an iteration or an alternative. Only the answer is sure to have every row. */
  const residuals = (step) => (step.unpacked ??= page.floats(step.residuals));

  /** Rows by their residual at the answer. What has none, as behind the camera, counts as worst. */
  function worstFirst(frameView) {
    if (frameView.worstFirst) return frameView.worstFirst;
    const lengths = page.chunks(residuals(frameView.answer), 2).map(([du, dv]) => (Number.isNaN(du) ? Number.MAX_VALUE : Math.hypot(du, dv)));
    return (frameView.worstFirst = [...lengths.keys()].sort((a, b) => lengths[b] - lengths[a]));
  }

  const useOf = (frameView, row) => (frameView.outliers.has(row) ? "outlier" : roles[frameView.roles.get(row)] ?? "used");

  function describe(frameView, step, row) {
    const [du, dv] = residuals(step).subarray(2 * row, 2 * row + 2);
    const error = `residual ${page.number(Math.hypot(du, dv))} px (du ${page.number(du)}, dv ${page.number(dv)})`;
    const use = useOf(frameView, row);
    return `${frameView.name(row)}${use === "used" ? "" : ` (${use})`}\n${Number.isNaN(du) ? "not in view" : error}`;
  }

  /** A view is {u, v, zoom}: the pixel in the middle, and 1 where `frameView.focus` just fits. */
  function home({ focus: [left, top, right, bottom] }) {
    return { u: (left + right) / 2, v: (top + bottom) / 2, zoom: 1 };
  }

  function scaleOf({ focus: [left, top, right, bottom] }, view, width, height) {
    return view.zoom * Math.min(width / (right - left), height / (bottom - top));
  }

  function drawPhoto(pen, frameView, toCanvas, scale) {
    if (!frameView.imageBox) return;
    const [left, top, right, bottom] = frameView.imageBox, box = [...toCanvas(left, top), (right - left) * scale, (bottom - top) * scale];
    if (frameView.photo === null) {
      pen.strokeStyle = page.style("border");
      return pen.strokeRect(...box);
    }
    if (!images.has(frameView.photo)) {
      const onload = () => page.set({ photosLoaded: (page.state.photosLoaded ?? 0) + 1 });
      images.set(frameView.photo, page.element("img", { onload, src: photos[frameView.photo] }));
    }
    const image = images.get(frameView.photo);
    if (!image.complete) return;
    Object.assign(pen, { globalAlpha: page.style("photo-opacity"), imageSmoothingEnabled: box[2] < 4 * image.width });
    pen.drawImage(image, ...box);
    pen.globalAlpha = 1;
  }

  /** Where the first points in view fall on the canvas. */
  function marksInView(frameView, step, toCanvas, width, height) {
    const errors = residuals(step), marks = [], inView = ([x, y]) => x > 0 && x < width && y > 0 && y < height;
    for (let row = 0; row < errors.length / 2 && marks.length < most.drawn; row++) {
      const u = frameView.observed[2 * row], v = frameView.observed[2 * row + 1];
      const observed = toCanvas(u, v), expected = toCanvas(u - errors[2 * row], v - errors[2 * row + 1]);
      if (inView(observed) || inView(expected)) marks.push({ row, observed, expected, outlier: frameView.outliers.has(row), role: frameView.roles.get(row) });
    }
    return marks;
  }

  function circles(pen, colour, radius, width, centres) {
    Object.assign(pen, { fillStyle: colour, strokeStyle: colour, lineWidth: width });
    for (const [x, y] of centres) {  // one path for thousands of circles is far slower
      pen.beginPath();
      pen.arc(x, y, radius, 0, 2 * Math.PI);
      width ? pen.stroke() : pen.fill();
    }
  }

  function drawMarks(pen, marks, magnification, size) {
    const used = marks.filter((mark) => !mark.outlier), rejected = marks.filter((mark) => mark.outlier);
    const joined = rejected.length <= most.outlierLines ? rejected : [], arm = 5 * Math.max(size, 0.5);
    const magnified = ({ expected: [x, y], observed: [u, v] }) => [[x, y], [x + magnification * (u - x), y + magnification * (v - y)]];
    const cross = ({ observed: [x, y] }) => [-arm, arm].map((dy) => [[x - arm, y - dy], [x + arm, y + dy]]);
    pen.setLineDash([2, 4]);
    page.stroke(pen, page.style("outlier"), 1.2, joined.map((mark) => [mark.expected, mark.observed]));
    pen.setLineDash([]);
    page.stroke(pen, page.style("outlier"), Math.max(2.5 * size, 1), rejected.flatMap(cross));
    circles(pen, page.style("observed"), 6.5 * size, Math.max(2 * size, 1), used.map((mark) => mark.observed));
    page.stroke(pen, page.style("residual"), Math.max(1.8 * size, 1), used.map(magnified));
    circles(pen, page.style("expected"), 3.2 * size, 0, [...used, ...joined].map((mark) => mark.expected));
    for (const { role, observed } of marks) if (role) page.drawSurveyed(pen, role, observed, 12);
  }

  /** Of all the marks if they are few, and otherwise of a survey's. */
  function drawNames(pen, frameView, marks, width, point) {
    const named = marks.length <= most.named ? marks : marks.filter((mark) => mark.role);
    page.drawNames(pen, width, named.map(({ row, observed, role }) => ({
      text: frameView.name(row).replace(/^(.{14}).{2,}(.{15})$/su, "$1…$2"),
      at: observed,
      colour: role ? page.style(role) : "#fff",
      rise: 17 + (role ? 6 : 0) + (row === point ? 6 : 0),
    })));
  }

  function legendOf(frameView, magnification, point) {
    const shown = new Set(frameView.roles.values());
    return [
      ["observed", "observed"],
      ["expected", "expected"],
      ["residual", `residual ×${magnification}`],
      frameView.outliers.size && ["outlier", "outlier"],
      frameView.outliers.size && ["outlier-line", "outlier's residual ×1"],
      ...Object.entries(roles).filter(([role]) => shown.has(role)),
      frameView.answer.wire[0] && ["wire", "edges"],
      ["axes", "world axes"],
      frameView.imageBox && frameView.photo === null && ["border", "image border"],
      point !== null && ["chosen", "chosen"],
    ].filter(Boolean);
  }

  /** Gives the marks drawn and their legend; a `magnify` of 0 lets the picture choose. */
  function draw(pen, width, height, { frameView, step, view, magnify = 0, point = null }) {
    const scale = scaleOf(frameView, view, width, height);
    const toCanvas = (u, v) => [width / 2 + (u - view.u) * scale, height / 2 + (v - view.v) * scale];
    const vertices = (packed) => page.chunks(page.floats(packed), 2).map(([u, v]) => toCanvas(u, v));
    const magnification = magnify || (magnifications.findLast((factor) => factor <= step.magnification / view.zoom) ?? 1);
    const marks = marksInView(frameView, step, toCanvas, width, height), ends = vertices(step.axes);
    const axes = page.chunks(ends, ends.length / 3);

    drawPhoto(pen, frameView, toCanvas, scale);
    page.stroke(pen, page.style("wire") + "c0", 1.3, page.chunks(vertices(step.wire[0]), step.wire[1]));
    page.drawAxes(pen, axes);
    drawMarks(pen, marks, magnification, page.clamp(width / 55 / Math.sqrt(marks.length + 1), 0.25, 1));
    page.nameAxes(pen, axes);
    drawNames(pen, frameView, marks, width, point);
    if (frameView.photo === null) page.label(pen, `${Number((width / scale).toPrecision(3))} px across`, [12, height - 12], page.style("border"), "left");
    if (point !== null) circles(pen, "#fff", frameView.roles.has(point) ? 18 : 13, 2, [toCanvas(...frameView.observed.subarray(2 * point, 2 * point + 2))]);
    return { marks, legend: legendOf(frameView, magnification, point) };
  }

  return { at, residuals, worstFirst, useOf, describe, home, scaleOf, draw };
})();
