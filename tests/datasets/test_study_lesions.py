import logging

import numpy as np
import pytest

from overread.core.benchmark import Benchmark
from overread.errors import InputError
from overread.suites.study.slides import SLIDES
from overread.suites.study.types import StudyCase, StudyReference
from overread.suites.study.volumes import VOLUMES
from tests.support.benchmarks import references_of
from tests.support.studies import (
    LARGE,
    SMALL,
    findings_benchmark,
    findings_slides,
    import_studies,
    lesions,
    one_study,
    write_nifti,
)


def sizes(bench, name="s"):
    return [(each.get("diameter_mm"), each.get("counts", True)) for each in references_of(bench)[name]["lesions"]]


@pytest.mark.parametrize(("make", "kind"), [(findings_benchmark, VOLUMES), (findings_slides, SLIDES)])
def test_lesions_are_stored_in_the_order_of_the_scorers_parts(make, kind, tmp_path):
    bench = Benchmark(make(tmp_path))
    [item] = (item for item in bench.items(StudyCase, StudyReference) if item.reference.source_id == "s")
    points = [lesion.point for lesion in item.reference.lesions]
    assert [part.contains(points) for part in kind.target_of(item, bench.files).parts()] == np.eye(3).tolist()


def test_a_lesion_counts_from_the_least_diameter_on(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    bench = findings_benchmark(
        tmp_path, {"s": (np.s_[2:7, 2, 2], np.s_[2:4, 9, 9], np.s_[20, 20, 20])}, min_diameter_mm=4
    )
    assert sizes(bench) == [(10, True), (4, True), (2, False)]
    assert Benchmark(bench).manifest.settings["findings"] == {"min_diameter_mm": 4, "max_marks": 50}
    assert "2 count, and 1 are under 4 mm" in caplog.text


def test_the_cap_leaves_room_above_the_most_lesions_of_a_case(tmp_path):
    boxes = [np.s_[3 * (n % 7), 3 * (n // 7), 5] for n in range(41)]
    bench = findings_benchmark(tmp_path, {"s": boxes}, min_diameter_mm=0)
    assert Benchmark(bench).manifest.settings["findings"]["max_marks"] == 100


def test_a_slide_on_which_nothing_counts_is_warned_of_with_the_cure(tmp_path, caplog):
    assert sizes(findings_slides(tmp_path, min_diameter_mm=None)) == [(2, False), (1, False), (0.2, False)]
    assert "None of the 3 lesions reach 3 mm" in caplog.text
    assert "lower --min-diameter-mm" in caplog.text


def test_without_a_scale_every_lesion_counts(tmp_path, caplog):
    assert sizes(findings_slides(tmp_path, microns_per_pixel=None)) == [(None, True)] * 3
    assert "has no scale" in caplog.text


def test_without_a_label_column_the_masks_give_the_labels_and_a_blank_is_no_negative(tmp_path):
    rows = []
    for name, boxes in {"s": (LARGE, SMALL), "n": ()}.items():
        write_nifti(tmp_path / f"{name}.nii", 20 + 200 * lesions(*boxes).astype(np.int16))
        rows.append({"id": name, "CT": f"{name}.nii", "mask": write_nifti(tmp_path / f"m{name}.nii", lesions(*boxes))})
    with pytest.raises(InputError, match="no label column"):
        import_studies(tmp_path, rows)
    with pytest.raises(InputError, match="no label says whether there is a lesion"):
        import_studies(tmp_path, [rows[0], rows[1] | {"mask": ""}], ask="findings")
    bench = import_studies(tmp_path, rows, ask="findings")
    labels = {name: each["answers"]["diagnosis"] for name, each in references_of(bench).items()}
    assert labels == {"s": "lesion present", "n": "no lesion"}
    assert Benchmark(bench).manifest.settings["negative"] == ["no lesion"]


def test_a_size_without_findings_and_findings_without_masks_are_refused(tmp_path):
    with pytest.raises(InputError, match="applies only to findings"):
        one_study(tmp_path, min_diameter_mm=5)
    with pytest.raises(InputError, match="no case has a lesion outlined"):
        findings_benchmark(tmp_path, {"n": ()})


def test_lesions_without_a_scale_are_not_said_to_reach_the_least_diameter(tmp_path, caplog):
    for folder, microns in (("scaled", 10), ("bare", None)):
        (tmp_path / folder).mkdir()
        findings_slides(tmp_path / folder, microns_per_pixel=microns)
    rows = [{"id": name, "HE": f"{name}/s.tiff", "mask": f"{name}/s.xml"} for name in ("scaled", "bare")]
    import_studies(tmp_path, rows, ask="findings")
    assert "None of the 3 lesions reach 3 mm" in caplog.text
