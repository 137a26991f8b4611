import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import cohen_kappa_score, f1_score

import overread
from overread import InputError
from overread.reports.comparison.readers import ReaderPanel, verdict_of
from overread.reports.comparison.text import comparison_lines
from overread.reports.leaderboard import export_leaderboard, leaderboard, sections_of
from overread.reports.stored import StoredRun
from tests.support.benchmarks import number_of, qa_benchmark, references_of, score_answers, write_lines
from tests.support.readers import as_person
from tests.support.studies import IN_LARGE, IN_SMALL, findings_benchmark

TRUTH = ["yes", "no"] * 24
WRONG = {"Ann": [0, 1, 2, 3], "Bo": [0, 1, 4, 5, 6], "Cy": [0, 7, 8, 9], "good": [0, 10, 11], "poor": range(28)}
READERS = ["Ann", "Bo", "Cy"]


def answers(name):
    return [TRUTH[n - 1] if n in WRONG[name] else truth for n, truth in enumerate(TRUTH)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """24 patients with two cases each, three scripted readers and two models."""
    folder = tmp_path_factory.mktemp("readers")
    bench = qa_benchmark(folder, [{"answer": answer, "patient": f"p{n // 2}"} for n, answer in enumerate(TRUTH)])
    for name in WRONG:
        score_answers(bench, answers(name), name)
    for confidence, name in enumerate(READERS, start=3):
        as_person(folder / name, seconds=lambda n: 900 if n < 5 else 42, confidence=confidence)
    return folder


@pytest.fixture(scope="module")
def comparison(folder):
    return overread.compare([folder / name for name in WRONG])


def accuracy(*runs, margin=0.05):
    stored = [StoredRun.open(run) for run in runs]
    return ReaderPanel(stored).on(stored[0].plan.suite.metrics[0], margin)


def without_cases(run, copy, *sources):
    """A copy of the run in which these cases have not been played."""
    shutil.copytree(run, copy := run.with_name(copy))
    for source in sources:
        (copy / f"episodes/{references_of(run.with_name('bench'))[source]['id']}-r0.json").unlink()
    overread.rescore(copy)
    return copy


def test_a_pooled_metric_is_jackknifed_by_patient(comparison):
    def differences(left_out=None):
        kept = np.arange(48) // 2 != left_out
        truth, scores = np.array(TRUTH)[kept], {}
        for name in ("good", *READERS):
            scores[name] = f1_score(truth, np.array(answers(name))[kept], average="macro")
        return [scores["good"] - scores[name] for name in READERS]

    covariance = 23 * np.cov(np.transpose([differences(patient) for patient in range(24)]), bias=True)
    variance = np.var(differences(), ddof=1) / 3 + covariance[np.triu_indices(3, 1)].mean()
    good = comparison.readers.metrics["macro_f1"].against[0]
    assert (good.difference, good.standard_error) == pytest.approx((np.mean(differences()), variance**0.5))
    assert (good.run, good.n, good.groups) == (3, 48, 24)


def test_the_verdict_follows_the_stated_margin(folder, comparison):
    found = comparison.readers.metrics["accuracy"]
    assert (found.margin, found.panel.value) == (0.05, pytest.approx(131 / 144))
    assert [each.verdict for each in found.against] == ["undecided", "inferior"]
    runs = [folder / name for name in ("good", *READERS)]
    assert accuracy(*runs, margin=0.25).against[0].verdict == "non-inferior"
    ends = [(0.01, 0.2), (0.0, 0.2), (-0.05, 0.2), (-0.2, -0.05), (-0.2, -0.06)]
    verdicts = ["superior", "non-inferior", "undecided", "undecided", "inferior"]
    assert [verdict_of(*each, 0.05) for each in ends] == verdicts


def test_runs_that_all_agree_are_not_thereby_non_inferior(folder):
    twins = [as_person(folder / "good", name) for name in ("Di", "Ed")]
    [found] = accuracy(folder / "good", *twins).against
    assert (found.difference, found.verdict, found.hillis_df) == (0, "undecided", None)
    assert found.low == pytest.approx(-binomtest(0, 24).proportion_ci().high)


def test_guessing_earns_no_verdict_beside_readers_who_do_no_better(folder):
    twins = [as_person(folder / "poor", name) for name in ("Flo", "Gus")]
    [found] = accuracy(folder / "poor", *twins, margin=0.3).against
    assert found.low > -0.3 and found.verdict is None and "within the margin too" in found.remark


def test_an_error_is_judged_in_its_own_direction_and_needs_its_own_margin(folder):
    runs = [folder / "good", *(as_person(folder / "poor", name) for name in ("Hal", "Ida"))]
    panel = ReaderPanel([StoredRun.open(run) for run in runs])
    # Read as an error, the model's accuracy is 25 / 48 mm worse than the readers'.
    error = replace(panel.runs[0].plan.suite.metrics[0], unit="mm", higher_is_better=False, best=0.0)
    assert [panel.on(error, margin).against[0].verdict for margin in (0.1, 0.5, None)] == [
        "inferior",
        "undecided",
        None,
    ]


def test_repeats_narrow_nothing_and_readers_of_different_tests_form_no_panel(folder, comparison):
    def agent(environment):
        environment.submit(answers("good")[number_of(environment.brief.text)])

    overread.run(folder / "bench", agent=agent, out=folder / "twice", repeats=2, options={"setting": "no-image"})
    [found] = accuracy(*(folder / name for name in ("twice", *READERS))).against
    assert found.low == pytest.approx(comparison.readers.metrics["accuracy"].against[0].low)
    assert found.remark == "its test differs from the readers' in setting"
    panel = ReaderPanel([StoredRun.open(run) for run in (folder / "Ann", as_person(folder / "twice"))])
    assert not panel.readers and "differ in setting" in next(panel.notes())


def test_two_runs_of_one_name_are_one_reader_who_gives_no_verdict(folder):
    again = as_person(without_cases(folder / "Bo", "ANN", "q0"))
    study = overread.compare([folder / "good", again, folder / "Ann"], margin=0.5).readers
    [found] = study.metrics["accuracy"].against
    assert study.readers == (2,) and not study.agreement and not study.disputed
    assert found.low > -0.5 and found.verdict is None and "one reader only" in found.remark
    assert "counts as one reader" in study.notes[0] and "readers in general" in study.notes[1]


def test_unread_and_unscored_cases_withhold_the_verdict(folder):
    slow, broken = without_cases(folder / "Cy", "slow", "q0", "q7"), without_cases(folder / "good", "broken", "q10")
    for runs, n in (([folder / "good", slow], 46), ([broken, folder / "Cy"], 47)):
        [found] = accuracy(*runs, folder / "Ann", folder / "Bo", margin=0.5).against
        assert (found.n, found.verdict) == (n, None) and "could change it" in found.remark
    [section] = sections_of([StoredRun.open(run) for run in (slow, folder / "Ann", folder / "Bo")], ())
    name, _, score, verdict, _ = section.ranking.rows[3]
    assert (name.text, score.value, verdict.text) == ("Panel of 3 readers", pytest.approx(1 - 9 / 138), "")
    assert "only the 46 cases" in score.flag and "Cy has 46 of 48" in section.ranking.note
    assert [cell.text for cell in section.readers[-1].rows[0]][::4] == ["q0", "all 2"]


def test_agreement_is_on_the_answers(comparison):
    [task] = comparison.readers.agreement
    for pair in task.pairs:
        first, second = (answers(READERS[n]) for n in pair.readers)
        assert pair.kappa.value == pytest.approx(cohen_kappa_score(first, second))
    assert [pair.share.value for pair in task.pairs] == pytest.approx([43 / 48, 42 / 48, 41 / 48])
    assert task.everyone.share.value == pytest.approx(42 / 48) and task.same_options


def test_labels_that_the_readers_dispute_are_listed(comparison):
    listed = [(x.source_id, x.reference, x.answer, x.unanimous, x.confidence) for x in comparison.readers.disputed]
    assert listed == [("q0", "yes", "no", True, (3, 4, 5)), ("q1", "no", "yes", False, (3, 4))]
    text = "\n".join(comparison_lines(comparison))
    for part in ("Ann (person, no turn limit, median 42 s a case)", "margin 0.05", "2 of 3", "rescore RUN --benchmark"):
        assert part in text


def test_shuffled_options_agree_and_blank_answers_do_not(tmp_path):
    rows = [{"options": options, "answer": "cyst"} for options in (["cyst", "mass"], ["mass", "cyst", "scar"])]
    bench = qa_benchmark(tmp_path, [*rows, rows[0], {"answer": "left lung"}])
    for name, said in {"a": ["mass", "mass", "", "Right lung"], "b": ["B", "scar", "", "right  lung"]}.items():
        score_answers(bench, said, name)
    study = overread.compare([as_person(tmp_path / name) for name in "ab"]).readers
    assert [(each.everyone.share.n, each.everyone.share.value, each.same_options) for each in study.agreement] == [
        (2, 0.5, False)
    ]
    assert [(each.source_id, each.answer) for each in study.disputed] == [("q0", "mass"), ("q3", "right lung")]


@pytest.mark.parametrize("margin", [0, 5, -0.05, float("nan"), "0.05", {"dice": 0.1}])
def test_a_margin_that_cannot_be_meant_is_refused(folder, margin):
    with pytest.raises(InputError, match="--margin"):
        overread.compare([folder / "good", folder / "Ann"], margin=margin)


def test_the_command_takes_margins_and_needs_readers_for_them(folder, cli):
    runs = [folder / name for name in ("good", "Ann")]
    found = json.loads(cli("compare", *runs, "--margin", "0.1", "--margin", "macro_f1=0.2", "--json").stdout)
    assert [metric["margin"] for metric in found["readers"]["metrics"].values()] == [0.1, 0.2]
    with pytest.raises(InputError, match="no run is a person's"):
        overread.compare([folder / "good", folder / "poor"], margin=0.1)


def test_the_board_and_its_exports_have_the_people_and_their_panel(folder, comparison, tmp_path):
    runs = [StoredRun.open(folder / name) for name in WRONG]
    export_leaderboard(runs, tmp_path / "x")
    [table] = (tmp_path / "x").glob("*ranking.csv")
    rows = list(csv.DictReader(table.read_text("utf-8-sig").splitlines()))[1:-1]
    assert [row["System"] for row in rows[1:-1]] == ["Ann", "Cy", "Panel of 3 readers", "Bo"]
    assert float(rows[3]["Accuracy low"]) == comparison.readers.metrics["accuracy"].panel.low
    for text in (leaderboard(runs), *(table.with_suffix(suffix).read_text() for suffix in (".md", ".tex", ".svg"))):
        assert "Panel of 3 readers" in text and "no turn limit, median 42 s" in text
    assert "majority: 2 of 3" in next((tmp_path / "x").glob("*disputed-labels.md")).read_text()


def test_findings_agree_by_lesion_and_shared_marks_outside_the_mask_are_listed(tmp_path):
    bench = findings_benchmark(tmp_path)
    marks = {
        "a": {"s": [IN_LARGE], "t": [IN_SMALL], "n": [(0, 0, -30), (30, 30, 30)]},
        "b": {"s": [IN_LARGE], "t": [], "n": [(3, 0, -30)]},
        "model": {"s": [IN_LARGE, IN_SMALL], "t": [IN_SMALL], "n": []},
    }
    for name, cases in marks.items():
        rows = [
            {
                "id": case,
                "answer": "normal" if case == "n" else "tumour",
                "findings": [{"point_ras_mm": p} for p in own],
            }
            for case, own in cases.items()
        ]
        overread.score(bench, write_lines(tmp_path / f"{name}.jsonl", rows), out=tmp_path / name)
    runs = [as_person(tmp_path / "a"), as_person(tmp_path / "b"), tmp_path / "model"]
    study = overread.compare(runs, margin={"diameter_error_mm": 2}).readers
    assert next(iter(study.metrics)) == "froc" and study.metrics["lesion_recall"].panel.value == 0.5
    assert [(each.topic, each.everyone.share.value) for each in study.agreement] == [
        ("", 1),
        ("lesions_found", pytest.approx(2 / 3)),
    ]
    assert [(each.source_id, each.about[:20], each.answer) for each in study.disputed] == [
        ("n", "RAS (0.0, 0.0, -30.0", "marked"),
        ("s", "lesion 2, RAS (-27.0", "not marked"),
    ]
    assert [study.metrics[key].margin for key in ("froc", "false_marks", "diameter_error_mm")] == [0.05, None, 2]
    assert {each.verdict for metric in study.metrics.values() for each in metric.against} <= {None, "undecided"}
