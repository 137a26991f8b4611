import json
import shutil

import pytest
from PIL import Image

import overread
from overread import Budget, Pace
from overread.core.scene import Observation
from overread.suites.qa.scene import QuestionScene
from overread.suites.qa.suite import QASuite
from tests.support.benchmarks import episodes_of, number_of, qa_benchmark, score_answers, yes_no_benchmark
from tests.support.server import KEY, Fails, Says, Server
from tests.support.studies import IN_LARGE, at, one_study

ANSWER = json.dumps({"answer": "tumour", "evidence": at(IN_LARGE)})
JUMP = ("jump", json.dumps({"point_ras_mm": IN_LARGE}))


def reader(request):
    """Steps: 1 reply, 2 jump, 3 and 4 refused, 5 reply, 6 unparseable, 7 zoom, 8 reply, 9 submit."""
    first = [JUMP, ("nothing", "{}"), ("zoom", '{"factor": "much"}')]
    calls = [first, [("list_series", "{oops"), ("zoom", '{"factor": 2}')], [("submit", ANSWER)]]
    return Says(calls=calls[request.turn - 1])


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    folder, server = tmp_path_factory.mktemp("played"), Server()
    server.script = reader
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOOPBACK_API_KEY", KEY)
        results = overread.run(one_study(folder), model=server.model(), out=folder / "run")
    server.shutdown()
    server.server_close()
    assert results.metrics["grounded"].value == 1
    return folder


@pytest.fixture
def run(played, tmp_path):
    return shutil.copytree(played, tmp_path / "copy") / "run"


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def episode_file(run):
    return min((run / "episodes").iterdir())


def snapshot(folder):
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")}


def test_a_models_run_replays_and_is_left_untouched(run, cli):
    errors = [step["error"] for step in episodes_of(run)[0]["steps"] if step["kind"] == "call"]
    assert errors == [None, "unknown_tool", "bad_arguments", "bad_arguments", None, None]
    before = snapshot(run)
    result = cli("replay", run, "--json")
    frames = len(list(run.glob("frames/*/*.png")))
    assert json.loads(result.stdout) == {
        "format": 1,
        "episodes": 1,
        "only_checked": 0,
        "frames": frames,
        "unfinished": 0,
        "difference": None,
    }
    assert result.exit_code == 0 and frames >= 3 and snapshot(run) == before


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda e: e["brief"].update(text="Say tumour."), 'brief: text is "Say tumour."'),
        (lambda e: e["steps"][1]["arguments"].update(point_ras_mm=[0, 0, 0]), "step 2, jump: result.text"),
        (lambda e: e["steps"][1]["result"]["frames"][0].update(sha256="0" * 64), "result.frames[0].sha256"),
        (lambda e: e["steps"][6]["result"].update(text="A lesion."), "step 7, zoom: result.text"),
        (lambda e: e["steps"][2].update(error=None), "step 3, nothing: error is null"),
        (lambda e: e["submission"].update(answer="cyst"), 'submission.answer is "cyst" in the record, and "tumour"'),
        (lambda e: e["steps"].pop(), 'submission.answer is "tumour" in the record, and ""'),
        (lambda e: e.update(turns=4), "turns is 4 in the record, and 3"),
        (lambda e: e.update(ending="nonsense"), "ending: Input should be"),
        (lambda e: e.update(ending="errored", fault={"reason": "timeout"}), "scores.jsonl: fault is null"),
    ],
)
def test_an_edited_episode_is_caught_and_placed(run, cli, change, said):
    edit(episode_file(run), change)
    result = cli("replay", run)
    assert result.exit_code == 1 and 'case "s"' in result.stdout and said in result.stdout


def repaint(run):
    path = next(run.glob("frames/*/*.png"))
    image = Image.open(path).copy()
    image.putpixel((3, 3), (1, 2, 3))
    image.save(path)


def swap(path, old, new):
    path.write_bytes(path.read_bytes().replace(old, new))


@pytest.mark.parametrize(
    ("harm", "said"),
    [
        (repaint, "its pixels do not match their hash"),
        (lambda run: next(run.glob("frames/*/*.png")).write_bytes(b"no"), "is not a readable image"),
        (lambda run: shutil.rmtree(run / "frames"), "png: is missing"),
        (lambda run: episode_file(run).unlink(), "is missing, though scores.jsonl has its score"),
        (lambda run: edit(run / "scores.jsonl", lambda s: s["score"]["values"].update(task=0.0)), "values.task is 0.0"),
        (lambda run: (run / "scores.jsonl").write_text(""), "scores.jsonl: it is null"),
        (lambda run: edit(run / "results.json", lambda r: r["metrics"]["task"].update(value=0.5)), "task.value is 0.5"),
        (lambda run: edit(run / "results.json", lambda r: r["controls"]["blind"].clear()), "controls.blind.task"),
        (lambda run: (run / "results.json").write_text("{"), "results.json: Invalid JSON"),
        (lambda run: (run / "results.json").unlink(), "results.json: is missing"),
        (lambda run: swap(run / "cases.csv", b"tumour", b"cyst"), "cases.csv: rows[0].answer"),
        (lambda run: edit(run / "run.json", lambda r: r["settings"]["budget"].update(max_turns=2)), "turn_limit"),
    ],
)
def test_harm_to_the_runs_other_files_is_caught(run, harm, said):
    harm(run)
    assert said in str(overread.replay(run).difference)


