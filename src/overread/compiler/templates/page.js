"use strict";
const byId = (id) => document.getElementById(id);
const { benchmark, stamp, criteria, needsGuard, images, items } = JSON.parse(byId("data").textContent);
const form = byId("verdict"), main = document.querySelector("main");
const DOUBLE_CLICK_MS = 500;

// One entry per item, so that a larger sample of this benchmark keeps the verdicts of a smaller one.
const keyOf = (item) => `overread review ${benchmark} ${item.name}`;
const placeKey = `overread review place in ${stamp}`;

function load(key) {
  try {
    return JSON.parse(localStorage.getItem(key));
  } catch {
    byId("unsaved").hidden = false;
    return null;
  }
}

function save(key, value) {
  try {
    localStorage.setItem(key, JSON.stringify(value));
  } catch {
    byId("unsaved").hidden = false;
  }
}

// As `--verdicts` counts: one fail fails an item, and a pass needs every criterion. An unreviewed item gives "".
function outcome(verdict) {
  if (criteria.some((key) => verdict[key] === "fail")) return "failed";
  return criteria.every((key) => verdict[key]) ? "passed" : "";
}

const stored = (item) => load(keyOf(item)) ?? {};
const verdicts = items.map(stored);
let at = load(placeKey) ?? verdicts.findIndex((verdict) => !outcome(verdict));

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function svgElement(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

function picture({ file, width, height }, box) {
  if (images[file].problem) return element("p", images[file].problem, "warning");
  const figure = element("figure");
  const frame = Object.assign(element("button", "", "enlarge picture"), { type: "button", ariaLabel: "Enlarge the image" });
  figure.style.setProperty("--aspect", width / height);
  figure.append(frame);
  frame.append(Object.assign(new Image(), { src: images[file].url, alt: "The item's image" }));
  if (box) {
    const [x, y, right, bottom] = box;
    const overlay = svgElement("svg", { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none" });
    overlay.append(svgElement("rect", { x, y, width: right - x, height: bottom - y }));
    frame.append(overlay);
  }
  return figure;
}

const jumps = items.map((_, position) => {
  const button = element("button", position + 1);
  button.addEventListener("click", moving(() => show(position)));
  return button;
});

function showProgress() {
  verdicts.forEach((verdict, position) => {
    jumps[position].className = outcome(verdict);
    jumps[position].setAttribute("aria-current", position === at);
    jumps[position].tabIndex = position === at ? 0 : -1;
  });
  const reviewed = verdicts.filter(outcome).length;
  byId("progress").textContent = `${reviewed} of ${items.length} reviewed`;
  byId("finished").hidden = reviewed < items.length;
}

function showVerdict() {
  for (const radio of form.querySelectorAll("input")) radio.checked = verdicts[at][radio.name] === radio.value;
  const comment = verdicts[at].comment ?? "";
  if (form.comment.value !== comment) form.comment.value = comment;
  showProgress();
}

function show(position) {
  at = Math.min(Math.max(position, 0), items.length - 1);
  const item = items[at];
  byId("position").textContent = `Item ${at + 1}`;
  byId("task").textContent = item.title;
  for (const part of ["question", "reference"]) byId(part).textContent = item[part];
  byId("pictures").replaceChildren(...item.images.map((image, n) => picture(image, n ? null : item.box)));
  byId("options").replaceChildren(...item.options.map((text) => element("li", text, text === item.reference ? "right" : "")));
  byId("evidence").replaceChildren(...item.evidence.flatMap(([name, value]) => [element("dt", name), element("dd", value)]));
  byId("previous").disabled = at === 0;
  byId("next").disabled = at === items.length - 1;
  showVerdict();
  save(placeKey, at);
  if (main.getBoundingClientRect().top < 0) main.scrollIntoView();
}

function record(changes) {
  Object.assign(verdicts[at], changes);
  save(keyOf(items[at]), verdicts[at]);
  showVerdict();
}

function passTheRest() {
  record(Object.fromEntries(criteria.map((key) => [key, verdicts[at][key] || "pass"])));
  show(at + 1);
}

// A handler for a button that shows another item. A double click or a double tap acts once: the page takes no pointer
// for a moment, and ignores what the system counts as a further click. A click by keyboard has a `detail` of 0.
function moving(action) {
  return ({ detail }) => {
    if (detail > 1) return;
    action();
    if (!detail) return;
    document.body.classList.add("settling");
    setTimeout(() => document.body.classList.remove("settling"), DOUBLE_CLICK_MS);
  };
}

// Text that a spreadsheet would run gets an apostrophe, which `--verdicts` takes off again.
function cell(text = "") {
  return `"${(text.search(needsGuard) === 0 ? "'" + text : text).replaceAll('"', '""')}"`;
}

function download() {
  const rows = items.map((item, n) => [item.name, item.task, item.question, ...criteria.map((key) => verdicts[n][key]), verdicts[n].comment, stamp]);
  const lines = [["item", "task", "question", ...criteria, "comment", "review"], ...rows].map((row) => row.map((text) => cell(text)).join(","));
  const href = URL.createObjectURL(new Blob(["\ufeff", lines.join("\r\n"), "\r\n"], { type: "text/csv" }));
  Object.assign(element("a"), { href, download: `verdicts-${benchmark.slice(0, 8)}.csv` }).click();
}

const keys = {
  arrowleft: () => show(at - 1),
  arrowright: () => show(at + 1),
  p: passTheRest,
  c: () => form.comment.focus(),
  b: () => document.body.classList.toggle("unboxed"),
  z: () => (document.querySelector("dialog") ?? main.querySelector(".enlarge"))?.click(),
};
criteria.forEach((key, n) => {
  keys[n + 1] = () => record({ [key]: { pass: "fail", fail: "" }[verdicts[at][key]] ?? "pass" });
});

document.addEventListener("keydown", (event) => {
  if (event.target === form.comment) {
    if (event.key === "Escape") form.comment.blur();
    return;
  }
  // Enter that is held down would click the focused button again and again.
  if (event.repeat && event.key === "Enter") event.preventDefault();
  const action = keys[event.key.toLowerCase()];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  if (document.querySelector("dialog") && action !== keys.z && action !== keys.b) return;
  // This also keeps an arrow from flipping the radio button that was last clicked.
  event.preventDefault();
  // A key that is held down must not pass items unseen.
  if (!event.repeat || event.key.startsWith("Arrow")) action();
}, { capture: true });
form.addEventListener("input", ({ target }) => record({ [target.name]: target.value }));
form.addEventListener("submit", (event) => event.preventDefault());
window.addEventListener("storage", ({ key }) => {
  const position = items.findIndex((item) => keyOf(item) === key);
  if (position < 0) return;
  verdicts[position] = stored(items[position]);
  showVerdict();
});
const clicks = {
  previous: moving(keys.arrowleft),
  next: moving(keys.arrowright),
  pass: moving(passTheRest),
  clear: () => record(Object.fromEntries(criteria.map((key) => [key, ""]))),
  download,
};
for (const [id, action] of Object.entries(clicks)) byId(id).addEventListener("click", action);
byId("items").append(...jumps);
history.scrollRestoration = "manual";
show(at);
