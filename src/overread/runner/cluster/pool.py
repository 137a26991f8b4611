"""The client's side of a cluster: tracking its workers, giving them tasks, and retrying the tasks of those that die.

Each task is pinned to a worker. Dask's own retries would blame every task on a worker that dies, and could run one
twice at once.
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

from overread.core.episode import Episode, Fault, Usage
from overread.core.judge import Question
from overread.errors import InputError
from overread.runner.cluster.connection import Connection
from overread.runner.cluster.job import Job
from overread.runner.cluster.worker import TaskResult, do_work, join_run
from overread.runner.concurrency import for_each
from overread.runner.folder import LEASES, RunFolder
from overread.runner.plan import Plan, PlannedEpisode
from overread.runner.scoring import RUN, Batch, BatchScores, Entry, ScoreRow, VerdictCache, score_episode

log = logging.getLogger(__name__)

_POLL_SECONDS, _STARTING_POLL_SECONDS, _SCHEDULER_SECONDS, _REMINDER_SECONDS = 0.2, 0.05, 120, 60
_FAILED_STARTS = 3
_PAUSE_POLL_SECONDS = 10
_PAUSED = "Dask has paused the worker {} for lack of memory, so its cases wait. Add memory, or lower --concurrency."

# Work that was on a dying worker is retried on a worker of its own, so that other work there is never blamed.
_TRIES_ALONE = 2
# A worker scores its second batch while the result of its first is on the way back.
_BATCHES_PER_WORKER = 2
_ANY_NUMBER = 1 << 30
_DIED = Fault(reason="worker_died", detail="every worker that took this case died. Does it need more memory?")


class WorkerLost(Exception):
    """The worker died, or lost its lease, before it answered."""


@dataclass
class _Worker:
    address: str
    lease: str = field(default_factory=lambda: f"overread-lease-{uuid4().hex}")
    lost: asyncio.Future[None] = field(default_factory=asyncio.Future)
    joining: object = None  # Dask's future. Dropping it ends the lease.
    ready: bool = False
    refusal: InputError | None = None
    load: int = 0
    reserved: bool = False


class WorkerPool:
    def __init__(self, connection: Connection, job: Job) -> None:
        self._connection, self._client, self._job = connection, connection.client, job
        self._leases = job.run / LEASES
        self._workers: dict[str, _Worker] = {}
        self._changed = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._failure: BaseException | None = None
        self._failed_starts = 0
        self._started = False
        # Every worker would otherwise repeat the same warning.
        self._relay = lru_cache(1024)(lambda level, message: log.log(level, "%s", message))

    def __len__(self) -> int:
        return sum(worker.ready for worker in self._workers.values())

    async def __aenter__(self) -> Self:
        shutil.rmtree(self._leases, ignore_errors=True)
        self._leases.mkdir(exist_ok=True)
        self._spawn(self._monitor())
        try:
            await self._until(lambda: len(self) >= max(self._job.pace.workers or 1, len(self._workers)))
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
        """Do the work on the least busy worker with fewer than `most` tasks, or raise `WorkerLost`.

        `work` is the id of an episode to play, or a batch to score. With `alone`, it has the worker to itself.
        """
        worker = await self._take(most, alone)
        try:
            result = await self._result_of(worker, self._submit(worker, do_work, worker.lease, work))
        finally:
            worker.load -= 1
            worker.reserved = worker.reserved and not alone
            self._changed.set()
        return self._unwrap(worker, result)

    async def _take(self, most: int, alone: bool) -> _Worker:
        def free() -> list[_Worker]:
            ready = (worker for worker in self._workers.values() if worker.ready)
            return [worker for worker in ready if not worker.reserved and worker.load < most]

        await self._until(free)
        worker = min(free(), key=lambda worker: worker.load)
        worker.load += 1
        if alone:
            worker.reserved = True
            await self._until(lambda: worker.load == 1 or worker.lost.done())
        return await self._take(most, alone) if worker.lost.done() else worker

    async def _until(self, holds: Callable[[], object]) -> None:
        while not self._failure and not holds():
            self._changed.clear()
            await self._changed.wait()
        if self._failure:
            raise self._failure

    def _submit(self, worker: _Worker, task: Callable[..., object], *arguments: object, key: str = "") -> Any:
        key = key or f"overread-{task.__name__}-{uuid4().hex}"
        return self._client.submit(task, *arguments, key=key, workers=[worker.address])

    async def _result_of(self, worker: _Worker, future: Any) -> Any:
        result = asyncio.ensure_future(future)
        try:
            await asyncio.wait([result, worker.lost], return_when=asyncio.FIRST_COMPLETED)
            if result.done() and not result.cancelled():
                error = result.exception()
                # A cancelled future means that the scheduler is gone, which `_monitor` is about to report.
                if not isinstance(error, KilledWorker) and future.status != "cancelled":
                    return result.result()
        finally:
            result.cancel()
        self._drop(worker)
        raise self._failure or WorkerLost

    def _unwrap(self, worker: _Worker, result: TaskResult) -> object:
        for level, message in result.logged:
            self._relay(level, message)
        if result.lease_ended:
            self._drop(worker)
            raise WorkerLost
        if result.error:
            raise result.error
        return result.value

    async def _monitor(self) -> None:
        reminded = asked = time.monotonic() - _REMINDER_SECONDS
        while True:
            present = await self._connection.workers(_SCHEDULER_SECONDS)
            for address in self._workers.keys() - present:
                self._drop(self._workers[address])
            for address in present - self._workers.keys():
                self._workers[address] = _Worker(address)
                self._spawn(self._enrol(self._workers[address]))
            refusals = [worker.refusal for worker in self._workers.values() if worker.refusal]
            if refusals and (not self._started or len(refusals) == len(self._workers)):
                raise refusals[0]
            if not present and self._job.pace.cluster and time.monotonic() - reminded >= _REMINDER_SECONDS:
                reminded = time.monotonic()
                log.info("Waiting for a worker to join %s.", self._job.pace.cluster)
            if self._job.pace.cluster and time.monotonic() - asked >= _PAUSE_POLL_SECONDS:
                asked = time.monotonic()
                for address in await self._connection.paused(_PAUSE_POLL_SECONDS):
                    self._relay(logging.WARNING, _PAUSED.format(address))
            await asyncio.sleep(_POLL_SECONDS if self._started or self._job.pace.cluster else _STARTING_POLL_SECONDS)

    async def _enrol(self, worker: _Worker) -> None:
        (self._leases / worker.lease).touch()
        try:
            await self._require_version(worker)
            worker.joining = self._submit(worker, join_run, self._job, worker.lease, key=worker.lease)
            self._unwrap(worker, await self._result_of(worker, worker.joining))
        except WorkerLost:
            self._failed_starts += 1
            if self._failed_starts >= _FAILED_STARTS * (len(self._workers) + 1):
                fix = "Do they have the memory for it? Their own output may say more."
                raise InputError("workers keep dying while they load the benchmark or the agent", fix=fix) from None
        except InputError as error:
            cause = InputError(error.cause, file=error.file, place=error.place)
            worker.refusal = InputError(f"the worker {worker.address} cannot be used: {cause}", fix=error.fix)
            if self._started:
                log.warning("%s", worker.refusal)
        else:
            worker.ready, self._failed_starts = True, 0
            self._changed.set()

    async def _require_version(self, worker: _Worker) -> None:
        """Ask for the version through the standard library, since a worker without Overread cannot load our tasks."""
        try:
            found = f"overread {await self._result_of(worker, self._submit(worker, version, 'overread'))}"
        except PackageNotFoundError:
            found = "no overread"
        if found != (wanted := f"overread {self._job.versions['overread']}"):
            raise InputError(f"it has {found}, not {wanted}", fix="Give it this command's environment.")

    def _drop(self, worker: _Worker) -> None:
        if not worker.lost.done():
            (self._leases / worker.lease).unlink(missing_ok=True)
            worker.lost.set_result(None)
            worker.joining = None
            del self._workers[worker.address]
            if worker.load and not self._failure:
                log.warning("The worker %s is lost. Its work goes to the others.", worker.address)
            self._changed.set()

    def _spawn(self, work: Any) -> None:
        def ended(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()) and not self._failure:
                self._failure = error
                for worker in list(self._workers.values()):
                    self._drop(worker)
                self._changed.set()

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(ended)


class ClusterRunner:
    """Plays a run's episodes and scores its batches on the pool."""

    def __init__(self, pool: WorkerPool, plan: Plan, folder: RunFolder) -> None:
        self._pool, self._plan, self._folder = pool, plan, folder
        self._spent, self._read_to = Usage(), 0

    async def play(self, planned: PlannedEpisode) -> Episode:
        """Play an episode on one worker at a time, so that the limit on episodes also limits model calls."""
        try:
            text = await self._pool.do(planned.id, most=_ANY_NUMBER)
        except WorkerLost:
            text = await self._alone(planned.id)
        return Episode.model_validate_json(text) if text else _died(planned)

    def spent(self) -> Usage:
        """The agent's usage so far. It is read from the run's log, which includes attempts whose worker died."""
        usage, self._read_to = self._folder.usage_since(self._read_to, "agent")
        self._spent += usage
        return self._spent

    async def map_batches(self, batches: Iterator[Batch], take: Callable[[BatchScores], None]) -> None:
        async def one(batch: Batch) -> None:
            try:
                take(await self._pool.do(batch, most=_BATCHES_PER_WORKER))
            except WorkerLost:
                rows: dict[Entry, Sequence[ScoreRow]] = {}
                questions: dict[str, Question[Any]] = {}
                for entry in batch.entries:
                    scores = await self._alone(Batch([entry], batch.failed)) or self._unscorable(entry)
                    rows.update(scores.rows)
                    questions.update(scores.open_questions)
                take(BatchScores(rows, questions))

        # The 8 leaves room for workers that join meanwhile.
        await for_each(batches, one, at_once=_BATCHES_PER_WORKER * (len(self._pool) + 8))

    async def _alone(self, work: str | Batch) -> Any:
        for _ in range(_TRIES_ALONE):
            with suppress(WorkerLost):
                return await self._pool.do(work, most=_ANY_NUMBER, alone=True)
        return None

    def _unscorable(self, entry: Entry) -> BatchScores:
        """Score the entry as errored. That opens no file, so it cannot kill the client as it did the workers."""
        position, agent = entry
        plan, planned = self._plan if agent == RUN else self._plan.for_controls, self._plan.episodes[position]
        if agent == RUN:
            log.warning("%s is unscored (%s): %s", plan.name_of(planned), _DIED.reason, _DIED.detail)
        judge = self._folder.record().judge if agent == RUN or self._plan.controls.judged else None
        rows = score_episode(plan, planned, _died(planned), VerdictCache(self._folder, judge), self._folder.artefacts)
        return BatchScores({entry: rows}, {})


def _died(planned: PlannedEpisode) -> Episode:
    return planned.episode(ending="errored", fault=_DIED)
