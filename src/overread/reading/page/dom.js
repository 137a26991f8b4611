// Small helpers for building the page and reading its keys.

/** Make an element. Strings among the children become text, never markup. `onclick` and the like are handlers. */
export function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name.slice(2), value);
    else if (value !== null && value !== undefined && value !== false)
      node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

/** Make a button. A mouse click leaves no focus on it, so that Space and Enter go on to work as shortcuts. */
export function button(attributes, action, ...children) {
  const node = element("button", { type: "button", ...attributes }, ...children);
  node.addEventListener("click", (event) => {
    if (event.detail) node.blur();
    action(event);
  });
  return node;
}

/** Make a menu or slider give up the focus after a choice by mouse, so that keys go on to work as shortcuts. */
export function releaseAfterPointer(node) {
  let byPointer = false;
  node.addEventListener("pointerdown", () => (byPointer = true));
  node.addEventListener("keydown", () => (byPointer = false));
  node.addEventListener("change", () => byPointer && node.blur());
}

/** Whether a key press is free to act as a shortcut: no field, control, dialog or browser command has a use for it. */
export function isShortcut(event) {
  const focused = event.target instanceof Element ? event.target : document.body;
  const forBrowser =
    event.metaKey || event.altKey || (event.ctrlKey && !(event.shiftKey && event.key.startsWith("Arrow")));
  // Many keyboards need AltGr for brackets, and Windows reports it as Ctrl and Alt.
  if (event.defaultPrevented || event.isComposing || (forBrowser && !event.getModifierState("AltGraph"))) return false;
  if (document.querySelector("dialog[open]")) return false;
  if (focused.matches("input[type=range]")) return !/^(Arrow|Page|Home|End)/.test(event.key);
  if (focused.matches("input, textarea, select")) return false;
  return !(focused.matches("button, summary") && (event.key === " " || event.key === "Enter"));
}

export function clamp(value, low, high) {
  return Math.min(high, Math.max(low, value));
}
