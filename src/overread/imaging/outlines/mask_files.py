"""The labels in a mask file, block by block, as they are stored."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from overread.errors import InputError
from overread.imaging.cache import LRUCache
from overread.imaging.outlines.labels import Labels, labels_of, palette_labels
from overread.imaging.pictures import MAX_PIXELS
from overread.imaging.slides.files import first_bytes, is_tiff
from overread.imaging.slides.source import CACHE_BYTES

if TYPE_CHECKING:
    from overread.imaging.slides.tiff_tiles import Tiles

_BAND_PIXELS = 2**22
_UNIFORM_TILE_BYTES = 16 * 2**20
_PNG_DEPTH, _PNG_COLOUR_TYPE = 24, 25
_LOSSY = "Save the original mask as PNG, or as TIFF with lossless compression."


class Block(NamedTuple):
    """A rectangle of a mask, with its labels or the one label that fills it."""

    x: int
    y: int
    width: int
    height: int
    labels: Labels | int


class MaskFile(NamedTuple):
    size: tuple[int, int]
    blocks: Iterator[Block]


@contextmanager
def open_mask(path: Path) -> Iterator[MaskFile]:
    head = first_bytes(path)
    if is_tiff(head):
        with _open_tiff(path) as mask:
            yield mask
    else:
        labels = _picture_labels(path, head)
        height, width = labels.shape
        yield MaskFile((width, height), _bands(width, height, lambda y, rows: labels[y : y + rows]))


def _bands(width: int, height: int, read: Callable[[int, int], Labels]) -> Iterator[Block]:
    step = max(1, _BAND_PIXELS // width)
    for y in range(0, height, step):
        rows = min(step, height - y)
        yield Block(0, y, width, rows, _simplest(read(y, rows)))


def _simplest(labels: Labels) -> Labels | int:
    return int(labels.flat[0]) if labels.min() == labels.max() else labels


def _picture_labels(path: Path, head: bytes) -> Labels:
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(path, formats=("PNG", "BMP", "GIF", "PPM", "JPEG")) as stored,
        ):
            if stored.format in ("JPEG", "MPO"):
                raise InputError("is a JPEG, whose compression alters a mask's values", fix=_LOSSY)
            if stored.width * stored.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if getattr(stored, "n_frames", 1) > 1:
                raise InputError("holds several frames where one mask is expected")
            depth = head[_PNG_DEPTH] if stored.format == "PNG" else 8
            # Pillow keeps only the high byte of 16-bit colour, in which small labels are all zero.
            if depth == 16 and head[_PNG_COLOUR_TYPE] != 0:
                raise InputError("has 16 bits in several channels", fix="Save it with one channel of label values.")
            return _image_labels(ImageOps.exif_transpose(stored), depth)
    except UnidentifiedImageError:
        fix = "Give ASAP XML, QuPath GeoJSON, or a PNG or TIFF mask."
        raise InputError("is not a known kind of annotation", fix=fix) from None
    except Image.DecompressionBombError:
        raise InputError(f"has over {MAX_PIXELS:,} pixels", fix="Save it as a tiled TIFF.") from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise InputError(f"the mask is corrupt or cut short ({error})") from error


def _image_labels(image: Image.Image, depth: int) -> Labels:
    values = np.asarray(image)
    if image.mode == "P":
        image.apply_transparency()
        colours = np.array(image.getpalette("RGBA"), dtype=np.uint8).reshape(-1, 4)
        return np.asarray(palette_labels(colours, np.unique(values))[values])
    if image.mode == "1":
        return np.asarray(np.asarray(image.convert("L")) // 255)
    if image.mode == "L" and depth < 8:
        # Pillow stretches two and four bits to eight.
        return np.asarray(values // (255 // (2**depth - 1)))
    if image.mode in ("LA", "RGBA") and _drawn_in_alpha([values]):
        return values[..., -1]
    return labels_of(np.atleast_3d(values))


def _drawn_in_alpha(parts: Iterable[NDArray[Any]]) -> bool:
    """Whether the mask is black paint on a transparent layer, so that only its alpha holds the drawing."""
    transparent = False
    for samples in parts:
        if samples[..., :-1].any():
            return False
        transparent |= not samples[..., -1].all()
    return transparent


@contextmanager
def _open_tiff(path: Path) -> Iterator[MaskFile]:
    from tifffile import COMPRESSION, PHOTOMETRIC

    from overread.imaging.slides.tiff_layout import open_tiff, pyramid_of
    from overread.imaging.slides.tiff_source import has_plain_colours, palette_of
    from overread.imaging.slides.tiff_tiles import Tiles

    with open_tiff(path) as tiff:
        page = pyramid_of(tiff, path)[0][0]
        if page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG):
            raise InputError("is compressed as JPEG, which alters a mask's values", fix=_LOSSY)
        if not has_plain_colours(page):
            raise InputError("its samples are not grey, palette or RGB", fix="Save it with one channel of labels.")
        if page.tags.valueof("Orientation", 1) != 1:
            raise InputError("has an orientation tag, which programs apply differently", fix="Save it upright.")
        tiles = Tiles(page, path, LRUCache(CACHE_BYTES))
        blocks = _tiff_blocks(tiles, labels_of)
        if page.photometric == PHOTOMETRIC.PALETTE:
            used = np.unique(np.concatenate([np.unique(block.labels) for block in blocks]))
            table = palette_labels(palette_of(page), used)
            blocks = _tiff_blocks(tiles, lambda samples: table[labels_of(samples).astype(np.intp)])
        elif page.samplesperpixel in (2, 4):
            places = ((column, row) for row, column in np.ndindex(tiles.rows, tiles.columns))
            if _drawn_in_alpha(tiles.decode(tiles.encoded(*place), *place) for place in places):
                blocks = _tiff_blocks(tiles, lambda samples: labels_of(samples[..., -1:]))
        yield MaskFile((tiles.width, tiles.height), blocks)


def _tiff_blocks(tiles: "Tiles", label: Callable[[NDArray[Any]], Labels]) -> Iterator[Block]:
    if not tiles.page.is_tiled:
        yield from _bands(tiles.width, tiles.height, lambda y, rows: label(tiles.read(0, y, tiles.width, rows)))
        return
    # Nearly all tiles of a slide's mask hold one label and the same few bytes, which need decoding only once.
    uniform = LRUCache[int](_UNIFORM_TILE_BYTES)
    for row, column in np.ndindex(tiles.rows, tiles.columns):
        x, y, width, height = tiles.extent(column, row)
        encoded = tiles.encoded(column, row)
        key = (encoded, width, height)
        labels: Labels | int | None = uniform.get(key)
        if labels is None:
            labels = _simplest(label(tiles.decode(encoded, column, row)))
            if isinstance(labels, int):
                uniform.put(key, labels, sum(map(len, encoded)))
        yield Block(x, y, width, height, labels)
