"""The rule for whether a frame let a lesion be told from its surroundings, judged on the pixels that the agent got.

It asks whether the display let the tissue's differences through, and not whether the case is easy.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from overread.core.frame import FrameRecord
from overread.errors import InputError
from overread.imaging.blankness import blankness
from overread.imaging.geometry import Floats
from overread.imaging.overlay import draw_border
from overread.suites.study.options import LATEST_VIEWER
from overread.suites.study.types import StudyCase
from overread.suites.study.viewer.images import CaseImages
from overread.suites.study.viewer.screen import Tile, V, tiles_of

Flags = NDArray[np.bool_]
Pixels = Callable[[FrameRecord], Image.Image | None]
"""Gives a frame's pixels as the agent got them, or None if they are not to be had."""

# A lesion is visible only if this many of its pixels, and this share of them, are uncovered.
VISIBLE_PIXELS, _UNCOVERED_SHARE = 9, 0.25
# In levels of 255: a difference below the first is never seen, and one from the second on always is.
FAINTEST, _PLAIN = 3, 21
# A frame shows tissue if this share of the image is neither nearly black nor nearly white.
_TISSUE_SHARE = 0.02
_MOST_SAMPLES = 4096
# Shrinking a frame smears a label over this many of the smaller frame's pixels.
_SMEAR = 3


@dataclass(frozen=True)
class PixelSamples:
    """Some of a tile's pixels: their centres [n, 2] as x and y, and their colours [n, 3]."""

    centres: Floats
    colours: Floats


def difference(lesion: NDArray[Any], ring: NDArray[Any]) -> float:
    """How far a third of the lesion's pixels lie from the ring's median, in the channel where that is least.

    It grows with both contrast and texture, and a sliver leaves it at zero. The grey under a fusion reaches all three
    channels, which the texture of an opaque overlay does not.
    """
    return float(np.quantile(np.abs(lesion - np.median(ring, axis=0)), 2 / 3, axis=0).min())


class Sight(ABC, Generic[V]):
    """What could be seen in one episode's frames. `images` are the case's own, unaltered.

    `uncontoured` holds the hashes of frames that have no contours, though they may have the colours of contours.
    `version` is that of the viewer which drew the frames.
    """

    view_type: ClassVar[type[Any]]

    def __init__(
        self,
        case: StudyCase,
        images: CaseImages,
        pixels: Pixels,
        uncontoured: Collection[str] = (),
        version: int = LATEST_VIEWER,
    ) -> None:
        self.version = version
        self.case = case
        self.images = images
        self.lacks_pixels = False  # Whether a frame or an image that it needed was not to be had.
        self._pixels = pixels
        self._uncontoured = uncontoured

    def shows_lesion(self, frame: FrameRecord, tile: Tile[V], lesion: Flags, all_lesions: Flags) -> bool:
        """Whether the tile's pixels [y, x] in `lesion` could be told from a ring around them."""
        if lesion.sum() * _scale(frame) ** 2 < VISIBLE_PIXELS or not (shown := self._shown(frame, tile)):
            return False
        with self._reading():
            if parts := shown.lesion_and_ring(lesion, all_lesions):
                return any(rule(tile, *parts) for rule in (_stands_out, self._comes_through, self._flat))
        return False

    def shows_tissue(self, frames: Iterable[FrameRecord]) -> bool:
        """Whether any of the frames showed tissue, as an answer without a point needs."""
        for frame in frames:
            for tile in tiles_of(frame, self.view_type):
                with self._reading():
                    if (shown := self._shown(frame, tile)) and shown.has_tissue():
                        return True
        return False

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """An image that can no longer be read leaves visibility unknown, and the other metrics as they are."""
        try:
            yield
        except InputError:
            self.lacks_pixels = True

    def _shown(self, frame: FrameRecord, tile: Tile[V]) -> "ShownTile[V] | None":
        image = self._pixels(frame)
        self.lacks_pixels |= image is None
        contoured = frame.sha256 not in self._uncontoured
        return None if image is None else ShownTile(self, tile, image, _scale(frame), contoured=contoured)

    def _comes_through(self, tile: Tile[V], lesion: PixelSamples, ring: PixelSamples) -> bool:
        """A faint lesion needs half of the difference that the default window gives it."""
        shown = difference(lesion.colours, ring.colours)
        return shown >= _PLAIN or (shown >= FAINTEST and 2 * shown >= self.usual_difference(tile, lesion, ring))

    def _flat(self, tile: Tile[V], lesion: PixelSamples, ring: PixelSamples) -> bool:
        """Where no display could show a difference, the default one hides nothing."""
        return self.is_default(tile, lesion) and self.is_default(tile, ring) and self.is_flat(tile, lesion, ring)

    @abstractmethod
    def draw_labels(self, image: Image.Image, tile: Tile[V]) -> None: ...

    @abstractmethod
    def is_contour(self, colours: NDArray[np.int16]) -> Flags:
        """Which of the colours [..., 3] are those of a contour."""

    @abstractmethod
    def within_image(self, tile: Tile[V], centres: Floats) -> Flags:
        """Which of the tile's pixels show the image, and not the padding around it."""

    @abstractmethod
    def is_whole(self, tile: Tile[V]) -> bool:
        """Whether the tile is zoomed out as far as it goes."""

    # The defaults below are those of a viewer that has no window, and so shows all that the image holds.

    def usual_difference(self, tile: Tile[V], lesion: PixelSamples, ring: PixelSamples) -> float:
        """The `difference` that these pixels have in the default display."""
        return 0.0

    def is_default(self, tile: Tile[V], samples: PixelSamples) -> bool:
        """Whether these pixels are as the default display draws them."""
        return True

    def is_flat(self, tile: Tile[V], lesion: PixelSamples, ring: PixelSamples) -> bool:
        """Whether no other display would show a difference here."""
        return True

    def is_dark(self, tile: Tile[V]) -> bool:
        """Whether the default display has nothing but black to show, wherever it looks."""
        return True


