// A viewer's toolbar. It holds the chosen tool, and sends keys to the viewer and to the active viewport.

import { button, element, isShortcut, releaseAfterPointer } from "./dom.js";

const TOOLS = {
  mark: ["M", "Mark", "a click marks a lesion, and a drag on a mark moves it"],
  box: ["B", "Box", "a drag draws the box"],
  scroll: ["S", "Scroll", "a drag up or down steps through the images"],
  window: ["W", "Window", "a drag changes contrast (sideways) and brightness (up and down)"],
  pan: ["P", "Pan", "a drag moves the image"],
  zoom: ["Z", "Zoom", "a drag up zooms in"],
  ruler: ["R", "Ruler", "a drag measures, a drag on an end corrects, and a click on an end removes"],
  locate: ["X", "Crosshair", "a click or a drag sets where the other planes cut"],
};

export class Toolbar {
  /**
   * `tools` names the viewer's tools among scroll, window, pan, zoom, ruler and locate; the first is the default.
   * Mark or Box is put before them where the form asks for evidence. `reset()` restores the first view.
   */
  constructor(parent, context, { tools, reset }) {
    this.context = context;
    this.viewports = [];
    this.active = null;
    this.overlayHidden = false;
    this.keys = [];
    this.actions = new Map();
    this.element = element("div", { class: "toolbar", role: "group", "aria-label": "Image tools" });
    parent.append(this.element);

    const kind = context.form.evidence?.kind;
    const names = [...(kind ? [kind === "box" ? "box" : "mark"] : []), ...tools.filter((name) => name !== "mark")];
    this.group("Tool");
    this.toolButtons = new Map(
      names.map((name) => {
        const [key, label, meaning] = TOOLS[name];
        return [name, this.button(label, key, () => this.choose(name), `${label} tool: ${meaning}`)];
      }),
    );
    this.choose(names[0]);
    this.group("View");
    this.button("Reset", "0", reset, "Reset the view");
    this.hideButton = this.button(
      "Hide",
      "H",
      () => this.hideOverlay(!this.overlayHidden),
      "Hide or show marks and rulers",
    );
    this.hideOverlay(false);
    this.keys.push(...gestures(names));
    this.listening = new AbortController();
    document.addEventListener("keydown", (event) => this.press(event), { signal: this.listening.signal });
  }

  /** Start a new group of controls. Later controls go into it, and it is returned for controls of other kinds. */
  group(label) {
    this.lastGroup = element("div", { class: "group", role: "group", "aria-label": label });
    this.element.append(this.lastGroup);
    return this.lastGroup;
  }

  /** Add a button and return it. `key` may be null. Set its `aria-pressed` to show that it is on. */
  button(label, key, action, meaning = label) {
    const attributes = { title: meaning, "aria-label": label, "aria-keyshortcuts": key };
    const node = button(attributes, () => action(), label, key && element("kbd", {}, key));
    if (key) this.key(key, meaning, action);
    this.lastGroup.append(node);
    return node;
  }

  /** Add a menu of [value, text] pairs and return it. */
  select(label, choices, action) {
    const node = element("select", { "aria-label": label, title: label });
    node.append(...choices.map(([value, text]) => element("option", { value }, text)));
    node.addEventListener("change", () => action(node.value));
    releaseAfterPointer(node);
    this.lastGroup.append(node);
    return node;
  }

  /** Bind a key, named as `KeyboardEvent.key` in either case. With a `meaning`, the help lists it. */
  key(key, meaning, action) {
    this.actions.set(key.toLowerCase(), action);
    if (meaning) this.keys.push([key, meaning]);
  }

  choose(tool) {
    this.tool = tool;
    for (const [name, node] of this.toolButtons) node.setAttribute("aria-pressed", name === tool);
    for (const viewport of this.viewports) viewport.toolChanged();
  }

  hideOverlay(hidden) {
    this.overlayHidden = hidden;
    this.hideButton.setAttribute("aria-pressed", hidden);
    for (const viewport of this.viewports) viewport.drawOverlay();
  }

  /** Make `viewport` the one that keys act on. `onActive`, if the viewer set it, is told. */
  activate(viewport) {
    if (this.active === viewport) return;
    this.active = viewport;
    for (const each of this.viewports) each.element.classList.toggle("active", each === viewport);
    if (viewport) this.onActive?.(viewport);
  }

  press(event) {
    if (!isShortcut(event)) return;
    const movesCrosshair = event.shiftKey && event.key.startsWith("Arrow");
    const action = !movesCrosshair && this.actions.get(event.key.toLowerCase());
    if (action) action(event);
    if (action || this.active?.press(event)) event.preventDefault();
  }

  /** Remove the toolbar and every viewport that was made with it. */
  destroy() {
    this.listening.abort();
    for (const viewport of [...this.viewports]) viewport.destroy();
    this.element.remove();
  }
}

/** The help's lines for what every viewport does. */
function gestures(tools) {
  const scrolls = tools.includes("scroll");
  return [
    ["Wheel", scrolls ? "Step through the images" : "Zoom"],
    ["Ctrl + wheel, pinch, + and −", "Zoom"],
    ...(tools.includes("window")
      ? [
          ["Right drag", "Window"],
          ["[ ] and { }", "Lower or raise the window's level, and its width"],
        ]
      : []),
    ["Middle drag, Shift + drag, two fingers", "Pan"],
    ["Arrows", scrolls ? "Up and down step through the images (Page Up and Page Down by ten)" : "Pan"],
    ["Shift + arrows", "Move the crosshair (with Ctrl, by one pixel)"],
    ["Space", "At the crosshair: set a mark, an end of a ruler or a corner of the box"],
    ["Escape", "Put the crosshair away"],
  ];
}
