// One run's list of cases: its filter, and the part of the matching cases that is drawn.
const PAGE = 25;
// A link to a case that is further down than this draws only the cases around it.
const MOST_BEFORE = 200;
const ALL_FAILURES = "any_failure";
const LABELS = { verdict: "Outcome", task: "Task", expected: "True class", answer: "Answered", search: "Search" };
const number = (value) => value.toLocaleString("en");
const isFailure = (verdict) => verdict !== "correct" && verdict !== "unscored";

function fillChoices(select, groups, spoken) {
  const counts = new Map();
  for (const [{ [select.name]: value }, n] of groups) counts.set(value, (counts.get(value) ?? 0) + n);
  const choices = [...counts].sort(([one], [other]) => spoken(select.name, one).localeCompare(spoken(select.name, other), "en"));
  if (select.name === "verdict") choices.unshift([ALL_FAILURES, choices.reduce((sum, [value, n]) => sum + (isFailure(value) ? n : 0), 0)]);
  select.append(new Option("all", ""), ...choices.map(([value, n]) => new Option(`${spoken(select.name, value)} (${number(n)})`, value)));
}

// `visit(address, replace)` is called when the reader changes the filter.
function caseList(root, { groups, cards, episodes, counted, outcomes, tasks }, id, visit) {
  const [form, chips, wholes, list, earlier, more, lost] = ["form", ".chips", ".episodes", ".cases", ".earlier", ".more", ".lost"]
    .map((part) => root.querySelector(part));
  const fields = ["verdict", "task", "search"].map((name) => form.elements[name]);
  const words = (view) => view.words ??= [view.name, view.source, view.question, ...view.facts.map((fact) => fact[1])].join("\n").toLowerCase();
  const titles = new Map([["verdict", { ...outcomes, [ALL_FAILURES]: "all failures" }], ["task", tasks]]);
  const spoken = (key, value) => (Object.hasOwn(titles.get(key) ?? {}, value) ? titles.get(key)[value] : value) || "(none)";
  const drawn = () => [...root.querySelectorAll(".case")];
  let [filter, matching, absent, first] = [null, [], 0, 0];

  const linked = (view) => card(view, (step) =>
    `#${id}?${new URLSearchParams([...filter, ["case", view.key], ...(step === undefined ? [] : [["step", step + 1]])])}`);

  function count() {
    const shown = list.children.length;
    earlier.hidden = first === 0;
    more.hidden = first + shown >= matching.length;
    const others = filter.has("search") ? "were not searched: they" : "match, but";
    const range = first ? `${number(first + 1)} to ${number(first + shown)}` : number(shown);
    form.querySelector("output").value = (matching.length ? `showing ${range} of ${number(matching.length)}` : "no case on this page matches")
      + (absent ? `; ${counted ? "" : "at least "}${number(absent)} more ${others} are only in cases.csv` : "");
  }

  function draw(from, howMany) {
    first = from < matching.length ? from : 0;
    list.replaceChildren(...matching.slice(first, first + howMany).map(linked));
    count();
  }

  function showMore(howMany = PAGE) {
    const end = first + list.children.length;
    list.append(...matching.slice(end, end + howMany).map(linked));
    count();
  }

  function showEarlier() {
    const [end, top] = [first, list.firstChild];
    first = Math.max(first - PAGE, 0);
    list.prepend(...matching.slice(first, end).map(linked));
    count();
    goTo(top.previousSibling);
  }

  function changed(key, value) {
    const next = new URLSearchParams(filter);
    if (value) next.set(key, value); else next.delete(key);
    // Typing refines one search, so Back does not undo it letter by letter.
    visit(`#${id}?${next}`, key === "search" && filter.has(key));
    apply(next);
  }

  function chip([key, value]) {
    const text = `${Object.hasOwn(LABELS, key) ? LABELS[key] : key.replace(/^by\./, "")}: ${spoken(key, value)}`;
    const button = Object.assign(element("button", "", `${text} ✕`), { type: "button", onclick: () => changed(key, "") });
    button.setAttribute("aria-label", `Remove the filter ${text}`);
    return button;
  }

  function apply(next) {
    lost.hidden = true;
    if (filter?.toString() === next.toString()) return;
    filter = next;
    const sought = filter.get("search")?.toLowerCase();
    const wanted = [...filter].filter(([key]) => key !== "search");
    const has = (facets, key, value) => (key === "verdict" && value === ALL_FAILURES ? isFailure(facets.verdict) : facets[key] === value);
    const fits = groups.map(([facets]) => wanted.every(([key, value]) => has(facets, key, value)));
    const present = cards.filter((view) => fits[view.group]);
    absent = groups.reduce((sum, [, n], group) => sum + (fits[group] ? n : 0), 0) - present.length;
    matching = sought ? present.filter((view) => words(view).includes(sought)) : present;
    for (const field of fields) field.value = filter.get(field.name) ?? "";
    chips.replaceChildren(...wanted.map(chip));
    // A cohort's episode made all of its cases, so it stays under every filter.
    if (!wholes.firstChild) wholes.append(...episodes.map(linked));
    for (const whole of wholes.children) whole.relink();
    draw(0, PAGE);
  }

  function open(next) {
    apply(next ?? filter ?? new URLSearchParams());
    root.open = true;
  }

  // Draws the case with this key or source id, and returns its card. A filter that would hide the case is removed.
  function reveal(wanted) {
    const all = [...episodes, ...cards];
    const view = all.find((each) => each.key === wanted) ?? all.find((each) => each.source === wanted);
    if (view && cards.includes(view)) {
      if (!matching.includes(view)) apply(new URLSearchParams());
      const position = matching.indexOf(view);
      const [start, end] = [position - position % PAGE, first + list.children.length];
      if (position < first || position >= end + MOST_BEFORE) draw(start > MOST_BEFORE ? start : 0, PAGE);
      showMore(Math.max(start + PAGE - first - list.children.length, 0));
    }
    lost.hidden = Boolean(view);
    return drawn().find((each) => each.key === view?.key);
  }

  // What `restore` needs to draw the same cards again, with the same parts unfolded.
  function state() {
    const unfolded = drawn().filter((each) => each.querySelector("details[open]"));
    return filter && { filter: filter.toString(), first, shown: list.children.length, cards: unfolded.map((each) => [each.key, each.state()]) };
  }

  function restore(kept) {
    if (!kept) return filter && apply(new URLSearchParams());
    apply(new URLSearchParams(kept.filter));
    if (kept.first !== first || kept.shown !== list.children.length) draw(kept.first, kept.shown || PAGE);
    const states = new Map(kept.cards);
    for (const each of drawn()) each.restore(states.get(each.key));
  }

  for (const select of fields.slice(0, 2)) fillChoices(select, groups, spoken);
  form.addEventListener("input", ({ target }) => changed(target.name, target.value));
  form.addEventListener("submit", (event) => event.preventDefault());
  more.addEventListener("click", () => showMore());
  earlier.addEventListener("click", showEarlier);
  root.querySelector("summary").addEventListener("click", () => filter || apply(new URLSearchParams()));
  root.addEventListener("toggle", () => root.open && !filter && open());
  if (root.open) open();
  return { id, root, open, reveal, drawn, state, restore };
}

// Scrolls to a part of the page, below the heading of its list, which stays in view, and gives it the keyboard.
function goTo(node) {
  if (node.matches(".case")) node.style.scrollMarginTop = `${node.closest(".browser").querySelector("summary").offsetHeight}px`;
  const focused = node.matches("details") ? node.querySelector("summary") : Object.assign(node, { tabIndex: -1 });
  focused.focus({ preventScroll: true });
  node.scrollIntoView();
}
