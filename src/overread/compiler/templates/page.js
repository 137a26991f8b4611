"use strict";
const byId = (id) => document.getElementById(id);
const { benchmark, stamp, criteria, images, items } = JSON.parse(byId("data").textContent);
const form = byId("verdict"), main = document.querySelector("main");

// One entry per item, so that a larger sample of this benchmark keeps the verdicts of a smaller one.
const keyOf = (item) => `overread review ${benchmark} ${item.name}`;

function stored(item) {
  try {
    return JSON.parse(localStorage.getItem(keyOf(item))) ?? {};
  } catch {
    byId("unsaved").hidden = false;
    return {};
  }
}

const verdicts = items.map(stored);
const isComplete = (verdict) => criteria.every((key) => verdict[key]);
let at = Math.max(0, verdicts.findIndex((verdict) => !isComplete(verdict)));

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
  const frame = element("div", "", "picture");
  frame.style.setProperty("--aspect", width / height);
  frame.append(Object.assign(new Image(), { src: images[file].url, alt: "The item's image" }));
  if (box) {
    const [x, y, right, bottom] = box;
    const overlay = svgElement("svg", { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none" });
    overlay.append(svgElement("rect", { x, y, width: right - x, height: bottom - y }));
    frame.append(overlay);
  }
  return frame;
}

const jumps = items.map((_, position) => {
  const button = element("button", position + 1);
  button.addEventListener("click", () => show(position));
  return button;
});

function showProgress() {
  verdicts.forEach((verdict, position) => {
    const failed = criteria.some((key) => verdict[key] === "fail");
    jumps[position].className = failed ? "failed" : isComplete(verdict) ? "passed" : "";
    jumps[position].setAttribute("aria-current", position === at);
    jumps[position].tabIndex = position === at ? 0 : -1;
  });
  byId("progress").textContent = `${verdicts.filter(isComplete).length} of ${items.length} reviewed`;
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
  for (const part of ["task", "question", "reference"]) byId(part).textContent = item[part];
  byId("pictures").replaceChildren(...item.images.map((image, n) => picture(image, n ? null : item.box)));
  byId("options").replaceChildren(...item.options.map((text) => element("li", text, text === item.reference ? "right" : "")));
  byId("evidence").replaceChildren(...item.evidence.flatMap(([name, value]) => [element("dt", name), element("dd", value)]));
  byId("previous").disabled = at === 0;
  byId("next").disabled = at === items.length - 1;
  showVerdict();
}

function record(changes) {
  Object.assign(verdicts[at], changes);
  try {
    localStorage.setItem(keyOf(items[at]), JSON.stringify(verdicts[at]));
  } catch {
    byId("unsaved").hidden = false;
  }
  showVerdict();
}

function passTheRest() {
  record(Object.fromEntries(criteria.map((key) => [key, verdicts[at][key] || "pass"])));
  show(at + 1);
}

// The same rule as Overread's other CSV files: text that a spreadsheet would run gets an apostrophe.
function cell(text = "") {
  return `"${(/^([\t\r]|\s*[=+\-@])/.test(text) ? "'" + text : text).replaceAll('"', '""')}"`;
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
  b: () => main.classList.toggle("unboxed"),
  z: () => main.classList.toggle("enlarged"),
};
criteria.forEach((key, n) => {
  keys[n + 1] = () => record({ [key]: { pass: "fail", fail: "" }[verdicts[at][key]] ?? "pass" });
});

document.addEventListener("keydown", (event) => {
  if (event.target === form.comment) {
    if (event.key === "Escape") form.comment.blur();
    return;
  }
  const action = keys[event.key.toLowerCase()];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  // This also keeps an arrow from flipping the radio button that was last clicked.
  event.preventDefault();
  // A key that is held down must not pass items unseen.
  if (!event.repeat || event.key.startsWith("Arrow")) action();
});
form.addEventListener("input", ({ target }) => record({ [target.name]: target.value }));
form.addEventListener("submit", (event) => event.preventDefault());
window.addEventListener("storage", ({ key }) => {
  const position = items.findIndex((item) => keyOf(item) === key);
  if (position < 0) return;
  verdicts[position] = stored(items[position]);
  showVerdict();
});
const clicks = {
  previous: keys.arrowleft,
  next: keys.arrowright,
  pass: passTheRest,
  clear: () => record(Object.fromEntries(criteria.map((key) => [key, ""]))),
  pictures: keys.z,
  download,
};
for (const [id, action] of Object.entries(clicks)) byId(id).addEventListener("click", action);
byId("items").append(...jumps);
show(at);
