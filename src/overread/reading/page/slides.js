// The viewer of whole slides and of plain pictures. It moves at once, on the frames that it has, and then sharpens.
// A field is {centre, downsample}: a level-0 point, and how many level-0 pixels one screen pixel spans.

import { drawTicks } from "./overlay.js";
import { SlideFrames, fieldOf, toScreen, toSlide } from "./slide-frames.js";
import { Overview, ScaleBar, lengthOf, rounded } from "./slide-guides.js";
import { COLOURS, Toolbar, Viewport, button, clamp, distance, element, latestWins } from "./stage.js";

const OBJECTIVES = [1, 2, 5, 10, 20, 40];
const PERCENTAGES = [25, 50, 100, 200];
const LEAST_DOWNSAMPLE = 0.25;
const OVERVIEW_SIZE = 512;
const GLIDE_MS = 140;
const LEAST_GLIDING_ZOOM = 1.1; // Smaller steps come from a pinch or a drag, which the image must follow at once.
const REST_MS = 100;

export function mount(parent, context) {
  const viewer = new SlideViewer(parent, context);
  return { keys: viewer.toolbar.keys, destroy: () => viewer.destroy() };
}

class SlideViewer {
  constructor(parent, context) {
    const { series, evidence_series: evidence, cue } = context.form.images;
    Object.assign(this, { context, evidence, cue, glide: null, closed: false });
    this.slides = series.map((each) => ({ ...each, ...context.data.scales[each.name], frames: new SlideFrames(each.bounds_px) }));
    this.named(evidence).frames.overview = context.frames[0];
    // What a reload returns to. An image without a field is shown whole.
    this.saved = context.entries.view.slides ??= { series: evidence, fields: this.firstFields(), overview: true };
    this.sharpen = latestWins(() => this.fetchNeeded());
    this.addToolbar(parent);
    this.port = new Viewport(parent.appendChild(element("div", { class: "viewports slides" })), context, this.toolbar, this.hooks());
    this.scaleBar = new ScaleBar(this.port.element);
    this.overview = new Overview(this.port.element, (centre, dragging) => this.moveTo({ ...this.goal, centre }, { wait: dragging }));
    context.on("entries", () => this.drawGuides());
    context.on("reveal", (index) => this.reveal(context.entries.marks[index]));
  }

  destroy() {
    this.closed = true;
    this.toolbar.destroy();
    for (const slide of this.slides) slide.frames.clear();
  }

  named(name) {
    return this.slides.find((slide) => slide.name === name);
  }

  get slide() {
    return this.named(this.saved.series);
  }

  /** With a cue, the reader starts on the field that an agent's brief shows. */
  firstFields() {
    return this.cue ? { [this.evidence]: { centre: this.cue, downsample: fieldOf(this.context.frames.at(-1)).downsample } } : {};
  }

  get whole() {
    const [x, y, width, height] = this.slide.bounds_px;
    return { centre: [x + width / 2, y + height / 2], downsample: Math.max(width / this.port.width, height / this.port.height) };
  }

  get leastDownsample() {
    return Math.min(LEAST_DOWNSAMPLE, this.whole.downsample / 4);
  }

  /** The field that is on screen, or soon will be. */
  get goal() {
    return this.saved.fields[this.saved.series] ?? this.whole;
  }

  placing({ centre, downsample } = this.glide?.field ?? this.goal) {
    const [width, height] = [Math.ceil(this.port.width), Math.ceil(this.port.height)];
    const [left, top] = [centre[0] / downsample - width / 2, centre[1] / downsample - height / 2].map(Math.round);
    return { left, top, width, height, downsample };
  }

