import numpy as np
import pytest

from overread.metrics.froc import RATES, RankedMarks, froc_score, recall_at, thinned


def curve(hits, false, lesions, cases):
    marks = RankedMarks([*hits, *false], [True] * len(hits) + [False] * len(false))
    return marks.curve(np.ones(len(hits) + len(false)), lesions=lesions, cases=cases)


@pytest.mark.parametrize(
    ("hits", "false", "expected"),
    [
        ([], [], [0] * 7),
        ([], [0.5], [0] * 7),
        ([0.1] * 4, [], [1] * 7),
        # In two cases, one false mark is half a mark a case. The curve rises there, and its top counts.
        ([0.9, 0.5], [0.7], [0.25, 0.25, 0.5, 0.5, 0.5, 0.5, 0.5]),
        # Four hits that are tied with four false marks give a straight line to (2, 1).
        ([1] * 4, [1] * 4, [1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 1, 1]),
        ([0.1] * 4, [0.2] * 17, [0] * 7),
    ],
)
def test_recall_is_as_worked_out_on_paper(hits, false, expected):
    found = curve(hits, false, lesions=4, cases=2)
    assert recall_at(found).tolist() == pytest.approx(expected)
    assert froc_score(found) == pytest.approx(sum(expected) / 7)


def test_a_count_is_the_same_as_that_many_marks():
    marks = RankedMarks([0.9, 0.8, 0.7, 0.6, 0.5], [True, False, True, False, True])
    counted = marks.curve([2, 0, 1, 3, 1], lesions=5, cases=4)
    assert recall_at(counted).tolist() == recall_at(curve([0.9, 0.9, 0.7, 0.5], [0.6] * 3, 5, 4)).tolist()


@pytest.mark.parametrize("decimals", [1, 3, 9])
def test_thinning_keeps_the_ends_and_the_recall_at_each_rate(decimals):
    random = np.random.default_rng(decimals)
    whole = curve(random.beta(3, 2, 2000).round(decimals), random.beta(2, 3, 4000).round(decimals), 2500, 400)
    thin = thinned(whole, 30)
    assert len(thin[0]) <= 30 + 2 * len(RATES)
    assert np.column_stack(thin)[[0, -1]].tolist() == [[0, 0], [10, 0.8]]
    assert recall_at(thin) == pytest.approx(recall_at(whole))
