// What every panel can use. Users' text enters the page only as text nodes, never as HTML.
const page = {
  data: JSON.parse(document.getElementById("data").textContent),
  FONT: "600 13px system-ui, sans-serif",
  state: {},
  watchers: [],

  /** Change the shared state, and tell those who watch what changed. */
  set(changes) {
    const changed = Object.keys(changes).filter((key) => page.state[key] !== changes[key]);
    Object.assign(page.state, changes);
    for (const [keys, act] of page.watchers) if (keys.some((key) => changed.includes(key))) act(page.state);
  },

  /** Call `act` now, and whenever one of `keys` changes. */
  watch(keys, act) {
    page.watchers.push([keys, act]);
    act(page.state);
  },

  /** An array that Python `packed`. */
  floats(packed) {
    const text = atob(packed), bytes = new Uint8Array(text.length);
    for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
    return new Float32Array(bytes.buffer);
  },

  find: (id) => document.getElementById(id),
  styles: {},
  /** One of `theme.py`'s values, which are the same in a light page and a dark one. */
  style: (name) => (page.styles[name] ??= getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim()),
  clamp: (value, low, high) => Math.min(Math.max(value, low), high),
  count: (value) => value.toLocaleString("en"),

  number(value) {
    if (!Number.isFinite(value)) return "–";
    const size = Math.abs(value);
    const text = size && size < 0.001 ? value.toExponential(1) : value.toFixed(size < 10 ? 3 : size < 1e4 ? 2 : 0);
    return text.replace(/^-/, "−");
  },

  element(tag, properties = {}, ...children) {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...children);
    return element;
  },

  tag: (word) => page.element("span", { className: `tag ${word}` }, word),

  /** Keep a canvas drawn by `draw(pen, width, height)`, in CSS pixels. Gives a function that asks for a redraw. */
  painter(canvas, draw) {
    let asked = false;
    const paint = () => {
      asked = false;
      const { clientWidth: width, clientHeight: height } = canvas, pen = canvas.getContext("2d");
      if (!width) return;
      [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
      pen.scale(canvas.width / width, canvas.height / height);
      Object.assign(pen, { lineCap: "round", lineJoin: "round" });
      draw(pen, width, height);
    };
    const redraw = () => {
      if (!asked) requestAnimationFrame(paint);
      asked = true;
    };
    new ResizeObserver(redraw).observe(canvas);
    return redraw;
  },

  /** Stroke lines, each a list of [x, y], with gaps where a vertex is not finite. */
  stroke(pen, colour, width, lines) {
    pen.beginPath();
    for (const line of lines) {
      let down = false;
      for (const [x, y] of line) {
        const seen = Number.isFinite(x + y);
        if (seen) down ? pen.lineTo(x, y) : pen.moveTo(x, y);
        down = seen;
      }
    }
    Object.assign(pen, { strokeStyle: colour, lineWidth: width });
    pen.stroke();
  },

  label(pen, text, [x, y], colour, align = "center") {
    Object.assign(pen, { font: page.FONT, textAlign: align, textBaseline: "middle" });
    Object.assign(pen, { strokeStyle: page.style("viewport"), lineWidth: 3, fillStyle: colour });
    pen.strokeText(text, x, y);
    pen.fillText(text, x, y);
  },

  /** The world's x, y and z, each a list of [x, y] on the canvas. */
  drawAxes(pen, lines) {
    lines.forEach((line, axis) => page.stroke(pen, page.style("xyz"[axis]), 2.5, [line]));
  },

  nameAxes(pen, lines) {
    lines.forEach((line, axis) => {
      const name = "xyz"[axis], [x0, y0] = line.at(-2), [x, y] = line.at(-1);
      const past = 10 / (Math.hypot(x - x0, y - y0) || 1);
      page.label(pen, name, [x + past * (x - x0), y + past * (y - y0)], page.style(name));
    });
  },

  chunks: (items, size) => Array.from({ length: items.length / size }, (_, i) => items.slice(i * size, (i + 1) * size)),

  /** A survey's point: control is a triangle, which hangs if it was rejected, and a check point is a square. */
  drawSurveyed(pen, role, [x, y], size) {
    const corners = role === "check" ? [[-0.75, -0.75], [0.75, -0.75], [0.75, 0.75], [-0.75, 0.75]] : [[0, -1.2], [1.04, 0.6], [-1.04, 0.6]];
    const outline = [...corners, corners[0]].map(([dx, dy]) => [x + size * dx, y + size * dy * (role === "set_aside" ? -1 : 1)]);
    page.stroke(pen, page.style("viewport"), 4.5, [outline]);
    page.stroke(pen, page.style(role), 2, [outline]);
  },

  /** Names, each {text, at, colour, rise}: `rise` above its point and inside the canvas, or else below it, if there is room. */
  drawNames(pen, width, names) {
    const taken = names.map(({ at: [x, y] }) => ({ left: x - 2, right: x + 2, top: y }));
    pen.font = page.FONT;
    for (const { text, at: [x, y], colour, rise = 17 } of names) {
      if (!(x > 0 && x < width)) continue;
      const length = pen.measureText(text).width + 6, left = page.clamp(x - length / 2, 0, width - length);
      const isFree = (top) => !taken.some((box) => Math.abs(box.top - top) < 13 && left < box.right && box.left < left + length);
      const top = [y - rise, y + rise + 1].find((top) => top > 6 && isFree(top));
      if (top === undefined) continue;
      taken.push({ left, right: left + length, top });
      page.label(pen, text, [left + length / 2, top], colour);
    }
  },

  /** Fill a legend with entries, each [kind of mark, words]. `page.css` draws each kind. */
  showLegend(legend, entries) {
    legend.replaceChildren(...entries.map(([kind, words]) => page.element("span", { className: `mark-${kind}` }, words)));
  },
};