  addToolbar(parent) {
    const reset = () => this.moveTo(this.firstFields()[this.saved.series] ?? null, { glide: true });
    const toolbar = (this.toolbar = new Toolbar(parent, this.context, { tools: ["pan", "zoom", "ruler"], reset }));
    this.overviewButton = toolbar.button("Overview", "O", () => this.toggleOverview(), "Hide or show the overview");
    this.magnifications = toolbar.group("Magnification");
    if (this.slides.length < 2) return;
    toolbar.group("Image");
    this.menu = toolbar.select("Image", this.slides.map((slide) => [slide.name, titleOf(slide)]), (name) => this.open(name));
    const next = () => this.slides[(this.slides.indexOf(this.slide) + 1) % this.slides.length];
    toolbar.button("Next", "N", () => this.open(next().name), "Show the next image");
  }

  hooks() {
    const viewer = this;
    const microns = () => this.slide.microns_per_pixel;
    return {
      label: "The image",
      paint: (pen) => {
        this.drawGuides();
        return this.slide.frames.paint(pen, this.placing());
      },
      toWorld: (x, y) => this.pointAt([x, y]),
      toScreen: (point) => toScreen(this.placing(), point),
      pan: (dx, dy) => this.pan(dx, dy),
      zoom: (factor, x, y) => this.zoom(factor, [x, y]),
      doubleClick: (x, y) => this.zoom(2, [x, y]),
      resize: () => this.open(this.saved.series),
      pixelsPerMm: () => (microns() ? 1000 / microns() / this.placing().downsample : 0),
      measure: (a, b) => lengthOf(distance(a, b), microns()),
      space: () => this.saved.series,
      get marks() {
        return viewer.saved.series === viewer.evidence;
      },
      noMarks: `Marks belong on "${this.evidence}". Find the lesion on that image, and mark it there.`,
      decorate: (pen) => this.drawCue(pen),
    };
  }

  /** The ticks are twice as thick as a ruler, so that they stand out on stained tissue. */
  drawCue(pen) {
    if (!this.cue || this.saved.series !== this.evidence) return;
    pen.save();
    pen.translate(...toScreen(this.placing(), this.cue));
    pen.scale(2, 2);
    drawTicks(pen, COLOURS.ruler, [0, 0], 14, 32);
    pen.restore();
  }

  pointAt(place) {
    const [x, y] = toSlide(this.placing(), place);
    const [left, top, width, height] = this.slide.bounds_px;
    return x >= left && x < left + width && y >= top && y < top + height ? [x, y] : null;
  }

  open(name) {
    this.saved.series = name;
    if (this.menu) this.menu.value = name;
    const { magnification } = this.slide;
    const steps = magnification
      ? OBJECTIVES.map((power) => [`${power}×`, magnification / power])
      : PERCENTAGES.map((percent) => [`${percent}%`, 100 / percent]);
    const step = ([label, downsample]) => button({}, () => this.moveTo({ ...this.goal, downsample }, { glide: true }), label);
    // The buttons depend on the image alone, since changing them can change the size of the viewport.
    if (this.magnifications.dataset.series !== name) {
      const longest = Math.max(...this.slide.bounds_px.slice(2));
      const useful = steps.filter(([, downsample]) => downsample >= LEAST_DOWNSAMPLE && longest / downsample >= OVERVIEW_SIZE);
      const fit = button({ title: "Show the whole image" }, () => this.moveTo(null, { glide: true }), "Fit");
      this.magnifications.replaceChildren(fit, ...useful.map(step));
      this.magnifications.dataset.series = name;
    }
    this.moveTo(this.saved.fields[name] ?? null);
  }

  toggleOverview() {
    this.saved.overview = !this.saved.overview;
    this.context.saveView();
    this.drawGuides();
  }

  reveal(mark) {
    if (!mark) return;
    this.open(this.evidence);
    this.moveTo({ ...this.goal, centre: mark.point }, { glide: true });
  }

  pan(dx, dy) {
    const { centre, downsample } = this.goal;
    this.moveTo({ centre: [centre[0] - dx * downsample, centre[1] - dy * downsample], downsample });
  }

