"""A case's slices for the report, with the outlines of the reference and the prediction."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from overread.core.panel import Mark, Picture
from overread.imaging.geometry import Grid
from overread.imaging.mask import Mask
from overread.imaging.outlines.tracing import trace
from overread.imaging.slices import automatic_window, draw_slice, view_of
from overread.imaging.volume import Volume

_SIZE = 384
_MOST_RINGS = 40


def picture_of(
    name: str,
    reference: NDArray[np.bool_],
    predicted: NDArray[np.bool_],
    grid: Grid,
    key: str,
    image: Callable[[], Volume],
) -> Picture:
    """The axial slice through the middle of one structure, or of its prediction where the reference has none."""
    subject = Mask(reference if reference.any() else predicted, grid).tight()
    points = subject.points_ras if subject.inside.any() else grid.bounds_ras.mean(axis=0, keepdims=True)
    view = view_of(grid, "axial", points[np.argsort(points[:, 2])[len(points) // 2]], size=_SIZE)

    def load() -> Image.Image:
        volume = image()
        return Image.fromarray(draw_slice(volume, view, automatic_window(volume)))

    voxels, within = grid.nearest_voxels(view.pixels_ras())
    held = tuple(np.where(within, along, 0) for along in np.moveaxis(voxels, -1, 0))
    marks = [*_outlines("reference", within & reference[held]), *_outlines("answer", within & predicted[held])]
    return Picture(f"{key} axial {view.position_mm}", load, f"{name}, axial at {view.position_mm:.1f} mm", marks)


def _outlines(whose: Literal["reference", "answer"], inside: NDArray[np.bool_]) -> list[Mark]:
    polygons = sorted(trace(inside, 0, 0), key=lambda polygon: -polygon.area) if inside.any() else []
    rings = [ring for polygon in polygons for ring in (polygon.exterior, *polygon.interiors)]
    return [Mark(whose, [(x / _SIZE, y / _SIZE) for x, y, *_ in ring.coords]) for ring in rings[:_MOST_RINGS]]
