"""The submitted point and the hidden mask, drawn for the report."""

from functools import partial

from shapely import MultiPolygon

from overread.core.files import Files
from overread.core.frame import FrameRecord
from overread.core.panel import Mark, Picture
from overread.imaging.outlines.raster import trace
from overread.imaging.slices import SliceView, view_of
from overread.suites.study.answers import Reading
from overread.suites.study.drawing import outline_marks, point_mark
from overread.suites.study.medium import Target
from overread.suites.study.screen import Tile
from overread.suites.study.types import StudyCase
from overread.suites.study.volumes.display import Display
from overread.suites.study.volumes.target import VolumeTarget, comparable_tiles, shows_point

_SIZE = 512


def marks(frame: FrameRecord, case: StudyCase, reading: Reading, target: Target | None) -> list[Mark]:
    size = (frame.width, frame.height)
    return [mark for tile in comparable_tiles(frame, case) for mark in _on_tile(tile, size, case, reading, target)]


def _on_tile(
    tile: Tile[SliceView], size: tuple[int, int], case: StudyCase, reading: Reading, target: Target | None
) -> list[Mark]:
    found = []
    if isinstance(target, VolumeTarget) and (section := target.section(tile.view)).any():
        found += outline_marks(MultiPolygon(trace(section, 0, 0)), tile, size)
    if reading.point and shows_point(tile, case, reading.point):
        found.append(point_mark(tile.view.screen_of(reading.point).tolist(), tile, size))
    return found


def pictures(case: StudyCase, files: Files, reading: Reading, target: Target | None) -> list[Picture]:
    """The axial slice through the submitted point, and through the lesion if that slice does not show a hit."""
    grid, name, display = case.anchor.grid, case.evidence_series, Display(case, files)
    low, high = grid.bounds_ras
    places = {}
    if reading.point and ((low <= reading.point) & (reading.point <= high)).all():
        places["The slice through the submitted point"] = tuple(reading.point)
    if target and not (reading.point and target.contains([reading.point])[0]):
        places["The slice through the lesion"] = target.inner_point()
    found = []
    for caption, point in (places or {"The middle slice": tuple((low + high) / 2)}).items():
        view = view_of(grid, "axial", point, size=_SIZE)
        drawn = _on_tile(Tile(name, view), (_SIZE, _SIZE), case, reading, target)
        found.append(Picture(f"{case.anchor.file} {name} {view}", partial(display.tile, name, view), caption, drawn))
    return found
