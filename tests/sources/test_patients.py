"""The same table gives the same patients in every importer and in the compiler."""

import json
import logging
from collections import defaultdict

import numpy as np
import pytest

import overread
from overread.compiler.sources import discover, read
from overread.tables import csv_text, read_table
from tests.support import dicom
from tests.support.benchmarks import references_of, write_image
from tests.support.studies import write_nifti

CASES = ["a", "b", "c", "d"]
PATIENTS = ["1041", "2207", "1041", "2207"]
BY_PATIENT, BY_IMAGE = [["a", "c"], ["b", "d"]], [["a"], ["b"], ["c"], ["d"]]
# These come first in every table, and none of them is the patient.
OTHERS = {
    "Patient Age": ["61", "61", "47", "47"],
    "patient_sex": ["F", "F", "M", "M"],
    "Patient Position": ["HFS", "HFS", "FFS", "FFS"],
    "subject": ["Anatomy", "Anatomy", "Pathology", "Surgery"],
}


def records(cells):
    return [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]


def table(folder, cells):
    (folder / "t.csv").write_text(csv_text(list(cells), zip(*cells.values(), strict=True)), encoding="utf-8")
    return folder / "t.csv"


def pictures(folder, prefix=""):
    return [write_image(folder / f"{prefix}{case}.png", ord(case) + len(prefix)).name for case in CASES]


def volumes(folder):
    for case in CASES:
        write_nifti(
            folder / f"{case}.nii.gz", np.random.default_rng(ord(case)).integers(999, size=(16, 16, 1), dtype=np.int16)
        )
    return [f"{case}.nii.gz" for case in CASES]


def coco_file(folder, cells):
    images = records({"id": [1, 2, 3, 4], "file_name": pictures(folder), **cells})
    boxes = [{"image_id": image["id"], "category_id": 1, "bbox": [4, 4, 20, 20]} for image in images]
    document = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "nodule"}]}
    (folder / "coco.json").write_text(json.dumps(document))
    return folder / "coco.json"


def imported(kind, source, **options):
    overread.import_benchmark(kind, source, out=source.parent / "bench", **options)
    return {name[0]: reference["group"] for name, reference in references_of(source.parent / "bench").items()}


def planned(source, **options):
    return {unit.id[0]: unit.group for unit in read(discover(source, images=source.parent, **options)).units}


def qa(folder, cells, **options):
    own = {"id": CASES, "image": pictures(folder), "question": ["Is it normal?"] * 4, "answer": ["yes", "no"] * 2}
    return imported("qa", table(folder, own | cells), **options)


def studies(folder, cells, **options):
    own = {"id": CASES, "label": ["cyst", "tumour"] * 2, "CT": volumes(folder)}
    return imported("studies", table(folder, own | cells), **options)


def coco(folder, cells, **options):
    return imported("coco", coco_file(folder, cells), **options)


def enhancement_pairs(folder, cells, **options):
    own = {"id": CASES, "input": pictures(folder, "noisy_"), "reference": pictures(folder)}
    return imported("enhancement", table(folder, own | cells), data_range=255, **options)


def enhancement_degraded(folder, cells, **options):
    source = table(folder, {"id": CASES, "image": volumes(folder)} | cells)
    return imported("enhancement", source, degrade="noise:20", data_range=1000, **options)


def compiler_table(folder, cells, **options):
    return planned(table(folder, {"image": pictures(folder), "shape": ["oval", "round"] * 2} | cells), **options)


def compiler_coco(folder, cells, **options):
    return planned(coco_file(folder, cells), **options)


READERS = [qa, studies, coco, enhancement_pairs, enhancement_degraded, compiler_table, compiler_coco]
HEADERS = [
    "MRN",
    "Participant ID",
    "participant_id",
    "subject_id",
    "PatientID",
    "Patient No.",
    "pt_id",
    "Medical Record Number",
]


def partition(group_of):
    members = defaultdict(list)
    for case, group in sorted(group_of.items()):
        members[group].append(case)
    return list(members.values())


