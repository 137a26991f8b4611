"""A scripted reader's way through a read, over the page's protocol."""

import json
import shutil
import signal
import subprocess
import sys
from zipfile import ZipFile

import pytest
from PIL import Image

import overread
from overread.core.frame import Frame
from overread.errors import InputError
from overread.reading.case import VisibleTime
from overread.reading.frames import FrameKeeper
from overread.runner.folder import RunFolder
from overread.suites.study.viewer.volume_page import VolumePageTools
from tests.support.benchmarks import cases_of, episodes_of, qa_benchmark, yes_no_benchmark
from tests.support.reading import ScriptedReader, reading
from tests.support.studies import IN_LARGE, findings_benchmark, findings_slides, one_study

MARK = {"point": list(IN_LARGE)}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return one_study(tmp_path_factory.mktemp("study"))


@pytest.fixture(scope="module")
def questions(tmp_path_factory):
    return yes_no_benchmark(tmp_path_factory.mktemp("questions"), 4)


def show(reader, height, series="CT", across=(0, 0)):
    return reader.call(series=series, plane="axial", centre_ras=[*across, height], mm_per_pixel=1, size=128)


def asked(reader):
    return reader.case["form"]["questions"][0]["text"]


def test_a_read_is_an_ordinary_run_that_is_marked_as_human(study, tmp_path):
    with reading(study, tmp_path / "run", "Dr  <b>Ö</b> ") as reader:
        for height in range(-29, 31, 2):  # More than an agent's 20 turns.
            show(reader, height)
        reader.draft(seconds=5, marks=[MARK])
        assert reader.answer("tumour", seconds=7.5, marks=[MARK], confidence=4) == []
        assert reader.state()["stage"] == "done"
    results, row = reader.results, cases_of(tmp_path / "run")["s"]
    assert (results.agent, results.human, results.complete) == ("Dr <b>Ö</b>", True, True)
    assert [results.metrics[key].value for key in ("strict", "grounded")] == [1, 1]
    assert (row["seconds"], row["confidence"], row["turns"]) == ("12.5", "4", "31")
    assert "no turn limit" in results.notes[0] and "12.5 seconds" in results.notes[0]
    assert "<b>Ö" not in (tmp_path / "run/report.html").read_text()
    assert overread.replay(tmp_path / "run").difference is None
    assert not any(reader.token.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_a_mark_in_a_lesion_that_was_never_on_screen_is_not_grounded(study, tmp_path):
    with reading(study, tmp_path / "run") as reader:
        reader.answer("tumour", marks=[MARK])
    assert [reader.results.metrics[key].value for key in ("strict", "grounded")] == [1, 0]


def test_open_and_unseen_cases_are_unscored_and_a_resumed_read_keeps_its_order(questions, tmp_path):
    with reading(questions, tmp_path / "whole") as reader:
        order = [(asked(reader), reader.answer_anyhow())[0] for _ in range(4)]
    with reading(questions, tmp_path / "run") as reader:
        reader.answer_anyhow()
        reader.draft(seconds=2, confidence=3)
    accuracy = reader.results.metrics["accuracy"]
    assert (accuracy.n, accuracy.unscored, reader.results.unscored) == (1, 3, {"not_run": 3})
    assert "3 of the 4" in reader.results.notes[1]
    with reading(questions, tmp_path / "run", practice=True) as reader:
        assert (reader.state()["done"], reader.case["entries"]["confidence"]) == (1, 3)
        assert [(asked(reader), reader.answer_anyhow())[0] for _ in range(3)] == order[1:]
    assert reader.results.complete and [path.name for path in (tmp_path / "run/journals").iterdir()] == ["practised"]


def test_a_killed_server_loses_nothing_and_its_link_still_works(study, tmp_path):
    command = [sys.executable, "-m", "overread", "read", study, "--reader", "Reader 1", "--out", tmp_path / "run"]
    with subprocess.Popen([*command, "--json"], stdout=subprocess.PIPE) as server:
        try:
            before = ScriptedReader(json.loads(server.stdout.readline())["url"])
            before.state()
            before.answer_anyhow()
            seen = show(before, 27)["frames"][0]["view"]
            before.draft(seconds=4, marks=[MARK], view={"slice": 27})
        finally:
            server.send_signal(signal.SIGKILL)
    before.connection.close()
    [journal] = (tmp_path / "run/journals").glob("*.jsonl")
    journal.write_bytes(journal.read_bytes() + b'\n{"entries":{"marks":[{"poi')
    with reading(study, tmp_path / "run", practice=True, port=before.port) as reader:
        assert (reader.url, reader.case["ticket"]) == (before.url, before.case["ticket"])
        assert reader.case["entries"]["view"] == {"slice": 27}
        reader.answer("tumour", seconds=1, marks=reader.case["entries"]["marks"])
    [episode] = episodes_of(tmp_path / "run")
    assert (episode["seconds"], episode["steps"][0]["result"]["frames"][0]["view"]) == (5, seen)
    assert reader.results.metrics["grounded"].value == 1


def test_the_command_prints_only_its_link_and_an_unfinished_read_is_no_failure(cli, questions, tmp_path, monkeypatch):
    monkeypatch.setattr("overread.api.readers.serve_page", lambda *_: signal.raise_signal(signal.SIGTERM))
    ended = cli("read", questions, "--reader", "Ann", "--out", tmp_path / "run", "--json", "--limit", 3)
    assert ended.exit_code == 0 and list(json.loads(ended.stdout)) == ["url"] and ended.stdout.count("\n") == 1
    assert "3 of the 3 cases are left" in ended.stderr and (tmp_path / "run/report.html").is_file()


def test_a_repeated_or_incomplete_answer_answers_nothing(questions, tmp_path):
    with reading(questions, tmp_path / "run") as reader:
        [question] = reader.case["form"]["questions"]
        click = reader.report(answers={question["key"]: question["options"][0]["value"]})
        assert [reader.request("/api/answer", click)[0] for _ in range(2)] == [200, 409]
        assert reader.state()["done"] == 1 and reader.request("/api/answer", click)[0] == 409
        for entries in ({}, {"answers": {question["key"]: "perhaps"}}, {**click["entries"], "marks": [MARK]}):
            assert reader.request("/api/answer", reader.report(**entries))[0] == 400
        submit = {"ticket": reader.case["ticket"], "tool": "submit", "arguments": {"answer": "yes"}}
        assert reader.request("/api/call", submit)[0] == 400
        assert reader.state()["done"] == 1
    assert len(episodes_of(tmp_path / "run")) == 1


def test_a_stale_tab_cannot_overwrite_newer_marks(study, tmp_path):
    with reading(study, tmp_path / "run") as reader:

        def send(tab, path="/api/draft", **entries):
            return reader.request(path, {**reader.report(**entries), "tab": tab})

        assert send("old", view={"slice": 3}) == (200, {"revision": 0})  # Looking around makes no other tab stale.
        assert send("new", marks=[MARK]) == (200, {"revision": 1})
        assert send("old", view={"slice": 4})[0] == 409
        assert send("old", "/api/answer", answers={"diagnosis": "normal"})[0] == 409
        only_time = {"ticket": reader.case["ticket"], "revision": 0, "seconds": 1}
        assert reader.request("/api/draft", only_time) == (200, {"revision": 1})
        assert send("new", marks=[MARK], confidence=2) == (200, {"revision": 2})  # As if the last reply was lost.
        assert reader.state()["case"]["entries"]["marks"][0]["point"] == MARK["point"]


def test_time_in_two_visible_windows_counts_once():
    time = VisibleTime()
    reports = [("a", 5, 5), ("b", 5, 7), ("a", 5, 10), ("b", 5, 12), ("b", 0, 20), ("a", 3, 21)]
    assert [time.added(*report) for report in reports] == [5, 2, 3, 2, 0, 3]


def test_only_frames_that_stayed_or_came_last_are_stored(tmp_path):
    folder, times = RunFolder(tmp_path), iter([0, 0.1, 0.2, 0.3, 0.8, 0.9])
    keeper, frames = FrameKeeper(folder, times.__next__), [Frame(Image.new("L", (4, 4), n)) for n in range(6)]
    for height, plane in enumerate(["axial", "coronal", "axial", "axial", "axial", "axial"]):
        keeper.shown("show", {"plane": plane, "height": height}, [frames[height]])
    keeper.store_screen()
    keeper.close()
    assert [n for n, frame in enumerate(frames) if folder.frame(frame.record.sha256)] == [1, 3, 5]


def test_no_response_of_a_whole_read_names_a_source_and_an_undrawable_case_is_tried_again(tmp_path):
    (source := tmp_path / "private-folder").mkdir()
    bench = findings_benchmark(source, {"sick-patient": ((slice(5, 9),) * 3,), "well-patient": ()})
    shutil.move(source / "sick-patient.nii.gz", tmp_path / "away")
    with reading(bench, tmp_path / "run") as reader:
        reader.received.clear()  # The practice case's feedback does tell its answer.
        assert reader.state()["stage"] == "case" and show(reader, 0, "MR")["error"] and show(reader, 0)["frames"]
        reader.answer("normal")
        assert (reader.state()["stage"], reader.state()["unscored"]) == ("done", 1)
    assert reader.results.unscored == {"bad_file": 1} and reader.results.metrics["task"].value == 1
    received = reader.received
    shutil.move(tmp_path / "away", source / "sick-patient.nii.gz")
    with reading(bench, tmp_path / "run") as reader:
        reader.answer("normal")
    assert reader.results.complete
    references = [json.loads(line) for line in (bench / "private/references.jsonl").read_text().splitlines()]
    secrets = [reference[key] for reference in references for key in ("id", "source_id", "group")]
    text = "".join(received + reader.received)
    assert [
        word for word in [*secrets, "private", "manifest", "public/", ".nii", ".npz", "expected"] if word in text
    ] == []


def test_a_case_that_fails_while_it_is_open_becomes_unscored(study, tmp_path, monkeypatch):
    with reading(study, tmp_path / "run") as reader:
        monkeypatch.setattr(VolumePageTools, "_window", lambda *_: study.read_text())
        with pytest.raises(AssertionError, match="could not be shown"):
            show(reader, 0)
        assert reader.state()["stage"] == "done" and str(study) not in "".join(reader.received)
    assert reader.results.unscored == {"harness_error": 1}


@pytest.mark.parametrize(
    ("make", "viewer", "evidence", "told"),
    [
        (lambda folder: yes_no_benchmark(folder, 1), "pictures", None, "Your answer was right"),
        (lambda folder: qa_benchmark(folder, [{"type": "box", "answer": [4, 4, 9, 9]}]), "pictures", "box", "by 0%"),
        (one_study, "volumes", "points", "no point was given"),
        (findings_slides, "slides", "findings", "0 of 1 were marked"),
    ],
)
def test_the_practice_case_is_of_the_benchmarks_kind_and_no_part_of_the_run(tmp_path, make, viewer, evidence, told):
    with reading(make(tmp_path), tmp_path / "run", practice=True) as reader:
        form = reader.case["form"]
        assert reader.state()["stage"] == "practice" and "synthetic" in json.dumps(form)
        assert (form["viewer"], form["evidence"] and form["evidence"]["kind"]) == (viewer, evidence)
        assert told in " ".join(reader.answer_anyhow())
        assert (reader.state()["stage"], reader.state()["done"]) == ("case", 0)
    assert episodes_of(tmp_path / "run") == [] and len(list((tmp_path / "run/frames").glob("*/*"))) == 1


def test_the_practice_case_can_be_passed(study, tmp_path):
    with reading(study, tmp_path / "run", practice=True) as reader:
        show(reader, -75, "PET", (23, -10))
        told = " ".join(reader.answer("lesion", marks=[{"point": [23, -10, -75]}]))
    assert "inside the lesion" in told and "would have counted as correct" in told


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"reader": " Oracle"}, "name of a control"),
        ({"reader": " "}, "1 to 80 characters"),
        ({"reader": "a\x1b[2J"}, "control characters"),
        ({"options": {"track": "B"}}, "Track A"),
        ({"options": {"track": "C"}}, "Track A"),
        ({"port": 70_000}, "--port 0"),
    ],
)
def test_what_cannot_be_read_is_refused_before_anything_is_written(study, tmp_path, arguments, message):
    with pytest.raises(InputError, match=message):
        overread.read(study, **{"reader": "Ann", "out": tmp_path / "run", **arguments})
    assert not (tmp_path / "run").exists()


