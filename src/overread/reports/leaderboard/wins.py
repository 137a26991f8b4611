"""Which runs beat which."""

from collections.abc import Sequence
from itertools import combinations

from overread.core.score import Metric
from overread.metrics.bootstrap import sum_by_group
from overread.metrics.paired import holm, swap_test
from overread.reports.comparison import paired
from overread.reports.comparison.records import LEVEL
from overread.reports.stored import StoredRun
from overread.runner.aggregate import statistics


def wins(runs: Sequence[StoredRun], metric: Metric) -> list[tuple[int, int]]:
    """The positions of winner and loser in each pair that the paired test separates. The runs must be complete."""
    if len(runs) < 2:
        return []
    rows = [[row for row in run.rows if metric.key in row.score.values] for run in runs]
    plays = [[(row.episode, row.score.case) for row in its] for its in rows]
    if metric.per_episode or any(its != plays[0] for its in plays):
        pairs = paired(runs, metric.key)
        return [(p.better, p.first + p.second - p.better) for p in pairs if p.better is not None]
    # The same test without each pair's interval, which takes most of the time and which a rank does not need.
    groups = [runs[0].plan.items[case].reference.group for _, case in plays[0]]
    matrix, value = statistics(metric, [row.score for its in rows for row in its])
    matrix, size = matrix.tocsr(), len(groups)
    sums = [sum_by_group(matrix[n * size : (n + 1) * size], groups) for n in range(len(runs))]
    values = [value(its.sum(axis=1)) for its in sums]
    places = list(combinations(range(len(runs)), 2))
    adjusted = holm([swap_test(sums[a], sums[b], value)[0] for a, b in places])
    return [
        (a, b) if (values[a] > values[b]) == metric.higher_is_better else (b, a)
        for (a, b), p in zip(places, adjusted, strict=True)
        if p is not None and p < LEVEL
    ]
