"""Runs that were stored with version 1 of the viewer. If one stops replaying, mend the code and leave the archive."""

import json
import zipfile
from pathlib import Path

import pytest

import overread
from tests.suites.study.make_first_viewer import CALLS, offered
from tests.support.benchmarks import write_lines
from tests.support.studies import drive

SMALL = {"image_size": 128}


@pytest.fixture
def stored(tmp_path):
    with zipfile.ZipFile(Path(__file__).with_name("first-viewer.zip")) as archive:
        archive.extractall(tmp_path)
    return tmp_path


def options_of(run):
    return json.loads((run / "run.json").read_text())["settings"]["options"]


@pytest.mark.parametrize("name", CALLS)
def test_every_tool_is_offered_and_replays_as_it_was_recorded(name, stored):
    kind, track = name.split("-")
    tools = drive(stored / kind / "bench", offered, track=track, viewer_version=1, **SMALL)
    assert json.dumps(tools) == json.dumps(json.loads((stored / "tools.json").read_text())[name])
    assert track == "C" or tools.keys() <= {tool for each in "AB" for tool, _ in CALLS[f"{kind}-{each}"]}
    replayed = overread.replay(stored / kind / track)
    assert (replayed.difference, replayed.episodes) == (None, 1)


def test_an_old_run_resumes_in_its_own_version_and_differs_from_a_new_one_in_that_alone(stored):
    bench, old, new = stored / "slides/bench", stored / "slides/baseline", stored / "new"
    before = options_of(old)
    next((old / "episodes").glob("*-r1.json")).unlink()
    for run in (old, new):
        assert overread.run(bench, agent="baseline", out=run, options=SMALL, repeats=2).episodes.finished == 2
    assert options_of(old) == before and options_of(new) == before | {"viewer_version": 2}
    assert '"viewer version":["1","2"]' in overread.compare([old, new]).model_dump_json()
    answers = write_lines(stored / "answers.jsonl", [{"id": "s", "answer": "tumour"}])
    overread.score(bench, answers, out=stored / "scored")
    assert "viewer_version" not in options_of(stored / "scored")
    assert "viewer version" not in overread.compare([stored / "scored", new]).model_dump_json()


def test_an_old_bundle_is_scored_and_replayed_in_version_1(stored):
    results = overread.score(stored / "slides/bench", stored / "slides/A.zip", out=stored / "scored")
    assert results.metrics["grounded"].value == 1 and "viewer_version" not in results.options
    assert overread.replay(stored / "scored").difference is None
