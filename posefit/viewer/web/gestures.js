/**
 * Mouse, touch and keys for a canvas in a `.viewport`, and the buttons there. Lengths are in CSS pixels.
 *   zoom(factor, x, y)  about that point
 *   level()             the present zoom
 *   least()             the zoom at which the wheel stops, and scrolls the page instead
 *   pan(dx, dy)         two fingers, Shift with a drag or an arrow key, and the middle or right button
 *   drag(dx, dy)        one finger or the left button; by default, `pan`
 *   reset(), click(x, y), hover(x, y), and `keys`, which maps further keys to what they do
 */
page.gestures = (canvas, { zoom, level, least, pan, drag = pan, reset, click, hover, keys }) => {
  const ARROWS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
  const STEP = 40, NOTCH = 1.6, LEAST = 0.02, MOST = 2000;
  const fingers = new Map();
  let travelled = 0;

  function zoomBy(factor, [x, y] = [canvas.clientWidth / 2, canvas.clientHeight / 2], floor = LEAST) {
    const before = level(), after = page.clamp(before * factor, Math.min(floor, before), MOST);
    if (after !== before) zoom(after / before, x, y);
    return after !== before;
  }

  canvas.classList.add("moves");
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    fingers.set(event.pointerId, [event.offsetX, event.offsetY]);
    travelled = fingers.size > 1 || event.button ? Infinity : 0;
    if (event.button === 1) event.preventDefault();
  };
  canvas.onpointermove = ({ pointerId, offsetX: x, offsetY: y, shiftKey, buttons }) => {
    if (!fingers.has(pointerId)) return hover?.(x, y);
    const [x0, y0] = fingers.get(pointerId), other = [...fingers].find(([id]) => id !== pointerId)?.[1];
    fingers.set(pointerId, [x, y]);
    travelled += Math.hypot(x - x0, y - y0);
    if (!other) return (shiftKey || buttons > 1 ? pan : drag)(x - x0, y - y0);
    // What lay midway between the fingers stays there.
    const apart = (x, y) => Math.hypot(x - other[0], y - other[1]) || 1;
    zoomBy(apart(x, y) / apart(x0, y0), [(x0 + other[0]) / 2, (y0 + other[1]) / 2]);
    pan((x - x0) / 2, (y - y0) / 2);
  };
  canvas.onpointerup = (event) => {
    if (fingers.delete(event.pointerId) && travelled < 5) click?.(event.offsetX, event.offsetY);
  };
  canvas.onpointercancel = (event) => fingers.delete(event.pointerId);
  if (drag !== pan) canvas.oncontextmenu = (event) => event.preventDefault();
  // One finger may scroll the page, but two never do.
  canvas.addEventListener("touchmove", (event) => fingers.size > 1 && event.cancelable && event.preventDefault(), { passive: false });
  canvas.addEventListener("wheel", (event) => {
    const turn = page.clamp(event.deltaY * (event.deltaMode ? 30 : 1), -200, 200);
    if (zoomBy(Math.exp(-turn / 350), [event.offsetX, event.offsetY], least())) event.preventDefault();
  }, { passive: false });

  const commands = { "+": () => zoomBy(NOTCH), "=": () => zoomBy(NOTCH), "-": () => zoomBy(1 / NOTCH), 0: reset, ...keys };
  canvas.onkeydown = (event) => {
    const arrow = event.shiftKey && ARROWS[event.key];
    const command = arrow ? () => pan(STEP * arrow[0], STEP * arrow[1]) : commands[event.key];
    if (!command || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    command();
  };
  for (const button of canvas.closest(".viewport").querySelectorAll("[data-key]")) button.onclick = commands[button.dataset.key];
};
