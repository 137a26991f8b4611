import math
import tracemalloc

import numpy as np
import pytest
from scipy import sparse, stats

from overread.metrics.inference import cluster_interval


def mean(summed):
    return summed[0] / summed[1]


def with_count(scores):
    return np.column_stack([scores, np.ones(len(scores))])


def test_the_interval_agrees_with_scipy_on_whole_groups():
    generator = np.random.default_rng(0)
    scores = generator.normal(size=(400, 1)) + generator.normal(size=(400, 3))
    groups = [str(case // 3) for case in range(1200)]
    peer = stats.bootstrap((scores.mean(axis=1),), np.mean, method="BCa", rng=generator)
    ours = cluster_interval(with_count(scores.ravel()), groups, mean, resamples=9999)
    assert ours == pytest.approx(tuple(peer.confidence_interval), abs=0.006)


def test_skewed_scores_move_the_interval_as_scipys_bca_does():
    scores = np.random.default_rng(0).lognormal(sigma=1.5, size=300)
    bca, plain = (
        stats.bootstrap((scores,), np.mean, method=method, rng=0).confidence_interval
        for method in ("BCa", "percentile")
    )
    ours = cluster_interval(with_count(scores), list(map(str, range(300))), mean, resamples=9999)
    assert ours == pytest.approx(tuple(bca), rel=0.03)
    assert ours != pytest.approx(tuple(plain), rel=0.03)


def test_clustered_cases_are_covered_95_times_in_100():
    generator = np.random.default_rng(0)
    covered = 0
    for seed in range(1000):
        patient = np.repeat(np.arange(50), generator.integers(1, 8, size=50))
        correct = generator.random(len(patient)) < generator.beta(1.4, 0.6, size=50)[patient]
        low, high = cluster_interval(with_count(correct), list(map(str, patient)), mean, resamples=400, seed=seed)
        covered += low <= 0.7 <= high
    assert 930 <= covered <= 970


def test_neither_case_order_nor_sparsity_changes_a_bit():
    generator = np.random.default_rng(0)
    statistics, groups = with_count(generator.random(200)), generator.choice(list("abcdefgh"), 200)
    order = generator.permutation(200)
    expected = cluster_interval(statistics, list(groups), mean)
    for form in (np.asarray, sparse.csr_array, sparse.csc_matrix):
        assert cluster_interval(form(statistics[order]), list(groups[order]), mean) == expected


def test_undefined_resamples_are_ignored():
    assert cluster_interval(np.array([[1, 2], [0, 0]]), ["a", "b"], mean) == (0.5, 0.5)
    assert cluster_interval(np.zeros((2, 2)), ["a", "b"], lambda summed: math.nan) is None


@pytest.mark.parametrize("groups", [[], ["a", "a"]])
def test_fewer_than_two_groups_give_no_interval(groups):
    assert cluster_interval(np.ones((len(groups), 2)), groups, mean) is None


def test_statistics_must_have_a_row_for_each_case():
    with pytest.raises(ValueError, match="3 cases"):
        cluster_interval(np.ones((2, 2)), ["a", "b", "c"], mean)


def test_memory_stays_bounded_with_many_groups():
    statistics, groups = with_count(np.arange(100_000) % 2), list(map(str, range(100_000)))
    tracemalloc.start()
    interval = cluster_interval(statistics, groups, mean, resamples=400)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    margin = 1.96 * 0.5 / math.sqrt(100_000)
    assert interval == pytest.approx((0.5 - margin, 0.5 + margin), abs=0.001)
    assert peak < 150e6
