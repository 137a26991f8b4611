"""Scoring a run's episodes, and its controls beside them."""

import asyncio
import hashlib
import json
import logging
import os
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import JsonValue

from overread.agents.endpoints import without_secrets
from overread.agents.function import play_here
from overread.agents.judge import ask_judge, judge_prompt
from overread.core.artefacts import Artefacts
from overread.core.environment import Agent, Budget, Referee, as_fault
from overread.core.episode import Episode, Fault, Usage
from overread.core.frame import Frame
from overread.core.judge import Question, V
from overread.core.model import Model, ModelSettings
from overread.core.records import Record, Stored, load, parse
from overread.core.score import NOT_JUDGED, NOT_MEASURED, NOT_OBSERVED, Score
from overread.errors import Unavailable
from overread.runner.concurrency import for_each
from overread.runner.episodes import GIVE_UP_AFTER
from overread.runner.folder import VERDICTS, RunFolder
from overread.runner.plan import Plan, PlannedEpisode

log = logging.getLogger(__name__)


class CachedVerdict(Stored):
    """`verdicts/<hash>.json`, where the hash covers the judge and its whole prompt."""

    judge: str
    prompt: str
    verdict: dict[str, JsonValue]


class VerdictCache:
    def __init__(self, folder: RunFolder, judge: ModelSettings | None, failed: Mapping[str, str] | None = None) -> None:
        self.open_questions: dict[str, Question[Any]] = {}
        self.appointed = judge is not None
        self._folder = folder
        self._judge = without_secrets(judge)
        self.failed = dict(failed or {})

    def verdict(self, question: Question[V]) -> V:
        if self._judge is None:
            raise Unavailable(NOT_JUDGED)
        # The address counts, since two servers may offer different weights under one name.
        identity = self._judge.model_dump(mode="json", exclude={"price"}, exclude_defaults=True)
        digest = hashlib.sha256(json.dumps([identity, judge_prompt(question)], sort_keys=True).encode())
        name = f"{VERDICTS}/{digest.hexdigest()}.json"
        path = self._folder.root / name
        if path.exists():
            return parse(question.verdict_type, load(CachedVerdict, path).verdict, file=path)
        self.open_questions[name] = question
        raise Unavailable(self.failed.get(name, "judge_unavailable"))

    async def ask(self, model: Model, *, at_once: int) -> None:
        in_a_row = 0
        judge = self._judge.name if self._judge else ""

        async def one(name: str) -> None:
            nonlocal in_a_row
            if in_a_row >= GIVE_UP_AFTER:
                return
            question = self.open_questions[name]
            try:
                verdict = await ask_judge(model, question, lambda usage: self._folder.keep_usage(usage, "judge"))
            except Unavailable as fault:
                if fault.reason not in self.failed.values():
                    log.warning("The judge failed: %s", self._folder.secrets.mask(str(fault)))
                self.failed[name] = fault.reason
                in_a_row += fault.reason != "judge_invalid"
            else:
                in_a_row = 0
                content = verdict.model_dump(mode="json")
                self._folder.write(name, CachedVerdict(judge=judge, prompt=judge_prompt(question), verdict=content))

        await for_each(list(self.open_questions), one, at_once=at_once)


class ScoreRow(Record):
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
        self._figures: dict[str, ScoreRow] = {}

    def figures(self, row: ScoreRow) -> ScoreRow:
        """A row with no more than a metric reads, which so names no case."""
        score = row.score
        key = repr((score.values, score.unscored, score.stratum))
        if key not in self._figures:
            if len(self._figures) == self._MOST:
                self._figures.clear()
            bare = Score.model_construct(
                case="", passed=False, values=score.values, unscored=score.unscored, stratum=score.stratum
            )
            self._figures[key] = ScoreRow(episode="", repeat=0, score=bare)
        return self._figures[key]

    def row(self, row: ScoreRow) -> ScoreRow:
        """The same row, in less memory."""
        alike = self.figures(row).score
        vars(row.score).update(values=alike.values, unscored=alike.unscored)
        return row


