"""The leaderboard's tables, and their forms as CSV, Markdown and LaTeX. Each form escapes the names in them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from overread.core.results import Estimate
from overread.reports import wording
from overread.tables import csv_text

_LATEX = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "–": r"\textendash{}", "≤": r"$\leq$", "≥": r"$\geq$"}
    # After the end of a row, a bracket or a star would be read as its argument.
    | {"[": "{[}", "]": "{]}", "*": "{*}"}
)


@dataclass(frozen=True)
class ReportCell:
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

    def flagged(self, flag: str) -> "ReportCell":
        return replace(self, flag="; ".join(filter(None, [self.flag, flag])))

    @property
    def plain(self) -> str:
        extras = "; ".join(filter(None, [self.detail, self.flag]))
        return f"{self.text} ({extras})" if extras else self.text


@dataclass(frozen=True)
class ReportTable:
    """`name` is the stem of the exported files. The first cell of a row is its heading."""

    name: str
    title: str
    note: str
    columns: Sequence[str]
    rows: Sequence[Sequence[ReportCell]]

    @property
    def shaded(self) -> bool:
        return any(cell.shade is not None for row in self.rows for cell in row)

    def transposed(self, corner: str) -> "ReportTable":
        """The table with rows and columns swapped. `corner` heads the new first column."""
        headings, *lines = zip(*self.rows, strict=True)
        rows = [[ReportCell(column), *line] for column, line in zip(self.columns[1:], lines, strict=True)]
        return replace(self, columns=[corner, *(cell.plain for cell in headings)], rows=rows)


def number_cell(value: float | None, unit: str | None = None) -> ReportCell:
    return ReportCell(wording.figure(value, unit), value=value, numeric=True)


def count_cell(count: int, link: str = "", shade: float | None = None) -> ReportCell:
    return ReportCell(f"{count:,}", value=count, link=link if count else "", shade=shade, numeric=True)


def estimate_cell(estimate: Estimate | None, link: str) -> ReportCell:
    if estimate is None:
        return number_cell(None)
    # An interval without width would read as certainty.
    low, high = (None, None) if estimate.low == estimate.high else (estimate.low, estimate.high)
    return ReportCell(
        wording.value_text(estimate),
        detail=wording.interval_text(estimate),
        flag=wording.incomplete_text(estimate),
        value=estimate.value,
        low=low,
        high=high,
        link=link if estimate.value is not None else "",
        numeric=True,
    )


def as_csv(table: ReportTable, caption: str) -> str:
    """Numbers at full precision, with intervals and flags in columns of their own. The last column is `caption`."""
    names: list[str] = []
    columns: list[Sequence[object]] = []
    for name, cells in zip(table.columns, zip(*table.rows, strict=True), strict=True):
        parts: dict[str, Sequence[object]] = {name: [cell.value if cell.numeric else cell.text for cell in cells]}
        if any(cell.low is not None for cell in cells):
            parts |= {f"{name} low": [cell.low for cell in cells], f"{name} high": [cell.high for cell in cells]}
        if any(notes := [_note(cell) for cell in cells]):
            parts[f"{name} note"] = notes
        names += parts
        columns += parts.values()
    return csv_text([*names, "Benchmark"], [[*row, caption] for row in zip(*columns, strict=True)])


def _note(cell: ReportCell) -> str:
    absent = cell.text.strip("–") if cell.numeric and cell.value is None else ""
    return "; ".join(filter(None, [absent, cell.flag]))


def as_markdown(table: ReportTable, caption: str) -> str:
    def line(texts: Iterable[str]) -> str:
        return f"| {' | '.join(map(_markdown, texts))} |"

    rule = "|" + "".join(" ---: |" if right else " --- |" for right in _numeric(table))
    body = [line(table.columns), rule, *(line(cell.plain for cell in row) for row in table.rows)]
    return "\n".join(
        [f"## {_markdown(table.title)}", "", f"On {_markdown(caption)}.", "", *body, "", _markdown(table.note), ""]
    )


def as_latex(table: ReportTable, caption: str) -> str:
    def line(texts: Iterable[str]) -> str:
        return " & ".join(map(_latex, texts)) + r" \\"

    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_latex(f'{table.title}. On {caption}. {table.note}')}}}",
        rf"\begin{{tabular}}{{{''.join('r' if right else 'l' for right in _numeric(table))}}}",
        r"\hline",
        line(table.columns),
        r"\hline",
        *(line(cell.plain for cell in row) for row in table.rows),
        r"\hline",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _numeric(table: ReportTable) -> list[bool]:
    return [any(cell.numeric for cell in cells) for cells in zip(*table.rows, strict=True)]


def _one_line(text: str) -> str:
    return " ".join("".join(char if char.isprintable() else " " for char in text).split())


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", _one_line(text))


def _latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", _one_line(text).translate(_LATEX))
