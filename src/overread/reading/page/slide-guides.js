// What tells a reader where they are on a slide: the overview with the field's box, and the scale bar.

import { fieldOf, toSlide } from "./slide-frames.js";
import { COLOURS, clamp, element, stroke } from "./stage.js";

const OVERVIEW_SIDE = 180;
const LONGEST_BAR = 140;

/** A length of so many level-0 pixels, as {text, mm}. An image without a scale has no `mm`. */
export function lengthOf(pixels, micronsPerPixel) {
  if (!micronsPerPixel) return { text: `${rounded(pixels)} px` };
  const microns = pixels * micronsPerPixel;
  return { mm: microns / 1000, text: microns < 999.5 ? `${rounded(microns)} µm` : `${rounded(microns / 1000)} mm` };
}

/** Three significant digits, and all those before the point. */
export function rounded(value) {
  return value >= 100 ? Math.round(value) : Number(value.toPrecision(3));
}

export class ScaleBar {
  constructor(parent) {
    this.element = parent.appendChild(element("div", { class: "scale-bar" }));
  }

  /** Show the longest round length that fits. */
  draw({ downsample }, micronsPerPixel, room = LONGEST_BAR) {
    const unit = micronsPerPixel || 1;
    const most = Math.min(room, LONGEST_BAR) * downsample * unit;
    const decade = 10 ** Math.floor(Math.log10(most));
    const length = decade * ([5, 2].find((step) => step * decade <= most) ?? 1);
    this.element.style.width = `${length / unit / downsample}px`;
    const { text } = lengthOf(length / unit, micronsPerPixel);
    if (this.element.textContent !== text) this.element.textContent = text;
  }
}

export class Overview {
  /** `goTo(point, dragging)` is called with the level-0 point that is clicked, or dragged to. */
  constructor(parent, goTo) {
    const attributes = { class: "slide-overview", "data-control": true, role: "img", hidden: true };
    this.element = element("canvas", { ...attributes, "aria-label": "Overview with the field of view. Click to go to a place." });
    parent.append(this.element);
    const follow = (event, dragging) => {
      const { left, top, width, height } = this.element.getBoundingClientRect();
      const [x, y, across, down] = this.bounds;
      const share = [(event.clientX - left) / width, (event.clientY - top) / height].map((each) => clamp(each, 0, 1));
      goTo([x + share[0] * across, y + share[1] * down], dragging);
    };
    this.element.addEventListener("pointerdown", (event) => {
      event.preventDefault();
      this.element.setPointerCapture(event.pointerId);
      follow(event, false);
    });
    this.element.addEventListener("dblclick", (event) => event.stopPropagation()); // The viewport would zoom.
    this.element.addEventListener("pointermove", (event) => {
      if (this.element.hasPointerCapture(event.pointerId)) follow(event, true);
    });
  }

  /** Draw the slide's `frames.overview`, the field and some marks. It makes way while the whole slide is on screen. */
  draw(frames, placing, marks, wanted) {
    const [x, y, across, down] = (this.bounds = frames.bounds);
    const [from, to] = [toSlide(placing, [-1, -1]), toSlide(placing, [placing.width + 1, placing.height + 1])];
    const whole = from[0] <= x && from[1] <= y && to[0] >= x + across && to[1] >= y + down;
    this.element.hidden = !wanted || whole || !frames.overview;
    if (this.element.hidden) return;
    const scale = Math.min(OVERVIEW_SIDE, placing.width / 4, placing.height / 3) / Math.max(across, down);
    const [width, height] = [across, down].map((side) => Math.max(1, Math.round(side * scale)));
    Object.assign(this.element.style, { width: `${width}px`, height: `${height}px` });
    Object.assign(this.element, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    const pen = this.element.getContext("2d");
    const place = (point) => [(point[0] - x) * scale, (point[1] - y) * scale];
    const field = fieldOf(frames.overview);
    const side = field.size * field.downsample * scale;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.imageSmoothingQuality = "high";
    pen.drawImage(frames.overview.image, ...place([field.x, field.y]), side, side);
    for (const { point } of marks) stroke(pen, COLOURS.mark, () => pen.arc(...place(point), 2, 0, 2 * Math.PI));
    // At a high magnification the box would be too small to find.
    const size = [0, 1].map((axis) => Math.max(6, (to[axis] - from[axis]) * scale));
    const middle = place([(from[0] + to[0]) / 2, (from[1] + to[1]) / 2]);
    stroke(pen, COLOURS.selected, () => pen.rect(middle[0] - size[0] / 2, middle[1] - size[1] / 2, ...size));
  }
}
