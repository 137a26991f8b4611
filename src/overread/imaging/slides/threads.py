"""Sharing one view's work among the cores. Pillow and OpenSlide let other threads run while they work."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import TypeVar

from PIL import Image

from overread.imaging.slides.source import Size

A = TypeVar("A")
B = TypeVar("B")

_THREADS = min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, 4)
_LEAST_SIDE = 256


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since a forked child inherits no threads."""
    return ThreadPoolExecutor(max(_THREADS - 1, 1), "overread-slide")


def shared(work: Callable[[A], B], items: Sequence[A]) -> list[B]:
    """`work` on each item. The caller does whatever the pool has not begun, so a busy pool never holds it up."""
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
    """The very pixels of `image.resize`: its pass along the rows is split by rows, and the other by columns."""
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
    bands, whole = shared(across, rows), Image.new(image.mode, size, None)
    for (column, _), strip in zip(columns, shared(down, columns), strict=True):
        whole.paste(strip, (column, 0))
    return whole


def _parts(length: int) -> list[tuple[int, int]]:
    return list(pairwise(length * n // _THREADS for n in range(_THREADS + 1)))
