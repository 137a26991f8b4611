"""From per-case scores to each metric's value, interval, floor and ceiling."""

import math
from array import array
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from overread.core.results import ControlValues, Estimate, TaskResults
from overread.core.score import NOT_MEASURED, Key, Metric, Pool, Score
from overread.metrics.inference import cluster_interval
from overread.runner.scoring import ScoreRow


def summarise(
    metrics: Sequence[Metric],
    rows: Sequence[ScoreRow],
    *,
    oracle: Sequence[ScoreRow],
    blind: Sequence[Sequence[ScoreRow]],
    group_of: Callable[[str], str],
) -> TaskResults:
    """Every metric that applies to any of `rows`. `group_of` maps a case's id to its patient."""
    estimates, ceiling, floor = {}, {}, {}
    for metric in metrics:
        applicable = [row for row in rows if metric.key in row.score.values]
        if not applicable:
            continue
        if status := NOT_MEASURED.get(applicable[0].score.unscored.get(metric.key, "")):
            estimates[metric.key] = Estimate(value=None, n=0, status=status, unit=metric.unit)
            continue
        estimates[metric.key] = _estimate(metric, applicable, group_of)
        if (best := value_of(metric, oracle)) is not None:
            ceiling[metric.key] = best
        if (least := floor_of(metric, oracle, blind)) is not None:
            floor[metric.key] = least
    return TaskResults(metrics=estimates, controls=ControlValues(oracle=ceiling, blind=floor))


def value_of(metric: Metric, rows: Sequence[ScoreRow]) -> float | None:
    """The metric over those of `rows` that were scored on it."""
    return _value(metric, _scored(metric, rows))


def floor_of(metric: Metric, oracle: Sequence[ScoreRow], blind: Sequence[Sequence[ScoreRow]]) -> float | None:
    """The best that any blind policy, or random guessing, reaches."""
    floors = [value_of(metric, policy) for policy in blind]
    if metric.guessing:
        floors.append(_value(metric, _scored(metric, oracle), metric.guessing))
    known = [value for value in floors if value is not None]
    return (max if metric.higher_is_better else min)(known, default=None)


def _estimate(metric: Metric, applicable: Sequence[ScoreRow], group_of: Callable[[str], str]) -> Estimate:
    scored = _scored(metric, applicable)
    value, interval = _value(metric, scored), None
    if value is not None:
        matrix, pooled = tally_matrix(metric, [row.score for row in scored])
        groups = [row.episode if metric.per_episode else group_of(row.score.case) for row in scored]
        interval = cluster_interval(matrix, groups, pooled)
    unscored = len(applicable) - len(scored)
    return Estimate(
        value=value,
        low=rounded(interval[0]) if interval else None,
        high=rounded(interval[1]) if interval else None,
        n=len(scored),
        unscored=unscored,
        status="incomplete" if unscored else "complete",
        unscored_as_zero=_value(metric, applicable) if unscored else None,
        unit=metric.unit,
    )


def _scored(metric: Metric, rows: Sequence[ScoreRow]) -> list[ScoreRow]:
    return [row for row in rows if metric.key in row.score.values and metric.key not in row.score.unscored]


def case_value(metric: Metric, score: Score) -> float | None:
    """The metric for one case alone, if it is a mean that applies and was scored."""
    value = score.values.get(metric.key)
    return value if isinstance(value, float) and metric.key not in score.unscored else None


def _value(metric: Metric, rows: Sequence[ScoreRow], pool: Pool | None = None) -> float | None:
    return rounded(metric.over([row.score for row in rows], pool))


def tally_matrix(metric: Metric, scores: Sequence[Score]) -> tuple[Any, Callable[[Any], float]]:
    """The cases' tallies as a sparse matrix, and the metric as a function of its column totals."""
    from scipy.sparse import coo_array

    # Typed arrays, since a tuple for each cell would outweigh the scores themselves.
    rows, columns, counts, numbers = array("q"), array("q"), array("d"), dict[Key, int]()
    for row, score in enumerate(scores):
        for name, count in metric.tally(score):
            rows.append(row)
            columns.append(numbers.setdefault(name, len(numbers)))
            counts.append(count)
    keys = sorted(numbers)
    place = np.argsort(np.array([numbers[name] for name in keys], dtype=np.intp))
    cells = np.array(rows), place[np.array(columns)]
    matrix = coo_array((np.array(counts), cells), shape=(len(scores), len(keys)))
    return matrix, metric.pool(keys)


def rounded(value: float) -> float | None:
    """Without the last bits of rounding error, and None where the metric is undefined."""
    return round(value, 12) if math.isfinite(value) else None
