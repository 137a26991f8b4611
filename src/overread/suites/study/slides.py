"""Evidence on slides: checking it against the outline, drawing it for the report, and how controls obtain it."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image
from pydantic import Field
from shapely.geometry.base import BaseGeometry

from overread.core.environment import Environment
from overread.core.files import Files
from overread.core.frame import FrameRecord
from overread.core.panel import Mark, Picture
from overread.core.scene import Observation
from overread.core.score import Check
from overread.errors import InputError
from overread.imaging.geometry import Floats, PointPx
from overread.imaging.outlines import Outline
from overread.suites.study.answers import ParsedSubmission, submission_form
from overread.suites.study.image_kind import (
    MILLIMETRES,
    MOST_POINTS,
    ImageKind,
    Overlay,
    Point,
    StudyTarget,
    Tolerances,
    baseline_answer,
    evidence_overlays,
    outline_marks,
    point_mark,
)
from overread.suites.study.options import StudyOptions
from overread.suites.study.types import StudyCase, StudySeries
from overread.suites.study.viewer.images import CaseImages
from overread.suites.study.viewer.screen import (
    CONTOUR_COLOURS,
    Tile,
    extent_of,
    position_on,
    tile_at,
    tiles_of,
    unit_of,
)
from overread.suites.study.viewer.slides import LEAST_DOWNSAMPLE, FieldOfView, SlideViewer, annotate_field, draw_field
from overread.suites.study.visibility import VISIBLE_PIXELS, Flags, Sight

_PICTURE_PX = 512
# The baseline calls a patch a lesion if it is this many grey levels darker than the tissue's median.
_LEAST_CONTRAST = 30
_BLACK, _GLASS = 8, 220
_MICRONS = Tolerances("µm", (50, 100, 250), near=100)
_SHARES = Tolerances("% of the image's longer side", (0.5, 1, 2), near=1)
# An image with pixels larger than this, such as a radiograph, is not microscopy, and is measured as a volume is.
_COARSEST_MICRONS = 20
_PACKING = np.array([1 << 16, 1 << 8, 1], np.int32)  # Makes one number of a colour.


def _comparable_tiles(frame: FrameRecord, case: StudyCase) -> Iterator[Tile[FieldOfView]]:
    """The frame's tile if it shows the evidence's slide, at the resolution at which the agent got it."""
    for tile in tiles_of(frame, FieldOfView):
        if tile.series == case.evidence_series:
            shrunk = frame.drawn_size[0] / frame.width
            view = replace(tile.view, size=round(tile.view.size / shrunk), downsample=tile.view.downsample * shrunk)
            yield replace(tile, view=view)


class SlideSight(Sight[FieldOfView]):
    """The slide viewer has no window, so only zoom, labels and contours can hide a lesion."""

    view_type = FieldOfView

    def draw_labels(self, image: Image.Image, tile: Tile[FieldOfView]) -> None:
        if not tile.view.bare:
            with self.images.slide_opener(tile.series)() as slide:
                annotate_field(image, slide, tile.view)

    def is_contour(self, colours: NDArray[np.int16]) -> Flags:
        """Only Track B draws contours, but an image may have such colours of its own. So a filled area is not one."""
        from scipy.ndimage import maximum_filter, minimum_filter

        packed = colours.astype(np.int32) @ _PACKING
        found = np.isin(packed, [np.dot(colour, _PACKING) for _, colour in CONTOUR_COLOURS])
        return np.asarray(found & ~maximum_filter(minimum_filter(found, 5), 5) if found.any() else found)

    def within_image(self, tile: Tile[FieldOfView], centres: Floats) -> Flags:
        low, high = _extent(self.case.series_named(tile.series))
        points = centres * tile.view.downsample + (tile.view.x, tile.view.y)
        return np.asarray(((points >= low) & (points < high)).all(axis=1))

    def is_whole(self, tile: Tile[FieldOfView]) -> bool:
        overview = FieldOfView.overview(self.case.series_named(tile.series), tile.view.size)
        return tile.view.downsample >= overview.downsample


class SlideTarget(StudyTarget):
    """A reference outline. Each of its polygons is a lesion."""

    def __init__(self, case: StudyCase, outline: Outline) -> None:
        self._case = case
        self.outline = outline

    @classmethod
    def load(cls, case: StudyCase, region: str, files: Files) -> "SlideTarget":
        return cls(case, Outline.load(files.path(region)))

    def parts(self) -> Sequence[StudyTarget]:
        return [SlideTarget(self._case, lesion) for lesion in self.outline.lesions()]

    @cached_property
    def _lesions(self) -> Sequence[BaseGeometry]:
        return list(shapely.get_parts(self.outline.shape))

    def checks(self, reading: ParsedSubmission, options: StudyOptions) -> list[Check]:
        points = reading.points
        if len(points) > options.max_points:
            detail = f"{len(points)} were given, and the brief allows {options.max_points}"
            return [Check(name="number of points", passed=False, detail=detail)]
        if not points:
            return [Check(name="point", passed=False, detail=reading.why_no_point)]
        if any(self.contains(points)):
            return [Check(name="point", passed=True, detail="inside the lesion")]
        nearest = min(map(self.outline.distance_px, points))
        return [Check(name="point", passed=False, detail=f"{nearest:.1f} level-0 pixels from the lesion")]

    def coordinate_mixup(self, reading: ParsedSubmission, frames: Sequence[FrameRecord]) -> str:
        left, top, _, _ = self._case.main_series.bounds
        readings: dict[str, Sequence[Point]] = {
            "with x and y swapped": [(y, x) for x, y in reading.points],
            "from the corner of the scanned area": [(x + left, y + top) for x, y in reading.points],
        }
        if own := [frame for frame in frames if self._fields([frame])]:
            [last], (end, _) = self._fields(own[-1:]), extent_of((own[-1].width, own[-1].height), unit_of(own[-1]))
            on_screen = [point for point in reading.points if 0 <= min(point) <= max(point) <= end]
            pixels = [(x * last.size / end, y * last.size / end) for x, y in on_screen]
            readings["as a position on the last frame"] = [last.level0_of(pixel) for pixel in pixels]
        return next((how for how, points in readings.items() if any(self.contains(points))), "")

    def miss_distance(self, reading: ParsedSubmission, images: CaseImages) -> tuple[float, Tolerances]:
        pixels = min(map(self.outline.distance_px, reading.points), default=math.inf)
        microns = None
        with suppress(InputError), images.slide_opener(self._case.evidence_series)() as slide:
            microns = slide.microns_per_pixel
        if not microns:
            return 100 * pixels / max(self._case.main_series.bounds[2:]), _SHARES
        return (pixels * microns, _MICRONS) if microns <= _COARSEST_MICRONS else (pixels * microns / 1000, MILLIMETRES)

    def on_screen(self, frames: Sequence[FrameRecord], sight: Sight[Any] | None) -> bool:
        return any(self._shows(frame, lesion, sight) for frame in frames for lesion in self._lesions)

    def shows_evidence(self, frame: FrameRecord, reading: ParsedSubmission, sight: Sight[Any] | None) -> bool:
        for point in filter(self.outline.contains, reading.points):
            lesion = next(lesion for lesion in self._lesions if shapely.intersects_xy(lesion, *point))
            if any(field.holds(point) for field in self._fields([frame])) and self._shows(frame, lesion, sight):
                return True
        return False

    def _shows(self, frame: FrameRecord, lesion: BaseGeometry, sight: Sight[Any] | None) -> bool:
        if not any(_large_enough(lesion, field) for field in self._fields([frame])):
            return False
        return sight is None or any(
            sight.shows_lesion(frame, tile, inside := _section(lesion, tile.view), inside)
            for tile in tiles_of(frame, FieldOfView)
        )

    def contains(self, points: Sequence[Point] | Floats) -> list[bool]:
        shape, xy = self.outline.shape, np.reshape(points, (-1, 2))
        shapely.prepare(shape)
        inside = shapely.contains_xy(shape, *xy.T)
        for on_edge in np.flatnonzero(shapely.intersects_xy(shape, *xy.T) & ~inside):
            inside[on_edge] = self.outline.contains(PointPx(*xy[on_edge]))
        return list(inside.tolist())

    def distance(self, point: Point) -> float:
        return self.outline.distance_px(PointPx(*point))

    def point_on(self, frame: FrameRecord, share: tuple[float, float]) -> Point | None:
        found = tile_at(_comparable_tiles(frame, self._case), (share[0] * frame.width, share[1] * frame.height))
        return found[0].view.level0_of(found[1]) if found else None

    def inner_point(self) -> Point:
        return self.outline.deepest_point()

    def width(self) -> float:
        return math.sqrt(max(lesion.area for lesion in self._lesions))

    def _fields(self, frames: Iterable[FrameRecord]) -> list[FieldOfView]:
        return [tile.view for frame in frames for tile in _comparable_tiles(frame, self._case)]


def _section(lesion: BaseGeometry, field: FieldOfView) -> Flags:
    """Which of a field's pixels [y, x] lie in the lesion."""
    (xs, ys), (left, top, right, bottom) = field.centres, lesion.bounds
    columns, rows = (left <= xs) & (xs <= right), (top <= ys) & (ys <= bottom)
    inside = np.zeros((field.size, field.size), dtype=bool)
    shapely.prepare(lesion)
    inside[np.ix_(rows, columns)] = shapely.intersects_xy(lesion, xs[columns], ys[rows, None])
    return inside


