// The side panel's controls for numbers and for the evidence. Each gives a `node`, and `update()` to show the entries.

import { button, element, releaseAfterPointer } from "./dom.js";

export const CONFIDENCE = ["Guess", "Unsure", "Fairly sure", "Sure", "Certain"];

/** A field for a number, with a point or a comma. Anything else is flagged and blocks Submit, and is never half read. */
export function numberField(label, { get, set, positive = false }) {
  const node = element("input", { type: "text", inputmode: "decimal", autocomplete: "off", "aria-label": label });
  let shown;
  node.addEventListener("input", () => {
    const text = node.value.trim();
    // "1,250" may be a thousand or one and a quarter.
    const plain = /^[-+]?(\d+[.,]?\d*|[.,]\d+)$/.test(text) && !/^[-+]?[1-9]\d{0,2},\d{3}$/.test(text);
    const number = Number(text.replace(",", "."));
    const valid = plain && Number.isFinite(number) && (!positive || number > 0);
    node.setAttribute("aria-invalid", Boolean(text) && !valid);
    set((shown = valid ? number : null));
  });
  function update() {
    const value = get() ?? null;
    if (value === shown) return;
    node.value = (shown = value) ?? "";
    node.setAttribute("aria-invalid", false);
  }
  return { node, update };
}

export function measureField(context, { key, label, unit }) {
  const { measures } = context.entries;
  const set = (value) => {
    if (value === null) delete measures[key];
    else measures[key] = value;
    context.changed();
  };
  const { node, update } = numberField(unit ? `${label} (${unit})` : label, { get: () => measures[key], set });
  return {
    node: element("label", { class: "measure" }, element("span", {}, label), node, element("span", {}, unit)),
    update,
  };
}

export function boxField(context) {
  const state = element("span");
  const clear = () => {
    context.entries.box = null;
    context.changed();
  };
  const remove = button({ "aria-label": "Delete the box" }, clear, "Delete");
  function update() {
    state.textContent = context.entries.box ? "A box is drawn." : "No box yet.";
    remove.hidden = !context.entries.box;
  }
  return { node: element("div", { class: "box-state" }, state, remove), update };
}

/** The list of marks. A mark keeps its row, so that typing in it is not interrupted. */
export function markList(context) {
  const list = element("ol", { class: "marks", "aria-label": "Marks" });
  const empty = element("p", { class: "quiet" }, "No marks yet.");
  const rows = new Map();
  let selected = null;
  function update() {
    const { marks } = context.entries;
    empty.hidden = marks.length > 0;
    for (const [mark, row] of rows) if (!marks.includes(mark) && rows.delete(mark)) row.node.remove();
    marks.forEach((mark, index) => {
      if (!rows.has(mark)) rows.set(mark, markRow(context, mark));
      const row = rows.get(mark);
      if (list.children[index] !== row.node) list.insertBefore(row.node, list.children[index] ?? null);
      row.update(index);
    });
    if (marks[context.selected] !== selected)
      rows.get((selected = marks[context.selected]))?.node.scrollIntoView({ block: "nearest" });
  }
  return { node: element("div", {}, empty, list), update };
}

function markRow(context, mark) {
  const { kind, sized } = context.form.evidence;
  const index = () => context.entries.marks.indexOf(mark);
  const change = (name) => (value) => {
    mark[name] = value;
    context.changed();
  };
  const go = button({ class: "go", title: "Go to this mark" }, () => context.revealMark(index()));
  const remove = button({ class: "remove", title: "Delete this mark" }, () => context.removeMark(index()), "×");
  const size = numberField("Diameter", { get: () => mark.diameter_mm, set: change("diameter_mm"), positive: true });
  const steps = CONFIDENCE.map((text, step) => element("option", { value: step + 1 }, `${step + 1} ${text}`));
  const confidence = element("select", {}, element("option", { value: "" }, "Confidence"), steps);
  confidence.addEventListener("change", () => change("confidence")(Number(confidence.value) || null));
  releaseAfterPointer(confidence);
  size.node.placeholder = "Size";
  const node = element(
    "li",
    {},
    go,
    sized && element("label", {}, size.node, "mm"),
    kind === "findings" && confidence,
    remove,
  );
  function update(position) {
    const name = `mark ${position + 1}`;
    go.textContent = `Mark ${position + 1}`;
    go.setAttribute("aria-label", `Go to ${name}`);
    remove.setAttribute("aria-label", `Delete ${name}`);
    size.node.setAttribute("aria-label", `Diameter of ${name} in mm`);
    confidence.setAttribute("aria-label", `Confidence in ${name}`);
    confidence.value = mark.confidence ?? "";
    node.setAttribute("aria-current", position === context.selected);
    size.update();
  }
  return { node, update };
}
