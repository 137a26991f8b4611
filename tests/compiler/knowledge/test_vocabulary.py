"""The vocabulary agrees with itself, with the catalogue, and with the published schemes."""

import re
from collections import defaultdict
from collections.abc import Iterable

import pytest

from overread.compiler.knowledge.concepts import vocabulary
from overread.compiler.specification import catalogue

CONCEPTS = vocabulary().concepts
TERMS = vocabulary().terms


def squeezed(text: str) -> str:
    return re.sub(r"[\W_]", "", text.lower())


def ambiguous(meanings: Iterable[tuple[str, Iterable[str]]]) -> dict[str, set[str]]:
    """The spellings that stand for more than one meaning."""
    found = defaultdict(set)
    for meaning, spellings in meanings:
        for spelling in spellings:
            found[squeezed(spelling)].add(meaning)
    return {spelling: several for spelling, several in found.items() if len(several) > 1}


def test_a_concept_is_either_a_task_or_hidden():
    assert [key for key, concept in CONCEPTS.items() if bool(concept.type) == bool(concept.hidden)] == []


def test_every_task_type_without_a_box_has_a_general_concept():
    general = {concept.type for key, concept in CONCEPTS.items() if key.startswith("general.")}
    assert general == {name for name, entry in catalogue().items() if "box" not in entry.responses}


def test_every_concept_has_names_and_the_phrases_that_its_questions_need():
    for key, concept in CONCEPTS.items():
        assert concept.names, key
        assert concept.subject or (concept.present and not concept.values), key
        if concept.present:
            assert catalogue()[concept.type].yes_no_templates, key


def test_a_scale_has_at_least_two_steps():
    assert [key for key, concept in CONCEPTS.items() if concept.ordered and len(concept.values) < 2] == []


def test_restrictions_name_known_modalities():
    used = {modality for entry in (*CONCEPTS.values(), *TERMS) for modality in entry.modalities}
    assert used <= set(vocabulary().modalities)


def test_a_word_reveals_one_modality():
    assert ambiguous((key, modality.names) for key, modality in vocabulary().modalities.items()) == {}


def test_a_spelling_stands_for_one_option_of_its_concept():
    clashes = {
        key: ambiguous((option, (option, *others)) for option, others in concept.values.items())
        for key, concept in CONCEPTS.items()
    }
    assert {key: clash for key, clash in clashes.items() if clash} == {}


def test_a_name_stands_for_one_term():
    assert len({term.phrase for term in TERMS}) == len(TERMS)
    assert ambiguous((term.phrase, (term.phrase, *term.names)) for term in TERMS) == {}


@pytest.mark.parametrize("modality", vocabulary().modalities)
def test_an_abbreviation_stands_for_one_term_in_a_modality(modality):
    usable = [term for term in TERMS if not term.modalities or modality in term.modalities]
    assert ambiguous((term.phrase, term.abbreviations) for term in usable) == {}


@pytest.mark.parametrize(
    ("key", "code", "option"),
    [
        ("ophthalmology.icdr", "0", "no diabetic retinopathy"),
        ("ophthalmology.icdr", "4", "proliferative"),
        ("mammography.density", "c", "heterogeneously dense"),
        ("mammography.density", "4", "extremely dense"),
        ("mammography.bi_rads", "4b", "BI-RADS 4B"),
        ("radiology_musculoskeletal.kellgren", "doubtful", "grade 1"),
        ("general.who_grade", "IV", "grade 4"),
        ("ophthalmology.eye", "od", "right eye"),
    ],
)
def test_standard_codes_have_their_published_meaning(key, code, option):
    assert code in CONCEPTS[key].values[option]
