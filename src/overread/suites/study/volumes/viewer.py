"""The volume viewer's tools."""

import math
from collections.abc import Sequence

import numpy as np

from overread.core.files import Files
from overread.core.scene import Observation, Tool, ToolError
from overread.imaging.slices import AXES, PLANES, Slicer, Window, automatic_window, draw_slice, slice_step_mm, view_of
from overread.suites.study.medium import Viewer
from overread.suites.study.options import StudyOptions
from overread.suites.study.screen import (
    Line,
    NoArguments,
    Position,
    SeriesName,
    named,
    showing,
    tools_of,
)
from overread.suites.study.types import StudyCase
from overread.suites.study.volumes import arguments
from overread.suites.study.volumes.display import PRESETS, Display, position_text, series_text
from overread.suites.study.volumes.montage import montages, spread
from overread.suites.study.volumes.viewport import Viewport


class VolumeViewer(Viewer):
    display_type = Display

    def __init__(self, case: StudyCase, public: Files, options: StudyOptions) -> None:
        self.port = Viewport(
            self.display_type(case, public, _slicer(options)), case.evidence_series, options.image_size
        )
        self._display, self._screen = self.port.display, self.port.screen

    def tools(self) -> Sequence[Tool]:
        return tools_of(
            __package__,
            (self.list_series, NoArguments),
            (self.select_series, SeriesName),
            (self.view, arguments.Look),
            (self.scroll, arguments.Scroll),
            (self.contact_sheet, arguments.Sheet),
            (self.jump, arguments.Jump),
            (self.window, arguments.Contrast),
            (self.zoom, arguments.Zoom),
            (self.pan, Position),
            (self.fuse, arguments.Fuse),
            (self.side_by_side, SeriesName),
            (self.probe, Position),
            (self.measure, Line),
            (self.point_to_ras, Position),
        )

    def first_look(self) -> Observation:
        listing, shown = self.list_series(NoArguments()), self.port.show()
        return Observation(f"{listing.text}\n{shown.text}", shown.frames, {**listing.data, **shown.data})

    def montages(self) -> Observation:
        return montages(self._display, self._screen, self.port.current)

    def list_series(self, _: NoArguments) -> Observation:
        series = self._display.series.values()
        facts = [
            {
                **each.model_dump(include={"name", "modality", "units", "space"}),
                "bounds_ras": each.grid.bounds_ras.tolist(),
            }
            for each in series
        ]
        return Observation("Series:\n" + "\n".join(f"- {series_text(each)}" for each in series), data={"series": facts})

    def select_series(self, given: SeriesName) -> Observation:
        self.port.select(named(self._display.series, given.series))
        return self.port.show()

    def view(self, given: arguments.Look) -> Observation:
        if given.plane == "all":
            return showing(self.port.frame(plane) for plane in PLANES)
        self.port.plane = given.plane
        return self.port.show()

    def scroll(self, given: arguments.Scroll) -> Observation:
        point, axis = self.port.cursor(self.port.current), AXES[self.port.plane][2]
        if given.slices is not None and given.position_mm is None:
            grid = self._display.series[self.port.current].grid
            step = slice_step_mm(grid, self.port.plane)
            low, high = grid.bounds_ras[:, axis]
            margin = min(step, high - low) / 2
            point[axis] = np.clip(point[axis] + given.slices * step, low + margin, high - margin)
        elif given.position_mm is not None and given.slices is None:
            point[axis] = given.position_mm
        else:
            raise ToolError("Give either slices or position_mm.")
        self.port.move(point)
        return self.port.show()

    def contact_sheet(self, given: arguments.Sheet) -> Observation:
        grid, axis = self._display.series[self.port.current].grid, AXES[self.port.plane][2]
        low, high = grid.bounds_ras[:, axis].tolist()
        start, end = sorted(
            (low if given.start_mm is None else given.start_mm, high if given.end_mm is None else given.end_mm)
        )
        if start > high or end < low:
            raise ToolError(f"{self.port.current} covers {'RAS'[axis]} from {low:.1f} to {high:.1f} mm.")
        columns = math.ceil(math.sqrt(given.slices))
        through = spread(self.port.cursor(self.port.current), axis, max(start, low), min(end, high), given.slices)
        views = [
            view_of(grid, self.port.plane, point, size=2 * self.port.size // columns, zoom=self.port.zoom)
            for point in through
        ]
        parts = [
            (self.port.current, view, self._display.tile(self.port.current, view, self.port.overlay)) for view in views
        ]
        positions = ", ".join(f"{view.position_mm:.1f}" for view in views)
        caption = f"{self.port.current} {self.port.plane}, {columns} slices a row, at {'RAS'[axis]} = {positions} mm."
        caption += self.port.legend(self.port.current)
        return showing([(self._screen.frame(parts, columns), caption)])

    def jump(self, given: arguments.Jump) -> Observation:
        self.port.move(np.array(given.point_ras_mm))
        return self.port.show()

    def window(self, given: arguments.Contrast) -> Observation:
        preset = (given.preset or "").casefold()
        if preset in ("auto", "pet_auto"):
            chosen = automatic_window(self._display.volume(self.port.current))
        elif preset in PRESETS:
            chosen = PRESETS[preset]
        elif preset or (given.width is None and given.level is None):
            raise ToolError(f"Give width and level, or one of the presets auto, pet_auto, {', '.join(PRESETS)}.")
        else:
            chosen = self._display.window(self.port.current)
        level = chosen.level if given.level is None else given.level
        self._display.windows[self.port.current] = Window(given.width or chosen.width, level)
        return self.port.show()

    def zoom(self, given: arguments.Zoom) -> Observation:
        if given.x is not None and given.y is not None:
            self.port.move_on_screen(Position(x=given.x, y=given.y))
        elif given.x is not None or given.y is not None:
            raise ToolError("Give both x and y, or neither.")
        self.port.zoom = given.factor
        return self.port.show()

    def pan(self, given: Position) -> Observation:
        self.port.move_on_screen(given)
        return self.port.show()

    def fuse(self, given: arguments.Fuse) -> Observation:
        name = named(self._display.series, given.series) if given.series else None
        if name and self.port.space(name) != self.port.space(self.port.current):
            raise ToolError(
                f"{name} and {self.port.current} are not known to share a frame of reference, "
                "so a fusion would mislead. Compare them with side_by_side."
            )
        self.port.overlay = (name, given.opacity) if name else None
        return self.port.show()

    def side_by_side(self, given: SeriesName) -> Observation:
        other, view = named(self._display.series, given.series), self.port.view(self.port.current, self.port.plane)
        linked = self.port.space(other) == self.port.space(self.port.current)
        beside = view if linked else self.port.view(other, self.port.plane)
        parts = [
            (name, shown, self._display.tile(name, shown))
            for name, shown in ((self.port.current, view), (other, beside))
        ]
        caption = f"{self.port.current} on the left and {other} on the right, {self.port.plane}"
        caption += (
            f", at {position_text(view)} mm." if linked else ". Positions in the two are not known to correspond."
        )
        return showing([(self._screen.frame(parts, 2), caption + self.port.legend(self.port.current, other))])

    def probe(self, given: Position) -> Observation:
        name, point = self.port.locate(given)
        names = [name, *(self.port.overlay[:1] if self.port.overlay and name == self.port.current else ())]
        values = {each: float(self._display.volume(each).sample([point], linear=False)[0]) for each in names}
        if math.isnan(values[name]):
            raise ToolError(f"{name} has no value at {point}.")
        found = {each: value for each, value in values.items() if not math.isnan(value)}
        words = (
            f"{each} {value:.5g} {self._display.series[each].units or ''}".strip() for each, value in found.items()
        )
        return Observation(f"At {point}: {', '.join(words)}.", data={"point_ras_mm": list(point), "values": found})

    def measure(self, given: Line) -> Observation:
        (first, start), (second, end) = map(self.port.locate, given.ends)
        if self.port.space(first) != self.port.space(second):
            raise ToolError("The two ends lie in different frames of reference.")
        length = math.dist(start, end)
        return Observation(f"{length:.1f} mm, from {start} to {end}.", data={"length_mm": length})

    def point_to_ras(self, given: Position) -> Observation:
        name, point = self.port.locate(given)
        text = f"In {name}: [{point.r:.2f}, {point.a:.2f}, {point.s:.2f}] (R, A, S in mm)."
        return Observation(text, data={"series": name, "point_ras_mm": list(point)}, facts={"series": name})


def _slicer(options: StudyOptions) -> Slicer:
    if options.viewer == "builtin":
        return draw_slice
    from overread.imaging import slicer

    return slicer.draw_slice
