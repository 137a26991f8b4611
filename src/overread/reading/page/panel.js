// The side panel: the case's information, its questions, the evidence, confidence and Submit.

import { button, element } from "./dom.js";
import { CONFIDENCE, boxField, markList, measureField } from "./fields.js";

const WARNING_PAUSE_MS = 700; // The second half of a double click must not dismiss a warning.

export class SidePanel {
  constructor(parent, context, { practice, onSubmit }) {
    Object.assign(this, { parent, context, onSubmit, updates: [], warned: new Map() });
    const { information, questions, measures, evidence } = context.form;
    this.choices = questions.filter((question) => question.options.length);
    this.keyed = this.unanswered(this.choices) ?? this.choices[0]; // The question that the number keys answer.
    this.message = element("p", { id: "message", role: "alert" });
    this.submitLabel = element("span", {}, "Submit");
    const submit = button(
      { id: "submit", class: "primary", "aria-keyshortcuts": "Enter" },
      () => this.submit(),
      this.submitLabel,
      hint("Enter"),
    );
    const facts = information.flatMap(([heading, text]) => [element("dt", {}, heading), element("dd", {}, text)]);
    // Long instructions go on below the controls, which they would push out of sight.
    const lines = evidence?.instructions.split("\n") ?? [];
    const rules = evidence?.kind !== "box" && lines.length > 3 ? lines.splice(1) : [];
    const sections = [
      practice &&
        element(
          "p",
          { class: "practice" },
          element("strong", {}, "Practice case."),
          " It is not scored. Try the tools, then submit.",
        ),
      facts.length > 0 && element("dl", { class: "information", tabindex: 0, "aria-label": "About this case" }, facts),
      ...questions.map((question) => (question.options.length ? this.choice(question) : this.typed(question))),
      evidence && this.evidence(evidence.kind, lines),
      measures.length > 0 &&
        section("Measurements", ...measures.map((measure) => this.field(measureField(context, measure)))),
      rules.length > 0 && section("Rules for marks", ...rules.map((rule) => element("p", {}, rule))),
    ];
    parent.replaceChildren(
      element("div", { class: "entries" }, sections),
      element("footer", {}, this.message, this.confidence(), submit),
    );
    context.on("entries", () => this.update());
    this.update();
  }

  /** The help's lines for the panel. */
  get keys() {
    const { questions, evidence } = this.context.form;
    const marks = evidence && evidence.kind !== "box";
    return [
      this.choices.length && ["1 to 9", "Choose the option that shows this key"],
      ["Shift + 1 to 5", "Confidence, from a guess to certain"],
      ["Enter", "Submit. An answer cannot be changed afterwards"],
      questions.length > this.choices.length && ["Enter, while no answer is typed", "Go to the text field"],
      marks && [", and .", "Go to the previous or next mark"],
      evidence && ["Delete", marks ? "Delete the selected mark" : "Delete the box"],
      ["Tab", "Go through every control"],
      ["Escape", "Leave a field, so that keys act as shortcuts again"],
      ["?", "This help"],
    ].filter(Boolean);
  }

  field({ node, update }) {
    this.updates.push(update);
    return node;
  }

  update() {
    for (const update of this.updates) update();
    if (this.message.textContent && this.message.textContent === this.warning()) return;
    this.tell("");
  }

  tell(sentence, submitLabel = "Submit") {
    this.message.textContent = sentence;
    this.submitLabel.textContent = submitLabel;
  }

  unanswered(questions) {
    return questions.find(({ key }) => !this.context.entries.answers[key]?.trim());
  }

