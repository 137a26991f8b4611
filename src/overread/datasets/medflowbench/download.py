"""What the five importers share: finding files in a download, and keeping the cases that are whole."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Generic, TypeVar

from overread.core.benchmark import Description, Provenance
from overread.core.texts import data_of
from overread.core.writer import BenchmarkWriter
from overread.datasets.importer import CopyFiles, Importer, ImportOptions, LabelTable, StripHeaders
from overread.datasets.studies import Study, StudyWriter
from overread.errors import InputError, some
from overread.suites.study.types import StudySettings
from overread.tables import Table, open_table, sheet_names, visible_files

log = logging.getLogger(__name__)


class DownloadOptions(ImportOptions):
    """The options of all five importers."""

    labels: LabelTable = None
    copy_files: CopyFiles = False


class VolumeDownloadOptions(DownloadOptions):
    """The options of the importers whose images are volumes."""

    strip: StripHeaders = False


Options = TypeVar("Options", bound=DownloadOptions)


class Download(Generic[Options]):
    """A publisher's folder, at whatever depth it was unpacked and however much of it is there."""

    def __init__(self, root: Path, options: Options) -> None:
        if not root.is_dir():
            fix = "Give the download's folder, and the table with --labels."
            raise InputError("is not a folder", file=root, fix=fix)
        self.root = root
        self.options = options
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        for path in visible_files(root, recursive=True):
            self._by_name[path.name.casefold()].append(path)

    def files(self, name: str) -> list[Path]:
        """The files of this name, in any letter case. Some unpackers put each file in a folder of its name."""
        return self._by_name.get(name.casefold(), [])

    def file(self, *names: str) -> Path | None:
        return next((found[0] for name in names if (found := self.files(name))), None)

    def matching(self, pattern: str) -> list[Path]:
        return sorted(path for name, paths in self._by_name.items() if fnmatchcase(name, pattern) for path in paths)

    def table(self, *patterns: str, expect: Sequence[str], sheet: str | None = None) -> Table:
        """The label table: `--labels`, else the one file that fits the first of `patterns` that any file fits."""
        found = [self.options.labels] if self.options.labels else next(filter(None, map(self.matching, patterns)), [])
        if len(found) != 1:
            names = some([path.name for path in found])
            cause = f"holds several label tables ({names})" if found else f"holds no {patterns[0]}"
            raise InputError(cause, file=self.root, fix="Name the label table with --labels.")
        return open_table(found[0], sheet=sheet if sheet in sheet_names(found[0]) else None, expect=expect)


Candidate = Study | tuple[str, str]
"""A case that is eligible, or the id of one that is not and the reason."""


def unusable(source_id: str, error: InputError) -> tuple[str, str]:
    """Warn of a case with a broken file, and return it as left out, so that it does not block the whole ones."""
    log.warning('Case "%s" is left out: %s', source_id, error)
    return source_id, "one of its files cannot be used (see the warnings)"


def module_importer(
    name: str,
    candidates: Callable[[Download[Options], Mapping[str, Any]], Iterable[Candidate]],
    options_type: type[Options],
) -> Importer:
    """The importer of one module. `candidates` gets the download and the module's section of `modules.toml`."""

    def read(source: Path, chosen: Options, writer: BenchmarkWriter) -> Description:
        facts = data_of(__package__, "modules.toml")[name]
        settings = StudySettings(**facts["settings"])
        studies = StudyWriter(writer, copy=chosen.copy_files, strip=getattr(chosen, "strip", False))
        for study in candidates(Download(source, chosen), facts):
            if isinstance(study, tuple):
                writer.leave_out(*study)
            elif len(studies.added) == chosen.limit:
                writer.leave_out(study.source_id, "beyond --limit")
            else:
                try:
                    studies.add(study)
                except InputError as error:
                    writer.leave_out(*unusable(study.source_id, error))
        positive = [case for case in studies.added if not settings.is_negative(dict(case.study.answers))]
        if not settings.fields and (bare := [case.study.source_id for case in positive if not case.region]):
            log.warning("Cases without an outline count for Task alone (%d): %s.", len(bare), some(bare))
        studies.finish(name)
        provenance = Provenance(importer=name, split=getattr(chosen, "split", None), credit=facts["credit"])
        return Description(
            name=name, suite="study", settings=settings.as_json(), provenance=provenance, licence=facts["licence"]
        )

    return Importer(read, suites=("study",), options=options_type)
