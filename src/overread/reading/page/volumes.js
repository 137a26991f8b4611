// The viewer for volumes: its toolbar, and its layouts of one plane, three planes, or two series side by side.

import { releaseAfterPointer } from "./dom.js";
import { Toolbar, element } from "./stage.js";
import { Pane, plainNumber, titleOf } from "./volume_pane.js";
import { AXES, PLANES, Views } from "./volume_views.js";

const SUV_TOPS = [2.5, 5, 10, 20];
const LINK_NOTES = {
  exact: "Linked exactly: the two series share a frame of reference.",
  unaligned: "Linked by hand, and not yet aligned. Unlink (L), scroll and pan to the same anatomy, and link again.",
  "by hand": "Linked by hand, by your offset. It corrects no tilt, so check the anatomy.",
  null: "Not linked. Scroll and pan to the same anatomy, then link (L).",
};

const capitalised = (text) => text[0].toUpperCase() + text.slice(1);
const after = (list, item) => list[(list.indexOf(item) + 1) % list.length];

export function mount(parent, context) {
  const viewer = new VolumeViewer(parent, context);
  return { keys: viewer.toolbar.keys, destroy: () => viewer.destroy() };
}

class VolumeViewer {
  constructor(parent, context) {
    const { form, entries, frames, data } = context;
    const isNew = !entries.view.volumes;
    const views = new Views(form.images, (entries.view.volumes ??= {}), form.images.cue ?? data.cursor_ras_mm);
    Object.assign(this, { context, views, state: views.state, panes: [], arranged: "", windowsOverlay: false });
    const reset = this.changing(() => views.reset());
    this.toolbar = new Toolbar(parent, context, { tools: ["window", "scroll", "pan", "zoom", "ruler", "locate"], reset });
    this.addSeriesControls();
    this.addLayoutControls();
    this.addWindowControls();
    this.note = element("p", { class: "link-note" });
    this.grid = element("div", { class: "viewports volumes" });
    parent.append(this.grid, this.note);
    this.toolbar.onActive = () => this.showControls();
    this.arrange();
    // The run counts the brief's frame as seen, so the viewer opens on it.
    if (isNew && frames.length) this.panes[0].show(frames[0], [views.evidence.name]);
    this.showControls();
    this.followed = String(this.selectedPoint());
    this.unsubscribe = [context.on("reveal", (index) => this.reveal(index)), context.on("entries", () => this.followMark())];
  }

  destroy() {
    for (const each of this.unsubscribe) each();
    for (const pane of this.panes) pane.destroy();
    for (const part of [this.grid, this.note]) part.remove();
    this.toolbar.destroy();
  }

  /** The pane that keys and the toolbar act on. */
  get pane() {
    return this.panes.find((pane) => pane.port === this.toolbar.active) ?? this.panes[0];
  }

  /** The name of the layer whose window is being set. */
  windowed(side) {
    return (this.windowsOverlay && side.overlay) || side.series;
  }

  /** A handler that runs `action(side, value)` on the active side, and shows the result. */
  changing(action) {
    return (value) => {
      action(this.pane.side, value);
      this.update();
    };
  }

  update() {
    this.arrange();
    for (const pane of this.panes) pane.update();
    this.showControls();
    this.context.saveView();
  }

  arrange() {
    const { layout, plane } = this.state;
    if (this.arranged === `${layout} ${plane}`) return;
    const active = layout === "two" && this.pane?.sideIndex ? 1 : 0;
    const hadFocus = this.grid.contains(document.activeElement);
    const planes = layout === "three" ? [plane, ...PLANES.filter((each) => each !== plane)] : [plane];
    for (const pane of this.panes.splice(0)) pane.destroy();
    for (const side of layout === "two" ? [0, 1] : [0]) this.panes.push(...planes.map((each) => new Pane(this.grid, this, side, each)));
    this.arranged = `${layout} ${plane}`;
    this.grid.dataset.layout = layout;
    this.toolbar.activate(this.panes[active].port);
    if (hadFocus) this.panes[active].port.element.focus({ preventScroll: true });
  }

  selectedPoint() {
    return this.context.entries.marks[this.context.selected]?.point;
  }

