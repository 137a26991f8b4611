"""Rows gathered by image, while boxes and masks are still being added to them."""

import hashlib
import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from overread.compiler.sources.annotations import Origin
from overread.compiler.sources.images import ImageFinder, ImageSize, MaskRegions, image_size, mask_regions
from overread.compiler.sources.images import read_each as each
from overread.compiler.sources.layout import Boxes, BoxFormat, Layout, Masks
from overread.compiler.sources.rows import Cells, Rows
from overread.errors import InputError, some
from overread.metrics.boxes import Box
from overread.sources.files import folded_stem, parts_of, split_suffix
from overread.tables.cells import literal


@dataclass(slots=True)
class PendingEntry:
    """An entry in the making. `index` is its row after joining, if it has one."""

    index: int | None = None
    cells: dict[str, str] = field(default_factory=dict)
    origins: dict[str, Origin] = field(default_factory=dict)
    boxes: dict[str, tuple[Box, ...]] = field(default_factory=dict)
    files: dict[str, tuple[Path, ...]] = field(default_factory=dict)


@dataclass(slots=True)
class PendingUnit:
    id: str
    lines: list[PendingEntry]
    image: Path | None = None
    problem: str = ""
    others: int = 0  # Findings that no row describes.


class ProblemNotes:
    """Things that went wrong with some images, as one note for each kind."""

    def __init__(self) -> None:
        self._ids: dict[str, dict[str, None]] = defaultdict(dict)

    def add(self, what: str, name: str) -> None:
        self._ids[what][name] = None

    def notes(self) -> list[str]:
        return [f"{what} ({len(ids):,}): {some(sorted(ids), 3)}" for what, ids in self._ids.items()]


def gather(fields: Mapping[str, Cells], count: int, layout: Layout) -> list[PendingUnit]:
    """One draft for each image that is named, else for each id, else for each row."""
    lines = [PendingEntry(index) for index in range(count)]
    for name, cells in fields.items():
        for line, cell, origin in zip(lines, cells.values, cells.origins, strict=True):
            if cell and origin:
                line.cells[name], line.origins[name] = cell, origin
    # A case's first series can be missing or change, so its id names it better.
    naming = [layout.image, layout.id] if layout.medium == "picture" else [layout.id, layout.image]
    drafts: dict[tuple[str, str], PendingUnit] = {}
    seen: Counter[str] = Counter()
    for line in lines:
        column = next((name for name in naming if name in line.cells), None)
        if column:
            name = line.cells[column].replace("\\", "/")
        else:
            digest = hashlib.sha256(repr(sorted(line.cells.items())).encode()).hexdigest()[:12]
            seen[digest] += 1
            name = f"row-{digest}-{seen[digest]}"
        drafts.setdefault((column or "", name), PendingUnit(name, [])).lines.append(line)
    taken = {name for column, name in drafts if column == naming[0]}
    for (column, name), draft in drafts.items():
        if column != naming[0] and name in taken:
            draft.id = f"{column} {name}"
    return list(drafts.values())


def locate(drafts: list[PendingUnit], layout: Layout, finder: ImageFinder, tally: ProblemNotes) -> list[PendingUnit]:
    """Give each draft its image or its problem, and merge those that spell one image's name in two ways."""
    columns = layout.series or ((layout.image,) if layout.image else ())
    owners: dict[Path, list[PendingUnit]] = defaultdict(list)
    for draft in drafts:
        for line in draft.lines:
            for column in (name for name in columns if name in line.cells):
                found = finder.images(line.cells[column])
                if len(found) == 1:
                    line.files[column] = (found[0],)
                    draft.image = draft.image or found[0]
                elif found:
                    names = some([str(file.relative_to(finder.root)) for file in found])
                    draft.problem = f'"{line.cells[column]}" could be any of {names}'
                    tally.add("Names that fit several files are not used; give the folder or extension", draft.id)
                elif len(columns) > 1:
                    tally.add(f'Files in "{column}" are not there', draft.id)
        if draft.problem:
            draft.image = None
        elif not draft.image:
            draft.problem = "its image is not there"
        elif layout.medium == "picture":
            owners[draft.image].append(draft)
    for sharing in (sharing for sharing in owners.values() if len(sharing) > 1):
        first, *rest = sorted(sharing, key=lambda draft: draft.id)
        paths = [[part.casefold() for part in parts_of(draft.id)] for draft in sharing]
        folders = {path[-2] for path in paths if len(path) > 1}
        if len(folders) > 1 or len({folded_stem(path[-1]) for path in paths}) > 1:
            for draft in sharing:
                draft.image, draft.problem = None, f"one file fits each of {some([each.id for each in sharing])}"
                tally.add("Different names that fit one file are not used", draft.id)
        else:
            for draft in rest:
                first.lines += draft.lines
                draft.lines = []
    return [draft for draft in drafts if draft.lines]


_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_ONLY_NUMBERS = re.compile(r"[-+\d.eE\s,;|&()\[\]]*")


