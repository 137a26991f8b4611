// What the viewers share: a viewport that turns the mouse, touch and keys into wishes, and a way to ask for frames.

import { clamp, element } from "./dom.js";
import { COLOURS, Overlay, distance, drawTicks } from "./overlay.js";

export { button, clamp, element } from "./dom.js";
export { COLOURS, distance, drawTicks, stroke } from "./overlay.js";
export { Toolbar } from "./toolbar.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const WINDOW_KEYS = { "[": [0, -8], "]": [0, 8], "{": [-8, 0], "}": [8, 0] }; // As drags of so many pixels.
const CLICK_SLACK = { mouse: 4, pen: 6, touch: 10 }; // A press that moves less than this many pixels is a click.
const WHEEL_NOTCH = 110; // Pixels of scrolling for one notch of a mouse wheel, roughly.
const TRACKPAD_STEP = 24;
const DRAG_STEP = 6;

/**
 * Return `wish(value)`, which runs `await work(value)` with at most one in flight. Of the wishes made meanwhile, only
 * the latest is run. `wish` gives a promise that is kept once nothing is left to do, and `wish.cancel()` drops a waiting one.
 */
export function latestWins(work) {
  let waiting = null;
  let running = null;
  async function run() {
    while (waiting) {
      const { value } = waiting;
      waiting = null;
      await (async () => work(value))().catch(reportError);
    }
    running = null;
  }
  const wish = (value) => {
    waiting = { value };
    return (running ??= run());
  };
  wish.cancel = () => (waiting = null);
  return wish;
}

/**
 * One image on screen, with its marks and rulers. Places are in CSS pixels from its top left corner. `hooks` has:
 *
 * - `label`: its accessible name.
 * - `paint(pen, width, height)`: draws the image on a cleared canvas, and returns true if there was one to draw.
 * - `toWorld(x, y)`: the point at a place in what is painted, or null outside the image.
 * - `toScreen(point)`: [x, y]; or [x, y, true] for a point on a nearby slice, which is drawn faint; or null.
 * - `pan(dx, dy)`, `zoom(factor, x, y)`, and where they apply `window(dx, dy)` and `scroll(steps)`: the reader's wishes.
 *
 * These are optional:
 *
 * - `resize(width, height)`: called once the size is known, and whenever it changes.
 * - `pixelsPerMm()`: sizes the rings. `measure(a, b)`: a ruler's {text, mm}, where points are not in millimetres.
 * - `space()`: a name. Rulers show only in viewports of the space in which they were drawn.
 * - `earlier: true`: this is an earlier study, whose lengths become a mark's diameter only if the reader agrees.
 * - `marks: false`: marks are neither shown nor set here, and `noMarks` is the sentence that says why.
 * - `decorate(pen)`: draws more on the overlay. `hover(x, y)`. `click(x, y)`: a click that did nothing else.
 * - `doubleClick(x, y)`: not called for the Mark, Box and Ruler tools. `box(from, to, done)`: the Box tool's drag.
 */
export class Viewport {
  constructor(parent, context, toolbar, hooks) {
    Object.assign(this, { context, toolbar, hooks, width: 0, height: 0, crosshair: null, drag: null, span: null });
    this.overlay = new Overlay(context, hooks);
    this.pointers = new Map();
    this.wheel = { rest: 0, time: -Infinity };
    this.corners = new Map();
    this.canvas = element("canvas", { class: "image" });
    this.overlayCanvas = element("canvas", { class: "overlay" });
    const attributes = { class: "viewport", tabindex: 0, role: "application", "aria-label": hooks.label };
    this.element = element("div", attributes, this.canvas, this.overlayCanvas);
    parent.append(this.element);
    this.listen();
    this.observer = new ResizeObserver(() => this.resized());
    this.observer.observe(this.element);
    this.unsubscribe = context.on("entries", () => this.drawOverlay());
    toolbar.viewports.push(this);
    if (!toolbar.active) {
      toolbar.active = this;
      this.element.classList.add("active");
    }
    this.toolChanged();
  }

  /** Paint the image and the overlay again, now. */
  redraw() {
    if (!this.width || !this.height) return;
    if (this.hooks.paint(this.clearedPen(this.canvas), this.width, this.height)) this.context.painted();
    this.drawOverlay();
  }

  /** Write text at top-left, top-right, bottom-left or bottom-right, or at the middle of the top, bottom, left or right edge. */
  corner(place, text) {
    if (!this.corners.has(place))
      this.corners.set(place, this.element.appendChild(element("div", { class: `corner ${place}` })));
    const node = this.corners.get(place);
    if (node.textContent !== text) node.textContent = text;
  }

  destroy() {
    this.observer.disconnect();
    this.unsubscribe();
    this.element.remove();
    this.width = this.height = 0;
    this.toolbar.viewports = this.toolbar.viewports.filter((each) => each !== this);
    if (this.toolbar.active === this) this.toolbar.active = this.toolbar.viewports[0] ?? null;
  }

