"""Reads annotations of slides and 2D images as polygons in level-0 pixels. Shapely loads on first use."""

import json
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from overread.errors import InputError
from overread.imaging.geometry import PointPx, greatest_distance
from overread.imaging.slides import Slide
from overread.imaging.slides.files import first_bytes
from overread.imaging.structures import choose_structures
from overread.tables import read_xml

if TYPE_CHECKING:
    from shapely import MultiPolygon, Polygon

    from overread.imaging.outlines.drawings import Area

__all__ = ["Outline", "outline_of", "read_outline", "read_structures"]


_FORMAT = 1
# As a share of the part's mean half-width. A finer search is slow along a ribbon, whose depth is nearly even.
_DEPTH_TOLERANCE = 0.05

_MOSTLY = 0.9
_BEFORE_TEXT = b"\xef\xbb\xbf\xff\xfe\0 \t\r\n"


@dataclass(frozen=True)
class Outline:
    """A valid, possibly empty area in level-0 pixels. `names` are the structures that it was made from."""

    shape: "Polygon | MultiPolygon"
    names: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def area_px(self) -> float:
        return self.shape.area

    @property
    def centroid(self) -> PointPx:
        self._require_area()
        centre = self.shape.centroid
        return PointPx(centre.x, centre.y)

    def contains(self, point: PointPx) -> bool:
        """Whether the point is inside. As for a pixel, left and top edges are inside, and right and bottom are not."""
        import shapely

        from overread.imaging.outlines.drawings import winding_number

        x, y = point
        if not (math.isfinite(x) and math.isfinite(y) and shapely.intersects_xy(self.shape, x, y)):
            return False
        if shapely.contains_xy(self.shape, x, y):
            return True
        rings = shapely.get_rings(shapely.get_parts(self.shape))
        return sum(winding_number(shapely.get_coordinates(ring), x, y) for ring in rings) % 2 == 1

    def distance_px(self, point: PointPx) -> float:
        """The distance to the nearest part: zero inside, and infinite if the outline is empty."""
        import shapely

        if self.shape.is_empty or not np.isfinite(point).all():
            return math.inf
        return self.shape.distance(shapely.Point(*point))

    def deepest_point(self) -> PointPx:
        """A point far from the edges of the largest part. Unlike the centroid, it is always inside."""
        import shapely

        self._require_area()
        largest = max(shapely.get_parts(shapely.normalize(self.shape)), key=lambda part: part.area)
        radius = shapely.maximum_inscribed_circle(largest, _DEPTH_TOLERANCE * largest.area / largest.length)
        centre = shapely.Point(radius.coords[0])
        if not largest.contains(centre):
            centre = largest.point_on_surface()
        return PointPx(centre.x, centre.y)

    def lesions(self) -> list["Outline"]:
        """The separate parts, largest first. Equal sizes are ordered by position."""
        import shapely

        parts = sorted(shapely.get_parts(self.shape), key=lambda part: (-part.area, part.bounds))
        return [replace(self, shape=part) for part in parts]

    @property
    def diameter_px(self) -> float:
        """The greatest distance between two of its points."""
        import shapely

        return greatest_distance(shapely.get_coordinates(self.shape))

    def without(self, area: "Polygon | MultiPolygon") -> "Outline":
        from overread.imaging.outlines.drawings import area_of

        return replace(self, shape=area_of(self.shape - area))

    def _require_area(self) -> None:
        if self.shape.is_empty:
            raise ValueError("an empty outline has no point inside it")

    def to_bytes(self) -> bytes:
        """The outline as JSON. The shape is WKB, which keeps every bit, with parts and vertices in a fixed order."""
        import shapely

        shape = shapely.to_wkb(shapely.normalize(self.shape), hex=True, byte_order=1, output_dimension=2)
        return json.dumps({"format": _FORMAT, "names": self.names, "warnings": self.warnings, "wkb": shape}).encode()

    @classmethod
    def load(cls, path: Path) -> "Outline":
        """Read what `to_bytes` wrote."""
        import shapely

        first_bytes(path)
        try:
            stored = json.loads(path.read_bytes())
            shape = shapely.from_wkb(stored["wkb"])
            if stored["format"] == _FORMAT and isinstance(shape, shapely.Polygon | shapely.MultiPolygon):
                return cls(shape, tuple(stored["names"]), tuple(stored["warnings"]))
        except (ValueError, KeyError, TypeError, RecursionError, shapely.errors.ShapelyError):
            pass
        raise InputError("is damaged, or is not a stored outline", file=path, fix="Import the benchmark again.")


