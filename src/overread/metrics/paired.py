"""The difference between two systems, with its interval and p-value, and Holm's correction."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from overread.metrics.bootstrap import CHUNK_CELLS, Value, interval_of_sums

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_ROUNDING = 1e-11  # Relative. Sums of the same terms in another order differ by far less.


@dataclass(frozen=True)
class Contrast:
    """First minus second. What the data cannot support is None."""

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
) -> Contrast:
    """Compare two systems' sums [d, groups] over the same groups. The interval resamples groups for both at once."""
    from scipy.sparse import vstack

    width, groups = first.shape
    with np.errstate(divide="ignore", invalid="ignore"):
        difference = value(first.sum(axis=1)) - value(second.sum(axis=1))
    if groups < 2 or not math.isfinite(difference):
        return Contrast(difference)

    def gap(totals: NDArray[np.float64]) -> float:
        return value(totals[:width]) - value(totals[width:])

    ends = None
    if interval:
        # The two systems' skews mostly cancel, and in simulation correcting for what is left covers less often.
        ends = interval_of_sums(
            vstack([first, second], format="csr"), gap, resamples=resamples, seed=seed, skewed=False
        )
    return Contrast(difference, ends, *swap_test(first, second, value, swaps=5 * resamples, seed=seed))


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

    chunk, differing = max(1, min(200, CHUNK_CELLS // max(sides.shape))), int(counts.sum())
    with np.errstate(divide="ignore", invalid="ignore"):
        bar = next(gaps(observed[None])) * (1 - 1e-9) - _ROUNDING

        def extreme(taken: NDArray[np.int64]) -> Iterator[bool]:
            """A swap that leaves the metric undefined counts against significance."""
            return (not gap < bar for gap in gaps(taken))

        if math.prod(int(count) + 1 for count in counts) <= swaps:
            outcomes = np.indices(tuple(counts + 1)).reshape(len(counts), -1).T
            hits = [hit for at in range(0, len(outcomes), chunk) for hit in extreme(outcomes[at : at + chunk])]
            return _chance(outcomes[hits], counts), True, differing
        generator, enough, found = np.random.default_rng(seed), max(1, swaps // 50), 0
        for done in range(0, swaps, chunk):
            taken = generator.binomial(counts, 0.5, size=(min(chunk, swaps - done), len(counts)))
            for drawn, hit in enumerate(extreme(taken), done + 1):
                found += hit
                if found == enough:
                    return found / drawn, False, differing
    return (found + 1) / (swaps + 1), False, differing


def _chance(outcomes: NDArray[np.int64], counts: NDArray[np.int64]) -> float:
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
    for start, end in zip(gap.indptr, gap.indptr[1:], strict=False):
        if start < end:
            amounts = gap.data[start:end] * np.sign(gap.data[start])
            leads[tuple(zip(gap.indices[start:end].tolist(), amounts.tolist(), strict=True))].append(
                gap.data[start] > 0
            )
    kinds = sorted(leads)
    cells = [(row, n + len(kinds) * (by < 0), abs(by)) for n, kind in enumerate(kinds) for row, by in kind]
    rows, columns, sizes = np.array(cells).reshape(-1, 3).T
    sides = csr_array((sizes, (rows.astype(np.intp), columns.astype(np.intp))), shape=(gap.shape[0], 2 * len(kinds)))
    counts, observed = (np.array([how(leads[kind]) for kind in kinds], dtype=np.int64) for how in (len, sum))
    return sides, counts, observed


def unpaired_contrast(
    first: Sequence[float], second: Sequence[float], *, shuffles: int = 10_000, seed: int = 0
) -> Contrast:
    """Compare the means of independent plays: Welch's interval, and p from dealing the plays out again."""
    from scipy.special import stdtrit

    difference = math.fsum(first) / len(first) - math.fsum(second) / len(second)
    if min(len(first), len(second)) < 2:
        return Contrast(difference)
    errors = [(float(np.var(sorted(plays), ddof=1)) / len(plays), len(plays) - 1) for plays in (first, second)]
    variance, margin = sum(error for error, _ in errors), 0.0
    if variance > _ROUNDING**2:
        margin = math.sqrt(variance) * float(stdtrit(variance**2 / sum(e**2 / df for e, df in errors), 0.975))
    plays, size = np.sort([*first, *second]), min(len(first), len(second))
    if exact := math.comb(len(plays), size) <= shuffles:
        dealt = np.array(list(combinations(plays, size))).sum(axis=1)
    else:
        generator = np.random.default_rng(seed)
        dealt = np.array([generator.permutation(plays)[:size].sum() for _ in range(shuffles)])
    gaps = np.abs(dealt / size - (plays.sum() - dealt) / (len(plays) - size))
    found, own = int((gaps >= abs(difference) - _ROUNDING).sum()), int(not exact)
    return Contrast(difference, (difference - margin, difference + margin), (found + own) / (len(gaps) + own), exact)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's step-down adjustment. None stands for a test that was not made, and is not counted."""
    ranked = sorted((p, position) for position, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, position) in enumerate(ranked):
        adjusted[position] = highest = max(highest, min(1.0, p * (len(ranked) - rank)))
    return adjusted
