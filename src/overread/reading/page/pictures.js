// The viewer of a question's pictures: one viewport for each picture or clip. Points are in a picture's original pixels.
// `form.images.pictures` gives each frame's original `size`, its pixels' `aspect` and, in a clip, its `frame` number.

import { releaseAfterPointer } from "./dom.js";
import { COLOURS, Toolbar, Viewport, clamp, distance, element, stroke } from "./stage.js";

const FIRST_VIEW = { zoom: 1, centre: [0.5, 0.5], level: 127.5, width: 255, inverted: false };
const CORNER_REACH = 8;
const SMALLEST_BOX = 3; // On screen. Anything smaller is a slip of the hand.

export function mount(parent, context) {
  if (!context.frames.length) {
    parent.append(element("p", { class: "no-image" }, "This question comes without an image."));
    context.painted();
    return { keys: [], destroy() {} };
  }
  const stacks = [];
  context.frames.forEach(({ image }, position) => {
    const picture = { ...context.form.images.pictures[position], image, position };
    if (picture.frame?.[0] > 1 && stacks.length) stacks.at(-1).push(picture);
    else stacks.push([picture]);
  });
  const tools = ["window", ...(stacks.some((stack) => stack.length > 1) ? ["scroll"] : []), "pan", "zoom", "ruler"];
  const toolbar = new Toolbar(parent, context, {
    tools,
    reset: () => panes.forEach((pane) => pane.change(FIRST_VIEW)),
  });
  const grid = parent.appendChild(element("div", { class: "viewports" }));
  const active = () => panes.find((pane) => pane.viewport === toolbar.active);
  const invert = toolbar.button(
    "Invert",
    "I",
    () => active().change({ inverted: !active().view.inverted }),
    "Invert black and white",
  );
  const showInverted = () => invert.setAttribute("aria-pressed", active().view.inverted);
  const views = (context.entries.view.pictures ??= []);
  const panes = stacks.map((stack, index) => {
    const label = stacks.length > 1 ? `Image ${index + 1} of ${stacks.length}` : "";
    return new PicturePane(grid, context, toolbar, {
      stack,
      label,
      view: (views[index] ??= { ...FIRST_VIEW, step: 0 }),
      onChange: showInverted,
    });
  });
  toolbar.onActive = showInverted;
  showInverted();
  if (panes.length > 1) arrange(grid, context, toolbar, panes);
  return { keys: toolbar.keys, destroy: () => toolbar.destroy() };
}

/** Lay several pictures out side by side, with controls for seeing one alone. */
function arrange(grid, context, toolbar, panes) {
  const { view } = context.entries;
  const index = () => panes.findIndex((pane) => pane.viewport === toolbar.active);
  function show(alone) {
    view.alone = alone;
    panes.forEach((pane, position) => (pane.viewport.element.hidden = alone !== null && position !== alone));
    grid.style.gridTemplateColumns = `repeat(${alone === null ? Math.ceil(Math.sqrt(panes.length)) : 1}, 1fr)`;
    enlarge.setAttribute("aria-pressed", alone !== null);
    if (alone !== null) toolbar.activate(panes[alone].viewport);
    context.saveView();
  }
  function next() {
    const following = (index() + 1) % panes.length;
    if (view.alone === null) toolbar.activate(panes[following].viewport);
    else show(following);
  }
  const toggle = () => show(view.alone === null ? index() : null);
  toolbar.group("Images");
  const enlarge = toolbar.button(
    "Enlarge",
    "E",
    toggle,
    "Show the outlined image alone, or all images (also a double click)",
  );
  toolbar.button("Next image", "N", next, "Go to the next image");
  for (const pane of panes) pane.viewport.hooks.doubleClick = toggle;
  show(view.alone ?? null);
}

class PicturePane {
  /** `view` is this pane's part of the saved view. Its `centre` is in fractions of the picture, and `zoom` 1 fits it. */
  constructor(parent, context, toolbar, { stack, label, view, onChange }) {
    Object.assign(this, { context, stack, label, view, onChange, drawn: null, windowed: null, scheduled: false });
    this.viewport = new Viewport(parent, context, toolbar, {
      label: label || "Image",
      marks: false,
      space: () => String(this.picture.position),
      paint: (pen) => this.paint(pen),
      decorate: (pen) => this.drawBox(pen),
      toWorld: (x, y) => this.toFractions([x, y]).map((share, axis) => share * this.picture.size[axis]),
      toScreen: (point) => this.fromFractions(point.map((value, axis) => value / this.picture.size[axis])),
      measure: (a, b) => ({ text: `${Math.hypot(a[0] - b[0], (a[1] - b[1]) * this.picture.aspect).toFixed(1)} px` }),
      pan: (dx, dy) => this.pan(dx, dy),
      zoom: (factor, x, y) => this.zoom(factor, [x, y]),
      window: (dx, dy) => this.window(dx, dy),
      scroll:
        stack.length > 1 ? (steps) => this.change({ step: clamp(view.step + steps, 0, stack.length - 1) }) : undefined,
      box: (from, to, done) => this.dragBox(from, to, done),
    });
    if (stack.length === 1) return;
    this.slider = element("input", {
      type: "range",
      class: "frames",
      min: 0,
      max: stack.length - 1,
      "aria-label": `Frame of ${label || "the clip"}`,
    });
    this.slider.addEventListener("input", () => this.change({ step: Number(this.slider.value) }));
    releaseAfterPointer(this.slider);
    this.viewport.element.append(this.slider);
  }

  get picture() {
    return this.stack[this.view.step];
  }

