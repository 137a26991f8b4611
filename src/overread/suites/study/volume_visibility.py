"""What the rule of visibility needs to know of volumes, and how the oracle finds a display that satisfies it."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from overread.core.environment import Environment
from overread.core.frame import Frame
from overread.imaging.geometry import Floats
from overread.imaging.slices import PLANES, Plane, SliceView, Window, automatic_window, view_of
from overread.imaging.volume import Mask
from overread.suites.study.options import StudyOptions
from overread.suites.study.types import StudyCase
from overread.suites.study.viewer.display import Display, annotate, section
from overread.suites.study.viewer.images import CaseImages
from overread.suites.study.viewer.screen import Tile
from overread.suites.study.visibility import FAINTEST, Flags, PixelSamples, ShownTile, Sight, difference

# Interpolating equal 32-bit values changes them by less than this share.
_ROUNDING = 1e-6


def within_series(tile: Tile[SliceView], points_ras: Floats) -> Flags:
    """Which points lie within the tile's series. A resampled series may cover only part of its frame of reference."""
    if tile.derived is None:
        return np.ones(points_ras.shape[:-1], dtype=bool)
    return np.asarray(((points_ras >= tile.derived.low_ras) & (points_ras <= tile.derived.high_ras)).all(axis=-1))


class VolumeSight(Sight[SliceView]):
    """It reads a volume only where the pixels alone do not settle the question."""

    view_type = SliceView

    @cached_property
    def display(self) -> Display:
        return Display(self.case, self.images, version=self.version)

    @property
    def comparable(self) -> list[str]:
        """The series in the evidence's frame of reference, with the evidence's own first."""
        names = [series.name for series in self.case.series if series.space == self.case.main_series.space]
        return sorted(names, key=lambda name: name != self.case.evidence_series)

    def draw_labels(self, image: Image.Image, tile: Tile[SliceView]) -> None:
        if not tile.bare:
            annotate(image, tile.series, tile.view)
        if tile.scale:
            tile.scale.draw(image, as_mask=True)

    def is_contour(self, colours: NDArray[np.int16]) -> Flags:
        """Grey and fused pixels have no more green than red, nor more blue than green. Even a smeared contour has."""
        red, green, blue = np.moveaxis(colours, -1, 0)
        return np.asarray((green - red >= FAINTEST) | (blue - green >= FAINTEST))

    def within_image(self, tile: Tile[SliceView], centres: Floats) -> Flags:
        points = tile.view.ras_of(centres)
        if tile.derived:
            return within_series(tile, points)
        return self.case.series_named(tile.series).grid.nearest_voxels(points)[1]

    def is_whole(self, tile: Tile[SliceView]) -> bool:
        view = tile.view
        whole = view_of(self.case.series_named(self._source(tile)).grid, view.plane, view.centre_ras, size=view.size)
        return view.mm_per_pixel >= whole.mm_per_pixel

    def usual_difference(self, tile: Tile[SliceView], lesion: PixelSamples, ring: PixelSamples) -> float:
        """Where the default window shows nothing, as CT's in the lung, the automatic window stands in for it."""
        name = self._source(tile)
        inside, around = (self.values(name, tile.view, part) for part in (lesion, ring))
        if not (inside.size and around.size):
            return 0.0

        def through(window: Window) -> float:
            return difference(window.grey(inside), window.grey(around))

        usual = through(self.display.window(name))
        return usual if usual >= FAINTEST else through(automatic_window(self.display.volume(name)))

    def is_default(self, tile: Tile[SliceView], samples: PixelSamples) -> bool:
        if tile.derived:
            return False
        volume = self.display.volume(tile.series)
        values = volume.sample(tile.view.ras_of(samples.centres))
        default = self.display.window(tile.series).grey(values, inverted=volume.inverted)
        # Shrinking a frame changes the pixels along its edges.
        return bool(np.quantile(np.abs(samples.colours - default[:, None]), 0.9) < FAINTEST)

    def is_flat(self, tile: Tile[SliceView], lesion: PixelSamples, ring: PixelSamples) -> bool:
        return not any(self.fitted_window(name, tile.view, lesion, ring) for name in self.comparable)

    def is_dark(self, tile: Tile[SliceView]) -> bool:
        volume = self.display.volume(tile.series)
        extremes = np.array([np.fmin.reduce(volume.values, None), np.fmax.reduce(volume.values, None)], np.float32)
        return bool(self.display.window(tile.series).grey(extremes, inverted=volume.inverted).max() < FAINTEST)

    def values(self, name: str, view: SliceView, samples: PixelSamples) -> NDArray[np.float32]:
        values = self.display.volume(name).sample(view.ras_of(samples.centres))
        return values[np.isfinite(values)]

    def fitted_window(self, name: str, view: SliceView, lesion: PixelSamples, ring: PixelSamples) -> Window | None:
        """A window in which the ring is mid-grey and the lesion differs plainly. None if their values do not differ."""
        inside, around = self.values(name, view, lesion), self.values(name, view, ring)
        if not (inside.size and around.size):
            return None
        level, step = float(np.median(around)), difference(inside, around)
        return Window(4 * step, level) if step > _ROUNDING * abs(level) else None

    def _source(self, tile: Tile[SliceView]) -> str:
        """A resampled series is not among the case's files, so the evidence's series is its yardstick."""
        return self.case.evidence_series if tile.derived else tile.series


