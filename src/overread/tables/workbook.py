"""Tables saved as Excel workbooks."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from overread.errors import InputError
from overread.tables import limits
from overread.tables.grid import grid_table
from overread.tables.header import SAMPLE_ROWS, filled, find_header
from overread.tables.merges import Merge, unmerge
from overread.tables.names import count_expected, listing, quote
from overread.tables.sheet import Markup, read_markup, sheet_lines
from overread.tables.table import Table, place_in
from overread.tables.text import read_bytes, too_large
from overread.text import fold_name

_SAVE_AGAIN = "Open it in a spreadsheet program and save it as .xlsx or CSV."
_PROLOG_BYTES = 65536
_AWAITS_CALCULATION = re.compile(rb'fullCalcOnLoad="(?:1|true)"')


def workbook_sheets(path: Path) -> list[str]:
    """The names of the worksheets, in order."""
    with _opened(path) as (book, _):
        return [sheet.title for sheet in book.worksheets]


def read_workbook(path: Path, *, sheet: str | None, expect: Sequence[str]) -> Table:
    """The table on the named sheet, or else on the first sheet that best fits `expect`."""
    from openpyxl.utils.cell import range_boundaries

    errors: list[str] = []
    with _opened(path) as (book, awaits_calculation):
        chosen, notes = _likeliest(path, book, expect) if sheet is None else (_named(path, book, sheet), [])
        # Naming the sheet helps only where the user would not land on it anyway.
        name = "" if chosen is book.worksheets[0] else chosen.title
        markup = read_markup(chosen)
        _refuse_uncalculated(path, name, markup, awaits_calculation=awaits_calculation)
        lines = list(sheet_lines(path, chosen, errors))
        merges = [Merge._make(range_boundaries(reference)) for reference in markup.merged]
        if not lines:
            fix = "Check that it is the right workbook and sheet."
            raise InputError("the sheet is empty", file=path, place=place_in(chosen.title), fix=fix)
        above, header, body = unmerge(path, lines, find_header(lines, expect), merges)
    if errors:
        place = place_in(name, f"cell {errors[0]}")
        notes.append(f"{path}, {place}: error values such as #N/A are read as text ({len(errors):,} in all).")
    return grid_table(path, header, body, above=above, warnings=notes, sheet=name)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, bool]]:
    """The workbook, and whether it asks to be calculated when it is next opened."""
    import openpyxl

    content = io.BytesIO(read_bytes(path, limit=limits.MAX_WORKBOOK_BYTES))
    try:
        awaits_calculation = _inspect_archive(path, content)
        with warnings.catch_warnings():
            # They concern styles and extensions, which have no bearing on values.
            warnings.filterwarnings("ignore", module="openpyxl")
            book = openpyxl.load_workbook(content, read_only=True, data_only=True, keep_links=False)
            yield book, awaits_calculation
    except (InputError, MemoryError):
        raise
    # A damaged workbook surfaces as nearly any exception from zipfile, zlib, the XML parser or openpyxl.
    except Exception as error:
        cause = f"this is not a readable Excel workbook ({str(error).partition(chr(10))[0]})"
        raise InputError(cause, file=path, fix=_SAVE_AGAIN) from error


def _inspect_archive(path: Path, content: io.BytesIO) -> bool:
    """Refuse what would blow up on reading, and tell whether the workbook awaits calculation."""
    with zipfile.ZipFile(content) as archive:
        size = sum(member.file_size for member in archive.infolist())
        if size > limits.MAX_WORKBOOK_BYTES:
            raise too_large(path, size, limits.MAX_WORKBOOK_BYTES)
        names = archive.namelist()
        if "[Content_Types].xml" not in names or "xl/workbook.bin" in names:
            fix = f"If it is a zip file, unpack it and name the table inside. Otherwise: {_SAVE_AGAIN.lower()}"
            raise InputError("this is an archive, but not an .xlsx workbook", file=path, fix=fix)
        for name in names:
            with archive.open(name) as member:
                if b"<!DOCTYPE" in member.read(_PROLOG_BYTES) and name.endswith((".xml", ".rels")):
                    cause = "the workbook declares XML entities, which spreadsheets never do"
                    raise InputError(cause, file=path, place=name, fix=_SAVE_AGAIN)
        return "xl/workbook.xml" in names and bool(_AWAITS_CALCULATION.search(archive.read("xl/workbook.xml")))


def _named(path: Path, book: Any, name: str) -> Any:
    exact = [sheet for sheet in book.worksheets if sheet.title == name]
    matches = exact or [sheet for sheet in book.worksheets if fold_name(sheet.title) == fold_name(name)]
    if len(matches) != 1:
        fix = f"Choose one of {listing([sheet.title for sheet in book.worksheets])}."
        raise InputError(f"there is no sheet {quote(name)}", file=path, fix=fix)
    return matches[0]


def _likeliest(path: Path, book: Any, expect: Sequence[str]) -> tuple[Any, list[str]]:
    """The sheet to read, and a warning if others look like more of the same table."""
    ranks, headers = {}, {}
    for sheet in book.worksheets:
        lines = list(islice(sheet_lines(path, sheet, []), SAMPLE_ROWS))
        index = find_header(lines, expect) if lines else 0
        names = headers[sheet] = filled(lines[index]) if lines else []
        visible, has_rows = bool(lines) and sheet.sheet_state == "visible", len(lines) > index + 1
        ranks[sheet] = (visible, count_expected(names, expect), has_rows, len(names) > 1)
    chosen = max(ranks, key=ranks.__getitem__)
    rivals = [
        sheet.title
        for sheet, rank in ranks.items()
        if sheet is not chosen and rank == ranks[chosen] and (rank[1] or headers[sheet] == headers[chosen])
    ]
    warning = f"{path}: only sheet {quote(chosen.title)} is read; similar tables are on {listing(rivals)}."
    return chosen, [warning] if rivals else []


def _refuse_uncalculated(path: Path, sheet: str, markup: Markup, *, awaits_calculation: bool) -> None:
    # XlsxWriter, and so pandas, stores 0 as the result of every formula and leaves the sum to Excel.
    placeholders = awaits_calculation and len(markup.zero_results) == markup.formulas
    if cells := markup.zero_results if placeholders else markup.uncalculated:
        fix = "Open the workbook in a spreadsheet program, let it calculate, and save it."
        place = place_in(sheet, f"cell {cells[0]}" if cells[0] else "")
        raise InputError("the formula has no saved result", file=path, place=place, fix=fix)
