"""What each field is like: its kind, its level, its counts, and whether file names give it away."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from overread.compiler.sources.annotations import Kind, Unit
from overread.compiler.sources.layout import Layout, Level
from overread.compiler.sources.words import says, spaced, split_suffix

_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d)|\d\d?[ -][a-z]{3,9}[ -]\d{2,4}"
    r"|[a-z]{3,9} \d\d?, \d{4})([ t]\d\d?:\d\d.*)?",
    re.IGNORECASE,
)
_PLAIN_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?(e[-+]?\d+)?")
_MOST = 0.9
_MANY = 20


def share(counts: Mapping[str, int], pattern: re.Pattern[str]) -> float:
    return sum(count for cell, count in counts.items() if pattern.fullmatch(cell)) / max(sum(counts.values()), 1)


def is_prose(counts: Mapping[str, int]) -> bool:
    """Sentences, as opposed to long labels, which recur and have no full stop."""
    total = sum(counts.values())
    words = sum((cell.count(" ") + 1) * count for cell, count in counts.items()) / max(total, 1)
    stops = sum(count for cell, count in counts.items() if cell.endswith(".") or ". " in cell)
    varied = len(counts) > total / 2
    return (words >= 6 and varied) or (words >= 3 and stops > total / 2 and (varied or len(counts) > _MANY))


def kind_of(name: str, counts: Mapping[str, int], separator: str) -> Kind:
    """Of a column that plays no role."""
    total = sum(counts.values())
    if not total:
        return "empty"
    if sum(count for cell, count in counts.items() if split_suffix(cell)[1]) >= _MOST * total:
        return "path"
    if share(counts, _DATE) >= _MOST:
        return "date"
    if says(name, "headers", "identifier") and len(counts) > min(total / 2, _MANY):
        return "identifier"
    if (numeric := share(counts, _PLAIN_NUMBER)) == 1 or (numeric >= _MOST and len(counts) > _MANY):
        return "date" if "date" in spaced(name).split() and all(len(cell) == 8 for cell in counts) else "number"
    if not separator and is_prose(counts):
        return "prose"
    coded = all(" " not in cell and re.search(r"\d", cell) for cell in counts)
    return "identifier" if coded and not separator and len(counts) > max(_MOST * total, _MANY / 2) else "category"


class Levels:
    """Tells at which level a field never varies."""

    def __init__(self, units: Sequence[Unit], layout: Layout) -> None:
        self._repeated = [unit for unit in units if len(unit.entries) > 1 or unit.findings > 1]
        self._groups: dict[Level, list[list[Unit]]] = {}
        coarse: dict[Level, str | None] = {"patient": layout.patient, "study": layout.study}
        for level, column in coarse.items():
            members = defaultdict(list)
            for unit in units if column else ():
                for value in unit.values(column or "")[:1]:
                    members[value].append(unit)
            self._groups[level] = [found for found in members.values() if len(found) > 1]

    def of(self, name: str, *, region: bool) -> Level:
        for unit in self._repeated:
            if len(unit.values(name)) > 1 or len({box for e in unit.entries for box in e.boxes.get(name, ())}) > 1:
                return "lesion"
        for level, groups in () if region else self._groups.items():
            compared = False
            for members in groups:
                values = [value for unit in members for value in unit.values(name)]
                if len(set(values)) > 1:
                    break
                compared = compared or len(values) > 1
            else:
                if compared:
                    return level
        return "image"


class FileNames:
    """Tells whether the images' names and folders give a field away."""

    def __init__(self, units: Sequence[Unit], layout: Layout) -> None:
        root = Path(layout.images or "/")
        self._named = []
        for unit in units:
            if unit.image:
                name = str(unit.image.relative_to(root) if unit.image.is_relative_to(root) else unit.image)
            else:
                name = next(iter(unit.values(layout.image or "")), "")
            if name and len(unit.entries) == 1:
                words = spaced(split_suffix(name)[0])
                self._named.append((unit.entries[0].cells, f" {words} ", re.sub(r"\d+", "", words)))

    def reveal(self, name: str, counts: Mapping[str, int]) -> bool:
        if not 1 < len(counts) <= 5 * _MANY:
            return False
        named = [(cells[name], words, letters) for cells, words, letters in self._named if name in cells]
        commonest = max(Counter(cell for cell, _, _ in named).values(), default=0)
        if commonest == len(named):
            return False
        spelled = {cell: f" {spaced(cell)} " for cell in counts}
        if sum(spelled[cell] in words for cell, words, _ in named) > max(_MOST * len(named), commonest):
            return True
        # Also in short, as "-l" for left: without their digits the names fall into a few kinds, each with one value.
        kinds: dict[str, Counter[str]] = defaultdict(Counter)
        for cell, _, letters in named:
            kinds[letters][cell] += 1
        wrong = len(named) - sum(max(cells.values()) for cells in kinds.values())
        return len(kinds) <= len(named) / 4 and wrong <= (1 - _MOST) * (len(named) - commonest)
