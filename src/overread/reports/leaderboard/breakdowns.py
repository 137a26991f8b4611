"""A board by metric, task, stage, kind of failure and cost."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from overread.core.score import Metric
from overread.reports.cases import verdict_of
from overread.reports.leaderboard.boards import Board, Entry
from overread.reports.leaderboard.ranking import CEILING, FLOOR
from overread.reports.leaderboard.table import Cell, Table, count_cell, estimate_cell, number_cell

_MOST_COLUMNS = 8
_SHADING = "Shading runs from the floor (none) to the ceiling (strongest), and is left out where the two meet."


def metric_map(board: Board) -> Table | None:
    metrics = [metric for metric in board.metrics if metric.key not in board.suite.stage_metrics]
    if len(metrics) < 2:
        return None
    table = _heat_map(board, [(metric.label, metric, None) for metric in metrics], "Measure")
    return replace(table, name="measures", title="All measures", note=_SHADING)


def task_map(board: Board) -> Table | None:
    tasks = list(board.entries[0].run.results.tasks)
    if len(tasks) < 2:
        return None
    table = _heat_map(board, [(task, board.lead, task) for task in tasks], "Task")
    return replace(table, name="tasks", title=f"{board.lead.label} by task", note=_SHADING)


def stage_map(board: Board) -> Table | None:
    stages = [metric for metric in board.metrics if metric.key in board.suite.stage_metrics]
    if not stages:
        return None
    # Routine alone can earn a whole stage, which leaves no room between floor and ceiling to scale by.
    table = _heat_map(board, [(stage.label, stage, None) for stage in stages], "Stage", from_zero=True)
    return replace(table, name="stages", title="By stage", note="Shading runs from 0 (none) to the best score.")


def _heat_map(
    board: Board, parts: Sequence[tuple[str, Metric, str | None]], corner: str, *, from_zero: bool = False
) -> Table:
    lines: list[list[Cell]] = [[Cell(CEILING), *(entry.heading for entry in board.entries), Cell(FLOOR)]]
    for _, metric, task in parts:
        floor, ceiling = board.bounds(metric, task)
        scale = (0.0, metric.best) if from_zero else (floor, ceiling)
        cells = [_shaded(_score(entry, metric, task), metric, *scale) for entry in board.entries]
        lines.append([number_cell(ceiling, metric.unit), *cells, number_cell(floor, metric.unit)])
    table = Table("", "", "", ["System", *(label for label, _, _ in parts)], list(zip(*lines, strict=True)))
    return upright(table, corner)


def upright(table: Table, corner: str) -> Table:
    """Turned, if it is too wide and that makes it narrower."""
    return table.turned(corner) if len(table.columns) - 1 > max(_MOST_COLUMNS, len(table.rows)) else table


def _score(entry: Entry, metric: Metric, task: str | None) -> Cell:
    results = entry.run.results
    if task is None:
        return estimate_cell(results.metrics.get(metric.key), entry.link())
    return estimate_cell(results.tasks[task].metrics.get(metric.key), entry.link({"task": task}))


def _shaded(cell: Cell, metric: Metric, floor: float | None, ceiling: float | None) -> Cell:
    if cell.value is None or floor is None or ceiling is None:
        return cell
    sign = 1 if metric.higher_is_better else -1
    gain, room = sign * (cell.value - floor), sign * (ceiling - floor)
    flag = "; ".join(filter(None, [cell.flag, "below floor" if gain < 0 else ""]))
    return replace(cell, flag=flag, shade=min(max(gain / room, 0.0), 1.0) if room > 0 else None)


def failure_table(board: Board) -> Table:
    counts = [Counter(map(verdict_of, entry.run.rows)) for entry in board.entries]
    kinds = [kind for kind, _ in sum(counts, Counter[str]()).most_common()]
    kinds.sort(key=lambda kind: (kind != "correct", kind == "unscored"))
    rows = []
    for entry, count in zip(board.entries, counts, strict=True):
        shares = {kind: count[kind] / count.total() for kind in kinds}
        cells = [
            replace(count_cell(count[kind], entry.link({"verdict": kind}), share), detail=f"{share:.1%}")
            for kind, share in shares.items()
        ]
        rows.append([entry.heading, *cells])
    # A suite may have a more modest word for a pass.
    passed = next((row.score.verdict for row in board.entries[0].run.rows if row.score.verdict), "correct")
    columns = [(passed if kind == "correct" else kind).replace("_", " ").capitalize() for kind in kinds]
    note = "Each play of a case counts once. Unscored ones failed for a reason that is not the system's."
    return upright(Table("failures", "What went wrong", note, ["System", *columns], rows), "Outcome")


def cost_table(board: Board) -> Table | None:
    """Money if every run that used tokens has a price, else tokens. Its second column is the figure's x axis."""
    users = [entry for entry in board.entries if entry.run.results.usage.tokens]
    if not users:
        return None
    priced = all(entry.run.results.usage.cost is not None for entry in users)
    rows = []
    for entry in users:
        usage, plays = entry.run.results.usage, len(entry.run.plan.items) * entry.run.record.settings.repeats
        tokens = Cell(f"{usage.tokens / plays:,.0f}", value=usage.tokens / plays, link=entry.link(), numeric=True)
        each = None if usage.cost is None else usage.cost / plays
        money = Cell("–" if each is None else f"{each:.3g}", value=each, link=entry.link(), numeric=True)
        score = estimate_cell(board.estimate(entry), entry.link())
        rows.append([entry.heading, *((money, tokens) if priced else (tokens, money)), score])
    spent = ["Cost per case", "Tokens per case"] if priced else ["Tokens per case", "Cost per case"]
    note = "All attempts count, and the judge does not. Cost is in the currency of each run's price."
    note += " Runs without a count of tokens are left out." if len(users) < len(board.entries) else ""
    title = f"{'Cost' if priced else 'Tokens'} against score"
    return Table("cost", title, note, ["System", *spent, board.lead.label], rows)
