"""How the oracle gets every lesion on screen with few frames: it goes only to those that no frame has shown yet."""

from collections.abc import Iterator, Sequence
from typing import Any

from PIL import Image

from overread.core.environment import Environment
from overread.core.scene import Observation
from overread.imaging.slices import Window
from overread.suites.study.image_kind import ImageKind, StudyTarget
from overread.suites.study.options import StudyOptions
from overread.suites.study.types import StudyCase
from overread.suites.study.viewer.display import Display
from overread.suites.study.viewer.images import CaseImages
from overread.suites.study.volume_visibility import LesionDisplay, visible_display
from overread.suites.study.volumes import VolumeTarget, zoom_for


def show_lesions(
    environment: Environment,
    case: StudyCase,
    images: CaseImages,
    image_kind: ImageKind,
    lesions: Sequence[StudyTarget],
    options: StudyOptions,
) -> None:
    """Make each lesion visible in some frame. That takes at most five calls for each, and usually one or none."""
    pixels: dict[str, Image.Image] = {}
    sight = image_kind.sight(case, images, lambda record: pixels[record.sha256], (), options.viewer_version)
    tour = _VolumeTour(environment, case, images, options) if case.main_series.geometry else None

    def not_in(shown: Observation, among: Sequence[StudyTarget]) -> list[StudyTarget]:
        pixels.clear()
        pixels.update((frame.record.sha256, frame.image) for frame in shown.frames)
        return [lesion for lesion in among if not lesion.on_screen([frame.record for frame in shown.frames], sight)]

    unseen = not_in(environment.brief, lesions)
    while unseen:
        lesion = unseen[0]
        for shown in tour.steps_to(lesion) if tour else _slide_steps(environment, lesion):
            if lesion not in (unseen := not_in(shown, unseen)):
                break
        else:
            del unseen[0]  # No display shows it, or the run's setting hides it.


def _slide_steps(environment: Environment, lesion: StudyTarget) -> Iterator[Observation]:
    yield (shown := environment.call("jump", point_px=lesion.inner_point()))
    if not shown.error:
        yield environment.call("zoom", factor=shown.data["span_px"] / (4 * lesion.width()))


class _VolumeTour:
    """Remembers what the viewer shows, so that each lesion costs only the calls for what has to change."""

    def __init__(self, environment: Environment, case: StudyCase, images: CaseImages, options: StudyOptions) -> None:
        self._environment, self._case, self._images, self._options = environment, case, images, options
        self._defaults = Display(case, images, version=options.viewer_version)
        self._state: dict[str, Any] = {"series": case.evidence_series, "plane": "axial", "factor": 1.0}
        self._windows: dict[str, Window | None] = {}

    def steps_to(self, lesion: StudyTarget) -> Iterator[Observation]:
        assert isinstance(lesion, VolumeTarget)
        zooms = (1.0, zoom_for(self._case, lesion.width()))
        if display := visible_display(self._case, self._images, lesion.mask, lesion.whole, zooms, self._options):
            yield from self._changed("select_series", "series", display.series)
            yield from self._changed("view", "plane", display.plane)
            yield from self._changed("zoom", "factor", display.zoom)
            yield from self._windowed(display)
            yield self._environment.call("jump", point_ras_mm=lesion.mask.deepest_point())

    def _changed(self, tool: str, argument: str, value: object) -> Iterator[Observation]:
        if self._state[argument] != value:
            self._state[argument] = value
            yield self._environment.call(tool, **{argument: value})

    def _windowed(self, display: LesionDisplay) -> Iterator[Observation]:
        if self._windows.get(display.series) != display.window:
            self._windows[display.series] = display.window
            window = display.window or self._defaults.window(display.series)
            yield self._environment.call("window", width=window.width, level=window.level)
