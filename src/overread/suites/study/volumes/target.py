"""The hidden mask of a study, and what counts as pointing at it."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from overread.core.files import Files
from overread.core.frame import FrameRecord
from overread.core.score import Check
from overread.imaging.geometry import Floats, PointRAS
from overread.imaging.slices import AXES, PLANES, SliceView, slice_step_mm
from overread.imaging.volume import Mask
from overread.suites.study.answers import Reading
from overread.suites.study.medium import VISIBLE_PIXELS, Point, Target
from overread.suites.study.options import StudyOptions
from overread.suites.study.screen import Tile, tiles_of
from overread.suites.study.types import StudyCase
from overread.suites.study.volumes.sections import section

# Frames give positions to a tenth of a millimetre, and headers hold 32-bit numbers.
_READING_MM, _ROUNDING_MM = 0.05, 1e-3


def comparable_tiles(frame: FrameRecord, case: StudyCase) -> Iterator[Tile[SliceView]]:
    """The frame's tiles that lie in the evidence's frame of reference."""
    names = {series.name for series in case.series if series.space == case.anchor.space}
    for tile in tiles_of(frame, SliceView):
        if tile.derived.space == case.anchor.space if tile.derived else tile.series in names:
            yield tile


def shows_point(tile: Tile[SliceView], case: StudyCase, point: PointRAS) -> bool:
    """Whether the point is within the tile's field, and within half a stored slice of its plane."""
    view = tile.view
    if tile.derived:
        step = tile.derived.step_mm
    else:
        step = slice_step_mm(next(series.grid for series in case.series if series.name == tile.series), view.plane)
    near = abs(point[view.normal] - view.position_mm) <= step / 2 + _READING_MM
    screen = view.screen_of(point)
    return bool(near and ((screen >= 0) & (screen <= view.size)).all() and _reaches(tile, np.array(point)))


def _reaches(tile: Tile[SliceView], points_ras: Floats) -> NDArray[np.bool_]:
    """A resampled series may cover only part of its frame of reference, and is black beyond."""
    if tile.derived is None:
        return np.ones(points_ras.shape[:-1], dtype=bool)
    return np.asarray(((points_ras >= tile.derived.low_ras) & (points_ras <= tile.derived.high_ras)).all(axis=-1))


class VolumeTarget(Target):
    """Any of the mask's 26-connected components is a lesion."""

    def __init__(self, case: StudyCase, region: str, files: Files) -> None:
        self._case = case
        self.mask = Mask.load(files.path(region))

    @cached_property
    def _lesions(self) -> list[Mask]:
        return self.mask.lesions()

    def checks(self, reading: Reading, options: StudyOptions) -> list[Check]:
        point = reading.point
        if point is None:
            first, lesion = (
                Check(name="point", passed=False, detail=reading.problem or "no point was given"),
                self._lesions[0],
            )
        elif self.mask.contains(point):
            first = Check(name="point", passed=True, detail="inside the lesion")
            lesion = next(lesion for lesion in self._lesions if lesion.contains(point))
        else:
            lesion = min(self._lesions, key=lambda lesion: lesion.distance_mm(point))
            first = Check(name="point", passed=False, detail=f"{lesion.distance_mm(point):.1f} mm from the lesion")
        extent = _extent(lesion)
        return [
            first,
            *(_key_slice(plane, reading.key_slices.get(plane), extent[:, AXES[plane][2]]) for plane in PLANES),
        ]

    def mix_up(self, reading: Reading, frames: Sequence[FrameRecord]) -> str:
        if reading.point is None:
            return ""
        r, a, s = reading.point
        if self.mask.contains((-r, -a, s)):
            return "as LPS"
        grid = self._case.anchor.grid
        as_indices = any(self.mask.contains(grid.ras_of(indices)) for indices in ((r, a, s), (s, a, r)))
        return "as voxel indices" if as_indices else ""

    def on_screen(self, frames: Iterable[FrameRecord]) -> bool:
        tiles = (tile for frame in frames for tile in comparable_tiles(frame, self._case))
        sections = ((tile, np.argwhere(self.section(tile.view).T) + 0.5) for tile in tiles)
        return any(_reaches(tile, tile.view.ras_of(pixels)).sum() >= VISIBLE_PIXELS for tile, pixels in sections)

    def section(self, view: SliceView) -> NDArray[np.bool_]:
        """Which of a view's pixels [y, x] lie in a lesion."""
        return section(self.mask, view)

    def shows_evidence(self, frame: FrameRecord, reading: Reading) -> bool:
        point = reading.point
        return point is not None and any(
            shows_point(tile, self._case, point) for tile in comparable_tiles(frame, self._case)
        )

    def contains(self, points: Sequence[Point]) -> list[bool]:
        return [bool(inside) for inside in self.mask.contains(points)]

    def inner_point(self) -> Point:
        return self._lesions[0].deepest_point()

    def width(self) -> float:
        return float(np.cbrt(self._lesions[0].volume_ml * 1000))


def _extent(lesion: Mask) -> Floats:
    """The lowest and highest r, a and s [2, 3] that the lesion's voxels cover: their centres, and half a voxel."""
    voxels = np.argwhere(lesion.inside)
    faces = np.concatenate([lesion.grid.ras_of(voxels + np.array([0, 0, half])) for half in (-0.5, 0.5)])
    across = np.abs(lesion.grid.affine_ras[:3, :2]).sum(axis=1) / 2
    return np.array([faces.min(axis=0) - across, faces.max(axis=0) + across])


def _key_slice(plane: str, position: float | None, span: Floats) -> Check:
    name = f"{plane} key slice"
    if position is None:
        return Check(name=name, passed=False, detail="no position was given")
    passed = bool(span[0] - _ROUNDING_MM <= position <= span[1] + _ROUNDING_MM)
    detail = f"{position:.1f} mm is {'within' if passed else 'outside'} the lesion's {span[0]:.1f} to {span[1]:.1f} mm"
    return Check(name=name, passed=passed, detail=detail)
