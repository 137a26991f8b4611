"""The hidden outline on a slide, and what counts as pointing at it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import shapely
from shapely.geometry.base import BaseGeometry

from overread.core.files import Files
from overread.core.frame import FrameRecord
from overread.core.score import Check
from overread.imaging.geometry import PointPx
from overread.imaging.outlines import Outline
from overread.suites.study.answers import Reading
from overread.suites.study.medium import VISIBLE_PIXELS, Point, Target
from overread.suites.study.options import StudyOptions
from overread.suites.study.screen import SCREEN, Tile, tiles_of
from overread.suites.study.slides.field import Field
from overread.suites.study.types import StudyCase


def comparable_tiles(frame: FrameRecord, case: StudyCase) -> Iterator[Tile[Field]]:
    return (tile for tile in tiles_of(frame, Field) if tile.series == case.evidence_series)


class SlideTarget(Target):
    """Each polygon of the outline is a lesion."""

    def __init__(self, case: StudyCase, region: str, files: Files) -> None:
        self._case = case
        self.outline = Outline.load(files.path(region))

    @cached_property
    def _lesions(self) -> Sequence[BaseGeometry]:
        return list(shapely.get_parts(self.outline.shape))

    def checks(self, reading: Reading, options: StudyOptions) -> list[Check]:
        points = reading.points
        if len(points) > options.max_points:
            detail = f"{len(points)} were given, and the brief allows {options.max_points}"
            return [Check(name="number of points", passed=False, detail=detail)]
        if not points:
            return [Check(name="point", passed=False, detail=reading.problem or "no point was given")]
        if any(self.contains(points)):
            return [Check(name="point", passed=True, detail="inside the lesion")]
        nearest = min(map(self.outline.distance_px, points))
        return [Check(name="point", passed=False, detail=f"{nearest:.1f} level-0 pixels from the lesion")]

    def mix_up(self, reading: Reading, frames: Sequence[FrameRecord]) -> str:
        left, top, _, _ = self._case.anchor.bounds
        readings: dict[str, Sequence[Point]] = {
            "with x and y swapped": [(y, x) for x, y in reading.points],
            "from the corner of the scanned area": [(x + left, y + top) for x, y in reading.points],
        }
        if fields := [tile.view for frame in frames for tile in comparable_tiles(frame, self._case)]:
            last, on_screen = fields[-1], [point for point in reading.points if 0 <= min(point) <= max(point) <= SCREEN]
            pixels = [(x * last.size / SCREEN, y * last.size / SCREEN) for x, y in on_screen]
            readings["as a position on the last frame"] = [last.level0_of(pixel) for pixel in pixels]
        return next((how for how, points in readings.items() if any(self.contains(points))), "")

    def on_screen(self, frames: Iterable[FrameRecord]) -> bool:
        fields = (tile.view for frame in frames for tile in comparable_tiles(frame, self._case))
        return any(_visible(lesion, field) for field in fields for lesion in self._lesions)

    def shows_evidence(self, frame: FrameRecord, reading: Reading) -> bool:
        """An overview holds every point of a slide, so the lesion must also be large enough to see in the frame."""
        for point in filter(self.outline.contains, reading.points):
            lesion = next(lesion for lesion in self._lesions if shapely.intersects_xy(lesion, *point))
            if any(
                tile.view.holds(point) and _visible(lesion, tile.view) for tile in comparable_tiles(frame, self._case)
            ):
                return True
        return False

    def contains(self, points: Sequence[Point]) -> list[bool]:
        return [self.outline.contains(PointPx(*point)) for point in points]

    def inner_point(self) -> Point:
        return self.outline.deepest_point()

    def width(self) -> float:
        return math.sqrt(max(lesion.area for lesion in self._lesions))


def _visible(lesion: BaseGeometry, field: Field) -> bool:
    return bool(shapely.area(shapely.clip_by_rect(lesion, *field.box)) >= VISIBLE_PIXELS * field.downsample**2)
