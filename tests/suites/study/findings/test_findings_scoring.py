import shutil
from pathlib import Path

import numpy as np
import pytest

import overread
from overread.core.artefacts import Artefacts
from overread.core.benchmark import Benchmark
from overread.core.environment import Budget
from overread.runner.plan import Plan
from tests.support.benchmarks import write_lines
from tests.support.studies import IN_FOCI, IN_LARGE, IN_SMALL, IN_SPECK, findings_benchmark, findings_slides

NOWHERE = (0.0, 30.0, 0.0)
# Twelve lesions of 2 x 2 x 2 voxels, and a point in each. None lies where another would in LPS.
SCATTERED = [np.s_[i : i + 2, 26:28, k : k + 2] for i in (4, 12, 20, 28) for k in (6, 18, 30)]
IN_SCATTERED = [(2.0 * i - 39, 13.0, 2.0 * k - 39) for i in (4, 12, 20, 28) for k in (6, 18, 30)]


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return findings_benchmark(tmp_path_factory.mktemp("findings"))


@pytest.fixture(scope="module")
def scattered(tmp_path_factory):
    return findings_benchmark(tmp_path_factory.mktemp("scattered"), {"s": SCATTERED, "n": ()})


class Frames(dict):
    def keep_frame(self, frame):
        self[frame.record.sha256] = frame.image


def planned_case(bench, case, **options):
    plan = Plan(Benchmark(bench), {"image_size": 128} | options)
    return plan, next(each for each in plan.episodes if plan.items_of(each)[0].reference.source_id == case)


def marks(*points, key="point_ras_mm"):
    return [point if isinstance(point, dict | str) else {key: list(point)} for point in points]


def submitted(bench, findings, answer="tumour", case="s"):
    plan, planned = planned_case(bench, case, track="C")
    episode = planned.episode(ending="submitted", submission={"answer": answer, "findings": findings})
    return plan.suite.score(episode, plan.items_of(planned), plan.benchmark.files, None, Artefacts(Path("unused")))[0]


def played(bench, calls, findings, **options):
    (plan, planned), frames = planned_case(bench, "s", **options), Frames()
    referee = plan.referee(planned, Budget(), frames)
    environment = overread.Environment(referee, planned.assignment.id)
    for tool, arguments in calls:
        assert not environment.call(tool, **arguments).error
    environment.submit("tumour", findings=findings)
    episode, artefacts = referee.episode(planned.assignment.id, 0), Artefacts(Path("unused"), frames.get)
    return plan.suite.score(episode, plan.items_of(planned), plan.benchmark.files, None, artefacts)[0]


def misses(score):
    return {key[1]: count for key, count in score.counts if key[0] == "miss"}


def share(score, key):
    return tuple(count for _, count in score.values[key])


def lps(point):
    return (-point[0], -point[1], point[2])


@pytest.mark.parametrize(
    ("case", "answer", "points", "failure"),
    [
        ("s", "tumour", [IN_LARGE, IN_SMALL], None),
        ("s", "tumour", [IN_LARGE, IN_SMALL, IN_SPECK, IN_LARGE], None),
        ("s", "tumour", [IN_LARGE], "mislocated"),
        ("s", "tumour", [], "no_evidence"),
        ("s", "tumour", [IN_LARGE, (-27, -27, -12)], "near_miss"),
        ("s", "tumour", [IN_LARGE, IN_SMALL, NOWHERE], "false_marks"),
        ("s", "tumour", [IN_LARGE, IN_SMALL, (1e11, -1e11, 1e11)], "false_marks"),
        ("s", "normal", [IN_LARGE, IN_SMALL], "decision"),
        ("s", "perhaps", [IN_LARGE, IN_SMALL], "unparseable"),
        ("s", "tumour", [IN_LARGE, IN_SMALL, "near the middle"], "unreadable_evidence"),
        ("s", "tumour", [IN_SMALL] + [IN_LARGE] * 49, None),
        ("s", "tumour", [IN_SMALL] + [IN_LARGE] * 50, "too_many_marks"),
        ("s", "tumour", [lps(IN_LARGE), lps(IN_SMALL), NOWHERE], "coordinate_mixup"),
        ("t", "tumour", [lps(IN_SMALL)], "coordinate_mixup"),
        ("t", "tumour", [(6, 6, 11)], "coordinate_mixup"),
        ("t", "tumour", [lps(IN_SMALL), NOWHERE], "mislocated"),
        ("n", "normal", [], None),
        ("n", "normal", [NOWHERE], "false_positive"),
        ("n", "tumour", [], "false_positive"),
    ],
)
def test_a_read_is_complete_or_has_one_failure(bench, case, answer, points, failure):
    score = submitted(bench, marks(*points), answer, case)
    assert (score.passed, score.values["complete_read"]) == (failure is None, failure is None)
    assert score.failure == failure


