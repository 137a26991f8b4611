"""Detects a region that does not lie where it was drawn, from a fixed sample of its points."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from overread.imaging.geometry import FLIP, Floats
from overread.imaging.hounsfield import in_hounsfield_units
from overread.imaging.outlines import Outline
from overread.imaging.slides import Slide
from overread.imaging.volume import Mask, Volume

Misplacement = Literal["outside", "outside_mirrored", "partly_outside", "blank", "mirrored"]
Bools = NDArray[np.bool_]

_POINTS, _FEWEST_POINTS = 2000, 30
_NEARBY_MM = 4.0
_THUMBNAIL, _COARSE = 1024, 128
_AIR_HU = -900
# An MR or PET voxel below this share of the range of values is background.
_BACKGROUND = 0.02
_BLACK, _GLASS, _GLASS_CHROMA = 3, 210, 10
_NEARLY_ALL = 0.9
# A mirror image must stand out from its surroundings this well, and this much better than the region does.
_LEAST_CONTRAST, _LEAST_GAIN = 0.8, 0.5


@dataclass(frozen=True)
class _Sampler:
    """Reads an image at points [n, axes]. `values` is NaN beyond the image, and each mirror flips the points."""

    values: Callable[[Floats], NDArray[Any]]
    blank: Callable[[Floats], Bools]
    mirrors: Sequence[Callable[[Floats], Floats]]


def misplaced_mask(mask: Mask, volume: Volume) -> Misplacement | None:
    """How a non-empty mask is misplaced, if it is. Air is blank only outside the body, so lungs and bowel are not."""
    grid, points = volume.grid, _points_of(mask)
    steps, last = np.ceil(np.array(grid.shape) / _COARSE).astype(int), np.array(grid.shape) - 1
    coarse = np.nan_to_num(volume.values[:: steps[0], :: steps[1], :: steps[2]].astype(np.float32))
    low, high = np.percentile(coarse, [0.5, 99.5])
    is_ct = volume.modality == "CT" or (volume.modality is None and in_hounsfield_units(volume))
    level = _AIR_HU if is_ct else low + _BACKGROUND * (high - low)
    axial = int(np.argmax(np.abs(grid.affine_ras[2, :3]) / grid.spacing_mm))
    open_air = np.moveaxis(np.array([_reaching_edge(each) for each in np.moveaxis(coarse < level, axial, 0)]), 0, axial)

    def values(at: Floats) -> NDArray[Any]:
        return volume.sample(at, linear=False)

    def blank(at: Floats) -> Bools:
        voxels = np.clip(grid.nearest_voxels(at)[0], 0, last) // steps
        return np.asarray(open_air[tuple(voxels.T)] & (values(at) < level))

    def flipping(axes: tuple[bool, ...]) -> Callable[[Floats], Floats]:
        return lambda at: grid.ras_of(np.where(axes, last - grid.index_of(at), grid.index_of(at)))

    flips = [flipping(axes) for axes in product((False, True), repeat=3) if any(axes)]
    return _misplacement(points, mask.contains, _Sampler(values, blank, [lambda at: at * FLIP, *flips]))


def edge_contrast(mask: Mask, volume: Volume) -> float:
    """How well a non-empty mask's values differ from those just outside it, from 0 to 1. NaN for a tiny mask."""
    points = np.resize(_points_of(mask), (_POINTS, 3)) if mask.inside.sum() >= _FEWEST_POINTS else mask.points_ras
    moved = points + np.random.default_rng(1).normal(size=points.shape) * _NEARBY_MM
    return _contrast(volume.sample(points, linear=False), volume.sample(moved[~mask.contains(moved)], linear=False))


def _points_of(mask: Mask) -> Floats:
    flat = np.flatnonzero(mask.inside)
    chosen = np.random.default_rng(0).choice(flat, min(len(flat), _POINTS), replace=False)
    return mask.grid.ras_of(np.column_stack(np.unravel_index(chosen, mask.inside.shape)))


