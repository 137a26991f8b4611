"""A region of a slide or 2D image."""

import json
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from overread.errors import InputError
from overread.imaging.geometry import PointPx
from overread.imaging.slides.files import first_bytes

if TYPE_CHECKING:
    from shapely import MultiPolygon, Polygon

_FORMAT = 1
# As a share of the part's mean half-width. A finer search is slow along a ribbon, whose depth is nearly even.
_DEPTH_TOLERANCE = 0.05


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
        """Left and top edges are inside, right and bottom edges are not, as for a pixel."""
        import shapely

        from overread.imaging.outlines.polygons import winding_number

        x, y = point
        if not (math.isfinite(x) and math.isfinite(y) and shapely.intersects_xy(self.shape, x, y)):
            return False
        if shapely.contains_xy(self.shape, x, y):
            return True
        rings = shapely.get_rings(shapely.get_parts(self.shape))
        return sum(winding_number(shapely.get_coordinates(ring), x, y) for ring in rings) % 2 == 1

    def distance_px(self, point: PointPx) -> float:
        """To the nearest part: zero inside, and infinite if the outline is empty."""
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

    def without(self, area: "Polygon | MultiPolygon") -> "Outline":
        from overread.imaging.outlines.polygons import area_of

        return replace(self, shape=area_of(self.shape - area))

    def _require_area(self) -> None:
        if self.shape.is_empty:
            raise ValueError("an empty outline has no point inside it")

    def to_bytes(self) -> bytes:
        """As JSON. The shape is WKB, which keeps every bit, with its parts and vertices in a fixed order."""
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
