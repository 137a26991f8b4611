"""The analyses that are curves, with all of a board's runs on the same axes."""

from collections.abc import Sequence
from dataclasses import dataclass

from overread.core.results import CurveAxes
from overread.core.score import Metric
from overread.reports.leaderboard.boards import Board
from overread.reports.leaderboard.table import FLOOR, ReportCell, ReportTable, estimate_cell, number_cell
from overread.reports.wording import figure


@dataclass(frozen=True)
class CurveLine:
    """One run's curve. `value` words its score on the metric that sums the curve up."""

    name: str
    value: str
    points: Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Curves:
    """One analysis of every run that has it. `table` has a row for each run and point."""

    axes: CurveAxes
    lines: Sequence[CurveLine]
    table: ReportTable
    metric: Metric | None
    floor: float | None

    @property
    def floor_text(self) -> str:
        if self.metric is None or self.floor is None:
            return ""
        return f"{FLOOR}: {self.metric.label} {figure(self.floor, self.metric.unit)}"


def curves_of(board: Board) -> list[Curves]:
    tables = (pair for entry in board.entries for pair in entry.run.results.analyses.items())
    axes = {key: table.curve for key, table in tables if table.curve and table.points}
    return [_curves(board, key, own) for key, own in axes.items()]


def _curves(board: Board, key: str, axes: CurveAxes) -> Curves:
    metric = next((metric for metric in board.metrics if metric.key == axes.metric), None)
    drawn = [(entry, own) for entry in board.entries if (own := entry.run.results.analyses.get(key)) and own.points]
    lines = []
    for entry, analysis in drawn:
        value = f"{metric.label} {estimate_cell(entry.run.results.metrics.get(metric.key), '').plain}" if metric else ""
        lines.append(CurveLine(entry.heading.plain, value, analysis.points))
    rows = [[ReportCell(line.name), *map(number_cell, point)] for line in lines for point in line.points]
    first = drawn[0][1]
    table = ReportTable(key, first.title, first.description, ["System", axes.x, axes.y], rows)
    return Curves(axes, lines, table, metric, board.bounds(metric)[0] if metric else None)
