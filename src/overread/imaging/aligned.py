"""Quick linear interpolation of a slice whose rows and columns run along a volume's own axes."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from overread.imaging.geometry import Floats

Singles = NDArray[np.float32]


class Taps(NamedTuple):
    """For each position on an axis: the voxels on either side, counted from `span.start`, and the second's weight."""

    span: slice
    first: NDArray[np.intp]
    second: NDArray[np.intp]
    weight: Singles

    @classmethod
    def at(cls, indices: Floats, size: int) -> "Taps":
        within = np.minimum(np.maximum(indices, 0), size - 1)
        first = within.astype(np.intp)
        second, start = np.minimum(first + 1, size - 1), int(first.min())
        span = slice(start, int(second.max()) + 1)
        return cls(span, first - start, second - start, (within - first).astype(np.float32))


def plane_of(values: NDArray[Any], through: Taps, down: Taps, across: Taps) -> tuple[Singles, float]:
    """The plane at one position `through` values [through, down, across], and the largest magnitude that went into it.

    The magnitude bounds the rounding error. It is not finite if any of the voxels is not.
    """
    slab = values[through.span, down.span, across.span]
    if len(slab) == 2 and slab.strides[0] == slab.itemsize <= 4:
        # Each pair of neighbours has a cache line to itself, so fetching both at once halves the misses.
        pairs = slab.transpose(1, 2, 0).view(f"u{2 * slab.itemsize}")
        slab = np.ascontiguousarray(pairs).view(slab.dtype).transpose(2, 0, 1)
    largest = max(abs(float(slab.min())), abs(float(slab.max())))
    return _blend(slab[0].astype(np.float32), slab[-1].astype(np.float32), through.weight), largest


def stretched(plane: Singles, down: Taps, across: Taps) -> Singles:
    """The plane [down, across] at every pair of positions."""
    # Whole rows are quicker to gather than columns, so columns are gathered while there are fewest rows.
    if len(plane) <= len(down.first):
        return _along(_along(plane, across, 1), down, 0)
    return _along(_along(plane, down, 0), across, 1)


def _along(plane: Singles, taps: Taps, axis: int) -> Singles:
    first, second = (plane.take(voxels, axis, mode="wrap") for voxels in (taps.first, taps.second))
    return _blend(first, second, taps.weight if axis else taps.weight[:, None])


def _blend(first: Singles, second: Singles, weight: Singles) -> Singles:
    second -= first
    second *= weight
    second += first
    return second
