// One slice on screen, with its caption and slider. It asks for the frame that the reader wants, and until that
// comes, it moves and scales the last one. Every point that it gives is taken from the frame that is painted.

import { releaseAfterPointer } from "./dom.js";
import { ScaleBar } from "./slide-guides.js";
import { Viewport, clamp, distance, drawTicks, element, latestWins, stroke } from "./stage.js";
import { AXES, isWithin, sliceAt } from "./volume_views.js";

const PLANE_COLOURS = { axial: "#ff8a80", coronal: "#8ef0a8", sagittal: "#82b1ff" };
const CUE_COLOUR = "#ffdc00";
const NEIGHBOURS = 2; // A mark shows faintly on this many slices to either side of its own.
const [LEAST_SIZE, USUAL_SIZE, MOST_SIZE] = [256, 512, 1024]; // The sides of frames.
const FRAME_MS = 45; // While wishes come faster than frames, frames are made small enough to take about this long.
const REST_MS = 200;

export const plainNumber = (value) => String(Number(value.toPrecision(4)));

/** A series' name with its time point, where the case has two. */
export function titleOf(series, views) {
  if (!views.all.some((each) => each.prior)) return series.name;
  return `${series.name} (${series.prior ? "earlier" : "later"})`;
}

/** The pane is its viewport's hooks. `viewer` has `context`, `views`, `toolbar`, `update()` and `windowed(side)`. */
export class Pane {
  constructor(parent, viewer, sideIndex, plane) {
    Object.assign(this, { viewer, sideIndex, plane, views: viewer.views, context: viewer.context });
    // `frame` is the latest that came, and `placed` is its tile with where it is painted, in CSS pixels.
    Object.assign(this, { frame: null, placed: null, asked: "", pointer: null, busy: false, frameMs: 0, calibrated: true });
    this.label = `${sideIndex ? "Second" : "Main"} series, ${plane}`;
    this.noMarks = `Positions here are not known to match those in ${this.views.evidence.name}. Mark on ${this.views.evidence.name}.`;
    this.wish = latestWins((hurried) => this.fetch(hurried));
    this.readValues = latestWins(() => this.fetchValues());
    [this.title, this.values, this.count] = ["title", "values", "count"].map((name) => element("span", { class: name }));
    this.slider = element("input", { type: "range", min: 1, "aria-label": `Slice of the ${this.label.toLowerCase()}` });
    this.slider.addEventListener("input", () => this.slide());
    releaseAfterPointer(this.slider);
    this.element = element("div", { class: `pane ${plane}`, "aria-busy": "true" }, element("div", { class: "caption" }, this.title, this.values));
    this.element.style.setProperty("--plane", PLANE_COLOURS[plane]);
    parent.append(this.element);
    this.port = new Viewport(this.element, this.context, viewer.toolbar, this);
    this.canvas = element("canvas", { width: 0, height: 0 });
    this.clip = element("div", { class: "frame" }, this.canvas);
    this.port.canvas.replaceWith(this.clip);
    this.scaleBar = new ScaleBar(this.port.element);
    this.colourScale = this.port.element.appendChild(element("div", { class: "corner top-right colour-scale", hidden: true }));
    // The patient's sides. On the screen, both axes run from R, A or S to L, P or I.
    const [across, down] = AXES[plane];
    const letters = { left: "RAS"[across], right: "LPI"[across], top: "RAS"[down], bottom: "LPI"[down] };
    for (const [edge, letter] of Object.entries(letters)) this.port.corner(edge, letter);
    this.port.element.addEventListener("pointerleave", () => this.hover());
    this.element.append(element("div", { class: "caption" }, this.slider, this.count));
  }

  get side() {
    return this.views.state.sides[this.sideIndex];
  }

  /** The series on screen, which lags behind the side's until its frame has come. */
  get series() {
    return this.views.named(this.placed?.series ?? this.side.series);
  }

  get marks() {
    return this.series.space === this.views.evidence.space;
  }