def _large_enough(lesion: BaseGeometry, field: FieldOfView) -> bool:
    return bool(shapely.area(shapely.clip_by_rect(lesion, *field.box)) >= VISIBLE_PIXELS * field.downsample**2)


def _evidence_for(points: Sequence[Point]) -> Mapping[str, object]:
    return {"points_px": points}


def _extent(series: StudySeries) -> tuple[Point, Point]:
    x, y, width, height = series.bounds
    return (x, y), (x + width, y + height)


def _page_images(case: StudyCase) -> dict[str, Any]:
    series = [{"name": each.name, "bounds_px": list(each.bounds), "prior": each.prior} for each in case.series]
    return {"series": series, "evidence_series": case.evidence_series}


def _visit(environment: Environment, case: StudyCase, point: Point, width: float) -> Point:
    shown = environment.call("jump", point_px=point)
    if shown.error:
        return point
    [frame] = environment.call("zoom", factor=shown.data["span_px"] / (4 * width or 512)).frames
    middle = position_on(frame, frame.size[0] / 2, frame.size[1] / 2)
    return tuple(environment.call("point_to_pixels", **middle).data["point_px"])


def marks(frame: FrameRecord, case: StudyCase, overlays: Sequence[Overlay]) -> list[Mark]:
    return [mark for shown in _comparable_tiles(frame, case) for mark in _tile_marks(shown, overlays)]