@pytest.mark.parametrize("header", HEADERS)
@pytest.mark.parametrize("reader", READERS)
def test_the_patient_is_found_and_named(tmp_path, caplog, reader, header):
    caplog.set_level(logging.INFO, "overread")
    assert partition(reader(tmp_path, OTHERS | {header: PATIENTS})) == BY_PATIENT
    assert f"patient = {header}" in caplog.text
    assert "no patient column" not in caplog.text


@pytest.mark.parametrize("header", HEADERS)
def test_a_dicom_label_table_is_matched_on_the_patient(tmp_path, header):
    for number, patient in enumerate(PATIENTS[:2]):
        own = {"PatientID": patient, "StudyInstanceUID": f"1.2.{number}", "SeriesInstanceUID": f"1.3.{number}"}
        for position, each in enumerate(dicom.slices(dicom.numbered(), **own)):
            dicom.save(each, tmp_path / "export" / patient / f"IM{position}")
    labels = table(tmp_path, OTHERS | {header: PATIENTS, "label": ["cyst", "tumour"] * 2})
    overread.import_benchmark("dicom", tmp_path / "export", labels=labels, out=tmp_path / "draft")
    rows = read_table(tmp_path / "draft/manifest.csv").rows
    assert {row.text("patient"): row.text("label") for row in rows} == {"1041": "cyst", "2207": "tumour"}


@pytest.mark.parametrize("reader", READERS)
def test_a_table_without_a_patient_is_warned_of_with_the_flag_that_names_one(tmp_path, caplog, reader):
    assert partition(reader(tmp_path, OTHERS)) == BY_IMAGE
    [warning] = [record.getMessage() for record in caplog.records if "no patient column" in record.getMessage()]
    assert "grouped by" in warning and "--column patient=NAME" in warning


@pytest.mark.parametrize("reader", READERS)
def test_the_flag_names_a_patient_under_any_header(tmp_path, reader):
    assert partition(reader(tmp_path, {"who": PATIENTS}, columns={"patient": "who"})) == BY_PATIENT


@pytest.mark.parametrize("reader", READERS)
def test_rival_patient_columns_are_a_question(tmp_path, reader):
    cells = {"Participant ID": ["P1", "P1", "P2", "P2"], "MRN": PATIENTS}
    with pytest.raises(overread.InputError, match="could each be the patient"):
        reader(tmp_path, cells)
    assert partition(reader(tmp_path, cells, columns={"patient": "MRN"})) == BY_PATIENT


@pytest.mark.parametrize(
    "header", ["mrn_hash", "MRN (hashed)", "patient_id_hash", "anon_pid", "(0010,0020) Patient ID"]
)
def test_an_importer_takes_a_hashed_patient(tmp_path, header):
    assert partition(qa(tmp_path, OTHERS | {header: ["9f2c", "a71b", "9f2c", "a71b"]})) == BY_PATIENT


@pytest.mark.parametrize("reader", [qa, compiler_table])
@pytest.mark.parametrize(
    "cells",
    [{"MRN": ["77", "", "", ""], "Participant": PATIENTS}, {"patient_id": ["ANON"] * 4, "MRN": PATIENTS}],
    ids=["mostly blank", "overwritten"],
)
def test_a_useless_patient_column_gives_way_to_a_good_one(tmp_path, reader, cells):
    assert partition(reader(tmp_path, cells)) == BY_PATIENT


@pytest.mark.parametrize(
    ("cells", "warning"),
    [
        ({"pid": ["1", "2", "3", "4"], "Subject": PATIENTS}, '"Subject" would group the rows differently'),
        ({"group": ["1", "1", "2", "2"], "case_id": PATIENTS}, '"case_id" would group the rows differently'),
        ({"Patient": ["inpatient", "outpatient"] * 2}, "do not look like ids"),
        ({"MRN": ["77", "78", "", ""]}, "names no patient in 2 of 4 rows"),
        ({"MRN": ["012", "13", "12", "13"]}, "differ only in leading zeros"),
    ],
)
def test_a_doubtful_patient_column_is_warned_of(tmp_path, caplog, cells, warning):
    qa(tmp_path, cells)
    assert warning in caplog.text
