"""The client's hold on the workers: who has joined, who is lost, and who gets the next task.

Each task is pinned to a worker. Dask's own retries would blame every task on a worker that dies,
and could run one twice at once.
"""

import asyncio
import logging
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any, Self
from uuid import uuid4

from distributed import KilledWorker
from pydantic import ValidationError

from overread.core.episode import Episode, Fault, Usage
from overread.core.judge import Question
from overread.errors import InputError
from overread.runner.cluster.connection import Connection
from overread.runner.cluster.job import Job
from overread.runner.cluster.worker import LEASES, TaskResult, do_work, join_run
from overread.runner.concurrency import for_each
from overread.runner.folder import LEDGER, RunFolder, UsageEntry
from overread.runner.plan import Plan, PlannedEpisode
from overread.runner.scoring import RUN, Batch, BatchScores, Entry, ScoreRow, VerdictCache, score_episode

log = logging.getLogger(__name__)

_LOOK_SECONDS, _STARTING_LOOK_SECONDS, _SCHEDULER_SECONDS, _REMINDER_SECONDS = 0.2, 0.05, 120, 60
_FAILED_STARTS = 3
_PAUSE_LOOK_SECONDS = 10
_PAUSED = "Dask has paused the worker {} for lack of memory, so its cases wait. Add memory, or lower --concurrency."


class WorkerLost(Exception):
    """The worker died, or lost its lease, before it answered."""


@dataclass
class _Worker:
    address: str
    lease: str = field(default_factory=lambda: f"overread-engage-{uuid4().hex}")
    lost: asyncio.Future[None] = field(default_factory=asyncio.Future)
    engagement: object = None  # Dask's future. Dropping it ends the lease.
    ready: bool = False
    refusal: InputError | None = None
    load: int = 0
    reserved: bool = False


class WorkerPool:
    def __init__(self, connection: Connection, job: Job) -> None:
        self._connection, self._client, self._job = connection, connection.client, job
        self._leases = job.run / LEASES
        self._hands: dict[str, _Worker] = {}
        self._changed = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._failure: BaseException | None = None
        self._failed_starts = 0
        self._started = False
        # Every worker would otherwise repeat the same warning.
        self._relay = lru_cache(1024)(lambda level, message: log.log(level, "%s", message))

    def __len__(self) -> int:
        return sum(hand.ready for hand in self._hands.values())

    async def __aenter__(self) -> Self:
        shutil.rmtree(self._leases, ignore_errors=True)
        self._leases.mkdir(exist_ok=True)
        self._spawn(self._watch())
        try:
            await self._until(lambda: len(self) >= max(self._job.pace.workers or 1, len(self._hands)))
        except BaseException:
            await self.__aexit__()
            raise
        self._started = True
        return self

    async def __aexit__(self, *_: object) -> None:
        shutil.rmtree(self._leases, ignore_errors=True)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def do(self, work: str | Batch, *, most: int, alone: bool = False) -> Any:
        """Do the work on the least busy worker, once it has fewer than `most` tasks. Raises `WorkerLost`."""
        hand = await self._take(most, alone)
        try:
            answer = await self._ask(hand, self._submit(hand, do_work, hand.lease, work))
        finally:
            hand.load -= 1
            hand.reserved = hand.reserved and not alone
            self._changed.set()
        return self._value(hand, answer)

    async def _take(self, most: int, alone: bool) -> _Worker:
        def free() -> list[_Worker]:
            return [hand for hand in self._hands.values() if hand.ready and not hand.reserved and hand.load < most]

        await self._until(free)
        hand = min(free(), key=lambda hand: hand.load)
        hand.load += 1
        if alone:
            hand.reserved = True
            await self._until(lambda: hand.load == 1 or hand.lost.done())
        return await self._take(most, alone) if hand.lost.done() else hand

    async def _until(self, holds: Callable[[], object]) -> None:
        while not self._failure and not holds():
            self._changed.clear()
            await self._changed.wait()
        if self._failure:
            raise self._failure

    def _submit(self, hand: _Worker, task: Callable[..., object], *arguments: object, key: str = "") -> Any:
        key = key or f"overread-{task.__name__}-{uuid4().hex}"
        return self._client.submit(task, *arguments, key=key, workers=[hand.address])

    async def _ask(self, hand: _Worker, future: Any) -> Any:
        result = asyncio.ensure_future(future)
        try:
            await asyncio.wait([result, hand.lost], return_when=asyncio.FIRST_COMPLETED)
            if result.done() and not result.cancelled():
                error = result.exception()
                # A cancelled future means that the scheduler is gone, which the watch is about to report.
                if not isinstance(error, KilledWorker) and future.status != "cancelled":
                    return result.result()
        finally:
            result.cancel()
        self._drop(hand)
        raise self._failure or WorkerLost

    def _value(self, hand: _Worker, answer: TaskResult) -> object:
        for level, message in answer.logged:
            self._relay(level, message)
        if answer.lapsed:
            self._drop(hand)
            raise WorkerLost
        if answer.error:
            raise answer.error
        return answer.value

    async def _watch(self) -> None:
        reminded = asked = time.monotonic() - _REMINDER_SECONDS
        while True:
            present = await self._connection.workers(_SCHEDULER_SECONDS)
            for address in self._hands.keys() - present:
                self._drop(self._hands[address])
            for address in present - self._hands.keys():
                self._hands[address] = _Worker(address)
                self._spawn(self._engage(self._hands[address]))
            refusals = [hand.refusal for hand in self._hands.values() if hand.refusal]
            if refusals and (not self._started or len(refusals) == len(self._hands)):
                raise refusals[0]
            if not present and self._job.pace.cluster and time.monotonic() - reminded >= _REMINDER_SECONDS:
                reminded = time.monotonic()
                log.info("Waiting for a worker to join %s.", self._job.pace.cluster)
            if self._job.pace.cluster and time.monotonic() - asked >= _PAUSE_LOOK_SECONDS:
                asked = time.monotonic()
                for address in await self._connection.paused(_PAUSE_LOOK_SECONDS):
                    self._relay(logging.WARNING, _PAUSED.format(address))
            await asyncio.sleep(_LOOK_SECONDS if self._started or self._job.pace.cluster else _STARTING_LOOK_SECONDS)

    async def _engage(self, hand: _Worker) -> None:
        (self._leases / hand.lease).touch()
        try:
            await self._require_version(hand)
            hand.engagement = self._submit(hand, join_run, self._job, hand.lease, key=hand.lease)
            self._value(hand, await self._ask(hand, hand.engagement))
        except WorkerLost:
            self._failed_starts += 1
            if self._failed_starts >= _FAILED_STARTS * (len(self._hands) + 1):
                fix = "Do they have the memory for it? Their own output may say more."
                raise InputError("workers keep dying while they load the benchmark or the agent", fix=fix) from None
        except InputError as error:
            cause = InputError(error.cause, file=error.file, place=error.place)
            hand.refusal = InputError(f"the worker {hand.address} cannot be used: {cause}", fix=error.fix)
            if self._started:
                log.warning("%s", hand.refusal)
        else:
            hand.ready, self._failed_starts = True, 0
            self._changed.set()

    async def _require_version(self, hand: _Worker) -> None:
        """Asked through the standard library, since a worker without this Overread cannot load our tasks."""
        try:
            found = f"overread {await self._ask(hand, self._submit(hand, version, 'overread'))}"
        except PackageNotFoundError:
            found = "no overread"
        if found != (wanted := f"overread {self._job.versions['overread']}"):
            raise InputError(f"it has {found}, not {wanted}", fix="Give it this command's environment.")

    def _drop(self, hand: _Worker) -> None:
        if not hand.lost.done():
            (self._leases / hand.lease).unlink(missing_ok=True)
            hand.lost.set_result(None)
            hand.engagement = None
            del self._hands[hand.address]
            if hand.load and not self._failure:
                log.warning("The worker %s is lost. Its work goes to the others.", hand.address)
            self._changed.set()

    def _spawn(self, work: Any) -> None:
        def ended(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()) and not self._failure:
                self._failure = error
                for hand in list(self._hands.values()):
                    self._drop(hand)
                self._changed.set()

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(ended)