def _tile_marks(shown: Tile[FieldOfView], overlays: Sequence[Overlay]) -> list[Mark]:
    field, found = shown.view, []
    size = (field.size, field.size)
    for overlay in overlays:
        if isinstance(subject := overlay.subject, SlideTarget):
            inside = shapely.clip_by_rect(subject.outline.shape, *field.box)
            on_tile = shapely.transform(inside, lambda xy: (xy - (field.x, field.y)) / field.downsample)
            found += outline_marks(on_tile, shown, size, overlay)
        elif isinstance(subject, tuple) and field.holds(point := PointPx(*subject)):
            found.append(point_mark(field.screen_of(point), shown, size, overlay))
    return found


def field_picture(
    case: StudyCase, images: CaseImages, field: FieldOfView, caption: str, overlays: Sequence[Overlay]
) -> Picture:
    def load() -> Image.Image:
        with images.slide_opener(case.evidence_series)() as slide:
            return draw_field(slide, field)

    return Picture(f"{images.key(case.evidence_series)} {field}", load, caption, _tile_marks(Tile("", field), overlays))


def _pictures(
    case: StudyCase, images: CaseImages, reading: ParsedSubmission, target: StudyTarget | None
) -> list[Picture]:
    """The overview, and a closer view where the lesion is too small to judge on it."""
    fields = {"Overview": FieldOfView.overview(case.main_series, _PICTURE_PX)}
    if target and 16 * target.width() < fields["Overview"].span:
        hits = [point for point in reading.points[:MOST_POINTS] if target.contains([point])[0]]
        downsample = max(4 * target.width() / _PICTURE_PX, LEAST_DOWNSAMPLE)
        fields["The lesion"] = FieldOfView.around(hits[0] if hits else target.inner_point(), downsample, _PICTURE_PX)
    overlays = evidence_overlays(reading, target)
    return [field_picture(case, images, field, caption, overlays) for caption, field in fields.items()]


def _darkest_spot(environment: Environment) -> None:
    """The classical baseline. It zooms in on the darkest patch of tissue, since dense nuclei are dark."""
    position, contrast = _darkest(environment.brief, blur=1 / 100)
    position, _ = _darkest(environment.call("zoom", factor=4, **position), blur=1 / 25)
    point = environment.call("point_to_pixels", **position).data["point_px"]
    baseline_answer(environment, found=contrast >= _LEAST_CONTRAST, evidence=_evidence_for([point]))


def _darkest(shown: Observation, *, blur: float) -> tuple[dict[str, float], float]:
    """The darkest patch's screen position and its contrast with the tissue's median. `blur` is a share of a frame."""
    contrast = darkness(shown, blur)
    if not contrast.any():
        return position_on(shown.frames[0], len(contrast) / 2, len(contrast) / 2), 0.0
    row, column = np.unravel_index(contrast.argmax(), contrast.shape)
    return position_on(shown.frames[0], float(column) + 0.5, float(row) + 0.5), float(contrast.max())


def darkness(shown: Observation, blur: float) -> Floats:
    """How many grey levels darker than the tissue's median each pixel [y, x] is, after a blur."""
    from scipy.ndimage import gaussian_filter

    pixels = np.asarray(shown.frames[0].image, dtype=np.float32)
    # Pure black is padding, and the labels have no blue.
    tissue = (pixels[..., 2] > _BLACK) & (pixels[..., 1] < _GLASS)
    if not tissue.any():
        return np.zeros(tissue.shape)
    median = float(np.median(pixels[..., 1][tissue]))
    smooth = gaussian_filter(np.where(tissue, pixels[..., 1], median), blur * len(pixels))
    return np.asarray(median - smooth.astype(np.float64))


SLIDES = ImageKind(
    viewer=SlideViewer,
    submission=submission_form(points_px=(list[Annotated[list[float], Field(min_length=2, max_length=2)]], ...)),
    target=SlideTarget.load,
    extent=_extent,
    visit=_visit,
    evidence_for=_evidence_for,
    marks=marks,
    pictures=_pictures,
    baseline=_darkest_spot,
    sight=SlideSight,
    page_images=_page_images,
)