@pytest.mark.parametrize("protocol", ["native", "react"])
def test_a_submission_must_be_what_the_reply_says_even_after_rescoring(tmp_path, server, protocol):
    action = f"Action: jump\nAction Input: {JUMP[1]}" if protocol == "react" else Says(calls=[JUMP])
    server.script = lambda request: action if request.turn == 1 else "<think>Hm.</think>Final Answer: cyst"
    run = tmp_path / "run"
    overread.run(one_study(tmp_path), model=server.model(protocol=protocol), out=run)
    assert overread.replay(run).difference is None
    edit(episode_file(run), lambda episode: episode["submission"].update(answer="tumour"))
    assert overread.rescore(run).metrics["task"].value == 1
    assert 'submission.answer is "tumour"' in str(overread.replay(run).difference)


def test_every_ending_of_a_model_replays(tmp_path, server):
    call = Says(calls=[("look", "{}")])
    said = ["yes", Says("", finish="content_filter"), Fails(500), call, Says("ye", finish="length"), ""]
    server.script = lambda request: said[number_of(request.text)]
    bench = yes_no_benchmark(tmp_path)
    for name, budget in [("turn_limit", Budget(max_turns=2)), ("token_limit", Budget(max_tokens=200))]:
        results = overread.run(bench, model=server.model(), out=tmp_path / name, budget=budget, pace=Pace(retries=0))
        replayed = overread.replay(tmp_path / name)
        assert name in results.failures and (replayed.difference, replayed.episodes, replayed.unfinished) == (
            None,
            5,
            1,
        )


def late_reader(environment):
    environment.call("jump", point_ras_mm=IN_LARGE)
    assert environment.brief.frames
    environment.call("zoom", factor=2)
    environment.submit("tumour", evidence=at(IN_LARGE))


def crasher(environment):
    environment.call("view", plane="sideways")
    raise ValueError


def dawdler(environment):
    while True:
        environment.call("list_series")


@pytest.mark.parametrize("agent", ["oracle", late_reader, crasher, dawdler])
def test_python_agents_replay(tmp_path, agent):
    overread.run(one_study(tmp_path), agent=agent, out=tmp_path / "run")
    replayed = overread.replay(tmp_path / "run")
    assert (replayed.difference, replayed.episodes) == (None, 1)


def test_artefacts_are_checked_in_the_record_and_on_disk(tmp_path, monkeypatch):
    made = {"mask": b"voxels"}
    monkeypatch.setattr(QuestionScene, "brief", lambda _: Observation("?", artefacts=dict(made)))
    run = tmp_path / "run"
    overread.run(yes_no_benchmark(tmp_path, 1), agent=lambda environment: environment.brief, out=run)
    assert overread.replay(run).difference is None
    next(run.glob("artefacts/*/*")).write_bytes(b"other")
    assert overread.replay(run).difference.what == 'artefact "mask"'
    made["mask"] = b"other"
    assert "artefacts.mask is" in overread.replay(run).difference.detail


def test_submitted_answers_replay_from_cached_verdicts_without_the_judge(tmp_path, server, cli):
    bench, run = qa_benchmark(tmp_path, [{"answer": a} for a in ("kidney", "liver", "lung")]), tmp_path / "run"
    verdict = json.dumps({"reason": "compared", "correct": True})
    server.script = lambda request: Fails(500) if "spleen" in request.text else verdict
    results = score_answers(bench, ["renal", "spleen"], judge=server.model(), pace=Pace(retries=0))
    assert results.unscored == {"judge_server_error": 1} and results.failures == {"missing": 1}
    asked = len(server.requests)
    moved = bench.rename(tmp_path / "moved")
    assert cli("replay", run).exit_code == 2
    assert cli("replay", run, "--benchmark", moved).exit_code == 0
    shutil.rmtree(run / "verdicts")
    assert "judged_accuracy" in str(overread.replay(run, benchmark=moved).difference)
    assert len(server.requests) == asked


def test_intervals_of_an_earlier_method_are_no_difference(tmp_path):
    overread.run(yes_no_benchmark(tmp_path), out=tmp_path / "run", agent="oracle")
    path = tmp_path / "run/results.json"
    results = json.loads(path.read_text())
    results["metrics"]["accuracy"]["low"] = 1.0
    path.write_text(json.dumps(results))
    assert "accuracy.low" in overread.replay(tmp_path / "run").difference.detail
    del results["interval_version"]
    path.write_text(json.dumps(results))
    assert overread.replay(tmp_path / "run").difference is None


def test_a_metric_that_the_record_lacks_throughout_is_no_difference(tmp_path, monkeypatch):
    bench, run = yes_no_benchmark(tmp_path), tmp_path / "run"
    with monkeypatch.context() as patch:
        patch.setattr(QASuite, "metrics", [metric for metric in QASuite.metrics if metric.key != "macro_f1"])
        assert "macro_f1" not in overread.run(bench, out=run, agent="oracle").metrics
    assert "metrics.macro_f1 is absent" in overread.replay(run).difference.detail
    rows = [json.loads(line) for line in (run / "scores.jsonl").read_text().splitlines()]
    for row in rows:
        del row["score"]["values"]["macro_f1"]
    (run / "scores.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert overread.replay(run).difference is None
