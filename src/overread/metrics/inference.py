"""Intervals and significance tests, which treat the cases of one patient as a group.

The bootstrap and the swap test work for any metric that is a function of summed per-case statistics.
Scores from 0 to 1 need more care near those ends, which `fractions` takes.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array, sparray, spmatrix

    Statistics: TypeAlias = NDArray[Any] | sparray | spmatrix

Value = Callable[[NDArray[np.float64]], float]

_CHUNK_CELLS = 2_000_000  # 16 MB of weights, or of sums
_MOST_LEFT_OUT = 5000  # With more groups, leaving each out would cost more than resampling, and change little.
_ROUNDING = 1e-11  # Relative. Sums of the same terms in another order differ by far less.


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
    This is the expanded BCa interval. It corrects for bias and skew, but has no width if all groups score alike.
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
        estimate, ends = value(sums.sum(axis=1)), _expanded_quantile(sums.shape[1]) * np.array([-1.0, 1.0])
        if skewed and math.isfinite(estimate):
            tied = np.isclose(values, estimate, rtol=1e-11, atol=0)
            # Half a resample on each side keeps the bias finite when all lie on one.
            bias = ndtri((np.sum((values < estimate) & ~tied) + tied.sum() / 2 + 0.5) / (values.size + 1))
            ends = bias + (bias + ends) / np.maximum(1 - _acceleration(sums, value) * (bias + ends), 0)
    # Order statistics, because interpolating beside an infinite value gives NaN.
    below, above = (int(ndtr(end) * (values.size - 1)) for end in (ends[0], -ends[1]))
    return float(np.fmin(values[below], estimate)), float(np.fmax(values[-1 - above], estimate))


def without_each(sums: "csr_array", value: Value) -> list[float]:
    """The jackknife: the value of the sums [d, groups] with each group left out in turn."""
    totals, groups, values = sums.sum(axis=1), sums.tocsc(), []
    with np.errstate(divide="ignore", invalid="ignore"):
        for start, end in pairwise(groups.indptr):
            rest = totals.copy()
            rest[groups.indices[start:end]] -= groups.data[start:end]
            values.append(value(rest))
    return values


def _acceleration(sums: "csr_array", value: Value) -> float:
    """A sixth of the skewness of the groups' influence, from leaving out each in turn."""
    if sums.shape[1] > _MOST_LEFT_OUT:
        return 0.0
    known = np.array([left for left in without_each(sums, value) if math.isfinite(left)])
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
    chunk = max(1, _CHUNK_CELLS // max(sums.shape))
    for done in range(0, resamples, chunk):
        draws = generator.integers(count, size=(min(chunk, resamples - done), count))
        draws += count * np.arange(len(draws))[:, None]
        weights = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape).astype(np.float64)
        yield from np.ascontiguousarray((sums @ weights.T).T)


def _expanded_quantile(groups: int) -> float:
    """The quantile that replaces the normal distribution's 1.96, and is larger when groups are few."""
    from scipy.special import stdtrit

    return math.sqrt(groups / (groups - 1)) * float(stdtrit(groups - 1, 0.975))


@dataclass(frozen=True)
class ScoreContrast:
    """The first system's value minus the second's. A field is None if there are too few data to compute it."""

    difference: float
    interval: tuple[float, float] | None = None
    p: float | None = None
    exact: bool = False
    differing: int | None = None


def paired_contrast(
    first: "csr_array",
    second: "csr_array",
    value: Value,
    *,
    resamples: int = 2000,
    seed: int = 0,
    interval: bool = True,
) -> ScoreContrast:
    """Compare two systems' sums [d, groups] over the same groups. The interval resamples groups for both at once."""
    from scipy.sparse import vstack

    width, groups = first.shape
    with np.errstate(divide="ignore", invalid="ignore"):
        difference = value(first.sum(axis=1)) - value(second.sum(axis=1))
    if groups < 2 or not math.isfinite(difference):
        return ScoreContrast(difference)

    def gap(totals: NDArray[np.float64]) -> float:
        return value(totals[:width]) - value(totals[width:])

    ends = None
    if interval:
        # The two systems' skews mostly cancel, and in simulation correcting for what is left covers less often.
        both = vstack([first, second], format="csr")
        ends = interval_of_sums(both, gap, resamples=resamples, seed=seed, skewed=False)
    return ScoreContrast(difference, ends, *swap_test(first, second, value, swaps=5 * resamples, seed=seed))


