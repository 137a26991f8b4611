"""Giving each study its row of the label table, or none."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from overread.datasets.importer import ColumnRoles, ImportOptions, LabelTable, RoiPattern, SheetName, other_cells
from overread.datasets.pacs.export import DraftNotes, ExportedStudy, words
from overread.errors import InputError
from overread.imaging.dicom.stack import listed
from overread.tables import Row, Table, open_table
from overread.tables.cells import listing
from overread.text import fold_name


@dataclass
class Pairing:
    """Each maps an id in the export to the table's id. `ambiguous` lists the ids that could be confused."""

    pairs: dict[str, str] = field(default_factory=dict)
    by_number: dict[str, str] = field(default_factory=dict)
    ambiguous: list[tuple[list[str], list[str]]] = field(default_factory=list)


def folded(identifier: str) -> str:
    return "".join(identifier.split()).casefold()


def as_number(identifier: str) -> str:
    """What is left of an id that a spreadsheet or pandas took for a number."""
    digits = re.fullmatch(r"0*(\d+?)(?:\.0)?", folded(identifier))
    return digits[1] if digits else folded(identifier)


def pair(typed: Collection[str], stored: Collection[str]) -> Pairing:
    """A looser comparison counts only where it leaves a single id on each side."""
    pairing, rivals = Pairing(), _grouped(typed, as_number)
    for number, group in _grouped(stored, as_number).items():
        if not (candidates := rivals.get(number)):
            continue
        spellings, found = _grouped(candidates, folded), {}
        for key, alike in _grouped(group, folded).items():
            if len(alike) == 1 and key in spellings:
                found[alike[0]] = spellings[key][0]
            else:
                found |= {each: each for each in alike if each in candidates}
        if not found and len(group) == len(spellings) == 1:
            found[group[0]] = pairing.by_number[group[0]] = candidates[0]
        if len(found) < max(len(group), len(spellings)):
            pairing.ambiguous.append((candidates, group))
        pairing.pairs |= found
    return pairing


