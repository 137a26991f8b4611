// Takes a reader from case to case. The body's `data-state` is loading, ready (it takes input), sending or paused.

import { Connection, decodeFrames } from "./connection.js";
import { caseContext } from "./context.js";
import { button, element, isShortcut } from "./dom.js";
import { Draft } from "./draft.js";
import { SidePanel } from "./panel.js";

const QUIET_MS = 500; // A new screen takes input once it has been visible this long with no key or button pressed.
const NEVER = new Promise(() => {});

const part = (id) => document.getElementById(id);
const connection = new Connection(connectionChanged);
const tabs = new BroadcastChannel("overread.reading");
let open = null; // The case on screen: {draft, viewer, panel}.
let screen = 0; // Counts the screens, so that work for an earlier one is dropped.
let quietTimer = null;

function setState(state) {
  clearTimeout(quietTimer);
  quietTimer = null;
  document.body.dataset.state = state;
  part("viewer").inert = part("panel").inert = part("notice").inert = state !== "ready";
  runClock();
}

function isReady() {
  return document.body.dataset.state === "ready";
}

/** Time counts while a case's images are in view, and the server is there to draw more. */
function runClock() {
  open?.draft.runClock((isReady() || quietTimer !== null) && !document.hidden && !connection.lost);
}

function readyAfterQuiet() {
  clearTimeout(quietTimer);
  quietTimer = setTimeout(() => {
    setState("ready");
    part("notice").querySelector("button")?.focus();
  }, QUIET_MS);
  runClock();
}

/** Start that wait once the browser has drawn the screen, which it does not do in a hidden tab. */
function readyOnceSeen() {
  const shown = screen;
  requestAnimationFrame(() => shown === screen && readyAfterQuiet());
}

/** Take the case off the screen, and return the new screen's number. */
function clearScreen() {
  setState("loading");
  open?.draft.close();
  open?.viewer?.destroy();
  open = null;
  part("help").close();
  for (const id of ["viewer", "panel", "notice", "status"]) part(id).replaceChildren();
  return ++screen;
}

function showNotice(heading, sentences, action) {
  clearScreen();
  const paragraphs = sentences.map((sentence) => element("p", {}, sentence));
  const next = action && button({ class: "primary" }, action.action, action.label);
  part("notice").append(element("div", { class: "card" }, element("h2", {}, heading), paragraphs, next));
  part("case").hidden = true;
  part("notice").hidden = false;
  readyOnceSeen();
}

function showEnd({ reader, done, unscored }) {
  const answered = done - unscored;
  const saved = `Your ${answered === 1 ? "answer is" : `answers to ${answered} cases are`} saved.`;
  const skipped = `${unscored === 1 ? "One case" : `${unscored} cases`} could not be shown, which does not count against you.`;
  showNotice("You have finished", [
    `Thank you, ${reader}. ${saved}`,
    ...(unscored ? [skipped] : []),
    "You can close this page.",
  ]);
}

function showFailure(error) {
  const kept =
    "The answers that you have submitted are kept. If this happens again, tell the person who sent you the link.";
  showNotice("The reading cannot go on", [error.message, kept], { label: "Try again", action: () => load() });
}

function showBanner(sentence) {
  part("banner").textContent = sentence;
  part("banner").hidden = !sentence;
}

function connectionChanged(lost) {
  showBanner(
    lost
      ? "The server cannot be reached. Keep this page open: your entries are kept, and it tries again every second."
      : "",
  );
  runClock();
}

/** Write a sentence under the images. An `offer`, {label, action}, is a button beside it, which U also presses. */
function say(sentence, offer) {
  const take = () => {
    if (!isReady()) return;
    say("");
    offer.action();
  };
  const choice = offer && button({ "aria-label": offer.label }, take, offer.label, element("kbd", {}, "U"));
  part("status").replaceChildren(element("span", {}, sentence), choice ?? "");
}

function showProgress({ reader, benchmark, done, total, stage }) {
  const progress = {
    practice: "Practice case",
    case: `Case ${done + 1} of ${total}`,
    done: `${done} of ${total} read`,
  }[stage];
  part("benchmark").textContent = benchmark;
  part("reader").textContent = reader;
  part("progress").textContent = progress;
  Object.assign(part("done"), { max: total || 1, value: done });
  document.title = `${progress} · Overread`;
  document.body.dataset.stage = stage;
}

/** Show what the server has open. `sentence` says why, if the reader did not ask for it. */
async function load(sentence = "") {
  const mine = clearScreen();
  say("Loading the case…");
  tabs.postMessage("opened");
  try {
    const state = await connection.request("state");
    if (mine !== screen) return;
    showProgress(state);
    if (state.case) return await openCase(state, sentence, mine);
    showEnd(state);
  } catch (error) {
    if (mine === screen) showFailure(error);
  }
}

