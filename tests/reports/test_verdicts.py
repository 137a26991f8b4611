"""Every verdict is against the better of the two floors. The shortcut here is scripted, so its values are known."""

import json
import shutil
from dataclasses import replace

import pytest

import overread
from overread.cli.runs import _results_lines
from overread.core.results import ControlValues, Estimate
from overread.core.score import Metric
from overread.reports.comparison.text import comparison_lines
from overread.reports.leaderboard import sections_of
from overread.reports.stored import StoredRun
from overread.reports.wording import BETTER, FLOOR_INCOMPLETE, NOT_DISTINCT, MetricLine, figure
from overread.suites.qa.suite import QASuite
from tests.support.benchmarks import number_of, qa_benchmark, score_answers

CASES, CLUE = 40, "the question's number"
TRUTH = ["no" if n % 2 else "yes" for n in range(CASES)]


def knowing(environment):
    """Right on the first 32 cases, and then always "yes": 36 of 40."""
    n = number_of(environment.brief.text)
    environment.submit(answer=TRUTH[n] if n < 32 else "yes")


def crashing(environment):
    if number_of(environment.brief.text) == 0:
        raise RuntimeError("broken")
    environment.submit(answer="yes")


def use(patch, *shortcut):
    controls, clues = QASuite.controls, {"t": CLUE} if knowing in shortcut else {}
    patch.setattr(QASuite, "controls", lambda *given: replace(controls(*given), shortcut=shortcut, clues=clues))


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    """Beside it is a run that gets 34 of 40, far above the blind floor of a half."""
    rows = [{"answer": answer, "task": "t", "site": "AB"[n >= 32]} for n, answer in enumerate(TRUTH)]
    bench = qa_benchmark(tmp_path_factory.mktemp("verdicts"), rows)
    with pytest.MonkeyPatch.context() as patch:
        use(patch, knowing)
        score_answers(bench, [*[""] * 6, *TRUTH[6:]])
    return bench


def test_the_floor_is_the_better_one_by_the_metrics_direction():
    controls = ControlValues(oracle={}, blind={"m": 3.0}, shortcut={"m": 2.0})
    assert [controls.floor(Metric("m", "M", "", higher_is_better=up)) for up in (True, False)] == [3, 2]


def test_every_verdict_is_against_the_shortcut_and_names_its_clue(bench):
    run = StoredRun.open(bench.parent / "run")
    results = run.results
    assert (results.controls.blind["accuracy"], results.tasks["t"].controls.shortcut["accuracy"]) == (0.5, 0.9)
    page = (run.folder.root / "report.html").read_text().replace("&#39;", "'")
    assert (
        f"not distinct from guessing without the image (the floor, here a shortcut), which earns 0.900 using {CLUE}."
        in page
    )
    [section] = sections_of([run], ["site"])
    assert section.headline.endswith(f"earns 0.900 with a shortcut using {CLUE}, so this is {NOT_DISTINCT}.")
    assert (section.ranking.rows[1][3].text, section.ranking.rows[-1][2].value) == (NOT_DISTINCT, 0.9)
    rows = [row for row in overread.summary(run.folder.root) if row["metric"] == "accuracy"]
    assert {(row["blind"], row["floor"], row["against_floor"]) for row in rows} == {(0.5, 0.9, NOT_DISTINCT)}
    assert "0.500 0.900 1.000" in " ".join(" ".join(_results_lines(results)).split())


def test_each_subgroup_has_its_own_floor(bench):
    [table] = sections_of([StoredRun.open(bench.parent / "run")], ["site"])[0].subgroups
    scores, floors = table.rows[0][1:], table.rows[1][1:]
    assert [(cell.value, cell.detail) for cell in floors] == [(1, "shortcut"), (0.5, "")]
    assert [cell.flag for cell in scores] == ["worse than the floor", "only 8 patients"]


def test_a_control_that_could_not_be_scored_withholds_the_verdict(bench, monkeypatch):
    use(monkeypatch, crashing)
    assert "accuracy" in score_answers(bench, TRUTH, name="gap").incomplete_floors
    run = StoredRun.open(bench.parent / "gap")
    assert run.lines()["accuracy"].against_floor == run.lines("t")["accuracy"].against_floor == FLOOR_INCOMPLETE
    assert BETTER not in (run.folder.root / "report.html").read_text()
    assert sections_of([run], ())[0].headline.endswith("so there is no verdict.")