def misplaced_outline(outline: Outline, slide: Slide) -> Misplacement | None:
    """How a non-empty outline is misplaced, if it is. Blank is glass or black that reaches the scanned area's edge."""
    import shapely

    corner, extent = np.array(slide.bounds[:2]), np.array(slide.bounds[2:])
    size = np.maximum(1, np.rint(extent / max(1.0, extent.max() / _THUMBNAIL))).astype(int)
    pixels = np.asarray(slide.render(*slide.bounds, (int(size[0]), int(size[1]))))
    grey, chroma = pixels.mean(axis=2), np.ptp(pixels, axis=2)
    # White in a grey picture is bone or calcium, not glass.
    glass = (grey >= _GLASS) & (chroma <= _GLASS_CHROMA) & bool(chroma.any() or not slide.is_picture)
    empty = _reaching_edge(glass | (grey <= _BLACK))

    def read(image: NDArray[Any], at: Floats) -> NDArray[Any]:
        index = np.floor((at - corner) / extent * size)
        x, y = np.clip(index, 0, size - 1).astype(int).T
        return np.where(((index >= 0) & (index < size)).all(axis=1), image[y, x], np.nan)

    def flipping(axes: tuple[bool, bool]) -> Callable[[Floats], Floats]:
        return lambda at: np.where(axes, 2 * corner + extent - at, at)

    mirrors = [*map(flipping, ((True, False), (False, True), (True, True))), lambda at: at[:, ::-1]]
    scan = _Sampler(lambda at: read(grey, at), lambda at: read(empty, at) == 1, mirrors)
    return _misplacement(_points_in(outline), lambda at: np.asarray(shapely.contains_xy(outline.shape, *at.T)), scan)


def _points_in(outline: Outline) -> Floats:
    import shapely

    random, batches = np.random.default_rng(0), [np.array([outline.deepest_point()])]
    for part in shapely.get_parts(outline.shape):
        count = int(np.ceil(_POINTS * part.area / outline.area_px))
        tried = random.uniform(part.bounds[:2], part.bounds[2:], (count, 2))
        batches.append(tried[shapely.contains_xy(part, *tried.T)])
    return np.concatenate(batches)


def _reaching_edge(empty: Bools) -> Bools:
    from scipy import ndimage

    labels, _ = ndimage.label(np.pad(empty, 1, constant_values=True))
    return np.asarray(labels[1:-1, 1:-1] == labels[0, 0])


def _misplacement(points: Floats, contains: Callable[[Floats], Bools], scan: _Sampler) -> Misplacement | None:
    def fits(at: Floats) -> bool:
        return bool((~np.isnan(scan.values(at)) & ~scan.blank(at)).mean() >= _NEARLY_ALL)

    outside = np.isnan(scan.values(points))
    fitting = [mirror for mirror in scan.mirrors if fits(mirror(points))]
    if outside.all():
        return "outside_mirrored" if fitting else "outside"
    if outside.mean() > 0.5:
        return "partly_outside"
    # Each point moved by about the region's radius, where that leaves the region.
    moved = points + np.random.default_rng(1).normal(size=points.shape) * points.std(axis=0)
    around = moved[~contains(moved)]
    own = _contrast(scan.values(points), scan.values(around))
    there = (_contrast(scan.values(mirror(points)), scan.values(mirror(around))) for mirror in fitting)
    if any(contrast > _LEAST_CONTRAST and contrast - own > _LEAST_GAIN for contrast in there):
        return "mirrored"
    return "blank" if scan.blank(points).mean() > 0.5 else None


def _contrast(inside: NDArray[Any], around: NDArray[Any]) -> float:
    """Cliff's delta without its sign: 1 if every value inside is above, or below, all around. NaN on few points."""
    inside, around = inside[~np.isnan(inside)], np.sort(around[~np.isnan(around)])
    if min(len(inside), len(around)) < _FEWEST_POINTS:
        return np.nan
    ranks = np.searchsorted(around, inside, side="left") + np.searchsorted(around, inside, side="right")
    return float(abs(ranks.mean() / len(around) - 1))
