// The address holds a filter and a case, as #run-N?key=value, so that they can be sent to someone. The rest of the
// reader's place is kept for each entry of the browser's history, so that a reload, Back and Forward return to it.
const folds = [...document.querySelectorAll("details")];
const lists = [...document.querySelectorAll(".browser")].map((root, n) => caseList(root, data.runs[n], `run-${n + 1}`, visit));
const places = new Map();
let entry = null;

// The first of a list's cards that its heading does not cover.
function topCard({ root, drawn }) {
  const covered = Math.max(root.querySelector("summary").getBoundingClientRect().bottom, 0);
  return drawn().find((each) => each.getBoundingClientRect().bottom > covered + 1);
}

const listInView = () => lists.find(({ root }) => root.open && root.getBoundingClientRect().bottom > 0);

function savePlace() {
  const list = listInView();
  const top = list && topCard(list);
  // A card is a surer place than a number of pixels, which changes with the window's width.
  const offset = top?.getBoundingClientRect().top;
  const anchor = offset < innerHeight ? { list: lists.indexOf(list), key: top.key, offset } : null;
  const place = { open: folds.map((fold) => fold.open), lists: lists.map((each) => each.state()), anchor, y: scrollY };
  places.set(entry, place);
  try {
    sessionStorage.setItem(entry, JSON.stringify(place));
  } catch {
    // Storage is blocked or full. The history can hold the place too, unless it has already moved to another entry.
    if (history.state?.entry === entry) history.replaceState({ entry, place }, "");
  }
}

function keptPlace() {
  const known = places.get(entry) ?? history.state.place;
  try {
    return known ?? JSON.parse(sessionStorage.getItem(entry));
  } catch {
    return null;
  }
}

function restorePlace({ open, lists: kept, anchor, y }) {
  folds.forEach((fold, n) => { fold.open = open[n]; });
  lists.forEach((list, n) => list.restore(kept[n]));
  const top = anchor && lists[anchor.list]?.drawn().find((each) => each.key === anchor.key);
  scrollTo(0, top ? scrollY + top.getBoundingClientRect().top - anchor.offset : y);
}

function newEntry(address, replace) {
  entry = `overread-place-${Math.random()}`;
  history[replace ? "replaceState" : "pushState"]({ entry }, "", address);
}

function visit(address, replace) {
  if (!replace) savePlace();
  newEntry(address, replace);
}

function followAddress() {
  const [, id, query] = location.hash.match(/^#([^?]*)(?:\?(.*))?$/s) ?? [];
  const chosen = lists.find((list) => list.id === id);
  let target = id && document.getElementById(id);
  if (chosen || !target) for (const list of lists) if (list !== chosen) list.restore(null);
  if (chosen) {
    const filter = new URLSearchParams(query);
    const [wanted, step] = [filter.get("case"), Number.parseInt(filter.get("step"), 10)];
    for (const key of ["case", "step"]) filter.delete(key);
    chosen.open(filter);
    const found = wanted !== null && chosen.reveal(wanted);
    if (found && step) found.querySelector(".steps")?.openAt(step - 1);
    if (query !== undefined) target = found || chosen.root;
  }
  if (!target) return;
  for (let fold = target.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  goTo(target);
}

function arrive() {
  entry = history.state?.entry;
  if (!entry) newEntry(location.href, true);
  const place = keptPlace();
  // The place is of no use if the report has since been written again with other parts.
  if (place?.open.length === folds.length) restorePlace(place); else followAddress();
}

function stepCase(current, by) {
  const own = lists.find(({ root }) => root.closest(".run").contains(document.activeElement));
  const list = own ?? lists.find(({ root }) => root.getBoundingClientRect().bottom > 0) ?? lists.at(-1);
  list.open();
  const position = current ? list.drawn().indexOf(current) + by : list.drawn().indexOf(topCard(list));
  const earlier = list.root.querySelector(".earlier:not([hidden])");
  if (earlier && by < 0 && current === list.root.querySelector(".cases .case")) return earlier.click();
  if (position === list.drawn().length) list.root.querySelector(".more").click();
  if (list.drawn()[position]) goTo(list.drawn()[position]);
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

addEventListener("click", (event) => {
  const address = event.target.closest("a[href^='#']")?.getAttribute("href");
  if (!address || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  visit(address, address === location.hash);
  followAddress();
});

history.scrollRestoration = "manual";
// Phones send no "beforeunload", and may discard a hidden page without a word.
for (const name of ["beforeunload", "pagehide", "visibilitychange"]) addEventListener(name, savePlace);
addEventListener("popstate", () => { savePlace(); arrive(); });
arrive();
