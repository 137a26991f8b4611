import json
import shutil

import pytest

import overread
from overread import InputError, Pace
from tests.support.benchmarks import cases_of, number_of, qa_benchmark, references_of, write_image, yes_no_benchmark
from tests.support.research import vqa_cohort
from tests.support.server import Fails

ANSWERS = ["yes", "no"] * 3


def corrected(folder, **second_row):
    """The answer to q1 becomes "yes", so four of the six are."""
    rows = [{"answer": answer} for answer in ANSWERS]
    rows[1] = {"answer": "yes", **second_row}
    return qa_benchmark(folder, rows)


def says_yes(environment):
    assert environment.brief.text
    environment.submit("yes")


def as_released(run):
    """Version 0.1 stored one hash of the benchmark, and nothing else."""
    (run / "fingerprint.json").unlink()


@pytest.mark.parametrize(("old", "released"), [("deleted", False), ("kept", True), ("replaced", True)])
def test_a_run_moves_to_corrected_references_and_then_works_as_any_other(tmp_path, server, old, released):
    bench, run, model = yes_no_benchmark(tmp_path / "a"), tmp_path / "run", server.model()
    server.script = lambda request: Fails(500) if number_of(request.text) == 5 else "yes"
    assert overread.run(bench, out=run, model=model, pace=Pace(retries=0)).metrics["accuracy"].value == 3 / 5
    if released:
        as_released(run)
    if old != "kept":
        shutil.rmtree(bench)
    new = corrected(tmp_path / ("a" if old == "replaced" else "b"))
    with pytest.raises(InputError, match=r"overread rescore .* --benchmark"):
        overread.run(new, out=run, model=model)
    results = overread.rescore(run, benchmark=new)
    assert (results.metrics["accuracy"].value, len(server.requests)) == (4 / 5, 6)
    assert "corrected references" in results.notes[-1] and "1 of the run's cases changed: q1." in results.notes[-1]
    server.script = lambda request: "yes"
    resumed = overread.run(new, out=run, model=model)
    assert (resumed.metrics["accuracy"].value, len(server.requests)) == (pytest.approx(4 / 6), 7)
    assert resumed.notes == results.notes == overread.rescore(run).notes
    assert overread.replay(run).difference is None
    overread.bundle(run, out=tmp_path / "run.zip")
    assert overread.score(new, tmp_path / "run.zip", out=tmp_path / "sent").metrics == resumed.metrics
    overread.compare([run, tmp_path / "sent"])
    assert "corrected references" in (run / "report.html").read_text()


@pytest.mark.parametrize(
    ("change", "released", "cause"),
    [
        ({"question": "Question 9?"}, False, "differ in the question of q1"),
        ({"image": "0.png"}, False, "differ in the images of q1"),
        ({"options": ["no", "yes", "maybe"]}, False, "options of q1"),
        ({"id": "q9"}, False, r"1 are gone, and 1 are new \(q9\)"),
        ({"question": "Question 9?"}, True, 'case "q1".*text is'),
        ({"image": "0.png"}, True, 'case "q1".*frames'),
        ({"id": "q9"}, True, "other cases"),
    ],
)
def test_a_benchmark_that_shows_something_else_is_refused_and_nothing_changes(tmp_path, change, released, cause):
    run = tmp_path / "run"
    overread.run(yes_no_benchmark(tmp_path / "a"), out=run, agent=says_yes)
    shutil.rmtree(tmp_path / "a")
    if released:
        as_released(run)
    before = {path: path.read_bytes() for path in run.glob("*.*")}
    with pytest.raises(InputError, match=cause):
        overread.rescore(run, benchmark=corrected(tmp_path / "b", **change))
    assert before == {path: path.read_bytes() for path in run.glob("*.*")}


def test_where_episodes_cannot_show_the_cases_the_stated_cure_works(tmp_path):
    run, bench = tmp_path / "run", vqa_cohort(tmp_path / "a")
    overread.run(bench, out=run, agent="blind", options={"sandbox": "none"})
    as_released(run)
    shutil.rmtree(bench)
    table = tmp_path / "a/t.jsonl"
    table.write_text(table.read_text().replace('"no"', '"yes"', 1))
    overread.import_benchmark("qa", table, out=tmp_path / "new", suite="research")
    with pytest.raises(InputError, match="Import the uncorrected data"):
        overread.rescore(run, benchmark=tmp_path / "new")
    overread.rescore(run, benchmark=vqa_cohort(tmp_path / "again"))
    assert overread.rescore(run, benchmark=tmp_path / "new").metrics["task"].value == pytest.approx(5 / 6)


def test_a_changed_reference_is_refused_only_in_a_mode_that_disclosed_it(tmp_path):
    def medcta(name, result):
        call = {"type": "function", "function": {"name": "Calculator", "arguments": {"expression": "1+1"}}}
        dialog = [
            {"role": "user", "content": "How many?"},
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "name": "Calculator", "content": {"type": "text", "content": result}},
            {"role": "assistant", "content": result},
        ]
        task = {"tools": [{"name": "Calculator"}], "files": [{"type": "image", "path": "a.png"}], "dialogs": dialog}
        task["gt_answer"] = {"whitelist": [[result]], "blacklist": None}
        (source := tmp_path / f"{name}.json").write_text(json.dumps({"7": task}))
        overread.import_benchmark("medcta", source, out=tmp_path / name)
        return tmp_path / name

    write_image(tmp_path / "a.png")
    old, new = medcta("old", "3"), medcta("new", "2")
    overread.run(old, out=tmp_path / "step", agent=says_yes, options={"mode": "step"})
    with pytest.raises(InputError, match="mode disclosed, for 7"):
        overread.rescore(tmp_path / "step", benchmark=new)
    overread.run(old, out=tmp_path / "plain", agent=lambda e: e.submit("2"), options={"mode": "backbone"})
    assert overread.rescore(tmp_path / "plain", benchmark=new).metrics["answer_match"].value == 1


def test_a_compiled_benchmark_is_corrected_by_building_its_cases_again(tmp_path, cli):
    def compiled(name, labels):
        rows = [f"p{n},{write_image(tmp_path / f'{n}.png', n).name},{label}" for n, label in enumerate(labels)]
        (table := tmp_path / "t.csv").write_text("\n".join(["patient,image,diagnosis", *rows]))
        overread.compile_benchmark(table, goal="Diagnose lesions", images=tmp_path, out=tmp_path / name)
        return tmp_path / name

    labels, run = ["benign", "malignant"] * 6, tmp_path / "run"
    old = compiled("old", labels)
    assert overread.run(old, out=run, agent="oracle").metrics["accuracy"].value == 1
    with pytest.raises(InputError, match="--keep-cases"):
        overread.rescore(run, benchmark=compiled("new", ["malignant", *labels[1:]]))
    assert cli("build", tmp_path / "new.yaml", "--out", tmp_path / "kept", "--keep-cases", old).exit_code == 0
    results = overread.rescore(run, benchmark=tmp_path / "kept")
    assert results.metrics["accuracy"].value == pytest.approx(11 / 12)
    [wrong] = [name for name, row in cases_of(run).items() if float(row["accuracy"]) == 0]
    assert references_of(tmp_path / "kept")[wrong]["answer"] == "malignant" and f": {wrong}." in results.notes[-1]
