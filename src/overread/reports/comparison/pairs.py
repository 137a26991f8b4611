"""Every pair of runs on one metric."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from overread.core.score import Metric, mean
from overread.metrics.bootstrap import Value, sum_by_group
from overread.metrics.paired import Contrast, holm, paired_contrast, unpaired_contrast
from overread.reports.comparison.records import LEVEL, MetricComparison, Pair
from overread.reports.comparison.shared import Plays, metric_of, obstacle, require_comparable, shared_cases
from overread.reports.stored import StoredRun
from overread.runner.aggregate import statistics, tidy


def paired(runs: Sequence[StoredRun], metric_key: str, *, intervals: bool = True) -> list[Pair]:
    """Each pair, first < second, on the cases that all runs scored. Empty if they cannot be compared on the metric.

    The intervals take most of the time, and a ranking does not need them.
    """
    require_comparable(runs)
    if len(runs) < 2 or obstacle(runs, metric_key):
        return []
    return list(compare_on(runs, metric_key, intervals=intervals).pairs)


def compare_on(runs: Sequence[StoredRun], key: str, *, intervals: bool = True) -> MetricComparison:
    """For a metric without an `obstacle`."""
    metric = metric_of(runs[0], key)
    assert metric
    # A mean can weigh repeats. A pooled metric may keep each repeat apart, as mAP does, so it needs the same ones.
    shared = shared_cases(runs, key, same_repeats=metric.pool is not mean)
    places, cases = list(combinations(range(len(runs)), 2)), list(shared.plays[0])
    if not cases:
        values, contrasts = [math.nan] * len(runs), [Contrast(math.nan)] * len(places)
        sizes = [(0, 0)] * len(places)
    elif metric.per_episode:
        # One run's second repeat has no more to do with the other's second than with its first.
        episodes = [[metric.over(play) for plays in run.values() for play in plays.values()] for run in shared.plays]
        values = [math.fsum(its) / len(its) for its in episodes]
        contrasts = [unpaired_contrast(episodes[a], episodes[b]) for a, b in places]
        sizes = [(len(episodes[a]) + len(episodes[b]),) * 2 for a, b in places]
    else:
        group_of = {case: runs[0].plan.items[case].reference.group for case in cases}
        sums, value = _sums(metric, shared.plays, group_of)
        values = [value(its.sum(axis=1)) for its in sums]
        contrasts = [paired_contrast(sums[a], sums[b], value, interval=intervals) for a, b in places]
        sizes = [(len(cases), len(set(group_of.values())))] * len(places)
    adjusted = holm([contrast.p for contrast in contrasts])
    return MetricComparison(
        label=metric.label,
        unit=metric.unit,
        higher_is_better=metric.higher_is_better,
        per_episode=metric.per_episode,
        values=tuple(map(tidy, values)),
        dropped={} if metric.per_episode and cases else shared.dropped,
        pairs=tuple(_pair(metric, *parts) for parts in zip(places, sizes, contrasts, adjusted, strict=True)),
    )


def _sums(metric: Metric, runs: Sequence[dict[str, Plays]], group_of: dict[str, str]) -> tuple[list[Any], Value]:
    """Each run's sums by patient, over the same columns. A case weighs the same however often it was played."""
    # A common multiple keeps counts whole, and leaves them as they are when all cases were played equally often.
    common = math.lcm(*{len(plays) for run in runs for plays in run.values()})
    rows = [
        (position, group_of[case], common // len(plays), score)
        for position, run in enumerate(runs)
        for case, plays in run.items()
        for play in plays.values()
        for score in play
    ]
    owners, groups, weights, scores = zip(*rows, strict=True)
    matrix, value = statistics(metric, scores)
    matrix = matrix.multiply(np.array(weights)[:, None]).tocsr()
    owned = (np.flatnonzero(np.array(owners) == position) for position in range(len(runs)))
    return [sum_by_group(matrix[its], [groups[row] for row in its]) for its in owned], value


def _pair(metric: Metric, place: tuple[int, int], size: tuple[int, int], found: Contrast, p: float | None) -> Pair:
    low, high = map(tidy, found.interval or (math.nan, math.nan))
    leader = place[0] if (found.difference > 0) == metric.higher_is_better else place[1]
    return Pair(
        first=place[0],
        second=place[1],
        n=size[0],
        groups=size[1],
        difference=tidy(found.difference),
        low=low,
        high=high,
        p=found.p,
        p_adjusted=p,
        exact=found.exact,
        differing=found.differing,
        better=leader if p is not None and p < LEVEL else None,
    )
