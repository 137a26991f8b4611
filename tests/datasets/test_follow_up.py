"""Two time points, masks with transforms, and RECIST, on spheres whose diameters are known."""

import json
import logging

import numpy as np
import pytest
import SimpleITK

import overread
from overread.core.benchmark import Benchmark
from overread.errors import InputError
from overread.imaging.volume import Mask
from overread.suites.study.response import read_sums
from overread.suites.study.types import StudyCase, StudyReference
from tests.support.benchmarks import write_lines
from tests.support.studies import drive, import_studies, write_nifti

# Voxels of 1.5 x 1.5 x 3 mm, from R and A -30 to 30 mm and S -15 to 15 mm.
SHAPE, AFFINE = (41, 41, 11), np.array([[1.5, 0, 0, -30], [0, 1.5, 0, -30], [0, 0, 3, -15], [0, 0, 0, 1]])
LEFT, RIGHT, FRONT = (-12, -6, 0), (15, -6, 0), (0, 18, 0)


def spheres(*balls, shift=(0, 0, 0)):
    """Each ball is a centre in RAS and a diameter."""
    points = np.moveaxis(np.indices(SHAPE), 0, -1) @ AFFINE[:3, :3].T + AFFINE[:3, 3] - shift
    inside = np.zeros(SHAPE, np.uint8)
    for centre, diameter in balls:
        inside[np.linalg.norm(points - centre, axis=-1) <= diameter / 2] = 1
    return inside


def scan(path, *balls, shift=(0, 0, 0), body=50):
    values = 100 * spheres(((0, 0, 0), body), shift=shift).astype(np.int16) + 90 * spheres(*balls, shift=shift)
    return write_nifti(path, values, AFFINE).name


def translation(path, r, a, s):
    SimpleITK.WriteTransform(SimpleITK.TranslationTransform(3, (-r, -a, s)), str(path))
    return path.name


def only_item(bench):
    lines = ((bench / name).read_text() for name in ("public/cases.jsonl", "private/references.jsonl"))
    return StudyCase.model_validate_json(next(lines)), StudyReference.model_validate_json(next(lines))


def changed_pair(folder, **cells):
    """(6, 3, 0) in the mask's space lies 6 mm further right in the later study, left in the earlier."""
    lesion = ((6, 3, 0), 9)
    translation(folder / "forward.tfm", 12, 0, 0)
    write_nifti(
        folder / "change.nii.gz",
        spheres(lesion)[:-2, 1:],
        AFFINE @ [[1, 0, 0, 0], [0, 1, 0, 1], [0, 0, 1, 0], [0, 0, 0, 1]],
    )
    row = {
        "id": "s",
        "label": "active",
        "old": scan(folder / "old.nii.gz", shift=(-6, 0, 0), body=36),
        "new": scan(folder / "new.nii.gz", lesion, shift=(6, 0, 0), body=36),
        "mask": "change.nii.gz",
        "mask_transform": translation(folder / "right.tfm", 6, 0, 0),
        "old_transform": translation(folder / "left.tfm", -6, 0, 0),
    }
    return [{name: cell for name, cell in (row | cells).items() if cell}]


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        ({}, {"prior": ["old"], "ask": "findings"}),
        ({"mask_series": "new"}, {}),
        ({"mask_transform": "", "New transform": "right.tfm"}, {}),
    ],
)
def test_a_mask_is_placed_through_its_transform(tmp_path, cells, options):
    bench = import_studies(tmp_path, changed_pair(tmp_path, **cells), **options)
    case, reference = only_item(bench)
    assert [(series.name, series.space) for series in case.series] == [("old", 0), ("new", 1)]
    assert (case.evidence_series, reference.subgroups) == ("new", {})
    assert Mask.load(Benchmark(bench).files.path(reference.region)).centroid == pytest.approx((12, 3, 0))
    assert np.array(reference.true_transforms["old"]) @ (12, 3, 0, 1) == pytest.approx((0, 3, 0, 1))


