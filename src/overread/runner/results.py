"""What is kept of a run's scores and its controls' while the batches come in."""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack
from functools import lru_cache

from overread.agents.endpoints import Secrets
from overread.agents.models import open_model
from overread.core.contract import Played
from overread.core.episode import Fault
from overread.core.model import Model, ModelSettings, Pace
from overread.core.results import ControlValues, EpisodeCounts, Results, TaskResults
from overread.core.submission import answer_text
from overread.errors import InputError
from overread.runner.aggregation import case_value, summarise
from overread.runner.folder import CASES, RESULTS, SCORES, RunFolder, RunRecord
from overread.runner.plan import Plan
from overread.runner.scoring import (
    ORACLE,
    RUN,
    BatchScores,
    Entry,
    MapBatches,
    ScoreRow,
    Sharing,
    VerdictCache,
    batches_of,
    in_process,
    run_batches,
)
from overread.tables import csv_lines


class ScoreCollector:
    """The run's rows are kept whole. Of a control's, only what a metric reads is kept, by task and in no order."""

    def __init__(self, plan: Plan) -> None:
        self.waiting: dict[Entry, Sequence[ScoreRow]] = {}
        self.controls: list[dict[str, list[ScoreRow]]] = [
            defaultdict(list) for _ in range(1 + len(plan.controls.blind))
        ]
        # The cases on which a control could not be scored.
        self.left_out: set[str] = set()
        self._plan = plan
        self._run: list[Sequence[ScoreRow]] = [()] * len(plan.episodes)
        self._fault: tuple[Entry, Fault] | None = None
        self._sharing = Sharing()

    @property
    def rows(self) -> list[ScoreRow]:
        """The run's, in the order of the plan."""
        return [row for rows in self._run for row in rows]

    @property
    def control_fault(self) -> Fault | None:
        return self._fault[1] if self._fault else None

    def take(self, scores: BatchScores) -> None:
        """Rows that a verdict may still change wait, until they are scored again or settled."""
        for entry, rows in scores.rows.items():
            if scores.open_questions and any(row.reason and not row.fault for row in rows):
                self.waiting[entry] = tuple(map(self._sharing.row, rows))
            else:
                self.waiting.pop(entry, None)
                self._keep(entry, rows)

    def settle(self) -> None:
        while self.waiting:
            self._keep(*self.waiting.popitem())

    def _keep(self, entry: Entry, rows: Sequence[ScoreRow]) -> None:
        position, sheet = entry
        if sheet == RUN:
            self._run[position] = tuple(map(self._sharing.row, rows))
            return
        for row in rows:
            if row.reason:
                self.left_out.add(row.score.case)
            if row.fault and (self._fault is None or entry < self._fault[0]):
                self._fault = entry, row.fault
            task = self._plan.items[row.score.case].reference.task
            self.controls[sheet - ORACLE][task].append(self._sharing.figures(row))


log = logging.getLogger(__name__)

CONTROL_AGENTS = ("oracle", "blind", "baseline")


async def score_run(
    plan: Plan,
    folder: RunFolder,
    record: RunRecord,
    pace: Pace,
    judge: Model | None,
    map_batches: MapBatches | None = None,
) -> Results:
    """Score every episode and write the results. Without `judge`, the recorded one is opened if it is needed."""
    map_batches = map_batches or in_process(plan, folder, record.judge, at_once=pace.concurrency)
    sheets, verdicts = ScoreCollector(plan), VerdictCache(folder, record.judge)

    def take(scores: BatchScores) -> None:
        sheets.take(scores)
        verdicts.open_questions.update(scores.open_questions)

    await map_batches(run_batches(plan), take)
    if record.judge and verdicts.open_questions:
        await _ask_judge(verdicts, judge, record.judge, pace)
        await map_batches(batches_of(list(sheets.waiting), verdicts.failed), take)
    sheets.settle()
    rows = sheets.rows
    notes = [
        plan.controls.blind_note,
        *plan.suite.reporting().notes(list(plan.items.values())),
        *_control_notes(sheets),
    ]
    results = _results(plan, folder, record, rows, sheets.controls, notes)
    folder.write(SCORES, (row.model_dump_json(exclude_defaults=True) + "\n" for row in rows))
    folder.write(CASES, _case_table(plan, folder, rows, results))
    folder.write(RESULTS, results)
    return results


def write_unscored_results(plan: Plan, folder: RunFolder, record: RunRecord) -> Results:
    """All that can be said of a run on a benchmark's public half."""
    manifest, total = plan.benchmark.manifest, len(plan.episodes)
    errored = sum(bool(folder.episode(planned).fault) for planned in plan.episodes)
    note = "Not scored: only the public half is here. Send its owner the file that `overread bundle` makes of this run."
    results = Results(
        benchmark=manifest.name,
        benchmark_hash=manifest.digest,
        suite=manifest.suite,
        agent=record.settings.agent,
        synthetic=manifest.provenance.synthetic,
        options=record.settings.options,
        episodes=EpisodeCounts(planned=total, finished=total - errored, errored=errored),
        metrics={},
        controls=ControlValues(oracle={}, blind={}),
        tasks={},
        failures={},
        usage=folder.usage("agent"),
        notes=(note, *_scope_notes(plan, record)),
    )
    folder.write(RESULTS, results)
    return results


