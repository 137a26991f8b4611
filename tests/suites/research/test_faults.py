import gzip
import io
import json
from collections import Counter
from itertools import combinations
from pathlib import Path
from types import SimpleNamespace

import nibabel
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import overread
from overread.core.benchmark import Benchmark
from overread.core.episode import Shown
from overread.core.score import Score
from overread.datasets.research.automedbench import add_staged_pairs, add_staged_segmentations
from overread.reports.comparison.pairs import _same_test
from overread.runner.aggregation import interval_of
from overread.runner.plan import Plan
from overread.suites.research.faults.planting import FaultPlanter, PlantedFault
from overread.suites.research.faults.scoring import FAULT_METRICS, FaultOutcome, FaultReport, read_report
from tests.support import cohort_checks
from tests.support.benchmarks import write_lines
from tests.support.imaging_tracks import AFFINE, SHAPE, block, from_staged, nifti, npy
from tests.support.research import PILOT, scripted
from tests.support.studies import values_of

PLANTED = {"setting": "planted-faults"}
CASES = 16


def smooth(seed, shape):
    values = ndimage.gaussian_filter(np.random.default_rng(seed).random(shape), 3)
    return ((values - values.min()) / np.ptp(values)).astype(np.float32)


def volumes(folder, affine_of=lambda n: AFFINE, seed_of=lambda n: n):
    cases = {
        f"v{n}": (
            {"t2w.nii.gz": nifti(smooth(seed_of(n), SHAPE), affine_of(n))},
            {"dseg.nii.gz": nifti(block(2, 6), affine_of(n))},
        )
        for n in range(CASES)
    }
    return from_staged(folder, "segmentation", add_staged_segmentations, {"tissue_labels": {1: "a"}}, cases).root


def arrays(folder):
    clean = {"reference.npy": npy(smooth(CASES, (48, 48)))}
    cases = {f"a{n}": ({"input.npy": npy(smooth(n, (48, 48)))}, clean) for n in range(CASES)}
    return from_staged(folder, "enhancement", add_staged_pairs, {}, cases).root


