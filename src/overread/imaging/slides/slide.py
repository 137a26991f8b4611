"""An open slide, and how a rectangle of it is rendered with memory that depends only on the output's size.

The best level is read block by block. Each block is averaged into cells of a whole number of pixels, so that under
three cells remain for each output pixel, and one resampling with a fractional box does the rest. Threads share the
work, since Pillow and OpenSlide let other threads run.
"""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise, product
from typing import NamedTuple, Protocol, Self, TypeVar

import numpy as np
from PIL import Image

Colour = tuple[int, int, int]
Size = tuple[int, int]

WHITE: Colour = (255, 255, 255)
BLACK: Colour = (0, 0, 0)
CACHE_BYTES = 32 * 2**20

# By convention a 10x objective gives one micron per pixel.
_POWER_AT_ONE_MICRON = 10

# Coarser than any microscope (1,270 dpi): such a resolution is a writer's default for screens or print.
MAX_MICRONS = 20.0
_SQUARE_WITHIN = 0.02

# Levels are rarely an exact power of two apart, and a level 1% too coarse looks the same.
_LEVEL_SLACK = 1.01
_CELLS_PER_PIXEL = 1.5
_MAX_CELL = 1024
_FILTER_REACH = 3

A = TypeVar("A")
B = TypeVar("B")

_THREADS = min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, 4)
_LEAST_SIDE = 256


class Level(NamedTuple):
    """One resolution. Its pixel (i, j) starts at level-0 pixel (i * scale_x, j * scale_y).

    `block` is the width and height that are cheap to read at once.
    """

    width: int
    height: int
    scale_x: float = 1.0
    scale_y: float = 1.0
    block: Size = (1024, 1024)


class PixelSource(Protocol):
    """What the reader of each kind of slide file provides: levels, and blocks of their pixels."""

    levels: tuple[Level, ...]
    background: Colour

    def read(self, level: int, x: int, y: int, width: int, height: int) -> Image.Image:
        """An RGB block that lies within `level`, in that level's own pixels."""

    def close(self) -> None: ...


def levels_of(sizes: Sequence[Size]) -> tuple[Level, ...]:
    """The levels of a pyramid with these sizes, largest first.

    Writers shrink by a whole factor and round the size. The ratio of the sizes would then drift by up to
    a pixel across the level, so it is used only where no whole factor explains both sides.
    """
    width, height = sizes[0]
    levels = [Level(width, height)]
    for w, h in sizes[1:]:
        above = levels[-1]
        step = max(1, round(max(above.width, above.height) / max(w, h)))
        if abs(above.width / step - w) < 1 and abs(above.height / step - h) < 1:
            levels.append(Level(w, h, above.scale_x * step, above.scale_y * step))
        else:
            levels.append(Level(w, h, width / w, height / h))
    return tuple(levels)


def flattened(image: Image.Image, background: Colour) -> Image.Image:
    """An RGBA image laid over the background."""
    flat = Image.new("RGB", image.size, background)
    flat.paste(image, mask=image)
    return flat


