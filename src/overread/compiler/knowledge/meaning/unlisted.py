"""Headers that the vocabulary does not list as they stand: yes/no columns, and those known by their last word."""

from collections.abc import Set
from dataclasses import replace
from typing import cast

from overread.compiler.knowledge.concepts import kind_of, lexicon, term_within, vocabulary
from overread.compiler.knowledge.meaning.base import Match, Meaning, is_prose, of_concept
from overread.compiler.knowledge.meaning.values import from_values
from overread.compiler.knowledge.options import is_code, known_option, spelled
from overread.compiler.knowledge.words import key, keys, listed, mentioned, readable, words
from overread.compiler.sources.annotations import Field
from overread.compiler.specification import TaskType


def presence(text: str, shown: Match | None, modalities: Set[str]) -> Meaning:
    """A yes/no column. All of its header must be understood, since one word can turn its sense."""
    said, term = words(text), term_within(text, modalities)
    named = term[1] if term and term[0].kind != "region" else range(0)
    by_concept = shown is not None and bool(shown.concept.present) and len(shown.place) >= len(named)
    if by_concept and shown and len(shown.place) == len(named) and of_concept(shown.name, modalities, "").shown_by:
        by_concept = not (term and modalities & set(term[0].modalities)) and bool(term and term[0].modalities)
    place = shown.place if shown and by_concept else named
    rest = [word for n, word in enumerate(said) if n not in place and word not in keys("filler") and not word.isdigit()]
    if keys("negation") & set(rest):
        return Meaning()
    phrase = " ".join(word for word in readable(text).split() if key(word) not in keys("filler") - {"lesion", "of"})
    understood = len(said) <= 6 and all(word in lexicon() for word in rest)
    if shown and by_concept and (understood or len(said) > 6):
        found = of_concept(shown.name, modalities, "")
        return replace(found, subject=phrase if rest and understood else shown.concept.present, binary=True)
    kind = term[0].kind if term and named else kind_of(text, modalities)
    if kind in ("disease", "finding") and (
        understood or (len(rest) == 1 and len(rest[0]) > 4) or (len(said) > 6 and named)
    ):
        subject = term[0].phrase if term and named and (not rest or len(said) > 6) else phrase
        return Meaning("diagnosis" if kind == "disease" else "finding_presence", subject=subject, binary=True)
    if mentioned(text, listed("seen")) and rest and len(said) <= 6 and not any(map(is_code, phrase.split())):
        return Meaning("finding_presence", subject=phrase, binary=True)
    return _as_feature(phrase, modalities)


def _as_feature(phrase: str, modalities: Set[str]) -> Meaning:
    """A header that is one value of a descriptor, as "cribriform" is of a tumour's architecture."""
    for name, concept in vocabulary().concepts.items():
        own = concept.type == "finding_attribute" and not concept.ordered and len(phrase) > 5
        if own and not of_concept(name, modalities, "").shown_by and (option := known_option(name, phrase)):
            return Meaning(concept.type, subject=f'the feature "{option}"', binary=True)
    return Meaning()


def by_head(text: str, field: Field, modalities: Set[str]) -> Meaning:
    """A header that the vocabulary lacks as a whole, such as "effusion grade", "polyp type" or "rim pattern"."""
    said = [word for word in words(text) if word not in ("code", "final", "text") and not word.isdigit()]
    if is_prose(field):
        kinds = (name for name, heads in listed("prose").items() if mentioned(text, heads))
        return Meaning(cast(TaskType | None, next(kinds, None)), subject="the report")
    if not said:
        return Meaning()
    if len(said) > 5:
        return from_values(field, modalities)
    kind, subject = kind_of(text, modalities), f"the {readable(text)}"
    head = next((name for name, heads in listed("heads").items() if said[-1] in map(key, heads)), None)
    head = head or next(
        (name for name, heads in listed("heads").items() if "of" in said and said[0] in map(key, heads)), None
    )
    graded = all(key(spelled(field, cell)) in keys("severity") for cell in field.counts)
    if graded and (kind in ("disease", "finding") or head == "severity_grading"):
        return Meaning("severity_grading", subject=subject if head else f"the degree of {readable(text)}")
    held = from_values(field, modalities)
    if head == "finding_type" and held.type:
        return held if kind is None or held.concept else replace(held, subject=subject)
    if head in ("severity_grading", "assessment_category", "modality_identification") and held.concept:
        return held
    if head is None and not held.type and (described := _described(text, field, modalities)):
        return Meaning(described, subject=subject)
    needs_finding = head in ("finding_type", "assessment_category") or said[-1] in ("score", "level", "scale")
    if head is None or (needs_finding and kind not in ("disease", "finding") and said[-1] != "rad"):
        return Meaning()
    if head == "anatomy_identification" and held.type != head and kind not in ("disease", "finding"):
        return Meaning()
    return Meaning(
        "diagnosis" if (head, kind) == ("finding_type", "disease") else cast(TaskType, head), subject=subject
    )


def _described(text: str, field: Field, modalities: Set[str]) -> TaskType | None:
    """A finding or an organ and one more word, over a few values in the words of imaging, as in "cyst wall"."""
    term = term_within(text, modalities)
    if not term or term[0].kind == "disease" or len(words(text)) > len(term[1]) + 1 or field.kind != "category":
        return None
    visual = sum(any(word in lexicon() for word in words(cell)) for cell in field.counts)
    if len(field.counts) > 8 or visual < 0.6 * len(field.counts):
        return None
    return "finding_attribute" if term[0].kind == "finding" else "anatomy_attribute"