async def _ask_judge(verdicts: VerdictCache, judge: Model | None, settings: ModelSettings, pace: Pace) -> None:
    try:
        async with AsyncExitStack() as stack:
            model = judge or await stack.enter_async_context(open_model(settings, pace))
            await verdicts.ask(model, at_once=pace.concurrency)
    except InputError as error:
        # The episodes are paid for, so their other metrics are still written.
        log.warning("Judged metrics stay unscored: %s", Secrets(settings).mask(str(error)))


def _control_notes(sheets: ScoreCollector) -> list[str]:
    if fault := sheets.control_fault:
        log.warning("A control could not be played (%s): %s", fault.reason, fault.detail)
    note = f"The floor or ceiling is incomplete: a control could not be scored on {len(sheets.left_out)} of the cases."
    return [note] if sheets.left_out else []


def _results(
    plan: Plan,
    folder: RunFolder,
    record: RunRecord,
    rows: Sequence[ScoreRow],
    controls: Sequence[Mapping[str, Sequence[ScoreRow]]],
    notes: Sequence[str],
) -> Results:
    def summary(scores: Sequence[ScoreRow], tasks: Collection[str]) -> TaskResults:
        oracle, *blind = ([row for task in tasks for row in control[task]] for control in controls)
        return summarise(
            plan.suite.metrics,
            scores,
            oracle=oracle,
            blind=blind,
            group_of=lambda case: str(plan.items[case].reference.group),
        )

    by_task: dict[str, list[ScoreRow]] = {task: [] for control in controls for task in control}
    for row in rows:
        by_task.setdefault(plan.items[row.score.case].reference.task, []).append(row)
    overall, manifest = summary(rows, by_task), plan.benchmark.manifest
    errored = len({row.episode for row in rows if row.fault})
    return Results(
        benchmark=manifest.name,
        benchmark_hash=manifest.digest,
        suite=manifest.suite,
        agent=record.settings.agent,
        control=record.settings.agent in CONTROL_AGENTS,
        synthetic=manifest.provenance.synthetic,
        judge=record.judge.name if record.judge else None,
        options=record.settings.options,
        episodes=EpisodeCounts(planned=len(plan.episodes), finished=len(plan.episodes) - errored, errored=errored),
        metrics=overall.metrics,
        controls=overall.controls,
        tasks={task: summary(by_task[task], [task]) if len(by_task) > 1 else overall for task in sorted(by_task)},
        failures=dict(Counter(row.score.failure for row in rows if row.score.failure).most_common()),
        truncated=len({row.episode for row in rows if row.truncated}),
        unscored=dict(Counter(reason for row in rows if (reason := row.reason)).most_common()),
        usage=folder.usage("agent"),
        judge_usage=folder.usage("judge"),
        submission=record.submission,
        analyses=plan.suite.reporting().analyses(_played(plan, folder, rows), plan.benchmark.files, folder.artefacts),
        notes=(*notes, *_scope_notes(plan, record)),
    )


def _played(plan: Plan, folder: RunFolder, rows: Sequence[ScoreRow]) -> Iterator[Played]:
    scores = defaultdict(list)
    for row in rows:
        if not row.fault:
            scores[row.episode].append(row.score)
    for planned in sorted(plan.episodes, key=lambda planned: (planned.assignment.id, planned.repeat)):
        if planned.id in scores:
            yield Played(folder.episode(planned), plan.items_of(planned), scores[planned.id])


def _scope_notes(plan: Plan, record: RunRecord) -> list[str]:
    total = plan.benchmark.manifest.cases
    notes = [f"Only {len(plan.items)} of the benchmark's {total} cases were run."] if len(plan.items) < total else []
    if record.settings.repeats > 1:
        notes.append(f"Each case was played {record.settings.repeats} times, and every play counts in n.")
    return [*(record.outside.notes if record.outside else ()), *notes]


# Excel cuts a cell at 32,767 characters and spills the rest into new rows. The episode has the whole reply.
_MOST_CHARACTERS = 30_000


def _case_table(plan: Plan, folder: RunFolder, rows: Sequence[ScoreRow], results: Results) -> Iterator[str]:
    means = [
        metric
        for metric in plan.suite.metrics
        if metric.key in results.metrics and any(case_value(metric, row.score) is not None for row in rows)
    ]
    by_id = {planned.id: planned for planned in plan.episodes}
    # A metric may be called "task", so the case's task is "task_name".
    columns = ["id", "source_id", "group", "task_name", "repeat", *(metric.key for metric in means)]
    columns += ["answer", "expected", "rule", "failure", "truncated", "unscored", "detail", "reply"]
    columns += ["turns", "seconds", "input_tokens", "output_tokens", "cost"]

    episode_of = lru_cache(maxsize=1)(lambda name: folder.episode(by_id[name]))

    def lines() -> Iterator[list[object]]:
        for row in rows:
            score, episode = row.score, episode_of(row.episode)
            reference, usage = plan.items[score.case].reference, episode.usage
            reply = answer_text(episode.submission) or (episode.replies[-1].text if episode.replies else "")
            failed = "; ".join(f"{check.name}: {check.detail}" for check in score.checks if not check.passed)
            cells = [score.case, reference.source_id, reference.group, reference.task, row.repeat]
            cells += [case_value(metric, score) for metric in means]
            cells += [score.answer, score.expected, score.rule, score.failure, int(row.truncated), row.reason]
            cells += [row.fault.detail if row.fault else episode.detail or failed, reply]
            cells += [episode.turns, episode.seconds, usage.input_tokens, usage.output_tokens, usage.cost]
            yield [cell[:_MOST_CHARACTERS] if isinstance(cell, str) else cell for cell in cells]

    return csv_lines(columns, lines())