def swap_test(
    first: "csr_array", second: "csr_array", value: Value, *, swaps: int = 10_000, seed: int = 0
) -> tuple[float, bool, int]:
    """The two-sided p from swapping whole groups between the systems, whether it is exact, and how many groups differ.

    Groups that differ in the same way are interchangeable, so only the number of them on each side matters.
    If that leaves at most `swaps` outcomes, all are weighed; with one right-or-wrong case a group, this is
    McNemar's exact test. Otherwise swaps are drawn until a fiftieth of `swaps` were as extreme, or all are
    spent: Besag and Clifford's sequential p, which spends its draws on the small values.
    """
    shared = first.minimum(second).sum(axis=1)
    sides, counts, observed = _kinds_of_difference(first, second)
    if not counts.size:
        return 1.0, True, 0

    def gaps(taken: NDArray[np.int64]) -> Iterator[float]:
        # Totals are only ever added up, so a class that is absent stays exactly zero.
        one, other = (
            np.ascontiguousarray((sides @ np.hstack(halves).T).T) + shared
            for halves in ((taken, counts - taken), (counts - taken, taken))
        )
        return (abs(value(a) - value(b)) for a, b in zip(one, other, strict=True))

    chunk, differing = max(1, min(200, _CHUNK_CELLS // max(sides.shape))), int(counts.sum())
    with np.errstate(divide="ignore", invalid="ignore"):
        threshold = next(gaps(observed[None])) * (1 - 1e-9) - _ROUNDING

        def extreme(taken: NDArray[np.int64]) -> Iterator[bool]:
            """A swap that leaves the metric undefined counts against significance."""
            return (not gap < threshold for gap in gaps(taken))

        if math.prod(int(count) + 1 for count in counts) <= swaps:
            outcomes = np.indices(tuple(counts + 1)).reshape(len(counts), -1).T
            hits = [hit for at in range(0, len(outcomes), chunk) for hit in extreme(outcomes[at : at + chunk])]
            return _binomial_probability(outcomes[hits], counts), True, differing
        generator, enough, found = np.random.default_rng(seed), max(1, swaps // 50), 0
        for done in range(0, swaps, chunk):
            taken = generator.binomial(counts, 0.5, size=(min(chunk, swaps - done), len(counts)))
            for drawn, hit in enumerate(extreme(taken), done + 1):
                found += hit
                if found == enough:
                    return found / drawn, False, differing
    return (found + 1) / (swaps + 1), False, differing


def _binomial_probability(outcomes: NDArray[np.int64], counts: NDArray[np.int64]) -> float:
    """The probability that fair swaps of `counts` groups of each kind give one of `outcomes`."""
    from scipy.special import gammaln

    ways = gammaln(counts + 1) - gammaln(outcomes + 1) - gammaln(counts - outcomes + 1)
    chance = math.fsum(np.exp(ways.sum(axis=1) - counts.sum() * math.log(2)))
    return min(1.0, max(float(f"{chance:.10g}"), 1e-300))


def _kinds_of_difference(
    first: "csr_array", second: "csr_array"
) -> tuple["csr_array", NDArray[np.int64], NDArray[np.int64]]:
    """The k distinct ways in which a group differs, whichever system is first.

    Gives what each side has beyond the other as [d, 2k], the groups of each kind, and how many of them
    have the first system on the leading side.
    """
    from scipy.sparse import csr_array

    gap = first - second
    gap = gap.multiply(abs(gap) > _ROUNDING * abs(first).maximum(abs(second))).tocsc()
    gap.eliminate_zeros()
    gap.sort_indices()
    leads = defaultdict(list)
    for start, end in pairwise(gap.indptr):
        if start < end:
            amounts = gap.data[start:end] * np.sign(gap.data[start])
            kind = tuple(zip(gap.indices[start:end].tolist(), amounts.tolist(), strict=True))
            leads[kind].append(gap.data[start] > 0)
    kinds = sorted(leads)
    cells = [(row, n + len(kinds) * (by < 0), abs(by)) for n, kind in enumerate(kinds) for row, by in kind]
    rows, columns, sizes = np.array(cells).reshape(-1, 3).T
    sides = csr_array((sizes, (rows.astype(np.intp), columns.astype(np.intp))), shape=(gap.shape[0], 2 * len(kinds)))
    counts, observed = (np.array([how(leads[kind]) for kind in kinds], dtype=np.int64) for how in (len, sum))
    return sides, counts, observed


def unpaired_contrast(
    first: Sequence[float], second: Sequence[float], *, shuffles: int = 10_000, seed: int = 0
) -> ScoreContrast:
    """Compare the means of independent episodes: Welch's interval, and a permutation test's p."""
    from scipy.special import stdtrit

    difference = math.fsum(first) / len(first) - math.fsum(second) / len(second)
    if min(len(first), len(second)) < 2:
        return ScoreContrast(difference)
    errors = [(float(np.var(sorted(plays), ddof=1)) / len(plays), len(plays) - 1) for plays in (first, second)]
    variance, margin = sum(error for error, _ in errors), 0.0
    if variance > _ROUNDING**2:
        margin = math.sqrt(variance) * float(stdtrit(variance**2 / sum(e**2 / df for e, df in errors), 0.975))
    plays, size = np.sort([*first, *second]), min(len(first), len(second))
    if exact := math.comb(len(plays), size) <= shuffles:
        sums = np.array(list(combinations(plays, size))).sum(axis=1)
    else:
        generator = np.random.default_rng(seed)
        sums = np.array([generator.permutation(plays)[:size].sum() for _ in range(shuffles)])
    gaps = np.abs(sums / size - (plays.sum() - sums) / (len(plays) - size))
    found, own = int((gaps >= abs(difference) - _ROUNDING).sum()), int(not exact)
    return ScoreContrast(
        difference, (difference - margin, difference + margin), (found + own) / (len(gaps) + own), exact
    )


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's step-down adjustment. None stands for a test that was not made, and is not counted."""
    ranked = sorted((p, position) for position, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, position) in enumerate(ranked):
        adjusted[position] = highest = max(highest, min(1.0, p * (len(ranked) - rank)))
    return adjusted
