"""The volume viewer's tools and their arguments. The descriptions that an agent reads are in `tools.toml`."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image
from pydantic import Field

from overread.core.frame import Frame
from overread.core.records import Record
from overread.core.scene import Observation, Tool, ToolError
from overread.imaging.geometry import Floats, PointRAS
from overread.imaging.slices import (
    AXES,
    PLANES,
    Plane,
    Slicer,
    SliceView,
    Window,
    draw_slice,
    slice_step_mm,
    view_of,
)
from overread.suites.study.options import StudyOptions
from overread.suites.study.types import StudyCase
from overread.suites.study.viewer import Viewer
from overread.suites.study.viewer.display import PRESETS, Display, Viewport, axes_text, position_text, series_text
from overread.suites.study.viewer.images import CaseImages
from overread.suites.study.viewer.screen import (
    SCREEN,
    Coordinate,
    NoArguments,
    Position,
    ScreenLine,
    SeriesName,
    Tile,
    match_name,
    observation_of,
)
from overread.suites.study.viewer.volume_page import VolumePageTools

MOST_ZOOM = 32
# Track C's montages are those of MedFlowBench.
_MOST_MONTAGES, _MONTAGE_SLICES, _MONTAGE_COLUMNS, _MONTAGE_TILE_PX = 9, 42, 6, 220


class PlaneChoice(Record):
    plane: Literal["axial", "coronal", "sagittal", "all"]


class Scroll(Record):
    slices: int | None = Field(default=None, ge=-10_000, le=10_000)
    position_mm: float | None = None


class ContactSheet(Record):
    start_mm: float | None = None
    end_mm: float | None = None
    slices: int = Field(default=16, ge=2, le=36)
    plane: Plane | None = None


class VolumeJump(Record):
    point_ras_mm: list[float] = Field(min_length=3, max_length=3)


class WindowChoice(Record):
    preset: str | None = None
    width: float | None = Field(default=None, gt=0)
    level: float | None = None
    series: str | None = None


class VolumeZoom(Record):
    factor: float = Field(ge=1, le=MOST_ZOOM)
    x: Coordinate | None = None
    y: Coordinate | None = None
    frame: int | None = None


class Fuse(Record):
    series: str | None = None
    opacity: float = Field(default=0.5, ge=0, le=1)


class VolumeViewer(Viewer):
    kind = "volumes"
    display_type = Display

    def __init__(self, case: StudyCase, images: CaseImages, options: StudyOptions) -> None:
        slicer: Slicer = draw_slice
        if options.viewer == "slicer":
            from overread.imaging.slicer import draw_slice as slicer
        self._display = self.display_type(case, images, slicer, options.viewer_version)
        self.port = Viewport(self._display, case.evidence_series, options)
        self.version, self.screen = self.port.version, self.port.screen
        self.drawings = self._display.drawings
        if options.by_person and images.alteration.cue:
            # The page opens at the cue, and the brief must record no slice that the page does not show.
            self.port.move(np.clip(images.alteration.cue, *case.main_series.grid.bounds_ras))

    def page_tools(self) -> list[Tool]:
        return VolumePageTools(self._display, self.screen).tools()

    @property
    def current_series(self) -> str:
        return self.port.current

    def place_of(self, series: str) -> int:
        return self.port.space(series)

    def point_at(self, position: Position) -> tuple[str, PointRAS]:
        return self.port.locate(position)

    def require_within(self, series: str, point: Sequence[float]) -> None:
        extents = (
            self.port.grid(name).bounds_ras
            for name in self._display.series
            if self.place_of(name) == self.place_of(series)
        )
        if not any(((low - 1e-3 <= point) & (point <= high + 1e-3)).all() for low, high in extents):
            raise ToolError(f"{PointRAS(*point)} is outside {series_text(self._display.series[series])}.")

    def opening_view(self) -> Observation:
        listing, shown = self.list_series(NoArguments()), self.port.show()
        return Observation(f"{listing.text}\n{shown.text}", shown.frames, {**listing.data, **shown.data})

    def montages(self) -> Observation:
        """The evidence's series in all three planes, then the others plane by plane, as far as the limit allows."""
        first = self.port.current
        others = [(name, plane) for plane in PLANES for name in self._display.series if name != first]
        chosen = [*((first, plane) for plane in PLANES), *others][:_MOST_MONTAGES]
        return observation_of(self._montage(name, plane) for name, plane in chosen)

    def _montage(self, name: str, plane: Plane) -> tuple[Frame, str]:
        grid, axis = self.port.grid(name), AXES[plane][2]
        low, high = grid.bounds_ras
        through = _evenly_spaced((low + high) / 2, axis, low[axis], high[axis], _MONTAGE_SLICES)
        views = [view_of(grid, plane, point, size=_MONTAGE_TILE_PX) for point in through]
        frame = self.port.screen.frame(
            [(name, view, self._display.tile(name, view)) for view in views], _MONTAGE_COLUMNS
        )
        return frame, f"{name}, {plane}. In each tile, {axes_text(views[0])}"

    def show_point(self, point: Sequence[float]) -> tuple[Observation, Sequence[float]]:
        self.port.move(np.clip(point, *self.port.grid(self.port.current).bounds_ras))
        shown = self.port.show()
        return shown, [along / SCREEN for along in shown.data["cursor_on_screen"]]

    def list_series(self, given: NoArguments) -> Observation:
        lines, facts = ["Series:"], []
        for series in self._display.series.values():
            lines.append(f"- {series_text(series)}")
            stated = series.model_dump(include={"name", "modality", "units", "space"})
            facts.append(stated | {"bounds_ras": series.grid.bounds_ras.tolist()})
        return Observation("\n".join(lines), data={"series": facts})

    def select_series(self, given: SeriesName) -> Observation:
        self.port.select(match_name(self._display.series, given.series))
        return self.port.show()

    def view(self, given: PlaneChoice) -> Observation:
        if given.plane == "all":
            return observation_of(self.port.frame(plane) for plane in PLANES)
        self.port.plane = given.plane
        return self.port.show()

    def scroll(self, given: Scroll) -> Observation:
        point, axis = self.port.cursor(self.port.current), AXES[self.port.plane][2]
        if given.slices is not None and given.position_mm is None:
            grid = self.port.grid(self.port.current)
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

    def contact_sheet(self, given: ContactSheet) -> Observation:
        port, name, plane = self.port, self.port.current, given.plane or self.port.plane
        grid, axis = port.grid(name), AXES[plane][2]
        low, high = grid.bounds_ras[:, axis].tolist()
        start, end = clipped_range(given.start_mm, given.end_mm, low, high)
        if start > end:
            raise ToolError(f"{name} covers {'RAS'[axis]} from {low:.1f} to {high:.1f} mm.")
        columns = math.ceil(math.sqrt(given.slices))
        through = _evenly_spaced(port.cursor(name), axis, start, end, given.slices)
        views = [view_of(grid, plane, point, size=2 * port.size // columns, zoom=port.zoom) for point in through]
        parts = [(name, view, self._display.tile(name, view, port.overlay)) for view in views]
        positions = ", ".join(f"{view.position_mm:.1f}" for view in views)
        caption = f"{name} {plane}, {columns} slices a row, at {'RAS'[axis]} = {positions} mm.{port.scale_text()}"
        return observation_of([(port.screen.frame(parts, columns, port.scale), caption + port.legend(name))])

    def jump(self, given: VolumeJump) -> Observation:
        self.port.move(np.array(given.point_ras_mm))
        return self.port.show()

    def window(self, given: WindowChoice) -> Observation:
        preset = (given.preset or "").casefold()
        name = match_name(self._display.series, given.series) if given.series else self._layer_for(preset)
        by_numbers = not preset and (given.width, given.level) != (None, None)
        chosen = self._display.window(name) if by_numbers else self._display.preset(preset, name)
        level = chosen.level if given.level is None else given.level
        self._display.windows[name] = Window(given.width or chosen.width, level)
        return self.port.show()

    def _layer_for(self, preset: str) -> str:
        """The series on show that a preset is meant for: one of its modality, or else one of unknown modality."""
        port = self.port
        if self.version == 1 or not (preset == "pet_auto" or preset in PRESETS):
            return port.current
        layers = [port.current, *(port.overlay or ())[:1]]
        # Where both layers would do, PET is taken to be the one in colour, and CT the one beneath.
        kinds, layers = (("PT", "NM", None), layers[::-1]) if preset == "pet_auto" else (("CT", None), layers)
        for name in (name for kind in kinds for name in layers if self._display.series[name].modality == kind):
            return name
        if preset == "pet_auto":
            raise ToolError("No PET is on show. Select or fuse one first, name it as series, or use the preset auto.")
        return port.current

    def zoom(self, given: VolumeZoom) -> Observation:
        if given.x is not None and given.y is not None:
            if self.version == 1:
                self.port.move_on_screen(Position(x=given.x, y=given.y))
            else:
                self._enter(*self.screen.locate(given.x, given.y, given.frame))
        elif given.x is not None or given.y is not None:
            raise ToolError("Give both x and y, or neither.")
        elif given.frame is not None:
            tile, *others = self.screen.tiles(given.frame)
            if others:
                raise ToolError(f"Frame {given.frame} shows several slices. Give x and y on one of them.")
            self._enter(tile, np.clip(tile.view.screen_of(self.port.cursor(tile.series)), 0, tile.view.size))
        self.port.zoom = given.factor
        return self.port.show()

    def _enter(self, tile: Tile[SliceView], pixel: ArrayLike) -> None:
        """Go to the series, the plane and the slice of a tile, with the cursor on one of its pixels."""
        self.port.move(np.clip(tile.view.ras_of(pixel), *self.port.grid(tile.series).bounds_ras), tile.series)
        self.port.plane = tile.view.plane
        if tile.series != self.port.current:
            self.port.select(tile.series)

    def pan(self, given: Position) -> Observation:
        self.port.move_on_screen(given)
        return self.port.show()

    def fuse(self, given: Fuse) -> Observation:
        name = match_name(self._display.series, given.series) if given.series else None
        if name and self.port.space(name) != self.port.space(self.port.current):
            raise ToolError(
                f"{name} and {self.port.current} are not known to share a frame of reference, "
                "so a fusion would mislead. Compare them with side_by_side."
            )
        self.port.overlay = (name, given.opacity) if name else None
        return self.port.show()

    def side_by_side(self, given: SeriesName) -> Observation:
        port = self.port
        left, right = port.current, match_name(self._display.series, given.series)
        view = port.view(left, port.plane)
        if port.space(left) == port.space(right):
            beside, where = view, f", at {position_text(view)} mm."
        else:
            beside, where = port.view(right, port.plane), ". Positions in the two are not known to correspond."
        parts = [(left, view, self._display.tile(left, view)), (right, beside, self._display.tile(right, beside))]
        caption = f"{left} on the left and {right} on the right, {port.plane}{where}{port.legend(left, right)}"
        return observation_of([(port.screen.frame(parts, 2), caption)])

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

    def measure(self, given: ScreenLine) -> Observation:
        (first, start), (second, end) = map(self.port.locate, given.ends)
        if self.port.space(first) != self.port.space(second):
            raise ToolError("The two ends lie in different frames of reference.")
        length = math.dist(start, end)
        result = Observation(f"{length:.1f} mm, from {start} to {end}.", data={"length_mm": length})
        return self._measured(result, first, (start, end), lambda: self._redrawn(given.frame, first))

    def _redrawn(self, frame: int | None, series: str) -> tuple[Frame, str]:
        """A frame of this series again. Only the current series can have an overlay."""
        port = self.port
        overlays, scale = ({series: port.overlay}, port.scale) if series == port.current else ({}, None)
        return self.screen.redrawn(frame, lambda name, view: self._display.tile(name, view, overlays.get(name)), scale)

    def point_to_ras(self, given: Position) -> Observation:
        name, point = self.port.locate(given)
        text = f"In {name}: [{point.r:.2f}, {point.a:.2f}, {point.s:.2f}] (R, A, S in mm)."
        return Observation(text, data={"series": name, "point_ras_mm": list(point)}, facts={"series": name})


def clipped_range(start: float | None, end: float | None, low: float, high: float) -> tuple[float, float]:
    """An agent's range in rising order, cut to `low` and `high`. If it lies beyond them, its start exceeds its end."""
    ends = (low if start is None else start, high if end is None else end)
    return max(min(ends), low), min(max(ends), high)


def _evenly_spaced(point: Floats, axis: int, start: float, end: float, count: int) -> Floats:
    """Copies of `point` that are moved along one axis to the middles of `count` equal parts of a range."""
    points = np.tile(point, (count, 1))
    points[:, axis] = start + (np.arange(count) + 0.5) / count * (end - start)
    return points


class _UndrawnDisplay(Display):
    def window(self, name: str) -> Window:
        return Window(1, 0)

    def tile(self, name: str, view: SliceView, overlay: tuple[str, float] | None = None) -> Image.Image:
        # Read the volume anyway: a case that cannot be read is unscored for an agent, and must be so for the floor.
        if name not in self._volumes:
            self._volumes[name] = self._images.stored_volume(name)
        return Image.new("RGB", (view.size, view.size))


class UndrawnViewer(VolumeViewer):
    """A faster viewer for blind policies. It has the same tools and geometry, and its frames are black."""

    display_type = _UndrawnDisplay
