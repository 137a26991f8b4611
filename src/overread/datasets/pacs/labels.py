"""Giving each study its row of the label table, or none."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from overread.datasets.importer import other_cells
from overread.datasets.options import ColumnRoles, ImportOptions, LabelTable, RoiPattern, SheetName
from overread.datasets.pacs.export import Study
from overread.datasets.pacs.findings import Findings
from overread.datasets.pacs.identifiers import as_number, folded
from overread.datasets.pacs.keys import Key, choose_key, columns_for, label_column, require_roles
from overread.datasets.pacs.kinds import words
from overread.errors import InputError
from overread.imaging.dicom.stack import listed
from overread.tables import Row, Table, open_table
from overread.tables.names import listing


@dataclass(frozen=True)
class Label:
    """`cells` are the row's other columns, and `place` is where the row is."""

    text: str
    cells: Mapping[str, str]
    place: str


class DicomOptions(ImportOptions):
    """The options of `import dicom`."""

    labels: LabelTable = None
    columns: ColumnRoles = {}
    sheet: SheetName = None
    roi: RoiPattern = None


def open_labels(options: DicomOptions) -> Table:
    if options.labels is None:
        raise InputError("a table of labels is needed", fix="Give it with --labels TABLE.")
    usual = [name for names in words()["headers"].values() for name in names]
    table = open_table(options.labels, sheet=options.sheet, expect=(*options.columns.values(), *usual))
    require_roles(table, options.columns)
    return table


def labels_of(
    studies: Sequence[Study], table: Table, columns: Mapping[str, str], findings: Findings
) -> dict[Study, Label]:
    """The studies that have a label. The others, and the rows that found no study, go into `findings`."""
    key = choose_key(table, studies, columns.get("id"))
    column = label_column(table, key, columns.get("label"))
    rows = _rows_by_id(table, key.column, column, findings)
    _report_pairing(key, table.path, findings)
    patients: dict[str, set[str]] = defaultdict(set)
    for study, cells in key.matches.items():
        for cell in cells:
            patients[cell].add(study.patient)
    others = [name for name in table.columns if name not in (key.column, column)]
    checks = [] if key.kind == "patient" or "id" in columns else columns_for(table, "patient")
    labels = {}
    for study in studies:
        cells = key.matches.get(study, frozenset())
        own = [row for cell in sorted(cells) for row in rows[cell] if row.text(column)]
        doubt = _contradiction(study, own, column, checks)
        if sharing := sorted({patient for cell in cells for patient in patients[cell]} - {study.patient}):
            doubt = f'its "{key.column}" is also that of patient {listed(sharing)}'
        if own and not doubt:
            labels[study] = Label(own[0].text(column), _agreed_cells(study, own, others, findings), own[0].place)
        elif any(series.is_image for series in study.series):
            reason = "has a blank label" if cells else f'has no label: no "{key.column}" in the table matches it'
            findings.leave_out(study.patient, str(study), study.folder, doubt or reason, review=bool(doubt))
    for cell, (row, *_) in rows.items():
        if cell not in patients:
            findings.leave_out(row.text(key.column), f"label, {row.place}", table.path, "has no images in the export")
    return labels


def _rows_by_id(table: Table, id_column: str, column: str, findings: Findings) -> dict[str, list[Row]]:
    rows: dict[str, list[Row]] = defaultdict(list)
    for row in table.rows:
        if cell := folded(row.text(id_column)):
            rows[cell].append(row)
        elif row.text(column):
            findings.leave_out("", f"label, {row.place}", table.path, f'has a blank "{id_column}"')
    for alike in rows.values():
        if conflict := _conflict(alike, column):
            fix = "Keep one row, or add a column of accession numbers if they are different studies."
            cause = f'"{alike[0].text(id_column)}" has conflicting labels: {conflict}'
            raise InputError(cause, file=table.path, fix=fix)
    return rows


def _conflict(rows: Sequence[Row], column: str) -> str:
    labelled = [row for row in rows if row.text(column)]
    if len({" ".join(row.text(column).casefold().split()) for row in labelled}) < 2:
        return ""
    return listed(f'"{row.text(column)}" in {row.place}' for row in labelled)


def _contradiction(study: Study, rows: Sequence[Row], column: str, patient_columns: Sequence[str]) -> str:
    if conflict := _conflict(rows, column):
        return f"its accession numbers have different labels: {conflict}"
    for row in rows:
        stated = [cell for name in patient_columns if (cell := row.text(name))]
        if stated and study.patient and as_number(study.patient) not in map(as_number, stated):
            return f"{row.place} of the table gives it to patient {listing(stated)} (--column id=NAME skips this check)"
    return ""


def _agreed_cells(study: Study, rows: Sequence[Row], columns: Sequence[str], findings: Findings) -> dict[str, str]:
    every = [other_cells(row, columns) for row in rows]
    values = {name: {cells[name] for cells in every if name in cells} for name in columns}
    if differing := [name for name in columns if len(values[name]) > 1]:
        places = listed(row.place for row in rows)
        findings.review(study.patient, f"{places} of the table differ in {listing(differing)}, left blank here.")
    return {name: found.pop() if len(found) == 1 else "" for name, found in values.items()}


def _report_pairing(key: Key, table: Path, findings: Findings) -> None:
    if pairs := [f'"{typed}" with "{stored}"' for stored, typed in key.pairing.by_number.items()]:
        findings.review(table.name, f"ids were paired as numbers, without their leading zeros: {listed(pairs)}.")
    for typed, stored in key.pairing.ambiguous:
        note = f"{listing(typed)} in the table and {listing(stored)} in the export could be confused"
        findings.review(table.name, f"{note}; only ids that are written alike are paired.")
