"""A board by metric, task, stage, kind of failure and cost."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from overread.core.contract import AnyItem
from overread.core.results import Estimate
from overread.core.score import Metric, index_of
from overread.errors import InputError
from overread.metrics.inference import clustered_share
from overread.reports.cases import outcome_of
from overread.reports.leaderboard.boards import CEILING, FLOOR, Board, BoardEntry
from overread.reports.leaderboard.table import ReportCell, ReportTable, count_cell, estimate_cell, number_cell
from overread.reports.stored import StoredRun
from overread.runner.aggregation import summarise
from overread.runner.scoring import ScoreRow

_MOST_COLUMNS = 8
_SHADING = "Shading runs from the floor (none) to the ceiling (strongest), and is left out where the two meet."


def metric_map(board: Board) -> ReportTable | None:
    metrics = [metric for metric in board.metrics if metric.key not in board.suite.reporting().stage_metrics]
    if len(metrics) < 2:
        return None
    table = _heat_map(board, [(metric.label, metric, None) for metric in metrics], "Measure")
    return replace(table, name="measures", title="All measures", note=_SHADING)


def task_map(board: Board) -> ReportTable | None:
    tasks = list(board.entries[0].run.results.tasks)
    if len(tasks) < 2:
        return None
    table = _heat_map(board, [(task, board.lead, task) for task in tasks], "Task")
    return replace(table, name="tasks", title=f"{board.lead.label} by task", note=_SHADING)


def stage_map(board: Board) -> ReportTable | None:
    stages = [metric for metric in board.metrics if metric.key in board.suite.reporting().stage_metrics]
    if not stages:
        return None
    # Routine alone can earn a whole stage, which leaves no room between floor and ceiling to scale by.
    table = _heat_map(board, [(stage.label, stage, None) for stage in stages], "Stage", from_zero=True)
    return replace(table, name="stages", title="By stage", note="Shading runs from 0 (none) to the best score.")


def _heat_map(
    board: Board, parts: Sequence[tuple[str, Metric, str | None]], corner: str, *, from_zero: bool = False
) -> ReportTable:
    lines: list[list[ReportCell]] = [
        [ReportCell(CEILING), *(entry.heading for entry in board.entries), ReportCell(FLOOR)]
    ]
    for _, metric, task in parts:
        floor, ceiling = board.bounds(metric, task)
        scale = (0.0, metric.best) if from_zero else (floor, ceiling)
        cells = [_shaded(_score(entry, metric, task), metric, *scale) for entry in board.entries]
        lines.append([number_cell(ceiling, metric.unit), *cells, number_cell(floor, metric.unit)])
    table = ReportTable("", "", "", ["System", *(label for label, _, _ in parts)], list(zip(*lines, strict=True)))
    return _narrowed(table, corner)


def _narrowed(table: ReportTable, corner: str) -> ReportTable:
    """Turned, if it is too wide and that makes it narrower."""
    return table.turned(corner) if len(table.columns) - 1 > max(_MOST_COLUMNS, len(table.rows)) else table


def _score(entry: BoardEntry, metric: Metric, task: str | None) -> ReportCell:
    results = entry.run.results
    if task is None:
        return estimate_cell(results.metrics.get(metric.key), entry.link())
    return estimate_cell(results.tasks[task].metrics.get(metric.key), entry.link({"task": task}))


def _shaded(cell: ReportCell, metric: Metric, floor: float | None, ceiling: float | None) -> ReportCell:
    if cell.value is None or floor is None or ceiling is None:
        return cell
    sign = 1 if metric.higher_is_better else -1
    gain, room = sign * (cell.value - floor), sign * (ceiling - floor)
    flag = "; ".join(filter(None, [cell.flag, "below floor" if gain < 0 else ""]))
    return replace(cell, flag=flag, shade=min(max(gain / room, 0.0), 1.0) if room > 0 else None)


def failure_table(board: Board) -> ReportTable:
    counts = [Counter(map(outcome_of, entry.run.rows)) for entry in board.entries]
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
    return _narrowed(ReportTable("failures", "What went wrong", note, ["System", *columns], rows), "Outcome")


def cost_table(board: Board) -> ReportTable | None:
    """Money if every run that used tokens has a price, else tokens. Its second column is the figure's x axis."""
    users = [entry for entry in board.entries if entry.run.results.usage.tokens]
    if not users:
        return None
    priced = all(entry.run.results.usage.cost is not None for entry in users)
    rows = []
    for entry in users:
        usage, plays = entry.run.results.usage, len(entry.run.plan.items) * entry.run.record.settings.repeats
        tokens = ReportCell(f"{usage.tokens / plays:,.0f}", value=usage.tokens / plays, link=entry.link(), numeric=True)
        each = None if usage.cost is None else usage.cost / plays
        money = ReportCell("–" if each is None else f"{each:.3g}", value=each, link=entry.link(), numeric=True)
        score = estimate_cell(board.estimate(entry), entry.link())
        rows.append([entry.heading, *((money, tokens) if priced else (tokens, money)), score])
    spent = ["Cost per case", "Tokens per case"] if priced else ["Tokens per case", "Cost per case"]
    note = "All attempts count, and the judge does not. Cost is in the currency of each run's price."
    note += " Runs without a count of tokens are left out." if len(users) < len(board.entries) else ""
    title = f"{'Cost' if priced else 'Tokens'} against score"
    return ReportTable("cost", title, note, ["System", *spent, board.lead.label], rows)