def test_chance_hits_in_other_coordinates_are_no_mixup(scattered):
    elsewhere = [(float(r), -30.0, 0.0) for r in range(10)]
    assert misses(submitted(scattered, marks(*map(lps, IN_SCATTERED[:2]), *elsewhere))) == {"mislocated": 12}
    assert misses(submitted(scattered, marks(*IN_SCATTERED[:3], *map(lps, IN_SCATTERED[3:6])))) == {"mislocated": 9}
    mixed_up = submitted(scattered, marks(*map(lps, IN_SCATTERED[:5]), *elsewhere))
    assert (mixed_up.failure, misses(mixed_up)) == ("coordinate_mixup", {"coordinate_mixup": 5, "mislocated": 7})
    assert [check.name for check in mixed_up.checks] == ["lesions", "false marks", "coordinate mixup", "mislocated"]


def test_marks_that_were_placed_in_pixels_are_a_mixup(scattered):
    # At 128 px over 80 mm, R 40 is the left edge and A 40 the top. The four lesions lie in one axial slice.
    positions = [((40 - r) * 1.6, (40 - a) * 1.6) for r, a, _ in IN_SCATTERED[::3]]
    calls = [("jump", {"point_ras_mm": IN_SCATTERED[0]}), *(("point_to_ras", {"x": x, "y": y}) for x, y in positions)]
    score = played(scattered, calls, marks(*[(40 - 0.08 * x, 40 - 0.08 * y, -27) for x, y in positions]))
    assert (score.failure, misses(score)) == ("coordinate_mixup", {"coordinate_mixup": 4, "search": 8})
    assert any("--positions pixels" in check.detail for check in score.checks)


def test_a_mark_beyond_the_cap_finds_nothing_and_may_still_be_false(bench):
    score = submitted(bench, marks(IN_LARGE, *[NOWHERE] * 60, IN_SMALL))
    assert (share(score, "lesion_recall"), score.values["false_marks"]) == ((1, 2), 60)
    assert misses(score) == {"too_many_marks": 1}


def test_each_lesion_was_either_never_visible_or_not_recognised(scattered):
    score = played(scattered, [("jump", {"point_ras_mm": IN_SCATTERED[0]})], marks(*IN_SCATTERED[:2]))
    # The slice shows four lesions, of which one is marked. The other mark is in a lesion that was never shown.
    assert (score.failure, misses(score)) == ("search", {"recognition": 3, "search": 7})
    assert (share(score, "lesion_recall"), share(score, "grounded_recall")) == ((2, 12), (1, 12))


@pytest.mark.parametrize(
    ("first", "options"), [([("window", {"width": 1, "level": 5000})], {}), ([], {"setting": "no-image"})]
)
def test_a_frame_that_hides_the_lesion_grounds_nothing(bench, first, options):
    score = played(bench, [*first, ("jump", {"point_ras_mm": IN_LARGE})], marks(IN_LARGE), **options)
    assert (share(score, "lesion_recall"), share(score, "grounded_recall")) == ((1, 2), (0, 2))


def test_an_episode_without_a_submission_misses_its_lesions_and_opens_no_file(bench):
    for case, lesions in (("s", 2), ("n", 0)):
        plan, planned = planned_case(bench, case)
        [score] = plan.suite.score(planned.episode(ending="no_answer"), plan.items_of(planned), NoFiles(), None, None)
        assert (score.passed, score.values["complete_read"], share(score, "froc")) == (False, 0, (lesions, 1))


class NoFiles:
    def __getattr__(self, name):
        return lambda *_: pytest.fail("a file was opened")


