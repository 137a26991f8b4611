"""Generated annotation tables, and what the planner makes of them."""

import csv
import random

from overread.compiler import sources
from overread.compiler.planning.planner import plan

BROAD = "Test everything that these annotations support"


def write_table(folder, rows=60, **columns):
    """Each column is a list to draw from, or a function of the row so far."""
    chance, records = random.Random(0), []
    for number in range(rows):
        record = {"image_id": f"img{number:03}.png"}
        for name, source in columns.items():
            record[name] = source(record) if callable(source) else chance.choice(source)
        records.append(record)
    with (folder / "table.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, records[0])
        writer.writeheader()
        writer.writerows(records)
    return folder / "table.csv"


def planned(table, goal=BROAD, **options):
    annotations = sources.read(sources.discover(table, **options))
    return plan(annotations, goal, name="test"), annotations


def types_of(spec):
    return {task.evidence.answer_field: task.type for task in spec.tasks}


def rules_of(spec):
    return {rejection.field: rejection.rule for rejection in spec.rejected}
