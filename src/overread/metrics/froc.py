"""The free-response ROC curve: recall of lesions against false marks a case, as the least confidence falls."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

RATES = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
"""The false marks a case at which LUNA16 reads the curve. The FROC score is the mean recall at these."""

Curve = tuple[NDArray[np.float64], NDArray[np.float64]]
"""False marks a case, and recall. Both start at 0 and never fall."""


class RankedMarks:
    """Marks in order of confidence. A hit is a lesion's most confident mark, and every other mark here is false.

    Ranking is apart from counting, so that a bootstrap ranks once and then only changes the counts.
    """

    def __init__(self, confidences: Sequence[float], hits: Sequence[bool]) -> None:
        is_hit = np.array(hits, dtype=bool)
        distinct, level = np.unique(-np.array(confidences, dtype=np.float64), return_inverse=True)
        has_hit = np.bincount(level[is_hit], minlength=len(distinct)) > 0
        # Between two hits the curve is flat, so the false marks there share one step.
        starts = has_hit | np.insert(has_hit, 0, True)[:-1]
        self._cells = 2 * np.cumsum(starts)[level] + is_hit
        self._steps = 1 + int(starts.sum())

    def curve(self, counts: ArrayLike, *, lesions: float, cases: float) -> Curve:
        """The curve if each mark occurs `counts` times. Marks of equal confidence enter together."""
        by_step = np.bincount(self._cells, np.asarray(counts, np.float64), 2 * self._steps).reshape(-1, 2)
        false, hits = by_step.cumsum(axis=0).T
        return false / cases, hits / lesions


def recall_at(curve: Curve, rates: Sequence[float] = RATES) -> NDArray[np.float64]:
    """Recall at each rate, interpolated linearly. Where the curve rises at a rate, it is the top of that rise.

    Beyond the curve's end it is the last recall, since a system cannot find more than it marked.
    """
    return np.asarray(np.interp(rates, *curve), dtype=np.float64)


def froc_score(curve: Curve) -> float:
    return float(recall_at(curve).mean())


def thinned(curve: Curve, most: int) -> Curve:
    """The curve's corners. Of more than `most`, about that many are kept, and `recall_at` gives the same for them."""
    points = np.unique(np.column_stack(curve), axis=0)
    straight = np.flatnonzero((points[:-2] == points[2:]).any(axis=1)) + 1
    points = np.delete(points, straight, axis=0)
    if len(points) > most:
        after = np.searchsorted(points[:, 0], RATES, side="right")
        kept = np.concatenate([np.linspace(0, len(points) - 1, most).astype(int), after - 1, after])
        points = points[np.unique(kept.clip(0, len(points) - 1))]
    return points[:, 0], points[:, 1]
