import math

import numpy as np
import pytest
from scipy.stats import binomtest, t
from sklearn.metrics import cohen_kappa_score

from benchmarks.reader_panel import simulate
from overread.metrics.readers import PanelMean, concordance, unseen_share


def panel_of(scores):
    """`scores` is [readers, patients]."""
    rest = [np.delete(scores, patient, axis=1).mean(axis=1) for patient in range(scores.shape[1])]
    return PanelMean.of(scores.mean(axis=1), np.transpose(rest))


def test_the_variance_is_that_of_a_two_way_analysis_of_variance():
    # For a mean, Hillis showed that this model gives the (MS(R) + MS(C) - MS(RC)) / JK of readers crossed with cases.
    generator = np.random.default_rng(0)
    scores = generator.normal(size=(4, 1)) * 0.3 + generator.normal(size=30) + generator.normal(size=(4, 30)) + 9
    by_reader, by_case = scores.mean(axis=1), scores.mean(axis=0)
    residual = ((scores - by_reader[:, None] - by_case + scores.mean()) ** 2).sum() / (3 * 29)
    readers, cases = 30 * by_reader.var(ddof=1), 4 * by_case.var(ddof=1)
    panel = panel_of(scores)
    assert panel.standard_error == pytest.approx(math.sqrt((readers + cases - residual) / 120))
    assert panel.hillis_df == pytest.approx((readers + cases - residual) ** 2 / (readers**2 / 3))
    low, high = panel.interval(0.0, 99)
    assert (high - low) / 2 > t.ppf(0.975, panel.hillis_df) * panel.standard_error


def test_one_reader_gets_the_t_interval_over_patients():
    scores = np.random.default_rng(1).normal(9, size=(1, 12))
    expected = t.interval(0.95, 11, scores.mean(), scores.std(ddof=1) / 12**0.5)
    assert panel_of(scores).interval(0.0, 99) == pytest.approx(expected)


def test_readers_without_an_error_get_clopper_and_pearsons_interval():
    found = panel_of(np.ones((3, 30))).interval(unseen_share(np.ones((1, 30))))
    assert found == pytest.approx(tuple(binomtest(30, 30).proportion_ci()))


def test_the_largest_error_that_was_seen_does_not_bound_the_interval():
    # Two readers with 0 and 1 false marks in every case: Student's t with one degree of freedom.
    found = panel_of(np.array([[0.0] * 30, [1.0] * 30])).interval(0.0, 1.0)
    assert found == pytest.approx((0, 0.5 + t.ppf(0.975, 1) * 0.5))


def test_a_rare_class_leaves_more_unseen():
    counts = np.array([[1.0] * 3 + [0.0] * 297, [0.0] * 3 + [1.0] * 297])
    assert unseen_share(counts) == pytest.approx(binomtest(0, 3).proportion_ci().high / 2)


def test_the_verdict_holds_its_level_where_simpler_tests_do_not():
    found = simulate(30, 0.9, 1000, readers=[3], accuracies=[0.95], spreads=[0.075])
    found |= simulate(200, 0.9, 1000, readers=[2, 5], accuracies=[0.7], spreads=[0.075, 0.3])
    # 2.5%, and two standard errors of the simulation.
    assert all(rates.error < 0.035 and rates.coverage > 0.935 for rates in found.values())
    assert max(rates.hillis for rates in found.values()) > 0.05
    assert max(rates.naive for rates in found.values()) > 0.2
    assert max(rates.power for rates in found.values()) > 0.5


def test_cohens_kappa_agrees_with_scikit_learn():
    generator = np.random.default_rng(2)
    first = generator.choice(["a", "b", "c"], 60, p=[0.6, 0.3, 0.1])
    second = np.where(generator.random(60) < 0.6, first, generator.choice(["a", "b", "d"], 60))
    answers = list(zip(first, second, strict=True))
    found = concordance(answers, list(map(str, range(60))), own_habits=True)
    assert (found.share, found.kappa) == pytest.approx(((first == second).mean(), cohen_kappa_score(first, second)))
    # Four copies of a patient's case say no more than one.
    copied = concordance(answers * 4, list(map(str, range(60))) * 4, own_habits=True)
    assert copied.kappa_interval == pytest.approx(found.kappa_interval)


def test_fleiss_kappa_agrees_with_the_worked_example_in_wikipedia():
    counts = ["0 0 0 0 14", "0 2 6 4 2", "0 0 3 5 6", "0 3 9 2 0", "2 2 8 1 1"]
    counts += ["7 7 0 0 0", "3 2 6 3 0", "2 5 3 2 2", "6 5 2 1 0", "0 2 2 3 7"]
    answers = [np.repeat(list("abcde"), list(map(int, row.split()))).tolist() for row in counts]
    found = concordance(answers, counts, own_habits=False)
    assert (found.share, found.kappa) == pytest.approx((0.378, 0.210), abs=5e-4)


def test_full_agreement_is_not_certain_and_one_answer_has_no_kappa():
    patients = list("abcdefghij")
    found = concordance([["x", "x"], ["y", "y"]] * 5, patients, own_habits=True)
    least = binomtest(10, 10).proportion_ci().low
    assert (found.kappa, *found.kappa_interval) == pytest.approx((1, 2 * least - 1, 1))
    same = concordance([["x", "x"]] * 10, patients, own_habits=True)
    assert same.share == 1 and math.isnan(same.kappa) and same.kappa_interval is None
