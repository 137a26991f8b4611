"""A benchmark in the form that the audit's checks use, which is the same for every suite."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from overread.core.audit import Exposure
from overread.core.benchmark import FILES, Benchmark, Reference
from overread.core.files import FileEntry
from overread.core.plugins import load_plugin
from overread.core.records import load_lines
from overread.errors import InputError
from overread.runner.aggregation import grouped
from overread.runner.plan import Plan
from overread.text import fold_label


class NotCheckedError(Exception):
    """The benchmark lacks what a check needs. The message says what."""


@dataclass(frozen=True)
class AuditedCase:
    """A case's reference, and what the case shows to an agent."""

    reference: Reference
    shown: Exposure

    @property
    def name(self) -> str:
        return self.reference.source_id

    @property
    def label(self) -> str:
        return fold_label(self.shown.answer).rstrip(".")


def one_per_patient(rows: Iterable[AuditedCase]) -> list[AuditedCase]:
    """The first case of each patient, so that a statistical test may treat them as independent."""
    return [group[0] for group in grouped(rows, lambda row: row.reference.group).values()]


class AuditedBenchmark:
    def __init__(self, root: Path) -> None:
        opened = Benchmark(root)
        self.plan = Plan(opened, load_plugin("suite", opened.manifest.suite).option_rules.for_audit)
        self.files = self.plan.benchmark.files
        self.entries = load_lines(FileEntry, root / FILES)
        exposure_of = self.plan.suite.auditing().exposure
        self.rows = [AuditedCase(item.reference, exposure_of(item)) for item in self.plan.items.values()]
        self.case_of = {scan: row.name for row in reversed(self.rows) for scan in row.shown.scans}

    @cached_property
    def public(self) -> dict[str, tuple[Path, ...]]:
        """The public files that are intact, by name."""
        paths = {}
        for name in (entry.name for entry in self.entries if entry.name.startswith("public/")):
            try:
                paths[name] = self.files.paths(name)
            except InputError:
                continue  # The check of hashes reports it.
        return paths

    @cached_property
    def classified(self) -> dict[str, list[AuditedCase]]:
        """The cases whose answer is one of a few classes, by task."""
        return grouped((row for row in self.rows if row.shown.categorical), lambda row: row.reference.task)