@dataclass(frozen=True, eq=False)
class Slide:
    """An image in level-0 pixels, counted from the top-left corner. Pixel (0, 0) covers 0 up to 1.

    `bounds` is the scanned area as (x, y, width, height). It never moves the origin.
    """

    _source: PixelSource = field(repr=False)
    bounds: tuple[int, int, int, int]
    microns_per_pixel: float | None = None
    objective_power: float | None = None
    is_picture: bool = False
    warnings: tuple[str, ...] = ()

    @property
    def size(self) -> tuple[int, int]:
        return self._source.levels[0].width, self._source.levels[0].height

    @property
    def levels(self) -> int:
        return len(self._source.levels)

    @property
    def magnification(self) -> float | None:
        """Level 0's magnification: the objective's power where the file states it, else what the pixel size implies."""
        if self.objective_power or not self.microns_per_pixel:
            return self.objective_power
        return _POWER_AT_ONE_MICRON / self.microns_per_pixel

    def render(self, x: float, y: float, width: float, height: float, size: tuple[int, int]) -> Image.Image:
        """A rectangle of level-0 pixels as an RGB image of `size`. Beyond the slide it shows the background.

        Position (u, v) of the image is level-0 position (x + u * width / size[0], y + v * height / size[1]).
        """
        if not all(map(math.isfinite, (x, y, width, height))) or min(*size, width, height) <= 0:
            raise ValueError(f"cannot render {width} x {height} pixels at ({x}, {y}) as {size[0]} x {size[1]}")
        source, step_x, step_y = self._source, width / size[0], height / size[1]
        index = best_level(source.levels, step_x, step_y)
        base, level = source.levels[0], source.levels[index]
        across = _span(x, step_x, size[0], base.width, level.width, level.scale_x)
        down = _span(y, step_y, size[1], base.height, level.height, level.scale_y)
        image = Image.new("RGB", size, source.background)
        if across and down:
            method = Image.Resampling.LANCZOS if min(step_x, step_y) > 1 else Image.Resampling.BICUBIC
            box = (across.start, down.start, across.stop, down.stop)
            shown = resized(_cells(source, index, across, down), (len(across.pixels), len(down.pixels)), method, box)
            image.paste(shown, (across.pixels.start, down.pixels.start))
        return image

    def close(self) -> None:
        self._source.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def positive(value: object) -> float | None:
    """The number in a header's field, if it holds one above zero."""
    try:
        number = float(str(value).replace(",", "."))
    except ValueError:
        return None
    return number if 0 < number < math.inf else None


def pixel_microns(across: float | None, down: float | None) -> tuple[float | None, list[str]]:
    """The size of a square pixel from its stated sides, or None if they are unusable, and warnings."""
    if not across or across > MAX_MICRONS:
        return None, ["The slide states no usable pixel size, so distances are in pixels."]
    down = down or across
    if not math.isclose(across, down, rel_tol=_SQUARE_WITHIN):
        return None, [f"The pixels are not square ({across:.4g} x {down:.4g} µm), so distances are in pixels."]
    return (across + down) / 2, []


