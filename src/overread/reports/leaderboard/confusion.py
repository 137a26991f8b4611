"""Which classes a run mixes up, and each class's sensitivity and specificity."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from overread.core.results import Estimate
from overread.core.score import index_of
from overread.metrics.proportions import clustered_share
from overread.reports.leaderboard.boards import Entry
from overread.reports.leaderboard.table import Cell, Table, count_cell, estimate_cell

MOST_CLASSES = 20
NOTE = (
    "Rows are the truth and columns the answer; shading is the share of the row. Sensitivity is the share of a "
    "class's cases that were called so. Specificity is the share of the other cases that were called something else. "
    "A missing or unreadable answer counts against both. Unscored cases are left out. Intervals are Wilson's at 95%, "
    "widened where a patient's cases go together."
)


@dataclass(frozen=True)
class Confusion:
    """A run's matrices, and the tasks that have too many distinct answers for one."""

    entry: Entry
    tables: Sequence[Table]
    left_out: Sequence[str]


def confusion_of(entry: Entry) -> Confusion:
    plan = entry.run.plan
    by_task: dict[str, list[tuple[str, str, str]]] = defaultdict(list)
    for row in entry.run.rows:
        item = plan.items[row.score.case]
        if not row.fault and (classes := plan.suite.classes(item, row.score)):
            by_task[item.reference.task].append((*classes, item.reference.group))
    tables, left_out = [], []
    for task, cases in sorted(by_task.items()):
        labels = sorted({name for truth, said, _ in cases for name in (truth, said) if name})
        if len(labels) > MOST_CLASSES:
            left_out.append(task)
        else:
            tables.append(_matrix(entry, task, labels, cases))
    return Confusion(entry, tables, left_out)


def _matrix(entry: Entry, task: str, labels: Sequence[str], cases: Sequence[tuple[str, str, str]]) -> Table:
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
        rows.append([Cell(label), *cells])
    columns = ["Truth", *(f"Said {label}" for label in labels), "No answer", "Sensitivity", "Specificity"]
    return Table(f"confusion-run-{entry.number}-{task}", f"{entry.heading.plain}: {task}", NOTE, columns, rows)
