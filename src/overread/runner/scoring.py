"""Scoring a run's episodes, and its controls beside them."""

from functools import partial
from pathlib import Path

from overread.agents.function import play_here
from overread.core.artefacts import Artefacts
from overread.core.environment import Agent, Budget, Referee, as_fault
from overread.core.episode import Episode, Fault, Usage
from overread.core.frame import Frame
from overread.core.records import Record
from overread.core.score import NOT_JUDGED, NOT_MEASURED, NOT_OBSERVED, Score
from overread.runner.plan import Plan, Slot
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


class Sharing:
    """Keeps one copy of what many rows have alike. Most cases earn one of a few sets of values."""

    _MOST = 4096

    def __init__(self) -> None:
        self._figures: dict[str, Scored] = {}

    def figures(self, row: Scored) -> Scored:
        """A row with no more than a metric reads, which so names no case."""
        score = row.score
        key = repr((score.values, score.unscored, score.stratum))
        if key not in self._figures:
            if len(self._figures) == self._MOST:
                self._figures.clear()
            bare = Score.model_construct(
                case="", passed=False, values=score.values, unscored=score.unscored, stratum=score.stratum
            )
            self._figures[key] = Scored(episode="", repeat=0, score=bare)
        return self._figures[key]

    def row(self, row: Scored) -> Scored:
        """The same row, in less memory."""
        alike = self.figures(row).score
        vars(row.score).update(values=alike.values, unscored=alike.unscored)
        return row


def score_episode(plan: Plan, slot: Slot, episode: Episode, judge: Verdicts, artefacts: Artefacts) -> list[Scored]:
    """The suite's scores, with the rules that hold for every suite applied to them."""
    items, fault = plan.items_of(slot), episode.fault
    nothing = partial(slot.episode, ending="no_answer")
    try:
        scores = plan.suite.score(nothing() if fault else episode, items, plan.benchmark.files, judge, artefacts)
    except Exception as error:  # noqa: BLE001  (one unreadable reference must not cost the whole run)
        cause = as_fault(error)
        fault = Fault(reason=cause.reason, detail=cause.detail)
        scores = plan.suite.score(nothing(), items, plan.benchmark.files, judge, artefacts)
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
        score = score.model_copy(update=update) if update else score
        observed = sorted(key for key in judged & score.values.keys() if score.unscored.get(key) != NOT_OBSERVED)
        unjudged = dict.fromkeys(() if judge.appointed else observed, NOT_JUDGED)
        score = score.model_copy(update={"unscored": score.unscored | unjudged}) if unjudged else score
        scored.append(
            Scored(episode=slot.id, repeat=slot.repeat, fault=fault, truncated=episode.truncated, score=score)
        )
    return scored


class _ControlRecorder:
    """A control's frames are not kept, and its files only in a folder that the caller removes."""

    def __init__(self, scratch: Path) -> None:
        self.artefacts = Artefacts(scratch)

    def keep_frame(self, frame: Frame) -> None:
        pass

    def keep_usage(self, usage: Usage) -> None:
        pass


def score_control(plan: Plan, slot: Slot, agent: Agent, judge: Verdicts, scratch: Path) -> list[Scored]:
    """Play a control through the real environment with no budget, and score it. Its episode is not kept."""
    recorder = _ControlRecorder(scratch)
    referee = Referee(plan.suite.scene(slot.assignment, plan.public), Budget(), recorder)
    try:
        play_here(agent, referee, slot.assignment.id)
    finally:
        episode = referee.episode(slot.assignment.id, slot.repeat)
    # A control that crashed is our fault, and must not lower a floor or ceiling unnoticed.
    if episode.ending == "agent_error":
        episode = episode.model_copy(update={"fault": Fault(reason="harness_error", detail=episode.detail)})
    return score_episode(plan, slot, episode, judge, recorder.artefacts)
