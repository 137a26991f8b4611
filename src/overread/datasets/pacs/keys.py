"""Which column of the label table names the cases, and which holds the labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from overread.datasets.pacs.export import Study
from overread.datasets.pacs.identifiers import Pairing, folded, pair
from overread.datasets.pacs.kinds import words
from overread.errors import InputError
from overread.tables import Table
from overread.tables.names import listing
from overread.text import fold_name

_KINDS = ("study", "accession", "patient")
_ROLES = ("id", "label")
_CHOOSE_ID = "Name the column of patient ids, accession numbers or study UIDs with --column id=NAME."


@dataclass(frozen=True)
class Key:
    """A column, read as one `kind` of identifier. `matches` holds the folded cells that name each study."""

    column: str
    kind: str
    pairing: Pairing
    matches: Mapping[Study, frozenset[str]]


def columns_for(table: Table, role: str) -> list[str]:
    return list(filter(None, map(table.find, words()["headers"][role])))


def require_roles(table: Table, chosen: Mapping[str, str]) -> None:
    for role, name in chosen.items():
        if role not in _ROLES:
            raise InputError(f'--column has no role "{role}"', fix=f"Choose from: {', '.join(_ROLES)}.")
        table.require(name)


def choose_key(table: Table, studies: Sequence[Study], name: str | None) -> Key:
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


def label_column(table: Table, key: Key, name: str | None) -> str:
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


def _key(table: Table, column: str, kind: str, studies: Sequence[Study]) -> Key:
    ids = {
        each: {"study": {each.uid}, "accession": each.accessions, "patient": {each.patient}}[kind] for each in studies
    }
    pairing = pair({row.text(column) for row in table.rows}, set().union(*ids.values()))
    cells = {each: frozenset(folded(pairing.pairs[i]) for i in own if i in pairing.pairs) for each, own in ids.items()}
    return Key(column, kind, pairing, {study: found for study, found in cells.items() if found})


def _require_agreement(table: Table, keys: Sequence[Key]) -> None:
    owners: dict[str, tuple[Key, set[str]]] = {}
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