# Work that was on a dying worker is tried with a worker to itself, so that its neighbours are never blamed.
_TRIES_ALONE = 2
# The second batch covers the first one's journey.
_BATCHES_PER_WORKER = 2
_ANY_NUMBER = 1 << 30
_DIED = Fault(reason="worker_died", detail="every worker that took this case died. Does it need more memory?")


class ClusterRunner:
    def __init__(self, crew: WorkerPool, plan: Plan, folder: RunFolder) -> None:
        self._crew, self._plan, self._folder = crew, plan, folder
        self._spent, self._read_to = Usage(), 0

    async def play(self, planned: PlannedEpisode) -> Episode:
        """A planned is on one worker at a time, so the caller's limit on episodes is the limit on model calls."""
        try:
            text = await self._crew.do(planned.id, most=_ANY_NUMBER)
        except WorkerLost:
            text = await self._alone(planned.id)
        return Episode.model_validate_json(text) if text else _died(planned)

    def spent(self) -> Usage:
        """The agent's usage by the ledger, which also holds the attempts that died with their worker."""
        with suppress(FileNotFoundError), (self._folder.root / LEDGER).open("rb") as ledger:
            ledger.seek(self._read_to)
            for line in ledger:
                with suppress(ValidationError):
                    charge = UsageEntry.model_validate_json(line)
                    self._spent += charge.usage if charge.role == "agent" else Usage()
                    self._read_to = ledger.tell()
        return self._spent

    async def map_batches(self, batches: Iterator[Batch], take: Callable[[BatchScores], None]) -> None:
        async def one(batch: Batch) -> None:
            try:
                take(await self._crew.do(batch, most=_BATCHES_PER_WORKER))
            except WorkerLost:
                rows: dict[Entry, Sequence[ScoreRow]] = {}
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
        plan, planned = self._plan if entry[1] == RUN else self._plan.for_controls, self._plan.episodes[entry[0]]
        if entry[1] == RUN:
            log.warning("%s is unscored (%s): %s", plan.name_of(planned), _DIED.reason, _DIED.detail)
        judge = self._folder.record().judge if entry[1] == RUN or self._plan.controls.judged else None
        rows = score_episode(plan, planned, _died(planned), VerdictCache(self._folder, judge), self._folder.artefacts)
        return BatchScores({entry: rows}, {})


def _died(planned: PlannedEpisode) -> Episode:
    return planned.episode(ending="errored", fault=_DIED)
