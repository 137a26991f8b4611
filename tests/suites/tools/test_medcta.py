import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import overread
from overread import InputError
from tests.support.benchmarks import references_of, write_image
from tests.support.studies import values_of

STEP = ("inst_acc", "tool_acc", "arg_acc", "summ_acc")


@pytest.fixture(scope="module")
def tasks(data):
    return json.loads((data / "medcta/dataset.json").read_text())


@pytest.fixture(scope="module")
def bench(data, tmp_path_factory):
    return overread.import_benchmark("medcta", data / "medcta", out=tmp_path_factory.mktemp("medcta") / "bench").path


def test_step_mode_has_the_published_denominators_a_perfect_oracle_and_a_high_floor(bench, tmp_path, open_page):
    results = overread.run(bench, out=tmp_path / "run", agent="oracle", options={"mode": "step"})
    assert [(results.metrics[key].n, results.metrics[key].value) for key in STEP] == [
        (448, 1),
        (341, 1),
        (341, 1),
        (107, 1),
    ]
    assert round(results.controls.blind["tool_acc"], 3) == 0.721 and results.metrics["g_acc"].status == "not observed"
    shown = open_page(tmp_path / "run/report.html").locator('[data-metric="tool_acc"] .floor-value').inner_text()
    assert float(shown) == round(results.controls.shortcut["tool_acc"], 3) > 0.721


def test_without_images_real_tools_are_refused_and_recorded_ones_work(bench, tmp_path):
    with pytest.raises(InputError, match="107 of the tasks have no image here"):
        overread.run(bench, out=tmp_path / "run", agent="oracle")
    results = overread.run(bench, out=tmp_path / "run", agent="oracle", options={"tools": "recorded"})
    assert values_of(results, "answer_match", "tool_f1", "strict_success") == [1, 1, 1] and not results.failures
    assert any(note.startswith("Recorded tools") for note in results.notes)


def test_a_prediction_file_of_step_mode_is_scored(bench, tasks, tmp_path):
    predicted = {
        key: [m for m in task["dialogs"] if m["role"] == "assistant"]
        for key, task in json.loads(json.dumps(tasks)).items()
    }
    predicted["20"][0]["tool_calls"][0]["function"]["arguments"]["image"] = "/data/" + tasks["20"]["files"][0]["path"]
    predicted["21"][0]["tool_calls"][0]["function"]["arguments"] = "{broken"
    predicted["21"][0]["error"] = {"type": "ARGS_ERROR", "msg": "bad JSON"}
    predicted["22"][0] = {
        "role": "assistant",
        "tool_calls": [{"function": {"name": "NoAction", "arguments": {}}}],
        "error": {"type": "API_ERROR"},
    }
    predicted["23"].pop()
    path = tmp_path / "p.json"
    path.write_text(
        json.dumps({key: {"gold": [], "prediction": steps, "steps": []} for key, steps in predicted.items()})
    )
    results = overread.score(bench, path, out=tmp_path / "run", options={"mode": "step"})
    assert values_of(results, *STEP) == pytest.approx([445 / 448, 340 / 341, 339 / 341, 106 / 107])
    assert results.failures == {"argument_error": 1, "protocol_error": 1, "missing": 1}
    assert overread.replay(tmp_path / "run").difference is None
    with pytest.raises(InputError, match="Give --mode step"):
        overread.score(bench, path, out=tmp_path / "other")


def test_a_prediction_file_of_auto_mode_is_scored(bench, tasks, tmp_path):
    predicted = {key: task["dialogs"][1:] for key, task in tasks.items() if key != "50"}
    predicted["51"] = predicted["51"][-1:]
    (tmp_path / "p.json").write_text(
        json.dumps({key: {"prediction": [messages]} for key, messages in predicted.items()})
    )
    results = overread.score(bench, tmp_path / "p.json", out=tmp_path / "run", options={"mode": "auto"})
    assert values_of(results, "answer_match", "strict_success") == pytest.approx([106 / 107, 105 / 107])
    assert results.failures == {"missing": 1} and results.submission.missing == ("50",)