def test_a_run_from_before_the_shortcut_replays_and_is_told_to_rescore(bench, monkeypatch):
    use(monkeypatch, knowing)
    old = shutil.copytree(bench.parent / "run", bench.parent / "old")
    stored = json.loads((old / "results.json").read_text())
    for part in (stored, *stored["tasks"].values()):
        del part["controls"]["shortcut"], part["incomplete_floors"]
    del stored["clues"]
    stored["notes"] = [note for note in stored["notes"] if note != StoredRun.open(old).plan.controls.shortcut_note]
    (old / "results.json").write_text(json.dumps(stored))
    assert overread.replay(old).difference is None
    assert "`overread rescore` adds it" in overread.report([old], out=bench.parent / "old.html").read_text()
    comparison = overread.compare([old, bench.parent / "run"])
    assert comparison.metrics["accuracy"].against_floor == (NOT_DISTINCT, NOT_DISTINCT)
    assert f"#1 {NOT_DISTINCT} (0.900)" in "\n".join(comparison_lines(comparison))
    assert overread.rescore(old).controls.shortcut["accuracy"] == 0.9
    assert not StoredRun.open(old).results.predates_shortcut


def test_a_leading_metric_that_alone_beats_its_floor_is_doubted():
    def line(label, value):
        estimate = Estimate(value=value, low=value - 0.1, high=value + 0.1, n=40)
        return MetricLine(Metric(label, label, ""), estimate, 0.3, 1.0)

    assert line("Strict", 0.75).unconfirmed_by(line("Grounded", 0.25)).startswith("But Grounded is 0.250")
    assert not line("Strict", 0.75).unconfirmed_by(line("Grounded", 0.7))
    assert not line("Strict", 0.35).unconfirmed_by(line("Grounded", 0.25))
    # One fixed answer, with a point that a tool found in an ordinary window.
    grounded, task = line("Grounded", 0.75), replace(line("Task", 0.75), floor=0.75)
    assert line("Strict", 0.75).unconfirmed_by(grounded, task).startswith("But Task is 0.750")
    assert not line("Strict", 0.75).unconfirmed_by(grounded, replace(line("Task", 1.0), floor=1.0, ceiling=1.0))


def test_the_audit_warns_of_a_shortcut_only_if_it_clearly_beats_the_blind_floor(bench, monkeypatch):
    def barely(environment):
        n = number_of(environment.brief.text)
        environment.submit(answer=TRUTH[n] if n < 8 else "yes")

    def findings(agent):
        use(monkeypatch, agent)
        return {each.severity: each for each in overread.audit(bench).findings if each.check == "shortcut"}

    assert findings(knowing)["warning"].examples == (f"t: accuracy 0.900 against 0.500, from {CLUE}",)
    [info] = findings(barely).values()
    assert info.severity == "info" and "accuracy 0.600" in info.message


def test_the_headlines_doubt_a_score_that_the_suites_confirming_metric_does_not_bear_out(bench, monkeypatch):
    use(monkeypatch)
    hooks = QASuite.reporting
    monkeypatch.setattr(QASuite, "reporting", lambda suite: replace(hooks(suite), confirming_metrics=["macro_f1"]))
    results = score_answers(bench, TRUTH, name="doubted")
    unconfirmed = results.metrics | {"macro_f1": Estimate(value=0.1, low=0.0, high=0.2, n=CASES)}
    run = bench.parent / "doubted"
    (run / "results.json").write_text(results.model_copy(update={"metrics": unconfirmed}).model_dump_json())
    doubt = "is 0.100, which is worse than the floor of 0.500, so the score may not have been earned."
    assert f"{doubt}</p>" in overread.report([run], out=bench.parent / "doubted.html").read_text()
    assert sections_of([StoredRun.open(run)], ())[0].headline.endswith(doubt)


def test_a_value_that_rounds_to_zero_has_no_sign():
    assert [figure(value) for value in (-1e-17, -0.001)] == ["0.000", "-0.001"]