  /** Zoom so that the point at a place on screen stays there. Zooming out ends at the whole image. */
  zoom(factor, place) {
    const { centre, downsample: before } = this.goal;
    const downsample = Math.max(before / factor, this.leastDownsample);
    const glide = Math.max(factor, 1 / factor) >= LEAST_GLIDING_ZOOM;
    if (factor < 1 && downsample >= this.whole.downsample) return this.moveTo(null, { glide: true });
    const offset = [place[0] - this.port.width / 2, place[1] - this.port.height / 2];
    this.moveTo({ centre: centre.map((at, axis) => at + offset[axis] * (before - downsample)), downsample }, { glide });
  }

  /** Go to a field, or with null to the whole image. `wait` asks for no frame until the field has come to rest. */
  moveTo(field, { glide = false, wait = false } = {}) {
    if (!this.port.width) return;
    const from = this.glide?.field ?? this.goal;
    const [x, y, width, height] = this.slide.bounds_px;
    const centre = field && [clamp(field.centre[0], x, x + width), clamp(field.centre[1], y, y + height)];
    this.saved.fields[this.saved.series] = field && { centre, downsample: field.downsample };
    this.context.saveView();
    const glides = glide && !matchMedia("(prefers-reduced-motion: reduce)").matches;
    this.glide = glides ? { from, field: from, start: performance.now() } : null;
    this.redrawSoon();
    this.port.element.setAttribute("aria-busy", "true");
    clearTimeout(this.resting);
    this.resting = wait && setTimeout(() => this.moveTo(this.goal), REST_MS);
    this.sharpen();
  }

  redrawSoon() {
    this.drawing ||= requestAnimationFrame(() => {
      this.drawing = 0;
      if (this.closed) return;
      const share = this.glide ? (performance.now() - this.glide.start) / GLIDE_MS : 1;
      this.glide = share < 1 ? { ...this.glide, field: between(this.glide.from, this.goal, 1 - (1 - share) ** 2) } : null;
      this.port.redraw();
      if (this.glide) this.redrawSoon();
      else if (this.isSharp) this.port.element.setAttribute("aria-busy", "false");
    });
  }

  get isSharp() {
    return !this.slide.frames.needed(this.placing(this.goal));
  }

  /** Ask for one frame: the overview if there is none yet, or else a square of the field. */
  async fetchNeeded() {
    if (this.closed || this.resting || !this.port.width) return;
    const { name, frames, bounds_px: bounds } = this.slide;
    const overview = { centre_px: this.whole.centre, downsample: Math.max(...bounds.slice(2)) / OVERVIEW_SIZE, size: OVERVIEW_SIZE };
    const square = frames.overview ? frames.needed(this.placing(this.goal)) : overview;
    if (!square) return;
    const result = await this.context.call("show", { series: name, ...square });
    if (result.error) return this.context.say(`This part of the image cannot be shown. ${result.text}`);
    if (frames.overview) frames.add(result.frames[0]);
    else frames.overview = result.frames[0];
    this.redrawSoon();
    this.sharpen();
  }

  drawGuides() {
    if (!this.port.width) return;
    const { slide, saved } = this;
    const placing = this.placing();
    const power = slide.magnification ? `${rounded(slide.magnification / placing.downsample)}×` : `${rounded(100 / placing.downsample)}%`;
    this.port.corner("top-left", titleOf(slide));
    this.port.corner("bottom-right", power);
    this.scaleBar.draw(placing, slide.microns_per_pixel);
    this.overview.draw(slide.frames, placing, saved.series === this.evidence ? this.context.entries.marks : [], saved.overview);
    this.overviewButton.setAttribute("aria-pressed", saved.overview);
  }
}

function titleOf(slide) {
  return slide.prior ? `${slide.name} (earlier)` : slide.name;
}

/** A field on the way from one to another. The zoom is even, and a point that has one place in both stays there. */
function between(from, to, share) {
  const downsample = from.downsample * (to.downsample / from.downsample) ** share;
  const change = to.downsample - from.downsample;
  const moved = Math.abs(change) > 1e-6 * downsample ? (downsample - from.downsample) / change : share;
  return { centre: from.centre.map((at, axis) => at + (to.centre[axis] - at) * moved), downsample };
}
