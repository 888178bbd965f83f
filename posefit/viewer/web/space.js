// An orthographic view. All lies within about the unit ball, with z up.
{
  const { space } = page.data, canvas = page.find("space-view");
  const triples = (packed) => page.chunks(page.floats(packed), 3);
  const points = triples(space.points), edges = triples(space.edges), axes = triples(space.axes);
  const positions = triples(space.positions), colours = space.colours.match(/.{6}/g)?.map((hex) => `#${hex}`);
  const cameras = space.frames.map((frame) => triples(frame.camera)), centres = cameras.map(([centre]) => centre);
  const labels = space.labels.map((label) => ({ ...label, at: page.floats(label.at) }));
  const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
  const along = (start, direction, length) => start.map((value, axis) => value + length * direction[axis]);
  // A level grid under the scene, which gives the eye a sense of depth and of size.
  const floor = Math.max(space.lowest, [...points, ...centres].reduce((low, [, , z]) => Math.min(low, z), 0));
  const squares = Math.round(1 / space.square), half = squares * space.square;
  const grid = Array.from({ length: 2 * squares + 1 }, (_, i) => i * space.square - half)
    .flatMap((at) => [[[at, -half, floor], [at, half, floor]], [[-half, at, floor], [half, at, floor]]]);
  const FRUSTUM = [[1, 2, 3, 4, 1], [1, 0, 2], [3, 0, 4], [1, 5, 2]];

  /** From the side, with the first camera to the left of what it sees, and all but stray points in sight. */
  function firstView() {
    const [centre, corner, , opposite] = cameras[page.data.picture.first];
    const ahead = [0, 1].map((axis) => corner[axis] + opposite[axis] - 2 * centre[axis]);
    const angles = { azimuth: (colours ? 1.1 : 0.5) - Math.atan2(ahead[1], ahead[0]), tilt: 0.4 };
    const shown = [
      ...points.filter((point) => dot(point, point) < 1.1), ...labels.map(({ at }) => at), ...positions, ...cameras.flat(),
      ...space.frames.flatMap((frame) => frame.alternatives.flatMap(triples)),
    ];
    let pivot = [0, 0, 0];
    const size = directions(angles).map((direction) => {
      const lengths = Float32Array.from(shown, (point) => dot(direction, point)).filter(Number.isFinite).sort();
      pivot = along(pivot, direction, (lengths[0] + lengths.at(-1)) / 2);
      return Math.max(lengths.at(-1) - lengths[0], 0.5);
    });
    return { ...angles, zoom: 1, pivot, size };
  }
  // `pivot` is the point in the canvas's middle.
  const home = firstView();
  let view = home, hasMoved = false;

  /** The canvas's right and down, and the line of sight. */
  function directions({ azimuth, tilt } = view) {
    const [cos, sin, cosTilt, sinTilt] = [azimuth, tilt].flatMap((angle) => [Math.cos(angle), Math.sin(angle)]);
    return [[cos, -sin, 0], [-sinTilt * sin, -sinTilt * cos, -cosTilt], [cosTilt * sin, cosTilt * cos, -sinTilt]];
  }
  const scale = () => view.zoom * Math.min((canvas.clientWidth - 70) / home.size[0], (canvas.clientHeight - 70) / home.size[1]);
  const middle = () => [canvas.clientWidth / 2, canvas.clientHeight / 2];

  function projection(size = scale(), [x0, y0] = middle(), pivot = view.pivot) {
    const [right, down] = directions(), [x, y] = [x0 - size * dot(right, pivot), y0 - size * dot(down, pivot)];
    return (point) => [x + size * dot(right, point), y + size * dot(down, point)];
  }

  /** Which of `among` is drawn nearest to (x, y), and how far from it. */
  function nearest(among, [x, y]) {
    const distances = among.map(projection()).map(([u, v]) => Math.hypot(u - x, v - y));
    const index = distances.reduce((best, distance, k) => (distance < distances[best] ? k : best), 0);
    return [index, distances[index]];
  }

  const redraw = page.painter(canvas, (pen, width, height) => {
    const toCanvas = projection(), { frame } = page.state;
    const frustum = (vertices) => FRUSTUM.map((line) => line.map((index) => toCanvas(vertices[index])));
    const side = page.clamp((60 * Math.sqrt(view.zoom)) / Math.sqrt(points.length), colours ? 2 : 1.2, 6);
    const dots = (colour, size, centres, own) => {
      pen.fillStyle = colour;
      centres.map(toCanvas).forEach(([x, y], index) => {
        if (own) pen.fillStyle = own[index];
        pen.fillRect(x - size / 2, y - size / 2, size, size);
      });
    };

    page.stroke(pen, "#ffffff1c", 1, grid.map((line) => line.map(toCanvas)));
    page.stroke(pen, page.style("wire") + "90", 1.2, page.chunks(edges.map(toCanvas), 2));
    dots(page.style("observed"), side, points, colours);
    dots(page.style("border"), 3, positions);
    for (const camera of cameras) page.stroke(pen, page.style("border") + "a0", 1, frustum(camera));
    pen.setLineDash([4, 4]);
    page.stroke(pen, page.style("outlier"), 1.6, space.frames[frame].alternatives.map(triples).flatMap(frustum));
    pen.setLineDash([]);
    page.stroke(pen, page.style("expected"), 2, frustum(cameras[frame]));
    dots(page.style("expected"), 3, triples(space.frames[frame].seen ?? ""));
    for (const { role, at } of labels) if (role) page.drawSurveyed(pen, role, toCanvas(at), 7);
    page.drawNames(pen, width, [
      ...space.names.map(([text, index]) => ({ text, at: toCanvas(centres[index]), colour: page.style("wire") })),
      ...labels.map(({ text, role, at }) => ({ text, at: toCanvas(at), colour: page.style(role ?? "wire") })),
    ]);
    const tripod = axes.map((axis) => [[0, 0, 0], axis].map(projection(28, [50, height - 46], [0, 0, 0])));
    page.drawAxes(pen, tripod);
    page.nameAxes(pen, tripod);
    page.find("space-note").textContent = `zoom ${page.count(Math.round(100 * view.zoom))}%`;
    canvas.classList.toggle("holds-touch", view.zoom > 1);
  });

  function look(changes) {
    view = { ...view, ...changes };
    redraw();
  }

  function pan(dx, dy) {
    const [right, down] = directions();
    hasMoved = true;
    look({ pivot: along(along(view.pivot, right, -dx / scale()), down, -dy / scale()) });
  }

  function rotate(dx, dy) {
    // The pivot takes the depth of what is in the middle, or else that would swing out of sight.
    if (hasMoved) {
      const among = [...points, ...centres], ahead = directions()[2], [index] = nearest(among, middle());
      look({ pivot: along(view.pivot, ahead, dot(ahead, among[index]) - dot(ahead, view.pivot)) });
    }
    hasMoved = false;
    look({ azimuth: view.azimuth + dx / 130, tilt: page.clamp(view.tilt + dy / 130, -Math.PI / 2, Math.PI / 2) });
  }

  page.gestures(canvas, {
    pan,
    drag: rotate,
    zoom(factor, x, y) {
      const [x0, y0] = middle();
      pan(x0 - x, y0 - y);
      look({ zoom: view.zoom * factor });
      pan(x - x0, y - y0);
    },
    level: () => view.zoom,
    least: () => Math.min(1, (0.45 * view.zoom * canvas.clientHeight) / scale()),
    reset() {
      hasMoved = false;
      look(home);
    },
    click(x, y) {
      const [frame, distance] = nearest(centres, [x, y]);
      if (distance < 20 && !space.names.length) page.showFrame(frame);
    },
    keys: {
      ArrowLeft: () => rotate(-20, 0),
      ArrowRight: () => rotate(20, 0),
      ArrowUp: () => rotate(0, -20),
      ArrowDown: () => rotate(0, 20),
      n: () => page.stepFrame(1),
      p: () => page.stepFrame(-1),
    },
  });
  page.watch(["frame"], ({ frameView }) => {
    page.find("space-frame")?.replaceChildren(frameView.title);
    redraw();
  });
}
