"""An item's answer, derived again. It starts from the image, and looks for every row and mask that describes it."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from math import isclose
from pathlib import Path

from overread.compiler.checking.claim import Claim, Fault, Reading
from overread.compiler.checking.files import SourceFiles, file_key
from overread.compiler.checking.sheets import VOC_FILE, Joined, Sheets
from overread.compiler.checking.values import Value, Values
from overread.compiler.sources.layout import Layout
from overread.compiler.specification import Task
from overread.metrics.boxes import Box

_TOLERANCE_PX = 1e-3


class Answers:
    def __init__(self, layout: Layout) -> None:
        self._sheets, self._files = Sheets(layout), SourceFiles(layout)
        self._values = Values(layout, self._sheets, self._files)
        # A VOC file describes the image that is named like it, and only otherwise the one that it names.
        columns = (VOC_FILE, "filename") if layout.format == "voc" else (layout.image or "",)
        self._named: list[dict[str, list[tuple[str, Joined]]]] = []
        for column in columns:
            self._named.append(defaultdict(list))
            for row in self._sheets.rows:
                if name := self._sheets.text(row, column):
                    self._named[-1][file_key(name)].append((name, row))
        self._rows: dict[Path, Sequence[Joined | None]] = {}
        self._column = lru_cache(maxsize=16)(self._read_column)
        self._mappings: dict[str, dict[str, set[str]]] = {}

    def confirm(self, claim: Claim, task: Task, size: tuple[int, int]) -> tuple[Reading, ...]:
        """The values that give the item's answer. Raises a `Fault` if they give another."""
        evidence, question = task.evidence, claim.question
        answers = self._values_of(claim, evidence.answer_field, size)
        if evidence.target_field:
            names = self._values_of(claim, evidence.target_field, size)
            pairs = zip(answers, names, strict=True)
            used = [(box, name) for box, name in pairs if box and name and claim.target in self._mapped(task, name)]
        elif evidence.region_field:
            pairs = zip(answers, self._values_of(claim, evidence.region_field, size), strict=True)
            used = [(a, at) for a, at in pairs if a and at and any(_same(box, claim.region) for box in at.boxes)]
        else:
            used = [(answer, answer) for answer in answers if answer]
        if task.protocol.response == "box":
            boxes = sorted({box for answer, _ in used for box in answer.boxes})
            if len(boxes) != 1 or not _same(boxes[0], question.box):
                given = ", ".join(str(list(box)) for box in boxes[:3]) or "no box"
                raise Fault("wrong_answer", f"the source gives {given}, and the item {list(question.box or ())}")
        elif not used:
            raise Fault("wrong_answer", f'the source has no value in "{evidence.answer_field}" for it')
        else:
            for answer, _ in used:
                if not self._gives(task, answer, question.answer):
                    where = " ".join(filter(None, [answer.origin.file.name, answer.readings[-1].row]))
                    cause = f'{where} says "{answer.text[:80]}", which does not give "{question.answer[:80]}"'
                    raise Fault("wrong_answer", cause)
        return tuple(dict.fromkeys(reading for value in used[0] for reading in value.readings))

    def _values_of(self, claim: Claim, field: str, size: tuple[int, int]) -> Sequence[Value | None]:
        """The field in each row of the item's image. The place that the generator names must be one of them."""
        values, stated = self._column(claim.image, field, size), claim.origins.get(field)
        if stated and not any(value and value.origin == stated for value in values):
            place = stated.file.name + ("" if stated.row is None else f", entry {stated.row + 1},")
            raise Fault("wrong_image", f'{place} holds no "{field}" of {claim.image.name}')
        return values

    def _read_column(self, image: Path, field: str, size: tuple[int, int]) -> Sequence[Value | None]:
        if image not in self._rows:
            key = file_key(image.name)
            found = ([row for name, row in by.get(key, ()) if self._files.means(name, image)] for by in self._named)
            self._rows[image] = next(filter(None, found), [None])
        return [self._values.read(row, field, image, size) for row in self._rows[image]]

    def _gives(self, task: Task, value: Value, answer: str) -> bool:
        if task.protocol.response == "text":
            return value.text.casefold() == answer.casefold()
        return answer in self._mapped(task, value)

    def _mapped(self, task: Task, value: Value) -> set[str]:
        """Cells that differ only in letter case are one cell."""
        if task.id not in self._mappings:
            self._mappings[task.id] = defaultdict(set)
            for cell, option in task.evidence.values.items():
                self._mappings[task.id][cell.casefold()].add(option)
        return self._mappings[task.id].get(value.text.casefold(), set())


def _same(box: Box, other: Box | None) -> bool:
    return other is not None and all(isclose(a, b, abs_tol=_TOLERANCE_PX) for a, b in zip(box, other, strict=True))