  /** When a mark is set, moved or chosen, the other planes go to it. */
  followMark() {
    const point = this.selectedPoint();
    const isOther = String(point) !== this.followed;
    this.followed = String(point);
    // A mark on another slice is left to `reveal`, so that typing its size does not move the images.
    if (point && isOther && this.pane.marks && this.pane.toScreen(point)?.[2] === false) {
      const { side, plane } = this.pane;
      const moved = side.cursor.map((value, axis) => (axis === AXES[plane][2] ? value : point[axis]));
      this.views.goTo(side, moved, []);
      this.update();
    }
  }

  reveal(index) {
    const { views } = this;
    const holds = (pane) => views.seriesOf(pane.side).space === views.evidence.space;
    const { side } = [this.pane, ...this.panes].find(holds) ?? this.panes[0];
    if (views.seriesOf(side).space !== views.evidence.space) views.choose(side, views.evidence.name);
    views.goTo(side, this.context.entries.marks[index].point);
    this.update();
  }

  // The toolbar

  addSeriesControls() {
    const { toolbar, views } = this;
    const names = views.all.map(({ name }) => name);
    toolbar.group("Series");
    const choices = views.all.map((series) => [series.name, titleOf(series, views)]);
    this.seriesMenu = toolbar.select("Series", choices, this.changing((side, name) => views.choose(side, name)));
    toolbar.key("N", "Show the next series", this.changing((side) => views.choose(side, after(names, side.series))));
    const fuse = this.changing((side) => views.toggleFusion(side));
    this.fuseButton = toolbar.button("Fuse", "F", fuse, "Lay PET or another series over this one, or remove it");
    this.overlayMenu = toolbar.select("Series in colour", [], this.changing((side, name) => (side.overlay = name)));
    this.opacity = element("input", { type: "range", min: 0, max: 1, step: 0.05, "aria-label": "Opacity of the colour", title: "Opacity" });
    this.opacity.addEventListener("input", this.changing(() => (this.state.opacity = Number(this.opacity.value))));
    releaseAfterPointer(this.opacity);
    toolbar.lastGroup.append(this.opacity);
  }

  addLayoutControls() {
    const { toolbar, views, state } = this;
    const turnTo = this.changing((side, plane) => {
      state.plane = plane;
      views.goTo(side, side.cursor);
    });
    const toggle = (layout) => this.changing((side) => views.useLayout(side, state.layout === layout ? "one" : layout));
    toolbar.group("Plane");
    this.planeButtons = PLANES.map((plane) => toolbar.button(capitalised(plane), null, () => turnTo(plane), `Show the ${plane} plane (V)`));
    toolbar.key("V", "Show the next plane: axial, coronal, sagittal", () => turnTo(after(PLANES, state.plane)));
    toolbar.key("Home", "Go to the first slice", () => this.pane.scroll(-Infinity));
    toolbar.key("End", "Go to the last slice", () => this.pane.scroll(Infinity));
    toolbar.group("Layout");
    this.threeButton = toolbar.button("Three planes", "T", toggle("three"), "Show three planes with a linked crosshair, or one");
    this.twoButton = toolbar.button("Compare", "C", toggle("two"), "Show two series side by side, or one");
    const link = this.changing((side) => state.layout === "two" && views.toggleLink(side));
    this.linkButton = toolbar.button("Link", "L", link, "Link or unlink the scrolling, zoom and pan of two series");
  }

