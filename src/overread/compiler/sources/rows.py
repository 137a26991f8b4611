"""The rows of one table or several joined ones, kept by column and with the origin of every cell."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from overread.compiler.sources.annotations import Origin
from overread.compiler.sources.layout import Join
from overread.compiler.sources.words import is_placeholder, loose
from overread.errors import InputError, some
from overread.tables import Row, Table

Key = tuple[str, ...]


@dataclass(frozen=True)
class Column:
    """`cells` are trimmed text. A row that a joined table does not match has a blank, and neither row nor origin."""

    header: str
    cells: Sequence[str]
    rows: Sequence[Row | None]
    origins: Sequence[Origin | None]

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(filter(None, self.cells))

    @cached_property
    def given(self) -> list[str]:
        """The distinct cells, without those that are placeholders anywhere."""
        return [cell for cell in self.counts if not is_placeholder(cell)]

    def number(self, cell: str) -> float | None:
        """None for a cell that is no number. One that could be either of two numbers stays text, too."""
        row = self._row_of.get(cell)
        try:
            return row.number(self.header) if row else None
        except InputError:
            return None

    @cached_property
    def _row_of(self) -> dict[str, Row | None]:
        return dict(zip(self.cells, self.rows, strict=True))


@dataclass(frozen=True)
class Rows:
    file: Path
    columns: dict[str, Column]
    count: int
    notes: list[str] = field(default_factory=list)
    units_row: bool = False  # The table has one, and it is not among these rows.

    def __getitem__(self, name: str) -> Column:
        self.require(name)
        return self.columns[name]

    def require(self, name: str) -> None:
        if name not in self.columns:
            cause = f'there is no column "{name}"; the columns are {some(list(self.columns), 50)}'
            raise InputError(cause, file=self.file, fix="Name one of them, or plan again if the table has changed.")

    def keys(self, names: Iterable[str]) -> list[Key | None]:
        """Each row's key, or None where a part of it is missing."""
        parts = []
        for column in map(self.__getitem__, names):
            known = {cell: _key(cell) for cell in column.given}
            # Ids may have lost their leading zeros, unless the zeros are all that tells two of them apart.
            if len(set(known.values())) < len(set(map(loose, known))):
                known = {cell: loose(cell) for cell in known}
            parts.append([known.get(cell, "") for cell in column.cells])
        return [key if all(key) else None for key in zip(*parts, strict=True)]


def _key(cell: str) -> str:
    text = loose(cell)
    return (text.lstrip("0") or "0") if text.isdecimal() else text


def rows_of(table: Table, sheet: str | None = None, origins: Sequence[Origin] | None = None) -> Rows:
    if not table.rows:
        raise InputError("has no rows", file=table.path, fix="Check that it is the right file and sheet.")
    origins = origins or [Origin(table.path, sheet, index) for index in range(len(table.rows))]
    columns = {
        header: Column(header, [_text(row, header) for row in table.rows], table.rows, origins)
        for header in table.columns
    }
    return Rows(table.path, columns, len(table.rows), list(table.warnings))


def below_units(rows: Rows) -> Rows:
    """The rows without the first, which holds the columns' units."""
    columns = {name: _picked(column, range(1, rows.count)) for name, column in rows.columns.items()}
    said = some([column.cells[0] for column in rows.columns.values() if column.cells[0]])
    note = f"The row under the header of {rows.file.name} holds units ({said}), and is not read as data."
    return Rows(rows.file, columns, rows.count - 1, [*rows.notes, note], units_row=True)


def _text(row: Row, header: str) -> str:
    value = row.value(header)
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None or isinstance(value, bytes) else " ".join(row.text(header).split())


def pairs(left: Rows, right: Rows, keys: dict[str, str]) -> list[tuple[int, int | None]]:
    """Each left row with every right row that has its key. A key that repeats on both sides is refused."""
    matches = defaultdict(list)
    for index, key in enumerate(right.keys(keys.values())):
        if key:
            matches[key].append(index)
    wanted = left.keys(keys)
    for key, count in Counter(wanted).items():
        if key and count > 1 and len(matches.get(key, ())) > 1:
            cause = (
                f'{" and ".join(keys)} "{", ".join(key)}" is in {len(matches[key])} rows here and in {count} rows of '
                f"{left.file.name}, so it does not tell which belong together"
            )
            raise InputError(cause, file=right.file, fix="Add a column to both that names a row of one of them.")
    found: list[tuple[int, int | None]] = []
    for index, key in enumerate(wanted):
        found += [(index, other) for other in matches[key]] if key and key in matches else [(index, None)]
    return found


def joined(left: Rows, right: Rows, join: Join) -> Rows:
    paired = pairs(left, right, join.keys)
    ours, theirs = [index for index, _ in paired], [index for _, index in paired]
    columns = {name: _picked(column, ours) for name, column in left.columns.items()}
    for header, column in right.columns.items():
        if header not in join.keys.values() and header not in join.repeated:
            name = join.renamed.get(header, header)
            if name in columns:
                fix = "List it under the join's `renamed` or `repeated`."
                raise InputError(f'the column "{name}" is in {left.file.name} too', file=right.file, fix=fix)
            columns[name] = _picked(column, theirs)
    source = f'sheet "{join.sheet}"' if right.file == left.file else right.file.name
    note = f"{source} is joined on {' and '.join(join.keys)}"
    if len(paired) > left.count:
        note += f"; {left.count:,} rows become {len(paired):,}"
    if alone := theirs.count(None):
        note += f"; {alone:,} of {left.count:,} rows have no match there and get blanks"
    if unused := right.count - len(set(theirs) - {None}):
        note += f"; {unused:,} of its {right.count:,} rows match nothing and are left out"
    return Rows(left.file, columns, len(paired), [*left.notes, *right.notes, f"{note}."])


def _picked(column: Column, indices: Sequence[int | None]) -> Column:
    return Column(
        column.header,
        ["" if index is None else column.cells[index] for index in indices],
        [None if index is None else column.rows[index] for index in indices],
        [None if index is None else column.origins[index] for index in indices],
    )