  /** The side of the square in which the image is shown, in CSS pixels. */
  get square() {
    return Math.min(this.port.width, this.port.height);
  }

  /** Whether anything is drawn over this slice. */
  get overlaid() {
    const { overlay } = this.port;
    return Boolean(this.views.images.cue || this.views.state.layout === "three" || overlay.rings().length || overlay.lines().length);
  }

  destroy() {
    clearTimeout(this.sharpening);
    clearTimeout(this.resting);
    this.port.destroy();
    this.element.remove();
  }

  // Asking for frames

  /** Follow a change of what the reader wants. */
  update() {
    if (!this.square) return;
    this.element.ariaBusy = true;
    this.wish(this.busy).then(() => (this.element.ariaBusy = false));
    // A scroll or a window changes no pixel until its frame comes.
    if (this.frame && JSON.stringify(this.placement()) !== JSON.stringify(this.placed)) this.port.redraw();
    else if (this.views.state.layout === "three") this.port.drawOverlay();
  }

  resize() {
    this.update();
  }

  /** A frame has a pixel for each voxel, as far as the screen has. More would cost time and show nothing new. */
  fullSize() {
    const series = this.views.seriesOf(this.side);
    const finest = Math.min(...Object.entries(series.step_mm).flatMap(([plane, step]) => (plane === this.plane ? [] : [step])));
    const voxels = Math.round(this.views.field(this.side, this.plane) / finest);
    return clamp(Math.min(Math.max(voxels, USUAL_SIZE), Math.round(this.square * devicePixelRatio)), LEAST_SIZE, MOST_SIZE);
  }

  async fetch(hurried) {
    if (!this.square) return;
    const full = this.fullSize();
    const wanted = (size) => this.views.shown(this.side, this.plane, size);
    if (JSON.stringify(wanted(full)) === this.asked) return;
    const shrink = hurried && this.frameMs > 1.5 * FRAME_MS ? Math.sqrt(FRAME_MS / this.frameMs) : 1;
    const asked = wanted(Math.max(LEAST_SIZE, Math.round(full * shrink)));
    if (JSON.stringify(asked) === this.asked) return;
    clearTimeout(this.sharpening);
    const began = performance.now();
    this.busy = true;
    const result = await this.context.call("show", asked).finally(() => (this.busy = false));
    if (result.error) return this.context.say(result.text);
    // A series' first frame includes the time to read its file.
    const isRead = [asked, asked.overlay].every((layer) => !layer || this.layers?.includes(layer.series));
    if (isRead && asked.size === full) this.frameMs += (performance.now() - began - this.frameMs) / 3;
    this.views.learnWindows(asked, result.data.windows);
    const resolved = (layer) => layer && { ...layer, window: result.data.windows[layer.series] };
    this.asked = JSON.stringify({ ...resolved(asked), overlay: resolved(asked.overlay) });
    this.calibrated = result.data.calibrated;
    const scale = result.data.colour_scale;
    this.colourScale.hidden = !scale;
    if (scale) this.colourScale.replaceChildren(element("span", {}, scale.high), element("span", {}, scale.low));
    this.show(result.frames[0], Object.keys(result.data.windows));
    if (asked.size < full) this.sharpening = setTimeout(() => this.wish(false), REST_MS);
    this.viewer.showControls();
  }

