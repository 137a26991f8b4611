// The frames of one slide that have been on screen, and which square is still needed for a sharp field.
// A box is [left, top, right, bottom]. A `placing` puts the slide on screen: {left, top, width, height, downsample},
// where `left` and `top` are whole screen pixels from the slide's origin, so frames of one scale meet without a seam.

import { clamp } from "./stage.js";

const LARGEST_SIDE = 1024;
const SMALLEST_SIDE = 64;
const MOST_KEPT_PIXELS = 32e6;

export function toScreen(placing, [x, y]) {
  return [x / placing.downsample - placing.left, y / placing.downsample - placing.top];
}

export function toSlide(placing, [x, y]) {
  return [(x + placing.left) * placing.downsample, (y + placing.top) * placing.downsample];
}

export class SlideFrames {
  /** `bounds` is the scanned area in level-0 pixels, as x, y, width and height. */
  constructor(bounds) {
    this.bounds = bounds;
    this.overview = null; // A frame of the whole slide, which lies under all others and is never dropped.
    this.kept = [];
  }

  add(frame) {
    this.kept.push(frame);
    const pixels = () => this.kept.reduce((sum, each) => sum + each.width * each.height, 0);
    while (pixels() > MOST_KEPT_PIXELS) this.kept.shift().image.close();
  }

  clear() {
    for (const frame of this.kept.splice(0)) frame.image.close();
  }

  /** Draw each part of the screen from the frame that is nearest in scale. Return whether there was any frame. */
  paint(pen, placing) {
    const region = this.region(placing);
    const away = (frame) => Math.abs(Math.log(fieldOf(frame).downsample / placing.downsample));
    const nearestFirst = [...this.kept].reverse().sort((a, b) => away(a) - away(b));
    const layers = [];
    let bare = [region];
    for (const frame of [...nearestFirst, this.overview].filter(Boolean)) {
      const box = boxOf(frame, placing);
      if (!bare.some((part) => area(overlap(part, box)))) continue;
      layers.unshift([frame.image, box]);
      bare = without(bare, box);
    }
    pen.save();
    // The canvas is stretched to a viewport that is no whole number of pixels wide, which would blur every frame.
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.beginPath();
    pen.rect(...cornerAndSize(region));
    pen.clip();
    for (const [image, box] of layers) pen.drawImage(image, ...cornerAndSize(box));
    pen.restore();
    return layers.length > 0;
  }

  /**
   * The `show` arguments of the square that sharpens most of the screen, or null if all of it is sharp.
   * Squares overlap rather than reach beyond the screen, since all of a frame counts as seen.
   */
  needed(placing) {
    const region = this.region(placing);
    const sharp = this.kept.filter((frame) => fieldOf(frame).downsample === placing.downsample);
    const blurred = sharp.reduce((parts, frame) => without(parts, boxOf(frame, placing)), [region]);
    const short = Math.min(placing.width, placing.height);
    const size = Math.max(SMALLEST_SIDE, Math.ceil(short / Math.ceil(short / LARGEST_SIDE)));
    let [best, most] = [null, 0];
    for (const top of starts(region[1], region[3], size, placing.height)) {
      for (const left of starts(region[0], region[2], size, placing.width)) {
        const gain = blurred.reduce((sum, part) => sum + area(overlap(part, [left, top, left + size, top + size])), 0);
        if (gain > most) [best, most] = [[left + size / 2, top + size / 2], gain];
      }
    }
    return best && { centre_px: toSlide(placing, best), downsample: placing.downsample, size };
  }

  /** The part of the screen that the slide covers. */
  region(placing) {
    const [x, y, width, height] = this.bounds;
    const whole = [...toScreen(placing, [x, y]), ...toScreen(placing, [x + width, y + height])].map(Math.round);
    return overlap(whole, [0, 0, placing.width, placing.height]);
  }
}

/** The field that a frame shows, as the environment recorded it: {x, y, downsample, size}. */
export function fieldOf(frame) {
  return frame.view.tiles[0].view;
}

function boxOf(frame, placing) {
  const { x, y, downsample, size } = fieldOf(frame);
  const far = [x + size * downsample, y + size * downsample];
  return [...toScreen(placing, [x, y]), ...toScreen(placing, far)].map(Math.round);
}

/** Where the fewest squares of `size` start that cover `from` to `to`, on a screen of this length. */
function starts(from, to, size, length) {
  const count = Math.ceil((to - from) / size);
  const spare = to - from - size;
  const start = (n) => from + spare * (count > 1 ? n / (count - 1) : 0.5);
  return Array.from({ length: Math.max(0, count) }, (_, n) => clamp(Math.round(start(n)), 0, Math.max(0, length - size)));
}

function overlap(a, b) {
  return [Math.max(a[0], b[0]), Math.max(a[1], b[1]), Math.min(a[2], b[2]), Math.min(a[3], b[3])];
}

function area([left, top, right, bottom]) {
  return Math.max(0, right - left) * Math.max(0, bottom - top);
}

function cornerAndSize([left, top, right, bottom]) {
  return [left, top, right - left, bottom - top];
}

/** What is left of some boxes outside `cover`, as boxes. */
function without(boxes, cover) {
  return boxes.flatMap((box) => {
    const hole = overlap(box, cover);
    if (!area(hole)) return [box];
    const [left, top, right, bottom] = box;
    const sides = [
      [left, top, right, hole[1]],
      [left, hole[3], right, bottom],
      [left, hole[1], hole[0], hole[3]],
      [hole[2], hole[1], right, hole[3]],
    ];
    return sides.filter(area);
  });
}
