"""Sizes past which a file is refused, so that a wrong or hostile file cannot exhaust memory."""

from pathlib import Path

from overread.errors import InputError

MIB = 1024**2

MAX_TEXT_BYTES = 1024 * MIB
MAX_YAML_BYTES = 64 * MIB
MAX_XML_BYTES = 256 * MIB
# Workbooks and Parquet are compressed, so their limits apply to the unpacked size.
MAX_WORKBOOK_BYTES = 512 * MIB
MAX_PARQUET_BYTES = 8192 * MIB

MAX_ROWS = 5_000_000
MAX_COLUMNS = 100_000
MAX_CELLS = 50_000_000

MAX_LITERAL_CHARACTERS = 100_000
MAX_NESTING = 100
MAX_YAML_ALIASED_VALUES = 1_000_000


def check_size(path: Path, *, rows: int, columns: int = 0, cells: int = 0) -> None:
    """Refuse a table that has grown past the"""
    for count, limit, unit in (
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (cells, MAX_CELLS, "cells"),
    ):
        if count > limit:
            fix = "Delete the rows and columns that are not needed, or split the table."
            raise InputError(f"the table has more than {limit:,} {unit}", file=path, fix=fix)


def too_large(path: Path, size: int, limit: int) -> InputError:
    """The error for a file that holds `size` bytes, which is more than `limit`."""
    cause = f"the file holds {size / MIB:,.0f} MiB, and the limit is {limit / MIB:,.0f} MiB"
    return InputError(cause, file=path, fix="Check that it is the right file, or split it.")