@dataclass(frozen=True)
class _Span:
    """Which output pixels a rendering fills along one axis, and which part of the level it reads for them."""

    pixels: range  # The output pixels whose centres lie on the slide.
    cell: int  # How many pixels of the level are averaged into one cell.
    extent: int  # The level's length in pixels.
    cells: range  # The cells to read.
    before: int  # How often the first and the last cell are repeated, to reach beyond the level's edges.
    after: int
    start: float  # Where `pixels` start and stop, in cells from the first repeat.
    stop: float

    def blocks(self, block: int) -> Iterator[tuple[int, int, int]]:
        """Each block's place among the cells read, and its start and length in the level."""
        stride = max(1, block // self.cell)
        for first in self.cells[::stride]:
            stop = min(min(first + stride, self.cells.stop) * self.cell, self.extent)
            yield first - self.cells.start, first * self.cell, stop - first * self.cell


def best_level(levels: Sequence[Level], step_x: float, step_y: float) -> int:
    """The coarsest level that has a pixel for each step of so many level-0 pixels."""
    fine_enough = [
        index
        for index, level in enumerate(levels)
        if level.scale_x <= step_x * _LEVEL_SLACK and level.scale_y <= step_y * _LEVEL_SLACK
    ]
    return max(fine_enough, default=0)


def _span(origin: float, step: float, count: int, slide: int, extent: int, scale: float) -> _Span | None:
    first, last = (math.ceil(min(max((edge - origin) / step - 0.5, 0), count)) for edge in (0, slide))
    if first >= last:
        return None
    cell = min(max(int(step / scale / _CELLS_PER_PIXEL), 1), _MAX_CELL)
    unit, total = cell * scale, math.ceil(extent / cell)
    # The limits matter only when one pixel of the image is larger than the whole slide.
    start, stop = max(origin + first * step, -slide) / unit, min(origin + last * step, 2 * slide) / unit
    margin = _FILTER_REACH * max(step / unit, 1)
    low = min(max(math.floor(start - margin), 0), total - 1)
    high = min(math.ceil(stop + margin), total)
    before, after = max(low - math.floor(start), 0), max(math.ceil(stop) - high, 0)
    shift = low - before
    return _Span(range(first, last), cell, extent, range(low, high), before, after, start - shift, stop - shift)


def _cells(source: PixelSource, index: int, across: _Span, down: _Span) -> Image.Image:
    block_width, block_height = source.levels[index].block
    rows, columns = list(down.blocks(block_height)), list(across.blocks(block_width))

    def reduced(x: int, y: int, width: int, height: int) -> Image.Image:
        block = source.read(index, x, y, width, height)
        return block if across.cell == down.cell == 1 else block.reduce((across.cell, down.cell))

    if len(rows) == len(columns) == 1:
        cells = reduced(columns[0][1], rows[0][1], columns[0][2], rows[0][2])
    else:
        cells = Image.new("RGB", (len(across.cells), len(down.cells)))
        for (row, y, height), (column, x, width) in product(rows, columns):
            cells.paste(reduced(x, y, width, height), (column, row))
    padding = ((down.before, down.after), (across.before, across.after), (0, 0))
    return Image.fromarray(np.pad(np.asarray(cells), padding, mode="edge")) if np.any(padding) else cells


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """The thread pool. Each process has its own, since a forked child inherits no threads."""
    return ThreadPoolExecutor(max(_THREADS - 1, 1), "overread-slide")


def map_in_threads(work: Callable[[A], B], items: Sequence[A]) -> list[B]:
    """Apply `work` to each item. The caller does whatever the pool has not begun, so a busy pool never delays it."""
    if _THREADS == 1 or len(items) < 2:
        return [work(item) for item in items]
    futures = [_pool(os.getpid()).submit(work, item) for item in items[1:]]
    try:
        first = work(items[0])
        own = {n: work(items[n + 1]) for n in reversed(range(len(futures))) if futures[n].cancel()}
        return [first, *(own[n] if n in own else future.result() for n, future in enumerate(futures))]
    finally:
        # After a failure, nothing may still be reading when the caller closes the file.
        for future in futures:
            if not future.cancel():
                future.exception()


def resized(
    image: Image.Image, size: Size, method: Image.Resampling, box: tuple[float, float, float, float]
) -> Image.Image:
    """`image.resize` on several threads, with identical pixels: one pass is split by rows and the other by columns."""
    if _THREADS == 1 or min(*size, *image.size) < _LEAST_SIDE:
        return image.resize(size, method, box)
    (width, height), (left, top, right, bottom) = size, box

    def down(columns: tuple[int, int]) -> Image.Image:
        strip = Image.new(image.mode, (columns[1] - columns[0], image.height), None)
        for (row, _), band in zip(rows, bands, strict=True):
            strip.paste(band, (-columns[0], row))
        return strip.resize((strip.width, height), method, (0, top, strip.width, bottom))

    def across(rows: tuple[int, int]) -> Image.Image:
        band = image.crop((0, rows[0], image.width, rows[1]))
        return band.resize((width, band.height), method, (left, 0, right, band.height))

    rows, columns = _parts(image.height), _parts(width)
    bands, whole = map_in_threads(across, rows), Image.new(image.mode, size, None)
    for (column, _), strip in zip(columns, map_in_threads(down, columns), strict=True):
        whole.paste(strip, (column, 0))
    return whole


def _parts(length: int) -> list[tuple[int, int]]:
    return list(pairwise(length * n // _THREADS for n in range(_THREADS + 1)))
