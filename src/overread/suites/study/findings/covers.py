"""Covers for a case with many lesions: the cells of a fixed lattice that they touch, and as many other cells.

A box about each lesion would hand its centre to the agent. A cell's place tells only that a lesion is somewhere in it.
Everything is in fractions of the image's extent.
"""

from collections.abc import Sequence
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from overread.imaging.covers import Bounds
from overread.imaging.geometry import Floats

_CELLS_A_SIDE = (4, 8, 16, 32)
_MARGIN = 0.01


def lattice_covers(lesions: Sequence[Bounds], tissue: NDArray[Any] | None, seed: str) -> tuple[Floats, Floats] | None:
    """The cells that hide the lesions, and as many on other tissue, each as [box, low or high, axis].

    The lattice is the coarsest that has room for both, and there may be none. `tissue` is a map with the same axes.
    """
    for side in _CELLS_A_SIDE:
        touched = np.zeros((side,) * len(lesions[0]), dtype=bool)
        for box in lesions:
            spans = np.clip((np.array(box) + np.array([-_MARGIN, _MARGIN])) * side, 0, side - 1).astype(int)
            touched[tuple(slice(first, last + 1) for first, last in spans)] = True
        hiding, free = np.argwhere(touched), np.argwhere(~touched & _mostly(tissue, side))
        if len(free) >= len(hiding):
            beside = free[sorted(Random(f"elsewhere {seed}").sample(range(len(free)), len(hiding)))]
            return np.stack([hiding, hiding + 1], axis=1) / side, np.stack([beside, beside + 1], axis=1) / side
    return None


def _mostly(tissue: NDArray[Any] | None, side: int) -> NDArray[np.bool_]:
    """Which cells are at least half tissue. Without a map, all are taken to be."""
    if tissue is None:
        return np.array(True)
    fine = tissue[np.ix_(*(np.arange(_CELLS_A_SIDE[-1]) * size // _CELLS_A_SIDE[-1] for size in tissue.shape))]
    blocks = fine.reshape((side, _CELLS_A_SIDE[-1] // side) * fine.ndim)
    return np.asarray(blocks.mean(axis=tuple(range(1, blocks.ndim, 2))) >= 0.5)
