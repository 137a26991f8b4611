"""Intervals for any metric that is a function of summed per-case statistics."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array, sparray, spmatrix

    Statistics: TypeAlias = NDArray[Any] | sparray | spmatrix

Value = Callable[[NDArray[np.float64]], float]

CHUNK_CELLS = 2_000_000  # 16 MB of weights, or of sums
_MOST_LEFT_OUT = 5000  # With more groups, leaving each out would cost more than resampling, and change little.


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
    This is the expanded BCa interval. Correcting for bias and skew keeps it honest near a metric's ends.
    A plain one is also too narrow when groups are few, so its tails move out as Student's t does,
    from 2.5% to 2.1% at 50 groups and to 0.9% at 10. It always holds the value itself.

    Resamples whose value is NaN are ignored. The result is None if all are, or with fewer than two groups.
    It does not depend on the order of the cases, to the last bit.
    """
    if len(set(groups)) < 2:
        return None
    return interval_of_sums(sum_by_group(statistics, groups), value, resamples=resamples, seed=seed)


def interval_of_sums(
    sums: "csr_array", value: Value, *, resamples: int, seed: int, skewed: bool = True
) -> tuple[float, float] | None:
    """`cluster_interval`, from the sums of two or more groups. Unless `skewed`, the BCa correction is left out."""
    from scipy.special import ndtr, ndtri

    with np.errstate(divide="ignore", invalid="ignore"):
        values = np.array([value(summed) for summed in _resample(sums, resamples, seed)], dtype=np.float64)
        values = np.sort(values[~np.isnan(values)])
        if not values.size:
            return None
        estimate, ends = value(sums.sum(axis=1)), _reach(sums.shape[1]) * np.array([-1.0, 1.0])
        if skewed and math.isfinite(estimate):
            tied = np.isclose(values, estimate, rtol=1e-11, atol=0)
            # Half a resample on each side keeps the bias finite when all lie on one.
            bias = ndtri((np.sum((values < estimate) & ~tied) + tied.sum() / 2 + 0.5) / (values.size + 1))
            ends = bias + (bias + ends) / np.maximum(1 - _acceleration(sums, value) * (bias + ends), 0)
    # Order statistics, because interpolating beside an infinite value gives NaN.
    below, above = (int(ndtr(end) * (values.size - 1)) for end in (ends[0], -ends[1]))
    return float(np.fmin(values[below], estimate)), float(np.fmax(values[-1 - above], estimate))


def _acceleration(sums: "csr_array", value: Value) -> float:
    """A sixth of the skewness of the groups' influence, from leaving out each in turn."""
    if sums.shape[1] > _MOST_LEFT_OUT:
        return 0.0
    totals, groups, without = sums.sum(axis=1), sums.tocsc(), []
    for start, end in pairwise(groups.indptr):
        rest = totals.copy()
        rest[groups.indices[start:end]] -= groups.data[start:end]
        without.append(value(rest))
    known = np.array([left for left in without if math.isfinite(left)])
    if known.size < 2 or np.ptp(known) < 1e-12:
        return 0.0
    influence = known.mean() - known
    return float(np.sum(influence**3) / (6 * np.sum(influence**2) ** 1.5))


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


def _reach(groups: int) -> float:
    """What stands in for the normal distribution's 1.96."""
    from scipy.special import stdtrit

    return math.sqrt(groups / (groups - 1)) * float(stdtrit(groups - 1, 0.975))