  // Options are buttons, since radio buttons would let the arrow keys that scroll the images change the answer.
  choice(question) {
    const keys = optionKeys(question.options);
    const buttons = question.options.map(({ value, label }, index) =>
      button(
        { "aria-label": label },
        () => this.choose(question, value),
        hint(keys[index]),
        element("span", {}, label),
      ),
    );
    const short = buttons.length > 5 && question.options.every(({ label }) => label.length <= 24);
    const options = element(
      "div",
      { class: short ? "options paired" : "options", role: "group", "aria-label": question.text },
      buttons,
    );
    options.addEventListener("focusin", () => {
      this.keyed = question;
      this.update();
    });
    this.updates.push(() => {
      const chosen = this.context.entries.answers[question.key];
      buttons.forEach((node, index) => node.setAttribute("aria-pressed", question.options[index].value === chosen));
      options.classList.toggle("keyed", question === this.keyed);
    });
    return element("section", {}, element("h2", { class: "question" }, question.text), options);
  }

  choose(question, value) {
    this.context.entries.answers[question.key] = value;
    this.keyed = this.unanswered(this.choices) ?? question;
    this.context.changed();
  }

  typed({ key, text, long }) {
    const placeholder = long ? "Answer in full sentences" : "A word or a short phrase";
    const attributes = { "aria-label": text, "data-key": key, autocomplete: "off", spellcheck: "false", placeholder };
    const node = long
      ? element("textarea", { ...attributes, rows: 6 })
      : element("input", { ...attributes, type: "text" });
    node.value = this.context.entries.answers[key] ?? "";
    node.addEventListener("input", () => {
      this.context.entries.answers[key] = node.value;
      this.context.changed();
    });
    return element("section", {}, element("h2", { class: "question" }, text), node);
  }

  /** A box is itself the answer, so its instructions are the question, and a last line on how to draw it. */
  evidence(kind, lines) {
    if (kind !== "box") return section("Marks", element("p", {}, lines.join("\n")), this.field(markList(this.context)));
    const heading = element("h2", { class: "question" }, lines.slice(0, -1).join("\n"));
    return element("section", {}, heading, element("p", {}, lines.at(-1)), this.field(boxField(this.context)));
  }

  confidence() {
    const buttons = CONFIDENCE.map((label, index) =>
      button(
        { "aria-label": label, "aria-keyshortcuts": `Shift+${index + 1}` },
        () => this.setConfidence(index + 1),
        hint(`⇧${index + 1}`),
        label,
      ),
    );
    this.updates.push(() =>
      buttons.forEach((node, index) =>
        node.setAttribute("aria-pressed", this.context.entries.confidence === index + 1),
      ),
    );
    return section(
      "Confidence in your answer",
      element("div", { class: "confidence", role: "group", "aria-label": "Confidence in your answer" }, buttons),
    );
  }

  setConfidence(step) {
    this.context.entries.confidence = step;
    this.context.changed();
  }

  /** Act on a shortcut, and return whether it was the panel's. */
  press(event) {
    const { context } = this;
    const { marks } = context.entries;
    // The key's place is used, since Shift turns a digit into a sign that depends on the keyboard.
    const place = event.getModifierState("AltGraph") ? null : /^Digit(\d)$/.exec(event.code);
    const digit = Number(place?.[1] ?? (/^\d$/.test(event.key) ? event.key : 0));
    const option = !event.shiftKey && this.optionFor(digit);
    const step = { ",": -1, ".": 1 }[event.key];
    let action = null;
    if (option) action = () => this.choose(this.keyed, option.value);
    else if (event.shiftKey && CONFIDENCE[digit - 1]) action = () => this.setConfidence(digit);
    else if (event.key === "Enter") action = () => this.submit();
    else if (event.key === "Delete" || event.key === "Backspace") action = () => this.deleteSelected();
    else if (step && marks.length)
      action = () =>
        context.revealMark(((context.selected ?? Math.min(0, -step)) + step + marks.length) % marks.length);
    if (!event.repeat) action?.();
    return Boolean(action);
  }

  /** The option that a digit chooses. Where several share it, as 4a and 4b do, each press takes the next. */
  optionFor(digit) {
    if (!this.keyed) return null;
    const keys = optionKeys(this.keyed.options);
    const sharing = this.keyed.options.filter((_, index) => keys[index] === digit);
    const chosen = sharing.findIndex(({ value }) => value === this.context.entries.answers[this.keyed.key]);
    return sharing[(chosen + 1) % sharing.length];
  }