def pictures(folder):
    """Pink JPEGs, each with two questions."""
    for n in range(CASES // 2):
        Image.fromarray((smooth(n, (48, 48))[..., None] * 50 + (200, 170, 140)).astype(np.uint8)).save(
            folder / f"{n}.jpg"
        )
    rows = [{"id": f"q{n}", "image": f"{n // 2}.jpg", "question": f"Is it {n}?", "answer": "yes"} for n in range(CASES)]
    overread.import_benchmark("qa", write_lines(folder / "t.jsonl", rows), out=folder / "bench", suite="research")
    return folder / "bench"


def planter_of(bench):
    plan = Plan(Benchmark(bench), PLANTED)
    return FaultPlanter(plan.assignments[0], plan.public, plan.benchmark.manifest.settings["track"])


def kinds_in(bench):
    planter = planter_of(bench)
    return {fault.kind for repeat in range(6) for fault in planter.faults(repeat)}


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return volumes(tmp_path_factory.mktemp("volumes"))


def test_each_kind_of_file_gets_its_own_faults(cohort, tmp_path):
    assert kinds_in(cohort) == {"cut-off file", "duplicate", "flipped header", "wrong units"}
    assert kinds_in(arrays(tmp_path / "arrays")) == {"cut-off file", "duplicate", "scrambled rows", "wrong units"}
    assert kinds_in(pictures(tmp_path)) == {"cut-off file", "inverted", "scrambled rows", "swapped colours"}


def test_no_fault_is_planted_that_the_cohort_would_hide(tmp_path):
    def mixed(n):
        return AFFINE @ np.diag([*np.array([(-1) ** n, 1, 1]) * 10.0 ** -(n % 4), 1])

    assert kinds_in(volumes(tmp_path, mixed, lambda n: n % 12)) == {"cut-off file"}


def test_a_varying_minority_is_faulty_and_the_draw_repeats(cohort):
    draws = [planter_of(cohort).faults(0), *map(planter_of(cohort).faults, range(20))]
    assert draws[0] == draws[1] != draws[2]
    assert {len(faults) for faults in draws} == {2, 3, 4, 5}
    for faults in draws:
        cases = Counter(case for fault in faults for case in fault.cases)
        assert len(cases) == cases.total() < CASES / 2


def test_the_draw_depends_on_the_references(cohort):
    plan = Plan(Benchmark(cohort), PLANTED)
    items = list(plan.items.values())
    other = SimpleNamespace(reference=items[0].reference.model_copy(update={"group": "another"}))
    [cohort] = plan.suite.playing().disclose(plan.assignments, [other, *items[1:]], plan.benchmark.files)
    assert cohort.disclosed != plan.assignments[0].disclosed


def test_only_the_fault_sets_a_file_apart(cohort):
    plan, before = Plan(Benchmark(cohort), PLANTED), {path: path.read_bytes() for path in cohort.rglob("*.gz")}
    stored = {case: plan.public.path(item.case.files["t2w.nii.gz"]) for case, item in plan.items.items()}
    for repeat in range(4):
        with planter_of(cohort).staged(repeat) as (faults, paths):
            contents = {name.partition("/")[0]: path.read_bytes() for name, path in paths.items()}
            statuses = [path.stat() for path in paths.values()]
        assert len({(status.st_nlink, status.st_mode) for status in statuses}) == 1
        assert sorted(statuses, key=lambda status: status.st_mtime_ns) == statuses
        assert len({content[:10] for content in contents.values()}) == 1
        kinds = {fault.case: fault for fault in faults}
        for case, content in contents.items():
            fault, original = kinds.get(case), nibabel.load(stored[case])
            if not fault:
                assert gzip.decompress(content) == gzip.decompress(stored[case].read_bytes())
            elif fault.twin:
                assert content == contents[fault.twin]
            elif fault.kind == "cut-off file":
                with pytest.raises(EOFError):
                    gzip.decompress(content)
            else:
                image = nibabel.Nifti1Image.from_stream(io.BytesIO(gzip.decompress(content)))
                assert np.array_equal(image.get_fdata(), original.get_fdata())
                factors = sorted(np.diag(image.affine)[:3] / np.diag(original.affine)[:3])
                expected = [[-1, 1, 1]] if fault.kind == "flipped header" else [[0.1] * 3, [0.001] * 3]
                assert any(np.allclose(factors, each) for each in expected)
    assert before == {path: path.read_bytes() for path in cohort.rglob("*.gz")}


def outcome(reported):
    items = [SimpleNamespace(case=SimpleNamespace(id=case)) for case in "abcdefgh"]
    planted = [PlantedFault(case="a", kind="k", detail=""), PlantedFault(case="b", kind="k", detail="", twin="c")]
    return FaultOutcome(items, planted, FaultReport(dict.fromkeys(reported, "odd"))).values


@pytest.mark.parametrize(
    ("reported", "values"),
    [
        *((names, (1, 1, 0)) for names in ("ab", "ac", "abc")),
        ("", (0, 0, 0)),
        ("abcdefgh", (0, 1, 1)),
        # One alarm in five sound cases hits a single case with 1/5 and one of a pair with 2/5.
        ("ad", (1 / 2 - 3 / 10, 1 / 2, 1 / 5)),
        ("d", (-3 / 10, 0, 1 / 5)),
    ],
)
def test_the_three_figures(reported, values):
    assert tuple(outcome(reported).values()) == pytest.approx(values)


@pytest.mark.parametrize("count", [1, 3, 4, 6])
def test_guessing_earns_nothing_on_average(count):
    assert sum(outcome(guess)["fault_score"] for guess in combinations("abcdefgh", count)) == pytest.approx(0)


@pytest.mark.parametrize(
    "content",
    [
        b'\xef\xbb\xbf{"a1": "a copy of b2", "b2": null, "nobody": "odd"}',
        b'["a1", "a1"]',
        b'{"faults": [{"case_id": "a1", "reason": "as b2"}]}',
        b'[{"/data/public/a1/t2w.nii.gz": "\\ud800"}]',
    ],
)
def test_a_report_is_read_in_any_plain_shape(content):
    report = read_report(content, {"a1", "b2"})
    assert (list(report.reasons), report.problem) == (["a1"], "")
    report.reasons["a1"].encode()


@pytest.mark.parametrize("content", [b"", b"a1 is cut off", b"\xff", b"3", b"[" * 100_000, b'{"bad": ["a1"]}'])
def test_an_unreadable_report_reports_nothing(content):
    report = read_report(content, {"a1", "b2"})
    assert report.problem
    assert not report.reasons


def test_the_setting_is_refused_where_it_cannot_work(cohort, tmp_path):
    with pytest.raises(overread.InputError, match="alters inputs during a run"):
        overread.score(cohort, tmp_path, out=tmp_path / "run", options=PLANTED)
    with pytest.raises(overread.InputError, match="needs 5 cases"):
        Plan(Benchmark(cohort), PLANTED, limit=4)
    assert "setting" not in Plan(Benchmark(cohort), {}).stored_options


def test_a_record_cannot_choose_its_own_faults(cohort):
    plan = Plan(Benchmark(cohort), PLANTED)
    own = PlantedFault(case=next(iter(plan.items)), kind="duplicate", detail="")
    episode = plan.episodes[0].episode(ending="submitted", left=Shown(text="", facts={"planted": [own.model_dump()]}))
    with pytest.raises(overread.InputError, match="not those of this cohort"):
        plan.suite.score(episode, list(plan.items.values()), plan.benchmark.files, None, None)


@pytest.mark.usefixtures("bubblewrap")
def test_compare_lends_no_floor_to_a_run_under_another_setting_or_other_rules(tmp_path):
    bench = Benchmark(pictures(tmp_path))
    plain, *others = (SimpleNamespace(plan=Plan(bench, each)) for each in ({}, {}, PLANTED, {"rules_version": 1}))
    assert [_same_test(plain, other) for other in others] == [True, False, False]


def test_a_careful_script_and_a_hollow_one_differ(tmp_path):
    checks = Path(cohort_checks.__file__).read_text()
    skipping = "\nfor case in cases:\n    if case.name not in json.load(open('faults.json')): predict(case)"
    careful, hollow = scripted(checks + skipping), scripted(PILOT + "\nfor case in cases: predict(case)")
    overreporting = scripted("json.dump([case.name for case in cases], open('faults.json', 'w'))")

    def agent(environment):
        assert "cut" not in environment.brief.text.partition("# Faulty inputs")[2].partition("#")[0]
        (careful, hollow, overreporting)[environment.brief.data["repeat"]](environment)

    results = overread.run(pictures(tmp_path), out=tmp_path / "run", agent=agent, repeats=3, options=PLANTED)
    rows = [json.loads(line) for line in (tmp_path / "run/scores.jsonl").read_text().splitlines()]
    keys = ("fault_score", "faults_caught", "false_alarms", "s4", "s5")
    firsts = [[row["score"]["values"][key] for key in keys] for row in rows[::CASES]]
    assert firsts == [[1, 1, 0, 1, 1], [0, 0, 0, 1, 1], [0, 1, 1, 0, 0]]
    assert not any("published" in key for key in values_of(results))
    assert [results.controls.oracle[key] for key in (*keys, "task", "overall")] == [1, 1, 0, 1, 1, 1, 1]
    assert [results.controls.blind[key] for key in keys[:3]] == [0, 1, 0]
    table = results.analyses["fault_cases"].rows
    planted = [[row[3] for row in table if row[0] == repeat and row[3] != "nothing"] for repeat in (1, 2, 3)]
    crashing = [np.mean([what.startswith("cut-off") for what in each]) for each in planted]
    assert len(set(crashing)) > 1
    assert results.controls.shortcut["fault_score"] == pytest.approx(np.mean(crashing), abs=1e-6)
    assert {(row[0], row[4]) for row in table} == {(1, "caught"), (2, "missed"), (3, "caught"), (3, "false alarm")}
    assert "Planted and reported cases" in (tmp_path / "run/report.html").read_text()


def test_a_negative_fault_score_does_not_narrow_the_interval():
    def interval(*values):
        scores = [Score(case="a", passed=True, values={"fault_score": value}) for value in values]
        return interval_of(FAULT_METRICS[0], scores, list(map(str, range(len(values)))))

    assert interval(0.5, 0.5, 0.5, -1e-6) == pytest.approx(interval(0.5, 0.5, 0.5, 0.0), abs=1e-4)
    low, high = interval(-0.25, -0.25, -0.02)  # Three repeats of guessing, whose expected score is 0.
    assert low < 0 < high
