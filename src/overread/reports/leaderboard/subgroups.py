"""Scores by one of the source's other columns, such as scanner or age."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from overread.core.score import Metric
from overread.core.suite import AnyItem
from overread.errors import InputError
from overread.reports.leaderboard.boards import Board
from overread.reports.leaderboard.breakdowns import upright
from overread.reports.leaderboard.table import Cell, Table, count_cell, estimate_cell, number_cell
from overread.reports.stored import StoredRun
from overread.runner.aggregate import summarise
from overread.runner.scoring import Scored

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


def subgroup_table(board: Board, column: str) -> Table | None:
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
    rows.append([Cell("Cases"), *(count_cell(sizes[label]) for label in labels)])
    note = f"A score from fewer than {_FEW_PATIENTS} patients is flagged. Groups can differ in how hard they are. "
    note += "The floor is not computed for each group: add a run of --agent blind to see the blind control in each."
    groups = _split(board.entries[0].run.rows, label_of).values()
    commonest = [_commonest(board, metric, members) for members in groups]
    if any(share is not None for share in commonest):
        rows.append([Cell("Commonest class"), *map(number_cell, commonest)])
        note += " Commonest class is the share that each task's most frequent answer gets right, in a group of choices."
    table = Table(f"by-{column}", f"{metric.label} by {column}", note, ["System", *labels], rows)
    return upright(table, column)


def _split(rows: Sequence[Scored], label_of: Mapping[str, str]) -> dict[str, list[Scored]]:
    groups: dict[str, list[Scored]] = {label: [] for label in label_of.values()}
    for row in rows:
        groups[label_of[row.score.case]].append(row)
    return groups


def _commonest(board: Board, metric: Metric, rows: Sequence[Scored]) -> float | None:
    """None if the group's score also counts other kinds of case, since the two could not be compared."""
    plan = board.entries[0].run.plan
    by_task: dict[str, Counter[str]] = defaultdict(Counter)
    for row in rows:
        item = plan.items[row.score.case]
        if classes := plan.suite.classes(item, row.score):
            by_task[item.reference.task][classes[0]] += 1
        elif metric.key in row.score.values:
            return None
    total = sum(counts.total() for counts in by_task.values())
    return sum(max(counts.values()) for counts in by_task.values()) / total if total else None
