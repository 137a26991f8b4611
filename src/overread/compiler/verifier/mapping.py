"""The rules on how a task turns cells into options."""

import re
from collections.abc import Iterator, Set

from overread.compiler.knowledge.concepts import vocabulary
from overread.compiler.knowledge.lookup import term_named
from overread.compiler.knowledge.meaning import Meaning
from overread.compiler.knowledge.options import head_of, is_code, known_option, options_of, spelled, yes_no
from overread.compiler.knowledge.words import joined, key, keys, words
from overread.compiler.sources.annotations import Field
from overread.compiler.specification import Rule, Task
from overread.errors import some

Fault = tuple[Rule, str]

_CONCLUSIONS = ("diagnosis", "pathology_status")
_DESCRIPTORS = ("finding_attribute", "anatomy_attribute", "assessment_category", "anatomy_identification")


def mapping_faults(task: Task, field: Field, meaning: Meaning, modalities: Set[str]) -> Iterator[Fault]:
    values = task.evidence.values
    missing = {key(cell) for cell in field.placeholders}
    if blanks := [f'"{cell}"' for cell in values if not cell.strip() or key(cell) in missing]:
        yield "missing_as_negative", f"It makes answers of {some(blanks)}, which stand for a missing value."
    if task.type in _CONCLUSIONS and meaning.type in _DESCRIPTORS:
        yield (
            "invented_derivation",
            f"It would infer {task.type} from {meaning.subject}, which the data does not state.",
        )
    derived = options_of(field, meaning.concept, modalities)
    binary = yes_no(field) if task.protocol.response == "yes_no" else {}
    for cell, option in values.items():
        if (
            cell.strip()
            and key(cell) not in missing
            and not _follows(option, cell, field, meaning, binary or derived, modalities)
        ):
            yield "invented_derivation", f'Nothing in the data or its dictionary says that "{cell}" means "{option}".'
            break
    scale = vocabulary().concepts[meaning.concept].values if meaning.concept else {}
    explained = {key(text) for text in (*scale, *field.meanings.values())}
    options = set(values.values()) if task.protocol.response != "yes_no" else set()
    codes = sorted(option for option in options if is_code(option) and key(option) not in explained)
    named = meaning.concept is not None and vocabulary().concepts[meaning.concept].own_codes
    if (
        codes
        and not named
        and (2 * len(codes) >= len(options) or (all(code.isdigit() for code in codes) and len(codes) > 1))
    ):
        yield "opaque_code", f"Its values include codes ({some(codes)}) that no dictionary explains."


def _follows(
    option: str, cell: str, field: Field, meaning: Meaning, derived: dict[str, str], modalities: Set[str]
) -> bool:
    """Whether the option says what the cell says, or less of it."""
    texts = [spelled(field, part) for part in field.parts(cell)]
    allowed = {derived.get(cell), head_of(meaning.concept, cell)}
    if key(option) in {key(text) for text in allowed if text}:
        return True
    if cell in derived and key(option) in ("yes", "no") and derived[cell] in ("yes", "no"):
        return False
    return bool(texts) and all(_restates(option, text, meaning, modalities) for text in texts)


def _restates(option: str, text: str, meaning: Meaning, modalities: Set[str]) -> bool:
    if key(option) == key(text):
        return True
    if meaning.concept and (standard := known_option(meaning.concept, text)):
        # 4A lies within 4 by the scheme itself. 4 and 5 as "suspicious" would be our own grouping.
        parent = re.sub(r"(?<=\d)[a-dA-D]$", "", standard)
        if key(option) in (key(parent), key(text)[:-1] if parent != standard else "") or (
            not text.isdigit() and known_option(meaning.concept, option) == standard
        ):
            return True
    term = term_named(joined(text), modalities)
    if term and term is term_named(joined(option), modalities):
        return True
    said, meant = set(words(text)), set(words(option))
    negated = keys("negation")
    return (
        bool(meant)
        and meant <= said
        and meant & negated == said & negated
        and not is_code(text)
        and not any(word.isdigit() for word in meant)
    )
