"""Checks of the ceiling and the floor. The controls play through the real environment, with no judge or model."""

import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from overread.core.audit import Finding, found
from overread.core.score import Metric, Score
from overread.reports.audit.benchmark import NotCheckedError
from overread.reports.wording import figure
from overread.runner.aggregation import floor_of, grouped, value_of
from overread.runner.concurrency import run_to_end
from overread.runner.folder import RunFolder
from overread.runner.plan import Plan
from overread.runner.scoring import RUN, Batch, Entry, ScoreRow, in_process, run_batches

# A floor fitted on fewer cases says more about the fitting than about the task.
_FEWEST_CASES = 20
_HIGH_FLOOR = 0.8
_THREADS = 4


class ControlChecks:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    @cached_property
    def _rows(self) -> list[list[ScoreRow]]:
        """The oracle's rows, and then each blind policy's."""
        plan, scored = self._plan, dict[Entry, Sequence[ScoreRow]]()
        batches = (Batch([(n, agent) for n, agent in batch.entries if agent != RUN]) for batch in run_batches(plan))
        with TemporaryDirectory(prefix="overread-audit-") as scratch:
            map_batches = in_process(plan, RunFolder(Path(scratch)), None, at_once=_THREADS)
            run_to_end(map_batches(batches, lambda batch: scored.update(batch.rows)), threads=_THREADS)
        by_agent = grouped(sorted(scored), lambda entry: entry[1]).values()
        return [[row for entry in entries for row in scored[entry]] for entries in by_agent]

    @cached_property
    def _scores(self) -> list[list[Score]]:
        return [[row.score for row in rows] for rows in self._rows]

    def oracle(self) -> list[Finding]:
        rows, scores = self._rows[0], self._scores[0]
        failed = {self._name(row.score): row.fault.detail if row.fault else row.reason for row in rows if row.reason}
        short: dict[str, str] = {}
        for metric in self._plan.suite.metrics:
            if _falls_short(metric, scores):
                # A pooled metric can fall short although no case does alone.
                alone = {self._name(score): [score] for score in scores if _falls_short(metric, [score])}
                for name, own in (alone or {"all cases": scores}).items():
                    short.setdefault(name, f"{metric.key} {figure(value_of(metric, own), metric.unit)}")
        fix = "Correct these references or leave the cases out."
        return [
            finding
            for cases, message in (
                (failed, "Cases cannot be played or scored, even with their own reference as the answer."),
                (short, "The reference itself does not earn the best value on these cases, so no agent can."),
            )
            for finding in found("oracle", "error", [f"{name}: {why}" for name, why in cases.items()], message, fix)
        ]

    def blind(self) -> list[Finding]:
        oracle, *blind = self._scores
        floors = {m.key: (m, f) for m in self._plan.suite.metrics if (f := floor_of(m, oracle, blind)) is not None}
        if not floors:
            raise NotCheckedError("no blind policy could be scored")
        # The first metric that is a fraction and has a value per case stands for the task.
        fractions = (metric for metric, _ in floors.values() if metric.unit is None and metric.higher_is_better)
        headline = next((metric for metric in fractions if not metric.per_episode), None)
        tasks = self._by_task(headline) if headline else []
        high = [text for text, floor, cases in tasks if floor >= _HIGH_FLOOR and cases >= _FEWEST_CASES]
        earned = ", ".join(f"{key} {figure(floor, metric.unit)}" for key, (metric, floor) in floors.items())
        overall = Finding(
            check="blind",
            severity="info",
            count=len(self._plan.items),
            message=f"The best blind control, fitted on these references, earns: {earned}.",
            examples=tuple(text for text, _, _ in tasks[:5] if len(tasks) > 1),
            fix="Read every score against this floor, not against zero.",
        )
        message = f"On these tasks a blind control earns {_HIGH_FLOOR:.0%} or more of the best value."
        fix = "Balance the answers, add harder cases, or report the tasks apart."
        return [overall, *found("blind", "warning", high, message, fix)]

    def _by_task(self, metric: Metric) -> list[tuple[str, float, int]]:
        """Each task in words, with its floor and its number of cases. The highest floor comes first."""
        oracle, *blind = (
            grouped(scores, lambda score: self._plan.items[score.case].reference.task) for scores in self._scores
        )
        tasks = []
        for task, scores in oracle.items():
            if (floor := floor_of(metric, scores, [policy[task] for policy in blind])) is not None:
                cases = len({score.case for score in scores})
                tasks.append((f"{task}: {metric.key} {figure(floor)} on {cases:,} cases", floor / metric.best, cases))
        return sorted(tasks, key=lambda task: -task[1])

    def _name(self, score: Score) -> str:
        return str(self._plan.items[score.case].reference.source_id)


def _falls_short(metric: Metric, scores: Sequence[Score]) -> bool:
    value = value_of(metric, scores)
    if value is None or math.isclose(value, metric.best, abs_tol=1e-9):
        return False
    return (value < metric.best) == metric.higher_is_better
