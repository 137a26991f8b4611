"""A person's episode has very many frames, and few of them are stored."""

import json
import re
import shutil
from zipfile import ZipFile

import pytest

import overread
from overread.core.episode import Episode
from overread.core.panel import Panel
from overread.errors import InputError
from overread.reports.steps import episode_steps
from overread.suites.study.viewer.volume_page import VolumePageTools
from tests.support.reading import reading
from tests.support.studies import IN_LARGE, IN_SMALL, LARGE, SMALL, findings_benchmark, one_study, values_of

# LARGE lies in the six slices from 21 to 31 mm, and SMALL in the three from -19 to -15 mm.
SCROLLED = [*range(39, -10, -2), *range(-9, 40, 2)] * 2
BLACK = {"width": 10, "level": 3000}


def show(reader, position, **more):
    view = {"series": "CT", "plane": "axial", "centre_ras": [0, 0, position], "mm_per_pixel": 0.625, "size": 128}
    assert not reader.call(**view, **more)["error"]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """The reader scrolls through LARGE and marks it. SMALL is shown only in a window in which all is black."""
    folder = tmp_path_factory.mktemp("long")
    bench = findings_benchmark(folder, {"s": (LARGE, SMALL)})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("overread.reading.frames.SECONDS_TO_KEEP", 1e9)
        with reading(bench, folder / "run") as reader:
            for position in [-17] * 5:
                show(reader, position, window=BLACK)
            for position in SCROLLED:
                # Most slices are alike, and these windows give each its own pixels.
                show(reader, position, window={"width": 400, "level": 40 + 2 * position})
            reader.answer("tumour", seconds=75, marks=[{"point": IN_LARGE}], confidence=4)
    return bench, folder / "run", reader.results


def test_scoring_draws_only_the_frames_that_it_judges(read, monkeypatch):
    _, run, results = read
    drawn, draw = [], VolumePageTools.show
    monkeypatch.setattr(VolumePageTools, "show", lambda self, given: drawn.append(given) or draw(self, given))
    assert len(list(run.glob("frames/*/*.png"))) == 2  # The brief's, and the last.
    assert values_of(results, "lesion_recall", "grounded_recall") == [0.5, 0.5] and results.failures == {"search": 1}
    assert overread.rescore(run).metrics == results.metrics
    assert [given.centre_ras[2] for given in drawn] == [31, -17]


def test_the_report_steps_through_a_few_stored_views(read, monkeypatch):
    _, run, _ = read
    page = (run / "report.html").read_text()
    assert re.findall(r"View \d+ of \d+", page) == ["View 106 of 106"] and "Views after this one: 105," in page
    [episode] = (Episode.model_validate_json(path.read_text()) for path in run.glob("episodes/*.json"))
    # Of the 26 different views, every 13th is taken, back from the last.
    monkeypatch.setattr("overread.reports.steps.MOST_VIEWS", 2)
    steps = episode_steps(episode, Panel(""), None, lambda frame: True)
    assert [step["action"] for step in steps] == ["The opening view", "View 93 of 106", "View 106 of 106"]


def test_slices_with_the_same_pixels_are_separate_views(tmp_path):
    with reading(one_study(tmp_path, boxes=(LARGE,)), tmp_path / "run") as reader:
        for position in (27, 29):
            show(reader, position)
        reader.answer("tumour", marks=[{"point": IN_LARGE}])
    assert re.findall(r"View \d of 3", (tmp_path / "run/report.html").read_text()) == ["View 2 of 3", "View 3 of 3"]


def test_a_replay_draws_absent_frames_again_and_finds_what_was_changed(read, tmp_path):
    bench, run, _ = read
    replayed = overread.replay(run)
    # The brief's, the black one, and 25 slices.
    assert replayed.difference is None and replayed.frames == 27
    [episode] = shutil.copytree(run, tmp_path / "run").glob("episodes/*.json")
    recorded = json.loads(original := episode.read_text())
    recorded["steps"][7]["result"]["frames"][0]["sha256"] = "0" * 64
    episode.write_text(json.dumps(recorded))
    difference = overread.replay(tmp_path / "run", benchmark=bench).difference
    assert difference.step == 8 and "sha256" in difference.detail
    episode.write_text(original)
    shutil.copyfile(*tmp_path.glob("run/frames/*/*.png"))
    assert "do not match" in overread.replay(tmp_path / "run", benchmark=bench).difference.detail


@pytest.mark.parametrize("pixels", [False, True])
def test_a_bundle_of_a_read_scores_the_same(read, tmp_path, pixels):
    bench, run, results = read
    overread.bundle(run, out=tmp_path / "read.zip", pixels=pixels)
    again = overread.score(bench, tmp_path / "read.zip", out=tmp_path / "run")
    assert (again.metrics, again.failures) == (results.metrics, results.failures)
    if not pixels:
        assert overread.replay(tmp_path / "run").episodes == 1


def test_an_agents_bundle_cannot_ask_for_a_persons_rules(read, tmp_path):
    bench, run, _ = read
    overread.bundle(run, out=tmp_path / "read.zip")
    with ZipFile(tmp_path / "read.zip") as source, ZipFile(tmp_path / "agent.zip", "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b'"human": true', b'"human": false'))
    with pytest.raises(InputError, match="only for a person"):
        overread.score(bench, tmp_path / "agent.zip", out=tmp_path / "run")


def test_a_lesion_that_flashed_past_was_on_screen_and_a_click_mixes_up_no_coordinates(tmp_path):
    r, a, s = IN_SMALL
    with reading(one_study(tmp_path, boxes=(SMALL,)), tmp_path / "run") as reader:
        for position in (-13, s, -21):
            show(reader, position)
        reader.answer("tumour", marks=[{"point": (-r, -a, s)}])  # Read as LPS, it would hit.
    assert reader.results.failures == {"recognition": 1}
