"""A study's answer, derived again with the audit's own reader."""

from collections import defaultdict
from pathlib import Path

from overread.compiler.candidates import Candidate
from overread.compiler.checking.reader import FieldReader, JoinedRow, SourceFiles, SourceTables, fold_cell
from overread.compiler.sources.layout import Layout
from overread.compiler.specification import Task


class StudyRows:
    """Rows are found by the scans that they name, not by where the generator says that they stand."""

    def __init__(self, layout: Layout) -> None:
        sheets = SourceTables(layout)
        self._values = FieldReader(layout, sheets, SourceFiles(layout))
        self._masks = {masks.name for masks in layout.masks}
        self._scans = list(dict.fromkeys(filter(None, (layout.image, *layout.series))))
        self._rows: dict[tuple[str, ...], list[JoinedRow]] = defaultdict(list)
        for row in sheets.rows:
            cells = (self._values.read(row, name, Path(), (0, 0)) for name in self._scans)
            self._rows[tuple(fold_cell(cell.text) if cell else "" for cell in cells)].append(row)

    def fault(self, task: Task, candidate: Candidate, *, outlined: bool) -> str:
        """Why the source does not give the candidate's answer, if it does not."""
        field = task.evidence.answer_field
        if task.protocol.response == "box":
            return ""  # Its answer is the mask itself.
        if field in self._masks:
            cells = {"present" if outlined else "absent"}
        else:
            rows = self._rows.get(tuple(fold_cell(candidate.entry.cells.get(name, "")) for name in self._scans), ())
            cells = {value.text for row in rows if (value := self._values.read(row, field, Path(), (0, 0)))}
        options = {cell.casefold(): option for cell, option in task.evidence.values.items()}
        if {options.get(cell.casefold()) for cell in cells} == {candidate.answer}:
            return ""
        return f'"{field}" in the source does not give its answer'