class LesionDisplay(NamedTuple):
    """How to show a lesion. Without a window, the series' default one does. `attempt` is 0 for the usual view."""

    series: str
    plane: Plane
    zoom: float
    window: Window | None
    attempt: int


def visible_display(
    case: StudyCase, images: CaseImages, lesion: Mask, mask: Mask, zooms: Sequence[float], options: StudyOptions
) -> LesionDisplay | None:
    """The first plane, zoom, series and window in which the slice through the lesion's deepest point shows it."""
    point, drawn = lesion.deepest_point(), dict[str, Image.Image]()
    sight = VolumeSight(case, images, lambda record: drawn[record.sha256], version=options.viewer_version)

    def displays() -> Iterator[tuple[Tile[SliceView], float, Window | None]]:
        for plane, factor, name in product(PLANES, zooms, sight.comparable):
            grid = case.series_named(name).grid
            if grid.nearest_voxels(np.array(point))[1]:
                tile = Tile(name, view_of(grid, plane, point, size=options.image_size, zoom=factor))
                yield tile, factor, None
                shown = ShownTile(sight, tile, sight.display.tile(name, tile.view), 1.0, contoured=False)
                parts = shown.lesion_and_ring(section(lesion, tile.view), section(mask, tile.view))
                if parts and (window := sight.fitted_window(name, tile.view, *parts)):
                    yield tile, factor, window

    def is_visible(tile: Tile[SliceView], window: Window | None) -> bool:
        default = sight.display.window(tile.series)
        sight.display.windows[tile.series] = window or default
        frame = Frame(sight.display.tile(tile.series, tile.view))
        sight.display.windows[tile.series], drawn[frame.record.sha256] = default, frame.image
        return sight.shows_lesion(frame.record, tile, section(lesion, tile.view), section(mask, tile.view))

    for attempt, (tile, factor, window) in enumerate(displays()):
        if is_visible(tile, window):
            return LesionDisplay(tile.series, tile.view.plane, factor, window, attempt)
    return None


def show_lesion(
    environment: Environment,
    case: StudyCase,
    images: CaseImages,
    lesion: Mask,
    mask: Mask,
    zoom: float,
    options: StudyOptions,
) -> None:
    """Show the lesion in another series, window, plane or zoom, if it would not be visible in the usual view."""
    if (display := visible_display(case, images, lesion, mask, (zoom, 1.0), options)) and display.attempt:
        environment.call("select_series", series=display.series)
        environment.call("view", plane=display.plane)
        environment.call("jump", point_ras_mm=lesion.deepest_point())
        environment.call("zoom", factor=display.zoom)
        if display.window:
            environment.call("window", width=display.window.width, level=display.window.level)
        environment.call("select_series", series=case.evidence_series)


def show_tissue(environment: Environment, case: StudyCase, images: CaseImages, options: StudyOptions) -> None:
    """Go to the brightest voxel, if the opening frame shows no tissue."""
    [frame] = environment.brief.frames
    sight = VolumeSight(case, images, lambda record: frame.image, version=options.viewer_version)
    if not sight.shows_tissue([frame.record]):
        volume = sight.display.volume(case.evidence_series)
        brightest = (np.nanargmin if volume.inverted else np.nanargmax)(volume.values)
        environment.call("jump", point_ras_mm=volume.grid.ras_of(np.unravel_index(brightest, volume.values.shape)))
