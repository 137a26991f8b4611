"""Which columns name the row, the patient, the study and the lesion."""

from collections.abc import Mapping

from overread.compiler.sources.layout import Layout
from overread.compiler.sources.reader import ROLES
from overread.compiler.sources.rows import Column, Rows
from overread.compiler.sources.words import patient_in, says, squeezed
from overread.errors import InputError

_CHOICES = (*ROLES, "mask", "box", "width", "height")


def column_named(rows: Rows, name: str) -> str:
    """The header that the user means, whatever its letter case and spacing."""
    alike = [header for header in rows.columns if squeezed(header) == squeezed(name)]
    header = alike[0] if len(alike) == 1 else name
    rows.require(header)
    return header


def chosen_columns(rows: Rows, columns: Mapping[str, str]) -> dict[str, str | None]:
    for role in sorted(columns.keys() - set(_CHOICES)):
        raise InputError(f'--column has no role "{role}"', fix=f"Choose from: {', '.join(_CHOICES)}.")
    return {role: column_named(rows, name) if name else None for role, name in columns.items()}


def names_things(column: Column) -> bool:
    """Unlike a "Case" column of "case" and "control", or a "Patient" column of 0 and 1."""
    cells, filled = column.given, column.counts.total()
    if not cells or sum(cell.count(" ") for cell in cells) > 2 * len(cells):
        return False
    numbered = all(any(map(str.isdigit, cell)) for cell in cells) and set(cells) != {"0", "1"}
    return numbered or len(cells) > max(filled / 4, 2) or len(cells) == filled


def find_roles(layout: Layout, rows: Rows, chosen: Mapping[str, str | None]) -> Layout:
    masks = {masks.name for masks in layout.masks}

    def first(*keys: str) -> str | None:
        named = (name for key in keys for name in rows.columns if says(name, "headers", key) and name not in masks)
        return next((name for name in named if names_things(rows[name])), None)

    def unique(name: str | None) -> bool:
        return name is not None and len(rows[name].given) == rows.count

    found = {"patient": first("patient", "case"), "study": first("study"), "lesion": first("lesion"), "id": first("id")}
    found |= {role: chosen[role] for role in found if role in chosen}
    if "id" not in chosen and not unique(found["id"]):
        # An id that repeats names what the rows have in common, such as a study with two views.
        repeating = found["id"]
        if repeating and repeating != layout.image and layout.image and "study" not in chosen:
            found["study"] = found["study"] or repeating
        candidates = (first("case"), found["study"], found["patient"], first("identifier"))
        found["id"] = next(filter(unique, candidates), None if layout.image else repeating)
    # A lesion's id groups its images, unless it only counts the lesions of each image.
    lesion = found["lesion"] if found["lesion"] and len(rows[found["lesion"]].given) > rows.count / 10 else None
    if lesion and layout.image and len(set(rows.keys([layout.image, lesion]))) > len(rows[layout.image].counts):
        lesion = None
    found["group"] = chosen.get("group", found["patient"] or found["study"] or lesion)
    layout = layout.model_copy(update=found)
    if layout.image and not layout.patient and chosen.keys().isdisjoint(("patient", "group")):
        return _grouped_by_path(layout, rows[layout.image])
    return layout


def _grouped_by_path(layout: Layout, images: Column) -> Layout:
    patients = set(map(patient_in, images.given))
    if "" in patients or not 1 < len(patients) < len(images.given):
        return layout
    note = f'Items are grouped by the patient that each path in "{images.header}" names, such as {min(patients)}.'
    return layout.model_copy(update={"group": None, "group_by_path": True, "notes": (*layout.notes, note)})
