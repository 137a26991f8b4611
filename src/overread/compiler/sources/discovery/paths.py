"""Which columns name images, series and masks, and whether those are pictures, volumes or slides."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from overread.compiler.sources.cells import items
from overread.compiler.sources.discovery.roles import names_things
from overread.compiler.sources.files import Finder, parts_of
from overread.compiler.sources.layout import Layout, Marks, Masks, Medium
from overread.compiler.sources.reader import finder_of
from overread.compiler.sources.rows import Column, Rows
from overread.compiler.sources.words import says, spaced, split_suffix, vocabulary
from overread.errors import InputError, some

_SAMPLE = 2000
_BETWEEN_FILES = re.compile(r"\.\w{2,7} ?([&|;,+]) ?\S")
_NAMING = ("image", "id", "case", "study", "patient", "lesion", "identifier")


def sample(cells: Sequence[str]) -> Sequence[str]:
    return cells[:: len(cells) // _SAMPLE + 1]


def marks_of(name: str, *, alone: bool) -> Marks:
    """`alone` says that no other masks are plainly of the findings, nor are there several kinds."""
    if says(name, "masks", "other"):
        return "other findings"
    if says(name, "masks", "feature"):
        return "feature"
    known, words = vocabulary("masks"), set(re.findall(r"[^\W\d]{2,}", spaced(name)))
    own = words - {*known["plain"], *known["finding"]}
    if own and own <= set(known["anatomy"]):
        return "feature" if words.isdisjoint(known["finding"]) else "findings"
    return "findings" if alone or not own else "feature"


def find_paths(layout: Layout, rows: Rows, chosen: Mapping[str, str | None]) -> Layout:
    beside = Path(layout.table).parent
    finder = finder_of(layout)
    direct = Finder(Path(layout.images or beside), beside, folders=True)
    paths = [name for name, column in rows.columns.items() if _holds_paths(column, direct)]
    masks = [name for name in paths if name != chosen.get("image") and _holds_masks(name, rows[name])]
    scans = [name for name in paths if name not in masks and name != chosen.get("mask")]
    if "mask" in chosen:
        masks = list(dict.fromkeys([chosen["mask"], *masks])) if chosen["mask"] else []
    if not finder and any(direct.direct(cell) for name in scans for cell in sample(rows[name].given)):
        layout = layout.model_copy(update={"images": str(beside)})
        finder = finder_of(layout)
    image, notes = (chosen["image"], []) if "image" in chosen else _image_column(rows, scans, masks, finder, direct)
    medium = _medium(rows, image, masks, finder, direct)
    series = [] if medium == "picture" or not image else list(dict.fromkeys([image, *scans]))
    if series:
        notes = []
    kinds = [name for name in masks if not says(name, "masks", "other") and not says(name, "masks", "unrelated")]
    separators, lists = {}, tuple(name for name in masks if any(map(items, rows[name].given)))
    for name in masks:
        between = Counter(match[1] for cell in rows[name].given if (match := _BETWEEN_FILES.search(cell)))
        if between or name in lists:
            separators[name] = "|" if name in lists else between.most_common(1)[0][0]
    found = tuple(
        Masks(name=name, marks="findings" if name == chosen.get("mask") else marks_of(name, alone=len(kinds) == 1))
        for name in masks
        if not says(name, "masks", "unrelated") or name == chosen.get("mask")
    )
    update = {"image": image, "medium": medium, "series": tuple(series), "masks": found, "lists": lists}
    return layout.model_copy(update={**update, "separators": separators, "notes": (*layout.notes, *notes)})


def _holds_paths(column: Column, direct: Finder) -> bool:
    cells = [cell for cell in sample(column.given) if cell.casefold() not in ("none", "na", "-")]
    if sum(bool(split_suffix(cell.rstrip("]'\""))[1]) for cell in cells) > len(cells) / 2:
        return True
    # A bare word that happens to name a folder, such as a class, is no path.
    nested = [cell for cell in cells if len(parts_of(cell)) > 1 and len(cell) < 1000]
    return len(nested) > len(cells) / 2 and any(map(direct.direct, nested))


def _holds_masks(name: str, column: Column) -> bool:
    cells = sample(column.given)
    if says(name, "masks", "mask"):
        return True
    if says(name, "headers", "image"):
        return False
    outlines = vocabulary("suffixes")["outline"]
    own = ["/".join(parts_of(cell)[-2:]) for cell in cells]
    return all(split_suffix(c)[1] in outlines or (says(c, "masks", "mask") and "image" not in c.lower()) for c in own)


def _image_column(
    rows: Rows, scans: Sequence[str], masks: Sequence[str], finder: Finder | None, direct: Finder
) -> tuple[str | None, list[str]]:
    def rank(name: str) -> int:
        return next((position for position, key in enumerate(_NAMING) if says(name, "headers", key)), len(_NAMING))

    def found(name: str) -> float:
        """For how many distinct cells there is a file, as far as a sample tells."""
        cells = sample(rows[name].given)
        hits = sum(bool(finder and (finder.images(cell) or direct.direct(cell))) for cell in cells)
        return hits * len(rows[name].given) / max(len(cells), 1)

    named = [name for name in rows.columns if name not in (*scans, *masks)]
    named = [name for name in named if names_things(rows[name]) or (rank(name) == 0 and found(name))]
    # Ages and sizes are numbers too, and would find the files 1.png to 99.png.
    named = [
        name
        for name in named
        if rank(name) < len(_NAMING)
        or (len(rows[name].given) > rows.count / 2 and any(rows[name].number(c) is None for c in rows[name].given[:9]))
    ]
    hits = {name: count for name in scans if (count := found(name))} or {
        name: count for name in named if (count := found(name))
    }
    if not hits and finder and not scans:
        first = next(iter(rows.columns))
        hits = {first: count} if (count := found(first)) >= 0.9 * rows.count else {}
    pool = list(hits) or list(scans) or [name for name in named if rank(name) == 0]
    if not pool:
        if finder:
            fix = "Name it with --column image=HEADER, or check --images."
            raise InputError(f"no column names a file under {finder.root}", file=rows.file, fix=fix)
        return None, []
    best = min(pool, key=lambda name: (rank(name) > 0, 0 if name in scans else -hits.get(name, 0), rank(name)))
    rivals = [name for name in pool if name != best and (hits or scans) and rows[name].cells != rows[best].cells]
    rivals = [name for name in rivals if name in scans or rank(name) == 0 or rank(best) > 0]
    note = f'The images are taken from "{best}", not from {some(rivals)}. --column image=HEADER changes that.'
    return best, [note] if rivals else []


def _medium(rows: Rows, image: str | None, masks: Sequence[str], finder: Finder | None, direct: Finder) -> Medium:
    cells = sample(rows[image].given) if image else []
    files = [file for cell in cells if finder for file in finder.images(cell)[:1]]
    suffixes = Counter(split_suffix(name)[1] for name in [file.name for file in files] or cells)
    suffix = next((suffix for suffix, _ in suffixes.most_common()), "")
    outlined = {split_suffix(cell)[1] for name in masks for cell in sample(rows[name].given)}
    known = vocabulary("suffixes")
    if suffixes.keys() & set(known["slide"]):
        return "slide"
    if suffix in known["volume"] or (not suffix and outlined & set(known["volume"])):
        return "volume"
    if suffix in (".tif", ".tiff"):
        named = says(image or "", "headers", "slide") or bool(outlined & set(known["outline"]))
        return "slide" if (_is_pyramid(files[0]) if files else named) else "picture"
    return "volume" if not suffix and finder and any(map(direct.direct, cells)) else "picture"


def _is_pyramid(file: Path) -> bool:
    import tifffile

    try:
        with tifffile.TiffFile(file) as tiff:
            return bool(tiff.pages.first.is_tiled and (len(tiff.pages) > 1 or tiff.pages.first.subifds))
    except (OSError, ValueError, IndexError):
        return False
