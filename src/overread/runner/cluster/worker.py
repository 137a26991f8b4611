"""The tasks that a worker runs. None raises, since Dask would log the error, and any key in it, unmasked."""

import asyncio
import logging
import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass

from distributed import get_worker, secede

from overread.agents import Driver
from overread.agents.function import function_driver
from overread.agents.loop import model_driver
from overread.agents.models import open_model
from overread.agents.secrets import Secrets
from overread.errors import InputError
from overread.runner.batches import Batch, BatchScores, score_batch
from overread.runner.cluster.job import Job
from overread.runner.cluster.lease import LEASES, Lease, LeasedFolder, LeasedModel
from overread.runner.concurrency import run_to_end
from overread.runner.folder import EPISODES, VERDICTS
from overread.runner.play import equip, play_slot

_LOOK_SECONDS = 0.1
_SHARED = "The run and its benchmark must be on shared storage, at the same path on every machine."

engagements: dict[str, "Engagement"] = {}


@dataclass(frozen=True)
class Answer:
    """A task's value or why it has none, and what was logged meanwhile. `lapsed` means that it must run elsewhere."""

    value: object = None
    error: InputError | None = None
    lapsed: bool = False
    logged: tuple[tuple[int, str], ...] = ()


class Engagement(logging.Handler):
    """One run on this worker: its plan, its model and a loop of its own, for as long as the lease holds."""

    def __init__(self, job: Job, lease: Lease) -> None:
        super().__init__(logging.INFO)
        self.job, self.lease = job, lease
        self._folder = LeasedFolder(job.run, lease)
        self._logged: deque[tuple[int, str]] = deque(maxlen=100)
        self._stop = threading.Event()
        self._opened: Future[None] = Future()

    def emit(self, record: logging.LogRecord) -> None:
        self._logged.append((record.levelno, self._folder.secrets.mask(record.getMessage())))

    def open(self) -> None:
        self.job.require_versions()
        if not self.lease.file.exists():
            raise InputError(f"it cannot see {self.job.run}", fix=_SHARED)
        others = [other for other in list(engagements.values()) if other.lease.held]
        if any(other.job.directory != self.job.directory for other in others):
            raise InputError("it serves a run from another working folder", fix="Wait for that run to end.")
        if not others:
            self.job.enter_directory()
        engagements[self.lease.file.name] = self
        threads = self.job.pace.concurrency
        threading.Thread(target=lambda: run_to_end(self._serve(), threads=threads), daemon=True).start()
        self._opened.result()

    async def _serve(self) -> None:
        log = logging.getLogger("overread")
        log.setLevel(logging.INFO)
        log.addHandler(self)
        log.propagate = False
        self._loop = asyncio.get_running_loop()
        try:
            async with AsyncExitStack() as stack:
                self._plan = self._folder.plan(self.job.benchmark, or_public_half=True)
                self._record = self._folder.record()
                self._slots = {slot.id: slot for slot in self._plan.slots}
                self._driver = await self._open_driver(stack)
                self._opened.set_result(None)
                while self.lease.held:
                    await asyncio.sleep(_LOOK_SECONDS)
                self._stop.set()
                for task in (playing := asyncio.all_tasks() - {asyncio.current_task()}):
                    task.cancel()
                await asyncio.gather(*playing, return_exceptions=True)
        except BaseException as error:  # noqa: BLE001  (an agent's module may even exit while it is imported)
            if not self._opened.done():
                self._opened.set_exception(error)
        finally:
            self.lease.ended = True
            log.removeHandler(self)
            engagements.pop(self.lease.file.name, None)

    async def _open_driver(self, stack: AsyncExitStack) -> Driver | None:
        if not self.job.player:
            return None
        settings = self._record.settings
        equip(self._plan, self.job.run)
        if settings.model:
            model = await stack.enter_async_context(open_model(settings.model, self.job.pace))
            return model_driver(LeasedModel(model, self.lease), settings.model)
        return function_driver(self.job.player.agent(self._plan, settings))

    def play(self, slot: str) -> str:
        """The episode as JSON, without this machine's keys."""
        assert self._driver
        budget = self._record.settings.budget
        playing = play_slot(self._plan, self._slots[slot], self._driver, budget, self._folder)
        episode = asyncio.run_coroutine_threadsafe(playing, self._loop).result()
        return self._folder.secrets.mask(episode.model_dump_json())

    def score(self, batch: Batch) -> BatchScores:
        for name in (EPISODES, VERDICTS):
            # Opening a folder makes NFS look again for files that it remembers as missing.
            with suppress(FileNotFoundError):
                os.close(os.open(self.job.run / name, os.O_RDONLY))
        return score_batch(self._plan, self._folder, self._record.judge, batch, self._stop)

    def answer(self, work: Callable[[], object]) -> Answer:
        value, problem = None, None
        try:
            value = work()
        except InputError as error:
            problem = _masked(error, self._folder.secrets)
        except BaseException as error:  # noqa: BLE001  (see the module's note)
            problem = _masked(InputError(f"a worker failed ({type(error).__name__}: {error})"), self._folder.secrets)
        with self.lock:  # type: ignore[union-attr]
            logged = tuple(self._logged)
            self._logged.clear()
        return Answer(value, problem, logged=logged)


def _masked(error: InputError, secrets: Secrets) -> InputError:
    return InputError(secrets.mask(error.cause), file=error.file, place=error.place, fix=secrets.mask(error.fix))


def engage(job: Job, lease: str) -> Answer:
    """This task's key is the lease's name. The scheduler keeps its result only while the client is there."""
    tasks = get_worker().state.tasks

    def wanted() -> bool:
        return getattr(tasks.get(lease), "state", None) in ("executing", "long-running", "memory")

    secede()
    engagement = Engagement(job, Lease(job.run / LEASES / lease, wanted))
    return engagement.answer(engagement.open)


def attend(lease: str, work: str | Batch) -> Answer:
    """Play the slot with this id, or score the batch."""
    secede()  # An episode mostly waits, so it must not take up one of the worker's few threads.
    engagement = engagements.get(lease)
    if not engagement or not engagement.lease.held:
        return Answer(lapsed=True)
    answer = engagement.answer(lambda: engagement.play(work) if isinstance(work, str) else engagement.score(work))
    return answer if engagement.lease.held else Answer(lapsed=True)
