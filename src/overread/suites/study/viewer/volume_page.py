"""What the page on which a person reads volumes needs: the case's geometry, and tools that keep no state."""

import math
from copy import copy
from dataclasses import asdict
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from overread.core.records import Record
from overread.core.scene import Observation, Tool, ToolError
from overread.core.texts import data_of
from overread.imaging.geometry import Grid
from overread.imaging.slices import AXES, PLANES, Plane, SliceView, Window, slice_step_mm
from overread.suites.study.types import StudyCase
from overread.suites.study.viewer.display import FUSED, PRESETS, Display, position_text
from overread.suites.study.viewer.screen import Screen, match_name, observation_of

_Millimetres = Annotated[float, Field(ge=-1e6, le=1e6)]
_Point = tuple[_Millimetres, _Millimetres, _Millimetres]


class WindowValues(Record):
    width: float = Field(ge=1e-30, le=1e30)
    level: float = Field(ge=-1e30, le=1e30)


class ShownLayer(Record):
    series: str
    window: WindowValues | str | None = Field(default=None, description="Values, a preset, or the series' default.")


class ShownOverlay(ShownLayer):
    opacity: float = Field(default=0.5, ge=0, le=1)


class ShownSlice(ShownLayer):
    plane: Plane
    centre_ras: _Point
    mm_per_pixel: float = Field(ge=1e-4, le=1e3)
    size: int = Field(ge=128, le=2048)
    overlay: ShownOverlay | None = None


class ValuesAt(Record):
    series: list[str]
    point_ras_mm: _Point


class VolumePageTools:
    """A call's arguments say all that it shows, so neither it nor the agents' tools affect any later call."""

    def __init__(self, display: Display, screen: Screen[SliceView]) -> None:
        self._screen = screen
        # The copy shares the volumes that were read, and has windows of its own, which stay at their defaults.
        self._display = copy(display)
        self._display.windows = {}

    def tools(self) -> list[Tool]:
        described = data_of(__package__, "tools.toml")["volume_page"]
        return [
            Tool("show", described["show"], ShownSlice, self.show),
            Tool("values_at", described["values_at"], ValuesAt, self.values_at),
        ]

    def show(self, given: ShownSlice) -> Observation:
        display = copy(self._display)
        name = match_name(display.series, given.series)
        windows, overlay = {name: self._window(name, given)}, None
        if given.overlay:
            over = match_name(display.series, given.overlay.series)
            if over == name or display.series[over].space != display.series[name].space:
                raise ToolError(f"Only another series in the same frame of reference can be laid over {name}.")
            windows[over], overlay = self._window(over, given.overlay), (over, given.overlay.opacity)
        display.windows = windows
        view = SliceView(given.plane, given.centre_ras, given.mm_per_pixel, given.size)
        frame = self._screen.bare_frame(name, view, display.bare_tile(name, view, overlay))
        layers = " with ".join(f"{each} (window {w.width:g} at level {w.level:g})" for each, w in windows.items())
        shown = observation_of(
            [(frame, f"{layers}, {view.plane} at {position_text(view)} mm.")],
            windows={each: {"width": window.width, "level": window.level} for each, window in windows.items()},
            calibrated=display.volume(name).calibrated,
            colour_scale=asdict(display.scale(overlay[0])) if overlay else None,
        )
        facts: dict[str, Any] = {FUSED: [name, overlay[0]]} if overlay and overlay[1] else {}
        return Observation(shown.text, shown.frames, shown.data, facts=facts)

    def _window(self, name: str, layer: ShownLayer) -> Window:
        if isinstance(layer.window, WindowValues):
            return Window(layer.window.width, layer.window.level)
        return self._display.preset(layer.window, name) if layer.window else self._display.window(name)

    def values_at(self, given: ValuesAt) -> Observation:
        names = [match_name(self._display.series, name) for name in given.series]
        read = {name: float(self._display.volume(name).sample([given.point_ras_mm], linear=False)[0]) for name in names}
        found = {name: value for name, value in read.items() if math.isfinite(value)}
        words = (
            f"{name} {value:.5g} {self._display.series[name].units or ''}".strip() for name, value in found.items()
        )
        return Observation(", ".join(words) or "No image has a value there.", data={"values": found})


def volume_images(case: StudyCase) -> dict[str, Any]:
    """`ReadingForm.images` for a case of volumes. It is made without opening any of them."""
    series = [
        each.model_dump(include={"name", "modality", "units", "space", "prior", "cine"})
        | {
            "bounds_ras": each.grid.bounds_ras.round(4).tolist(),
            "slices_mm": {plane: _slice_positions(each.grid, plane) for plane in PLANES},
            "step_mm": {plane: slice_step_mm(each.grid, plane) for plane in PLANES},
        }
        for each in case.series
    ]
    presets = {name: {"width": window.width, "level": window.level} for name, window in PRESETS.items()}
    return {"series": series, "evidence_series": case.evidence_series, "presets": presets}


def _slice_positions(grid: Grid, plane: Plane) -> list[float]:
    """Where the stored slices cross the volume's middle, in rising order.

    An oblique volume's corners reach beyond those, so the positions carry on at the same step as far as they do.
    """
    normal = AXES[plane][2]
    along = int(np.abs(grid.affine_ras[normal, :3]).argmax())
    voxels = np.tile(np.array(grid.shape) // 2, (grid.shape[along], 1))
    voxels[:, along] = np.arange(grid.shape[along])
    stored = np.sort(grid.ras_of(voxels)[:, normal])
    if np.count_nonzero(grid.affine_ras[normal, :3].round(6)) > 1:
        (low, high), step = grid.bounds_ras[:, normal], slice_step_mm(grid, plane)
        below, above = np.arange(stored[0] - step, low, -step), np.arange(stored[-1] + step, high, step)
        stored = np.concatenate([below[::-1], stored, above])
    return list(stored.round(4).tolist())
