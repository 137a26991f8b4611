"""Cutting a volume along the patient's three planes, in radiological convention.

A screen position is (x, y) in pixels from the top-left corner; the first pixel's centre is (0.5, 0.5).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from overread.imaging.geometry import Floats, Grid
from overread.imaging.volume import Volume

Plane = Literal["axial", "coronal", "sagittal"]
Grey = NDArray[np.uint8]

# The RAS axis along the screen's x, along its y, and through it. On the screen, both run against their axis:
# the patient's right and front are on the left, and the front and head on top.
AXES: dict[Plane, tuple[int, int, int]] = {"axial": (0, 1, 2), "coronal": (0, 2, 1), "sagittal": (1, 2, 0)}
PLANES = tuple(AXES)
# Three blends (7 each), scaling and windowing in either way of drawing add up to under 40 roundings of a 32-bit number.
_ROUNDING = 40 * 2.0**-24
_USUAL_SUV = 5
_BAND_ROWS = 32  # An oblique slice is sampled this many rows at a time, whose indices fit in the processor's cache.

Singles = NDArray[np.float32]


@dataclass(frozen=True)
class SliceView:
    """The part of a plane that is shown: a square of `size` pixels around `centre_ras`."""

    plane: Plane
    centre_ras: tuple[float, float, float]
    mm_per_pixel: float
    size: int

    @property
    def normal(self) -> int:
        return AXES[self.plane][2]

    @property
    def position_mm(self) -> float:
        return self.centre_ras[self.normal]

    @property
    def letters(self) -> tuple[str, str, str, str]:
        """The patient's sides at the screen's left, right, top and bottom."""
        across, down, _ = AXES[self.plane]
        return "RAS"[across], "LPI"[across], "RAS"[down], "LPI"[down]

    def ras_of(self, screen: ArrayLike) -> Floats:
        """RAS positions [..., 3] of screen positions [..., 2]."""
        offsets = (np.asarray(screen, dtype=np.float64) - self.size / 2) * self.mm_per_pixel
        points = np.broadcast_to(self.centre_ras, (*offsets.shape[:-1], 3)).astype(np.float64)
        points[..., list(AXES[self.plane][:2])] -= offsets
        return points

    def screen_of(self, points_ras: ArrayLike) -> Floats:
        """Screen positions [..., 2] of RAS positions [..., 3], projected onto the slice."""
        offsets = (np.array(self.centre_ras) - np.asarray(points_ras))[..., list(AXES[self.plane][:2])]
        return np.asarray(offsets / self.mm_per_pixel + self.size / 2, dtype=np.float64)

    def pixels_ras(self) -> Floats:
        """The RAS position of every pixel's centre, as [y, x, 3]."""
        steps = np.arange(self.size) + 0.5
        return self.ras_of(np.stack(np.meshgrid(steps, steps), axis=-1))


def view_of(grid: Grid, plane: Plane, through_ras: ArrayLike, *, size: int, zoom: float = 1.0) -> SliceView:
    """The slice through a point. At zoom 1 the whole volume fits; beyond, the view follows the point to the edges."""
    low, high = grid.bounds_ras
    in_plane = list(AXES[plane][:2])
    half = float((high - low)[in_plane].max()) / zoom / 2
    middle, centre = (low + high) / 2, np.array(through_ras, dtype=np.float64)
    centre[in_plane] = np.clip(centre, np.minimum(low + half, middle), np.maximum(high - half, middle))[in_plane]
    r, a, s = np.round(centre, 4).tolist()
    return SliceView(plane, (r, a, s), round(2 * half / size, 7), size)


def slice_step_mm(grid: Grid, plane: Plane) -> float:
    """How far apart the stored slices are, seen through `plane`."""
    return round(float(np.abs(grid.affine_ras[AXES[plane][2], :3]).max()), 4)


@dataclass(frozen=True)
class Window:
    """Values from `level - width / 2` to `level + width / 2` run from black to white."""

    width: float
    level: float

    def grey(self, values: NDArray[np.float32], *, inverted: bool = False) -> Grey:
        """Eight-bit grey. NaN, which is outside the volume, is black."""
        fraction = np.clip((values - self.level) / self.width + 0.5, 0, 1)
        return np.asarray(np.rint(np.nan_to_num(1 - fraction if inverted else fraction) * 255), dtype=np.uint8)


def _spread_values(volume: Volume) -> Singles:
    """The finite values at points that are spread evenly over the volume, the same for any storage order."""
    low, high = volume.grid.bounds_ras
    steps = (np.arange(48) + 0.37) / 48
    lattice = low + np.stack(np.meshgrid(steps, steps, steps), axis=-1) * (high - low)
    values = volume.sample(lattice, linear=False)
    return values[np.isfinite(values)]


