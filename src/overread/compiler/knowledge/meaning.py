"""What a field records, read from its header, its documentation and its values."""

from collections import Counter
from collections.abc import Set
from dataclasses import dataclass, replace
from typing import cast

from overread.compiler.catalogue import TaskType
from overread.compiler.knowledge.concepts import Concept, Hidden, vocabulary
from overread.compiler.knowledge.lookup import concepts_by_name, kind_of, lexicon, term_within
from overread.compiler.knowledge.options import fit, is_code, known_option, spelled, yes_no
from overread.compiler.knowledge.words import key, keys, listed, mentioned, readable, spans, words
from overread.compiler.sources.annotations import Field

_FITS = 0.75
_TYPE_OF_KIND: dict[str, TaskType] = {
    "disease": "diagnosis",
    "finding": "finding_type",
    "region": "anatomy_identification",
}
# These say who or what gave a label, as in "reader 1 BI-RADS" or "biopsy result". The label may still be visible.
_PROVENANCE = ("verification", "administrative", "device", "treatment")


@dataclass(frozen=True)
class Meaning:
    """A task type, a reason for being hidden, or neither if the field is not understood."""

    type: TaskType | None = None
    hidden: Hidden | None = None
    subject: str = ""
    concept: str | None = None
    binary: bool = False
    shown_by: tuple[str, ...] = ()  # The only modalities that show it, where the data has none of them.
    basis: str = ""

    @property
    def known(self) -> bool:
        return bool(self.type or self.hidden)


@dataclass(frozen=True)
class _Match:
    name: str
    concept: Concept
    place: range
    fit: float
    weight: float


def header_of(field: Field) -> str:
    return field.stem if len(field.columns) > 1 else field.name


def meaning_of(field: Field, modalities: Set[str]) -> Meaning:
    """The header decides, then the documentation, then the values alone."""
    found = _from_text(header_of(field), field, modalities, "its header")
    if not found.known and field.documentation:
        found = _from_text(field.documentation, field, modalities, "its documentation")
    if not found.known and not yes_no(field):
        found = _from_values(field, modalities)
    if field.marks == "feature":
        subject = found.subject if found.binary else readable(field.name)
        return Meaning(
            "finding_attribute", subject=subject, binary=True, basis="its masks, an all-black one meaning no"
        )
    return found


def _from_text(text: str, field: Field, modalities: Set[str], basis: str) -> Meaning:
    said = words(text)
    matches = sorted(_matches(said, field, modalities), key=lambda match: -match.weight)
    shown = next((match for match in matches if match.concept.type), None)
    term = term_within(text, modalities)
    for hidden in (match for match in matches if match.concept.hidden):
        if not _outweighed(hidden, shown, term[1] if term else range(0), field, modalities):
            return Meaning(
                hidden=hidden.concept.hidden, subject=hidden.concept.subject, concept=hidden.name, basis=basis
            )
    if yes_no(field) and not (shown and shown.fit == 1 and _is_scale_of_two(shown, field)):
        return replace(_presence(text, shown, modalities), basis=basis)
    headed = _by_head(text, field, modalities)
    if shown is None or (headed.known and shown.fit < _FITS and not _explains(shown, said, headed)):
        return replace(headed, basis=basis)
    # A column headed "diagnosis" that holds benign and malignant, or "finding" that holds diseases, is what it holds.
    if shown.fit < _FITS and shown.concept.type in (
        "diagnosis",
        "pathology_status",
        "finding_type",
        "view_identification",
    ):
        held = _from_values(field, modalities)
        if held.type and held.type != shown.concept.type and (held.concept or shown.concept.type != "diagnosis"):
            return held
    return _of_concept(shown.name, modalities, basis + (" and values" if shown.fit >= _FITS else ""))


