// The entries of the open case and the time spent on it, on their way to the server.

import { latestWins } from "./stage.js";

const BACKUP = "overread.unsaved";
const TAB = String(Math.random()).slice(2);
const VIEW_DELAY_MS = 400;
const TICK_MS = 1000;
const LONGEST_TICK_MS = 30000; // A longer gap between ticks means that the computer slept.
const REPORT_SECONDS = 5;

export class Draft {
  /** `onError` gets the server's refusal of a save, and `onSaved` is called after each save. */
  constructor(connection, { ticket, entries, revision }, { onError, onSaved }) {
    Object.assign(this, { connection, ticket, revision, seconds: 0, since: null, stopped: false, saving: null });
    this.saved = canonical(entries);
    // What the server may hold from this tab, since a request can arrive although its reply is lost.
    this.given = new Set([withoutView(entries)]);
    const backup = storage((store) => JSON.parse(store.getItem(BACKUP)));
    const restored = backup?.ticket === ticket && backup.given.includes(withoutView(entries));
    storage((store) => store.removeItem(BACKUP));
    this.entries = { answers: {}, measures: {}, marks: [], view: {}, ...(restored ? backup.entries : entries) };
    this.wish = latestWins(() => this.stopped || this.send("draft").then(onSaved, onError));
    this.ticking = setInterval(() => this.tick(), TICK_MS);
    if (restored) this.save();
  }

  get unsaved() {
    return canonical(this.entries) !== this.saved;
  }

  /** Save now. Until the server has the entries, the tab keeps a copy that survives a reload. */
  save() {
    clearTimeout(this.delay);
    if (this.stopped) return;
    this.backUp();
    this.saving = this.wish();
  }

  /** Save even unchanged entries, which the server refuses if another window has changed the case since. */
  check() {
    this.checking = true;
    this.save();
  }

  saveSoon() {
    clearTimeout(this.delay);
    this.delay = setTimeout(() => this.unsaved && this.save(), VIEW_DELAY_MS);
  }

  backUp() {
    const backup = JSON.stringify({ ticket: this.ticket, entries: this.entries, given: [...this.given] });
    storage((store) => (this.unsaved ? store.setItem(BACKUP, backup) : store.removeItem(BACKUP)));
  }

  /** Report the time, with the entries if they have changed or are the answer. */
  async send(name) {
    let sent = null;
    let seconds = 0;
    const reply = await this.connection.request(name, () => {
      this.runClock(this.since !== null);
      seconds += this.seconds;
      this.seconds = 0;
      const report = { ticket: this.ticket, revision: this.revision, seconds, tab: TAB };
      sent = sent || name === "answer" || this.unsaved || this.checking ? structuredClone(this.entries) : null;
      this.checking = false;
      if (!sent) return report;
      this.given.add(withoutView(sent));
      this.backUp();
      return { ...report, entries: sent };
    });
    if (sent)
      Object.assign(this, { revision: reply.revision, saved: canonical(sent), given: new Set([withoutView(sent)]) });
    if (!this.closed) this.backUp();
    return reply;
  }

  /** Submit the entries, after any save that is under way, and give the server's reply. */
  async answer() {
    this.stopped = true;
    await this.saving;
    try {
      return await this.send("answer");
    } catch (error) {
      this.stopped = this.closed;
      throw error;
    }
  }

  /** Add up the time so far, and go on counting or stop. */
  runClock(running) {
    const now = performance.now();
    if (this.since !== null && now - this.since < LONGEST_TICK_MS) this.seconds += (now - this.since) / 1000;
    this.since = running ? now : null;
  }

  tick() {
    this.runClock(this.since !== null);
    if (this.seconds >= REPORT_SECONDS) this.save();
  }

  close() {
    this.stopped = this.closed = true;
    clearInterval(this.ticking);
    clearTimeout(this.delay);
  }
}

/** JSON in which neither the order of keys nor empty values make a difference. */
function canonical(entries) {
  const text = JSON.stringify(entries, (_, value) => {
    if (value === null || typeof value !== "object") return value ?? undefined;
    if (!Object.keys(value).length) return undefined;
    return Array.isArray(value)
      ? value
      : Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
  });
  return text ?? "{}";
}

function withoutView(entries) {
  return canonical({ ...entries, view: null });
}

/** A browser may forbid storage, and the page then works without it. */
function storage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}
