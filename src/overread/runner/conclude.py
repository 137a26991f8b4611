"""Turning a run's episodes into `results.json`, `scores.jsonl` and `cases.csv`."""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack

from overread.agents.models import open_model
from overread.agents.secrets import Secrets
from overread.core.model import Model, ModelSettings, Pace
from overread.core.results import ControlValues, EpisodeCounts, Results, TaskResults
from overread.core.suite import Played
from overread.errors import InputError
from overread.runner.aggregate import summarise
from overread.runner.batches import BatchScores, MapBatches, again, in_process, whole_run
from overread.runner.case_table import case_table
from overread.runner.folder import CASES, RESULTS, SCORES, RunFolder
from overread.runner.plan import Plan
from overread.runner.scoring import Scored
from overread.runner.settings import RunRecord
from overread.runner.sheets import Sheets
from overread.runner.verdicts import Verdicts

log = logging.getLogger(__name__)

CONTROL_AGENTS = ("oracle", "blind", "baseline")


async def conclude(
    plan: Plan,
    folder: RunFolder,
    record: RunRecord,
    pace: Pace,
    judge: Model | None,
    map_batches: MapBatches | None = None,
) -> Results:
    """Score every episode and write the results. Without `judge`, the recorded one is opened if it is needed."""
    map_batches = map_batches or in_process(plan, folder, record.judge, at_once=pace.concurrency)
    sheets, verdicts = Sheets(plan), Verdicts(folder, record.judge)

    def take(scores: BatchScores) -> None:
        sheets.take(scores)
        verdicts.open_questions.update(scores.open_questions)

    await map_batches(whole_run(plan), take)
    if record.judge and verdicts.open_questions:
        await _consult(verdicts, judge, record.judge, pace)
        await map_batches(again(list(sheets.waiting), verdicts.failed), take)
    sheets.settle()
    rows = sheets.rows
    notes = [plan.controls.blind_note, *plan.suite.notes(list(plan.items.values())), *_control_notes(sheets)]
    results = _results(plan, folder, record, rows, sheets.controls, notes)
    folder.write(SCORES, (row.model_dump_json(exclude_defaults=True) + "\n" for row in rows))
    folder.write(CASES, case_table(plan, folder, rows, results))
    folder.write(RESULTS, results)
    return results


def unscored(plan: Plan, folder: RunFolder, record: RunRecord) -> Results:
    """All that can be said of a run on a benchmark's public half."""
    manifest, planned = plan.benchmark.manifest, len(plan.slots)
    errored = sum(bool(folder.episode(slot).fault) for slot in plan.slots)
    note = "Not scored: only the public half is here. Send its owner the file that `overread bundle` makes of this run."
    results = Results(
        benchmark=manifest.name,
        benchmark_hash=manifest.digest,
        suite=manifest.suite,
        agent=record.settings.agent,
        synthetic=manifest.provenance.synthetic,
        options=record.settings.options,
        episodes=EpisodeCounts(planned=planned, finished=planned - errored, errored=errored),
        metrics={},
        controls=ControlValues(oracle={}, blind={}),
        tasks={},
        failures={},
        usage=folder.usage("agent"),
        notes=(note, *_scope_notes(plan, record)),
    )
    folder.write(RESULTS, results)
    return results


async def _consult(verdicts: Verdicts, judge: Model | None, settings: ModelSettings, pace: Pace) -> None:
    try:
        async with AsyncExitStack() as stack:
            model = judge or await stack.enter_async_context(open_model(settings, pace))
            await verdicts.ask(model, at_once=pace.concurrency)
    except InputError as error:
        # The episodes are paid for, so their other metrics are still written.
        log.warning("Judged metrics stay unscored: %s", Secrets(settings).mask(str(error)))


def _control_notes(sheets: Sheets) -> list[str]:
    if fault := sheets.control_fault:
        log.warning("A control could not be played (%s): %s", fault.reason, fault.detail)
    note = f"The floor or ceiling is incomplete: a control could not be scored on {len(sheets.left_out)} of the cases."
    return [note] if sheets.left_out else []


def _results(
    plan: Plan,
    folder: RunFolder,
    record: RunRecord,
    rows: Sequence[Scored],
    controls: Sequence[Mapping[str, Sequence[Scored]]],
    notes: Sequence[str],
) -> Results:
    def summary(scores: Sequence[Scored], tasks: Collection[str]) -> TaskResults:
        oracle, *blind = ([row for task in tasks for row in control[task]] for control in controls)
        return summarise(
            plan.suite.metrics,
            scores,
            oracle=oracle,
            blind=blind,
            group_of=lambda case: str(plan.items[case].reference.group),
        )

    by_task: dict[str, list[Scored]] = {task: [] for control in controls for task in control}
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
        episodes=EpisodeCounts(planned=len(plan.slots), finished=len(plan.slots) - errored, errored=errored),
        metrics=overall.metrics,
        controls=overall.controls,
        tasks={task: summary(by_task[task], [task]) if len(by_task) > 1 else overall for task in sorted(by_task)},
        failures=dict(Counter(row.score.failure for row in rows if row.score.failure).most_common()),
        truncated=len({row.episode for row in rows if row.truncated}),
        unscored=dict(Counter(reason for row in rows if (reason := row.reason)).most_common()),
        usage=folder.usage("agent"),
        judge_usage=folder.usage("judge"),
        submission=record.submission,
        analyses=plan.suite.analyses(_played(plan, folder, rows), plan.benchmark.files, folder.artefacts),
        notes=(*notes, *_scope_notes(plan, record)),
    )


def _played(plan: Plan, folder: RunFolder, rows: Sequence[Scored]) -> Iterator[Played]:
    scores = defaultdict(list)
    for row in rows:
        if not row.fault:
            scores[row.episode].append(row.score)
    for slot in sorted(plan.slots, key=lambda slot: (slot.assignment.id, slot.repeat)):
        if slot.id in scores:
            yield Played(folder.episode(slot), plan.items_of(slot), scores[slot.id])


def _scope_notes(plan: Plan, record: RunRecord) -> list[str]:
    total = plan.benchmark.manifest.cases
    notes = [f"Only {len(plan.items)} of the benchmark's {total} cases were run."] if len(plan.items) < total else []
    if record.settings.repeats > 1:
        notes.append(f"Each case was played {record.settings.repeats} times, and every play counts in n.")
    return [*(record.outside.notes if record.outside else ()), *notes]