def test_slides_are_scored_in_level_0_pixels(tmp_path):
    bench = findings_slides(tmp_path)
    assert submitted(bench, marks(*IN_FOCI, key="point_px")).passed
    score = submitted(bench, marks(IN_FOCI[0], (1, 1), key="point_px"))
    assert (share(score, "lesion_recall"), score.values["false_marks"]) == ((1, 2), 1)


ANSWERS = [
    {
        "id": "s",
        "answer": "tumour",
        "findings": [
            {"point_ras_mm": IN_LARGE, "diameter_mm": 50, "confidence": 0.9},
            {"point_ras_mm": IN_SMALL, "confidence": 0.4},
        ],
    },
    {"id": "n", "answer": "tumour", "findings": [{"point_ras_mm": NOWHERE, "confidence": 0.5}]},
]


def test_a_run_has_the_metrics_and_tables_of_findings(bench, tmp_path):
    results = overread.score(bench, write_lines(tmp_path / "answers.jsonl", ANSWERS), out=tmp_path / "run")
    items = planned_case(bench, "s")[0].items.values()
    large, small, _ = (lesion.diameter_mm for lesion in max((item.reference.lesions for item in items), key=len))
    expected = {
        "task": 1 / 3,
        "lesion_recall": 2 / 3,
        "false_marks": 1 / 3,
        "froc": (2 * 1 / 3 + 5 * 2 / 3) / 7,
        "diameter_error_mm": (large + 2 * small) / 3,
        "complete_read": 1 / 3,
        "grounded_recall": None,
    }
    assert {key: estimate.value for key, estimate in results.metrics.items()} == pytest.approx(expected)
    tables = {key: table.rows for key, table in results.analyses.items()}
    assert tables["recall_by_size"] == (("5 to under 10 mm", 1, 2, 0.5), ("10 to under 20 mm", 1, 1, 1.0))
    assert tables["froc_curve"] == ((0, 0), (0, 0.3333), (0.3333, 0.3333), (0.3333, 0.6667))
    assert tables["size_error"][-1] == ("all", 1, 3, round(50 - large, 3), round(50 - large, 3))
    assert tables["kinds_of_miss"] == (
        ("lesion", "no answer", 1, 1),
        ("finding", "false mark", 1, 1),
        ("case", "wrong label", 1, 1),
    )


def test_an_unreadable_mask_is_unscored_and_the_tables_say_what_they_cover(bench, tmp_path):
    copy = shutil.copytree(bench.parent, tmp_path / "copy") / "bench"
    plan, planned = planned_case(copy, "s")
    plan.benchmark.files.path(plan.items_of(planned)[0].reference.region).write_bytes(b"")
    results = overread.score(copy, write_lines(tmp_path / "answers.jsonl", ANSWERS), out=tmp_path / "run")
    assert (results.metrics["froc"].unscored, results.metrics["lesion_recall"].unscored_as_zero) == (1, 0)
    assert "Episodes counted: 2. Any that errored are left out" in results.analyses["recall_by_size"].description


def test_repeats_of_one_answer_change_no_value_and_hardly_an_interval_and_runs_compare(bench, tmp_path):
    def agent(environment):
        environment.submit("tumour", findings=[{"point_ras_mm": IN_SMALL, "diameter_mm": 7}, *marks(NOWHERE)])

    options = {"track": "C", "image_size": 128}
    once, twice = (overread.run(bench, agent=agent, out=tmp_path / str(n), options=options, repeats=n) for n in (1, 2))
    for key in ("lesion_recall", "froc", "false_marks", "diameter_error_mm"):
        one, two = (results.metrics[key].model_dump(include={"value", "low", "high"}) for results in (once, twice))
        assert (one["value"], one) == (two["value"], pytest.approx(two, abs=0.01))
    # All marks are tied, so the curve is a straight line to (4/3, 2/3).
    assert once.metrics["froc"].value == pytest.approx((1 / 16 + 1 / 8 + 1 / 4 + 1 / 2 + 3 * 2 / 3) / 7)
    overread.score(bench, write_lines(tmp_path / "answers.jsonl", ANSWERS), out=tmp_path / "scored")
    [pair] = overread.compare([tmp_path / "2", tmp_path / "scored"]).metrics["froc"].pairs
    assert pair.difference == pytest.approx(once.metrics["froc"].value - 4 / 7)
    assert pair.low < 0 < pair.high
