"""What a field records, read from its header, its documentation and its values."""

import re
from dataclasses import replace
from functools import lru_cache

from overread.compiler.knowledge.concepts import completed, kind_of
from overread.compiler.knowledge.meaning.base import FITS, Meaning, header_of, is_prose
from overread.compiler.knowledge.meaning.header import from_text
from overread.compiler.knowledge.meaning.values import from_values
from overread.compiler.knowledge.options import fit, yes_no
from overread.compiler.knowledge.words import listed, mentioned, plain_words, readable, unclipped
from overread.compiler.sources.annotations import Field
from overread.compiler.specification import TaskType

__all__ = ["Meaning", "header_of", "is_prose", "meaning_of"]

_ASIDE = re.compile(r"\([^()]*\)")
_LEGEND = re.compile(r"[:;,]\s*\w+\s*=.*|;.*")
_SHOWS = re.compile(r"(?i)(?P<owner>.*) (?:shows|displays|demonstrates) (?P<sign>.+)")
_WHERE_SEEN = re.compile(r"(?i)\s+(?:in|on|of|within) (?:this|the) \w+\W*$")


@lru_cache(maxsize=2048)
def meaning_of(field: Field, modalities: frozenset[str]) -> Meaning:
    """The header decides, then the documentation, then the values alone."""
    header = header_of(field)
    found = from_text(header, field, modalities, "its header")
    # "Diagnosis (proven by PCR)" is a diagnosis.
    if found.hidden in ("verification", "laboratory", "administrative", "treatment") and "(" in header:
        plain = from_text(_ASIDE.sub(" ", header), field, modalities, "its header")
        found = plain if plain.type else found
    if not found.concept and (written_out := from_text(unclipped(header), field, modalities, "its header")).known:
        found = written_out
    if not found.known and field.kind == "number" and kind_of(header, modalities) in ("disease", "finding"):
        # A disease's name over the steps of its own scale.
        graded = from_text(f"{header} grade", field, modalities, "its header")
        found = graded if graded.concept and fit(field, graded.concept) == 1 else found
    clipped = all(len(word) <= 4 for word in plain_words(header))
    if field.documentation and (not found.known or (clipped and not _borne_out(found, field))):
        documented = _from_documentation(field, modalities)
        found = documented if documented.concept or (documented.known and not found.concept) else found
    if not found.known and not yes_no(field):
        found = from_values(field, modalities)
    if not found.known and (name := completed(header)):
        found = from_text(name, field, modalities, f'its header, read as "{name}"')
    if found.type == "anatomy_identification" and modalities == {"dermoscopy"}:
        return replace(found, shown_by=("photograph",))
    if field.marks == "feature":
        subject = found.subject if found.binary else readable(field.name)
        return Meaning("finding_attribute", subject=subject, binary=True, basis="its masks")
    return found


def _from_documentation(field: Field, modalities: frozenset[str]) -> Meaning:
    said, basis = _LEGEND.sub("", _ASIDE.sub(" ", field.documentation)).strip(" ."), "its documentation"
    short = _WHERE_SEEN.sub("", said)
    for text in (short, said, field.documentation):
        if (found := from_text(text, field, modalities, basis)).known:
            return found
    shows = _SHOWS.fullmatch(short)
    if shows and yes_no(field) and not mentioned(short, listed("negation")):
        of_finding = kind_of(shows["owner"], modalities) == "finding"
        kind: TaskType = "finding_attribute" if of_finding else "finding_presence"
        return Meaning(kind, subject=shows["sign"], binary=True, basis=basis)
    return Meaning()


def _borne_out(meaning: Meaning, field: Field) -> bool:
    """Whether an abbreviated header's reading can stand against the documentation."""
    if meaning.hidden and len(header_of(field)) > 2:
        return True
    return meaning.concept is not None and fit(field, meaning.concept) >= FITS
