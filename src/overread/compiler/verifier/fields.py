"""The rules that a field can break whatever task is made of it."""

import re

from overread.compiler.knowledge.meaning import Meaning, header_of
from overread.compiler.knowledge.options import is_code, spelled, yes_no
from overread.compiler.knowledge.words import listed, mentioned
from overread.compiler.sources.annotations import Annotations, Field
from overread.compiler.specification import Rejection, Rule
from overread.errors import some

# More distinct numbers than any scale in use has steps.
MOST_CODES = 16
_QUANTITY = re.compile(r"(?i)\d\s*(?:mm|cm|ml|cc|[uµμ]m)\b")
_KINDS = {"identifier": "It is an identifier.", "path": "It names a file.", "date": "It is a date."}


def field_fault(field: Field, meaning: Meaning, annotations: Annotations) -> Rejection | None:
    """The first rule against using the field as an answer."""
    return next(iter(field_faults(field, meaning, annotations)), None)


def field_faults(field: Field, meaning: Meaning, annotations: Annotations) -> list[Rejection]:
    if field.kind in ("box", "mask") and field.marks != "feature":
        return []
    found: list[tuple[Rule, str | None]] = [
        ("wrong_kind", _no_label(field, meaning, annotations)),
        ("not_visible", _hidden(meaning, field, annotations)),
        ("missing_as_negative", _only_positives(field)),
        ("constant", _constant(field)),
        ("uncalibrated", _measured(field, meaning)),
        ("wrong_kind", _quantity(field)),
        ("opaque_code", _unexplained(field, meaning)),
    ]
    return [Rejection(field=field.name, rule=rule, reason=reason) for rule, reason in found if reason]


def _no_label(field: Field, meaning: Meaning, annotations: Annotations) -> str | None:
    plays = any(name == field.name for role, name in annotations.roles.items() if role != "group")
    if plays or (field.kind in _KINDS and not meaning.hidden):
        return f"{_KINDS.get(field.kind, _KINDS['identifier'])} That is not something to read from an image."
    return None


def _hidden(meaning: Meaning, field: Field, annotations: Annotations) -> str | None:
    if field.name in (annotations.layout.width, annotations.layout.height):
        return f"{listed('hidden')['device']} (the image's size)."
    if meaning.hidden:
        return f"{listed('hidden')[meaning.hidden]} ({meaning.subject or meaning.hidden})."
    if meaning.shown_by:
        return f"It records {meaning.subject}, which shows only in {' or '.join(meaning.shown_by)} images."
    return None


def _only_positives(field: Field) -> str | None:
    missing = field.blanks + sum(field.placeholders.values())
    if field.blanks and set(yes_no(field).values()) == {"yes"}:
        return f"Only positives are marked. The other {missing} entries are empty, and a blank is never a negative."
    return None


def _constant(field: Field) -> str | None:
    if field.kind in _KINDS or len(field.counts) > 1:
        return None
    return f'Every entry with a value has "{next(iter(field.counts))[:60]}".' if field.counts else "It has no values."


def _measured(field: Field, meaning: Meaning) -> str | None:
    header = header_of(field)
    named = (
        field.kind == "number" and not yes_no(field) and mentioned(f"{header} {field.documentation}", listed("units"))
    )
    sized = not meaning.known and mentioned(header, listed("sizes"))
    sized = sized or (field.kind == "number" and len(field.counts) > MOST_CODES and mentioned(header, listed("sizes")))
    banded = field.kind == "category" and 2 * sum(bool(_QUANTITY.search(cell)) for cell in field.counts) > len(
        field.counts
    )
    if named or sized or banded:
        return "It is a physical measurement, and the model is not told the size of a pixel."
    return None


def _quantity(field: Field) -> str | None:
    if field.kind == "number" and (len(field.counts) > MOST_CODES or any("." in cell for cell in field.counts)):
        return "It is a quantity. Classes made from it would rest on thresholds that the data does not state."
    return None


def _unexplained(field: Field, meaning: Meaning) -> str | None:
    coded = field.counts and all(is_code(spelled(field, cell)) for cell in field.counts)
    if coded and not meaning.known and not yes_no(field):
        return f"Its values are codes ({some(sorted(field.counts))}) that no dictionary explains."
    return None
