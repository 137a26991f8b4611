"""A run's episodes and scoring as tasks, tried again when their worker dies."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from overread.core.episode import Episode, Fault, Usage
from overread.core.judge import Question
from overread.runner.batches import RUN, Batch, BatchScores, Entry
from overread.runner.cluster.crew import Crew, WorkerLost
from overread.runner.concurrency import for_each
from overread.runner.folder import LEDGER, Charge, RunFolder
from overread.runner.plan import Plan, Slot
from overread.runner.scoring import Scored, score_episode
from overread.runner.verdicts import Verdicts

log = logging.getLogger(__name__)

# Work that was on a dying worker is tried with a worker to itself, so that its neighbours are never blamed.
_TRIES_ALONE = 2
# The second batch covers the first one's journey.
_BATCHES_PER_WORKER = 2
_ANY_NUMBER = 1 << 30
_DIED = Fault(reason="worker_died", detail="every worker that took this case died. Does it need more memory?")


class ClusterWork:
    def __init__(self, crew: Crew, plan: Plan, folder: RunFolder) -> None:
        self._crew, self._plan, self._folder = crew, plan, folder
        self._spent, self._read_to = Usage(), 0

    async def play(self, slot: Slot) -> Episode:
        """A slot is on one worker at a time, so the caller's limit on episodes is the limit on model calls."""
        try:
            text = await self._crew.do(slot.id, most=_ANY_NUMBER)
        except WorkerLost:
            text = await self._alone(slot.id)
        return Episode.model_validate_json(text) if text else _died(slot)

    def spent(self) -> Usage:
        """The agent's usage by the ledger, which also holds the attempts that died with their worker."""
        with suppress(FileNotFoundError), (self._folder.root / LEDGER).open("rb") as ledger:
            ledger.seek(self._read_to)
            for line in ledger:
                with suppress(ValidationError):
                    charge = Charge.model_validate_json(line)
                    self._spent += charge.usage if charge.role == "agent" else Usage()
                    self._read_to = ledger.tell()
        return self._spent

    async def map_batches(self, batches: Iterator[Batch], take: Callable[[BatchScores], None]) -> None:
        async def one(batch: Batch) -> None:
            try:
                take(await self._crew.do(batch, most=_BATCHES_PER_WORKER))
            except WorkerLost:
                rows: dict[Entry, Sequence[Scored]] = {}
                questions: dict[str, Question[Any]] = {}
                for entry in batch.entries:
                    scores = await self._alone(Batch([entry], batch.failed)) or self._unscorable(entry)
                    rows.update(scores.rows)
                    questions.update(scores.open_questions)
                take(BatchScores(rows, questions))

        # With room for workers that join meanwhile.
        await for_each(batches, one, at_once=_BATCHES_PER_WORKER * (len(self._crew) + 8))

    async def _alone(self, work: str | Batch) -> Any:
        for _ in range(_TRIES_ALONE):
            with suppress(WorkerLost):
                return await self._crew.do(work, most=_ANY_NUMBER, alone=True)
        return None

    def _unscorable(self, entry: Entry) -> BatchScores:
        """The score of an errored episode opens no file, so it is safe to make here."""
        plan, slot = self._plan if entry[1] == RUN else self._plan.for_controls, self._plan.slots[entry[0]]
        if entry[1] == RUN:
            log.warning("%s is unscored (%s): %s", plan.name_of(slot), _DIED.reason, _DIED.detail)
        judge = self._folder.record().judge if entry[1] == RUN or self._plan.controls.judged else None
        rows = score_episode(plan, slot, _died(slot), Verdicts(self._folder, judge), self._folder.artefacts)
        return BatchScores({entry: rows}, {})


def _died(slot: Slot) -> Episode:
    return slot.episode(ending="errored", fault=_DIED)
