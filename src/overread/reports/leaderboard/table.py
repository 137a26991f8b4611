"""The one shape of table from which the page and every export are written."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from overread.core.results import Estimate
from overread.reports import wording


@dataclass(frozen=True)
class Cell:
    """`text` and `detail` are for people. A spreadsheet gets `value`, the interval and `flag`."""

    text: str
    detail: str = ""
    flag: str = ""
    value: float | None = None
    low: float | None = None
    high: float | None = None
    link: str = ""
    shade: float | None = None  # From 0 to 1.
    numeric: bool = False

    @property
    def plain(self) -> str:
        extras = "; ".join(filter(None, [self.detail, self.flag]))
        return f"{self.text} ({extras})" if extras else self.text


@dataclass(frozen=True)
class Table:
    """`name` is its files' stem. The first cell of a row is its heading."""

    name: str
    title: str
    note: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    @property
    def shaded(self) -> bool:
        return any(cell.shade is not None for row in self.rows for cell in row)

    def turned(self, corner: str) -> "Table":
        """With rows and columns swapped."""
        headings, *lines = zip(*self.rows, strict=True)
        rows = [[Cell(column), *line] for column, line in zip(self.columns[1:], lines, strict=True)]
        return replace(self, columns=[corner, *(cell.plain for cell in headings)], rows=rows)


def number_cell(value: float | None, unit: str | None = None) -> Cell:
    return Cell(wording.figure(value, unit), value=value, numeric=True)


def count_cell(count: int, link: str = "", shade: float | None = None) -> Cell:
    return Cell(f"{count:,}", value=count, link=link if count else "", shade=shade, numeric=True)


def estimate_cell(estimate: Estimate | None, link: str) -> Cell:
    if estimate is None:
        return number_cell(None)
    # An interval without width would read as certainty.
    low, high = (None, None) if estimate.low == estimate.high else (estimate.low, estimate.high)
    return Cell(
        wording.value_text(estimate),
        detail=wording.interval_text(estimate),
        flag=wording.incomplete_text(estimate),
        value=estimate.value,
        low=low,
        high=high,
        link=link if estimate.value is not None else "",
        numeric=True,
    )
