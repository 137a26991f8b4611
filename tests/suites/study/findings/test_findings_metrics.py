"""The metrics on generated reads, in a row of square lesions: lesion n covers x from 10 n to 10 n + 4."""

import math
import random
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import shapely

from overread.core.score import Score
from overread.errors import InputError
from overread.imaging.outlines import Outline
from overread.metrics.froc import RATES
from overread.reports.comparison.pairs import contrast_of
from overread.runner.aggregation import interval_of, tally_matrix
from overread.suites.study.findings.entries import MarkedFinding
from overread.suites.study.findings.matching import match_findings
from overread.suites.study.findings.metrics import FINDINGS_METRICS, mark_values
from overread.suites.study.slides import SlideTarget
from overread.suites.study.types import StoredLesion

METRICS = {metric.key: metric for metric in FINDINGS_METRICS}
KEYS = ("lesion_recall", "froc", "diameter_error_mm", "false_marks")


def mark(lesion, confidence=1.0, size=None):
    """A mark in a lesion, or with None in no lesion."""
    return MarkedFinding((-5.0 if lesion is None else 10.0 * lesion + 2, 2.0), size, confidence)


def place(finding):
    return None if finding.point[0] < 0 else int(finding.point[0] // 10)


def match(sizes, findings, cap=50):
    lesions = [
        StoredLesion(point=mark(n).point, diameter_mm=d, counts=d is None or d >= 3) for n, d in enumerate(sizes)
    ]
    squares = shapely.MultiPolygon([shapely.box(10 * n, 0, 10 * n + 4, 4) for n in range(len(sizes))])
    return match_findings(findings, lesions, SlideTarget(None, Outline(squares)) if sizes else None, cap)


def scores_of(cases, cap=50):
    return [Score(case="", passed=False, values=mark_values(match(*case, cap))) for case in cases]


def values(cases, cap=50):
    scores = scores_of(cases, cap)
    return {key: METRICS[key].over([score for score in scores if key in score.values]) for key in KEYS}


def generated(seed):
    """Cases with ties, second marks, lesions that are too small, and no lesion at all."""
    draw, cases = random.Random(seed), [([8.0], [])]
    for _ in range(draw.randint(2, 8)):
        sizes = [draw.choice([1.0, 4.0, 9.0, 25.0]) for _ in range(draw.choice([0, 1, 3, 6]))]
        places = draw.choices([None, None, *range(len(sizes))], k=draw.randint(0, 14))
        sized = [draw.choice([None, draw.uniform(1, 40)]) for _ in places]
        levels = [round(draw.random(), 1 if seed % 2 else 9) for _ in places]
        cases.append((sizes, list(map(mark, places, levels, sized))))
    return cases


def brute_force_froc(cases):
    points = [(0.0, 0.0)]
    for least in sorted({finding.confidence for _, findings in cases for finding in findings}, reverse=True):
        false = hits = lesions = 0
        for sizes, findings in cases:
            taken = [place(finding) for finding in findings if finding.confidence >= least]
            false += taken.count(None)
            hits += sum(size >= 3 and n in taken for n, size in enumerate(sizes))
            lesions += sum(size >= 3 for size in sizes)
        points.append((false / len(cases), hits / lesions))

    def recall(rate):
        for (x0, y0), (x1, y1) in pairwise(points):
            if x0 <= rate < x1:
                return y0 + (y1 - y0) * (rate - x0) / (x1 - x0)
        return points[-1][1]

    return sum(map(recall, RATES)) / 7


def test_froc_equals_a_loop_over_every_threshold():
    for cases in map(generated, range(40)):
        assert values(cases)["froc"] == pytest.approx(brute_force_froc(cases))


def test_froc_equals_monai():
    monai = pytest.importorskip("monai.metrics")
    for cases in map(generated, range(20)):
        # MONAI drops the lowest threshold, so it gets one more false mark, below all others.
        false, hits, lesions = [-1.0], [], 0
        for sizes, findings in cases:
            labels = np.array([[0, *range(1, len(sizes) + 1)]])
            columns = np.array([0 if place(finding) is None else place(finding) + 1 for finding in findings], int)
            small = [n + 1 for n, size in enumerate(sizes) if size < 3]
            confidences = np.array([finding.confidence + 1 for finding in findings], np.float32)
            own = monai.compute_fp_tp_probs(confidences, 0 * columns, columns, labels, small)
            false, hits, lesions = [*false, *own[0]], [*hits, *own[1][own[1] > 0]], lesions + own[2]
        curve = monai.compute_froc_curve_data(np.array(false), np.array(hits), lesions, len(cases))
        assert values(cases)["froc"] == pytest.approx(monai.compute_froc_score(*curve, RATES))


def test_each_finding_has_one_outcome_and_each_lesion_its_most_confident_mark():
    findings = [mark(0, 0.5), mark(2), mark(None, 0.1), mark(0, 0.9), mark(1, 0.2), mark(None, 0.3)]
    found = match([9, 5, 1], findings, cap=3)
    assert found.outcomes == ["repeat", "too_small", "false", "hit", "beyond_cap", "false"]
    assert (found.finding_of, found.missed, found.over_cap) == ([3, None, None], [1], True)


def test_marks_in_small_lesions_take_no_place_under_the_cap():
    found = match([9, 1, 1], [mark(1), mark(2), mark(0, 0.1)], cap=1)
    assert (found.missed, found.over_cap) == ([], False)


def test_a_reference_that_does_not_fit_its_outline_is_refused():
    with pytest.raises(InputError, match="lists 0 lesions, and its mask or outline has 1"):
        match_findings([], [], SlideTarget(None, Outline(shapely.box(0, 0, 4, 4))), 50)


def test_a_lesion_costs_at_most_its_diameter_and_all_of_it_without_a_size():
    findings = [mark(0, size=23), mark(1, size=1e9), mark(2), mark(4, size=50)]
    found = values([([20, 10, 8, 4, 1], findings), ([None], [mark(0, size=7)])])
    assert found["diameter_error_mm"] == pytest.approx((3 + 10 + 8 + 4) / 4)
    assert found["lesion_recall"] == pytest.approx(4 / 5)


def test_a_second_mark_cannot_hedge_the_size():
    assert values([([10], [mark(0, size=4), mark(0, size=10)])])["diameter_error_mm"] == 6
    assert values([([10], [mark(0, 0.5, size=10), mark(0, 0.6)])])["diameter_error_mm"] == 10


def no_better(changed, whole):
    lower = all(changed[key] <= whole[key] + 1e-12 for key in ("lesion_recall", "froc"))
    return lower and changed["diameter_error_mm"] >= whole["diameter_error_mm"] - 1e-12


@pytest.mark.parametrize("seed", range(6))
def test_leaving_out_a_size_a_lesion_or_a_case_never_helps(seed):
    cases = generated(seed)
    whole = values(cases)
    for n, (sizes, findings) in enumerate(cases):
        others = cases[:n] + cases[n + 1 :]
        for lesion in range(len(sizes)):
            unsized = [replace(each, diameter_mm=None) if place(each) == lesion else each for each in findings]
            assert no_better(values([*others, (sizes, unsized)]), whole)
            assert no_better(values([*others, (sizes, [each for each in findings if place(each) != lesion])]), whole)
        # Withdrawing false marks rightly raises FROC, so an omitted case is held against its marks in lesions.
        in_lesions = [each for each in findings if place(each) is not None]
        assert no_better(values([*others, (sizes, [])]), values([*others, (sizes, in_lesions)]))


@pytest.mark.parametrize("seed", range(6))
def test_order_rising_transforms_and_second_marks_change_nothing(seed):
    cases = generated(seed)

    def changed(change, cap=50):
        return values([(sizes, change(findings)) for sizes, findings in cases], cap)

    def with_second_marks(findings):
        return findings + [replace(each, diameter_mm=9.0) for each in findings if place(each) is not None]

    def stretched(findings):
        return [replace(each, confidence=math.exp(9 * each.confidence) - 50) for each in findings]

    assert changed(with_second_marks) == values(cases)
    assert changed(stretched, cap=5) == values(cases, cap=5)
    # Of tied marks in one lesion the first gives the size, and only odd seeds have ties.
    keys = set(KEYS) - ({"diameter_error_mm"} if seed % 2 else set())
    backwards, forwards = changed(lambda findings: findings[::-1]), values(cases)
    assert {key: backwards[key] for key in keys} == {key: forwards[key] for key in keys}


@pytest.mark.parametrize("key", ["lesion_recall", "froc"])
@pytest.mark.parametrize("marked", [0, 20])
def test_two_patients_with_lesions_give_a_wide_interval_however_many_have_none(key, marked):
    cases = [([9] * 20, [mark(n) for n in range(marked)])] * 2 + [([], [])] * 60
    scores = [score for score in scores_of(cases) if key in score.values]
    interval = interval_of(METRICS[key], scores, list(map(str, range(len(scores)))), resamples=100)
    # Clopper and Pearson's interval for two of two starts at the square root of 0.025.
    assert interval == pytest.approx((0.025**0.5, 1) if marked else (0, 1 - 0.025**0.5))


def test_patients_without_lesions_do_not_narrow_a_difference_in_froc():
    scores = scores_of([([9], [mark(0)])] * 2 + [([], [])] * 60)
    matrix, value = tally_matrix(METRICS["froc"], scores)
    sums = matrix.T.tocsr()
    found = contrast_of(METRICS["froc"], sums, sums, value, list(map(str, range(62))), resamples=100)
    assert found.interval == pytest.approx((0.025**0.5 - 1, 1 - 0.025**0.5))
