"""Scoring a run's episodes, and its controls beside them."""

import asyncio
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import gettempdir
from uuid import uuid4

from overread.agents.function import function_driver, play_here
from overread.core.artefacts import Artefacts
from overread.core.environment import Agent, Budget, Referee, as_fault
from overread.core.episode import Episode, Fault, Usage
from overread.core.frame import Frame
from overread.core.records import Record
from overread.core.score import NOT_JUDGED, NOT_MEASURED, NOT_OBSERVED, Score
from overread.runner.concurrency import for_each
from overread.runner.plan import Plan, Slot
from overread.runner.play import play_slot
from overread.runner.verdicts import Verdicts


class Scored(Record):
    """A line of `scores.jsonl`: one case's score in one episode."""

    episode: str
    repeat: int
    fault: Fault | None = None
    truncated: bool = False
    score: Score

    @property
    def reason(self) -> str | None:
        """Why the case is unscored on some metric, if that is a failure and not a choice."""
        return next((reason for reason in self.score.unscored.values() if reason not in NOT_MEASURED), None)


def score_episode(plan: Plan, slot: Slot, episode: Episode, judge: Verdicts, artefacts: Artefacts) -> list[Scored]:
    """The suite's scores, with the rules that hold for every suite applied to them."""
    items, fault = plan.items_of(slot), episode.fault
    nothing = slot.episode(ending="no_answer")
    try:
        scores = plan.suite.score(nothing if fault else episode, items, plan.benchmark.files, judge, artefacts)
    except Exception as error:  # noqa: BLE001  (one unreadable reference must not cost the whole run)
        cause = as_fault(error)
        fault = Fault(reason=cause.reason, detail=cause.detail)
        scores = plan.suite.score(nothing, items, plan.benchmark.files, judge, artefacts)
    judged = {metric.key for metric in plan.suite.metrics if metric.judged}
    scored = []
    for score in scores:
        if fault:
            update: dict[str, object] = {
                "unscored": dict.fromkeys(score.values, fault.reason) | score.unscored,
                "failure": None,
            }
        elif episode.ending not in ("submitted", "acted") and not score.passed:
            update = {"failure": episode.ending}
        else:
            update = {"failure": "truncated"} if episode.truncated and not score.passed else {}
        score = score.model_copy(update=update)
        observed = sorted(key for key in judged & score.values.keys() if score.unscored.get(key) != NOT_OBSERVED)
        unjudged = dict.fromkeys(() if judge.appointed else observed, NOT_JUDGED)
        score = score.model_copy(update={"unscored": score.unscored | unjudged})
        scored.append(
            Scored(episode=slot.id, repeat=slot.repeat, fault=fault, truncated=episode.truncated, score=score)
        )
    return scored


@dataclass
class Sheet:
    """One agent's scores over some slots."""

    plan: Plan
    slots: Sequence[Slot]
    episode: Callable[[Slot], Episode]
    artefacts: Artefacts
    judge: Verdicts
    _scored: dict[str, list[Scored]] = field(default_factory=dict)

    @property
    def rows(self) -> list[Scored]:
        return [row for slot in self.slots for row in self._scored[slot.id]]

    async def fill(self, *, at_once: int) -> None:
        """Score the slots that are not yet scored, or that were waiting for a verdict."""

        def one(slot: Slot) -> None:
            self._scored[slot.id] = score_episode(self.plan, slot, self.episode(slot), self.judge, self.artefacts)

        def wanting(slot: Slot) -> bool:
            rows = self._scored.get(slot.id)
            return rows is None or any(row.reason and not row.fault for row in rows)

        await for_each(filter(wanting, self.slots), lambda slot: asyncio.to_thread(one, slot), at_once=at_once)


@dataclass
class _ControlRecorder:
    """A control's frames are not kept, and its files only until it is scored."""

    artefacts: Artefacts

    def keep_frame(self, frame: Frame) -> None:
        pass

    def keep_usage(self, usage: Usage) -> None:
        pass


def score_control(plan: Plan, slot: Slot, agent: Agent, judge: Verdicts) -> list[Scored]:
    """Play a control through the real environment with no budget, and score it. Its episode is not kept."""
    scratch = Path(gettempdir(), f"overread-control-{uuid4().hex}")  # Made only if the control leaves a file.
    artefacts = Artefacts(scratch)
    try:
        referee = Referee(plan.suite.scene(slot.assignment, plan.public), Budget(), _ControlRecorder(artefacts))
        play_here(agent, referee, slot.assignment.id)
        episode = referee.episode(slot.assignment.id, slot.repeat)
        # A control that crashed is our fault, and must not lower a floor or ceiling unnoticed.
        if episode.ending == "agent_error":
            episode = episode.model_copy(update={"fault": Fault(reason="harness_error", detail=episode.detail)})
        return score_episode(plan, slot, episode, judge, artefacts)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


async def control_sheet(plan: Plan, agent: Agent, artefacts: Artefacts, judge: Verdicts, *, at_once: int) -> Sheet:
    """Play a control through the real environment, once per assignment and with no budget."""
    slots = [Slot(assignment) for assignment in plan.assignments]
    episodes: dict[str, Episode] = {}
    driver = function_driver(agent)

    async def one(slot: Slot) -> None:
        episode = await play_slot(plan, slot, driver, Budget(), _ControlRecorder(artefacts))
        # A control that crashed is our fault, and must not lower a floor or ceiling unnoticed.
        crash = (
            {"fault": Fault(reason="harness_error", detail=episode.detail)} if episode.ending == "agent_error" else {}
        )
        episodes[slot.id] = episode.model_copy(update=crash)

    await for_each(slots, one, at_once=at_once)
    return Sheet(plan, slots, lambda slot: episodes[slot.id], artefacts, judge)