  /** Put a frame on screen. `layers` names the series in it. */
  show(frame, layers) {
    const isFirst = !this.placed;
    Object.assign(this, { frame, layers });
    if (this.canvas.width !== frame.width) this.canvas.width = this.canvas.height = frame.width;
    this.canvas.getContext("bitmaprenderer").transferFromImageBitmap(frame.image);
    // Even an empty overlay takes time to draw again.
    const drawn = this.overlaid;
    if (this.square) this.paint();
    if (isFirst || drawn || this.overlaid) this.port.redraw();
    const [{ series: name, view }] = frame.view.tiles;
    const series = this.views.named(name);
    const slices = series.slices_mm[view.plane].length;
    const normal = AXES[view.plane][2];
    const number = `${series.cine && normal === 2 ? "frame" : "slice"} ${slices - sliceAt(series, view.plane, view.centre_ras[normal])} of ${slices}`;
    this.count.textContent = isWithin(series, view.centre_ras, [normal]) ? number : "beyond this series";
    // The slider moves with the frame, so that a step costs the browser one rendering. It may be ahead, in a hand.
    this.slider.max = slices;
    this.slider.value = slices - sliceAt(series, view.plane, this.views.position(this.side, view.plane));
    this.slider.setAttribute("aria-valuetext", this.count.textContent);
    const position = view.centre_ras[normal].toFixed(1);
    this.port.corner("top-left", this.calibrated && !(series.cine && normal === 2) ? `${"RAS"[normal]} ${position} mm` : "");
    const over = layers.filter((each) => each !== name).map((each) => ` with ${each}`);
    this.title.textContent = `${titleOf(series, this.views)}${over.join("")}, ${view.plane}`;
    this.hover(...(this.pointer ?? []));
  }

  // Between the screen and the patient

  /** Where the frame goes: in the square, and moved and scaled by any pan and zoom since it was asked for. */
  placement() {
    const [{ series, view }] = this.frame.view.tiles;
    const follows = series === this.side.series;
    const pixelsPerMm = this.square / (follows ? this.views.field(this.side, view.plane) : view.size * view.mm_per_pixel);
    const middle = [this.port.width, this.port.height].map((length, n) => {
      const axis = AXES[view.plane][n];
      return length / 2 + (follows ? (this.side.centre[axis] - view.centre_ras[axis]) * pixelsPerMm : 0);
    });
    return { series, view, pixelsPerMm, middle, width: view.size * view.mm_per_pixel * pixelsPerMm };
  }

  /** The frame lies on a canvas of its own size, which the browser scales as it composes the page. */
  paint() {
    if (!this.frame) return false;
    const { middle, width, pixelsPerMm } = (this.placed = this.placement());
    const [x, y] = [this.port.width, this.port.height].map((length, n) => middle[n] - width / 2 - (length - this.square) / 2);
    this.clip.style.width = this.clip.style.height = `${this.square}px`;
    this.canvas.style.transform = `translate(${x}px, ${y}px) scale(${width / this.frame.width})`;
    // The bar lies along the screen's x, which is never a cine's time.
    this.scaleBar.element.hidden = !this.calibrated;
    this.scaleBar.draw({ downsample: 1 / pixelsPerMm }, 1000, this.port.width / 3);
    return true;
  }

  toWorld(...place) {
    if (!this.placed || this.shares(...place).some((share) => Math.abs(share) > 0.5)) return null;
    const { view, middle, pixelsPerMm, width } = this.placed;
    if (place.some((at, n) => Math.abs(at - middle[n]) > width / 2)) return null;
    const point = [...view.centre_ras];
    place.forEach((at, n) => (point[AXES[view.plane][n]] -= (at - middle[n]) / pixelsPerMm));
    return isWithin(this.series, point) ? point.map((value) => Number(value.toFixed(4))) : null;
  }

  /** A point's place on screen, however far it lies from the slice. */
  projected(point) {
    const { view, middle, pixelsPerMm } = this.placed;
    return middle.map((at, n) => at + (view.centre_ras[AXES[view.plane][n]] - point[AXES[view.plane][n]]) * pixelsPerMm);
  }

  toScreen(point) {
    if (!this.placed) return null;
    const { plane, centre_ras: centre } = this.placed.view;
    const normal = AXES[plane][2];
    if (![point, centre].every((each) => isWithin(this.series, each, [normal]))) return null;
    const away = Math.abs(sliceAt(this.series, plane, point[normal]) - sliceAt(this.series, plane, centre[normal]));
    return away > NEIGHBOURS ? null : [...this.projected(point), away > 0];
  }

