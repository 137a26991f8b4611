"""Whether the row under a table's header holds units rather than data."""

import re
from pathlib import Path

from overread.compiler.sources.rows import Column, Rows, below_units, rows_of
from overread.compiler.sources.words import is_placeholder, vocabulary
from overread.tables import read_table


def data_rows(path: Path, sheet: str | None) -> Rows:
    rows = rows_of(read_table(path, sheet=sheet), sheet)
    columns = rows.columns.values()
    if any(map(_unit_above_numbers, columns)) and not any(map(_starts_with_data, columns)):
        return below_units(rows)
    return rows


def _starts_with(column: Column, key: str) -> bool:
    return re.fullmatch(vocabulary("units")[key], column.cells[0].casefold().strip("[]() ")) is not None


def _unit_above_numbers(column: Column) -> bool:
    if not _starts_with(column, "unit") or column.counts[column.cells[0]] > 1:
        return False
    rest = [cell for cell in column.given if cell != column.cells[0]]
    return sum(column.number(cell) is not None for cell in rest) > len(rest) / 2


def _starts_with_data(column: Column) -> bool:
    first = column.cells[0]
    if not first or is_placeholder(first) or first[0] + first[-1] in ("()", "[]"):
        return False
    return not (_starts_with(column, "unit") or _starts_with(column, "other"))
