"""What a field says in one row, by the rules that the layout states."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from overread.compiler.checking.claim import Reading
from overread.compiler.checking.files import SourceFiles
from overread.compiler.checking.sheets import Cell, Joined, Sheets, plain
from overread.compiler.sources.annotations import Origin
from overread.compiler.sources.layout import Boxes, Layout, Masks, OneHot
from overread.errors import InputError
from overread.metrics.boxes import Box
from overread.tables import cell_text
from overread.tables.literals import python_literal

_NUMBER = re.compile(r"[+-]?\d*\.?\d+(?:[eE][+-]?\d+)?")
_OWN_BOXES = {"coco": Boxes(columns=("bbox",), format="xywh"), "voc": Boxes(columns=("bndbox",), format="xyxy")}


@dataclass(frozen=True)
class Value:
    text: str
    origin: Origin
    readings: tuple[Reading, ...]
    boxes: tuple[Box, ...] = ()


class Values:
    def __init__(self, layout: Layout, sheets: Sheets, files: SourceFiles) -> None:
        self._layout, self._sheets, self._files = layout, sheets, files
        boxes = layout.boxes if layout.format == "table" else (_OWN_BOXES[layout.format],)
        self._kinds: dict[str, OneHot | Boxes | Masks] = {hot.name: hot for hot in layout.one_hot}
        self._kinds |= {box.name: box for box in boxes} | {masks.name: masks for masks in layout.masks}

    def read(self, row: Joined | None, field: str, image: Path, size: tuple[int, int]) -> Value | None:
        """None for a blank or a placeholder. An image without a row can still have masks."""
        kind = self._kinds.get(field)
        if isinstance(kind, Masks):
            return self._masks(row, kind, image, size)
        headers = kind.columns if kind else (field,)
        cells = [cell for header in headers if row and (cell := self._sheets.cell(row, header))]
        if len(cells) < len(headers):
            return None
        boxes: tuple[Box, ...] = ()
        if isinstance(kind, Boxes):
            boxes = self._boxes(cells, kind, size)
            text = "present" if boxes else ""
        elif kind:
            marks = {plain(mark) for mark in kind.marked}
            said = zip(kind.columns.values(), cells, strict=True)
            text = " & ".join(meaning for meaning, cell in said if plain(cell.text) in marks)
        else:
            text = " ".join(cells[0].text.split())
        if self._is_missing(text, field):
            return None
        text = text if kind else self._unpacked(text, field, cells[0])
        return Value(text, cells[0].origin, tuple(_reading(field, cell) for cell in cells), boxes) if text else None

    def _is_missing(self, text: str, field: str) -> bool:
        return not text or plain(text) in map(plain, self._layout.placeholders.get(field, ()))

    def _unpacked(self, text: str, field: str, cell: Cell) -> str:
        if field in self._layout.lists and isinstance(items := _literal(text), list | tuple):
            parts = (" ".join(cell_text(item).split()) for item in items)
            return self._layout.separators.get(field, "|").join(filter(None, parts))
        if field in self._layout.numbers:
            with suppress(InputError):
                return cell_text(cell.row.number(cell.header) or 0)
        return text

    def _boxes(self, cells: list[Cell], kind: Boxes, size: tuple[int, int]) -> tuple[Box, ...]:
        try:
            if len(cells) > 1:
                numbers = [side for cell in cells if (side := cell.row.number(cell.header)) is not None]
            elif kind.keys:
                held = _literal(cells[0].text)
                numbers = [float(box[key]) for box in (held if isinstance(held, list) else [held]) for key in kind.keys]
            else:
                numbers = [float(side) for side in _NUMBER.findall(cells[0].text)]
        except (InputError, LookupError, TypeError, ValueError):
            return ()
        found = []
        for start in range(0, len(numbers) if kind.format and len(numbers) % 4 == 0 else 0, 4):
            scale = size * 2 if kind.fractions else (1, 1, 1, 1)
            x, y, third, fourth = (side * by for side, by in zip(numbers[start:], scale, strict=False))
            if kind.format == "cxcywh":
                x, y = x - third / 2, y - fourth / 2
            right, bottom = (third, fourth) if kind.format == "xyxy" else (x + third, y + fourth)
            if self._layout.format == "voc" and x < right and y < bottom:
                x, y = x - 1, y - 1
            box = (max(x, 0), max(y, 0), min(right, size[0]), min(bottom, size[1]))
            if box[0] < box[2] and box[1] < box[3]:
                found.append(box)
        return tuple(found)

    def _masks(self, row: Joined | None, kind: Masks, image: Path, size: tuple[int, int]) -> Value | None:
        readings = []
        if kind.pattern:
            files = self._files.patterned(kind, image)
        else:
            cell = self._sheets.cell(row, kind.name) if row else None
            if cell is None or self._is_missing(cell.text, kind.name):
                return None
            text, separator = self._unpacked(cell.text, kind.name, cell), self._layout.separators.get(kind.name)
            names = filter(None, map(str.strip, text.split(separator) if separator else [text]))
            files = [file for name in names for file in self._files.named(name, image)]
            readings.append(_reading(kind.name, cell))
        boxes: list[Box] = []
        for file in files:
            found = self._files.findings(file, kind.speck, size)
            marked = f"present: {', '.join(str(list(box)) for box in found[:20])}" if found else "absent"
            readings.append(Reading(field=kind.name, file=str(file), cell=marked))
            boxes += found
        text = "present" if boxes else "absent"
        return Value(text, Origin(files[0]), tuple(readings), tuple(dict.fromkeys(boxes))) if files else None


def _reading(field: str, cell: Cell) -> Reading:
    file, sheet = str(cell.origin.file), cell.origin.sheet
    return Reading(field=field, file=file, sheet=sheet, row=cell.row.place, column=cell.header, cell=cell.text)


def _literal(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    # NumPy leaves the commas out.
    return python_literal(re.sub(r"""(['"]) (['"])""", r"\1, \2", text))
