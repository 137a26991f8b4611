"""Rows gathered by image, while boxes and masks are still being added to them."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from overread.compiler.sources.annotations import Origin
from overread.compiler.sources.cells import Cells
from overread.compiler.sources.files import Finder, parts_of, stem_of
from overread.compiler.sources.layout import Layout
from overread.errors import some
from overread.metrics.boxes import Box


@dataclass(slots=True)
class Line:
    """An entry in the making. `index` is its row after joining, if it has one."""

    index: int | None = None
    cells: dict[str, str] = field(default_factory=dict)
    origins: dict[str, Origin] = field(default_factory=dict)
    boxes: dict[str, tuple[Box, ...]] = field(default_factory=dict)
    files: dict[str, tuple[Path, ...]] = field(default_factory=dict)


@dataclass(slots=True)
class Draft:
    id: str
    lines: list[Line]
    image: Path | None = None
    problem: str = ""
    others: int = 0  # Findings that no row describes.


class Tally:
    """Things that went wrong with some images, as one note for each kind."""

    def __init__(self) -> None:
        self._ids: dict[str, dict[str, None]] = defaultdict(dict)

    def add(self, what: str, name: str) -> None:
        self._ids[what][name] = None

    def notes(self) -> list[str]:
        return [f"{what} ({len(ids):,}): {some(sorted(ids), 3)}" for what, ids in self._ids.items()]


def gather(fields: Mapping[str, Cells], count: int, layout: Layout) -> list[Draft]:
    """One draft for each image that is named, else for each id, else for each row."""
    lines = [Line(index) for index in range(count)]
    for name, cells in fields.items():
        for line, cell, origin in zip(lines, cells.values, cells.origins, strict=True):
            if cell and origin:
                line.cells[name], line.origins[name] = cell, origin
    # A case's first series can be missing or change, so its id names it better.
    naming = [layout.image, layout.id] if layout.medium == "picture" else [layout.id, layout.image]
    drafts: dict[tuple[str, str], Draft] = {}
    seen: Counter[str] = Counter()
    for line in lines:
        column = next((name for name in naming if name in line.cells), None)
        if column:
            name = line.cells[column].replace("\\", "/")
        else:
            digest = hashlib.sha256(repr(sorted(line.cells.items())).encode()).hexdigest()[:12]
            seen[digest] += 1
            name = f"row-{digest}-{seen[digest]}"
        drafts.setdefault((column or "", name), Draft(name, [])).lines.append(line)
    taken = {name for column, name in drafts if column == naming[0]}
    for (column, name), draft in drafts.items():
        if column != naming[0] and name in taken:
            draft.id = f"{column} {name}"
    return list(drafts.values())


def locate(drafts: list[Draft], layout: Layout, finder: Finder, tally: Tally) -> list[Draft]:
    """Give each draft its image or its problem, and merge those that spell one image's name in two ways."""
    columns = layout.series or ((layout.image,) if layout.image else ())
    owners: dict[Path, list[Draft]] = defaultdict(list)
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
        if len(folders) > 1 or len({stem_of(path[-1]) for path in paths}) > 1:
            for draft in sharing:
                draft.image, draft.problem = None, f"one file fits each of {some([each.id for each in sharing])}"
                tally.add("Different names that fit one file are not used", draft.id)
        else:
            for draft in rest:
                first.lines += draft.lines
                draft.lines = []
    return [draft for draft in drafts if draft.lines]
