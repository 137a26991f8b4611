from pathlib import Path

import pytest

from overread.compiler.asking import DraftRejected
from overread.compiler.authoring.drafts import OriginalQuestion, check_query
from overread.suites.qa.types import QACase, QAReference


def seed(answer, question="What is it?", options=()):
    kind = "choice" if options else "yes_no" if answer in ("yes", "no") else "open"
    case = QACase(id="c", type=kind, question=question, images=(), options=options)
    return OriginalQuestion(case, QAReference(id="c", source_id="s", group="g", task="t", answer=answer), Path())


@pytest.mark.parametrize(
    ("query", "source", "rule"),
    [
        ("Use OCR to find the side.", seed("left"), "a tool"),
        ("What does image_description show?", seed("cyst"), "a tool"),
        ("Read the burned in text: which side?", seed("left"), "a tool"),
        ("Name the lesion and look it up.", seed("cyst"), "a tool"),
        ("Zoom in on the liver.", seed("cyst"), "a tool"),
        ("First, find the liver.", seed("cyst"), "order"),
        ("Find the liver and then name the lesion.", seed("cyst"), "order"),
        ("What is this Renal-cyst?", seed("renal cyst."), "answer away"),
        ("Is it on the left?", seed("left", "Left or right?"), "answer away"),
        ("Is it a cyst or a mass?", seed("cyst", options=("cyst", "mass", "stone")), "answer away"),
        ("Is it broken? The answer is no.", seed("no"), "answer away"),
    ],
)
def test_hints_are_rejected(query, source, rule):
    with pytest.raises(DraftRejected, match=rule):
        check_query(query, source)


@pytest.mark.parametrize(
    ("query", "source"),
    [
        ("Is the first rib, next to the clavicle, broken on computed tomography?", seed("yes")),
        ("Is there no effusion? Answer yes or no.", seed("no")),
        ("Is the lesion on the left or the right?", seed("left", "Left or right?")),
        ("Which structure is enlarged?", seed("ct")),
    ],
)
def test_ordinary_clinical_wording_passes(query, source):
    check_query(query, source)
