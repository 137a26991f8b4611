"""Scoring in batches, which depend on nothing but the plan and the run's folder and so can go to other processes."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from overread.core.judge import Question
from overread.core.model import ModelSettings
from overread.runner.concurrency import for_each
from overread.runner.folder import RunFolder
from overread.runner.plan import Plan
from overread.runner.scoring import Scored, score_control, score_episode
from overread.runner.verdicts import Verdicts

# Whose scores a sheet holds: the run's, the oracle's, then each blind policy's.
RUN, ORACLE = 0, 1

Entry = tuple[int, int]
"""A position in `plan.slots`, and a sheet."""

_FEWEST_BATCHES, _MOST_SLOTS = 64, 200


@dataclass(frozen=True)
class Batch:
    """Some entries to score. `failed` says why the judge gave no verdict on a question that it was asked."""

    entries: Sequence[Entry]
    failed: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class BatchScores:
    """Each entry's rows, and the questions for which no verdict is cached."""

    rows: Mapping[Entry, Sequence[Scored]]
    open_questions: Mapping[str, Question[Any]]


MapBatches = Callable[[Iterator[Batch], Callable[[BatchScores], None]], Awaitable[None]]
"""Hands the result of `score_batch` to its second argument once for each batch: in any order, on the caller's loop."""


def score_batch(
    plan: Plan, folder: RunFolder, judge: ModelSettings | None, batch: Batch, stop: threading.Event | None = None
) -> BatchScores:
    """Score the run's episodes, and play and score the controls'. It blocks, and asks no judge."""
    verdicts, unjudged = Verdicts(folder, judge, batch.failed), Verdicts(folder, None)
    controls, rows = plan.controls, {}
    agents, control_judge = (controls.oracle, *controls.blind), verdicts if controls.judged else unjudged
    with TemporaryDirectory(prefix="overread-controls-") as name:
        scratch = Path(name)
        for position, sheet in takewhile(lambda _: not (stop and stop.is_set()), batch.entries):
            slot = plan.slots[position]
            if sheet == RUN:
                rows[position, sheet] = score_episode(plan, slot, folder.episode(slot), verdicts, folder.artefacts)
            else:
                played = plan.for_controls if sheet == ORACLE else plan.for_blind
                rows[position, sheet] = score_control(played, slot, agents[sheet - ORACLE], control_judge, scratch)
    return BatchScores(rows, verdicts.open_questions)


def in_process(plan: Plan, folder: RunFolder, judge: ModelSettings | None, *, at_once: int) -> MapBatches:
    async def map_batches(batches: Iterator[Batch], take: Callable[[BatchScores], None]) -> None:
        stop = threading.Event()

        async def one(batch: Batch) -> None:
            take(await asyncio.to_thread(score_batch, plan, folder, judge, batch, stop))

        try:
            await for_each(batches, one, at_once=min(at_once, os.cpu_count() or 1))
        finally:
            stop.set()  # After Ctrl-C, a thread would otherwise see its whole batch through.

    return map_batches


def whole_run(plan: Plan) -> Iterator[Batch]:
    """A slot's sheets come together, while its images and masks are still cached. Controls play no repeats."""
    sheets = range(ORACLE + 1 + len(plan.controls.blind))
    for positions in _cut(range(len(plan.slots))):
        yield Batch([(n, sheet) for n in positions for sheet in ((RUN,) if plan.slots[n].repeat else sheets)])


def controls_alone(plan: Plan) -> Iterator[Batch]:
    for batch in whole_run(plan):
        yield Batch([entry for entry in batch.entries if entry[1] != RUN])


def again(entries: Sequence[Entry], failed: Mapping[str, str]) -> Iterator[Batch]:
    return (Batch(part, failed) for part in _cut(sorted(entries)))


def _cut(values: Sequence[Any]) -> Iterator[Sequence[Any]]:
    size = min(max(len(values) // _FEWEST_BATCHES, 1), _MOST_SLOTS)
    return (values[start : start + size] for start in range(0, len(values), size))