def _grouped(identifiers: Iterable[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for identifier in sorted(set(identifiers) - {""}):
        groups[key(identifier)].append(identifier)
    return groups


_KINDS = ("study", "accession", "patient")
_ROLES = ("id", "label")
_CHOOSE_ID = "Name the column of patient ids, accession numbers or study UIDs with --column id=NAME."


@dataclass(frozen=True)
class IdColumn:
    """A column, read as one `kind` of identifier. `matches` holds the folded cells that name each study."""

    column: str
    kind: str
    pairing: Pairing
    matches: Mapping[ExportedStudy, frozenset[str]]


def columns_for(table: Table, role: str) -> list[str]:
    return list(filter(None, map(table.find, words()["headers"][role])))


def require_roles(table: Table, chosen: Mapping[str, str]) -> None:
    for role, name in chosen.items():
        if role not in _ROLES:
            raise InputError(f'--column has no role "{role}"', fix=f"Choose from: {', '.join(_ROLES)}.")
        table.require(name)


def choose_key(table: Table, studies: Sequence[ExportedStudy], name: str | None) -> IdColumn:
    """The most specific usual column that matches anything. Two that pair differently are an error."""
    tiers = [[(column, kind) for column in columns_for(table, kind)] for kind in _KINDS]
    unspecific = columns_for(table, "unspecific")
    if name:
        unspecific = [table.require(name)]
        tiers = [[option for option in tier if option[0] in unspecific] for tier in tiers]
    if not (name and any(tiers)):
        tiers.append([(column, kind) for column in unspecific for kind in reversed(_KINDS)])
    for tier in tiers:
        keys = [_key(table, column, kind, studies) for column, kind in tier]
        if keys := [key for key in keys if key.matches or key.pairing.ambiguous]:
            _require_agreement(table, keys)
            return max(keys, key=lambda key: len(key.matches))
    tried = list(dict.fromkeys(column for tier in tiers for column, _ in tier))
    if not tried:
        cause = f"has no column that is known to name the cases; the columns are {listing(table.columns)}"
        raise InputError(cause, file=table.path, fix=_CHOOSE_ID)
    cells = listing([cell for row in table.rows if (cell := row.text(tried[0]))], limit=3) or "nothing"
    patients = listing(sorted({study.patient for study in studies}), limit=3)
    cause = f"no id in {listing(tried)} is in the export: the table has {cells}, and the patients are {patients}"
    raise InputError(cause, file=table.path, fix=_CHOOSE_ID)


def label_column(table: Table, key: IdColumn, name: str | None) -> str:
    if column := table.require(name) if name else table.find("label"):
        if column == key.column:
            raise InputError(f'column "{column}" cannot be both the id and the label', file=table.path)
        return column
    identifying = {key.column, *(each for role in (*_KINDS, "unspecific") for each in columns_for(table, role))}
    others = [each for each in table.columns if each not in identifying and any(row.text(each) for row in table.rows)]
    usual = [each for each in others if fold_name(each) in map(fold_name, words()["headers"]["label"])]
    if len(candidates := usual or others) == 1:
        return candidates[0]
    cause = f"the label could be any of {listing(candidates)}" if candidates else "has no column of labels"
    raise InputError(cause, file=table.path, fix="Name it with --column label=NAME.")


def _key(table: Table, column: str, kind: str, studies: Sequence[ExportedStudy]) -> IdColumn:
    ids = {
        each: {"study": {each.uid}, "accession": each.accessions, "patient": {each.patient}}[kind] for each in studies
    }
    pairing = pair({row.text(column) for row in table.rows}, set().union(*ids.values()))
    cells = {each: frozenset(folded(pairing.pairs[i]) for i in own if i in pairing.pairs) for each, own in ids.items()}
    return IdColumn(column, kind, pairing, {study: found for study, found in cells.items() if found})


def _require_agreement(table: Table, keys: Sequence[IdColumn]) -> None:
    owners: dict[str, tuple[IdColumn, set[str]]] = {}
    for key in keys:
        patients: dict[str, set[str]] = {}
        for study, cells in key.matches.items():
            for cell in cells:
                patients.setdefault(cell, set()).add(study.patient)
        for row in table.rows:
            if not (named := patients.get(folded(row.text(key.column)))):
                continue
            first, expected = owners.setdefault(row.place, (key, named))
            if named != expected:
                readings = f'"{first.column}" as {first.kind} id and "{key.column}" as {key.kind} id'
                fix = "Choose with --column id=NAME, or call the column PatientID, AccessionNumber or StudyInstanceUID."
                raise row.error(f"{readings} name different patients", fix=fix)


@dataclass(frozen=True)
class StudyLabel:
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
    studies: Sequence[ExportedStudy], table: Table, columns: Mapping[str, str], findings: DraftNotes
) -> dict[ExportedStudy, StudyLabel]:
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
            labels[study] = StudyLabel(own[0].text(column), _agreed_cells(study, own, others, findings), own[0].place)
        elif any(series.is_image for series in study.series):
            reason = "has a blank label" if cells else f'has no label: no "{key.column}" in the table matches it'
            findings.leave_out(study.patient, str(study), study.folder, doubt or reason, review=bool(doubt))
    for cell, (row, *_) in rows.items():
        if cell not in patients:
            findings.leave_out(row.text(key.column), f"label, {row.place}", table.path, "has no images in the export")
    return labels


def _rows_by_id(table: Table, id_column: str, column: str, findings: DraftNotes) -> dict[str, list[Row]]:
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


def _contradiction(study: ExportedStudy, rows: Sequence[Row], column: str, patient_columns: Sequence[str]) -> str:
    if conflict := _conflict(rows, column):
        return f"its accession numbers have different labels: {conflict}"
    for row in rows:
        stated = [cell for name in patient_columns if (cell := row.text(name))]
        if stated and study.patient and as_number(study.patient) not in map(as_number, stated):
            return f"{row.place} of the table gives it to patient {listing(stated)} (--column id=NAME skips this check)"
    return ""


def _agreed_cells(
    study: ExportedStudy, rows: Sequence[Row], columns: Sequence[str], findings: DraftNotes
) -> dict[str, str]:
    every = [other_cells(row, columns) for row in rows]
    values = {name: {cells[name] for cells in every if name in cells} for name in columns}
    if differing := [name for name in columns if len(values[name]) > 1]:
        places = listed(row.place for row in rows)
        findings.review(study.patient, f"{places} of the table differ in {listing(differing)}, left blank here.")
    return {name: found.pop() if len(found) == 1 else "" for name, found in values.items()}


def _report_pairing(key: IdColumn, table: Path, findings: DraftNotes) -> None:
    if pairs := [f'"{typed}" with "{stored}"' for stored, typed in key.pairing.by_number.items()]:
        findings.review(table.name, f"ids were paired as numbers, without their leading zeros: {listed(pairs)}.")
    for typed, stored in key.pairing.ambiguous:
        note = f"{listing(typed)} in the table and {listing(stored)} in the export could be confused"
        findings.review(table.name, f"{note}; only ids that are written alike are paired.")
