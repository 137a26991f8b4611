"""Tells a table's format, by its content first and its name second, and hands it to that format's reader."""

import gc
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from overread.errors import InputError
from overread.tables import limits
from overread.tables.delimited import read_delimited
from overread.tables.names import quote
from overread.tables.parquet import read_parquet
from overread.tables.records import read_records
from overread.tables.table import Table
from overread.tables.text import decode_file, empty_file, read_bytes
from overread.tables.workbook import read_workbook, workbook_sheets

_ZIP = b"PK\x03\x04"
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_PARQUET = re.compile(rb"PAR1[\x00-\x08\x0e-\x1f]")
_JSON_START = re.compile(r'\s*+(?:\[\s*+)?\{\s*+"')
_MARKUP_START = re.compile(r"\s*+<(?:\?xml|!doctype|html|table)", re.IGNORECASE)
_GIT_LFS_POINTER = "version https://git-lfs"


def read_table(path: Path, *, sheet: str | None = None, expect: Sequence[str] = ()) -> Table:
    """The table in a CSV, TSV, Excel, JSON, JSON Lines or Parquet file.

    `expect` lists column names that the caller hopes for. It is only a hint for choosing the header row,
    the delimiter and the sheet; `Table.require` is what insists on a column.
    """
    with collector_paused():
        return _read(path, sheet, expect)


def sheet_names(path: Path) -> list[str]:
    """The names of a workbook's sheets, in order; none for a file of another format."""
    return workbook_sheets(path) if _first_bytes(path).startswith(_ZIP) else []


@contextmanager
def collector_paused() -> Iterator[None]:
    # Rows all stay alive, so scanning them for garbage as they pile up takes half the time and frees nothing.
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _read(path: Path, sheet: str | None, expect: Sequence[str]) -> Table:
    start = _first_bytes(path)
    if start.startswith(_ZIP):
        return read_workbook(path, sheet=sheet, expect=expect)
    if sheet is not None:
        cause = f"there is no sheet {quote(sheet)}, because the file is not a workbook"
        raise InputError(cause, file=path, fix="Leave the sheet out.")
    if _PARQUET.match(start):
        return read_parquet(path)
    text, warnings = decode_file(path)
    _refuse_other_text(path, text)
    suffix = path.suffix.lower()
    lines = suffix in (".jsonl", ".ndjson")
    if lines or suffix == ".json" or _JSON_START.match(text):
        return read_records(path, text, lines=lines, expect=expect, warnings=warnings)
    return read_delimited(path, text, expect=expect, warnings=warnings)


def _first_bytes(path: Path) -> bytes:
    start = read_bytes(path, limit=limits.MAX_PARQUET_BYTES, first=8)
    if start.startswith(_OLD_OFFICE):
        cause = "this is an old .xls workbook or one with a password, and neither can be read"
        raise InputError(cause, file=path, fix="Save it as .xlsx or CSV, without a password.")
    return start


def _refuse_other_text(path: Path, text: str) -> None:
    """Refuse text that would pass for a table of one column."""
    if not text or text.isspace():
        raise empty_file(path)
    if text.startswith(_GIT_LFS_POINTER):
        cause = "the file is a Git LFS pointer, not the data"
        raise InputError(cause, file=path, fix="Fetch the data with `git lfs pull`.")
    if text.lstrip().startswith("```"):
        cause = "the table is inside a Markdown code block"
        raise InputError(cause, file=path, fix="Remove the ``` lines around it.")
    if _MARKUP_START.match(text):
        fix = "Check that the download worked, or save the table as .xlsx or CSV."
        raise InputError("the file holds HTML or XML, not a table", file=path, fix=fix)
    if path.suffix.lower() in (".xlsx", ".xlsm", ".parquet"):
        cause = f"the file is named {path.suffix} but holds plain text"
        raise InputError(cause, file=path, fix="Rename it to .csv or .json if that is what it holds.")


def open_table(path: Path, *, sheet: str | None = None, expect: Sequence[str] = ()) -> Table:
    """`read_table`, and tell the user whatever it had to assume."""
    table = read_table(path, sheet=sheet, expect=expect)
    for warning in table.warnings:
        logging.getLogger(__name__).warning("%s", warning)
    return table