def stated_boxes(boxes: Boxes, rows: Rows) -> list[list[Box] | None]:
    """Each row's numbers as they stand, four to a box. None where something is written that is no box."""
    columns = [rows[name] for name in boxes.columns]
    if len(columns) == 1:
        parsed = {cell: in_cell(cell, boxes.keys) for cell in columns[0].given}
        return [parsed.get(cell, []) for cell in columns[0].cells]
    numbers = [{cell: column.number(cell) for cell in column.given} for column in columns]
    found: list[list[Box] | None] = []
    for cells in zip(*(column.cells for column in columns), strict=True):
        sides = [side for known, cell in zip(numbers, cells, strict=True) if (side := known.get(cell)) is not None]
        found.append(_fours(sides))
    return found


def in_cell(text: str, keys: Sequence[str] = ()) -> list[Box] | None:
    if not keys:
        return _fours([float(part) for part in _NUMBER.findall(text)]) if _ONLY_NUMBERS.fullmatch(text) else None
    value = literal(text)
    listed: list[Any] = value if isinstance(value, list) else [value]
    try:
        return _fours([float(box[key]) for box in listed for key in keys])
    except (KeyError, TypeError, ValueError, OverflowError):
        return None


def _fours(numbers: Sequence[float]) -> list[Box] | None:
    if len(numbers) % 4 or not all(map(math.isfinite, numbers)):
        return None
    return [(numbers[at], numbers[at + 1], numbers[at + 2], numbers[at + 3]) for at in range(0, len(numbers), 4)]


def corners(box: Box, form: BoxFormat) -> Box:
    a, b, c, d = box
    if form == "xyxy":
        return box
    return (a, b, a + c, b + d) if form == "xywh" else (a - c / 2, b - d / 2, a + c / 2, b + d / 2)


def placed(box: Box, form: BoxFormat, size: tuple[float, float] | None, *, fractions: bool) -> Box | None:
    """The part of a box that lies in the image; None if that has no area."""
    x1, y1, x2, y2 = corners(box, form)
    width, height = size or (math.inf, math.inf)
    if fractions and size:
        x1, y1, x2, y2 = (round(side, 6) for side in (x1 * width, y1 * height, x2 * width, y2 * height))
    x1, y1, x2, y2 = max(x1, 0), max(y1, 0), min(x2, width), min(y2, height)
    return (x1, y1, x2, y2) if x1 < x2 and y1 < y2 else None


def stated_sizes(rows: Rows, width: str | None, height: str | None) -> list[tuple[float, float] | None]:
    if not width or not height:
        return [None] * rows.count
    sides = []
    for column in (rows[width], rows[height]):
        known = {cell: column.number(cell) for cell in column.given}
        sides.append([known.get(cell) or 0 for cell in column.cells])
    return [(across, down) if across > 0 and down > 0 else None for across, down in zip(*sides, strict=True)]


def add_patterned(drafts: list[PendingUnit], layout: Layout, finder: ImageFinder, tally: ProblemNotes) -> None:
    """Hand out the masks that are found by their names. Images that have one but no row may become drafts."""
    by_image = {draft.image: draft for draft in drafts if draft.image}
    ids = {draft.id for draft in drafts}
    for masks in (masks for masks in layout.masks if masks.pattern):
        found, strays = finder.by_pattern(masks)
        for file in strays:
            tally.add("Masks that belong to no image, or could belong to several, are not used", file.name)
        for image, files in found.items():
            if image not in by_image:
                name = split_suffix(image.relative_to(finder.root).as_posix())[0]
                if not layout.unlisted_images:
                    tally.add("Images with a mask but no row are not used, unless `unlisted_images` is set", name)
                    continue
                by_image[image] = PendingUnit(f"./{name}" if name in ids else name, [PendingEntry()], image)
                ids.add(name)
                drafts.append(by_image[image])
                tally.add("Images with a mask but no row are used too", name)
            for line in by_image[image].lines:
                line.files[masks.name] = tuple(files)


def add_regions(
    drafts: Sequence[PendingUnit], rows: Rows, layout: Layout, finder: ImageFinder | None, tally: ProblemNotes
) -> None:
    for masks in (masks for masks in layout.masks if not masks.pattern):
        for draft in drafts:
            _find_masks(draft, masks, layout.separators.get(masks.name, ""), finder, tally)
    names = [masks.name for masks in layout.masks]
    pictures = [draft for draft in drafts if layout.medium == "picture"]
    files = {draft.id: [f for line in draft.lines for n in names for f in line.files.get(n, ())] for draft in pictures}
    sizes = each(image_size, (draft.image for draft in pictures if draft.image and (layout.boxes or files[draft.id])))
    read = each(mask_regions, (file for found in files.values() for file in found))
    for draft in pictures:
        if draft.image in sizes and (problem := _mismatch(sizes[draft.image], files[draft.id], read)):
            draft.problem = problem
            tally.add("Images that are broken or do not fit their masks are not used", f"{draft.id} ({problem})")
    _add_boxes(pictures, rows, layout, sizes, tally)
    for draft in drafts:
        lines = list(draft.lines)
        for masks in layout.masks:
            _add_masks(draft, lines, masks, read if layout.medium == "picture" else None, tally)


