"""The slide viewer's tools. It reads only the tiles in view, and cannot reach a slide's label or macro image."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from PIL import Image
from pydantic import Field

from overread.core.frame import Frame
from overread.core.records import Record
from overread.core.scene import Observation, Tool, ToolError
from overread.core.texts import data_of
from overread.imaging.geometry import Floats, PointPx
from overread.imaging.operations.segmentation import Tissue
from overread.imaging.overlay import scale_bar, write_label
from overread.imaging.slides import Slide
from overread.suites.study.options import StudyOptions
from overread.suites.study.types import StudyCase, StudySeries
from overread.suites.study.viewer import Viewer
from overread.suites.study.viewer.drawings import Drawings
from overread.suites.study.viewer.images import CaseImages
from overread.suites.study.viewer.screen import (
    ContourLayers,
    NoArguments,
    OptionalPosition,
    Position,
    Screen,
    ScreenLine,
    SeriesName,
    match_name,
    observation_of,
)

_STEPS = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}
# A pan moves by this share of a view, so that what one view cuts off at its edge is whole in the next.
_PAN_SHARE = 0.8
# A cue's view is this much closer than the overview. A zoom that suited the lesion would give away its size.
_CUE_ZOOM = 4
# The radius of a mark's ring, as a share of the frame.
_RING_SHARE = 1 / 32

# The closest view spreads one level-0 pixel over four of the frame's.
LEAST_DOWNSAMPLE = 0.25

_Pixels = Annotated[float, Field(ge=-1e9, le=1e9)]


@dataclass(frozen=True)
class FieldOfView:
    """A square of `size` frame pixels, each `downsample` level-0 pixels wide, whose top left is at level-0 (x, y)."""

    x: float
    y: float
    downsample: float
    size: int
    # A person's frames lie edge to edge, so they have no magnification or scale bar written on them.
    bare: Literal[True] | None = None

    @classmethod
    def around(cls, centre: tuple[float, ...], downsample: float, size: int) -> "FieldOfView":
        return cls(centre[0] - downsample * size / 2, centre[1] - downsample * size / 2, downsample, size)

    @classmethod
    def overview(cls, series: StudySeries, size: int) -> "FieldOfView":
        x, y, width, height = series.bounds
        return cls.around((x + width / 2, y + height / 2), max(width, height) / size, size)

    @property
    def span(self) -> float:
        return self.downsample * self.size

    @property
    def box(self) -> tuple[float, float, float, float]:
        return self.x, self.y, self.x + self.span, self.y + self.span

    @property
    def centres(self) -> tuple[Floats, Floats]:
        """The level-0 x of each column's centre, and y of each row's."""
        steps = (np.arange(self.size) + 0.5) * self.downsample
        return self.x + steps, self.y + steps

    def level0_of(self, pixel: tuple[float, float]) -> PointPx:
        return PointPx(self.x + pixel[0] * self.downsample, self.y + pixel[1] * self.downsample)

    def screen_of(self, point: PointPx) -> tuple[float, float]:
        return (point.x - self.x) / self.downsample, (point.y - self.y) / self.downsample

    def holds(self, point: PointPx) -> bool:
        return all(0 <= along <= self.size for along in self.screen_of(point))


def _magnification_text(slide: Slide, field: FieldOfView) -> str:
    return f"{slide.magnification / field.downsample:.3g}x" if slide.magnification else f"1:{field.downsample:.3g}"


def draw_field(
    slide: Slide, field: FieldOfView, draw: Callable[[Image.Image], None] = lambda image: None
) -> Image.Image:
    """Render a field of view, let `draw` add to it, and then write its magnification and scale bar."""
    image = slide.render(field.x, field.y, field.span, field.span, (field.size, field.size))
    draw(image)
    return image if field.bare else annotate_field(image, slide, field)


def annotate_field(image: Image.Image, slide: Slide, field: FieldOfView) -> Image.Image:
    write_label(image, _magnification_text(slide, field), "start", "end", large=field.size >= 400)
    microns = slide.microns_per_pixel
    scale_bar(image, field.downsample * (microns or 1), "um" if microns else "px")
    return image


class SlideZoom(OptionalPosition):
    magnification: float | None = Field(default=None, gt=0)
    factor: float | None = Field(default=None, gt=0)


class Pan(OptionalPosition):
    direction: Literal["left", "right", "up", "down"] | None = None


class SlideJump(Record):
    point_px: list[float] = Field(min_length=2, max_length=2)


class ShownField(SeriesName):
    centre_px: tuple[_Pixels, _Pixels]
    downsample: float = Field(ge=1e-3, le=1e5)
    size: int = Field(ge=64, le=2048)


class SlideViewer(Viewer):
    kind = "slides"

    def __init__(self, case: StudyCase, images: CaseImages, options: StudyOptions) -> None:
        self.series = {series.name: series for series in case.series}
        self.contours = ContourLayers[str, Tissue]()
        self.images = images
        self._size = options.image_size
        self._by_person = options.by_person
        self.version = options.viewer_version
        self.screen: Screen[FieldOfView] = Screen(options)
        self._slides: dict[str, Slide] = {}
        self.current = case.evidence_series
        self._field = FieldOfView.overview(case.main_series, self._size)
        self.drawings = Drawings(case.evidence_series)

    @property
    def current_series(self) -> str:
        return self.current

    def place_of(self, series: str) -> str:
        return series

    def point_at(self, position: Position) -> tuple[str, PointPx]:
        shown, pixel = self.screen.locate(position.x, position.y, position.frame)
        return shown.series, shown.view.level0_of(pixel)

    def require_within(self, series: str, point: Sequence[float]) -> None:
        at, (x, y, width, height) = PointPx(*point), self.series[series].bounds
        if not (x <= at.x <= x + width and y <= at.y <= y + height):
            raise ToolError(f"{at} is outside the image: x runs {x} to {x + width}, and y {y} to {y + height}.")

    def tools(self) -> list[Tool]:
        return [tool for tool in super().tools() if tool.name != "select_series" or len(self.series) > 1]

    def page_tools(self) -> list[Tool]:
        return [Tool("show", data_of(__package__, "tools.toml")["slide_page"]["show"], ShownField, self._show_field)]

    def _show_field(self, given: ShownField) -> Observation:
        """The arguments say all that it shows, and no later call depends on it."""
        name, field = (
            match_name(self.series, given.series),
            FieldOfView.around(given.centre_px, given.downsample, given.size),
        )
        return observation_of([self._frame(name, field)])

    def _scale(self, name: str) -> dict[str, float | None]:
        slide = self._slide(name)
        return {"microns_per_pixel": slide.microns_per_pixel, "magnification": slide.magnification}

    def opening_view(self) -> Observation:
        shown = self.show()
        scales = {"scales": {name: self._scale(name) for name in self.series}} if self._by_person else {}
        sizes = [f"- {name}: {series.bounds[2]} x {series.bounds[3]} pixels" for name, series in self.series.items()]
        return Observation("\n".join(["Images:", *sizes, shown.text]), shown.frames, {**shown.data, **scales})

    def montages(self) -> Observation:
        return observation_of(
            self._frame(name, FieldOfView.overview(series, 2 * self._size)) for name, series in self.series.items()
        )

    def show_point(self, point: Sequence[float]) -> tuple[Observation, Sequence[float]]:
        return self._centre_on(self.current, PointPx(*point), self._field.downsample / _CUE_ZOOM), (0.5, 0.5)

    def close(self) -> None:
        for slide in self._slides.values():
            slide.close()

    def select_series(self, given: SeriesName) -> Observation:
        name = match_name(self.series, given.series)
        return self._show(name, FieldOfView.overview(self.series[name], self._size))

    def overview(self, given: NoArguments) -> Observation:
        return self.select_series(SeriesName(series=self.current))

    def zoom(self, given: SlideZoom) -> Observation:
        name, centre = self._centre(given)
        if given.factor and not given.magnification:
            downsample = self._field.downsample / given.factor
        elif given.factor or not given.magnification:
            raise ToolError("Give either magnification or factor.")
        elif power := self._slide(name).magnification:
            downsample = power / given.magnification
        else:
            raise ToolError("This image does not state its magnification. Zoom by factor.")
        return self._centre_on(name, centre, downsample)

    def pan(self, given: Pan) -> Observation:
        if (given.direction is None) == (given.x is None and given.y is None):
            raise ToolError("Give either x and y, or a direction.")
        name, centre = self._centre(given)
        if given.direction:
            right, down = (step * _PAN_SHARE * self._field.span for step in _STEPS[given.direction])
            centre = PointPx(centre.x + right, centre.y + down)
        return self._centre_on(name, centre, self._field.downsample)

    def jump(self, given: SlideJump) -> Observation:
        self.require_within(self.current, given.point_px)
        return self._centre_on(self.current, PointPx(*given.point_px), self._field.downsample)

    def point_to_pixels(self, given: Position) -> Observation:
        name, point = self.point_at(given)
        text = f"On {name}: [{point.x:.1f}, {point.y:.1f}] (level-0 x, y)."
        return Observation(text, data={"series": name, "point_px": list(point)})

    def measure(self, given: ScreenLine) -> Observation:
        (name, start), (_, end) = map(self.point_at, given.ends)
        pixels, microns = math.dist(start, end), self._slide(name).microns_per_pixel
        millimetres = pixels * microns / 1000 if microns else None
        text = f"{pixels:.1f} level-0 pixels"
        text += f", which is {millimetres:.4g} mm." if microns else "; the image has no scale."
        result = Observation(text, data={"length_px": pixels, "length_mm": millimetres})
        return self._measured(result, name, (start, end), lambda: self.screen.redrawn(given.frame, self._tile))

    def path(self, name: str) -> Path:
        return self.images.slide_path(name)

    def show(self) -> Observation:
        return self._show(self.current, self._field)

    def _slide(self, name: str) -> Slide:
        if name not in self._slides:
            self._slides[name] = self.images.slide_opener(name)()
        return self._slides[name]

    def _centre(self, place: OptionalPosition) -> tuple[str, PointPx]:
        if place.x is not None and place.y is not None:
            return self.point_at(Position(x=place.x, y=place.y, frame=place.frame))
        if place.x is not None or place.y is not None:
            raise ToolError("Give both x and y, or neither.")
        return self.current, self._field.level0_of((self._size / 2, self._size / 2))

    def _centre_on(self, name: str, centre: PointPx, downsample: float) -> Observation:
        """Show the view around a point, which is moved onto the image. Zooming out stops at the overview."""
        series = self.series[name]
        x, y, width, height = series.bounds
        centre = PointPx(min(max(centre.x, x), x + width), min(max(centre.y, y), y + height))
        downsample = min(max(downsample, LEAST_DOWNSAMPLE), FieldOfView.overview(series, self._size).downsample)
        return self._show(name, FieldOfView.around(centre, downsample, self._size))

    def _frame(self, name: str, field: FieldOfView) -> tuple[Frame, str]:
        field = replace(field, bare=True) if self._by_person else field
        slide, (left, top, right, bottom) = self._slide(name), field.box
        caption = (
            f"{name} at {_magnification_text(slide, field)}. It shows level-0 x from {left:.0f} to {right:.0f} "
            f"and y from {top:.0f} to {bottom:.0f}."
        )
        return self.screen.frame([(name, field, self._tile(name, field))]), caption + self.contours.legend(name)

    def _tile(self, name: str, field: FieldOfView) -> Image.Image:
        def draw(image: Image.Image) -> None:
            self.contours.draw(image, name, lambda tissue: tissue.contains(*field.centres))
            self.drawings.draw(image, name, lambda point: field.screen_of(PointPx(*point)), _RING_SHARE * field.size)

        return draw_field(self._slide(name), field, draw)

    def _show(self, name: str, field: FieldOfView) -> Observation:
        self.current, self._field = name, field
        return observation_of([self._frame(name, field)], span_px=field.span)
