"""A finished run on disk, each part read once and only when it is needed."""

from functools import cached_property
from pathlib import Path

from overread.core.records import each_line, load
from overread.core.results import Results
from overread.errors import InputError
from overread.runner.folder import RESULTS, SCORES, RunFolder
from overread.runner.plan import Plan
from overread.runner.scoring import Scored, Sharing
from overread.runner.settings import RunRecord


class StoredRun:
    """Without `plan`, the benchmark is opened on first use: at `benchmark`, or else where the run says it is."""

    def __init__(self, folder: RunFolder, plan: Plan | None = None, *, benchmark: Path | None = None) -> None:
        self.folder = folder
        self._plan, self._benchmark = plan, benchmark

    @classmethod
    def open(cls, path: Path, benchmark: Path | None = None) -> "StoredRun":
        return cls(RunFolder(path), benchmark=benchmark)

    @cached_property
    def plan(self) -> Plan:
        return self._plan or self.folder.plan(self._benchmark)

    @cached_property
    def record(self) -> RunRecord:
        return self.folder.record()

    @cached_property
    def results(self) -> Results:
        return load(Results, self._concluded(RESULTS))

    @cached_property
    def rows(self) -> list[Scored]:
        """One per case and episode, in the order of the plan."""
        return list(map(Sharing().row, each_line(Scored, self._concluded(SCORES))))

    def _concluded(self, name: str) -> Path:
        if not (path := self.folder.root / name).is_file():
            self.folder.record()  # A folder that is no run at all has a better message.
            fix = "Repeat its `run` command to finish it, or score what it has with `overread rescore`."
            raise InputError("has no results yet", file=self.folder.root, fix=fix)
        return path