def automatic_window(volume: Volume) -> Window:
    """A window from percentiles of the values above the background."""
    values = _spread_values(volume)
    if not values.size or values.min() == values.max():
        finite = volume.values[np.isfinite(volume.values)]
        values = np.array([finite.min(), finite.max()] if finite.size else [0.0], dtype=np.float32)
    tissue = values[values > values.min()]
    bottom, top = float(values.min()), float(np.percentile(tissue, 99.9)) if tissue.size else float(values.min()) + 1
    # A background far below the tissue, such as a scanner's padding value, would squeeze it into a few greys.
    if bottom < 0 and tissue.size and (darkest := float(np.percentile(tissue, 0.5))) - bottom > top - darkest > 0:
        bottom = darkest - (top - darkest) / 10
    return Window(float(f"{top - bottom:.4g}"), float(f"{(top + bottom) / 2:.4g}"))


def uptake_window(volume: Volume, *, in_suv: bool) -> Window:
    """A window for PET, from zero. It follows ordinary tissue, and lets the bladder and other hot spots saturate.

    SUV runs to 5, as body PET is commonly read, or further if much of the tissue is hotter, as in the brain.
    Without a known unit, the hottest ordinary tissue, which in a whole body is about the liver, is mid-grey.
    """
    values = _spread_values(volume)
    tissue = values[values > max(values.mean(dtype=np.float64) / 2, 0)] if values.size else values
    ordinary = float(np.percentile(tissue, 95)) if tissue.size else 0.0
    top = float(max(_USUAL_SUV, round(ordinary))) if in_suv else float(f"{2 * ordinary:.2g}")
    return Window(top, top / 2) if top else automatic_window(volume)


Slicer = Callable[[Volume, SliceView, Window], Grey]
"""Draws a windowed slice, as [y, x]."""


def draw_slice(volume: Volume, view: SliceView, window: Window) -> Grey:
    """Draw a windowed slice [y, x] by linear interpolation."""
    with np.errstate(over="ignore", invalid="ignore"):
        quick = _draw_aligned(volume, view, window)
    return window.grey(_sampled(volume, view), inverted=volume.inverted) if quick is None else quick


def _sampled(volume: Volume, view: SliceView) -> Singles:
    """The value at each pixel. On evenly spaced slices, a pixel's index is the sum of its row's and its column's."""
    grid = volume.grid
    if grid.slice_positions is not None:
        return volume.sample(view.pixels_ras())
    steps = np.arange(view.size) + 0.5
    top_row, left_column = (view.ras_of(np.outer(steps, along)) for along in ((1, 0), (0, 1)))
    across = np.ascontiguousarray(grid.index_of(top_row).T)
    down = np.ascontiguousarray((grid.index_of(left_column) - grid.index_of(view.ras_of((0, 0)))).T)
    low, high = grid.index_limits[..., None]
    values = np.full((view.size, view.size), np.nan, dtype=np.float32)
    for top in range(0, view.size, _BAND_ROWS):
        band = slice(top, top + _BAND_ROWS)
        indices = (across[:, None, :] + down[:, band, None]).reshape(3, -1)
        inside = ((indices >= low) & (indices < high)).all(axis=0)
        values[band].reshape(-1)[inside] = volume.interpolated(indices.compress(inside, axis=1).T)
    return values


