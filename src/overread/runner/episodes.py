"""Playing the episodes that a run still lacks."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from overread.agents import Driver
from overread.agents.function import load_agent
from overread.agents.models import blocking_model
from overread.core.environment import Agent, Budget, Recorder, Referee
from overread.core.episode import Episode, Usage
from overread.core.model import Pace
from overread.core.scene import Tool
from overread.core.services import Services
from overread.errors import InputError, Unavailable
from overread.runner.concurrency import for_each
from overread.runner.folder import NOT_RUN, TOOL_CACHE, RunFolder
from overread.runner.plan import Plan, PlannedEpisode

log = logging.getLogger(__name__)

# After this many failures of a server in a row it is taken to be down, rather than retried for every case.
GIVE_UP_AFTER = 24
_WARNINGS_PER_KIND = 5


@dataclass(frozen=True)
class Progress:
    """How far a run has come. `done` includes earlier attempts' finished episodes, and `usage` their tokens."""

    done: int
    errored: int
    planned: int
    usage: Usage


def prepare_suite(plan: Plan, out: Path) -> None:
    """Make the suite ready to be played, or refuse what would fail in every episode."""
    hidden = [plan.benchmark.root, out.resolve(), *plan.benchmark.files.source_folders()]
    plan.suite.start(Services(out / TOOL_CACHE, blocking_model, hidden))


def named_agent(name: str, plan: Plan) -> Agent:
    if name == "baseline":
        if baseline := plan.suite.playing().baseline():
            return baseline
        raise InputError(f'the suite "{plan.suite.name}" has no baseline', fix="Its floor is --agent blind.")
    if name in ("oracle", "blind"):
        return plan.controls.oracle if name == "oracle" else plan.controls.blind[0]
    return load_agent(name)


async def play_episode(
    plan: Plan, planned: PlannedEpisode, driver: Driver, budget: Budget, recorder: Recorder | None
) -> Episode:
    referee = Referee(plan.suite.scene(planned.assignment, plan.public), budget, recorder)
    try:
        await driver(referee, planned.assignment.id)
    except BaseException:
        referee.abandon(Unavailable("interrupted"))
        referee.episode(planned.assignment.id, planned.repeat)
        raise
    return await asyncio.to_thread(referee.episode, planned.assignment.id, planned.repeat)


def unfinished(plan: Plan, folder: RunFolder) -> list[PlannedEpisode]:
    """Slots never tried come first, so that cases which always fail cannot keep the others from their turn."""
    faults = [(planned, fault) for planned in plan.episodes if (fault := folder.episode(planned).fault)]
    return [planned for planned, fault in sorted(faults, key=lambda pair: pair[1].reason != NOT_RUN)]