def score_episode(
    plan: Plan, planned: PlannedEpisode, episode: Episode, judge: VerdictCache, artefacts: Artefacts
) -> list[ScoreRow]:
    """The suite's scores, with the rules that hold for every suite applied to them."""
    items, fault = plan.items_of(planned), episode.fault
    nothing = partial(planned.episode, ending="no_answer")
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
            ScoreRow(episode=planned.id, repeat=planned.repeat, fault=fault, truncated=episode.truncated, score=score)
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


def score_control(
    plan: Plan, planned: PlannedEpisode, agent: Agent, judge: VerdictCache, scratch: Path
) -> list[ScoreRow]:
    """Play a control through the real environment with no budget, and score it. Its episode is not kept."""
    recorder = _ControlRecorder(scratch)
    referee = Referee(plan.suite.scene(planned.assignment, plan.public), Budget(), recorder)
    try:
        play_here(agent, referee, planned.assignment.id)
    finally:
        episode = referee.episode(planned.assignment.id, planned.repeat)
    # A control that crashed is our fault, and must not lower a floor or ceiling unnoticed.
    if episode.ending == "agent_error":
        episode = episode.model_copy(update={"fault": Fault(reason="harness_error", detail=episode.detail)})
    return score_episode(plan, planned, episode, judge, recorder.artefacts)


# Whose scores a sheet holds: the run's, the oracle's, then each blind policy's.
RUN, ORACLE = 0, 1

Entry = tuple[int, int]
"""A position in `plan.episodes`, and a sheet."""

_FEWEST_BATCHES, _MOST_SLOTS = 64, 200


@dataclass(frozen=True)
class Batch:
    """Some entries to score. `failed` says why the judge gave no verdict on a question that it was asked."""

    entries: Sequence[Entry]
    failed: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class BatchScores:
    """Each entry's rows, and the questions for which no verdict is cached."""

    rows: Mapping[Entry, Sequence[ScoreRow]]
    open_questions: Mapping[str, Question[Any]]


MapBatches = Callable[[Iterator[Batch], Callable[[BatchScores], None]], Awaitable[None]]
"""Hands the result of `score_batch` to its second argument once for each batch: in any order, on the caller's loop."""


def score_batch(
    plan: Plan, folder: RunFolder, judge: ModelSettings | None, batch: Batch, stop: threading.Event | None = None
) -> BatchScores:
    """Score the run's episodes, and play and score the controls'. It blocks, and asks no judge."""
    verdicts, unjudged = VerdictCache(folder, judge, batch.failed), VerdictCache(folder, None)
    controls, rows = plan.controls, {}
    agents, control_judge = (controls.oracle, *controls.blind), verdicts if controls.judged else unjudged
    with TemporaryDirectory(prefix="overread-controls-") as name:
        scratch = Path(name)
        for position, sheet in takewhile(lambda _: not (stop and stop.is_set()), batch.entries):
            planned = plan.episodes[position]
            if sheet == RUN:
                rows[position, sheet] = score_episode(
                    plan, planned, folder.episode(planned), verdicts, folder.artefacts
                )
            else:
                played = plan.for_controls if sheet == ORACLE else plan.for_blind
                rows[position, sheet] = score_control(played, planned, agents[sheet - ORACLE], control_judge, scratch)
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


def run_batches(plan: Plan) -> Iterator[Batch]:
    """A planned's sheets come together, while its images and masks are still cached. Controls play no repeats."""
    sheets = range(ORACLE + 1 + len(plan.controls.blind))
    for positions in _cut(range(len(plan.episodes))):
        yield Batch([(n, sheet) for n in positions for sheet in ((RUN,) if plan.episodes[n].repeat else sheets)])


def control_batches(plan: Plan) -> Iterator[Batch]:
    for batch in run_batches(plan):
        yield Batch([entry for entry in batch.entries if entry[1] != RUN])


def batches_of(entries: Sequence[Entry], failed: Mapping[str, str]) -> Iterator[Batch]:
    return (Batch(part, failed) for part in _cut(sorted(entries)))


def _cut(values: Sequence[Any]) -> Iterator[Sequence[Any]]:
    size = min(max(len(values) // _FEWEST_BATCHES, 1), _MOST_SLOTS)
    return (values[start : start + size] for start in range(0, len(values), size))
