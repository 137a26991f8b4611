"""Columns that together hold one class, as opposed to findings that are each present or absent."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, takewhile

import numpy as np
from numpy.typing import NDArray

from overread.compiler.sources.layout import Layout, OneHot
from overread.compiler.sources.rows import Rows
from overread.compiler.sources.words import loose, vocabulary

# How REDCap exports the choices of one question, with labels and without.
_CHOICE = re.compile(r"(.+?)\s*\(choice=(.+)\)|(.+?)___(.+)")
_SINGLE, _SINGLE_OF_CHOICES = 0.95, 0.8  # The share of rows that must mark exactly one column.
_CHANCE = 1e-3
_ROWS_FOR_TWO = 30
_SAMPLE = 5000


def find_one_hot(rows: Rows, layout: Layout) -> tuple[OneHot, ...]:
    words = vocabulary("marks")
    used = {layout.id, layout.image, layout.patient, layout.study, layout.lesion, layout.group}
    used |= {name for boxes in layout.boxes for name in boxes.columns}
    known, flags = {*words["marked"], *words["unmarked"]}, {}
    for name, column in rows.columns.items():
        if name not in used and 0 < len(column.counts) <= len(known) and set(map(loose, column.given)) <= known:
            marks = {cell for cell in column.given if loose(cell) in words["marked"]}
            flags[name] = np.array([cell in marks for cell in column.cells[:: rows.count // _SAMPLE + 1]], dtype=int)
    questions: dict[str, dict[str, str]] = defaultdict(dict)
    for name in flags:
        if match := _CHOICE.fullmatch(name):
            questions[match[1] or match[3]][name] = match[2] or match[4]
    found = []
    for stem, choices in questions.items():
        marked = sum((flags.pop(name) for name in choices), np.zeros(1, dtype=int))
        if len(choices) > 1 and marked.any() and np.mean(marked[marked > 0] == 1) >= _SINGLE_OF_CHOICES:
            found.append((stem, choices))
    for flagged, run in groupby(rows.columns, key=flags.__contains__):
        if flagged:
            names = list(run)
            found += map(_named, _exclusive(names, np.array([flags[name] for name in names])))
    groups = []
    for stem, choices in found:
        cells = {loose(cell) for name in choices for cell in rows[name].given}
        groups.append(OneHot(columns=choices, marked=tuple(sorted(cells & set(words["marked"]))), stem=stem))
    return tuple(groups)


def _exclusive(names: Sequence[str], flags: NDArray[np.int_]) -> Iterator[Sequence[str]]:
    """The stretches of neighbouring columns in which a row marks one, best first."""
    windows = []
    for start in range(len(names)):
        marked = flags[start].copy()
        for stop in range(start + 2, len(names) + 1):
            marked += flags[stop - 1]
            if np.mean(marked > 1) > 1 - _SINGLE:
                break
            if (single := float(np.mean(marked == 1))) >= _SINGLE and _beyond_chance(flags[start:stop], single):
                windows.append((single, stop - start, start))
    taken: set[int] = set()
    for _, length, start in sorted(windows, reverse=True):
        if taken.isdisjoint(range(start, start + length)):
            taken.update(range(start, start + length))
            yield names[start : start + length]


def _beyond_chance(flags: NDArray[np.int_], single: float) -> bool:
    """Whether independent columns with these rates would hardly ever be so exclusive (Chernoff's bound)."""
    rates, count = flags.mean(axis=1), flags.shape[1]
    if np.count_nonzero(rates) < 3 and (single < 1 or count < _ROWS_FOR_TWO):
        return False
    expected = sum(rate * float(np.prod(1 - np.delete(rates, index))) for index, rate in enumerate(rates))
    if not 0 < expected < single:
        return False
    surprise = single * math.log(single / expected)
    if single < 1:
        surprise += (1 - single) * math.log((1 - single) / (1 - expected))
    return bool(count * surprise > -math.log(_CHANCE))


def _named(headers: Sequence[str]) -> tuple[str, dict[str, str]]:
    shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*headers, strict=False))
    start = re.sub(r"[^\W_]*$", "", "".join(letters[0] for letters in shared))
    if not all(header[len(start) :].strip() for header in headers):
        start = ""
    return start.strip(" _.:=-/(["), {header: header[len(start) :].strip() for header in headers}
