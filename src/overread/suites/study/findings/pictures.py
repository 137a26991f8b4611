"""The report's pictures of a case with findings: overviews of all of them, and close-ups of single places."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from PIL import Image

from overread.core.panel import Picture
from overread.imaging.slices import Plane, SliceView, draw_slice, view_of
from overread.imaging.transforms import inverted, moved_grid
from overread.suites.study.image_kind import Overlay, Point, StudyTarget, point_mark
from overread.suites.study.slides import SlideTarget, field_picture
from overread.suites.study.types import StudyItem, StudySeries
from overread.suites.study.viewer.display import Display, annotate
from overread.suites.study.viewer.images import CaseImages
from overread.suites.study.viewer.screen import Tile
from overread.suites.study.viewer.slides import LEAST_DOWNSAMPLE, FieldOfView
from overread.suites.study.volumes import VolumeTarget, slice_marks

_OVERVIEW_PX, _CLOSE_UP_PX = 384, 224
# A close-up is this many times as wide as its lesion, and spans enough voxels or pixels to show what is around it.
_ROOM, _LEAST_VOXELS, _LEAST_MM, _LEAST_PX = 2.0, 20, 32.0, 256
_FALSE_MARK_SHARE = 1 / 8  # Of a slide's side, for a close-up that has no lesion to fit.
_OVERVIEW_PLANES: tuple[Plane, ...] = ("axial", "coronal")


class VolumePictures:
    def __init__(self, item: StudyItem, images: CaseImages) -> None:
        self._case, self._images, self._display = item.case, images, Display(item.case, images)
        self._name, self._grid = item.case.evidence_series, item.case.main_series.grid
        self._transforms = item.reference.true_transforms
        main = item.case.main_series
        placed = (s for s in item.case.series if s.prior and (s.name in self._transforms or s.space == main.space))
        self._prior = max(placed, key=lambda series: series.modality == main.modality, default=None)

    def overviews(self, points: Sequence[Overlay]) -> list[Picture]:
        """Every point on one slice of each plane. A projection of the image would take seconds if it is oblique."""
        places = np.array([each.subject for each in points]).reshape(-1, 3)
        through = np.median(places, axis=0) if points else self._grid.bounds_ras.mean(axis=0)
        pictures = []
        for plane in _OVERVIEW_PLANES:
            view = view_of(self._grid, plane, through, size=_OVERVIEW_PX)
            pixels, tile = view.screen_of(places).tolist(), Tile(self._name, view)
            marks = [
                point_mark(at, tile, (view.size, view.size), each) for at, each in zip(pixels, points, strict=True)
            ]
            caption = f"All depths, drawn on one {plane} slice" if points else f"The middle {plane} slice"
            pictures.append(replace(self._slice(view, caption), marks=marks))
        return pictures

    def close_ups(
        self, point: Point, lesion: StudyTarget | None, caption: str, overlays: Sequence[Overlay]
    ) -> list[Picture]:
        """The axial slice through a point, after the same place in the earlier study if that is known."""
        low, high = self._grid.bounds_ras[:, :2]
        span, centre = max(_LEAST_MM, _LEAST_VOXELS * min(self._grid.spacing_mm)), np.array(point)
        if isinstance(lesion, VolumeTarget):
            voxels = lesion.mask.points_ras[:, :2]
            centre[:2] = (voxels.min(axis=0) + voxels.max(axis=0)) / 2
            span = max(span, _ROOM * float(np.ptp(voxels, axis=0).max()))
        zoom = max(float((high - low).max()) / span, 1.0)
        view = view_of(self._grid, "axial", centre, size=_CLOSE_UP_PX, zoom=zoom)
        marks = slice_marks(Tile(self._name, view), (view.size, view.size), self._case, overlays)
        later = replace(self._slice(view, caption), marks=marks)
        return [self._earlier(self._prior, view), later] if self._prior else [later]

    def _slice(self, view: SliceView, caption: str) -> Picture:
        key = f"{self._images.key(self._name)} {self._name} {view}"
        return Picture(key, partial(self._display.tile, self._name, view), caption)

    def _earlier(self, series: StudySeries, view: SliceView) -> Picture:
        name, affine = series.name, self._transforms.get(series.name)

        def load() -> Image.Image:
            volume = self._display.volume(name)
            if affine:
                volume = replace(volume, grid=moved_grid(volume.grid, inverted(np.array(affine))))
            grey = draw_slice(volume, view, self._display.window(name))
            return annotate(Image.fromarray(grey).convert("RGB"), name, view)

        caption = "Earlier, same place →" if affine else "Earlier, not registered →"
        return Picture(f"{self._images.key(name)} {name} {view} {affine}", load, caption)


class SlidePictures:
    def __init__(self, item: StudyItem, images: CaseImages) -> None:
        self._case, self._images = item.case, images
        self._whole = FieldOfView.overview(item.case.main_series, _OVERVIEW_PX)

    def overviews(self, points: Sequence[Overlay]) -> list[Picture]:
        return [field_picture(self._case, self._images, self._whole, "Overview", points)]

    def close_ups(
        self, point: Point, lesion: StudyTarget | None, caption: str, overlays: Sequence[Overlay]
    ) -> list[Picture]:
        span = _FALSE_MARK_SHARE * self._whole.span
        if isinstance(lesion, SlideTarget):
            left, top, right, bottom = lesion.outline.shape.bounds
            point, span = ((left + right) / 2, (top + bottom) / 2), _ROOM * max(right - left, bottom - top)
        downsample = min(max(span, _LEAST_PX), self._whole.span) / _CLOSE_UP_PX
        field = FieldOfView.around(point, max(downsample, LEAST_DOWNSAMPLE), _CLOSE_UP_PX)
        return [field_picture(self._case, self._images, field, caption, overlays)]
