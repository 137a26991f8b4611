from types import SimpleNamespace

import pytest

import overread
from overread.core.audit import Exposure
from overread.core.benchmark import Reference
from overread.reports.audit.benchmark import AuditedCase
from overread.reports.audit.identifiers import identifiers_in_text
from overread.reports.audit.leaks import answer_in_question
from overread.reports.audit.shown import answer_in_shown, mentions
from tests.support.studies import import_studies, lesions, write_nifti

OPTIONS = ("lipoma", "sarcoma")


def case(n, label, text="", column="indication", question=""):
    reference = Reference(id=f"c{n}", source_id=f"STS_{n:03}", group=f"g{n}", task="diagnosis")
    return AuditedCase(reference, Exposure((), question, OPTIONS, label, categorical=True, context={column: text}))


def checks(lipomas, sarcomas):
    told = [*(("lipoma", text) for text in lipomas), *(("sarcoma", text) for text in sarcomas)]
    rows = [case(n, *each) for n, each in enumerate(told)]
    return {finding.check: finding.count for finding in answer_in_shown(SimpleNamespace(rows=rows))}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Biopsy-proven sarcomas.", {"sarcoma": True}),
        ("Known synovial  sarcoma", {"synovial sarcoma": True}),
        ("No sarcoma. Lipoma.", {"sarcoma": False, "lipoma": True}),
        ("R/O sarcoma", {"sarcoma": False}),
        ("No lesion was seen", {"no lesion": True}),
        ("liposarcoma, yes", {}),
        ("HER2+ disease", {"HER2+": True}),
    ],
)
def test_an_option_is_read_as_asserted_or_as_only_raised(text, expected):
    assert mentions(text, (*OPTIONS, "synovial sarcoma", "no lesion", "yes", "HER2+", "HER2-")) == expected


@pytest.mark.parametrize(
    ("lipomas", "sarcomas", "expected"),
    [
        (["pain", "lump"], ["known sarcoma", "pain"], {"shown_names_answer": 1}),
        (["lipoma on biopsy", "lump"], ["known sarcoma", "pain"], {"shown_gives_answer": 2}),
        (["pain", "lump"], ["rule out sarcoma", "lump, ?sarcoma", "sarcoma?", "no sarcoma"], {}),
        (["rule out sarcoma"] * 8, ["rule out sarcoma"] * 8, {}),
        (["sarcoma protocol"] * 8, ["sarcoma protocol"] * 8, {}),
        (["?lipoma"] * 4, ["suspected sarcoma"] * 4, {"shown_gives_answer": 8}),
        (["no sarcoma"] * 8, [""] * 8, {"shown_predicts_answer": 16}),
        (["ward A"] * 8, ["oncology"] * 8, {"shown_predicts_answer": 16}),
        ([f"LDH {150 + n}" for n in range(9)], [f"LDH {400 + n}" for n in range(9)], {"shown_predicts_answer": 18}),
        ([str(40 + 2 * n) for n in range(12)], [str(41 + 2 * n) for n in range(12)], {}),
    ],
)
def test_shown_text_is_flagged_where_it_tells_the_answer(lipomas, sarcomas, expected):
    assert checks(lipomas, sarcomas) == expected


@pytest.mark.parametrize(
    ("question", "flagged"),
    [("What is this {}?", True), ("Rule out sarcoma. What is it?", False), ("Rule out {}. What is it?", True)],
)
def test_a_question_that_raises_an_option_is_flagged_only_if_that_tells(question, flagged):
    rows = [case(n, label, question=question.format(label)) for n, label in enumerate(OPTIONS * 4)]
    assert bool(answer_in_question(SimpleNamespace(rows=rows))) == flagged


@pytest.mark.parametrize(
    ("column", "text", "flagged"),
    [
        ("history", "Seen by Dr Jones", True),
        ("history", "Resected on 12/03/2019", True),
        ("history", "MRN 4471923", True),
        ("history", "as for sts_001", True),
        ("Patient_Name", "Ada Byron", True),
        ("history", "64 y, MR 2019, BP 120/80, mass 3.2 x 1.1 cm, T2N0M0", False),
    ],
)
def test_identifiers_in_shown_text_are_found_and_never_quoted(column, text, flagged):
    findings = identifiers_in_text([case(1, "lipoma", text, column)])
    assert bool(findings) == flagged
    assert text not in str(findings)


def test_the_audit_of_an_import_reads_its_shown_columns(tmp_path):
    rows = []
    for n, label in enumerate(OPTIONS):
        write_nifti(tmp_path / f"{n}.nii", lesions()[:4, :4, :4] + 100 + n)
        rows.append({"id": n, "label": label, "CT": f"{n}.nii", "history": f"{label}, 2020-03-01"})
    found = {finding.check for finding in overread.audit(import_studies(tmp_path, rows, show="history")).findings}
    assert {"shown_gives_answer", "identifiers_in_brief"} <= found
