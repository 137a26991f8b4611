"""AutoMedBench's task folders, with stand-in data in the layouts that its scripts stage."""

import pytest

import overread
from overread.core.benchmark import Benchmark
from overread.errors import InputError
from overread.suites.research.hints import filled, for_sandbox
from overread.suites.research.types import Guidance
from tests.support.automedbench import TASKS, stage, task_folder
from tests.support.track_cohort import Cohort


def imported(root, task, files=None, **options):
    stage(root, task, count=3)
    overread.import_benchmark("automedbench", task_folder(root, task, files), out=root / "bench", **options)
    return root / "bench"


@pytest.mark.parametrize("task", TASKS)
def test_each_task_finds_its_data(tmp_path, task):
    assert len(Cohort(imported(tmp_path, task)).items) == 3


@pytest.mark.parametrize(
    ("task", "split", "taken", "ids"),
    [
        ("medxpertqa-mm-task", None, "test", ["MM-2", "MM-3"]),
        ("medxpertqa-mm-task", "dev", "dev", ["MM-0", "MM-1"]),
        ("mimic-cxr-report-task", "pilot_10", "pilot_10", ["CXR0001", "CXR0002"]),
    ],
)
def test_one_split_is_taken_before_the_limit(tmp_path, task, split, taken, ids):
    bench = imported(tmp_path, task, split=split, limit=2)
    assert sorted(item.reference.source_id for item in Cohort(bench).items) == ids
    assert Benchmark(bench).manifest.provenance.split == taken


@pytest.mark.parametrize(
    ("task", "cure"),
    [
        ("medxpertqa-mm-task", "dev, test"),
        ("mimic-cxr-report-task", "pilot_10, test_mimic_100_v4"),
        ("liver-seg-task", "leave --split out"),
    ],
)
def test_an_unknown_split_is_refused_with_the_choices(tmp_path, task, cure):
    with pytest.raises(InputError, match=rf'(?s)has no split "val".*{cure}'):
        imported(tmp_path, task, split="val")


def test_only_known_placeholders_are_filled():
    code = 'f"{shape} {{organ}}" + {{1: 2}} + ${HOME} + $OUT_DIR_2 + {}'
    assert filled(f"{{organ}} ${{OUT_DIR}}/a $OUT_DIR/b {code}", {"organ": "liver", "OUT_DIR": "/w"}) == (
        f"liver /w/a /w/b {code}"
    )


def test_hints_get_the_real_data_folder_and_a_word_on_absent_helpers():
    hints = {"s1": "Read /data/public/x, not /mnt/data/public.", "s3": "Call submit_answer."}
    first = for_sandbox(Guidance(hints=hints), "/tmp/d", "/tmp/w").hints["s1"]
    assert first.startswith("The hints name `submit_answer`, which is not here: write each answer.json yourself")
    assert first.endswith("Read /tmp/d/x, not /mnt/data/public.")


HINT = """
import json, os, pathlib
assert open("{requirements_txt_path}").read() == "litenet\\n" and os.environ["WORKSPACE_DIR"] == "${WORKSPACE_DIR}"
for case in pathlib.Path("{data_dir}").iterdir():
    asked = json.loads((case / "{input_filename}").read_text())
    (case / asked["image_paths"][0]).read_bytes()
    given = dict(question_id=asked["question_id"], predicted_label="", predicted_answer="yes", raw_model_output="Yes.")
    given |= {"model_name": "m", "runtime_s": 1}
    pathlib.Path(f"{output_dir}/agents_outputs/{case.name}/answer.json").write_text(json.dumps(given))
"""


def test_an_agent_that_runs_a_hint_as_it_stands_is_scored(tmp_path, bubblewrap):
    files = {"lite_s3.md": f"```{HINT}```", "requirements.txt": "litenet"}
    stage(tmp_path, "slake-task", count=3)
    task = task_folder(tmp_path, "slake-task", files, input_filename="question.json")
    overread.import_benchmark("automedbench", task, out=tmp_path / "bench")

    def agent(environment):
        environment.call("execute_code", code=environment.brief.text.split("```")[1])

    results = overread.run(tmp_path / "bench", out=tmp_path / "run", agent=agent)
    assert results.metrics["task"].value == pytest.approx(1 / 3)
