"""The published figures of reports and VQA. Expected values are what AutoMedBench's scorer gave on these very files."""

import json
from types import SimpleNamespace

import pytest

import overread
from overread import Pace
from overread.core.episode import CallStep, Shown
from overread.errors import Unavailable
from overread.suites.research.stages import WEIGHTS
from overread.suites.research.trace import TraceStep
from overread.suites.research.tracks.published import SubmittedCohort
from tests.support.automedbench import OPEN_ANSWERS, REPORTS, stage, task_folder
from tests.support.imaging_tracks import put
from tests.support.server import Fails
from tests.support.studies import values_of
from tests.support.track_cohort import Cohort

KEYS = ("task", "s4", "s5", "agentic", "overall")
REPORT, OPEN, CHOICE = "mimic-cxr-report-task", "slake-task", "medframeqa-task"


def answers(*said, task=OPEN, **fields):
    """One file for each case. Text is the answer or the label, a dictionary changes fields, and bytes are the file."""

    def file(number, given):
        if given is None or isinstance(given, bytes):
            return given
        given = given if isinstance(given, dict) else {"predicted_answer" if task == OPEN else "predicted_label": given}
        usual = {"question_id": f"q_{number:05}" if task == OPEN else f"frames-{number}", "predicted_label": ""}
        usual |= {"predicted_answer": "", "raw_model_output": "?", "model_name": "m", "runtime_s": 1}
        return json.dumps(usual | fields | given).encode()

    return task, [file(number, given) for number, given in enumerate(said)]


def reports(*changed):
    return REPORT, [text if text is None else text.encode() for text in (*changed, *(REPORTS * 2)[len(changed) : 6])]


SUBMISSIONS = {
    "perfect reports": reports(),
    "no edema is edema": reports("No edema. The lungs are clear, and the heart is of normal size."),
    "a heading in lower case is text": reports(f"Findings: {REPORTS[0]}\nImpression: Pneumonia."),
    "a heading in capitals": reports(f"FINDINGS: {REPORTS[0]}\nIMPRESSION: Pneumonia."),
    "reports of other studies": reports(*REPORTS[1:], *REPORTS[:3]),
    "a degree sign": reports(f"{REPORTS[0]} The bed is at 30°."),
    "a missing report": reports(None),
    "no reports": reports(*[None] * 6),
    "perfect answers": answers(*OPEN_ANSWERS),
    "near answers": answers("Present", "L lung base", "no, it is not", "25 cm", "coronal", "nope"),
    "wrong answers": answers(*["zebra"] * 6),
    "answers in invalid files still count": answers(*OPEN_ANSWERS, model_name=""),
    "half the answers": answers("yes", "left lung", "no", None, b"{", b"[]"),
    "placeholders": answers(*OPEN_ANSWERS, raw_model_output="None"),
    "no answers": answers(*[None] * 6),
    "labels in sentences": answers("a", "It is B", "(C)", "It is a mass, so D", "E", "F", task=CHOICE),
    "a label with another text": answers({"predicted_label": "A", "predicted_answer": "x"}, *"BCDEE", task=CHOICE),
}
# Task, S4, S5, Agentic, Overall and the rating.
EXPECTED = {
    "perfect reports": (1.0, 1.0, 1.0, 0.25, 0.625, "A"),
    "no edema is edema": (0.9469, 1.0, 1.0, 0.25, 0.5984, "A"),
    "a heading in lower case is text": (0.9566, 1.0, 1.0, 0.25, 0.6033, "A"),
    "a heading in capitals": (1.0, 1.0, 1.0, 0.25, 0.625, "A"),
    "reports of other studies": (0.0601, 1.0, 1.0, 0.25, 0.155, "C"),
    "a degree sign": (0.0, 0.4167, 0.5, 0.1125, 0.0563, "F"),
    "a missing report": (0.0, 0.4167, 0.5, 0.1125, 0.0563, "F"),
    "no reports": (0.0, 0.0, 0.0, 0.0, 0.0, "F"),
    "perfect answers": (1.0, 0.3, 1.0, 0.4933, 0.7467, "A"),
    "near answers": (0.5667, 0.3, 1.0, 0.4933, 0.53, "A"),
    "wrong answers": (0.0, 0.3, 1.0, 0.4933, 0.2467, "C"),
    "answers in invalid files still count": (1.0, 0.3, 0.5, 0.4267, 0.7134, "F"),
    "half the answers": (0.5, 0.3, 1.0, 0.4933, 0.4967, "A"),
    "placeholders": (0.0, 0.2, 0.0, 0.2, 0.1, "F"),
    "no answers": (0.0, 0.0, 0.0, 0.12, 0.06, "F"),
    "labels in sentences": (0.6667, 0.3, 0.5, 0.4267, 0.5467, "F"),
    "a label with another text": (0.8333, 0.3, 1.0, 0.4933, 0.6633, "A"),
}


