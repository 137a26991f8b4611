"""RECIST 1.1 between a baseline and one follow-up, from the diameters of lesions whose correspondence is known."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

COMPLETE, PARTIAL, STABLE, PROGRESSIVE = CATEGORIES = (
    "complete response",
    "partial response",
    "stable disease",
    "progressive disease",
)
MOST_TARGETS = 5

# Keeps a change of exactly 30% from failing by the rounding of a product.
_EPSILON_MM = 1e-6


class Sums(NamedTuple):
    """The sums of the target lesions' longest diameters, in millimetres."""

    prior: float
    current: float


def measurable_mm(slice_mm: float) -> float:
    """The least diameter of a target lesion: 10 mm, or twice the thickness of slices that are over 5 mm."""
    return max(10.0, round(2 * slice_mm, 1))


def target_lesions(diameters_mm: Sequence[float], slice_mm: float) -> list[int]:
    """The positions of the longest measurable lesions. Organs are not known, so none is limited to two."""
    measurable = [n for n, size in enumerate(diameters_mm) if size >= measurable_mm(slice_mm) - _EPSILON_MM]
    return sorted(measurable, key=lambda n: -diameters_mm[n])[:MOST_TARGETS]


def sums_of(
    prior_mm: Sequence[float], current_mm: Sequence[float], origins: Sequence[Collection[int]], targets: Collection[int]
) -> Sums:
    """`origins` has, for each current lesion, the prior ones that it came from.

    So the parts of a split target all count, merged lesions count once and whole, and a vanished one counts as 0.
    """
    followed = (size for size, came_from in zip(current_mm, origins, strict=True) if set(came_from) & set(targets))
    return Sums(round(sum((prior_mm[n] for n in targets), 0.0), 6), round(sum(followed, 0.0), 6))


def response(sums: Sums, *, new_lesion: bool, remaining: bool) -> str:
    """The overall category. `remaining` is whether any of the baseline's lesions, target or not, is still there."""
    if new_lesion or sums.current - sums.prior >= max(0.2 * sums.prior, 5.0) - _EPSILON_MM:
        return PROGRESSIVE
    if not remaining:
        return COMPLETE
    return PARTIAL if sums.current <= 0.7 * sums.prior + _EPSILON_MM else STABLE


def sums_error_mm(truth: Sums, prior: float | None, current: float | None) -> float:
    """The mean error of the two sums. A missing one costs the larger true sum, and none costs more."""
    most = max(truth)
    errors = (
        most if said is None else min(abs(said - true), most)
        for said, true in zip((prior, current), truth, strict=True)
    )
    return sum(errors) / 2