  drawOverlay() {
    if (!this.width || !this.height) return;
    const pen = this.clearedPen(this.overlayCanvas);
    if (!this.toolbar.overlayHidden) {
      this.hooks.decorate?.(pen);
      this.overlay.draw(pen);
    }
    if (this.crosshair) drawTicks(pen, COLOURS.selected, this.crosshair, 4, 16);
  }

  clearedPen(canvas) {
    const [width, height] = [this.width, this.height].map((side) => Math.round(side * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const pen = canvas.getContext("2d");
    pen.setTransform(width / this.width, 0, 0, height / this.height, 0, 0);
    pen.clearRect(0, 0, this.width, this.height);
    return pen;
  }

  resized() {
    const { width, height } = this.element.getBoundingClientRect();
    Object.assign(this, { width, height, crosshair: null });
    if (!width || !height) return;
    this.hooks.resize?.(width, height);
    this.redraw();
  }

  toolChanged() {
    this.element.dataset.tool = this.toolbar.tool;
    this.dropSpan();
  }

  listen() {
    const on = (name, handler) => this.element.addEventListener(name, handler, { passive: false });
    on("pointerdown", (event) => this.pointerDown(event));
    on("pointermove", (event) => this.pointerMove(event));
    on("pointerup", (event) => this.pointerUp(event));
    on("pointercancel", (event) => this.pointerUp(event));
    on("wheel", (event) => this.wheeled(event));
    on("focus", () => this.toolbar.activate(this));
    on("contextmenu", (event) => event.preventDefault());
    on("dblclick", (event) => {
      if (!["mark", "box", "ruler"].includes(this.toolbar.tool)) this.hooks.doubleClick?.(...this.place(event));
    });
  }

  place(event) {
    const { left, top } = this.element.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  pointerDown(event) {
    if (event.target.closest("button, input, select, [data-control]")) return;
    event.preventDefault();
    this.element.focus({ preventScroll: true, focusVisible: false });
    this.toolbar.activate(this);
    this.element.setPointerCapture(event.pointerId);
    const start = this.place(event);
    this.pointers.set(event.pointerId, start);
    this.crosshair = null;
    this.dropSpan();
    this.drag?.gesture.cancel?.();
    const slack = CLICK_SLACK[event.pointerType] ?? CLICK_SLACK.mouse;
    this.drag =
      this.pointers.size === 1
        ? { gesture: this.gesture(event, start), start, last: start, slack, moved: false }
        : null;
  }

  pointerMove(event) {
    const place = this.place(event);
    const before = this.pointers.get(event.pointerId);
    if (!before) return this.hovered(place);
    this.pointers.set(event.pointerId, place);
    if (this.pointers.size === 2) {
      const other = [...this.pointers].find(([id]) => id !== event.pointerId)[1];
      this.hooks.pan((place[0] - before[0]) / 2, (place[1] - before[1]) / 2);
      const factor = Math.max(1, distance(place, other)) / Math.max(1, distance(before, other));
      return this.hooks.zoom(factor, (place[0] + other[0]) / 2, (place[1] + other[1]) / 2);
    }
    const drag = this.drag;
    if (!drag || (!drag.moved && distance(place, drag.start) < drag.slack)) return;
    drag.moved = true;
    drag.gesture.move(place, place[0] - drag.last[0], place[1] - drag.last[1]);
    drag.last = place;
    this.drawOverlay();
  }

  pointerUp(event) {
    this.pointers.delete(event.pointerId);
    const drag = this.drag;
    this.drag = null;
    if (!drag) return;
    if (event.type === "pointercancel") drag.gesture.cancel?.();
    else if (drag.moved) drag.gesture.end?.(drag.last);
    else drag.gesture.click?.();
    this.drawOverlay();
  }

  hovered(place) {
    const tool = this.toolbar.tool;
    const held = tool === "ruler" ? this.overlay.rulerEndAt(place) : tool === "mark" && this.overlay.ringAt(place);
    this.element.classList.toggle("holding", Boolean(held) && !this.toolbar.overlayHidden);
    this.hooks.hover?.(...place);
  }

  /** What a press at `start` does: {move, end, click, cancel}, of which only `move` is always there. */
  gesture(event, start) {
    const { hooks } = this;
    const pan = { move: (_, dx, dy) => hooks.pan(dx, dy) };
    const windowing = hooks.window ? { move: (_, dx, dy) => hooks.window(dx, dy) } : pan;
    if (event.button === 2) return windowing;
    if (event.button !== 0 || event.shiftKey) return pan;
    const tool = this.toolbar.tool;
    if (tool === "ruler" || tool === "box") return this.spanGesture(start);
    const ring = !this.toolbar.overlayHidden && this.overlay.ringAt(start);
    if (ring && tool === "mark") return this.markGesture(ring, start);
    const zoom = { move: (_, dx, dy) => hooks.zoom(Math.exp(-dy / 150), ...start) };
    const scroll = { move: (_, dx, dy) => this.scrollBy(dy / DRAG_STEP) };
    const locate = { move: (place) => hooks.click(...place) };
    const click = () => {
      if (ring) this.context.selectMark(ring.index);
      else if (tool === "mark") this.addMark(start);
      else hooks.click?.(...start);
    };
    return { ...({ pan, zoom, scroll, locate }[tool] ?? windowing), click };
  }

  addMark(place) {
    this.toolbar.hideOverlay(false);
    this.overlay.addMark(place);
  }

  markGesture(ring, start) {
    const mark = this.context.entries.marks[ring.index];
    const original = mark.point;
    this.context.selectMark(ring.index);
    return {
      move: ([x, y]) =>
        (mark.point = this.hooks.toWorld(ring.at[0] + x - start[0], ring.at[1] + y - start[1]) ?? mark.point),
      end: () => this.context.changed(),
      cancel: () => (mark.point = original),
    };
  }

  /** The drawing of a ruler or of the box, from one place to another. */
  spanGesture(start) {
    this.toolbar.hideOverlay(false);
    if (this.toolbar.tool === "box") {
      const box = (done) => (place) => this.hooks.box?.(start, place, done);
      return { move: box(false), end: box(true), cancel: () => this.hooks.box?.(start, start, true) };
    }
    const { overlay } = this;
    const existing = overlay.rulerEndAt(start);
    const held = existing ?? overlay.startRuler(start);
    if (!held) return { move() {} };
    const original = [...held.ruler.ends];
    const remove = () => overlay.removeRuler(held.ruler);
    return {
      move: (place) => overlay.moveRuler(held, place),
      end: () => overlay.finishRuler(held.ruler),
      click: remove,
      cancel: existing ? () => (held.ruler.ends = original) : remove,
    };
  }

  /** Abandon a ruler or box that was begun by keyboard. */
  dropSpan() {
    const span = this.span;
    this.span = null;
    span?.cancel?.();
  }

  wheeled(event) {
    event.preventDefault();
    this.toolbar.activate(this);
    // Firefox reports lines if deltaMode is read first, and each event of that kind is one notch.
    const pixels = event.deltaMode ? Math.sign(event.deltaY) * WHEEL_NOTCH : event.deltaY;
    if (!pixels) return;
    const notched = Math.abs(pixels) >= WHEEL_NOTCH / 2.5;
    if (event.ctrlKey || event.metaKey || !this.hooks.scroll) {
      const rate = event.ctrlKey && !notched ? 0.01 : 0.002; // A trackpad's pinch comes as small steps with Ctrl.
      return this.hooks.zoom(Math.exp(-clamp(pixels, -400, 400) * rate), ...this.place(event));
    }
    const afterPause = event.timeStamp - this.wheel.time > 200;
    this.wheel.time = event.timeStamp;
    if (!notched && !afterPause) return this.scrollBy(pixels / TRACKPAD_STEP);
    this.wheel.rest = 0;
    this.scrollBy(Math.sign(pixels) * Math.max(1, Math.round(Math.abs(pixels) / WHEEL_NOTCH)));
  }

  scrollBy(amount) {
    const steps = Math.trunc(this.wheel.rest + amount);
    this.wheel.rest += amount - steps;
    if (steps) this.hooks.scroll?.(steps);
  }

  /** Act on a key, and return whether it had a meaning here. */
  press(event) {
    const { hooks } = this;
    const arrow = ARROWS[event.key];
    const place = this.crosshair ?? [this.width / 2, this.height / 2];
    const steps = { ArrowUp: -1, ArrowDown: 1, PageUp: -10, PageDown: 10 }[event.key];
    const factor = { "+": 1.25, "=": 1.25, "-": 0.8 }[event.key];
    if (arrow && event.shiftKey) this.moveCrosshair(place, arrow, event.ctrlKey ? 1 : 10);
    else if (steps && hooks.scroll) hooks.scroll(steps);
    else if (arrow) hooks.pan(-40 * arrow[0], -40 * arrow[1]);
    else if (WINDOW_KEYS[event.key] && hooks.window) hooks.window(...WINDOW_KEYS[event.key]);
    else if (factor) hooks.zoom(factor, ...place);
    else if (event.key === " ") event.repeat || this.pressAtCrosshair(place);
    else if (event.key === "Escape") {
      this.crosshair = null;
      this.dropSpan();
    } else return false;
    this.drawOverlay();
    return true;
  }

  moveCrosshair([x, y], [dx, dy], step) {
    this.crosshair = [clamp(x + dx * step, 0, this.width), clamp(y + dy * step, 0, this.height)];
    this.span?.move(this.crosshair);
    this.hooks.hover?.(...this.crosshair);
  }

  pressAtCrosshair(place) {
    const { tool } = this.toolbar;
    const span = this.span;
    if (!this.crosshair) {
      this.crosshair = place;
      this.context.say("Move the crosshair with Shift and the arrows, then press Space.");
    } else if (span) {
      this.span = null;
      span.move(place);
      span.end?.(place);
    } else if (tool === "ruler" || tool === "box") this.span = this.spanGesture(place);
    else this.gesture({ button: 0 }, place).click?.();
  }
}
