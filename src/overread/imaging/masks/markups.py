"""Reads 3D Slicer's `.mrk.json` files, and makes masks of their boxes and closed curves."""

from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from overread.errors import InputError
from overread.imaging.geometry import FLIP, Floats, Grid, PointRAS, box_around, slice_centres
from overread.imaging.masks.contours import DrawnStructure, Raster, contour_structure, mask_of_structures
from overread.imaging.masks.placement import empty_mask
from overread.imaging.structures import choose_structures
from overread.imaging.volume import Mask, Volume
from overread.tables import read_json

_MM_PER_UNIT = {"mm": 1.0, "um": 1e-3}
_ON_FACE_MM = 1e-4


class RoiBox(NamedTuple):
    """A box in any orientation. The columns of `axes_ras` are the directions of the three sides in `size_mm`."""

    centre_ras: Floats
    axes_ras: Floats
    size_mm: Floats
    inside_out: bool

    @property
    def corners_ras(self) -> Floats:
        offsets = np.array(list(product((-0.5, 0.5), repeat=3))) * self.size_mm
        return np.asarray(self.centre_ras + offsets @ self.axes_ras.T, dtype=np.float64)


@dataclass(frozen=True, eq=False)
class SlicerMarkup:
    """One markup. `type` is Slicer's own, such as "Fiducial", "ClosedCurve" or "ROI". `labels` name the points."""

    name: str
    type: str
    points_ras: tuple[PointRAS, ...]
    labels: tuple[str, ...]
    box: RoiBox | None = None


def read_markups(path: Path) -> list[SlicerMarkup]:
    """Every markup in the file, with the control points that have been placed."""
    content = read_json(path)
    items = content.get("markups") if isinstance(content, dict) else None
    if not isinstance(items, list):
        raise InputError('is not a Slicer markups file: it has no list called "markups"', file=path)
    # Slicer keeps a markup's name in the name of its file.
    stem = path.name.removesuffix(path.suffix).removesuffix(".mrk")
    markups = []
    for number, item in enumerate(items, start=1):
        try:
            markups.append(_markup(item, stem if len(items) == 1 else f"{stem} {number}"))
        except KeyError as error:
            raise InputError(f"has no {error}", file=path, place=f"markup {number}") from error
        except (AttributeError, IndexError, OverflowError, TypeError, ValueError) as error:
            raise InputError(f"cannot be understood ({error})", file=path, place=f"markup {number}") from error
    return markups


def read_markup_regions(file: Path, image: Volume, roi: str | None) -> Mask:
    placed = [markup for markup in read_markups(file) if markup.points_ras or markup.box]
    regions = [markup for markup in placed if _is_region(markup)]
    others = ", ".join(f'"{markup.name}" ({markup.type})' for markup in placed if not _is_region(markup))
    if others and not regions:
        fix = "Draw an ROI box or a closed curve around the lesion, or export a segmentation."
        raise InputError(f"holds only points or lines, which have no extent: {others}", file=file, fix=fix)
    chosen = choose_structures([markup.name for markup in regions], roi, file=file)
    if not chosen:
        return empty_mask(image)
    selected = [markup for markup in regions if markup.name in chosen]
    warnings = [f"Points and lines have no extent and are left out: {others}."] if others and not roi else []
    if any(markup.box is None for markup in selected):
        warnings.append("A closed curve is read as one slice thick, with straight lines between its control points.")
    return mask_of_structures([_drawing(markup, file) for markup in selected], image.grid, file, warnings)


def _is_region(markup: SlicerMarkup) -> bool:
    return markup.box is not None or (markup.type == "ClosedCurve" and len(markup.points_ras) >= 3)


def _drawing(markup: SlicerMarkup, file: Path) -> DrawnStructure:
    if markup.box is None:
        return contour_structure(markup.name, [np.array(markup.points_ras)])
    if markup.box.inside_out:
        cause = f'"{markup.name}" is inside out, so it means everything around the box'
        raise InputError(cause, file=file, fix="Turn that off in Slicer.")
    return DrawnStructure(markup.name, markup.box.corners_ras, partial(_rasterise_box, markup.box))


def _rasterise_box(box: RoiBox, grid: Grid) -> Raster:
    inside = np.zeros(grid.shape, dtype=bool)
    for where, points in slice_centres(grid, box_around(box.corners_ras, grid)):
        inside[where] = (np.abs((points - box.centre_ras) @ box.axes_ras) <= box.size_mm / 2 + _ON_FACE_MM).all(axis=-1)
    return Raster(inside, box.centre_ras[None], [])


def _markup(item: dict[str, Any], default_name: str) -> SlicerMarkup:
    system, units = item.get("coordinateSystem", "LPS"), item.get("coordinateUnits", "mm")
    unit = units[0] if isinstance(units, list) else units
    if system not in ("LPS", "RAS"):
        raise ValueError(f'coordinateSystem is "{system}", where LPS or RAS is expected')
    if unit not in _MM_PER_UNIT:
        raise ValueError(f'coordinateUnits is "{unit}", where mm or um is expected')
    flip, mm = FLIP if system == "LPS" else np.ones(3), _MM_PER_UNIT[unit]
    placed = [point for point in item.get("controlPoints") or [] if point.get("positionStatus", "defined") == "defined"]
    points = tuple(PointRAS(*(_numbers(point, "position", 3) * flip * mm).tolist()) for point in placed)
    labels = tuple(str(point.get("label", "")) for point in placed)
    box = _box(item, flip, mm) if item["type"] == "ROI" and (placed or "size" in item) else None
    return SlicerMarkup(str(item.get("name") or default_name), str(item["type"]), points, labels, box)


def _box(item: dict[str, Any], flip: Floats, mm: float) -> RoiBox | None:
    size = _numbers(item, "size", 3) * mm
    if not size.any():
        return None
    centre = _numbers(item, "center", 3) if "center" in item else _numbers(item["controlPoints"][0], "position", 3)
    axes = _numbers(item, "orientation", 9).reshape(3, 3) if "orientation" in item else np.eye(3)
    if (size < 0).any() or not np.allclose(axes.T @ axes, np.eye(3), atol=1e-2):
        raise ValueError("the ROI's size is negative, or its orientation is not a rotation")
    return RoiBox(centre * flip * mm, flip[:, None] * axes, size, bool(item.get("insideOut")))


def _numbers(item: dict[str, Any], key: str, count: int) -> Floats:
    numbers = np.array(item[key], dtype=np.float64)
    if numbers.shape != (count,) or not np.isfinite(numbers).all():
        raise ValueError(f'"{key}" must be {count} numbers')
    return numbers
