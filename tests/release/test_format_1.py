"""Files that version 0.1.0 wrote. If one stops opening, mend the reader and leave the file."""

import json
import shutil
from pathlib import Path

import pytest

import overread
from tests.support.benchmarks import lines_of

STORED = Path(__file__).parent / "format-1"
# By construction: two of three answers are right, and the one study is read rightly.
HEADLINES = {
    "qa": ("accuracy", 2 / 3),
    "study": ("grounded", 1),
    "research": ("task", 2 / 3),
    "tools": ("answer_match", 2 / 3),
}


def copy_of(name, folder):
    return shutil.copytree(STORED / name, folder / name)


def assert_scores_as_stored(results, suite):
    stored = json.loads((STORED / suite / "run/results.json").read_text())["metrics"]
    assert {key: results.metrics[key].value for key in stored} == pytest.approx(
        {key: metric["value"] for key, metric in stored.items()}
    )
    key, value = HEADLINES[suite]
    assert results.metrics[key].value == pytest.approx(value)


@pytest.mark.parametrize("suite", HEADLINES)
def test_a_stored_run_is_reported_and_scores_the_same_again(suite, tmp_path, request):
    if suite == "research":
        request.getfixturevalue("bubblewrap")
    run = copy_of(suite, tmp_path) / "run"
    page = overread.report([run], out=tmp_path / "report.html").read_text()
    assert f"synthetic-{suite}" in page and "synthetic data" in page
    for derived in ("results.json", "scores.jsonl", "cases.csv"):
        (run / derived).unlink()
    assert_scores_as_stored(overread.rescore(run), suite)


def test_a_stored_benchmark_takes_a_new_run_that_compares_with_the_stored_one(tmp_path):
    folder = copy_of("qa", tmp_path)
    assert overread.run(folder / "bench", agent="oracle", out=folder / "new").metrics["accuracy"].value == 1
    assert "accuracy" in overread.compare([folder / "new", folder / "run"]).model_dump_json()


def test_a_stored_bundle_scores_as_its_run_did(tmp_path):
    folder = copy_of("qa", tmp_path)
    assert_scores_as_stored(overread.score(folder / "bench", folder / "bundle.zip", out=tmp_path / "scored"), "qa")


def test_a_stored_lock_still_holds_and_builds_the_same_items(tmp_path):
    folder = copy_of("compiler", tmp_path)
    overread.build(folder / "spec.yaml", out=tmp_path / "bench")
    for half, name in (("public", "cases"), ("private", "references")):
        built, stored = lines_of(tmp_path / f"bench/{half}/{name}.jsonl"), lines_of(folder / f"built-{name}.jsonl")
        assert len(built) == len(stored) > 0
        assert all(new.items() >= old.items() for new, old in zip(built, stored, strict=True))
