// The marks and rulers over one viewport: drawing them, finding them under the pointer, and changing them.
// Places on screen are [x, y] in CSS pixels of the viewport. Points are in the viewer's world coordinates.

export const COLOURS = { mark: "#ffc857", selected: "#6ee7ff", ruler: "#8ef0a8" };
const SMALLEST_RING = 14;
const RING_MARGIN = 7; // Between a measured lesion and its ring.
const REACH = 7; // How near the pointer must be to take hold of something.

export function distance(a, b) {
  return Math.hypot(...a.map((value, axis) => value - b[axis]));
}

export class Overlay {
  constructor(context, hooks) {
    this.context = context;
    this.hooks = hooks;
  }

  /** The marks on this image. A faint one lies on a nearby slice, and cannot be taken hold of. */
  rings() {
    if (this.hooks.marks === false) return [];
    return this.context.entries.marks.flatMap((mark, index) => {
      const [x, y, faint] = this.hooks.toScreen(mark.point) ?? [];
      const lesion = ((mark.diameter_mm ?? 0) / 2) * (this.hooks.pixelsPerMm?.() ?? 0);
      return x === undefined
        ? []
        : [{ index, at: [x, y], faint, radius: Math.max(SMALLEST_RING, lesion + RING_MARGIN) }];
    });
  }

  /** The rulers on this image, each with its ends on screen. */
  lines() {
    return (this.context.entries.view.rulers ?? []).flatMap((ruler) => {
      if (ruler.space !== this.space()) return [];
      const ends = ruler.ends.map((point) => this.hooks.toScreen(point));
      return ends.every((end) => end && !end[2]) ? [{ ruler, ends: ends.map((end) => end.slice(0, 2)) }] : [];
    });
  }

  space() {
    return this.hooks.space?.() ?? "";
  }

  /** The mark whose centre or ring is at `place`. The rest of a wide ring is free for marking a neighbour. */
  ringAt(place) {
    const held = (ring) => {
      const away = distance(ring.at, place);
      return away <= SMALLEST_RING || Math.abs(away - ring.radius) <= REACH / 2;
    };
    return this.rings().findLast((ring) => !ring.faint && held(ring));
  }

  rulerEndAt(place) {
    for (const { ruler, ends } of this.lines().reverse()) {
      const end = ends.findIndex((at) => distance(at, place) <= REACH);
      if (end >= 0) return { ruler, end };
    }
    return null;
  }

  addMark(place) {
    const point = this.hooks.toWorld(...place);
    if (this.hooks.marks === false) return this.context.say(this.hooks.noMarks ?? "Marks cannot be set on this image.");
    if (!point) return this.context.say("That is outside the image, so no mark was set.");
    const before = this.context.entries.marks.at(-1);
    this.context.addMark(point);
    const mark = this.context.entries.marks.at(-1);
    const line = this.lines().findLast(({ ends }) => crosses(ends, place));
    if (mark !== before && line) this.offerDiameter(line.ruler, mark);
  }

  startRuler(place) {
    const point = this.hooks.toWorld(...place);
    if (!point) return null;
    const ruler = { space: this.space(), ends: [point, point] };
    (this.context.entries.view.rulers ??= []).push(ruler);
    return { ruler, end: 1 };
  }

  moveRuler({ ruler, end }, place) {
    ruler.ends[end] = this.hooks.toWorld(...place) ?? ruler.ends[end];
  }

  removeRuler(ruler) {
    const view = this.context.entries.view;
    view.rulers = (view.rulers ?? []).filter((each) => each !== ruler);
    this.context.changed();
  }

  finishRuler(ruler) {
    const line = this.lines().find((each) => each.ruler === ruler);
    if (!line || distance(...line.ends) < 2) return this.removeRuler(ruler);
    this.context.changed();
    this.context.say(`The ruler measures ${this.length(ruler).text}.`);
    const crossed = this.rings().filter((ring) => !ring.faint && crosses(line.ends, ring.at));
    const ring = crossed.find(({ index }) => index === this.context.selected) ?? (crossed.length === 1 && crossed[0]);
    if (ring) this.offerDiameter(ruler, this.context.entries.marks[ring.index]);
  }