def test_the_brief_names_the_time_points_and_asks_for_what_changed(tmp_path):
    bench = import_studies(tmp_path, changed_pair(tmp_path), prior=["old"], ask="findings")
    brief = drive(bench, lambda environment: environment.brief.text, track="C")
    assert 'Earlier: "old". Later: "new".' in brief
    assert "new, grown, shrunk or gone" in brief
    assert "that of the whole.\n\nWhich" in brief


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"mask_transform": "left.tfm", "old_transform": ""}, "but does through the inverse.*GetInverse"),
        ({"old_transform": "forward.tfm", "mask_transform": "identity"}, "with the inverse for old"),
        ({"mask_transform": "", "xfm": "right.tfm"}, '"xfm" holds transforms.*"mask_transform" or "old_transform"'),
        ({"new_transform": "left.tfm"}, 'differs from the transform of "new"'),
        ({"mask_transform": "absent.tfm"}, 'column "mask_transform".*does not exist'),
        ({"mask_series": "old"}, "no later series"),
    ],
)
def test_a_doubtful_transform_is_refused(tmp_path, cells, message):
    with pytest.raises(InputError, match=message):
        import_studies(tmp_path, changed_pair(tmp_path, **cells), prior=["old"])


def test_a_mask_in_its_own_space_is_not_taken_silently(tmp_path, caplog):
    rows = changed_pair(tmp_path, mask_transform="", old_transform="")
    turned = AFFINE @ [[0.995, -0.1, 0, 0], [0.1, 0.995, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    write_nifti(tmp_path / "change.nii.gz", spheres(((6, 3, 0), 9))[:-2], turned)
    import_studies(tmp_path, rows, prior=["old"])
    assert "turned by 5.7 degrees" in caplog.text
    translation(tmp_path / "new_to_common.txt", 6, 0, 0)
    with pytest.raises(InputError, match=r"new_to_common.txt lies unused.*mask_transform"):
        overread.import_benchmark("studies", tmp_path / "manifest.csv", out=tmp_path / "again", prior=["old"])


def test_a_direction_that_nothing_confirms_is_said_to_be_so(tmp_path, caplog):
    rows = changed_pair(tmp_path, old_transform="")
    scan(tmp_path / "new.nii.gz")
    import_studies(tmp_path, rows, prior=["old"])
    assert "whether its transform goes the right way" in caplog.text


def test_a_series_takes_the_transform_of_its_space(tmp_path):
    rows = changed_pair(tmp_path, mask_transform="", mask_series="new", T2="new.nii.gz", T2_transform="right.tfm")
    bench = import_studies(tmp_path, rows, prior=["old"])
    assert Mask.load(Benchmark(bench).files.path(only_item(bench)[1].region)).centroid == pytest.approx((12, 3, 0))


def test_a_column_of_words_stays_a_subgroup_whatever_its_header(tmp_path):
    rows = changed_pair(tmp_path, old_transform="log")
    assert only_item(import_studies(tmp_path, rows, prior=["old"]))[1].subgroups == {"old_transform": "log"}


def treated(folder, before, after, name="s", shift=(0, 0, 0), **cells):
    return {
        "id": name,
        "old": scan(folder / f"{name}0.nii.gz", *before),
        "new": scan(folder / f"{name}1.nii.gz", *after, shift=shift),
        "prior_mask": write_nifti(folder / f"{name}0m.nii.gz", spheres(*before), AFFINE).name,
        "mask": write_nifti(folder / f"{name}1m.nii.gz", spheres(*after, shift=shift), AFFINE).name,
    } | cells


# A mask has a sphere's diameter to within a voxel, so each course keeps that far from its threshold.
BIG, TARGET, OTHER = (LEFT, 22.5), (RIGHT, 13.5), (FRONT, 7.5)
COURSES = {
    "gone": ([BIG, OTHER], [], "complete response", 22.5, 0),
    "other remains": ([BIG, OTHER], [OTHER], "partial response", 22.5, 0),
    "33% less": ([BIG, TARGET], [(LEFT, 13.5), (RIGHT, 10.5)], "partial response", 36, 24),
    "27% less": ([BIG], [(LEFT, 16.5)], "stable disease", 22.5, 16.5),
    "29% but 3 mm more": ([(RIGHT, 10.5)], [TARGET], "stable disease", 10.5, 13.5),
    "6 mm more": ([TARGET], [(RIGHT, 19.5)], "progressive disease", 13.5, 19.5),
    "new": ([BIG], [(LEFT, 7.5), OTHER], "progressive disease", 22.5, 7.5),
    "split": ([BIG], [((-18, -6, 0), 7.5), ((-6, -6, 0), 7.5)], "partial response", 22.5, 15),
    "beside itself": ([BIG, (FRONT, 4.5)], [BIG, ((6, 18, 0), 4.5)], "stable disease", 22.5, 22.5),
}


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trial")
    rows = [treated(folder, before, after, name) for name, (before, after, *_) in COURSES.items()]
    return import_studies(folder, rows, prior=["old"], aligned=["all"], ask="findings")


def test_recist_follows_from_the_two_masks(trial):
    for line in (trial / "private/references.jsonl").read_text().splitlines():
        reference = StudyReference.model_validate_json(line)
        *_, category, prior, current = COURSES[reference.source_id]
        assert reference.answers == {"response": category}, reference.source_id
        sums = reference.sum_of_diameters_mm
        assert (sums.prior, sums.current) == pytest.approx((prior, current), rel=0.1), reference.source_id


def test_sums_are_scored_beside_a_perfect_oracle_and_a_blind_floor(trial, tmp_path):
    rows = [
        {"id": name, "answer": category, "sum_of_diameters_mm": {"prior": prior, "current": current}}
        for name, (*_, category, prior, current) in COURSES.items()
    ]
    rows[0] = {"id": "gone", "answer": "CR"}
    reply = {key: value for key, value in rows[1].items() if key != "id"} | {"findings": [{"point_ras_mm": FRONT}]}
    rows[1] = {"id": rows[1]["id"], "answer": f"One small lesion is left.\n{json.dumps(reply)}"}
    results = overread.score(trial, write_lines(tmp_path / "answers.jsonl", rows), out=tmp_path / "run")
    key, controls = "sum_of_diameters_error_mm", results.controls
    assert results.metrics["task"].value == controls.oracle["task"] == controls.oracle["complete_read"] == 1
    assert results.metrics[key].value == pytest.approx(22.5 / len(rows) + 0.7, abs=0.5)
    assert controls.oracle[key] == 0
    [folder] = overread.export(tmp_path / "run", out=tmp_path / "out", case=rows[-1]["id"])
    said = "{prior:g} mm, {current:g} mm".format(**rows[-1]["sum_of_diameters_mm"])
    assert f"earlier and later\nThe agent answered: {said}" in (folder / "README.txt").read_text()
    assert results.metrics["complete_read"].value == pytest.approx(2 / len(rows))
    # The medians, 22.5 and 15 mm, are 34.5 and 61.5 mm out in all.
    assert controls.blind[key] == pytest.approx(96 / 2 / len(rows), rel=0.1)


def test_the_submit_tool_takes_the_sums_that_the_brief_asks_for(trial):
    def agent(environment):
        assert '"sum_of_diameters_mm": {"prior": <mm>, "current": <mm>}}' in environment.brief.text
        assert "at least 10 mm" in environment.brief.text
        return environment.call("submit", answer="A", sum_of_diameters_mm={"prior": 22, "current": 0})

    assert not drive(trial, agent, track="C").error


def test_lesions_are_matched_through_a_transform_and_never_by_a_guess(tmp_path):
    row = treated(tmp_path, [TARGET, OTHER], [TARGET, OTHER], shift=(-15, 0, 0))
    with pytest.raises(InputError, match=r'--aligned old,new.*"old_transform"'):
        import_studies(tmp_path, [row], prior=["old"])
    row["old_transform"] = translation(tmp_path / "back.tfm", 15, 0, 0)
    assert only_item(import_studies(tmp_path, [row], prior=["old"]))[1].answers == {"response": "stable disease"}


def test_labels_that_are_categories_are_checked_against_the_masks(tmp_path, caplog):
    with caplog.at_level(logging.WARNING):
        bench = import_studies(tmp_path, [treated(tmp_path, [BIG], [BIG], label="PR")], prior=["old"])
    assert only_item(bench)[1].answers == {"response": "stable disease"}
    assert "s (PR, but stable disease)" in caplog.text


def test_beside_other_labels_the_category_is_a_second_question(tmp_path):
    rows = [treated(tmp_path, [BIG], [], label="sarcoma"), treated(tmp_path, [BIG], [BIG], "t", label="lymphoma")]
    answers = [{"id": "s", "answer": "1B2A"}, {"id": "t", "answer": "1A2D"}]
    bench = import_studies(tmp_path, rows, prior=["old"])
    results = overread.score(bench, write_lines(tmp_path / "answers.jsonl", answers), out=tmp_path / "run")
    assert [results.metrics[key].value for key in ("task_diagnosis", "task_response", "strict")] == [1, 0.5, 0.5]
    assert (results.controls.oracle["strict"], results.controls.oracle["sum_of_diameters_error_mm"]) == (1, 0)


def test_a_case_without_a_measurable_lesion_is_refused(tmp_path):
    with pytest.raises(InputError, match=r'column "prior_mask".*no lesion of 10 mm'):
        import_studies(tmp_path, [treated(tmp_path, [OTHER], [OTHER])], prior=["old"])


SUMS = {"sum_of_diameters_mm": {"prior": 42, "current": 30.5}}


@pytest.mark.parametrize(
    ("submission", "sums"),
    [
        ({"answer": "B", "evidence": SUMS}, (42, 30.5)),
        ({"answer": f"It shrank.\n```json\n{json.dumps({'answer': 'B'} | SUMS)}\n```"}, (42, 30.5)),
        ({"answer": "B", "sum_of_diameters_mm": json.dumps(SUMS["sum_of_diameters_mm"])}, (42, 30.5)),
        ({"answer": "Answer: B\n**Sum of diameters:** prior 4.2 cm, current = 30.5 mm"}, (42, 30.5)),
        ({"answer": "B\nsum_of_diameters_mm: prior 40-45, current 30.5 or 31"}, (None, None)),
        ({"answer": "B", "sum_of_diameters_mm": {"prior": -1, "current": True}}, (None, None)),
        ({"answer": "B. The prior 42 mm lesion is smaller."}, (None, None)),
    ],
)
def test_sums_are_read_only_where_they_are_beyond_doubt(submission, sums):
    assert read_sums(submission) == sums


@pytest.mark.parametrize(
    ("headers", "cure"),
    [(("Baseline_CT", "CT"), "Baseline_CT"), (("scan 1", "follow-up"), "'scan 1'"), (("cold", "T2"), None)],
)
def test_time_points_without_prior_are_warned_of(tmp_path, caplog, headers, cure):
    import_studies(tmp_path, [{"id": "s", "label": "active", **dict.fromkeys(headers, scan(tmp_path / "a.nii.gz"))}])
    assert f"add --prior {cure}." in caplog.text if cure else "--prior" not in caplog.text


def test_refusals_of_a_follow_up_lead_to_its_columns_and_flag(tmp_path):
    with pytest.raises(InputError, match="name the earlier with --prior"):
        import_studies(tmp_path, changed_pair(tmp_path))
    with pytest.raises(InputError, match="--column prior_mask='old_mask' if it outlines the earlier"):
        import_studies(tmp_path, changed_pair(tmp_path, old_mask="change.nii.gz"), prior=["old"])
