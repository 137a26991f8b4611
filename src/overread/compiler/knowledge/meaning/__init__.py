"""What a field records, read from its header, its documentation and its values."""

import re
from functools import lru_cache

from overread.compiler.knowledge.lookup import kind_of
from overread.compiler.knowledge.meaning.base import FITS, Meaning, header_of, is_prose
from overread.compiler.knowledge.meaning.header import from_text
from overread.compiler.knowledge.meaning.values import from_values
from overread.compiler.knowledge.options import fit, yes_no
from overread.compiler.knowledge.words import plain_words, readable, unclipped
from overread.compiler.sources.annotations import Field

__all__ = ["Meaning", "header_of", "is_prose", "meaning_of"]

_ASIDE = re.compile(r"\([^()]*\)")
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
        said = _ASIDE.sub(" ", field.documentation)
        documented = from_text(_WHERE_SEEN.sub("", said), field, modalities, "its documentation")
        documented = documented if documented.known else from_text(said, field, modalities, "its documentation")
        found = documented if documented.known else found
    if not found.known and not yes_no(field):
        found = from_values(field, modalities)
    if field.marks == "feature":
        subject = found.subject if found.binary else readable(field.name)
        return Meaning("finding_attribute", subject=subject, binary=True, basis="its masks")
    return found


def _borne_out(meaning: Meaning, field: Field) -> bool:
    """Whether an abbreviated header's reading can stand against the documentation."""
    return bool(meaning.hidden) or (meaning.concept is not None and fit(field, meaning.concept) >= FITS)
