"""The manifest's columns and cells, written so that `import studies` reads back what was meant."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Number
from pathlib import Path

from overread.datasets.pacs.findings import Findings
from overread.datasets.pacs.kinds import column_order, words
from overread.datasets.pacs.labels import Label
from overread.errors import InputError
from overread.tables import csv_text, resolve_path
from overread.tables.names import listing
from overread.text import fold_name

_FIXED = ("id", "patient", "label", "mask", "roi", "mask_series")
# Without brackets, bars or exclamation marks, such text can neither call a function nor reach a program.
_INERT = re.compile(r"[+-][\w +\-.,/%]*")
_FORMULA_STARTS = ("=", "+", "-", "@")


@dataclass(frozen=True)
class Case:
    """`series` gives each column a folder and, unless the series has that folder to itself, a UID."""

    id: str
    patient: str
    label: Label
    series: Mapping[str, tuple[Path, str | None]]
    mask: Path | None
    mask_series: str


@dataclass(frozen=True)
class _Signed(Number):
    """Text such as "-", "++" or "-1". `csv_text` guards all but numbers, and its apostrophe would be read back."""

    text: str

    def __str__(self) -> str:
        return self.text

    def __hash__(self) -> int:
        return hash(self.text)


def manifest_text(cases: Sequence[Case], roi: str | None, base: Path, findings: Findings) -> str:
    """The CSV for a manifest in the folder `base`."""
    series = sorted({name for case in cases for name in case.series}, key=column_order)
    private = _private_columns(cases, base, findings)
    rows = [
        [
            *(case.id, case.patient, case.label.text, _path_cell(case.mask, base), roi or "", case.mask_series),
            *(_series_cell(*case.series[name], base) if name in case.series else "" for name in series),
            *(case.label.cells[name] for name in private),
        ]
        for case in cases
    ]
    guarded = {cell for row in rows for cell in row if cell.startswith(_FORMULA_STARTS) and not _INERT.fullmatch(cell)}
    if guarded:
        note = "gained a leading apostrophe, so that no spreadsheet runs them as formulas. It is imported with them."
        findings.review("", f"The cells {listing(sorted(guarded), limit=5)} {note}")
    cells = ([_Signed(cell) if _INERT.fullmatch(cell) else cell for cell in row] for row in rows)
    return csv_text([*_FIXED, *series, *private.values()], cells)


def _private_columns(cases: Sequence[Case], base: Path, findings: Findings) -> dict[str, str]:
    """The label table's other columns, each with its header in the manifest."""
    originals = list(cases[0].label.cells)
    series = re.compile(f"({'|'.join(map(fold_name, words()['series']))})\\d*")
    taken, headers = set(map(fold_name, _FIXED)), {}
    for name in originals:
        if any(_is_path(case.label.cells[name], base) for case in cases):
            findings.review("", f'Column "{name}" of the label table is dropped: its paths would pass for a series.')
            continue
        header = name
        while fold_name(header) in taken or series.fullmatch(fold_name(header)) or header.startswith(_FORMULA_STARTS):
            header = f"table_{header}"
        taken.add(fold_name(header))
        headers[name] = header
    return headers


def _is_path(cell: str, base: Path) -> bool:
    if cell.lower().endswith(tuple(words()["image_suffixes"])):
        return True
    try:
        return bool(cell) and resolve_path(cell, base).exists()
    except (InputError, OSError):
        # Free text can be too long to be a name.
        return False


def _series_cell(folder: Path, uid: str | None, base: Path) -> str:
    cell = _path_cell(folder, base)
    return f"{cell}#{uid}" if uid else cell


def _path_cell(path: Path | None, base: Path) -> str:
    """Relative where the two could be moved together, which is when they are near each other."""
    if path is None:
        return ""
    if not any(path.is_relative_to(folder) for folder in (base, *base.parents[:2]) if folder != folder.parent):
        return path.as_posix()
    relative = Path(os.path.relpath(path, base)).as_posix()
    return relative if relative.startswith("../") else f"./{relative}"