def _scale(frame: FrameRecord) -> float:
    """Below 1 for a frame that was shrunk for a model."""
    return frame.width / frame.drawn_size[0]


def _stands_out(tile: Tile[Any], lesion: PixelSamples, ring: PixelSamples) -> bool:
    """The lesion's colour and the ring's, side by side, would make a picture that is not blank."""
    medians = [np.median(part.colours, axis=0) for part in (lesion, ring)]
    return blankness(np.array([medians]).astype(np.uint8)) is None


class ShownTile(Generic[V]):
    """A tile's pixels as they were delivered, on the grid on which it was drawn."""

    def __init__(self, sight: Sight[V], tile: Tile[V], frame: Image.Image, scale: float, *, contoured: bool) -> None:
        self._sight, self._tile, self._scale, self._contoured = sight, tile, scale, contoured
        self._bordered = sight.version > 1 and round(frame.width / scale) > tile.view.size
        steps = np.arange(tile.view.size) + 0.5
        rows, columns = (
            np.clip(((start + steps) * scale).astype(int), 0, side - 1)
            for start, side in ((tile.top, frame.height), (tile.left, frame.width))
        )
        self._colours = np.asarray(frame.convert("RGB")).take(rows, axis=0).take(columns, axis=1).astype(np.int16)

    @cached_property
    def _uncovered(self) -> Flags:
        labels = Image.new("RGB", (self._tile.view.size,) * 2, "white")
        self._sight.draw_labels(labels, self._tile)
        if self._bordered:
            draw_border(labels)
        if self._scale < 1:
            for box in self._tile.drawn_boxes or ():
                ImageDraw.Draw(labels).rectangle(box, fill="black")
        labelled = np.asarray(labels.getchannel("B")) < 255
        if self._scale < 1:
            labelled = _grown(labelled, math.ceil(_SMEAR / self._scale))
        return ~(labelled | self._sight.is_contour(self._colours)) if self._contoured else ~labelled

    def _samples(self, chosen: Flags) -> PixelSamples:
        """Evenly spread pixels among those chosen that show the image."""
        places = np.flatnonzero(chosen & self._uncovered)
        places = places[np.linspace(0, len(places) - 1, min(len(places), _MOST_SAMPLES)).astype(int)]
        rows, columns = np.divmod(places, len(chosen))
        centres = np.column_stack([columns, rows]) + 0.5
        within = self._sight.within_image(self._tile, centres)
        return PixelSamples(centres[within], self._colours[rows, columns][within].astype(np.float64))

    def lesion_and_ring(self, lesion: Flags, all_lesions: Flags) -> tuple[PixelSamples, PixelSamples] | None:
        """Samples of the lesion, and of a ring as wide as its radius. None if either is covered or out of view."""
        area, uncovered = int(lesion.sum()), int((lesion & self._uncovered).sum())
        if uncovered < max(VISIBLE_PIXELS / self._scale**2, _UNCOVERED_SHARE * area):
            return None
        inside = self._samples(lesion)
        ring = self._samples(_grown(lesion, math.ceil(math.sqrt(area / math.pi))) & ~all_lesions)
        if len(ring.centres) < VISIBLE_PIXELS and self._sight.is_whole(self._tile):
            ring = inside  # The lesion fills the image, so only its texture can show.
        return (inside, ring) if min(len(inside.centres), len(ring.centres)) >= VISIBLE_PIXELS else None

    def has_tissue(self) -> bool:
        """It has greys and is not blank, or else it is the default view of a whole slice or slide."""
        found = self._samples(np.ones_like(self._uncovered))
        if not len(found.centres):
            return False
        greys = (found.colours.max(axis=1) >= _PLAIN) & (found.colours.min(axis=1) <= 255 - _PLAIN)
        if greys.mean() >= _TISSUE_SHARE and blankness(found.colours[greys][None].astype(np.uint8)) is None:
            return True
        sight, tile = self._sight, self._tile
        lit = self._colours[self._uncovered].max() >= FAINTEST
        return sight.is_whole(tile) and sight.is_default(tile, found) and bool(lit or sight.is_dark(tile))


def _grown(region: Flags, pixels: int) -> Flags:
    from scipy.ndimage import maximum_filter

    return np.asarray(maximum_filter(region, size=2 * pixels + 1, mode="constant"))
