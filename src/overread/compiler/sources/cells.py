"""From the text in a column to its cells, by the rules that the layout states."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from overread.compiler.sources.annotations import Origin
from overread.compiler.sources.layout import Layout, OneHot
from overread.compiler.sources.rows import Column, Rows
from overread.compiler.sources.words import loose
from overread.tables import cell_text, limits
from overread.tables.cells import python_literal

SEVERAL_MARKS = " & "
_QUOTED_WITHOUT_COMMA = re.compile(r"""(?<=['"]) (?=['"])""")


@dataclass(frozen=True)
class Cells:
    """One field over all rows. A blank or a placeholder is ""."""

    columns: tuple[str, ...]
    values: Sequence[str]
    origins: Sequence[Origin | None]
    placeholders: Mapping[str, int]


def literal(text: str) -> object:
    """What Python or JSON text for a list or an object holds; None for other text."""
    if text[:1] not in ("[", "(", "{") or len(text) > limits.MAX_LITERAL_CHARACTERS:
        return None
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        # NumPy prints a list without commas, and Python would run its items together.
        return python_literal(_QUOTED_WITHOUT_COMMA.sub(",", text))


def items(text: str) -> list[str] | None:
    """The values in a flat list."""
    value = literal(text)
    if not isinstance(value, list | tuple) or any(isinstance(item, list | tuple | dict) for item in value):
        return None
    return [text for item in value if (text := " ".join(cell_text(item).split()))]


def column_cells(name: str, column: Column, layout: Layout, *, verbatim: bool = False) -> Cells:
    """`verbatim` is for the names of files, in which letter case matters."""
    missing = set(map(loose, layout.placeholders.get(name, ())))
    read = {text: text for text in column.counts if loose(text) not in missing}
    placeholders = {text: count for text, count in column.counts.most_common() if text not in read}
    if name in layout.lists:
        separator = layout.separators.get(name, "|")
        read = {text: text if (found := items(text)) is None else separator.join(found) for text in read}
    if name in layout.numbers:
        read = {text: text if (number := column.number(text)) is None else cell_text(number + 0) for text in read}
    if not verbatim:
        totals: Counter[str] = Counter()
        for text, cell in read.items():
            totals[cell] += column.counts[text]
        usual = {cell.casefold(): cell for cell in sorted(totals, key=lambda cell: (totals[cell], cell))}
        read = {text: usual[cell.casefold()] for text, cell in read.items()}
    return Cells((name,), [read.get(text, "") for text in column.cells], column.origins, placeholders)


def one_hot_cells(group: OneHot, rows: Rows, layout: Layout) -> Cells:
    marks, missing = set(map(loose, group.marked)), set(map(loose, layout.placeholders.get(group.name, ())))
    chosen: list[list[str]] = [[] for _ in range(rows.count)]
    for header, cell in group.columns.items():
        marked = {text for text in rows[header].counts if loose(text) in marks}
        for index, text in enumerate(rows[header].cells):
            if text in marked:
                chosen[index].append(cell)
    values = [SEVERAL_MARKS.join(cells) for cells in chosen]
    placeholders = {cell: count for cell, count in Counter(values).most_common() if loose(cell) in missing}
    values = ["" if cell in placeholders else cell for cell in values]
    return Cells(tuple(group.columns), values, rows[next(iter(group.columns))].origins, placeholders)
