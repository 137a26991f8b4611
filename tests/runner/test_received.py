"""Runs from someone else, who is played by a user with another data folder."""

import json
import shutil
from pathlib import Path

import pytest

import overread
from overread import InputError
from overread.core.benchmark import Description, Provenance
from overread.core.writer import writing
from overread.suites.research.tracks import report
from overread.suites.research.types import ResearchCase, ResearchReference
from tests.support.benchmarks import qa_benchmark, score_answers, write_image, yes_no_benchmark

STORED = Path(__file__).parents[1] / "release/format-1"


def says_renal(environment):
    environment.submit("renal")


def edit_record(run, change):
    record = json.loads((run / "run.json").read_text())
    change(record)
    (run / "run.json").write_text(json.dumps(record))


@pytest.fixture
def judged(tmp_path, server):
    bench = qa_benchmark(tmp_path, [{"answer": "kidney"}, {"answer": "liver"}])
    server.script = lambda request: json.dumps({"reason": "as scripted", "correct": "kidney" in request.text})
    results = overread.run(bench, out=tmp_path / "run", agent=says_renal, judge=server.model())
    assert results.metrics["judged_accuracy"].value == 0.5
    server.requests.clear()
    return bench, tmp_path / "run"


def test_an_own_judge_is_asked_again_after_a_move_but_not_at_an_address_put_in_since(judged, server):
    run = judged[1].rename(judged[1].with_name("moved"))
    shutil.rmtree(run / "verdicts")
    assert overread.rescore(run).complete and server.requests
    server.requests.clear()
    edit_record(run, lambda record: record["judge"].update(base_url=server.url.replace("/v1", "/v2")))
    assert not overread.rescore(run).complete and not server.requests


@pytest.mark.parametrize("cure", ["trust", "judge"])
def test_someone_elses_judge_is_never_asked_until_the_user_says_so(judged, server, cli, monkeypatch, tmp_path, cure):
    bench, run = judged
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "another-user"))
    assert overread.rescore(run).metrics["judged_accuracy"].value == 0.5
    shutil.rmtree(run / "verdicts")
    for _ in range(2):
        refused = cli("rescore", run)
        assert (refused.exit_code, server.url in refused.stderr, "overread trust" in refused.stderr) == (1, True, True)
        assert not overread.run(bench, out=run, agent=says_renal).complete
    assert server.url in cli("trust", run, "--show").stdout
    assert not overread.rescore(run).complete and not server.requests
    overread.trust(run) if cure == "trust" else overread.rescore(run, judge=server.model())
    shutil.rmtree(run / "verdicts", ignore_errors=True)
    assert overread.rescore(run).metrics["judged_accuracy"].value == 0.5


@pytest.mark.parametrize("part", ["usage.jsonl", "episodes", "frames"])
def test_a_link_out_of_a_run_is_not_followed_without_trust(tmp_path, part):
    for name in ("run", "other"):
        score_answers(yes_no_benchmark(tmp_path, 2), ["yes", "no"], name)
    run = tmp_path / "run"
    shutil.rmtree(run / part, ignore_errors=True)
    (tmp_path / "outside").mkdir()
    (run / part).symlink_to(tmp_path / "outside")
    uses = [overread.rescore, overread.replay, lambda run: overread.bundle(run, out=tmp_path / "b.zip")]
    uses += [
        lambda run: overread.report([run], out=tmp_path / "r.html"),
        lambda run: overread.compare([run, tmp_path / "other"]),
    ]
    for use in uses:
        with pytest.raises(InputError, match=r"symbolic links.*overread trust"):
            use(run)
    assert overread.trust(run).links == {part: str(tmp_path / "outside")}


def test_scoring_does_not_open_the_monai_bundle_that_a_run_names(tmp_path, monkeypatch):
    run = shutil.copytree(STORED / "study", tmp_path / "study") / "run"
    edit_record(run, lambda record: record["settings"]["options"].update(track="B", bundle=str(tmp_path)))
    opened = []
    monkeypatch.setattr("overread.suites.study.operations.catalogue.read_bundle", opened.append)
    assert overread.rescore(run).controls.oracle["grounded"] == 1 and not opened


def test_a_scoring_model_that_only_the_run_names_is_not_started(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setitem(report.SCORERS, "radgraph", lambda: lambda pairs: asked.append(pairs) or [[1.0]] * len(pairs))
    with writing(bench := tmp_path / "bench") as writer:
        truth = {"findings": "The heart is of normal size. The lungs are clear, and there is no effusion."}
        reference = ResearchReference(id="a", source_id="a", group="a", task="report", truth=truth)
        writer.add(
            ResearchCase(id="a", files={"a.png": writer.include([write_image(tmp_path / "a.png")], copy=True)}),
            reference,
        )
        settings = {"track": "report", "description": "Report."}
        writer.publish(Description(name="r", suite="research", settings=settings, provenance=Provenance(importer="t")))
    run = tmp_path / "run"
    first = overread.run(bench, out=run, agent="oracle", options={"sandbox": "none", "scorers": ["radgraph"]})
    assert overread.rescore(run) == first and asked
    asked.clear()
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "another-user"))
    overread.report([run], out=tmp_path / "page.html")
    for use in (overread.rescore, overread.replay):
        with pytest.raises(InputError, match=r"would start radgraph.*overread trust"):
            use(run)
    assert not asked and "radgraph" in str(overread.trust(run))
    assert overread.rescore(run) == first