def test_a_restricted_benchmark_needs_leave(tmp_path):
    bench = one_study(tmp_path, restricted=True)
    with pytest.raises(InputError, match="--allow-remote"):
        overread.read(bench, reader="Ann", out=tmp_path / "run")
    with reading(bench, tmp_path / "run", practice=True, allow_remote=True) as reader:
        assert reader.case


def test_nobody_else_takes_over_a_read_and_no_agent_gets_the_pages_tools(study, tmp_path):
    with reading(study, tmp_path / "run", "Ann") as reader:
        reader.draft(marks=[MARK])
    with pytest.raises(InputError, match='holds the read of "Ann"'):
        overread.read(study, reader="Bo", out=tmp_path / "run")
    with pytest.raises(InputError, match='holds the read of "Ann"'):
        overread.run(study, agent="blind", out=tmp_path / "run")
    with pytest.raises(InputError, match="other settings"):
        overread.read(study, reader="Ann", out=tmp_path / "run", limit=1)
    with pytest.raises(InputError, match="only for a person"):
        overread.run(study, agent="blind", out=tmp_path / "other", options={"by_person": True})


def test_a_read_of_the_public_half_comes_back_as_a_claim(tmp_path):
    bench = one_study(tmp_path, copy=True)
    overread.bundle(bench, out=tmp_path / "half.zip", pixels=True)
    with ZipFile(tmp_path / "half.zip") as half:
        half.extractall(tmp_path / "half")
    with reading(tmp_path / "half", tmp_path / "run") as reader:
        for height in (25, 27, 29, -9):
            show(reader, height)
        reader.answer("tumour", seconds=9, marks=[MARK], confidence=5)
    assert reader.results.human and not reader.results.metrics
    overread.bundle(tmp_path / "run", out=tmp_path / "read.zip", pixels=True)
    results = overread.score(bench, tmp_path / "read.zip", out=tmp_path / "scored")
    assert (results.human, results.agent, results.metrics["grounded"].value) == (True, "Reader 1 (outside)", 1)
    assert results.notes[0].startswith("Its sender says") and cases_of(tmp_path / "scored")["s"]["confidence"] == "5"
