"""TIFF slides that OpenSlide misreads or rejects: pyramids in SubIFDs, grey, palette and deep samples."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TiffFile, TiffPage

from overread.errors import InputError
from overread.imaging.cache import LRUCache
from overread.imaging.slides.source import BLACK, CACHE_BYTES, WHITE, flattened, levels_of
from overread.imaging.slides.tiff_tiles import Samples, Tiles

_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_STRIP_BLOCK = (16_384, 64)
_SAMPLED_TILES_A_SIDE = 8


def has_plain_colours(page: TiffPage) -> bool:
    """Whether the page decodes to grey, palette or RGB samples, with at most an alpha sample after them."""
    spare = page.samplesperpixel - _colour_samples(page)
    if spare not in (0, 1) or (spare and _alpha_mode(page) is None):
        return False
    if page.photometric == PHOTOMETRIC.YCBCR:
        return page.compression == COMPRESSION.JPEG and page.planarconfig == PLANARCONFIG.CONTIG
    if page.photometric == PHOTOMETRIC.PALETTE:
        return page.colormap is not None
    return page.photometric in (*_GREY, PHOTOMETRIC.RGB) and page.compression != COMPRESSION.APERIO_JP2000_YCBC


def palette_of(page: TiffPage) -> Samples:
    """The eight-bit colour of each index, as [index, 3]."""
    colours = np.asarray(page.colormap).T
    # The standard asks for 16 bits, but some writers store 8.
    return np.asarray(colours >> 8 if colours.max() > 255 else colours, dtype=np.uint8)


def _colour_samples(page: TiffPage) -> int:
    return 1 if page.photometric in (*_GREY, PHOTOMETRIC.PALETTE) else 3


def _alpha_mode(page: TiffPage) -> str | None:
    modes: dict[int, str] = {EXTRASAMPLE.ASSOCALPHA: "RGBa", EXTRASAMPLE.UNASSALPHA: "RGBA"}
    return modes.get(page.extrasamples[0]) if page.extrasamples else None


class TiffSource:
    def __init__(self, tiff: TiffFile, pages: Sequence[TiffPage], path: Path) -> None:
        if not all(map(has_plain_colours, pages)):
            cause = "its samples are not grey, palette or RGB"
            raise InputError(cause, file=path, fix="Save it as an RGB or grey pyramidal TIFF.")
        base = pages[0]
        self._tiff, self._cache = tiff, LRUCache[Samples](CACHE_BYTES)
        self.background = BLACK if base.photometric == PHOTOMETRIC.MINISBLACK else WHITE
        self._full = 2**base.bitspersample - 1 if base.dtype is not None and base.dtype.kind in "bu" else 0
        blank = self._full if _colour_samples(base) == 3 else 0
        self._tiles = [Tiles(page, path, self._cache, blank=blank) for page in pages]
        levels = levels_of([(page.imagewidth, page.imagelength) for page in pages])
        self.levels = tuple(
            level if page.is_tiled else level._replace(block=_STRIP_BLOCK)
            for level, page in zip(levels, pages, strict=True)
        )
        self.warnings: list[str] = []
        self._low, self._high = 0.0, float(self._full)
        if not 0 < self._full <= 255 and base.photometric != PHOTOMETRIC.PALETTE:
            self._low, self._high = self._value_range()
            self.warnings.append(
                f"The slide has more than 8 bits, and is shown from {self._low:g} to {self._high:g}, "
                "the range in a sample of its tiles."
            )

    def _value_range(self) -> tuple[float, float]:
        """One range for the whole slide, so that a value looks the same in every view."""
        low, high = math.inf, -math.inf
        for values in self._sampled():
            finite = values[np.isfinite(values)]
            if finite.size:
                low, high = min(low, float(finite.min())), max(high, float(finite.max()))
        if low > high:
            return 0.0, 1.0
        # Stretching colours from their minimum would change their hue.
        if low == high or _colour_samples(self._tiles[0].page) == 3:
            low = min(low, 0.0)
        return low, high if high > low else low + 1

    def _sampled(self) -> Iterator[Samples]:
        """Tiles of the coarsest level for their reach, and of level 0 for the peaks that averaging flattens."""
        for tiles in dict.fromkeys((self._tiles[-1], self._tiles[0])):
            columns = min(tiles.columns, _SAMPLED_TILES_A_SIDE)
            rows = min(tiles.rows, _SAMPLED_TILES_A_SIDE**2 // columns)
            for row, column in np.ndindex(rows, columns):
                at = int((column + 0.5) * tiles.columns / columns), int((row + 0.5) * tiles.rows / rows)
                if any(encoded := tiles.encoded(*at)):
                    yield tiles.decode(encoded, *at)[..., : _colour_samples(tiles.page)]

    def read(self, level: int, x: int, y: int, width: int, height: int) -> Image.Image:
        page, values = self._tiles[level].page, self._tiles[level].read(x, y, width, height)
        count = _colour_samples(page)
        if page.photometric == PHOTOMETRIC.PALETTE:
            colours = palette_of(page).take(values[..., 0], axis=0, mode="clip")
        else:
            colours = _eight_bit(values[..., :count], self._low, self._high)
        if page.photometric == PHOTOMETRIC.MINISWHITE:
            colours = 255 - colours
        colours = np.broadcast_to(colours, (height, width, 3))
        if values.shape[-1] == count:
            return Image.fromarray(np.ascontiguousarray(colours))
        layered = np.dstack([colours, _eight_bit(values[..., count], 0, self._full or 1)])
        image = Image.frombytes(_alpha_mode(page) or "RGBA", (width, height), layered.tobytes())
        return flattened(image.convert("RGBA"), self.background)

    def close(self) -> None:
        self._cache.clear()
        self._tiff.close()


def _eight_bit(values: Samples, low: float, high: float) -> Samples:
    if values.dtype == np.uint8 and (low, high) == (0, 255):
        return values
    scaled = np.nan_to_num((values.astype(np.float64) - low) * (255 / (high - low)))
    return np.asarray(np.rint(np.clip(scaled, 0, 255)), dtype=np.uint8)