  /** A place as shares of the square's side, from its middle. */
  shares(x, y) {
    return [(x - this.port.width / 2) / this.square, (y - this.port.height / 2) / this.square];
  }

  pixelsPerMm() {
    return this.placed?.pixelsPerMm ?? 0;
  }

  /** A ruler belongs to its time point, even where both share a frame of reference. */
  space() {
    return `${this.series.space}${this.earlier ? " earlier" : ""}`;
  }

  get earlier() {
    return Boolean(this.series.prior);
  }

  measure(start, end) {
    const mm = distance(start, end);
    const inSpace = this.calibrated && !(this.series.cine && start[2] !== end[2]);
    return inSpace ? { mm, text: `${mm.toFixed(1)} mm` } : { mm: null, text: `${mm.toFixed(0)} units of unknown size` };
  }

  decorate(pen) {
    if (!this.placed) return;
    const { cue } = this.views.images;
    const [x, y, faint] = (cue && this.marks && this.toScreen(cue)) || [];
    if (faint === false) drawTicks(pen, CUE_COLOUR, [x, y], 0.04 * this.square, 0.07 * this.square);
    if (this.views.state.layout === "three") this.drawCrosshair(pen);
  }

  /** Each line is where another pane cuts this one, in that pane's colour. They leave their crossing clear. */
  drawCrosshair(pen) {
    const planeAlong = (axis) => Object.keys(AXES).find((plane) => AXES[plane][2] === axis);
    const crossing = this.projected([0, 1, 2].map((axis) => this.views.position(this.side, planeAlong(axis))));
    const middle = [this.port.width / 2, this.port.height / 2];
    pen.save();
    pen.globalAlpha = 0.7;
    for (const n of [0, 1]) {
      stroke(pen, PLANE_COLOURS[planeAlong(AXES[this.plane][n])], () => {
        for (const sign of [-1, 1]) {
          const [from, to] = [crossing[1 - n] + sign * 22, middle[1 - n] + sign * 0.44 * this.square];
          if (sign * (to - from) <= 0) continue;
          pen.moveTo(...crossing.with(1 - n, from));
          pen.lineTo(...crossing.with(1 - n, to));
        }
      });
    }
    pen.restore();
  }

  // The reader's wishes

  scroll(steps) {
    this.views.scroll(this.side, this.plane, steps);
    this.viewer.update();
  }

  slide() {
    this.viewer.toolbar.activate(this.port);
    this.views.goToSlice(this.side, this.plane, this.slider.max - this.slider.value);
    this.viewer.update();
  }

  pan(dx, dy) {
    this.views.pan(this.side, this.plane, [dx / this.square, dy / this.square]);
    this.viewer.update();
  }

  zoom(factor, x, y) {
    this.views.zoom(this.side, this.plane, factor, this.shares(x, y));
    this.viewer.update();
  }

  window(dx, dy) {
    this.views.dragWindow(this.viewer.windowed(this.side), dx, dy);
    this.viewer.update();
  }

  click(x, y) {
    const point = this.toWorld(x, y);
    if (!point || this.placed.series !== this.side.series) return;
    this.views.goTo(this.side, point, []);
    this.viewer.update();
  }

  /** The voxels under the pointer are read once it rests, since each reading is a recorded call. */
  hover(...place) {
    this.pointer = place.length ? place : null;
    this.values.textContent = "";
    clearTimeout(this.resting);
    if (this.pointer) this.resting = setTimeout(this.readValues, REST_MS);
  }

  async fetchValues() {
    const { frame, pointer } = this;
    const point = pointer && !this.busy && this.toWorld(...pointer);
    if (!point) return;
    const { data, error } = await this.context.call("values_at", { series: this.layers, point_ras_mm: point });
    if (error || this.frame !== frame || String(this.pointer) !== String(pointer)) return;
    const worded = ([name, value]) => `${name} ${plainNumber(value)} ${this.views.named(name).units ?? ""}`.trim();
    this.values.textContent = Object.entries(data.values).map(worded).join(", ");
  }
}