def read_structures(path: Path, slide: Slide | None) -> "dict[str, Area]":
    """Each class of an annotation in level-0 pixels, less the exclusions.

    Without the slide, nothing is checked against it, QuPath's coordinates are not moved and masks are not scaled.
    """
    from overread.imaging.outlines.drawings import united

    structures, _ = _read(path, slide)
    if slide:
        _on_slide(united(structures.values()), slide, path)
    return structures


def read_outline(path: Path, slide: Slide | None, *, roi: str | None = None) -> Outline:
    """The structures that `roi` selects, as one area within the slide."""
    return outline_of(*_read(path, slide), path, slide, roi)


def outline_of(
    structures: "dict[str, Area]", warnings: list[str], path: Path, slide: Slide | None, roi: str | None
) -> Outline:
    """Like `read_outline`, for the structures and warnings that were read from `path`."""
    from overread.imaging.outlines.drawings import united

    names = choose_structures(list(structures), roi, file=path)
    shape = united(structures[name] for name in names)
    for name, other in structures.items():
        if name not in names and (other & shape).area > _MOSTLY * other.area:
            warnings.append(f'"{name}" lies within the chosen structures and is not subtracted; only "Exclusion" is.')
    if slide:
        shape, placement = _on_slide(shape, slide, path)
        warnings += placement
    return Outline(shape, tuple(names), tuple(warnings))


def _read(path: Path, slide: Slide | None) -> "tuple[dict[str, Area], list[str]]":
    from overread.imaging.outlines.aperio import read_aperio
    from overread.imaging.outlines.drawings import read_asap, read_geojson
    from overread.imaging.outlines.raster import read_raster

    suffix, start = path.suffix.lower(), first_bytes(path).lstrip(_BEFORE_TEXT)[:1]
    if suffix in (".qpdata", ".qpproj"):
        fix = (
            "Open it in QuPath and use File > Export objects as GeoJSON, or run the script "
            'exportObjectsToGeoJson(getAnnotationObjects(), "out.geojson", "FEATURE_COLLECTION").'
        )
        raise InputError("is in QuPath's own format, which only QuPath reads", file=path, fix=fix)
    if start == b"<" or (suffix == ".xml" and start not in (b"{", b"[")):
        root = read_xml(path)
        return (read_aperio if root.tag == "Annotations" else read_asap)(root, path).finish()
    if start in (b"{", b"[") or suffix in (".json", ".geojson"):
        return read_geojson(path, slide.bounds[:2] if slide else (0, 0)).finish()
    return read_raster(path, slide)


def _on_slide(shape: "Area", slide: Slide, path: Path) -> "tuple[Area, list[str]]":
    """The part of `shape` in the scanned area, and warnings."""
    import shapely

    from overread.imaging.outlines.drawings import area_of

    if shape.is_empty:
        return shape, []
    x, y, width, height = slide.bounds
    scanned = shapely.box(x, y, x + width, y + height)
    kept, warnings = shape, []
    if not scanned.covers(shape):
        kept = area_of(shape & scanned)
        if kept.is_empty:
            cause = (
                f"the annotation lies {shape.distance(scanned):,.0f} pixels outside the slide, "
                f"which covers x {x} to {x + width} and y {y} to {y + height}"
            )
            raise InputError(cause, file=path, fix="Check that it belongs to this slide and is in level-0 pixels.")
        share = 100 * (1 - kept.area / shape.area)
        warnings.append(f"{share:.3g}% of the annotation lies outside the slide, and is left out.")
    if kept.area > _MOSTLY * scanned.area:
        warnings.append(f"The annotation covers {kept.area / scanned.area:.0%} of the image: is it inverted?")
    return kept, warnings