def _find_masks(
    draft: PendingUnit, masks: Masks, separator: str, finder: ImageFinder | None, tally: ProblemNotes
) -> None:
    missing = set()
    for line in (line for line in draft.lines if masks.name in line.cells):
        cell = line.cells[masks.name]
        parts = [part.strip() for part in (cell.split(separator) if separator else [cell]) if part.strip()]
        # Until a mask is opened, the cell is all that tells of it.
        line.cells[masks.name] = "present"
        if not finder or not draft.image:
            missing.update(parts)
            continue
        found = {part: [file for file in finder.mask_files(part) if file != draft.image] for part in parts}
        if all(len(files) == 1 for files in found.values()):
            line.files[masks.name] = tuple(dict.fromkeys(files[0] for files in found.values()))
        else:
            missing.update(parts)
            del line.cells[masks.name], line.origins[masks.name]
            tally.add(f'Masks in "{masks.name}" are not there, or could be several files', draft.id)
    if masks.marks == "other findings":
        draft.others += len(missing)
    elif masks.marks == "findings" and len(draft.lines) == 1:
        draft.others += max(len(missing) - 1, 0)


def _mismatch(
    size: ImageSize | InputError, files: Sequence[Path], read: Mapping[Path, MaskRegions | InputError]
) -> str:
    if isinstance(size, InputError):
        return f"its image {size.cause.removeprefix('the image ')}"
    if size.turned:
        return "its EXIF rotation makes its boxes and masks ambiguous"
    for file in files:
        if isinstance(mask := read[file], InputError):
            return f"{file.name}: {mask.cause}"
        if mask.size != (size.width, size.height):
            return f"{file.name} is {mask.size[0]} x {mask.size[1]}, but its image is {size.width} x {size.height}"
    return ""


def _add_boxes(
    drafts: Sequence[PendingUnit],
    rows: Rows,
    layout: Layout,
    sizes: Mapping[Path, ImageSize | InputError],
    tally: ProblemNotes,
) -> None:
    stated = stated_sizes(rows, layout.width, layout.height)
    lines = [(draft, line) for draft in drafts for line in draft.lines]
    for boxes in layout.boxes:
        numbers, origins = stated_boxes(boxes, rows), rows[boxes.columns[0]].origins
        for draft, line in lines:
            if line.index is None or (found := numbers[line.index]) == [] or not (origin := origins[line.index]):
                continue
            if found is None:
                tally.add(f'Cells of "{boxes.name}" that are not four numbers give no box', draft.id)
                continue
            line.cells[boxes.name], line.origins[boxes.name] = "present", origin
            real, size = sizes.get(draft.image) if draft.image else None, stated[line.index]
            if isinstance(real, ImageSize):
                if size not in (None, (real.width, real.height)) and not boxes.fractions:
                    tally.add("Images of another size than the annotations state give no box", draft.id)
                    continue
                size = (real.width, real.height)
            if not boxes.format:
                continue
            # Without an image or its size, fractions stay fractions: they can be counted, and no item is built.
            kept = [inside for box in found if (inside := placed(box, boxes.format, size, fractions=boxes.fractions))]
            if len(kept) < len(found):
                tally.add("Images have a box without area or outside them, which is not used", draft.id)
            if kept:
                line.boxes[boxes.name] = tuple(kept)


def _add_masks(
    draft: PendingUnit,
    lines: Sequence[PendingEntry],
    masks: Masks,
    read: Mapping[Path, MaskRegions | InputError] | None,
    tally: ProblemNotes,
) -> None:
    name = masks.name
    users = Counter(line.files[name] for line in lines if name in line.files)
    for files, count in users.items():
        opened = [mask for file in files if read and isinstance(mask := read[file], MaskRegions)]
        boxes = tuple(dict.fromkeys(box for mask in opened for box in mask.boxes(masks.speck)))
        if masks.marks == "other findings":
            draft.others += len(boxes) if len(opened) == len(files) else len(files)
        sharing = [line for line in lines if line.files.get(name) == files]
        if read is not None and len(opened) < len(files):
            for line in sharing:
                line.cells.pop(name, None)
            continue
        if count > 1 and boxes and masks.marks == "findings":
            # Nothing tells which of the rows describes which region, so the regions get an entry of their own.
            sharing.append(PendingEntry(files={name: files}))
            draft.lines.append(sharing[-1])
        for line in sharing:
            line.cells[name] = "present" if boxes or read is None else "absent"
            line.origins[name] = Origin(files[0])
        if masks.marks == "findings" and any((0, 0, *mask.size) in boxes for mask in opened):
            tally.add("Masks that span their whole image give no box, and may have black and white swapped", draft.id)
        elif boxes and masks.marks != "feature":
            sharing[-1].boxes[name] = boxes
