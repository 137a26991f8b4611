"""Pairs of points that show the same places in two volumes, and the transform that they give."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from overread.imaging.geometry import Floats
from overread.imaging.operations import OperationError

# Points are picked by eye, on bodies that bend. Pairs may disagree by the first, and a refinement by the second.
_DISAGREEMENT_MM, _DRIFT_MM = 20.0, 50.0
# Points that stay closer than this to one line leave the rotation about it to their errors.
_LEAST_WIDTH_MM = 5.0


@dataclass(frozen=True, eq=False)
class Landmarks:
    """`matrix` takes the RAS points `fixed` [n, 3] as near to `moving` as a rigid transform can."""

    fixed: Floats
    moving: Floats
    matrix: Floats

    @classmethod
    def of(cls, fixed_ras: ArrayLike, moving_ras: ArrayLike) -> "Landmarks":
        """One or two pairs give a shift, and three or more a rotation too."""
        fixed, moving = np.asarray(fixed_ras, dtype=np.float64), np.asarray(moving_ras, dtype=np.float64)
        matrix = np.eye(4)
        if len(fixed) > 2:
            matrix[:3, :3] = _rotation(fixed - fixed.mean(axis=0), moving - moving.mean(axis=0))
        matrix[:3, 3] = moving.mean(axis=0) - matrix[:3, :3] @ fixed.mean(axis=0)
        found = cls(fixed, moving, matrix)
        if (misses := found.misses_mm(matrix)).max() > _DISAGREEMENT_MM:
            kind, listed = "rigid transform" if len(fixed) > 2 else "shift", ", ".join(f"{mm:.0f}" for mm in misses)
            raise OperationError(
                f"The pairs of points contradict each other: the best {kind} misses them by {listed} mm, "
                f"and {_DISAGREEMENT_MM:g} mm is allowed. "
                "Put both lists in the same order, or give only the pair that you are surest of."
            )
        return found

    def misses_mm(self, matrix: Floats) -> Floats:
        return np.asarray(np.linalg.norm(self.fixed @ matrix[:3, :3].T + matrix[:3, 3] - self.moving, axis=1))

    def allow(self, matrix: Floats) -> bool:
        """Whether a refined transform still joins the places that the points name."""
        return bool(self.misses_mm(matrix).mean() <= _DRIFT_MM)


def _rotation(fixed: Floats, moving: Floats) -> Floats:
    """The rotation that best takes centred points onto others, by Kabsch's method. It never mirrors."""
    for points in (fixed, moving):
        along = np.linalg.svd(points, full_matrices=False)[2][0]
        if np.linalg.norm(points - np.outer(points @ along, along), axis=1).max() < _LEAST_WIDTH_MM:
            raise OperationError(
                "The points lie on or near one line, so they fix no rotation. Spread them out, or give one pair."
            )
    left, _, right = np.linalg.svd(moving.T @ fixed)
    return np.asarray(left @ np.diag([1, 1, np.sign(np.linalg.det(left @ right))]) @ right)
