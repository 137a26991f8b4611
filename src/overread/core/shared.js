"use strict";
// What every page does alike. The block keeps these names apart from those of the page's own script.
{
  // The theme is kept in the browser's storage. Where that is blocked, a choice lasts until the page is closed.
  const KEY = "overread-theme";
  const { dataset } = document.documentElement;
  try {
    const kept = localStorage.getItem(KEY);
    if (kept === "light" || kept === "dark") dataset.theme = kept;
  } catch { /* The system's theme applies. */ }

  const button = document.getElementById("theme");
  if (button) button.hidden = false;
  button?.addEventListener("click", () => {
    const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    dataset.theme = dark ? "light" : "dark";
    try {
      localStorage.setItem(KEY, dataset.theme);
    } catch { /* The choice still holds for this page. */ }
  });

  // A button of the class "enlarge" holds an image and its marks. It opens a copy of its figure that fills the window.
  addEventListener("click", ({ target }) => {
    const opener = target.closest?.("button.enlarge");
    if (!opener) return;
    const copy = (opener.closest("figure") ?? opener).cloneNode(true);
    const { naturalWidth, naturalHeight } = opener.querySelector("img");
    const frame = Object.assign(document.createElement("div"), { className: opener.className });
    const copiedOpener = copy.querySelector("button.enlarge") ?? copy;
    frame.append(...copiedOpener.childNodes);
    copiedOpener.replaceWith(frame);
    const close = Object.assign(document.createElement("button"), { type: "button", textContent: "Close" });
    const dialog = Object.assign(document.createElement("dialog"), { className: "enlarged", ariaLabel: "Enlarged image" });
    dialog.style.setProperty("--shape", naturalWidth / naturalHeight || 1);
    dialog.append(close, copy === copiedOpener ? frame : copy);
    dialog.addEventListener("click", () => dialog.close());
    dialog.addEventListener("close", () => dialog.remove());
    // The page's own shortcuts must not act on what the dialog hides.
    dialog.addEventListener("keydown", (event) => event.stopPropagation());
    document.body.append(dialog);
    dialog.showModal();
  });

  // Paper cannot be unfolded, so print opens every folded part, except in those of the class "on-request".
  let unfolded = [];
  addEventListener("beforeprint", () => {
    unfolded = [...document.querySelectorAll("details:not([open], .on-request, .on-request *)")];
    for (const details of unfolded) details.open = true;
    // Nor can it be scrolled. Each wide table is told the least width that it needs, and shrinks if the paper is narrower.
    const tables = [...document.querySelectorAll(".wide > table")];
    for (const table of tables) table.classList.add("narrowest");
    const widths = tables.map((table) => table.offsetWidth);
    tables.forEach((table, n) => {
      table.classList.remove("narrowest");
      table.style.setProperty("--least-width", widths[n] || 1);
    });
  });
  addEventListener("afterprint", () => unfolded.forEach((details) => { details.open = false; }));
}
