"""Comparisons where an episode is a step or a cohort, and where a metric is pooled, judged or better when lower."""

import json

import numpy as np
import pytest

import overread
from overread import InputError
from tests.support.benchmarks import qa_benchmark, score_answers, write_image
from tests.support.imaging_tracks import block, nifti, put
from tests.support.research import vqa_cohort


def controls(bench, **arguments):
    runs = [bench.parent / agent for agent in ("oracle", "blind")]
    return runs, [overread.run(bench, out=run, agent=run.name, **arguments) for run in runs]


def assert_values_are_the_runs_own(found, results):
    assert found.metrics
    for key, metric in found.metrics.items():
        assert metric.values == pytest.approx([its.metrics[key].value for its in results]), key


def test_steps_count_as_one_case_and_modes_are_refused(tmp_path):
    tasks = {}
    for n, tool in enumerate(["OCR", "ImageDescription", "OCR"]):
        image = write_image(tmp_path / f"image/{n}.png", n).relative_to(tmp_path).as_posix()
        dialogs = [
            {"role": "user", "content": f"How wide is {n}?"},
            {"role": "assistant", "tool_calls": [{"function": {"name": tool, "arguments": {"image": image}}}]},
            {"role": "tool", "content": {"type": "text", "content": "A ruler."}},
            {"role": "assistant", "content": f"{n} mm"},
        ]
        tasks[n] = {"tools": [{"name": tool}], "files": [{"path": image}], "dialogs": dialogs}
        tasks[n]["gt_answer"] = {"whitelist": [[f"{n} mm"]]}
    (tmp_path / "dataset.json").write_text(json.dumps(tasks))
    overread.import_benchmark("medcta", tmp_path, out=(bench := tmp_path / "bench"))
    runs, results = controls(bench, options={"mode": "step"})
    found = overread.compare(runs)
    assert_values_are_the_runs_own(found, results)
    assert (found.metrics["inst_acc"].pairs[0].n, results[0].metrics["inst_acc"].n) == (3, 6)
    assert "g_acc" not in found.metrics
    assert [record["part"] for record in overread.cases(runs[0])] == ["step 1", "step 2"] * 3
    overread.run(bench, out=tmp_path / "auto", agent="oracle", options={"mode": "auto", "tools": "recorded"})
    with pytest.raises(InputError, match=r"mode step.*mode auto"):
        overread.compare([runs[0], tmp_path / "auto"])


def test_episodes_are_the_unit_of_a_cohorts_metrics(tmp_path, cli):
    bench, options = vqa_cohort(tmp_path), {"sandbox": "none"}
    runs, results = controls(bench, repeats=2, options=options)
    found = overread.compare(runs)
    assert_values_are_the_runs_own(found, results)
    overall = found.metrics["overall"].pairs[0]
    assert (overall.groups, overall.p, found.passing) == (4, pytest.approx(2 / 6), "valid")
    overread.run(bench, out=tmp_path / "once", agent="blind", options=options)
    assert "no test: needs --repeats" in cli("compare", runs[0], tmp_path / "once").stdout
    overread.run(bench, out=tmp_path / "short", agent="blind", options=options, limit=4)
    cut = overread.compare([runs[0], tmp_path / "short"])
    assert "cohorts differ" in cut.left_out["overall"]
    assert cut.metrics["task"].dropped == {"outside_limit": 2}


def test_the_lower_distance_is_the_better(tmp_path):
    for n in range(7):
        put(
            tmp_path / f"msd/imagesTr/c{n}.nii.gz",
            nifti(np.arange(block(1, 3).size, dtype=np.float32).reshape(block(1, 3).shape) + n),
        )
        put(tmp_path / f"msd/labelsTr/c{n}.nii.gz", nifti(block(1, 4)))
    training = [{"image": f"./imagesTr/c{n}.nii.gz", "label": f"./labelsTr/c{n}.nii.gz"} for n in range(7)]
    described = {"name": "Blocks", "modality": {"0": "CT"}, "labels": {"0": "background", "1": "block"}}
    (tmp_path / "msd/dataset.json").write_text(json.dumps(described | {"training": training}))
    bench = overread.import_benchmark("msd", tmp_path / "msd", out=tmp_path / "bench").path
    for name, stop in (("far", 2), ("near", 4)):
        for n in range(7):
            put(tmp_path / f"{name}-outputs/c{n}/dseg.nii.gz", nifti(block(1, stop)))
        overread.score(bench, tmp_path / f"{name}-outputs", out=tmp_path / name)
    [pair] = overread.compare([tmp_path / "far", tmp_path / "near"]).metrics["hd95"].pairs
    assert pair.difference > 0
    assert (pair.p, pair.better) == (pytest.approx(2 / 2**7), 1)


def test_a_judged_metric_needs_one_judge(tmp_path, server):
    bench = qa_benchmark(tmp_path, [{"answer": "left lung"}, {"answer": "liver"}])
    for name, temperature in (("a", 0.0), ("b", 0.0), ("c", 1.0)):
        score_answers(bench, ["", ""], name, judge=server.model(temperature=temperature))
    score_answers(bench, ["", ""], "d")
    found = {name: overread.compare([tmp_path / "a", tmp_path / name]) for name in "bcd"}
    assert found["b"].metrics["judged_accuracy"].values == (0, 0)
    assert "judges or their settings differ" in found["c"].left_out["judged_accuracy"]
    assert found["d"].left_out == {"judged_accuracy": "not measured in every run"}
