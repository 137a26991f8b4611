// What the reader wants to see of a study's volumes. This knows nothing of the page or of the frames on screen.
// A "side" is a series with a camera: the first fills the screen or its three planes, and the second is compared with it.

import { clamp } from "./stage.js";

// The RAS axis along the screen's x, along its y, and through it. On the screen, both run against their axis.
export const AXES = { axial: [0, 1, 2], coronal: [0, 2, 1], sagittal: [1, 2, 0] };
export const PLANES = Object.keys(AXES);
const LEAST_ZOOM = 0.5;
const MOST_ZOOM = 40;
const WINDOW_DRAG = 250; // A drag of this many pixels multiplies the width by e, or moves the level by the width.

const plus = (point, shift) => point.map((value, axis) => value + shift[axis]);
const minus = (point, other) => point.map((value, axis) => value - other[axis]);
const middleOf = ({ bounds_ras: [low, high] }) => low.map((value, axis) => (value + high[axis]) / 2);

/** The index of the stored slice nearest to a position. */
export function sliceAt(series, plane, position) {
  const slices = series.slices_mm[plane];
  return slices.reduce((best, at, n) => (Math.abs(at - position) <= Math.abs(slices[best] - position) ? n : best), 0);
}

export function isWithin({ bounds_ras: [low, high] }, point, axes = [0, 1, 2]) {
  return axes.every((axis) => low[axis] <= point[axis] && point[axis] <= high[axis]);
}

export class Views {
  /** `saved` is the object in which the state is kept as plain data. `start` is a point on the opening slice. */
  constructor(images, saved, start) {
    Object.assign(this, { images, state: saved, start, all: images.series });
    this.evidence = this.named(images.evidence_series);
    if (!saved.sides) this.reset();
  }

  reset() {
    const { evidence, all } = this;
    const earlier = all.filter((series) => series.prior);
    const others = earlier.length ? earlier : all.filter((series) => series !== evidence);
    const second = others.find((series) => series.modality === evidence.modality) ?? others[0] ?? evidence;
    const cursor = this.start ?? middleOf(evidence);
    const side = (series) => ({ series: series.name, overlay: null, cursor: [...cursor], centre: middleOf(series), zoom: 1 });
    // An alignment made by hand is work, so it outlasts a reset.
    const offsets = this.state.offsets ?? {};
    const first = { layout: earlier.length ? "two" : "one", plane: "axial", linked: true, leader: 0, opacity: 0.5 };
    Object.assign(this.state, first, { sides: [side(evidence), side(second)], windows: {}, offsets });
    this.lead(this.state.sides[0]);
  }

  named(name) {
    return this.all.find((series) => series.name === name);
  }

  seriesOf(side) {
    return this.named(side.series);
  }

  otherThan(side) {
    return this.state.sides.find((each) => each !== side);
  }

  /** The other series that can be laid over this side's. */
  fusible(side) {
    return this.all.filter(({ name, space }) => name !== side.series && space === this.seriesOf(side).space);
  }

  /** How the two sides are linked: "exact", "by hand", "unaligned" until that is done, or null if they are not. */
  get link() {
    const { layout, linked, sides, offsets } = this.state;
    if (layout !== "two" || !linked) return null;
    const [first, second] = sides.map((side) => this.seriesOf(side).space);
    return first === second ? "exact" : offsets[`${first} ${second}`] ? "by hand" : "unaligned";
  }

  /** What is added to a point of one series to give the matching point of another. */
  offset(from, to) {
    if (from.space === to.space) return [0, 0, 0];
    return this.state.offsets[`${from.space} ${to.space}`] ?? minus(middleOf(to), middleOf(from));
  }

  /** Where a side cuts a plane: on a stored slice, unless it is following another side exactly. */
  position(side, plane) {
    const leading = this.link === "exact" ? this.state.sides[this.state.leader] : side;
    const series = this.seriesOf(leading);
    return series.slices_mm[plane][sliceAt(series, plane, leading.cursor[AXES[plane][2]])];
  }

  /** The width that is shown, in millimetres. Two sides have the same scale at the same zoom. */
  field(side, plane) {
    const fitted = (this.state.layout === "two" ? this.state.sides : [side]).map((each) => this.seriesOf(each).bounds_ras);
    return Math.max(...fitted.flatMap(([low, high]) => AXES[plane].slice(0, 2).map((axis) => high[axis] - low[axis]))) / side.zoom;
  }

  /** The arguments of the tool `show`. */
  shown(side, plane, size) {
    const layer = (series) => {
      const { width, level, preset } = this.state.windows[series] ?? {};
      return { series, window: width ? { width, level } : preset || null };
    };
    const centre = side.centre.with(AXES[plane][2], this.position(side, plane));
    return {
      ...layer(side.series),
      plane,
      centre_ras: centre.map((value) => Number(value.toFixed(4))),
      mm_per_pixel: Number((this.field(side, plane) / size).toPrecision(7)),
      size,
      overlay: side.overlay && { ...layer(side.overlay), opacity: this.state.opacity },
    };
  }

  /** Bring the other side to where this one is, unless the reader has unlinked them. */
  lead(side) {
    if (this.state.layout === "two" && !this.state.linked) return;
    const other = this.otherThan(side);
    const offset = this.offset(this.seriesOf(side), this.seriesOf(other));
    Object.assign(other, { cursor: plus(side.cursor, offset), centre: plus(side.centre, offset), zoom: side.zoom });
  }