  addWindowControls() {
    const { toolbar, state } = this;
    const usePreset = this.changing((side, preset) => {
      const name = this.windowed(side);
      state.windows[name] = { preset, ...this.presetsOf(name).get(preset)?.values };
    });
    toolbar.group("Window");
    const switchLayer = this.changing((side) => (this.windowsOverlay = Boolean(side.overlay) && !this.windowsOverlay));
    this.layerButton = toolbar.button("Window the colour", "O", switchLayer, "In a fusion, set the window of the colour, or of the grey");
    this.presetMenu = toolbar.select("Window preset", [], usePreset);
    toolbar.key("K", "Use the next window preset", () => {
      usePreset(after([...this.presetsOf(this.windowed(this.pane.side)).keys()], this.presetMenu.value));
    });
    this.windowFields = Object.entries({ width: "W", level: "L" }).map(([key, letter]) => {
      const field = element("input", { type: "number", step: "any", name: key, "aria-label": `Window ${key}` });
      const type = this.changing((side) => {
        const { width, level } = { ...state.windows[this.windowed(side)], [key]: field.valueAsNumber };
        if (width >= 1e-12 && width <= 1e12 && Math.abs(level) <= 1e12) state.windows[this.windowed(side)] = { width, level };
      });
      field.addEventListener("change", type);
      field.addEventListener("blur", () => this.showControls());
      // Enter ends the typing here, and must not go on to submit the case.
      field.addEventListener("keydown", (event) => {
        if (event.key !== "Enter") return;
        event.preventDefault();
        this.pane.port.element.focus();
      });
      toolbar.lastGroup.append(element("label", { class: "window" }, letter, field));
      return field;
    });
  }

  /** The presets that suit a series, by name. The server works out those that have no `values`. */
  presetsOf(name) {
    const { modality, units } = this.views.named(name);
    const presets = new Map([["", { text: "Default window" }], ["auto", { text: "Automatic" }]]);
    if (modality === "CT" || !modality) {
      for (const [key, values] of Object.entries(this.views.images.presets)) {
        presets.set(key, { text: key.replace("ct_", "CT ").replace("_", " "), values });
      }
    }
    if (modality === "NM" || !modality) presets.set("pet_auto", { text: "Uptake" });
    for (const top of units?.startsWith("SUV") ? SUV_TOPS : []) {
      presets.set(`suv_${top}`, { text: `SUV 0 to ${top}`, values: { width: top, level: top / 2 } });
    }
    return presets;
  }

  /** Make the toolbar tell the active pane's state. A scroll changes none of it, and so touches nothing. */
  showControls() {
    if (!this.pane) return;
    const { views, state } = this;
    const { side } = this.pane;
    const layer = this.windowed(side);
    const chosen = state.windows[layer] ?? { preset: "" };
    const told = JSON.stringify([side.series, side.overlay, layer, chosen, state.layout, state.plane, state.opacity, views.link]);
    const typing = this.windowFields.includes(document.activeElement);
    if (told === this.told) return;
    this.told = typing ? "" : told;
    const fusible = views.fusible(side).map(({ name }) => [name, name]);
    const presets = [...this.presetsOf(layer)].map(([key, { text }]) => [key, text]);
    this.seriesMenu.value = side.series;
    fill(this.overlayMenu, fusible, side.overlay);
    fill(this.presetMenu, "preset" in chosen ? presets : [...presets, ["custom", "Your window"]], chosen.preset ?? "custom");
    this.opacity.value = state.opacity;
    for (const field of typing ? [] : this.windowFields) field.value = chosen.width ? plainNumber(chosen[field.name]) : "";
    this.seriesMenu.hidden = views.all.length < 2;
    this.fuseButton.hidden = !fusible.length;
    this.overlayMenu.hidden = this.opacity.hidden = this.layerButton.hidden = !side.overlay;
    this.linkButton.hidden = this.note.hidden = state.layout !== "two";
    this.note.textContent = LINK_NOTES[views.link];
    this.note.dataset.link = views.link;
    const pressed = [
      [this.fuseButton, side.overlay],
      [this.layerButton, layer !== side.series],
      [this.threeButton, state.layout === "three"],
      [this.twoButton, state.layout === "two"],
      [this.linkButton, state.linked],
      ...this.planeButtons.map((button, n) => [button, PLANES[n] === state.plane]),
    ];
    for (const [button, isOn] of pressed) button.setAttribute("aria-pressed", Boolean(isOn));
  }
}

/** Give a menu its [value, text] choices, and choose one. */
function fill(menu, choices, value) {
  if (String(choices.map(([key]) => key)) !== String([...menu.options].map((option) => option.value))) {
    menu.replaceChildren(...choices.map(([key, text]) => element("option", { value: key }, text)));
  }
  menu.value = value;
}