class RunAttempt:
    """One attempt at a run's unfinished episodes."""

    def __init__(
        self, plan: Plan, folder: RunFolder, budget: Budget, pace: Pace, watch: Callable[[Progress], None]
    ) -> None:
        self._plan = plan
        self._folder = folder
        self._budget = budget
        self._pace = pace
        self._watch = watch
        self.unfinished = unfinished(plan, folder)
        total = len(plan.episodes)
        self._progress = Progress(total - len(self.unfinished), 0, total, folder.usage("agent"))
        self._failures_in_a_row = 0
        self._warned: dict[str, int] = {}

    async def play(self, driver: Driver) -> None:
        await self.play_with(lambda planned: play_episode(self._plan, planned, driver, self._budget, self._folder))

    async def play_with(
        self, play: Callable[[PlannedEpisode], Awaitable[Episode]], spent: Callable[[], Usage] | None = None
    ) -> None:
        """`spent` gives the run's whole usage, where that can be more than the episodes that come back hold."""

        async def one(planned: PlannedEpisode) -> None:
            episode = await play(planned)
            await asyncio.to_thread(self._folder.keep_episode, planned, episode)
            self._count(planned, episode, spent() if spent else self._progress.usage + episode.usage)

        if self._pace.concurrency < min(workers := self._pace.workers or 0, len(self.unfinished)):
            idle = workers - self._pace.concurrency
            log.warning("%d of the %d workers get no episode to play. Give --concurrency %d.", idle, workers, workers)
        self._watch(self._progress)
        at_once = min(self._pace.concurrency, len(self.unfinished))
        await for_each(takewhile(lambda _: not self._reason_to_stop(), self.unfinished), one, at_once=at_once)
        if self._progress.done < self._progress.planned:
            log.warning("Stopped early: %s. The same command carries on.", self._reason_to_stop())

    def _reason_to_stop(self) -> str:
        if self._failures_in_a_row >= GIVE_UP_AFTER:
            return f"{GIVE_UP_AFTER} episodes in a row failed"
        cap = self._pace.stop_at_cost
        return f"the cost reached --stop-at-cost {cap:g}" if cap and (self._progress.usage.cost or 0) >= cap else ""

    def _count(self, planned: PlannedEpisode, episode: Episode, usage: Usage) -> None:
        before, fault = self._progress, episode.fault
        errored = before.errored + bool(fault)
        self._progress = Progress(before.done + 1, errored, before.planned, usage)
        self._watch(self._progress)
        if self._failures_in_a_row < GIVE_UP_AFTER and not (fault and fault.reason == "bad_file"):
            self._failures_in_a_row = self._failures_in_a_row + 1 if fault else 0
        if fault:
            self._warn(fault.reason, f"{self._plan.name_of(planned)} is unscored ({fault.reason}): {fault.detail}")
        elif episode.ending == "agent_error":
            self._warn(
                "crash", f"The agent crashed on {self._plan.name_of(planned)}, and gave no answer:\n{episode.detail}"
            )
        elif episode.replies and not episode.usage.tokens and (self._budget.max_tokens or self._budget.max_cost):
            self._warn("usage", "The server reported no token counts, so token and cost limits cannot act.")

    def _warn(self, kind: str, message: str) -> None:
        self._warned[kind] = self._warned.get(kind, 0) + 1
        if self._warned[kind] <= _WARNINGS_PER_KIND:
            more = " (Further ones are only listed in cases.csv.)" if self._warned[kind] == _WARNINGS_PER_KIND else ""
            log.warning("%s%s", self._folder.secrets.mask(message.rstrip()), more)


class EpisodeHost:
    """Opens and stores episodes for a driver. The caller holds the run's lock."""

    def __init__(self, plan: Plan, folder: RunFolder, budget: Budget) -> None:
        self.planned = {planned.id: planned for planned in plan.episodes}
        self._plan = plan
        self._folder = folder
        self._budget = budget

    def unfinished(self) -> list[str]:
        """An assignment's repeats come together, since a later step of a case discloses the earlier ones."""
        order = {assignment.id: position for position, assignment in enumerate(self._plan.assignments)}
        waiting = unfinished(self._plan, self._folder)
        if any(assignment.part for assignment in self._plan.assignments):
            waiting.sort(key=lambda planned: order[planned.assignment.id])
        return [planned.id for planned in waiting]

    def tools(self) -> dict[str, list[Tool]]:
        forms: dict[str, list[Tool]] = defaultdict(list)
        for assignment in self._plan.assignments:
            referee = Referee(self._plan.suite.scene(assignment, self._plan.public), self._budget)
            for name, tool in referee.tools.items():
                if not any((tool.description, tool.schema) == (form.description, form.schema) for form in forms[name]):
                    forms[name].append(tool)
            referee.episode(assignment.id, 0)
        return dict(forms)

    def open(self, episode: str) -> Referee:
        scene = self._plan.suite.scene(self.planned[episode].assignment, self._plan.public)
        return Referee(scene, self._budget, self._folder)

    def keep(self, episode: str, referee: Referee) -> None:
        planned = self.planned[episode]
        self._folder.keep_episode(planned, referee.so_far(planned.assignment.id, planned.repeat))

    def close(self, episode: str, referee: Referee) -> None:
        planned = self.planned[episode]
        played = referee.episode(planned.assignment.id, planned.repeat)
        self._folder.keep_episode(planned, played)
        if fault := played.fault:
            detail = self._folder.secrets.mask(fault.detail)
            log.warning("%s is unscored (%s): %s", self._plan.name_of(planned), fault.reason, detail)