  /** A mark with no diameter takes the ruler's length. The reader must agree if it has one, or to an earlier study's. */
  offerDiameter(ruler, mark) {
    const { mm, text } = this.length(ruler);
    if (!this.context.form.evidence?.sized || !(mm > 0)) return;
    const name = `mark ${this.context.entries.marks.indexOf(mark) + 1}`;
    const take = () => {
      mark.diameter_mm = Number(mm.toFixed(mm < 1 ? 3 : 1)) || mm;
      this.context.changed();
      this.context.say(`The diameter of ${name} is now ${text}.`);
    };
    if (!mark.diameter_mm && !this.hooks.earlier) take();
    else this.context.say(`The ruler measures ${text}.`, { label: `Use as the diameter of ${name}`, action: take });
  }

  length({ ends }) {
    if (this.hooks.measure) return this.hooks.measure(...ends);
    const mm = distance(...ends);
    return { mm, text: `${mm.toFixed(1)} mm` };
  }

  draw(pen) {
    for (const { ruler, ends } of this.lines()) drawRuler(pen, ends, this.length(ruler).text);
    for (const ring of this.rings()) drawRing(pen, ring, ring.index === this.context.selected);
  }
}

/** Whether a ruler passes over `place`, or by it within a quarter of its own length. One that starts there is a radius. */
function crosses([a, b], place) {
  const length = distance(a, b);
  const [along, across] = [
    ((place[0] - a[0]) * (b[0] - a[0]) + (place[1] - a[1]) * (b[1] - a[1])) / length,
    ((place[0] - a[0]) * (b[1] - a[1]) - (place[1] - a[1]) * (b[0] - a[0])) / length,
  ];
  return Math.abs(along / length - 0.5) <= 0.45 && Math.abs(across) <= Math.max(REACH, length / 4);
}

/** Stroke the path that `trace` makes, over a dark edge that keeps it visible on white. */
export function stroke(pen, colour, trace) {
  pen.beginPath();
  trace();
  for (const [style, width] of [
    ["#000a", 3.5],
    [colour, 1.5],
  ]) {
    Object.assign(pen, { strokeStyle: style, lineWidth: width });
    pen.stroke();
  }
}

function write(pen, colour, text, x, y) {
  Object.assign(pen, { font: "600 13px system-ui, sans-serif", lineJoin: "round", lineWidth: 3.5 });
  Object.assign(pen, { strokeStyle: "#000", fillStyle: colour });
  const left = Math.min(x, pen.canvas.clientWidth - pen.measureText(text).width - 2);
  const onScreen = x - left < 120 ? left : x; // A label follows its subject out of sight.
  pen.strokeText(text, onScreen, y);
  pen.fillText(text, onScreen, y);
}

function drawRing(pen, { index, at: [x, y], radius, faint }, selected) {
  const colour = selected ? COLOURS.selected : COLOURS.mark;
  pen.save();
  if (faint) {
    pen.globalAlpha = 0.55;
    pen.setLineDash([3, 4]);
  }
  stroke(pen, colour, () => pen.arc(x, y, radius, 0, 2 * Math.PI));
  if (selected && !faint) drawTicks(pen, colour, [x, y], radius, radius + 6);
  write(pen, colour, String(index + 1), x + radius * 0.71 + 4, y - radius * 0.71 - 3);
  pen.restore();
}

/** Draw four ticks that point at a place and leave it uncovered. */
export function drawTicks(pen, colour, [x, y], inner, outer) {
  stroke(pen, colour, () => {
    for (const [dx, dy] of [
      [1, 0],
      [-1, 0],
      [0, 1],
      [0, -1],
    ]) {
      pen.moveTo(x + dx * inner, y + dy * inner);
      pen.lineTo(x + dx * outer, y + dy * outer);
    }
  });
}

function drawRuler(pen, [a, b], text) {
  const length = distance(a, b) || 1;
  const [dx, dy] = [(5 * (a[1] - b[1])) / length, (5 * (b[0] - a[0])) / length];
  stroke(pen, COLOURS.ruler, () => {
    pen.moveTo(...a);
    pen.lineTo(...b);
    for (const [x, y] of [a, b]) {
      pen.moveTo(x - dx, y - dy);
      pen.lineTo(x + dx, y + dy);
    }
  });
  const [x, y] = a[0] > b[0] ? a : b;
  write(pen, COLOURS.ruler, text, x + 14, y + 18);
}
