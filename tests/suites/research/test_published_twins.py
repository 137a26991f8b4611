"""The published twins against AutoMedBench's own scorer.

`published_figures.csv` holds what that scorer gave, without a judge, for the stand-in data and submissions of
`tests.support`. Its LPIPS ran on seeded stand-in weights.
"""

import csv
import json
import sys
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import overread
from overread.metrics import perceptual
from overread.suites.research.stages import WEIGHTS
from overread.suites.research.tracks import enhancement
from overread.suites.research.tracks.published import PublishedScore, SubmittedCohort
from tests.support.automedbench import stage, task_folder
from tests.support.imaging_tracks import put
from tests.support.published_submissions import write_submission
from tests.support.studies import values_of
from tests.support.track_cohort import Cohort

ROWS = list(csv.DictReader(Path(__file__).with_name("published_figures.csv").read_text().splitlines()))
BANDS = {
    "ldct-denoising-task": ((0.9863, 42.798), (0.9463, 40.798), (0.9163, 38.798)),
    "mri-sr-task": ((0.6332, 25.599), (0.5932, 23.599), (0.5632, 21.599)),
}


@pytest.fixture(scope="module")
def staged(tmp_path_factory):
    @cache
    def data_and_bench(task):
        root = tmp_path_factory.mktemp("staged")
        bands = {n: {"ssim_min": s, "psnr_min": p} for n, (s, p) in zip("ABC", BANDS.get(task, ()), strict=False)}
        files = {"baseline_bands.json": json.dumps({"bands": bands | {"F": {}}})} if bands else {}
        data = stage(root, task)
        overread.import_benchmark("automedbench", task_folder(root, task, files), out=root / "bench")
        return data, root / "bench"

    return data_and_bench


def published(bench, submission, scorers=()):
    cohort = Cohort(bench, scorers)
    items = sorted(cohort.items, key=lambda item: item.reference.source_id)
    names = (*cohort.track.outputs, *cohort.track.other_names)
    folders = (submission / item.reference.source_id for item in items)
    outputs = [{name: folder / name for name in names if (folder / name).exists()} for folder in folders]
    return cohort.track.as_published(SubmittedCohort(items, outputs, cohort.files, None, {}, []))


@pytest.mark.parametrize("row", ROWS, ids=lambda row: f"{row['folder']}, {row['submission']}")
def test_each_figure_equals_the_published_scorers(staged, tmp_path, monkeypatch, row):
    monkeypatch.setattr(enhancement, "LPIPS", lambda: lambda *pair: float(row["lpips"] or 1))
    data, bench = staged(row["folder"])
    scorers = ["lpips"] if row["folder"] in BANDS else []
    score = published(bench, write_submission(data, row["submission"], tmp_path), scorers)
    keys = ("task", "overall", "agentic", "s4", "s5", "ssim", "psnr")
    expected = {f"{key}_published": float(row[key]) for key in keys if row[key]}
    values = score.values({}, WEIGHTS)
    assert {key: values[key] for key in expected} == pytest.approx(expected, abs=1e-5)
    assert score.rating == row["rating"]


@pytest.mark.parametrize(
    ("task", "kind"),
    [
        ("kidney-seg-task", "a corrupt file"),
        ("kidney-seg-task", "not compressed"),
        ("vindr-cxr-det-task", "a cut file"),
        ("vindr-cxr-det-task", "a bare list"),
    ],
)
def test_a_file_that_stops_the_published_scorer_counts_as_missing(staged, tmp_path, task, kind):
    data, bench = staged(task)
    broken, missing = (write_submission(data, each, tmp_path / each) for each in (kind, "a missing case"))
    assert published(bench, broken) == published(bench, missing)


def test_a_staged_box_that_crosses_the_edge_is_compared_unclipped(tmp_path):
    data, box = stage(tmp_path, "vindr-cxr-det-task", count=1), {"class": "abnormality", "x1": 54, "y1": 0, "y2": 10}
    put(data / "private/VINDR_000001/boxes.json", json.dumps({"boxes": [box | {"x2": 94}]}).encode())
    overread.import_benchmark("automedbench", task_folder(tmp_path, "vindr-cxr-det-task"), out=tmp_path / "bench")
    put(tmp_path / "made/VINDR_000001/prediction.json", json.dumps({"boxes": [box | {"x2": 64}]}).encode())
    # The part within the image is a quarter of the staged box.
    assert published(tmp_path / "bench", tmp_path / "made").task == 0


def test_observed_stages_enter_with_the_published_weights():
    values = PublishedScore(0.8, 1, 0.5, "B", "").values({"s1": 1, "s2": 0.8, "s3": 0.5}, WEIGHTS)
    # 0.25 + 0.12 + 0.175 + 0.15 + 0.05
    assert (values["agentic_published"], values["overall_published"]) == (0.745, 0.7725)


@pytest.mark.parametrize("kind", ["a missing organ mask", "lesions under the organ's name"])
def test_scoring_outputs_gives_the_published_figures_beside_ours(staged, tmp_path, kind):
    data, bench = staged("kidney-seg-task")
    [row] = (row for row in ROWS if (row["folder"], row["submission"]) == ("kidney-seg-task", kind))
    results = overread.score(bench, write_submission(data, kind, tmp_path / "made"), out=tmp_path / "run")
    keys = ("task", "overall", "s4", "s5")
    assert values_of(results, *(f"{key}_published" for key in keys)) == pytest.approx([float(row[key]) for key in keys])
    assert results.metrics["s4"].value < 0.5
    assert dict(results.analyses["ratings"].rows)[row["rating"]] == 1
    assert results.controls.blind["agentic_published"] <= results.controls.oracle["agentic_published"] == 0.25


def stand_in_for_lpips(monkeypatch, build):
    monkeypatch.setattr(perceptual, "find_spec", bool)
    monkeypatch.setitem(sys.modules, "lpips", SimpleNamespace(LPIPS=build))


def test_the_blend_is_unscored_without_lpips_or_its_weights(staged, tmp_path, monkeypatch):
    def without_weights(**options):
        raise OSError("no network")

    stand_in_for_lpips(monkeypatch, without_weights)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace())
    data, bench = staged("ldct-denoising-task")
    submission = write_submission(data, "fair", tmp_path)
    for scorers, reason in (((), "not_observed"), (["lpips"], "scorer_failed")):
        score = published(bench, submission, scorers)
        assert score.reasons(None) == dict.fromkeys(("task_published", "overall_published", "lpips_published"), reason)
        assert (score.rating, score.s4) == ("A", 1)


def test_lpips_gets_each_image_from_minus_one_to_one():
    assert perceptual._stretched(np.array([[-1000, 0, 3000]])).tolist() == [[-1, -0.5, 1]]
    assert perceptual._stretched(np.full((1, 2), 7.0)).tolist() == [[0, 0]]