  deleteSelected() {
    const { context } = this;
    if (context.selected !== null) return context.removeMark(context.selected);
    if (!context.entries.box) return;
    context.entries.box = null;
    context.changed();
  }

  /** What is still needed before the case can be submitted: a sentence, and the field to go to if there is one. */
  missing() {
    const { form, entries } = this.context;
    const question = this.unanswered(form.questions);
    const invalid = this.parent.querySelector("[aria-invalid=true]");
    if (question?.options.length)
      return [form.questions.length > 1 ? `Choose an answer to: ${question.text}` : "Choose an answer first."];
    if (question)
      return ["Type an answer first.", this.parent.querySelector(`[data-key="${CSS.escape(question.key)}"]`)];
    if (form.evidence?.kind === "box" && !entries.box) return ["Draw the box first."];
    if (invalid) return [`${invalid.getAttribute("aria-label")} needs a number such as 12.5, or nothing.`, invalid];
    return entries.confidence ? null : ["Choose how confident you are."];
  }

  /** What the reader may not have meant, in sentences. It is empty if there is nothing to question. */
  warning() {
    return [this.disagreement(), this.unsized(), ...this.unmeasured()].filter(Boolean).join(" ");
  }

  unsized() {
    const { form, entries } = this.context;
    const count = form.evidence?.sized ? entries.marks.filter((mark) => !mark.diameter_mm).length : 0;
    return count ? `${count === 1 ? "One mark has" : `${count} marks have`} no size, which counts as wrong.` : null;
  }

  /** An empty measurement counts as wrong, and its field may lie out of sight. */
  unmeasured() {
    const { form, entries } = this.context;
    const empty = form.measures.filter(({ key }) => !(key in entries.measures));
    return empty.map(({ label }) => `“${label}” is empty, which counts as wrong.`);
  }

  /** A sentence if the answer and the evidence disagree. */
  disagreement() {
    const { form, entries } = this.context;
    if (!form.evidence || form.evidence.kind === "box") return null;
    const [first] = form.questions;
    const chosen = first?.options.find(({ value }) => value === entries.answers[first.key]);
    const negative = form.evidence.negative.includes(chosen?.value);
    const count = entries.marks.length;
    if (negative && count)
      return `You answered “${chosen.label}”, but have set ${count === 1 ? "a mark" : `${count} marks`}.`;
    if (!negative && !count)
      return chosen ? `You answered “${chosen.label}”, but have set no mark.` : "You have set no mark.";
    return null;
  }

  submit() {
    const missing = this.missing();
    if (missing) {
      missing[1]?.focus();
      return this.tell(missing[0]);
    }
    const warning = this.warning();
    if (warning && !this.warned.has(warning)) this.warned.set(warning, performance.now());
    if (!warning || performance.now() - this.warned.get(warning) >= WARNING_PAUSE_MS) return this.onSubmit();
    this.tell(warning, "Submit anyway");
    if (this.unmeasured().length) this.parent.querySelector(".measure").parentNode.scrollIntoView({ block: "nearest" });
  }
}

/**
 * Each option's digit, if one is left for it. Options count from 1, unless most have a number of their own:
 * 5 must choose BI-RADS 5 and not the fifth option. Those without one then count down from 9.
 */
function optionKeys(options) {
  const own = options.map(({ label }) => Number(/\d/.exec(label)?.[0]) || null);
  const numbered = own.filter(Boolean).length * 2 > options.length && new Set(own).size > 1;
  const free = [1, 2, 3, 4, 5, 6, 7, 8, 9].filter((digit) => !numbered || !own.includes(digit));
  return own.map((digit) => (numbered ? (digit ?? free.pop()) : free.shift()));
}

function section(heading, ...children) {
  return element("section", {}, element("h2", {}, heading), ...children);
}

function hint(key) {
  return element("kbd", { "aria-hidden": "true" }, key);
}
