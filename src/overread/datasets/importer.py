"""What an importer is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from overread.core.benchmark import Description
from overread.core.records import Record
from overread.core.writer import BenchmarkWriter
from overread.datasets.options import ImportOptions, NamedOptions
from overread.errors import InputError
from overread.tables import Row, Table

NOT_HERE = "its images are not here"


class _TakesOptions:
    """How an `Importer` or a `Drafter` gets its options.

    `options` is a subclass of `ImportOptions`. It may instead list the names of those `NamedOptions` that apply.
    """

    options: type[ImportOptions] | Sequence[str]

    @property
    def options_type(self) -> type[ImportOptions]:
        """The class of the record that the importer is called with."""
        return self.options if isinstance(self.options, type) else NamedOptions

    @property
    def option_names(self) -> list[str]:
        """The fields of that record that a user may set."""
        if isinstance(self.options, type):
            return list(self.options.model_fields)
        return [*ImportOptions.model_fields, *(name for name in self.options if name in NamedOptions.model_fields)]


@dataclass(frozen=True)
class Importer(_TakesOptions):
    """Reads one layout of source.

    `read(source, options, writer)` adds cases to the writer, stops at `options.limit`, and describes the benchmark.
    """

    read: Callable[[Path, Any, BenchmarkWriter], Description]
    suites: Sequence[str]
    options: type[ImportOptions] | Sequence[str] = ()


@dataclass(frozen=True)
class Drafter(_TakesOptions):
    """Sorts loose files into a manifest that the user reviews before importing it.

    `write(source, options, out)` writes the manifest and returns a summary for the user.
    """

    write: Callable[[Path, Any, Path], Record]
    suites: Sequence[str]
    options: type[ImportOptions] | Sequence[str] = ()


def chosen_rows(table: Table, where: Mapping[str, str]) -> list[tuple[int, Row]]:
    """The rows whose cells equal `where` in any letter case, each with its number in the whole table."""
    numbered = list(enumerate(table.rows, start=1))
    for name, wanted in where.items():
        column = table.require(name)
        present = sorted({row.text(column) for _, row in numbered})
        numbered = [(number, row) for number, row in numbered if row.text(column).casefold() == wanted.casefold()]
        if not numbered:
            fix = f"Choose from: {', '.join(present[:20])}."
            raise InputError(f'has no row whose "{column}" is "{wanted}"', file=table.path, fix=fix)
    return numbered


def other_cells(row: Row, columns: Sequence[str]) -> dict[str, str]:
    """The single values in columns that play no role, which are kept privately for subgroup results."""
    single = (column for column in columns if not isinstance(row.value(column), list | tuple | dict | bytes | None))
    return {column: row.text(column) for column in single}
