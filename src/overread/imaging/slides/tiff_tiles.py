"""The stored values of one TIFF page, read tile by tile. A strip is a tile as wide as the page."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, TiffPage

from overread.errors import InputError
from overread.imaging.cache import ENTRY_BYTES, LRUCache
from overread.imaging.slides.source import CACHE_BYTES
from overread.imaging.slides.tiff_layout import tiff_faults

Samples = NDArray[Any]
"""Indexed [y, x, sample]."""

_MAX_TILE_BYTES = 256 * 2**20
_JPEG_END = b"\xff\xd9"


class Tiles:
    """Reads one page tile by tile. `blank` is the value of the tiles that a sparse file leaves out."""

    def __init__(self, page: TiffPage, path: Path, cache: LRUCache[Samples], *, blank: int = 0) -> None:
        self.page, self._path, self._cache, self._blank = page, path, cache, blank
        self.width, self.height = page.imagewidth, page.imagelength
        self.tile_width = page.tilewidth if page.is_tiled else self.width
        self.tile_height = page.tilelength if page.is_tiled else min(page.rowsperstrip, self.height)
        with tiff_faults(path):
            if page.dtype is None or page.dtype.kind not in "buif":
                raise InputError("its pixels are of an unsupported type", file=path)
            self._dtype = page.dtype
            self.columns = math.ceil(self.width / self.tile_width)
            self.rows = math.ceil(self.height / self.tile_height)
        self._planes = page.shaped[0]
        if min(len(page.dataoffsets), len(page.databytecounts)) < self._planes * self.columns * self.rows:
            raise InputError("the TIFF is corrupt or cut short (it lists too few tiles)", file=path)
        if self.tile_width * self.tile_height * page.samplesperpixel * self._dtype.itemsize > _MAX_TILE_BYTES:
            cause = f"is stored in pieces of {self.tile_width} x {self.tile_height} pixels, too large to read in parts"
            raise InputError(cause, file=path, fix="Save it as a tiled TIFF.")

    def extent(self, column: int, row: int) -> tuple[int, int, int, int]:
        """A tile's x, y, width and height, without its padding."""
        x, y = column * self.tile_width, row * self.tile_height
        return x, y, min(self.tile_width, self.width - x), min(self.tile_height, self.height - y)

    def _indices(self, column: int, row: int) -> list[int]:
        return [(plane * self.rows + row) * self.columns + column for plane in range(self._planes)]

    def encoded(self, column: int, row: int) -> tuple[bytes, ...]:
        """A tile as the file holds it, in one piece for each plane of samples."""
        file, pieces = self.page.parent.filehandle, []
        with file.lock, tiff_faults(self._path):
            for index in self._indices(column, row):
                offset = self.page.dataoffsets[index]
                count = self.page.databytecounts[index] if offset else 0
                file.seek(offset)
                pieces.append(file.read(count))
                if len(pieces[-1]) < count:
                    raise EOFError("a tile lies beyond its end")
        return tuple(pieces)

    def decode(self, encoded: tuple[bytes, ...], column: int, row: int) -> Samples:
        x, y, width, height = self.extent(column, row)
        shape, planes = (height, width, self.page.shaped[-1]), []
        with tiff_faults(self._path, "a tile is corrupt or unsupported", f"tile at ({x}, {y})"):
            for index, piece in zip(self._indices(column, row), encoded, strict=True):
                # The JPEG decoder fills what is missing with grey, and says nothing.
                if piece and self.page.compression == COMPRESSION.JPEG and _JPEG_END not in piece:
                    raise EOFError("its JPEG data stops early")
                plane = self.page.decode(piece or None, index, jpegtables=self.page.jpegtables)[0]
                blank = np.broadcast_to(np.array(self._blank, self._dtype), shape)
                planes.append(blank if plane is None else plane[0, :height, :width].reshape(shape))
            return np.concatenate(planes, axis=-1)

    def _tile(self, column: int, row: int) -> Samples:
        key = (self.page.offset, column, row)
        with self.page.parent.filehandle.lock:
            if (tile := self._cache.get(key)) is None:
                tile = self.decode(self.encoded(column, row), column, row)
                # A strip larger than the cache takes all of it. Left out, it would be decoded again for every block.
                self._cache.put(key, tile, min(tile.nbytes, CACHE_BYTES - ENTRY_BYTES))
        return tile

    def read(self, x: int, y: int, width: int, height: int) -> Samples:
        """A block that lies within the page."""
        block = np.empty((height, width, self.page.samplesperpixel), self._dtype)
        for row in range(y // self.tile_height, (y + height - 1) // self.tile_height + 1):
            for column in range(x // self.tile_width, (x + width - 1) // self.tile_width + 1):
                left, top = column * self.tile_width - x, row * self.tile_height - y
                part = self._tile(column, row)[max(-top, 0) : height - top, max(-left, 0) : width - left]
                left, top = max(left, 0), max(top, 0)
                block[top : top + part.shape[0], left : left + part.shape[1]] = part
        return block
