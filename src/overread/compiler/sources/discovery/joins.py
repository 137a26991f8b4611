"""Which sheet is the table, and on which columns further tables join it."""

from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

from overread.compiler.sources.discovery.dictionary import Dictionary, descriptions
from overread.compiler.sources.discovery.units import data_rows
from overread.compiler.sources.layout import Join, Layout
from overread.compiler.sources.rows import Rows, joined, pairs
from overread.compiler.sources.words import loose, says, squeezed
from overread.errors import InputError, some
from overread.tables import sheet_names

_NAMING = ("image", "study", "lesion", "id", "case", "patient", "identifier")
_MOST_CANDIDATES = 6


def open_workbook(layout: Layout, sheet: str | None) -> tuple[Layout, Rows, Dictionary | None]:
    """The table with the workbook's further sheets joined to it, and the sheet that describes its columns."""
    path = Path(layout.table)
    names = sheet_names(path)
    if not names:
        rows = data_rows(path, sheet)
        return layout.model_copy(update={"units_row": rows.units_row}), rows, None
    if sheet is not None:
        sheet = next((name for name in names if name != sheet and squeezed(name) == squeezed(sheet)), sheet)
    sheets, notes, failure = {}, [], None
    for name in dict.fromkeys([sheet or names[0], *names]):
        try:
            sheets[name] = data_rows(path, name)
        except InputError as error:
            if name == sheet:
                raise
            failure = failure or error
            notes.append(f'Sheet "{name}" is not read: {error.cause}.')
    if failure and not sheets:
        raise failure
    describing = {
        name
        for name, rows in sheets.items()
        if any(descriptions(rows, list(other.columns), strict=True) for other in sheets.values() if other is not rows)
    }
    data = [name for name in sheets if name not in describing] or list(sheets)
    # A cover sheet has one column, or a few lines.
    longest = max(sheets[name].count for name in data)
    full = (name for name in data if len(sheets[name].columns) > 1 and sheets[name].count * 10 >= longest)
    main = sheet or next(full, data[0])
    layout, rows = layout.model_copy(update={"sheet": main, "units_row": sheets[main].units_row}), sheets[main]
    for name in (name for name in data if name != main):
        try:
            if sheets[name].columns.keys() == sheets[main].columns.keys():
                raise InputError(f'it has the same columns as "{main}"; to use both, put their rows on one sheet')
            layout, rows = add_table(layout, rows, sheets[name], name)
        except InputError as error:
            notes.append(f'Sheet "{name}" is not read: {error.cause}.')
    found = [
        Dictionary(path, name, descriptions(sheets[name], list(rows.columns))) for name in sorted(describing - {main})
    ]
    described = max(found, key=lambda dictionary: len(dictionary.texts), default=None)
    return layout.model_copy(update={"notes": (*layout.notes, *notes)}), rows, described


def add_table(layout: Layout, left: Rows, right: Rows, sheet: str | None) -> tuple[Layout, Rows]:
    keys = _keys(left, right)
    paired = [(ours, theirs) for ours, theirs in pairs(left, right, keys) if theirs is not None]
    repeated, renamed = [], {}
    for header in (header for header in right.columns if header in left.columns and header not in keys.values()):
        ours, theirs = left[header].cells, right[header].cells
        if all(ours[a] == theirs[b] or loose(theirs[b]) in ("", loose(ours[a])) for a, b in paired):
            repeated.append(header)
        else:
            renamed[header] = f"{header} ({sheet if right.file == left.file else right.file.stem})"
    join = Join(
        table=str(right.file),
        sheet=sheet,
        units_row=right.units_row,
        keys=keys,
        repeated=tuple(repeated),
        renamed=renamed,
    )
    return layout.model_copy(update={"joins": (*layout.joins, join)}), joined(left, right, join)


def _keys(left: Rows, right: Rows) -> dict[str, str]:
    """The key that tells most rows apart, and names a single row on at least one side."""
    candidates = sorted(_candidates(left, right), reverse=True)[:_MOST_CANDIDATES]
    refusal = None
    for size in (1, 2, 3):
        for chosen in combinations(candidates, size):
            keys = {ours: theirs for *_, ours, theirs in chosen}
            if len(set(keys.values())) < size or not any(naming for naming, *_ in chosen):
                continue
            try:
                if any(theirs is not None for _, theirs in pairs(left, right, keys)):
                    return keys
            except InputError as error:
                refusal = refusal or error
    cause = f"none of its columns ({some(list(right.columns))}) names the rows of {left.file.name}"
    raise refusal or InputError(cause, file=right.file, fix="Give the column that links them one header in both.")


def _candidates(left: Rows, right: Rows) -> Iterator[tuple[int, int, bool, str, str]]:
    values = [{name: set(rows.keys([name])) - {None} for name in rows.columns} for rows in (left, right)]
    for ours, known in values[0].items():
        for theirs, offered in values[1].items():
            shared = known & offered
            if not shared:
                continue
            alike, roles = squeezed(ours) == squeezed(theirs), (_role(ours), _role(theirs))
            most = len(shared) >= min(len(known), len(offered)) / 2
            # Any two columns that count from 1 share their values, so numbers need their headers to agree.
            coded = most and len(shared) > 2 and all(key and _is_code(key[0]) for key in shared)
            same = roles[0] == roles[1] and roles[0] not in ("", "identifier")
            if alike or coded or (same and most):
                unique = len(known) == left.count or len(offered) == right.count
                naming = 2 if coded or any(roles) else int(alike and most and unique and len(shared) > 2)
                # A bare "id" on both sides may number each table's own rows.
                yield naming - (roles == ("id", "id") and not coded), len(shared), alike, ours, theirs


def _role(header: str) -> str:
    if squeezed(header) in ("index", "unnamed0"):
        return ""
    role = next((role for role in _NAMING if says(header, "headers", role)), "")
    return "patient" if role == "case" else role


def _is_code(value: str) -> bool:
    return len(value) > 2 and any(map(str.isdigit, value)) and any(map(str.isalpha, value))
