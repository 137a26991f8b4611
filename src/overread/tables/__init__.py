"""The one reader of the tables, JSON, YAML and XML that users save, and the one writer of CSV for them."""

from overread.tables.cells import cell_text
from overread.tables.export import csv_lines, csv_text
from overread.tables.paths import resolve_path, visible_files
from overread.tables.reader import open_table, read_table, sheet_names
from overread.tables.structured import read_json, read_xml, read_yaml
from overread.tables.table import Row, Table
from overread.tables.text import read_text

__all__ = [
    "Row",
    "Table",
    "cell_text",
    "csv_lines",
    "csv_text",
    "open_table",
    "read_json",
    "read_table",
    "read_text",
    "read_xml",
    "read_yaml",
    "resolve_path",
    "sheet_names",
    "visible_files",
]
