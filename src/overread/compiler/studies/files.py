"""From a row's paths to an opened study. The checks are those of `import studies`."""

import logging
from functools import cache
from pathlib import Path
from typing import Literal

from overread.compiler.locking import PortableNames
from overread.compiler.sources.annotations import Annotations, Unit
from overread.compiler.specification import Task
from overread.core.writer import BenchmarkWriter
from overread.datasets.studies import Studies, Study
from overread.datasets.studies.manifest import ANNOTATION
from overread.datasets.studies.study import Added, StudyError
from overread.tables import read_table
from overread.text import fold_name

log = logging.getLogger(__name__)

_CHOOSE = """Name those that count with --roi when planning, or in a column "roi", as in 'GTV*' or '1,4'."""


class StudyFiles:
    """Opens a study once for each of its masks, however many tasks ask about it."""

    def __init__(self, annotations: Annotations, writer: BenchmarkWriter) -> None:
        self.annotations = annotations
        self.kind: Literal["volumes", "slides"] = "slides" if annotations.layout.medium == "slide" else "volumes"
        self.studies = Studies(writer)
        self.studies.kind = self.kind
        self.masks = {name: field.marks for name, field in annotations.fields.items() if field.kind == "mask"}
        paths = [name for name in annotations.fields if name in (annotations.layout.image, *annotations.layout.series)]
        self._series = [name for name in paths if not ANNOTATION.search(name)]
        for name in filter(ANNOTATION.search, paths):
            log.warning('"%s" looks like annotations, so the agent is not shown it. Rename it if it is a scan.', name)
        self._withheld = [
            name for name in annotations.fields if name in self.masks or name in {*paths} - {*self._series}
        ]
        self._table = cache(read_table)
        self._opened: dict[tuple[str, Path | None], Added | str] = {}

    def read(self, task: Task, unit: Unit) -> Added | str:
        """The study with the mask that is the task's evidence, or why it cannot be used."""
        masks = self._masks(task, unit)
        if len(masks) > 1:
            return "its findings are in several mask files"
        key = unit.id, next(iter(masks), None)
        if key not in self._opened:
            self._opened[key] = self._open(unit, key[1])
        return self._opened[key]

    def outlines(self, task: Task, unit: Unit) -> bool:
        """Whether the study has a lesion outlined. A mask that cannot be read is taken to hold one."""
        if not self._masks(task, unit):
            return False
        added = self.read(task, unit)
        return isinstance(added, str) or bool(added.region)

    def _masks(self, task: Task, unit: Unit) -> list[Path]:
        own = task.evidence.answer_field
        if self.masks.get(own) == "feature":
            return _files(unit, own)
        main = [own] if own in self.masks else [name for name, marks in self.masks.items() if marks in ("", "findings")]
        # Several such columns outline one finding on each series, or by each reader.
        first = [name for name in main if _files(unit, name)][:1]
        return _files(unit, *first, *(name for name, marks in self.masks.items() if marks == "other findings"))

    def _open(self, unit: Unit, mask: Path | None) -> Added | str:
        found = {name: paths for name in self._series if (paths := _files(unit, name))}
        if not found and unit.image and unit.image not in _files(unit, *self._withheld):
            found = {"image": [unit.image]}
        if not found:
            return "no image"
        wanted = self._cell(unit, "mask_series")
        anchor = next((name for name in found if fold_name(name) == fold_name(wanted)), None)
        if wanted and not anchor:
            return f'mask_series "{wanted}" is none of its series'
        study = Study(
            source_id=unit.id,
            series={name: paths[0] if len(paths) == 1 else tuple(paths) for name, paths in found.items()},
            answers={},
            mask=mask,
            roi=self._cell(unit, "roi") or self.annotations.layout.roi,
            mask_series=anchor,
            patient=unit.group,
        )
        try:
            return self.studies.read(study)
        except StudyError as error:
            fix = _CHOOSE if "--roi" in error.fix else error.fix
            # Without folders, so that a build does not depend on where the data lies.
            return PortableNames(self.annotations.layout).scrubbed(f"{error.part}: {error.cause}. {fix}".strip())

    def _cell(self, unit: Unit, header: str) -> str:
        """As it was typed: the profile would take the structures 1,10 for the number 1.1."""
        fields = self.annotations.fields.values()
        names = (
            field.name
            for field in fields
            if fold_name(field.name) == fold_name(header) and field.name not in self._withheld
        )
        for name in names:
            for entry in unit.entries:
                if name in entry.cells and (origin := entry.origins[name]).row is not None:
                    return self._table(origin.file, sheet=origin.sheet).rows[origin.row].text(name)
        return ""


def _files(unit: Unit, *names: str) -> list[Path]:
    return list(dict.fromkeys(path for name in names for entry in unit.entries for path in entry.files.get(name, ())))