def _matches(said: tuple[str, ...], field: Field, modalities: Set[str]) -> list[_Match]:
    matches, binary = [], bool(yes_no(field))
    telling = [word for word in said if word not in keys("filler") and not word.isdigit()]
    for run, place in spans(said):
        for name in concepts_by_name().get(run, ()):
            concept = vocabulary().concepts[name]
            fits = fit(field, name) if concept.values else 0.0
            # Codes fit many scales by chance, so they cannot stand in for a telling header.
            if concept.needs_values and (fits < _FITS or not _has_words(field)):
                continue
            if (
                len(run) <= 3
                and len(telling) > len(place) + 1
                and fits < _FITS
                and not (concept.hidden and place[0] == 0)
            ):
                continue
            suits = bool(modalities & set(concept.modalities))
            weight = len(run) + 4 * len(place) + 2 * (place[-1] == len(said) - 1)
            weight += (12 if _has_words(field) else 4) * fits + 3 * suits + 6 * (binary and bool(concept.present))
            weight -= 8 * bool(modalities and concept.modalities and not suits) + 3 * concept.needs_values
            matches.append(_Match(name, concept, place, fits, weight))
    return matches


def _has_words(field: Field) -> bool:
    return any(not is_code(spelled(field, cell)) or len(cell) > 1 and not cell[0].isdigit() for cell in field.counts)


def _outweighed(hidden: _Match, shown: _Match | None, term: range, field: Field, modalities: Set[str]) -> bool:
    """Whether the word that suggests a hidden field is only part of a visible one's name."""
    inside = set(hidden.place)
    if inside < set(term) or (shown and inside < set(shown.place)):
        return True
    if hidden.fit >= _FITS and not (shown and shown.fit >= _FITS):
        return False
    if shown and inside == set(shown.place):
        suits = not shown.concept.modalities or bool(modalities & set(shown.concept.modalities))
        return suits and (shown.fit >= _FITS or _from_values(field, modalities).type == shown.concept.type)
    if hidden.concept.hidden not in _PROVENANCE:
        return False
    return bool(shown and shown.fit >= _FITS) or _from_values(field, modalities).type == "pathology_status"


def _is_scale_of_two(match: _Match, field: Field) -> bool:
    """Whether 0 and 1 are the first steps of a named scale, not no and yes."""
    return match.concept.ordered and not match.concept.present and all(cell.isdigit() for cell in field.counts)


def _explains(match: _Match, said: tuple[str, ...], headed: Meaning) -> bool:
    """Whether the concept accounts for the header at least as well as its last word does."""
    rest = [word for n, word in enumerate(said) if n not in match.place and word not in keys("filler")]
    return not rest or (match.concept.type == headed.type and len(match.place) + len(rest) > 2 * len(rest))


def _of_concept(name: str, modalities: Set[str], basis: str) -> Meaning:
    concept = vocabulary().concepts[name]
    foreign = modalities and concept.modalities and not modalities & set(concept.modalities)
    subject = concept.subject or concept.present
    return Meaning(
        concept.type, concept.hidden, subject, name, shown_by=concept.modalities if foreign else (), basis=basis
    )


def _presence(text: str, shown: _Match | None, modalities: Set[str]) -> Meaning:
    """A yes/no column. All of its header must be understood, since one word can turn its sense."""
    said, term = words(text), term_within(text, modalities)
    named = term[1] if term and term[0].kind != "region" else range(0)
    by_concept = shown is not None and bool(shown.concept.present) and len(shown.place) >= len(named)
    if by_concept and shown and len(shown.place) == len(named) and _of_concept(shown.name, modalities, "").shown_by:
        by_concept = not (term and modalities & set(term[0].modalities)) and bool(term and term[0].modalities)
    place = shown.place if shown and by_concept else named
    rest = [word for n, word in enumerate(said) if n not in place and word not in keys("filler") and not word.isdigit()]
    if keys("negation") & set(rest):
        return Meaning()
    phrase = " ".join(word for word in readable(text).split() if key(word) not in keys("filler") - {"lesion", "of"})
    understood = len(said) <= 6 and all(word in lexicon() for word in rest)
    if shown and by_concept and (understood or len(said) > 6):
        found = _of_concept(shown.name, modalities, "")
        return replace(found, subject=phrase if rest and understood else shown.concept.present, binary=True)
    kind = term[0].kind if term and named else kind_of(text, modalities)
    if kind in ("disease", "finding") and (understood or len(rest) <= 1 or len(said) > 6 and named):
        subject = term[0].phrase if term and named and (not rest or len(said) > 6) else phrase
        return Meaning("diagnosis" if kind == "disease" else "finding_presence", subject=subject, binary=True)
    if mentioned(text, listed("seen")) and rest and len(said) <= 6 and not any(map(is_code, phrase.split())):
        return Meaning("finding_presence", subject=phrase, binary=True)
    return Meaning()