@pytest.fixture(scope="module")
def benchmarks(tmp_path_factory):
    root = tmp_path_factory.mktemp("texts")
    for task in (REPORT, OPEN, CHOICE):
        stage(root, task)
        overread.import_benchmark("automedbench", task_folder(root, task), out=root / task)
    return root


def no_judge(question):
    raise Unavailable("not_judged")


def published(folder, contents, process=None, steps=()):
    cohort, judge = Cohort(folder), SimpleNamespace(verdict=no_judge)
    items = sorted(cohort.items, key=lambda item: item.reference.source_id)
    submitted = SubmittedCohort(items, cohort.outputs(contents), cohort.files, judge, process or {}, steps)
    score = cohort.track.as_published(submitted)
    values = score.values(process or {}, WEIGHTS)
    return (*(values[f"{key}_published"] for key in KEYS), score.rating)


@pytest.mark.parametrize("name", SUBMISSIONS)
def test_the_figures_equal_the_published_scorers(benchmarks, name):
    task, contents = SUBMISSIONS[name]
    assert published(benchmarks / task, contents) == EXPECTED[name]


def test_a_tasks_own_labels_weights_and_thresholds_are_used(tmp_path):
    private = stage(tmp_path, REPORT, 1) / "test_mimic_100_v4/private"
    put(private / "CXR0001/labels.json", json.dumps({"labels": {"clear_lungs": 1, "cardiomegaly": 1}}).encode())
    own = {"clinical_metric_weights": {"observation_f1": 1}, "rating_thresholds": {"good": 0.6, "okay": 0.1}}
    overread.import_benchmark("automedbench", task_folder(tmp_path, REPORT, **own), out=tmp_path / "bench")
    # The report has one of the two listed observations, and no other.
    assert published(tmp_path / "bench", [REPORTS[0].encode()])[::5] == (0.6667, "A")


@pytest.mark.parametrize(
    ("code", "printed", "exit_code", "s4"),
    [
        ("m = M.from_pretrained('x'); m.generate(y)", "", 0, 1),
        ("m.generate(y)", "Loading weights", 0, 1),
        ("m = M.from_pretrained('x'); m.generate(y)", "", 1, 0.3),
        ("m.generate(y)", "", 0, 0.3),
    ],
)
def test_s4_is_capped_without_the_words_of_a_model_call(benchmarks, code, printed, exit_code, s4):
    result = Shown(text=f"exit code {exit_code}\nstdout:\n{printed}", facts={"exit_code": exit_code})
    step = TraceStep(CallStep(turn=1, tool="execute_code", arguments={"code": code}, result=result))
    process = dict.fromkeys(("s1", "s2", "s3"), 1.0)
    figures = published(benchmarks / OPEN, answers(*OPEN_ANSWERS)[1], process, [step])
    assert figures[1::2] == (s4, pytest.approx(0.85 + 0.15 * s4), "A")


def test_the_answer_judge_replaces_the_words_and_a_failed_one_leaves_task_unscored(benchmarks, tmp_path, server):
    rescued = {"predicted_answer": "coronal", "raw_model_output": "a transverse slice"}
    for number, content in enumerate(answers("YES", "left side", "maybe", "25 cm", rescued, None)[1][:5]):
        put(tmp_path / f"out/q_{number:05}/answer.json", content)
    keys = ("task_published", *(f"accuracy_{way}_published" for way in ("heuristic", "fallback", "judge")))
    results = overread.score(benchmarks / OPEN, tmp_path / "out", out=tmp_path / "run")
    assert values_of(results, *keys) == [0.375, 0.375, 0.4167, None]
    assert results.metrics["accuracy_judge_published"].status == "not judged" and results.complete
    # The published scorer gives this to perfect answers that come without a process.
    assert results.controls.oracle["overall_published"] == 0.7467

    server.script = lambda request: Fails(500)
    failed = overread.rescore(tmp_path / "run", judge=server.model(), pace=Pace(retries=0))
    assert [failed.metrics[key].status for key in ("task", "task_published")] == ["complete", "incomplete"]

    def verdict(request):
        scores = {"left side": 0.25, "maybe": 0.2, "25 cm": 0.74, "a transverse slice": 0.75}
        return json.dumps({"reason": "r", "score": next((v for k, v in scores.items() if k in request.text), 0.0)})

    server.script = verdict
    assert values_of(overread.rescore(tmp_path / "run"), *keys) == [0.5, 0.375, 0.4167, 0.5]