def _draw_aligned(volume: Volume, view: SliceView, window: Window) -> Grey | None:
    """The same pixels as sampling each one, or None for an oblique grid, gaps, and values that 32 bits cannot settle.

    Rows and columns are interpolated apart, in 32 bits. The few pixels that land within the rounding error of the
    step between two greys are then sampled one by one.
    """
    grid, runs_along = volume.grid, volume.grid.affine_ras[:3, :3] != 0
    if np.count_nonzero(runs_along) != 3 or not window.width > 0 or grid.slice_reach is not None:
        return None
    across, down, through = (int(runs_along[axis].argmax()) for axis in AXES[view.plane])
    # The screen's diagonal crosses every row and column.
    diagonal = view.ras_of(np.repeat(np.arange(view.size)[:, None] + 0.5, 2, axis=1))
    indices, voxels = grid.index_of(diagonal), grid.nearest_voxels(diagonal)[0]
    inside = (voxels >= 0) & (voxels < grid.shape)
    rows, columns = np.flatnonzero(inside[:, down]), np.flatnonzero(inside[:, across])
    grey = np.zeros((view.size, view.size), np.uint8)
    if not (rows.size and columns.size and inside[0, through]):
        return grey
    depth, ys, xs = (
        _Taps.at(indices[places, axis], grid.shape[axis])
        for places, axis in ((rows[:1], through), (rows, down), (columns, across))
    )
    plane, largest = _blend_through(volume.values.transpose(through, down, across), depth, ys, xs)
    gain = (-255 if volume.inverted else 255) / window.width
    doubt = _ROUNDING * ((largest + abs(window.level)) * abs(gain) + 255)
    if not (doubt < 0.1 and max(largest, window.width) < 1e30 and window.width > 1e-30):
        return None
    plane *= np.float32(gain)
    plane += np.float32(128 - window.level * gain - doubt)
    levels = _resample_plane(plane, ys, xs)
    lower = levels.clip(0.5, 255.5, out=levels).astype(np.uint8)
    levels += np.float32(2 * doubt)
    y, x = np.divmod(np.flatnonzero(lower != levels.astype(np.uint8)), columns.size)
    if y.size:
        unsettled = indices[rows[y]]
        unsettled[:, across] = indices[columns[x], across]
        lower[y, x] = window.grey(volume.interpolated(unsettled), inverted=volume.inverted)
    grey[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] = lower
    return grey


def fused(base: Grey, overlay: Grey, opacity: float) -> NDArray[np.uint8]:
    """`overlay` in black-red-yellow-white over `base`, as [y, x, 3]. Its lowest values leave the base clear."""
    return _fusion_colours(opacity).take(overlay.astype(np.uint16) << 8 | base, axis=0)


@lru_cache(maxsize=8)
def _fusion_colours(opacity: float) -> NDArray[np.uint8]:
    """The colour of each pair of greys, at `256 * overlay + base`."""
    overlay, base = np.divmod(np.arange(256 * 256)[:, None], 256)
    heat = overlay / 255
    colour = np.clip(3 * heat - (0, 1, 2), 0, 1) * 255
    weight = opacity * np.clip(4 * heat, 0, 1)
    return np.asarray(np.rint(base * (1 - weight) + colour * weight), dtype=np.uint8)


class _Taps(NamedTuple):
    """Linear interpolation along one axis: each position's two voxels, from `span.start`, and the second's weight."""

    span: slice
    first: NDArray[np.intp]
    second: NDArray[np.intp]
    weight: Singles

    @classmethod
    def at(cls, indices: Floats, size: int) -> "_Taps":
        within = np.minimum(np.maximum(indices, 0), size - 1)
        first = within.astype(np.intp)
        second, start = np.minimum(first + 1, size - 1), int(first.min())
        span = slice(start, int(second.max()) + 1)
        return cls(span, first - start, second - start, (within - first).astype(np.float32))


def _blend_through(values: NDArray[Any], through: _Taps, down: _Taps, across: _Taps) -> tuple[Singles, float]:
    """Interpolate one plane of `values` [through, down, across], and give the largest magnitude that went into it.

    The magnitude bounds the rounding error. It is not finite if any of the voxels is not.
    """
    slab = values[through.span, down.span, across.span]
    if len(slab) == 2 and slab.strides[0] == slab.itemsize <= 4:
        # Each pair of neighbours has a cache line to itself, so fetching both at once halves the misses.
        pairs = slab.transpose(1, 2, 0).view(f"u{2 * slab.itemsize}")
        slab = np.ascontiguousarray(pairs).view(slab.dtype).transpose(2, 0, 1)
    largest = max(abs(float(slab.min())), abs(float(slab.max())))
    return _blend(slab[0].astype(np.float32), slab[-1].astype(np.float32), through.weight), largest


def _resample_plane(plane: Singles, down: _Taps, across: _Taps) -> Singles:
    """Interpolate the plane [down, across] at every pair of positions."""
    # Whole rows are quicker to gather than columns, so columns are gathered while there are fewest rows.
    if len(plane) <= len(down.first):
        return _blend_along(_blend_along(plane, across, 1), down, 0)
    return _blend_along(_blend_along(plane, down, 0), across, 1)


def _blend_along(plane: Singles, taps: _Taps, axis: int) -> Singles:
    first, second = (plane.take(voxels, axis, mode="wrap") for voxels in (taps.first, taps.second))
    return _blend(first, second, taps.weight if axis else taps.weight[:, None])


def _blend(first: Singles, second: Singles, weight: Singles) -> Singles:
    second -= first
    second *= weight
    second += first
    return second