  /** Change to "one", "three" or "two". The side that is being read stays, and is compared with another series if there is one. */
  useLayout(side, layout) {
    const other = this.otherThan(side);
    const unseen = this.all.filter(({ name }) => name !== side.series);
    const second = unseen.find((series) => series.prior !== this.seriesOf(side).prior) ?? unseen[0];
    if (layout === "two" && other.series === side.series && second) this.choose(other, second.name, side);
    Object.assign(this.state, { layout, sides: [side, other] });
    this.goTo(side, side.cursor);
  }

  /** Link the sides or unlink them. Across frames of reference, what is on screen now is taken to match. */
  toggleLink(side) {
    const { state } = this;
    const both = [side, this.otherThan(side)];
    const [from, to] = both.map((each) => this.seriesOf(each));
    const [here, there] = both.map((each) => each.centre.with(AXES[state.plane][2], this.position(each, state.plane)));
    state.linked = !state.linked;
    if (!state.linked) return;
    if (from.space !== to.space) {
      state.offsets[`${from.space} ${to.space}`] = minus(there, here);
      state.offsets[`${to.space} ${from.space}`] = minus(here, there);
    }
    this.goToSlice(side, state.plane, sliceAt(from, state.plane, here[AXES[state.plane][2]]));
  }

  /** Put the cursor on a point. Along `axes`, a zoomed view follows it if it would be out of sight. */
  goTo(side, point, axes = [0, 1, 2]) {
    side.cursor = [...point];
    for (const axis of axes) {
      const fields = PLANES.filter((plane) => AXES[plane][2] !== axis).map((plane) => this.field(side, plane));
      if (Math.abs(point[axis] - side.centre[axis]) > Math.min(...fields) / 2) side.centre[axis] = point[axis];
    }
    this.state.leader = this.state.sides.indexOf(side);
    this.lead(side);
  }

  goToSlice(side, plane, index) {
    const slices = this.seriesOf(side).slices_mm[plane];
    const normal = AXES[plane][2];
    this.goTo(side, side.cursor.with(normal, slices[clamp(index, 0, slices.length - 1)]), [normal]);
  }

  /** Positive steps go towards the feet, the back or the patient's left. */
  scroll(side, plane, steps) {
    this.goToSlice(side, plane, sliceAt(this.seriesOf(side), plane, this.position(side, plane)) - steps);
  }

  /** Move the image by shares of its width, to the right and down. */
  pan(side, plane, shares) {
    const [low, high] = this.seriesOf(side).bounds_ras;
    const field = this.field(side, plane);
    shares.forEach((share, n) => {
      const axis = AXES[plane][n];
      side.centre[axis] = clamp(side.centre[axis] + share * field, low[axis], high[axis]);
      // With no crosshair on screen, another plane should cut through what the reader is looking at.
      if (this.state.layout !== "three") side.cursor[axis] = side.centre[axis];
    });
    this.lead(side);
  }

  /** Zoom about a place, which is given in shares of the width from the middle. */
  zoom(side, plane, factor, shares) {
    const before = side.zoom;
    side.zoom = clamp(before * factor, LEAST_ZOOM, MOST_ZOOM);
    this.pan(side, plane, shares.map((share) => share * (1 - side.zoom / before)));
  }

  /** Show another series on a side, at the same place and, if the reader has zoomed, at the same scale. */
  choose(side, name, leading = this.link ? this.otherThan(side) : side) {
    const offset = this.offset(this.seriesOf(side), this.named(name));
    const field = this.field(side, this.state.plane);
    Object.assign(side, { series: name, cursor: plus(side.cursor, offset), centre: plus(side.centre, offset) });
    if (!this.fusible(side).some((series) => series.name === side.overlay)) side.overlay = null;
    if (side.zoom === 1) side.centre = middleOf(this.named(name));
    else side.zoom = clamp((side.zoom * this.field(side, this.state.plane)) / field, LEAST_ZOOM, MOST_ZOOM);
    this.lead(leading);
  }

  /** Remove the overlay, or lay one over. PET goes in colour over the anatomy, whichever of them was on show. */
  toggleFusion(side) {
    const isPet = (series) => ["PT", "NM"].includes(series.modality);
    const [own, others] = [this.seriesOf(side), this.fusible(side)];
    const anatomy = others.find((series) => series.modality === "CT") ?? others.find((series) => !isPet(series));
    if (side.overlay) side.overlay = null;
    else if (isPet(own) && anatomy) {
      this.choose(side, anatomy.name);
      side.overlay = own.name;
    } else side.overlay = (others.find(isPet) ?? others[0])?.name ?? null;
  }

  /** Widen a series' window by a drag to the right, and darken it by a drag down. PET keeps its lowest value. */
  dragWindow(name, dx, dy) {
    const { width, level } = this.state.windows[name] ?? {};
    if (!width) return;
    const keepsBottom = this.named(name).modality === "PT";
    const wider = clamp(width * Math.exp((keepsBottom ? dx + dy : dx) / WINDOW_DRAG), 1e-12, 1e12);
    const moved = keepsBottom ? (wider - width) / 2 : (dy * width) / WINDOW_DRAG;
    this.state.windows[name] = { width: Number(wider.toPrecision(5)), level: Number((level + moved).toPrecision(7)) };
  }

  /** Take note of the values that the server gave to a preset, unless the reader has chosen again since. */
  learnWindows(asked, values) {
    for (const { series, window } of [asked, asked.overlay].filter(Boolean)) {
      const now = this.state.windows[series] ?? { preset: "" };
      if (!now.width && (now.preset || null) === window) this.state.windows[series] = { ...now, ...values[series] };
    }
  }
}