async function openCase(state, sentence, mine) {
  const { ticket, form, data } = state.case;
  const [{ mount }, frames] = await Promise.all([import(`./${form.viewer}.js`), decodeFrames(state.case.frames)]);
  if (mine !== screen) return;
  const current = () => mine === screen;
  let painted = false;
  const onError = (error) => current() && refused(error);
  const draft = new Draft(connection, state.case, { onError, onSaved: () => current() && saved() });
  const context = caseContext({ form, frames, data }, draft, {
    say: (...said) => current() && say(...said),
    painted() {
      if (painted || !current()) return;
      painted = true;
      say(sentence);
      if (document.body.dataset.state === "loading") readyOnceSeen();
    },
    // The promise never settles once the case is closed. A refusal comes back as a result with `error`.
    async call(tool, parameters) {
      if (!current()) return NEVER;
      const result = await connection
        .request("call", () => ({ ticket, tool, arguments: parameters }))
        .catch((error) => {
          if (error.outOfDate) onError(error);
          return error.outOfDate ? NEVER : { text: error.message, error: true, data: {} };
        });
      if (current() && result.error && !painted)
        showFailure(new Error(`The images could not be drawn: ${result.text}`));
      const decoded = await decodeFrames(result.frames);
      return current() ? { ...result, frames: decoded } : NEVER;
    },
  });
  part("notice").hidden = true;
  part("case").hidden = false;
  open = { draft };
  open.panel = new SidePanel(part("panel"), context, { practice: state.stage === "practice", onSubmit: submit });
  const viewer = await mount(part("viewer"), context);
  if (current()) open.viewer = viewer;
  else viewer.destroy();
}

function saved() {
  if (!connection.lost) showBanner("");
  if (document.body.dataset.state === "paused") tabs.postMessage("saved");
}

function refused(error) {
  if (!error.outOfDate) showBanner(`Your entries were not saved: ${error.message}`);
  else if (!["sending", "paused"].includes(document.body.dataset.state)) load(error.message);
}

async function submit() {
  if (!isReady()) return;
  const { draft, panel } = open;
  const mine = screen;
  const practice = document.body.dataset.stage === "practice";
  setState("sending");
  try {
    const { feedback } = await draft.answer();
    if (mine !== screen) return;
    showBanner("");
    if (!practice) return load();
    showNotice("How the practice case went", feedback, { label: "Start reading", action: () => load() });
  } catch (error) {
    if (mine !== screen) return;
    if (error.outOfDate) return load(error.message);
    setState("ready");
    panel.tell(error.message);
  }
}

/** Give way to another tab of this browser, once all that was entered here has reached the server. */
async function pause() {
  if (!open || document.body.dataset.state === "sending") return;
  const mine = screen;
  setState("paused");
  if (open.draft.unsaved) open.draft.save();
  await open.draft.saving;
  if (mine !== screen) return;
  const why = "Your reading was opened in another tab, so this one is out of date. Nothing is lost.";
  showNotice("Open in another tab", [why], { label: "Continue here", action: () => load() });
}

/** Save, which also finds out whether the case has been changed or answered elsewhere. */
function report() {
  runClock();
  open?.draft.check();
}

function showHelp() {
  const table = (heading, keys) => {
    const rows = keys.map(([key, meaning]) => element("div", {}, element("dt", {}, key), element("dd", {}, meaning)));
    return keys.length ? element("section", {}, element("h3", {}, heading), element("dl", {}, rows)) : "";
  };
  const keys = open?.viewer && [table("Answering", open.panel.keys), table("Images", open.viewer.keys)];
  part("help-keys").replaceChildren(...(keys || [element("p", {}, "The keys are listed here while a case is open.")]));
  part("help").showModal();
}

/** See every key first. Before a screen is ready, a press only makes it wait longer. */
function guardKey(event) {
  const typing = event.target.matches?.("input[type=text], textarea");
  const browsers = event.ctrlKey || event.metaKey || event.altKey || /^F\d+$/.test(event.key);
  const heldDown = event.repeat && (event.key === "Enter" || event.key === " ") && !typing;
  if (part("help").open) return;
  if (!isReady() && quietTimer !== null) readyAfterQuiet();
  if (isReady() && !heldDown) return;
  event.stopImmediatePropagation();
  if (!browsers && event.key !== "Tab") event.preventDefault();
}

function pressKey(event) {
  const field = event.target.closest?.("input, textarea, select");
  const leaves = event.key === "Escape" || (event.key === "Enter" && field?.matches("input"));
  if (field && leaves && !event.isComposing) return field.blur();
  if (!isShortcut(event)) return;
  const offer = event.key.toLowerCase() === "u" && part("status").querySelector("button");
  if (event.key === "?") showHelp();
  else if (offer) offer.click();
  else if (!open?.panel.press(event)) return;
  event.preventDefault();
}

addEventListener("keydown", guardKey, true);
addEventListener("pointerdown", () => quietTimer !== null && readyAfterQuiet(), true);
addEventListener("focus", report);
addEventListener("pagehide", report);
addEventListener("beforeunload", (event) => connection.lost && open?.draft.unsaved && event.preventDefault());
document.addEventListener("keydown", pressKey);
document.addEventListener("visibilitychange", report);
part("open-help").addEventListener("click", (event) => {
  if (event.detail) event.currentTarget.blur();
  showHelp();
});
part("close-help").addEventListener("click", () => part("help").close());
part("help").addEventListener("click", (event) => event.target === part("help") && part("help").close());
tabs.addEventListener("message", ({ data }) => (data === "opened" ? pause() : report()));
load();
