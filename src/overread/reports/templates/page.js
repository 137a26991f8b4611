// The address holds the filter, as #run-N?key=value, so that links, Back and a reload all agree.
const PAGE = 25;
const LABELS = { verdict: "Outcome", task: "Task", expected: "True class", answer: "Answered", search: "Search" };
const number = (value) => value.toLocaleString("en");

function fillChoices(select, groups, spoken) {
  const counts = new Map();
  for (const [{ [select.name]: value }, n] of groups) counts.set(value, (counts.get(value) ?? 0) + n);
  select.append(new Option("all", ""));
  for (const [value, n] of [...counts].sort()) select.append(new Option(`${spoken(select.name, value)} (${number(n)})`, value));
}

function caseBrowser(root, { groups, cards, episodes, counted, outcomes }, id) {
  const [form, chips, wholes, list, more] = ["form", ".chips", ".episodes", ".cases", ".more"].map((part) => root.querySelector(part));
  const fields = ["verdict", "task", "search"].map((name) => form.elements[name]);
  const words = (view) => view.words ??= [view.name, view.question, ...view.facts.map((fact) => fact[1])].join("\n").toLowerCase();
  const spoken = (key, value) => (key === "verdict" && Object.hasOwn(outcomes, value) ? outcomes[value] : value) || "(none)";
  let [filter, matching, absent] = [null, [], 0];

  function showMore() {
    list.append(...matching.slice(list.children.length, list.children.length + PAGE).map(card));
    more.hidden = list.children.length === matching.length;
    const others = filter.has("search") ? "were not searched: they" : "match, but";
    form.querySelector("output").value = (matching.length ? `showing ${list.children.length} of ${number(matching.length)}` : "no case on this page matches")
      + (absent ? `; ${counted ? "" : "at least "}${number(absent)} more ${others} are only in cases.csv` : "");
  }

  function changed(key, value) {
    const next = new URLSearchParams(filter);
    if (value) next.set(key, value); else next.delete(key);
    // Typing refines one search, so Back does not undo it letter by letter.
    history[key === "search" && filter.has(key) ? "replaceState" : "pushState"](null, "", `#${id}?${next}`);
    apply(next);
  }

  function chip([key, value]) {
    const text = `${Object.hasOwn(LABELS, key) ? LABELS[key] : key.replace(/^by\./, "")}: ${spoken(key, value)}`;
    const button = Object.assign(element("button", "", `${text} ✕`), { type: "button", onclick: () => changed(key, "") });
    button.setAttribute("aria-label", `Remove the filter ${text}`);
    return button;
  }

  function apply(next) {
    if (filter?.toString() === next.toString()) return;
    filter = next;
    const sought = filter.get("search")?.toLowerCase();
    const wanted = [...filter].filter(([key]) => key !== "search");
    const fits = groups.map(([facets]) => wanted.every(([key, value]) => facets[key] === value));
    const present = cards.filter((view) => fits[view.group]);
    absent = groups.reduce((sum, [, n], group) => sum + (fits[group] ? n : 0), 0) - present.length;
    matching = sought ? present.filter((view) => words(view).includes(sought)) : present;
    for (const field of fields) field.value = filter.get(field.name) ?? "";
    chips.replaceChildren(...wanted.map(chip));
    wholes.replaceChildren(...(filter.size ? [] : episodes.map(card)));
    list.replaceChildren();
    showMore();
  }

  function open(next) {
    apply(next ?? filter ?? new URLSearchParams());
    root.open = true;
  }

  for (const select of fields.slice(0, 2)) fillChoices(select, groups, spoken);
  form.addEventListener("input", ({ target }) => changed(target.name, target.value));
  form.addEventListener("submit", (event) => event.preventDefault());
  more.addEventListener("click", showMore);
  root.querySelector("summary").addEventListener("click", () => filter || apply(new URLSearchParams()));
  root.addEventListener("toggle", () => root.open && open());
  if (root.open) open();
  return { id, root, open, clear: () => filter && apply(new URLSearchParams()) };
}

const browsers = [...document.querySelectorAll(".browser")].map((root, n) => caseBrowser(root, data.runs[n], `run-${n + 1}`));

function follow() {
  const [, id, query] = location.hash.match(/^#(run-\d+)(?:\?(.*))?$/s) ?? [];
  for (const browser of browsers) if (browser.id !== id) browser.clear();
  const chosen = browsers.find((browser) => browser.id === id);
  if (!chosen) return;
  chosen.open(new URLSearchParams(query));
  if (query === undefined) return;  // The browser itself scrolls to the run's heading.
  chosen.root.scrollIntoView();
  chosen.root.querySelector("summary").focus({ preventScroll: true });
}

function stepCase(current, by) {
  const root = document.activeElement.closest(".browser") ?? document.activeElement.closest(".run")?.querySelector(".browser");
  const inView = browsers.find((browser) => browser.root.getBoundingClientRect().bottom > 0);
  const browser = browsers.find((each) => each.root === root) ?? inView ?? browsers.at(-1);
  browser.open();
  const shown = () => [...browser.root.querySelectorAll(".case")];
  const position = current ? shown().indexOf(current) + by : shown().findIndex((each) => each.getBoundingClientRect().bottom > 0);
  if (position === shown().length) browser.root.querySelector(".more").click();
  shown()[position]?.focus({ preventScroll: true });
  shown()[position]?.scrollIntoView();
}

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select, [type=search]")) return;
  const current = event.target.closest(".case");
  const [cases, frames] = [{ j: 1, k: -1 }[event.key], { ArrowRight: 1, ArrowLeft: -1 }[event.key]];
  const steps = current?.querySelector(".steps");
  if (cases) stepCase(current, cases);
  else if (frames && steps) steps.step(frames);
  else return;
  event.preventDefault();
});

addEventListener("hashchange", follow);
// A link to the address that is already shown fires no hashchange.
addEventListener("click", ({ target }) => target.closest("a[href^='#run-']")?.getAttribute("href") === location.hash && follow());
follow();