  /** The picture's corner and size on screen. */
  placement(zoom = this.view.zoom) {
    const { width, height } = this.viewport;
    const { image } = this.picture;
    const scale = zoom * Math.min(width / image.width, height / image.height);
    const size = [image.width * scale, image.height * scale];
    return { size, corner: [width / 2 - this.view.centre[0] * size[0], height / 2 - this.view.centre[1] * size[1]] };
  }

  /** A place beyond the picture counts as on its edge. */
  toFractions(place) {
    const { corner, size } = this.placement();
    return place.map((value, axis) => clamp((value - corner[axis]) / size[axis], 0, 1));
  }

  fromFractions(shares) {
    const { corner, size } = this.placement();
    return shares.map((share, axis) => corner[axis] + share * size[axis]);
  }

  change(changes) {
    Object.assign(this.view, changes);
    this.context.saveView();
    this.onChange();
    if (this.scheduled) return;
    this.scheduled = true;
    requestAnimationFrame(() => {
      this.scheduled = false;
      this.viewport.redraw();
    });
  }

  pan(...shift) {
    const { size } = this.placement();
    this.change({ centre: this.view.centre.map((share, axis) => clamp(share - shift[axis] / size[axis], 0, 1)) });
  }

  zoom(factor, place) {
    const zoom = clamp(this.view.zoom * factor, 0.25, 64);
    const [before, after] = [this.placement().size, this.placement(zoom).size];
    const offset = [place[0] - this.viewport.width / 2, place[1] - this.viewport.height / 2];
    const centre = this.view.centre.map((share, axis) =>
      clamp(share + offset[axis] * (1 / before[axis] - 1 / after[axis]), 0, 1),
    );
    this.change({ zoom, centre });
  }

  window(dx, dy) {
    this.change({ width: clamp(this.view.width + dx, 2, 1020), level: clamp(this.view.level + dy / 2, 0, 255) });
  }

  paint(pen) {
    const { view, viewport, picture } = this;
    const { corner, size } = this.placement();
    pen.imageSmoothingQuality = "high";
    pen.drawImage(this.windowedImage(), ...corner, ...size);
    const frame = picture.frame && `Frame ${picture.frame[0]} of ${picture.frame[1]}`;
    viewport.corner("top-left", [this.label, frame].filter(Boolean).join("\n"));
    viewport.corner(
      "bottom-left",
      `W ${Math.round(view.width)}  L ${Math.round(view.level)}${view.inverted ? "  inverted" : ""}`,
    );
    viewport.corner("bottom-right", `Zoom ${Math.round((100 * size[0]) / picture.size[0])}%`);
    if (this.slider) this.slider.value = view.step;
    return true;
  }

  /** The picture under the window, which maps each channel's 256 values. */
  windowedImage() {
    const { level, width, inverted, step } = this.view;
    const { image } = this.picture;
    if (level === FIRST_VIEW.level && width === FIRST_VIEW.width && !inverted) return image;
    const key = [level, width, inverted, step].join();
    if (this.windowed?.key === key) return this.windowed.canvas;
    const canvas = Object.assign(this.windowed?.canvas ?? element("canvas"), {
      width: image.width,
      height: image.height,
    });
    const pen = canvas.getContext("2d", { willReadFrequently: true });
    pen.drawImage(image, 0, 0);
    const pixels = pen.getImageData(0, 0, image.width, image.height);
    const table = Uint8ClampedArray.from(
      { length: 256 },
      (_, value) => 127.5 + ((inverted ? -255 : 255) * (value - level)) / width,
    );
    const { data } = pixels;
    for (let at = 0; at < data.length; at += 4) {
      data[at] = table[data[at]];
      data[at + 1] = table[data[at + 1]];
      data[at + 2] = table[data[at + 2]];
    }
    pen.putImageData(pixels, 0, 0);
    this.windowed = { key, canvas };
    return canvas;
  }

  /** The corners of a box on screen, in such an order that 3 - n is opposite n. */
  boxCorners([x1, y1, x2, y2]) {
    return [
      [x1, y1],
      [x2, y1],
      [x1, y2],
      [x2, y2],
    ].map((corner) => this.fromFractions(corner));
  }

  /** A drag draws a new box, or moves a corner of the old one if it starts there. */
  dragBox(from, to, done) {
    const { entries } = this.context;
    if (this.picture.position) return done && this.context.say("The box belongs on the first image.");
    const corners = entries.box ? this.boxCorners(entries.box) : [];
    const away = corners.map((corner) => distance(corner, from));
    const held = Math.min(...away) <= CORNER_REACH ? away.indexOf(Math.min(...away)) : -1;
    const [a, b] = [held < 0 ? from : corners[3 - held], to].map((place) => this.toFractions(place));
    const box = [Math.min(a[0], b[0]), Math.min(a[1], b[1]), Math.max(a[0], b[0]), Math.max(a[1], b[1])];
    this.drawn = done ? null : box;
    const { size } = this.placement();
    if (!done || !distance(from, to) || size.some((side, axis) => (box[axis + 2] - box[axis]) * side < SMALLEST_BOX))
      return;
    entries.box = box;
    this.context.changed();
    this.context.say("The box is drawn. Drag a corner to adjust it, or drag elsewhere to draw it again.");
  }

  drawBox(pen) {
    const box = this.drawn ?? this.context.entries.box;
    if (!box || this.picture.position) return;
    const corners = this.boxCorners(box);
    const [[left, top], , , [right, bottom]] = corners;
    stroke(pen, COLOURS.mark, () => {
      pen.rect(left, top, right - left, bottom - top);
      for (const [x, y] of corners) pen.rect(x - 2.5, y - 2.5, 5, 5);
    });
  }
}
