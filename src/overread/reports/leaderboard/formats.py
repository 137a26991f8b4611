"""A table as CSV, Markdown and LaTeX. Every name in it is someone's text, and stays text."""

import re
from collections.abc import Iterable, Sequence

from overread.reports.leaderboard.table import Cell, Table
from overread.tables import csv_text

_LATEX = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "–": r"\textendash{}", "≤": r"$\leq$", "≥": r"$\geq$"}
    # After the end of a row, a bracket or a star would be read as its argument.
    | {"[": "{[}", "]": "{]}", "*": "{*}"}
)


def as_csv(table: Table, caption: str) -> str:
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


def _note(cell: Cell) -> str:
    absent = cell.text.strip("–") if cell.numeric and cell.value is None else ""
    return "; ".join(filter(None, [absent, cell.flag]))


def as_markdown(table: Table, caption: str) -> str:
    def line(texts: Iterable[str]) -> str:
        return f"| {' | '.join(map(_markdown, texts))} |"

    rule = "|" + "".join(" ---: |" if right else " --- |" for right in _numeric(table))
    body = [line(table.columns), rule, *(line(cell.plain for cell in row) for row in table.rows)]
    return "\n".join(
        [f"## {_markdown(table.title)}", "", f"On {_markdown(caption)}.", "", *body, "", _markdown(table.note), ""]
    )


def as_latex(table: Table, caption: str) -> str:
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


def _numeric(table: Table) -> list[bool]:
    return [any(cell.numeric for cell in cells) for cells in zip(*table.rows, strict=True)]


def _one_line(text: str) -> str:
    return " ".join("".join(char if char.isprintable() else " " for char in text).split())


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", _one_line(text))


def _latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", _one_line(text).translate(_LATEX))
