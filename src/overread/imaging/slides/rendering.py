"""From a rectangle in level-0 pixels to an image, with memory that depends only on the image's size.

The best level is read block by block. Each block is averaged into cells of a whole number of pixels, so that
under three cells remain for each pixel of the image, and one resampling with a fractional box does the rest.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from PIL import Image

from overread.imaging.slides.source import Level, Size, Source
from overread.imaging.slides.threads import resized

# Levels are rarely an exact power of two apart, and a level 1% too coarse looks the same.
_LEVEL_SLACK = 1.01
_CELLS_PER_PIXEL = 1.5
_MAX_CELL = 1024
_FILTER_REACH = 3


@dataclass(frozen=True)
class _Span:
    """One axis of a rendering."""

    pixels: range  # of the image, whose centres lie on the slide
    cell: int  # pixels of the level in one cell
    extent: int  # pixels of the level in all
    cells: range  # those to read
    before: int  # copies of the first cell that lie beyond the level
    after: int
    start: float  # where `pixels` start and stop, in cells from the first copy
    stop: float

    def blocks(self, block: int) -> Iterator[tuple[int, int, int]]:
        """Each block's place among the cells read, and its start and length in the level."""
        stride = max(1, block // self.cell)
        for first in self.cells[::stride]:
            stop = min(min(first + stride, self.cells.stop) * self.cell, self.extent)
            yield first - self.cells.start, first * self.cell, stop - first * self.cell


def render(source: Source, x: float, y: float, width: float, height: float, size: Size) -> Image.Image:
    if not all(map(math.isfinite, (x, y, width, height))) or min(*size, width, height) <= 0:
        raise ValueError(f"cannot render {width} x {height} pixels at ({x}, {y}) as {size[0]} x {size[1]}")
    step_x, step_y = width / size[0], height / size[1]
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


def _cells(source: Source, index: int, across: _Span, down: _Span) -> Image.Image:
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
