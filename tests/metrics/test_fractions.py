import numpy as np
import pytest
from scipy import stats

from overread.metrics.fractions import CaseScores, mean_interval, paired_means


def interval(values, groups=None, strata=None):
    groups = np.arange(len(values)) if groups is None else groups
    return mean_interval(CaseScores(np.array(values, float), groups, strata=strata))


@pytest.mark.parametrize("hits", [0, 1, 3, 10])
@pytest.mark.parametrize("copies", [1, 4])
def test_it_is_clopper_and_pearsons_interval_and_copies_of_a_case_add_nothing(hits, copies):
    patients = np.repeat(np.arange(10), copies)
    exact = stats.binomtest(hits, 10).proportion_ci(method="exact")
    assert interval(patients < hits, patients) == pytest.approx(tuple(exact), abs=1e-9)


@pytest.mark.parametrize("cases", [10, 30, 200])
def test_the_exact_coverage_is_at_least_95_per_cent_for_every_true_share(cases):
    low, high = np.array([interval(np.arange(cases) < hits) for hits in range(cases + 1)]).T
    for share in np.arange(0.01, 1, 0.01):
        assert stats.binom.pmf(np.arange(cases + 1), cases, share)[(low <= share) & (share <= high)].sum() >= 0.95


def test_partial_credit_gives_gaffkes_bounds():
    generator = np.random.default_rng(0)
    dice = generator.beta(8, 2, 40)
    weights = generator.dirichlet(np.ones(41), 20_000)
    drawn = np.quantile(weights @ [*dice, 0], 0.025), np.quantile(weights @ [*dice, 1], 0.975)
    assert interval(dice) == pytest.approx(drawn, abs=0.012)


def test_a_rare_class_without_errors_keeps_a_balanced_mean_uncertain():
    # Three of three bound that class's recall only above 0.29, and so the mean of two classes above 0.65.
    low, high = interval(np.ones(203), strata=(np.arange(203) < 3).astype(np.intp))
    assert 0.5 < low < 0.65 and high == 1


def test_paired_differences_have_width_at_the_ends_and_are_the_usual_ones_in_the_middle():
    def paired(pairs):
        return paired_means(pairs, list(map(str, range(len(pairs)))))

    unseen = stats.binomtest(0, 30).proportion_ci(method="exact").high
    assert paired([(1, 0)] * 30) == pytest.approx((1 - 2 * unseen, 1))
    assert paired([(1, 1)] * 30) == pytest.approx((-unseen, unseen), abs=0.025)
    pairs = [(1, 0)] * 90 + [(0, 1)] * 50 + [(1, 1)] * 260
    assert paired(pairs) == pytest.approx(tuple(stats.ttest_rel(*np.array(pairs).T).confidence_interval()), abs=0.004)
    assert paired([(1, 0)]) is None
