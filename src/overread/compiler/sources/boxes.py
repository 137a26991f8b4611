"""Boxes in a table's cells, as corners in pixels."""

import math
import re
from collections.abc import Sequence
from typing import Any

from overread.compiler.sources.cells import literal
from overread.compiler.sources.layout import Boxes, BoxFormat
from overread.compiler.sources.rows import Rows
from overread.metrics.boxes import Box

_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_ONLY_NUMBERS = re.compile(r"[-+\d.eE\s,;|&()\[\]]*")


def stated_boxes(boxes: Boxes, rows: Rows) -> list[list[Box] | None]:
    """Each row's numbers as they stand, four to a box. None where something is written that is no box."""
    columns = [rows[name] for name in boxes.columns]
    if len(columns) == 1:
        parsed = {cell: in_cell(cell, boxes.keys) for cell in columns[0].given}
        return [parsed.get(cell, []) for cell in columns[0].cells]
    numbers = [{cell: column.number(cell) for cell in column.given} for column in columns]
    found: list[list[Box] | None] = []
    for cells in zip(*(column.cells for column in columns), strict=True):
        sides = [side for known, cell in zip(numbers, cells, strict=True) if (side := known.get(cell)) is not None]
        found.append(_fours(sides))
    return found


def in_cell(text: str, keys: Sequence[str] = ()) -> list[Box] | None:
    if not keys:
        return _fours([float(part) for part in _NUMBER.findall(text)]) if _ONLY_NUMBERS.fullmatch(text) else None
    value = literal(text)
    listed: list[Any] = value if isinstance(value, list) else [value]
    try:
        return _fours([float(box[key]) for box in listed for key in keys])
    except (KeyError, TypeError, ValueError, OverflowError):
        return None


def _fours(numbers: Sequence[float]) -> list[Box] | None:
    if len(numbers) % 4 or not all(map(math.isfinite, numbers)):
        return None
    return [(numbers[at], numbers[at + 1], numbers[at + 2], numbers[at + 3]) for at in range(0, len(numbers), 4)]


def corners(box: Box, form: BoxFormat) -> Box:
    a, b, c, d = box
    if form == "xyxy":
        return box
    return (a, b, a + c, b + d) if form == "xywh" else (a - c / 2, b - d / 2, a + c / 2, b + d / 2)


def placed(box: Box, form: BoxFormat, size: tuple[float, float] | None, *, fractions: bool) -> Box | None:
    """The part of a box that lies in the image; None if that has no area."""
    x1, y1, x2, y2 = corners(box, form)
    width, height = size or (math.inf, math.inf)
    if fractions and size:
        x1, y1, x2, y2 = (round(side, 6) for side in (x1 * width, y1 * height, x2 * width, y2 * height))
    x1, y1, x2, y2 = max(x1, 0), max(y1, 0), min(x2, width), min(y2, height)
    return (x1, y1, x2, y2) if x1 < x2 and y1 < y2 else None


def stated_sizes(rows: Rows, width: str | None, height: str | None) -> list[tuple[float, float] | None]:
    if not width or not height:
        return [None] * rows.count
    sides = []
    for column in (rows[width], rows[height]):
        known = {cell: column.number(cell) for cell in column.given}
        sides.append([known.get(cell) or 0 for cell in column.cells])
    return [(across, down) if across > 0 and down > 0 else None for across, down in zip(*sides, strict=True)]
