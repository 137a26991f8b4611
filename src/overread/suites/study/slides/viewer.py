"""The slide viewer. It reads only the tiles in view, and cannot reach a slide's label or macro image."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import pydantic

from overread.core.files import Files
from overread.core.frame import Frame
from overread.core.records import Record
from overread.core.scene import Observation, Tool, ToolError
from overread.imaging.geometry import PointPx
from overread.imaging.operations.segmentation import Tissue
from overread.imaging.slides import Slide, open_slide
from overread.suites.study.contours import Contours
from overread.suites.study.medium import Viewer
from overread.suites.study.options import StudyOptions
from overread.suites.study.screen import (
    Coordinate,
    Line,
    NoArguments,
    Position,
    Screen,
    SeriesName,
    named,
    showing,
    tools_of,
)
from overread.suites.study.slides.field import LEAST_DOWNSAMPLE, Field, magnification_text, tile
from overread.suites.study.types import StudyCase

_STEPS = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}
# Neighbouring views overlap, so that nothing is cut in two by both.
_PAN_SHARE = 0.8


class Place(Record):
    x: Coordinate | None = None
    y: Coordinate | None = None
    frame: int | None = None


class Zoom(Place):
    magnification: float | None = pydantic.Field(default=None, gt=0)
    factor: float | None = pydantic.Field(default=None, gt=0)


class Pan(Place):
    direction: Literal["left", "right", "up", "down"] | None = None


class Jump(Record):
    point_px: list[float] = pydantic.Field(min_length=2, max_length=2)


class SlideViewer(Viewer):
    def __init__(self, case: StudyCase, public: Files, options: StudyOptions) -> None:
        self.series = {series.name: series for series in case.series}
        self.contours = Contours[str, Tissue]()
        self._public = public
        self._size = options.image_size
        self._screen = Screen[Field]()
        self._slides: dict[str, Slide] = {}
        self.current = case.evidence_series
        self._field = Field.overview(case.anchor, self._size)

    def tools(self) -> Sequence[Tool]:
        return tools_of(
            __package__,
            *([(self.select_series, SeriesName)] if len(self.series) > 1 else []),
            (self.overview, NoArguments),
            (self.zoom, Zoom),
            (self.pan, Pan),
            (self.jump, Jump),
            (self.point_to_pixels, Position),
            (self.measure, Line),
        )

    def first_look(self) -> Observation:
        shown = self._show(self.current, self._field)
        listing = "\n".join(
            f"- {name}: {series.bounds[2]} x {series.bounds[3]} pixels" for name, series in self.series.items()
        )
        return Observation(f"Images:\n{listing}\n{shown.text}", shown.frames, shown.data)

    def montages(self) -> Observation:
        return showing(
            self._frame(name, Field.overview(series, 2 * self._size)) for name, series in self.series.items()
        )

    def close(self) -> None:
        for slide in self._slides.values():
            slide.close()

    def select_series(self, given: SeriesName) -> Observation:
        name = named(self.series, given.series)
        return self._show(name, Field.overview(self.series[name], self._size))

    def overview(self, _: NoArguments) -> Observation:
        return self.select_series(SeriesName(series=self.current))

    def zoom(self, given: Zoom) -> Observation:
        name, centre = self._centre(given)
        if given.factor and not given.magnification:
            downsample = self._field.downsample / given.factor
        elif given.factor or not given.magnification:
            raise ToolError("Give either magnification or factor.")
        elif power := self._slide(name).magnification:
            downsample = power / given.magnification
        else:
            raise ToolError("This image does not state its magnification. Zoom by factor.")
        return self._look(name, centre, downsample)

    def pan(self, given: Pan) -> Observation:
        if (given.direction is None) == (given.x is None and given.y is None):
            raise ToolError("Give either x and y, or a direction.")
        name, centre = self._centre(given)
        if given.direction:
            right, down = (step * _PAN_SHARE * self._field.span for step in _STEPS[given.direction])
            centre = PointPx(centre.x + right, centre.y + down)
        return self._look(name, centre, self._field.downsample)

    def jump(self, given: Jump) -> Observation:
        point, (x, y, width, height) = PointPx(*given.point_px), self.series[self.current].bounds
        if not (x <= point.x <= x + width and y <= point.y <= y + height):
            raise ToolError(f"{point} is outside the image: x runs {x} to {x + width}, and y {y} to {y + height}.")
        return self._look(self.current, point, self._field.downsample)

    def point_to_pixels(self, given: Position) -> Observation:
        name, point = self._locate(given)
        return Observation(
            f"On {name}: [{point.x:.1f}, {point.y:.1f}] (level-0 x, y).", data={"series": name, "point_px": list(point)}
        )

    def measure(self, given: Line) -> Observation:
        (name, start), (_, end) = map(self._locate, given.ends)
        pixels, microns = math.dist(start, end), self._slide(name).microns_per_pixel
        millimetres = pixels * microns / 1000 if microns else None
        text = f"{pixels:.1f} level-0 pixels" + (
            f", which is {millimetres:.4g} mm." if microns else "; the image has no scale."
        )
        return Observation(text, data={"length_px": pixels, "length_mm": millimetres})

    def path(self, name: str) -> Path:
        return self._public.paths(self.series[name].file)[0]

    def show(self) -> Observation:
        return self._show(self.current, self._field)

    def _slide(self, name: str) -> Slide:
        if name not in self._slides:
            self._slides[name] = open_slide(self.path(name))
        return self._slides[name]

    def _locate(self, position: Position) -> tuple[str, PointPx]:
        shown, pixel = self._screen.locate(position.x, position.y, position.frame)
        return shown.series, shown.view.level0_of(pixel)

    def _centre(self, place: Place) -> tuple[str, PointPx]:
        if place.x is not None and place.y is not None:
            return self._locate(Position(x=place.x, y=place.y, frame=place.frame))
        if place.x is not None or place.y is not None:
            raise ToolError("Give both x and y, or neither.")
        return self.current, self._field.level0_of((self._size / 2, self._size / 2))

    def _look(self, name: str, centre: PointPx, downsample: float) -> Observation:
        """Centre on a point, kept on the image, and no further out than the overview."""
        series = self.series[name]
        x, y, width, height = series.bounds
        centre = PointPx(min(max(centre.x, x), x + width), min(max(centre.y, y), y + height))
        downsample = min(max(downsample, LEAST_DOWNSAMPLE), Field.overview(series, self._size).downsample)
        return self._show(name, Field.around(centre, downsample, self._size))

    def _frame(self, name: str, field: Field) -> tuple[Frame, str]:
        slide, (left, top, right, bottom) = self._slide(name), field.box
        caption = (
            f"{name} at {magnification_text(slide, field)}. It shows level-0 x from {left:.0f} to {right:.0f} "
            f"and y from {top:.0f} to {bottom:.0f}."
        )
        image = tile(slide, field, lambda bare: self.contours.draw(bare, name, lambda t: t.contains(*field.centres)))
        return self._screen.frame([(name, field, image)]), caption + self.contours.legend(name)

    def _show(self, name: str, field: Field) -> Observation:
        self.current, self._field = name, field
        return showing([self._frame(name, field)], span_px=field.span)
