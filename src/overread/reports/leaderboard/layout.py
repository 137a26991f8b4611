"""Fitting a table to paper: how wide each column is, and where a wide table is split.

Lengths are in ems of the table's font. They are estimates for Computer Modern that err on the wide side.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from string import ascii_letters, digits, punctuation

from overread.reports.leaderboard.table import ReportCell, ReportTable

GAP = 0.9  # Between two columns.
_SMALL = 0.93  # The size of a cell's detail and flag, relative to its text.
_WIDEST = 1.05
_LETTERS = dict.fromkeys(ascii_letters + punctuation, 0.8) | {
    letter: width
    for width, letters in (
        (0.28, ".,:;'!|il[]"),
        (0.34, " -fj"),
        (0.4, "rstI()"),
        (0.5, digits + "acegoz/_*?–"),
        (0.56, "bdhknpquvxy"),
        (_WIDEST, "MWm%#"),
    )
    for letter in letters
}
_LONGEST_WORD = 7.0  # A longer word may be broken.
_MOST_LINES = 4  # A column is widened until its text needs about this many.
_NAMES = 9.0  # The headings of rows get this much before they wrap.
_MOST_FOR_NAMES, _MOST_FOR_OTHERS = 14.0, 19.0
_UP_TO_A_SEPARATOR = re.compile(r".+?(?:[-/_:.,;=](?=.)|$)")


@dataclass(frozen=True)
class TablePart:
    """A table's first column with some of the others."""

    table: ReportTable
    widths: Sequence[float]

    @property
    def width(self) -> float:
        return _total(self.widths)

    def lines(self, row: Sequence[ReportCell]) -> int:
        """How many lines the row's tallest cell takes."""
        return max(
            sum(line_count(text, width / size) for text, size in _texts(cell))
            for cell, width in zip(row, self.widths, strict=True)
        )


def parts_of(table: ReportTable, room: float) -> list[TablePart]:
    """The table in as few parts as fit `room` with their text wrapped. The parts have about equally many columns."""
    columns = [[ReportCell(name), *(row[n] for row in table.rows)] for n, name in enumerate(table.columns)]
    wanted = [_rounded_up(_width(text) * size for cell in cells for text, size in _texts(cell)) for cells in columns]
    least = [min(_rounded_up(map(_least_width, cells)), _MOST_FOR_OTHERS) for cells in columns]
    least[0] = min(max(least[0], min(wanted[0], _NAMES)), _MOST_FOR_NAMES)
    fewest = len(_groups(least, room, len(columns)))
    groups = next(each for most in range(1, len(columns) + 1) if len(each := _groups(least, room, most)) == fewest)
    parts = []
    for group in groups:
        spare, lacking = room - _total([least[n] for n in group]), sum(wanted[n] - least[n] for n in group)
        share = min(spare / lacking, 1.0) if lacking > 0 else 0.0
        names, rows = [table.columns[n] for n in group], [[row[n] for n in group] for row in table.rows]
        widths = [least[n] + math.floor(10 * share * (wanted[n] - least[n]) + 1e-6) / 10 for n in group]
        parts.append(TablePart(replace(table, columns=names, rows=rows), widths))
    return parts


def pieces(word: str, room: float) -> Iterator[str]:
    """The places at which a word that is wider than `room` may break: after a separator, or else anywhere."""
    if _width(word) <= room:
        yield word
        return
    for piece in _UP_TO_A_SEPARATOR.findall(word):
        yield from [piece] if _width(piece) <= room else piece


def line_count(text: str, room: float) -> int:
    lines, filled = 1, 0.0
    for word in text.split():
        for piece in pieces(word, room):
            if filled + _width(piece) > room:
                lines, filled = lines + 1, 0.0
            filled += _width(piece)
        filled += _width(" ")
    return lines


@lru_cache(maxsize=4096)
def _width(text: str) -> float:
    return sum(_LETTERS.get(letter, _WIDEST) for letter in text)


def _texts(cell: ReportCell) -> list[tuple[str, float]]:
    """The texts that each start a line of the cell, with their sizes."""
    return [(cell.text, 1.0), *((text, _SMALL) for text in (cell.detail, cell.flag) if text)]


def _least_width(cell: ReportCell) -> float:
    """The narrowest that the cell is still easy to read in. A number and its interval are each kept on one line."""
    widths = [0.0]
    for text, size in _texts(cell):
        longest = min(max(map(_width, text.split()), default=0.0), _LONGEST_WORD)
        whole = cell.value is not None and text != cell.flag
        widths.append(size * (_width(text) if whole else max(longest, _width(text) / _MOST_LINES)))
    return max(widths)


def _rounded_up(widths: Iterable[float]) -> float:
    """The greatest of the widths, rounded up to the next tenth."""
    return math.floor(10 * max(widths) + 1.01) / 10


def _groups(least: Sequence[float], room: float, most: int) -> list[list[int]]:
    """The numbers of the columns in each part: the first, and at most `most` others."""
    groups = [[0]]
    for number in range(1, len(least)):
        last = groups[-1]
        if len(last) > 1 and (len(last) > most or _total([least[n] for n in (*last, number)]) > room):
            groups.append([0])
        groups[-1].append(number)
    return groups


def _total(widths: Sequence[float]) -> float:
    return sum(widths) + GAP * (len(widths) - 1)
