"""Figures as SVG. They take the page's colours there, and are black on white alone."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from textwrap import wrap

from markupsafe import Markup

from overread.core.pages import templates
from overread.reports.leaderboard.boards import Board
from overread.reports.leaderboard.table import Cell, Table

TEMPLATES = templates(__package__)
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_LETTER = 7.2  # Pixels, generous for a 12 px sans-serif.


@dataclass(frozen=True)
class Axis:
    """Round ticks that span some values, laid from pixel `start` to pixel `end`."""

    ticks: Sequence[float]
    start: float
    end: float

    @classmethod
    def over(cls, values: Iterable[float | None], start: float, end: float) -> "Axis":
        known = [0.0, *(value for value in values if value is not None)]
        least, span = min(known), max(known) - min(known) or 1.0
        power = 10.0 ** math.floor(math.log10(span / 5))
        step = next(power * times for times in (1, 2, 5, 10) if span / (power * times) <= 5 + 1e-9)
        steps = range(math.floor(least / step + 1e-9), math.ceil((least + span) / step - 1e-9) + 1)
        return cls([number * step for number in steps], start, end)

    def __call__(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self.start + share * (self.end - self.start), 1)


def score_axis(board: Board, cells: Iterable[Cell], start: float, end: float) -> Axis:
    shown = (value for cell in cells for value in (cell.value, cell.low, cell.high))
    return Axis.over([*shown, *board.bounds(board.lead), None if board.lead.unit else 1.0], start, end)


def ranking_figure(board: Board, table: Table) -> Markup:
    rows = [(row[0].plain, row[2]) for row in table.rows[1:-1]]
    left = _width(name for name, _ in rows)
    x = score_axis(board, (cell for _, cell in rows), left, left + 480)
    return _drawn("ranking", board, board.lead.label, left + 680, 24 * len(rows) + 56, rows=rows, x=x)


def cost_figure(board: Board, table: Table) -> Markup:
    points = [(row[0], row[1].value, row[3]) for row in table.rows if row[3].value is not None]
    return _drawn(
        "cost",
        board,
        table.title,
        640 + _width(name.plain for name, _, _ in points),
        max(340, 18 * len(points) + 30),
        points=points,
        x=Axis.over((spent for _, spent, _ in points), 60, 540),
        y=score_axis(board, (score for _, _, score in points), 290, 20),
        spent=table.columns[1],
    )


def heat_figure(board: Board, table: Table) -> Markup:
    edges = [0.0]
    for number, column in enumerate(table.columns):
        texts = (text for row in table.rows for text in (row[number].text, row[number].detail, row[number].flag))
        edges.append(edges[-1] + _width([column, *texts]))
    return _drawn("heat", board, table.title, edges[-1], 46 * len(table.rows) + 30, table=table, edges=edges)


def _width(texts: Iterable[str]) -> int:
    return round(_LETTER * max(map(len, texts), default=0)) + 24


def _drawn(kind: str, board: Board, title: str, width: float, height: float, **values: object) -> Markup:
    width = max(width, 480, _width([title]))
    floor, ceiling = board.bounds(board.lead)
    svg = TEMPLATES.get_template(f"{kind}.svg").render(
        title=title,
        caption=wrap(board.caption, int(width / _LETTER)),
        width=width,
        height=height,
        measure=board.lead.label,
        bounds=[(name, value) for name, value in (("floor", floor), ("ceiling", ceiling)) if value is not None],
        **values,
    )
    return Markup(_NOT_XML.sub("\ufffd", svg))