_MISSING, _OTHERS = "(not recorded)", "(all others)"
_FEW_PATIENTS = 30
_MOST_NUMBERS = 10  # Up to here, numbers are grades or codes.
_MOST_GROUPS = 30
_BINS = 4


def require_columns(runs: Sequence[StoredRun], by: Sequence[str]) -> None:
    if not by:
        return
    present = {name for run in runs for item in run.plan.items.values() for name in item.reference.subgroups}
    for column in by:
        if _key(column) not in map(_key, present):
            listed = ", ".join(f'"{name}"' for name in sorted(present))
            fix = f"Choose among {listed}." if present else "Import from a table that has that column."
            raise InputError(f'--by: no benchmark here has a column "{column}"', fix=fix)


def subgroup_labels(items: Mapping[str, AnyItem], column: str) -> dict[str, str]:
    """Each case's subgroup, in the order in which subgroups are shown. Empty if no case has the column."""
    names = {name for item in items.values() for name in item.reference.subgroups if _key(name) == _key(column)}
    if not names:
        return {}
    name = column if column in names else min(names)
    cells = {case: item.reference.subgroups.get(name, "").strip() for case, item in items.items()}
    counts = Counter(filter(None, cells.values()))
    numbers = {text: number for text in counts if (number := _number(text)) is not None}
    labels = {text: text for text in sorted(counts, key=lambda text: (numbers.get(text, math.inf), text))}
    if len(set(numbers.values())) > _MOST_NUMBERS:
        # Words among the numbers, such as "unknown" or "90+", stay groups of their own.
        labels |= _binned(numbers, counts)
    sizes = Counter(labels[text] for text in counts.elements())
    if len(sizes) > _MOST_GROUPS:
        kept = {label for label, _ in sizes.most_common(_MOST_GROUPS - 1)}
        labels = {text: label if label in kept else _OTHERS for text, label in labels.items()}
    order = {label: place for place, label in enumerate(dict.fromkeys(labels.values()))}
    order |= {_OTHERS: len(order), _MISSING: len(order) + 1}
    return dict(sorted(((case, labels.get(text, _MISSING)) for case, text in cells.items()), key=lambda x: order[x[1]]))