def _by_head(text: str, field: Field, modalities: Set[str]) -> Meaning:
    """A header that the vocabulary lacks as a whole, such as "effusion grade", "polyp type" or "rim pattern"."""
    said = [word for word in words(text) if word not in ("code", "final", "text") and not word.isdigit()]
    if not said or len(said) > 5:
        return Meaning()
    kind, subject = kind_of(text, modalities), f"the {readable(text)}"
    head = next((name for name, heads in listed("heads").items() if said[-1] in map(key, heads)), None)
    head = head or next(
        (name for name, heads in listed("heads").items() if "of" in said and said[0] in map(key, heads)), None
    )
    graded = all(key(spelled(field, cell)) in keys("severity") for cell in field.counts)
    if graded and (kind in ("disease", "finding") or head == "severity_grading"):
        return Meaning("severity_grading", subject=subject if head else f"the degree of {readable(text)}")
    held = _from_values(field, modalities)
    if head == "finding_type" and held.type:
        return held if len(said) == 1 or held.concept else replace(held, subject=subject)
    if head in ("severity_grading", "assessment_category") and held.concept:
        return held
    needs_finding = head in ("finding_type", "assessment_category") or said[-1] in ("score", "level", "scale")
    if head is None or (needs_finding and kind not in ("disease", "finding") and said[-1] != "rad"):
        return Meaning()
    if head == "anatomy_identification" and held.type != head and kind not in ("disease", "finding"):
        return Meaning()
    return Meaning(
        "diagnosis" if (head, kind) == ("finding_type", "disease") else cast(TaskType, head), subject=subject
    )


def _from_values(field: Field, modalities: Set[str]) -> Meaning:
    """The values tell by themselves only if they are words of one concept, or mostly diseases, findings or regions."""
    parts = Counter[str]()
    for cell, count in list(field.counts.items())[:200]:
        parts.update({spelled(field, part): count for part in field.parts(cell)})
    common = keys("severity") | keys("yes") | keys("no") | keys("sides") | keys("normal") | keys("undecided")
    telling = [part for part in parts if key(part) not in common and len(part) > 1 and not part[0].isdigit()]
    if not telling or field.kind != "category":
        return Meaning()
    kinds = Counter[str | None]()
    for part in telling:
        kinds[kind_of(part, modalities)] += parts[part]
    fitting = [
        (fit(field, name), bool(modalities & set(concept.modalities)), -len(concept.values), name)
        for name, concept in vocabulary().concepts.items()
        if concept.values
        and not _of_concept(name, modalities, "").shown_by
        and len({known_option(name, part) for part in telling} - {None}) >= min(2, len(telling) + (len(telling[0]) < 5))
    ]
    if fitting and max(fitting)[0] >= 0.9:
        return _of_concept(max(fitting)[-1], modalities, "its values")
    named = {kind: count for kind, count in kinds.items() if kind}
    if sum(named.values()) < 0.6 * kinds.total():
        return Meaning()
    kind = max(named, key=lambda kind: named[kind])
    subject = {"disease": "the diagnosis", "finding": "the type of finding", "region": "the anatomical site"}[kind]
    return Meaning(_TYPE_OF_KIND[kind], subject=subject, basis="its values")
