"""Intervals for any metric that is a function of summed per-case statistics."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array, sparray, spmatrix

    Statistics = NDArray[Any] | sparray | spmatrix

Value = Callable[[NDArray[np.float64]], float]

CHUNK_CELLS = 2_000_000  # 16 MB of weights, or of sums


def cluster_interval(
    statistics: "Statistics",
    groups: Sequence[str],
    value: Value,
    *,
    resamples: int = 2000,
    seed: int = 0,
) -> tuple[float, float] | None:
    """The 95% interval of `value(statistics.sum(axis=0))`, from resampling whole groups.

    `statistics` is [cases, d], dense or sparse, and `groups` names each case's patient or image.
    This is the expanded percentile interval: the plain one is too narrow when groups are few, so its
    tails move out as Student's t does, from 2.5% to 2.1% at 50 groups and to 0.9% at 10.

    Resamples whose value is NaN are ignored. The result is None if all are, or with fewer than two groups.
    It does not depend on the order of the cases, to the last bit.
    """
    if len(set(groups)) < 2:
        return None
    return interval_of_sums(sum_by_group(statistics, groups), value, resamples=resamples, seed=seed)


def interval_of_sums(sums: "csr_array", value: Value, *, resamples: int, seed: int) -> tuple[float, float] | None:
    """`cluster_interval`, from the sums of two or more groups."""
    with np.errstate(divide="ignore", invalid="ignore"):
        values = np.array([value(summed) for summed in _resample(sums, resamples, seed)], dtype=np.float64)
    values = np.sort(values[~np.isnan(values)])
    if not values.size:
        return None
    # Order statistics, because interpolating beside an infinite value gives NaN.
    cut = int(_tail(sums.shape[1]) * (values.size - 1))
    return float(values[cut]), float(values[-1 - cut])


def sum_by_group(statistics: "Statistics", groups: Sequence[str]) -> "csr_array":
    """The sums as [d, groups]. Terms are added in sorted order, as rounding depends on the order."""
    from scipy.sparse import coo_array, csr_array

    numbers = {name: number for number, name in enumerate(sorted(set(groups)))}
    group, count = np.array([numbers[name] for name in groups]), len(numbers)
    cells = coo_array(statistics, dtype=np.float64)
    if cells.ndim != 2 or cells.shape[0] != len(group):
        raise ValueError(f"Expected statistics of {len(group)} cases by d, got shape {cells.shape}.")
    places = cells.col.astype(np.int64) * count + group[cells.row]
    order = np.lexsort((cells.data, places))
    distinct, inverse = np.unique(places[order], return_inverse=True)
    totals = np.bincount(inverse, weights=cells.data[order], minlength=len(distinct))
    return csr_array((totals, np.divmod(distinct, count)), shape=(cells.shape[1], count))


def _resample(sums: "csr_array", resamples: int, seed: int) -> Iterator[NDArray[np.float64]]:
    generator = np.random.default_rng(seed)
    count = sums.shape[1]
    chunk = max(1, CHUNK_CELLS // max(sums.shape))
    for done in range(0, resamples, chunk):
        draws = generator.integers(count, size=(min(chunk, resamples - done), count))
        draws += count * np.arange(len(draws))[:, None]
        weights = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape).astype(np.float64)
        yield from np.ascontiguousarray((sums @ weights.T).T)


def _tail(groups: int) -> float:
    from scipy.special import ndtr, stdtrit

    return float(ndtr(math.sqrt(groups / (groups - 1)) * stdtrit(groups - 1, 0.025)))