def _key(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").split())


def _number(text: str) -> float | None:
    try:
        return number if math.isfinite(number := float(text)) else None
    except ValueError:
        return None


def _binned(numbers: Mapping[str, float], counts: Counter[str]) -> dict[str, str]:
    """Quarters of the cases, each named by its least and greatest value. Equal values stay together."""
    values = sorted(numbers[text] for text in counts.elements() if text in numbers)
    edges = sorted({values[len(values) * part // _BINS] for part in range(1, _BINS)})
    bins = defaultdict(list)
    for text in sorted(numbers, key=numbers.__getitem__):
        bins[bisect_right(edges, numbers[text])].append(text)
    return {text: " to ".join(dict.fromkeys([texts[0], texts[-1]])) for texts in bins.values() for text in texts}


def subgroup_table(board: Board, column: str) -> ReportTable | None:
    items = board.entries[0].run.plan.items
    label_of = subgroup_labels(items, column)
    metric = board.common(metric for metric in [board.lead, *board.metrics] if not metric.per_episode)
    if not label_of or metric is None:
        return None
    labels, rows = list(dict.fromkeys(label_of.values())), []
    for entry in board.entries:
        cells = [entry.heading]
        for label, members in _split(entry.run.rows, label_of).items():
            summary = summarise([metric], members, oracle=(), blind=(), group_of=lambda c: items[c].reference.group)
            estimate = summary.metrics.get(metric.key)
            cell = estimate_cell(estimate, entry.link({f"by.{column}": label}))
            scored = (row.score for row in members if metric.key in row.score.values.keys() - row.score.unscored.keys())
            patients = len({items[score.case].reference.group for score in scored})
            few = f"only {patients} patient{'s' * (patients > 1)}" if 0 < patients < _FEW_PATIENTS else ""
            cells.append(replace(cell, flag="; ".join(filter(None, [cell.flag, few]))))
        rows.append(cells)
    sizes = Counter(label_of.values())
    rows.append([ReportCell("Cases"), *(count_cell(sizes[label]) for label in labels)])
    note = f"A score from fewer than {_FEW_PATIENTS} patients is flagged. Groups can differ in how hard they are. "
    note += "The floor is not computed for each group: add a run of --agent blind to see the blind control in each."
    groups = _split(board.entries[0].run.rows, label_of).values()
    commonest = [_commonest(board, metric, members) for members in groups]
    if any(share is not None for share in commonest):
        rows.append([ReportCell("Commonest class"), *map(number_cell, commonest)])
        note += " Commonest class is the share that each task's most frequent answer gets right, in a group of choices."
    table = ReportTable(f"by-{column}", f"{metric.label} by {column}", note, ["System", *labels], rows)
    return _narrowed(table, column)


def _split(rows: Sequence[ScoreRow], label_of: Mapping[str, str]) -> dict[str, list[ScoreRow]]:
    groups: dict[str, list[ScoreRow]] = {label: [] for label in label_of.values()}
    for row in rows:
        groups[label_of[row.score.case]].append(row)
    return groups


def _commonest(board: Board, metric: Metric, rows: Sequence[ScoreRow]) -> float | None:
    """None if the group's score also counts other kinds of case, since the two could not be compared."""
    plan = board.entries[0].run.plan
    by_task: dict[str, Counter[str]] = defaultdict(Counter)
    for row in rows:
        item = plan.items[row.score.case]
        if classes := plan.suite.reporting().classes(item, row.score):
            by_task[item.reference.task][classes[0]] += 1
        elif metric.key in row.score.values:
            return None
    total = sum(counts.total() for counts in by_task.values())
    return sum(max(counts.values()) for counts in by_task.values()) / total if total else None


MOST_CLASSES = 20
CONFUSION_NOTE = (
    "Rows are the truth and columns the answer; shading is the share of the row. Sensitivity is the share of a "
    "class's cases that were called so. Specificity is the share of the other cases that were called something else. "
    "A missing or unreadable answer counts against both. Unscored cases are left out. Intervals are Wilson's at 95%, "
    "widened where a patient's cases go together."
)


@dataclass(frozen=True)
class Confusion:
    """A run's matrices, and the tasks that have too many distinct answers for one."""

    entry: BoardEntry
    tables: Sequence[ReportTable]
    left_out: Sequence[str]


def confusion_of(entry: BoardEntry) -> Confusion:
    plan = entry.run.plan
    by_task: dict[str, list[tuple[str, str, str]]] = defaultdict(list)
    for row in entry.run.rows:
        item = plan.items[row.score.case]
        if not row.fault and (classes := plan.suite.reporting().classes(item, row.score)):
            by_task[item.reference.task].append((*classes, item.reference.group))
    tables, left_out = [], []
    for task, cases in sorted(by_task.items()):
        labels = sorted({name for truth, said, _ in cases for name in (truth, said) if name})
        if len(labels) > MOST_CLASSES:
            left_out.append(task)
        else:
            tables.append(_matrix(entry, task, labels, cases))
    return Confusion(entry, tables, left_out)


def _matrix(entry: BoardEntry, task: str, labels: Sequence[str], cases: Sequence[tuple[str, str, str]]) -> ReportTable:
    counts = Counter((truth, said) for truth, said, _ in cases)
    position = {label: number for number, label in enumerate([*labels, ""])}
    truths, answers = (np.array([position[case[part]] for case in cases]) for part in (0, 1))
    patients, answered = index_of([case[2] for case in cases]), answers != position[""]
    rows = []
    for label in labels:
        true, called = truths == position[label], answers == position[label]
        cells = [
            count_cell(
                counts[label, said],
                entry.link({"task": task, "expected": label, "answer": said}),
                counts[label, said] / max(int(true.sum()), 1),
            )
            for said in position
        ]
        rates = (
            (clustered_share(called[true], patients[true]), "expected"),
            (clustered_share((answered & ~called)[~true], patients[~true]), "answer"),
        )
        for share, key in rates:
            value, low, high = share or (None, None, None)
            cell = estimate_cell(Estimate(value=value, low=low, high=high, n=0), entry.link({"task": task, key: label}))
            cells.append(cell)
        rows.append([ReportCell(label), *cells])
    columns = ["Truth", *(f"Said {label}" for label in labels), "No answer", "Sensitivity", "Specificity"]
    return ReportTable(
        f"confusion-run-{entry.number}-{task}", f"{entry.heading.plain}: {task}", CONFUSION_NOTE, columns, rows
    )