def test_the_parquet_layout_gives_the_same_references_as_the_json(tasks, tmp_path):
    chosen, rows = {key: tasks[key] for key in ("8", "19")}, []
    for key, task in chosen.items():
        name = task["files"][0]["path"]
        image = {"bytes": write_image(tmp_path / "json" / name, int(key)).read_bytes(), "path": name}
        cells = {"trajectory": task["dialogs"], "tools_json": task["tools"], "gt_answer_json": task["gt_answer"]}
        rows.append({"id": int(key), "image": image, "image_path": name} | {k: json.dumps(v) for k, v in cells.items()})
    for folder in ("json/raw", "parquet/data"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "json/raw/dataset.json").write_text(json.dumps(chosen))
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "parquet/data/train.parquet")
    made = [
        overread.import_benchmark("medcta", tmp_path / name, out=tmp_path / f"{name}-bench")
        for name in ("json", "parquet")
    ]
    assert (
        made[0].benchmark_hash == made[1].benchmark_hash
        and len(list((tmp_path / "json-bench/public/files").iterdir())) == 2
    )
    assert max(len(turn["calls"]) for turn in references_of(tmp_path / "json-bench")["19"]["turns"]) == 2


@pytest.mark.parametrize(
    ("arguments", "kind", "failure"),
    [({"image": None}, "ARGS_ERROR", "argument_error"), (None, "API_ERROR", "api_error")],
)
def test_an_error_in_a_prediction_file_is_not_waived(bench, tasks, tmp_path, arguments, kind, failure):
    function = tasks["8"]["dialogs"][1]["tool_calls"][0]["function"]
    call = {"function": function | {"arguments": arguments or function["arguments"]}}
    step = {"role": " Assistant", "tool_calls": [call], "error": {"type": kind}}
    (tmp_path / "p.json").write_text(json.dumps({"8": {"prediction": [step]}}))
    results = overread.score(bench, tmp_path / "p.json", out=tmp_path / "run", options={"mode": "step"})
    assert (
        values_of(results, "inst_acc", "arg_acc") == pytest.approx([0, (arguments is None) / 341])
        and results.failures[failure] == 1
    )


def test_a_prediction_files_gold_shows_keys_that_mean_other_tasks(bench, tasks, tmp_path):
    records = [{"gold": task["dialogs"][1:], "prediction": [[{"content": "Unsure."}]]} for task in tasks.values()]
    (tmp_path / "p.json").write_text(json.dumps(records[5:]))
    with pytest.raises(InputError, match='"gold" contradicts'):
        overread.score(bench, tmp_path / "p.json", out=tmp_path / "run", options={"mode": "auto"})
    (tmp_path / "p.json").write_text(json.dumps(records[:-5]))
    results = overread.score(bench, tmp_path / "p.json", out=tmp_path / "run", options={"mode": "auto"})
    assert values_of(results, "answer_match") == [0]


def test_the_published_answer_accuracy_keeps_its_fault_and_reads_the_last_message_alone(bench, tasks, tmp_path):
    """GTA's evaluator gives the references' own dialogues 80 of 107."""
    predicted = {key: task["dialogs"][1:] for key, task in tasks.items()}
    first, second, *_ = (key for key, messages in predicted.items() if messages[-1]["content"].isalpha())
    predicted[first] = [*predicted[first], {"role": "assistant", "content": ""}]
    predicted[second] = [*predicted[second], predicted[second][0]]
    (path := tmp_path / "p.json").write_text(
        json.dumps({key: {"prediction": [each]} for key, each in predicted.items()})
    )
    results = overread.score(bench, path, out=tmp_path / "run")
    assert values_of(results, "answer_match", "answer_acc_published") == pytest.approx([1, 78 / 107])
    assert results.controls.oracle["answer_acc_published"] == pytest.approx(80 / 107)
