"""What a header, or a line of documentation, says that a field records."""

from collections.abc import Set
from dataclasses import replace

from overread.compiler.knowledge.concepts import concepts_by_name, term_within, vocabulary
from overread.compiler.knowledge.meaning.base import FITS, Match, Meaning, header_of, is_prose, of_concept
from overread.compiler.knowledge.meaning.unlisted import by_head, presence
from overread.compiler.knowledge.meaning.values import from_values
from overread.compiler.knowledge.options import fit, is_code, spelled, yes_no
from overread.compiler.knowledge.words import keys, listed, mentioned, readable, spans, words
from overread.compiler.sources.annotations import Field
from overread.compiler.specification import catalogue

# These say who or what gave a label, as in "reader 1 BI-RADS" or "biopsy result". The label may still be visible.
_PROVENANCE = ("verification", "administrative", "device", "treatment")
_TOLD_BY_VALUES = ("pathology_status", "view_identification")


def from_text(text: str, field: Field, modalities: Set[str], basis: str) -> Meaning:
    said = words(text)
    matches = sorted(matches_in(said, field, modalities), key=lambda match: -match.weight)
    shown = next((match for match in matches if match.concept.type), None)
    term = term_within(text, modalities)
    for hidden in (match for match in matches if match.concept.hidden):
        if not _outweighed(hidden, shown, term[1] if term else range(0), field, modalities):
            return Meaning(
                hidden=hidden.concept.hidden, subject=hidden.concept.subject, concept=hidden.name, basis=basis
            )
    if yes_no(field) and not (shown and shown.fit == 1 and _is_scale_of_two(shown, field)):
        return replace(presence(text, shown, modalities), basis=basis)
    headed = by_head(text, field, modalities)
    if shown is None or (headed.known and shown.fit < FITS and not _explains(shown, said, headed)):
        found = replace(headed, basis=basis)
    else:
        found = of_concept(shown.name, modalities, basis + (" and values" if shown.fit >= FITS else ""))
    if found.type and not (shown and shown.fit >= FITS):
        found = _held_against_values(found, from_values(field, modalities))
    # Another modality's name for a descriptor, over other values, is this modality's own descriptor.
    microscopic = set(found.shown_by) <= set(listed("under_microscope"))
    if found.shown_by and not microscopic and shown and shown.concept.values and shown.fit < FITS:
        found = replace(found, shown_by=(), concept=None, subject=f"the {readable(text)}")
    # "Liver contour" describes an organ, where "contour" alone describes a lesion.
    of_organ = term and term[0].kind == "region" and not (shown and set(term[1]) <= set(shown.place))
    if found.type == "finding_attribute" and of_organ and len(said) <= 4 and not mentioned(text, listed("lesions")):
        return replace(found, type="anatomy_attribute", subject=f"the {readable(text)}", shown_by=())
    if found.type == "anatomy_attribute" and mentioned(text, ["lesion"]):
        return replace(found, type="finding_attribute", subject=f"the {readable(text)}")
    return found


def _held_against_values(found: Meaning, held: Meaning) -> Meaning:
    """A column headed "diagnosis" that holds benign and malignant, or "structure" with organs, is what it holds."""
    if held.type == found.type:
        return replace(found, concept=held.concept or found.concept)
    vague = found.type in ("pathology_status", "finding_type", "view_identification")
    corrected = found.type == "diagnosis" and held.concept
    guessed = found.type == "finding_attribute" and not found.concept and held.type != "finding_type"
    return held if held.type and (vague or corrected or guessed) else found


def matches_in(said: tuple[str, ...], field: Field, modalities: Set[str]) -> list[Match]:
    matches, binary = [], bool(yes_no(field))
    telling = [word for word in said if word not in keys("filler") and not word.isdigit()]
    for run, place in spans(said):
        for name in concepts_by_name().get(run, ()):
            concept = vocabulary().concepts[name]
            fits = fit(field, name) if concept.values else 0.0
            if concept.type and (catalogue()[concept.type].responses == ("text",)) != is_prose(field):
                continue
            if concept.ordered and not fits and len(run) <= 4 and _has_words(field):
                continue
            # Codes fit many scales by chance, so they cannot stand in for a telling header.
            suits = bool(modalities & set(concept.modalities))
            if concept.needs_values and (
                fits < FITS
                or not (_has_words(field) or (suits and len(said) == 1 and concept.type == "assessment_category"))
            ):
                continue
            if (
                len(run) <= 3
                and len(telling) > len(place) + 1
                and fits < FITS
                and not (concept.hidden and place[0] == 0)
            ):
                continue
            weight: float = len(run) + 4 * len(place) + 2 * (place[-1] == len(said) - 1)
            weight += (12 if _has_words(field) else 4) * fits + 3 * suits + 6 * (binary and bool(concept.present))
            weight -= 8 * bool(modalities and concept.modalities and not suits) + 3 * concept.needs_values
            matches.append(Match(name, concept, place, fits, weight))
    return matches


def _has_words(field: Field) -> bool:
    return any(not is_code(spelled(field, cell)) or (len(cell) > 1 and not cell[0].isdigit()) for cell in field.counts)


def _outweighed(hidden: Match, shown: Match | None, term: range, field: Field, modalities: Set[str]) -> bool:
    """Whether the word that suggests a hidden field is only part of a visible one's name."""
    inside = set(hidden.place)
    if inside < set(term) or (shown and inside < set(shown.place)):
        return True
    if field.separator and shown and shown.concept.type == "diagnosis":
        return False
    if hidden.fit >= FITS and not (shown and shown.fit >= FITS):
        return False
    if shown and inside == set(shown.place):
        suits = not shown.concept.modalities or bool(modalities & set(shown.concept.modalities))
        return suits and (shown.fit >= FITS or from_values(field, modalities).type == shown.concept.type)
    held = from_values(field, modalities)
    # "Presentation" is a complaint, unless it holds cephalic and breech.
    own = [word for word in words(header_of(field)) if word not in keys("filler")]
    if held.type and held.concept and len(own) <= len(inside):
        names = vocabulary().concepts[held.concept].names
        if any(mentioned(name, own[-1:]) for name in names):
            return True
    if hidden.concept.hidden not in _PROVENANCE:
        return hidden.concept.hidden == "outcome" and held.type == "pathology_status"
    if held.type == "anatomy_identification":
        return hidden.concept.hidden != "device"
    return bool(shown and (shown.fit >= FITS or is_prose(field))) or held.type in _TOLD_BY_VALUES


def _is_scale_of_two(match: Match, field: Field) -> bool:
    """Whether 0 and 1 are the first steps of a named scale, not no and yes."""
    return match.concept.ordered and not match.concept.present and all(cell.isdigit() for cell in field.counts)


def _explains(match: Match, said: tuple[str, ...], headed: Meaning) -> bool:
    """Whether the concept accounts for the header at least as well as its last word does."""
    rest = [word for n, word in enumerate(said) if n not in match.place and word not in keys("filler")]
    return not rest or (match.concept.type == headed.type and len(match.place) + len(rest) > 2 * len(rest))
