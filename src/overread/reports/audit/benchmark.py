"""A benchmark as the checks see it."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from overread.core.audit import Exposure
from overread.core.benchmark import FILES, Benchmark, Reference
from overread.core.files import FileEntry
from overread.core.plugins import load_plugin
from overread.core.records import load_lines
from overread.errors import InputError
from overread.runner.plan import Plan

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


class NotCheckedError(Exception):
    """The benchmark lacks what a check needs. The message says what."""


def grouped(values: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for value in values:
        groups[key(value)].append(value)
    return dict(groups)


@dataclass(frozen=True)
class AuditedCase:
    """One case."""

    reference: Reference
    shown: Exposure

    @property
    def name(self) -> str:
        return self.reference.source_id

    @property
    def label(self) -> str:
        return " ".join(self.shown.answer.casefold().split()).rstrip(".")


def one_per_patient(rows: Iterable[AuditedCase]) -> list[AuditedCase]:
    """Cases that a test may treat as independent."""
    return [group[0] for group in grouped(rows, lambda row: row.reference.group).values()]


class AuditedBenchmark:
    def __init__(self, root: Path) -> None:
        opened = Benchmark(root)
        self.plan = Plan(opened, load_plugin("suite", opened.manifest.suite).option_rules.for_audit)
        self.files = self.plan.benchmark.files
        self.entries = load_lines(FileEntry, root / FILES)
        self.rows = [
            AuditedCase(item.reference, self.plan.suite.auditing().exposure(item)) for item in self.plan.items.values()
        ]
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
        """By task, the cases whose answer is one of a few classes."""
        return grouped((row for row in self.rows if row.shown.categorical), lambda row: row.reference.task)
