"""Which runs beat which."""

from collections.abc import Sequence

from overread.core.score import Metric
from overread.reports.comparison import paired
from overread.reports.stored import StoredRun


def wins(runs: Sequence[StoredRun], metric: Metric) -> list[tuple[int, int]]:
    """The positions of winner and loser in each pair that the paired test separates."""
    pairs = paired(runs, metric.key, intervals=False) if len(runs) > 1 else []
    return [(pair.better, pair.first + pair.second - pair.better) for pair in pairs if pair.better is not None]
