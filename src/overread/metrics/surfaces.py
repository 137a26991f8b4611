"""Distances between the surfaces of two masks, as far as a percentile and a tolerance need them."""

from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

PERCENTILE = 95
_BLOCKS = (16, 8, 4, 2, 1)
_FEW_VOXELS = 4096
# Looking at this many neighbours costs about as much as one search of a tree.
_NEIGHBOURS = 400


def surface_of(inside: NDArray[np.bool_]) -> NDArray[np.bool_]:
    interior = inside.copy(order="K")
    for axis in range(inside.ndim):
        kept, neighbours = np.moveaxis(interior, axis, 0), np.moveaxis(inside, axis, 0)
        kept[1:] &= neighbours[:-1]
        kept[:-1] &= neighbours[1:]
        kept[0] = kept[-1] = False
    return inside & ~interior


def directed_distances(
    start: NDArray[np.bool_], end: NDArray[np.bool_], spacing: NDArray[np.float64], limit: float
) -> NDArray[np.float64]:
    """From each voxel of `start` to the nearest of `end`: exact where it bears on the percentile or on `limit`.

    Most voxels have the other surface among their neighbours. The rest need a search, which is slow far from a large
    surface. So one voxel stands for each block of them, and bounds the distances of the others. Only those whose
    bounds leave the result open go on to smaller blocks.
    """
    voxels = _voxels(start)
    rank = (len(voxels) - 1) * PERCENTILE // 100
    # One rank to spare on each side covers the rounding of NumPy's own.
    below, above = max(rank - 1, 0), min(rank + 2, len(voxels) - 1)
    distances, searched = _nearby(voxels, end, spacing, limit, above + 1)
    far = np.flatnonzero(distances == np.inf)
    near = len(voxels) - len(far)
    if far.size and (near <= above or searched <= limit):
        ranks = max(below - near, 0), max(above - near, 0)
        distances[far] = _searched(voxels[far], end, spacing, limit, ranks, searched)
    return distances


def _nearby(
    voxels: NDArray[np.intp], end: NDArray[np.bool_], spacing: NDArray[np.float64], limit: float, enough: int
) -> tuple[NDArray[np.float64], float]:
    """Exact distances up to the radius that is also returned, and infinity beyond it.

    The radius grows until it is past `limit` and holds `enough` distances, or the neighbours run out.
    """
    steps, lengths = _neighbours(tuple(spacing.tolist()))
    margins = np.abs(steps).max(axis=0)
    padded = np.pad(end, np.column_stack([margins, margins]))
    strides, flat = np.array(padded.strides), padded.ravel("K")
    places, shifts = voxels @ strides, (steps + margins) @ strides
    distances, left = np.full(len(voxels), np.inf), np.arange(len(voxels))
    for radius in np.unique(lengths).tolist():
        found = np.zeros(len(left), dtype=bool)
        for shift in shifts[lengths == radius].tolist():
            found |= flat[shift:].take(places)
        distances[left[found]] = radius
        left, places = left[~found], places[~found]
        if not left.size or (radius > limit and len(voxels) - len(left) >= enough):
            break
    return distances, radius


@lru_cache(maxsize=64)
def _neighbours(spacing: tuple[float, ...]) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Every step to a voxel within some radius, the step to itself included, and their lengths in millimetres."""
    reach = round(_NEIGHBOURS ** (1 / len(spacing))) if len(spacing) <= 3 else 0
    steps = np.indices((2 * reach + 1,) * len(spacing)).reshape(len(spacing), -1).T - reach
    lengths = np.linalg.norm(steps * spacing, axis=1)
    # A longer step could leave the cube that was listed.
    kept = lengths <= min(reach * min(spacing), np.sort(lengths)[:_NEIGHBOURS][-1])
    return steps[kept], lengths[kept]


def _searched(
    voxels: NDArray[np.intp],
    end: NDArray[np.bool_],
    spacing: NDArray[np.float64],
    limit: float,
    ranks: tuple[int, int],
    beyond: float,
) -> NDArray[np.float64]:
    """Upper bounds of distances known to lie `beyond` a radius. They are exact between `ranks` and near `limit`."""
    from scipy.spatial import KDTree

    points, (below, above) = voxels * spacing, ranks
    tree = KDTree(_voxels(end) * spacing, leafsize=32, balanced_tree=False, compact_nodes=False)
    low, high = np.full(len(points), beyond), np.full(len(points), np.inf)
    for side in _BLOCKS if len(points) > _FEW_VOXELS else (1,):
        least, most = np.partition(low, below)[below], np.partition(high, above)[above]
        matters = ((high >= least) & (low <= most)) | ((low <= limit) & (high >= limit))
        undecided = np.flatnonzero(matters & (low < high))
        blocks = np.ravel_multi_index(tuple(voxels[undecided].T // side), end.shape)
        _, first, block = np.unique(blocks, return_index=True, return_inverse=True)
        leaders, reach = points[undecided[first]], high[undecided[first]] / spacing.min()
        # At worst, a search visits all the surface within its reach. Past this, visiting every voxel is cheaper.
        if end.ndim > 1 and np.isfinite(reach).all() and np.minimum(reach**2, tree.n).sum() > end.size:
            high[undecided] = _swept(voxels[undecided], end, spacing)
            break
        distance, slack = tree.query(leaders)[0][block], np.linalg.norm(points[undecided] - leaders[block], axis=1)
        low[undecided] = np.maximum(low[undecided], distance - slack)
        high[undecided] = np.minimum(high[undecided], distance + slack)
    return np.asarray(high, dtype=np.float64)


def _swept(voxels: NDArray[np.intp], end: NDArray[np.bool_], spacing: NDArray[np.float64]) -> NDArray[np.float64]:
    """Exact distances from a distance transform of each slice, which needs far less memory than one of the volume."""
    from scipy.ndimage import distance_transform_edt

    axis = int(np.argmin(end.shape))
    within, in_plane = tuple(np.delete(voxels, axis, axis=1).T), np.delete(spacing, axis)
    squares = np.full(len(voxels), np.inf)
    for index, plane in enumerate(np.moveaxis(end, axis, 0)):
        if plane.any():
            nearest = distance_transform_edt(~plane, in_plane, return_distances=False, return_indices=True)
            across = sum(
                ((found[within] - at) * mm) ** 2 for found, at, mm in zip(nearest, within, in_plane, strict=True)
            )
            np.minimum(squares, across + ((voxels[:, axis] - index) * spacing[axis]) ** 2, out=squares)
    return np.asarray(np.sqrt(squares), dtype=np.float64)


def _voxels(inside: NDArray[np.bool_]) -> NDArray[np.intp]:
    """As `np.argwhere`, which is far slower on a sparse volume."""
    order: Literal["C", "F"] = "F" if inside.flags.f_contiguous else "C"
    return np.column_stack(np.unravel_index(np.flatnonzero(inside.ravel(order)), inside.shape, order=order))
