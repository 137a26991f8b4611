from pathlib import Path

import pytest

from overread.errors import InputError
from overread.sources import Columns, find_patient, usual_headers
from overread.tables import Table

IDS = ["1041", "1041", "2207", "2207", "3310", "3310"]


def columns_of(cells, chosen=None, **options):
    rows = [("", None, dict(zip(cells, row, strict=True))) for row in zip(*cells.values(), strict=True)]
    return Columns(Table(Path("t.csv"), cells, rows), ("id", "image", "patient"), chosen, **options)


@pytest.mark.parametrize(
    "header",
    [
        "MRN",
        "mrn_number",
        "Participant ID",
        "participant",
        "subject",
        "Subject #",
        "SUBJID",
        "USUBJID",
        "PATIENTID",
        "Patient No.",
        "Patient's ID",
        "pt_id",
        "Pt",
        "Medical Record Number",
        "Medical Record No.",
        "anon_patient_id",
        "De-identified Patient ID",
        "empi_anon",
        "bcr_patient_barcode",
        "NHS number",
        "Patient Name",
    ],
)
def test_headers_that_name_the_patient(header):
    assert find_patient({header: IDS}, Path()) == header


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("Patient Age", IDS),
        ("number of patients", IDS),
        ("Issuer of Patient ID", IDS),
        ("subject", ["Anatomy", "Pathology", "Surgery"]),
        ("subject_name", ["Anatomy", "Pathology", "Surgery"]),
        ("Patient", ["yes", "no", "no"]),
        ("MRN", ["REDACTED", "REDACTED", ""]),
        ("pt", ["1", "2", "4"]),
        ("PT", ["12.5", "13.1", "11.9"]),
        ("PT", ["p01/pet.nii.gz", "p02/pet.nii.gz"]),
        ("participant", ["sub-01/anat", "sub-02/anat"]),
    ],
)
def test_headers_that_only_look_so(header, cells):
    assert find_patient({header: cells}, Path()) is None


def test_rivals_that_group_differently_need_a_choice():
    cells = {"MRN": IDS, "Participant ID": list("123456")}
    with pytest.raises(InputError, match="--column patient=NAME"):
        columns_of(cells)
    assert columns_of(cells, {"patient": "mrn"})["patient"] == "MRN"


def test_rivals_that_agree_or_say_less_are_no_question():
    assert columns_of({"pid": ["a", "", "b", "b", "c", "c"], "MRN": IDS})["patient"] == "MRN"
    assert columns_of({"Patient Name": ["Li", "Li", "Li", "Li", "Ng", "Wu"], "MRN": IDS})["patient"] == "MRN"


def test_a_documented_header_is_taken_over_a_rival_with_a_warning(caplog):
    assert columns_of({"MRN": IDS, "patient": list("aaabbb")})["patient"] == "patient"
    assert '"MRN" would group the rows differently' in caplog.text


def test_a_group_stands_in_unless_it_differs_from_the_patient():
    headers = {"patient": [*usual_headers("patient"), "group"]}
    assert columns_of({"group": list("aabbcc"), "MRN": IDS}, headers=headers)["patient"] == "group"
    assert columns_of({"group": ["drug"] * 4 + ["placebo"] * 2, "MRN": IDS}, headers=headers)["patient"] == "MRN"


def test_a_case_is_the_group_only_where_it_joins_images():
    assert columns_of({"image": list("abcdef"), "case_id": IDS})["patient"] == "case_id"
    assert columns_of({"image": list("aabbcc"), "case_id": list("123456")})["patient"] is None


def test_a_patient_has_one_spelling_and_a_placeholder_is_nobody():
    columns = columns_of({"MRN": ["ab1", "AB1", "7", "7.0", "NA", "unknown"]})
    assert [columns.patient(row) for row in columns.table.rows] == ["ab1", "ab1", "7", "7", "", ""]
