"""CSV that is safe to open in a spreadsheet, and the way back to the text that was written."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from numbers import Number, Real

# The start of text that gets an apostrophe as its guard: a formula, or what looks like one that is guarded already.
# So exactly one apostrophe can be taken off again. The review page uses this pattern too, in JavaScript.
NEEDS_GUARD = re.compile(r"'*(?:[\t\r]|\s*[=+\-@])")
# Spreadsheets in many locales split at semicolons or tabs, so cells that hold them are quoted too.
_NEEDS_QUOTES = re.compile(r'[,;\t"\r\n]')


def csv_text(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A header and rows as CSV. Text that a spreadsheet would run gets a leading apostrophe.

    Numbers stay plain, negative ones included. None and NaN are blank.
    """
    return "".join(csv_lines(columns, rows))


def csv_lines(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """The lines of `csv_text`, one at a time."""
    yield _line(columns)
    for number, row in enumerate(rows, start=2):
        if len(row) != len(columns):
            raise ValueError(f"expected {len(columns)} cells in row {number}, got {len(row)}")
        yield _line(row)


def unguarded(cell: object) -> object:
    """A cell as it was before `csv_text` guarded it. An apostrophe before anything but a formula is text, and stays."""
    return cell[1:] if isinstance(cell, str) and cell.startswith("'") and NEEDS_GUARD.match(cell) else cell


def _line(cells: Sequence[object]) -> str:
    return (",".join(map(_cell, cells)) or '""') + "\n"


def _cell(value: object) -> str:
    if type(value) is int:
        return str(value)
    if value is None or (not isinstance(value, str | int) and isinstance(value, Real) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    text = str(value)
    if NEEDS_GUARD.match(text) and not isinstance(value, Number):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
