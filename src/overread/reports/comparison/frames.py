"""Runs as flat records, which `pandas.DataFrame` and its like take as they are."""

from collections.abc import Iterator
from typing import Any

from overread.core.results import TaskResults
from overread.reports.stored import StoredRun
from overread.runner.aggregate import case_value


def case_records(run: StoredRun, label: str) -> Iterator[dict[str, Any]]:
    """One per case and episode. An episode's usage stands on its first case alone, so that columns can be summed."""
    plan, charged = run.plan, set()
    slots = {slot.id: slot for slot in plan.slots}
    means = [m for m in plan.suite.metrics if any(case_value(m, row.score) is not None for row in run.rows)]
    subgroups = sorted({name for item in plan.items.values() for name in item.reference.subgroups})
    for row in run.rows:
        score, slot, reference = row.score, slots[row.episode], plan.items[row.score.case].reference
        spent: list[float | None] = [None] * 5
        if slot.id not in charged:
            charged.add(slot.id)
            episode = run.folder.episode(slot)
            usage = episode.usage
            spent = [episode.turns, episode.seconds, usage.input_tokens, usage.output_tokens, usage.cost]
        yield {
            **_about(run, label),
            "id": score.case,
            "source_id": reference.source_id,
            "group": reference.group,
            "task_name": reference.task,
            "repeat": row.repeat,
            "part": slot.assignment.part or None,
            "passed": None if row.fault else score.passed,
            **{metric.key: case_value(metric, score) for metric in means},
            "answer": score.answer,
            "expected": score.expected,
            "failure": score.failure,
            "unscored": row.reason,
            **{f"subgroup_{name}": reference.subgroups.get(name) for name in subgroups},
            **dict(zip(("turns", "seconds", "input_tokens", "output_tokens", "cost"), spent, strict=True)),
        }


def summary_records(run: StoredRun, label: str) -> Iterator[dict[str, Any]]:
    """One per task and metric. The whole benchmark's come first, with no task name."""
    results = run.results
    whole = TaskResults(metrics=results.metrics, controls=results.controls)
    for name, task in [(None, whole), *results.tasks.items()]:
        for key, estimate in task.metrics.items():
            controls = {"blind": task.controls.blind.get(key), "oracle": task.controls.oracle.get(key)}
            yield {**_about(run, label), "task_name": name, "metric": key, **estimate.model_dump(), **controls}


def _about(run: StoredRun, label: str) -> dict[str, Any]:
    results = run.results
    return {"run": label, **results.model_dump(include={"agent", "benchmark", "control", "synthetic"})}
