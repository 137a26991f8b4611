"""Replaying a run, to check its episodes, the files that they name, and then its scores against the record."""

import csv
import io
import json
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from itertools import product, zip_longest
from pathlib import Path
from typing import Any

from PIL import Image
from pydantic import Field

from overread.agents.loop import answer_in
from overread.core.environment import EpisodeOver
from overread.core.episode import CallStep, Episode, ReplyStep, Shown
from overread.core.frame import Frame
from overread.core.model import Message, Pace, Reply
from overread.core.records import Record, Stored, load, load_lines
from overread.core.results import Results
from overread.core.scene import Tool
from overread.errors import InputError
from overread.runner.concurrency import run_to_end
from overread.runner.differences import first_change
from overread.runner.folder import CASES, EPISODES, NOT_RUN, RESULTS, SCORES, RunFolder
from overread.runner.plan import Plan, PlannedEpisode
from overread.runner.record import Settings
from overread.runner.results import score_run
from overread.runner.scoring import ScoreRow


class Discrepancy(Record):
    """A place where the replay departs from the record."""

    case: str | None = Field(default=None, description="Null where it concerns the whole run.")
    episode: str | None = None
    step: int | None = Field(default=None, description="Counted from 1 among the episode's steps; 0 is the brief.")
    what: str
    detail: str

    def __str__(self) -> str:
        where = [self.case, self.episode and f"episode {self.episode}", self.step and f"step {self.step}", self.what]
        return f"{', '.join(str(part) for part in where if part)}: {self.detail}"


class Replayed(Stored):
    """What a replay found. It stops at the first difference."""

    episodes: int = Field(description="Repeated and found the same.")
    only_checked: int = Field(
        default=0, description="They ran code, or were played elsewhere. Files and scores are checked."
    )
    frames: int = Field(description="Distinct frames that were drawn again, and whose stored pixels were checked.")
    unfinished: int = Field(description="Errored or never played, and so not repeated.")
    difference: Discrepancy | None = None


def replay_run(plan: Plan, folder: RunFolder) -> Replayed:
    check = _EpisodeChecker(plan, folder)
    found = next(filter(None, map(check.episode, plan.episodes)), None) or _rescore(plan, folder)
    if found and (planned := plan.by_id.get(found.episode or "")):
        found = found.model_copy(update={"case": plan.name_of(planned)})
    return Replayed(
        episodes=check.repeated,
        only_checked=check.only_checked,
        frames=len(check.frames | check.redrawn),
        unfinished=check.unfinished,
        difference=found,
    )


class _EpisodeChecker:
    def __init__(self, plan: Plan, folder: RunFolder) -> None:
        self.repeated = 0
        self.only_checked = 0
        self.unfinished = 0
        self.frames: set[str] = set()
        self.redrawn: set[str] = set()
        self._plan = plan
        self._folder = folder
        record = folder.record()
        self._settings, outside = record.settings, record.outside
        self._submitted = record.submission is not None and not (outside and outside.repeatable)
        # Of a person's frames, only those that stayed on screen are stored. Repeating a call checks its frame's hash.
        self._frames_kept = (outside is None or outside.pixels) and not self._settings.human
        self._reproducible = plan.suite.playing().reproducible and (outside is None or outside.repeatable)
        self._once_played: set[str] = set()
        with suppress(InputError):  # `_rescore` reports scores that cannot be read.
            rows = load_lines(ScoreRow, folder.root / SCORES)
            self._once_played = {row.episode for row in rows if not (row.fault and row.fault.reason == NOT_RUN)}

    def episode(self, planned: PlannedEpisode) -> Discrepancy | None:
        name = f"{EPISODES}/{planned.id}.json"
        if planned.id in self._once_played and not (self._folder.root / name).exists():
            return Discrepancy(episode=planned.id, what=name, detail=f"is missing, though {SCORES} has its score")
        try:
            recorded = self._folder.episode(planned)
        except InputError as error:
            return Discrepancy(episode=planned.id, what=name, detail=error.cause)
        if recorded.fault:
            self.unfinished += 1
            return None
        # A submission may tell of calls that were made elsewhere, with other tools.
        repeatable = self._reproducible and not (self._submitted and recorded.steps)
        found = repeat_episode(self._plan, planned, recorded, self._settings) if repeatable else None
        if found := found or self._files(recorded):
            return found.model_copy(update={"episode": planned.id})
        if repeatable and self._settings.human:
            self.redrawn |= {frame.sha256 for frame in recorded.frames}
        self.repeated += repeatable
        self.only_checked += not repeatable
        return None

    def _files(self, episode: Episode) -> Discrepancy | None:
        results = (step.result if isinstance(step, CallStep) else None for step in episode.steps)
        for step, shown in enumerate((episode.brief, *results, episode.left)):
            if shown and (found := self._frames(step, shown) or self._artefacts(step, shown)):
                return found
        return None

    def _frames(self, step: int, shown: Shown) -> Discrepancy | None:
        for digest in (frame.sha256 for frame in shown.frames if frame.sha256 not in self.frames):
            path = self._folder.frame_path(digest)
            if not (self._frames_kept or path.exists()):
                continue
            try:
                with Image.open(path, formats=["PNG"]) as image:
                    problem = "" if Frame(image).record.sha256 == digest else "its pixels do not match their hash"
            except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
                problem = "is not a readable image" if path.exists() else "is missing"
            if problem:
                return Discrepancy(step=step, what=path.relative_to(self._folder.root).as_posix(), detail=problem)
            self.frames.add(digest)
        return None

    def _artefacts(self, step: int, shown: Shown) -> Discrepancy | None:
        for name, digest in shown.artefacts.items():
            try:
                self._folder.artefacts.path(digest)
            except InputError as error:
                return Discrepancy(step=step, what=f'artefact "{name}"', detail=error.cause)
        return None


def repeat_episode(plan: Plan, planned: PlannedEpisode, recorded: Episode, settings: Settings) -> Discrepancy | None:
    """Repeat the recorded actions in a fresh environment, and return the first difference."""
    found = _Repetition(plan, planned, recorded, settings).difference(brief_before=0)
    if found and found.step == 0 and not (recorded.replies or settings.human):
        # A Python agent may have read its brief after moving the viewer, and the record does not say when.
        for position in range(1, len(recorded.steps) + 1):
            if _Repetition(plan, planned, recorded, settings).difference(brief_before=position) is None:
                return None
    return found


class _Repetition:
    def __init__(self, plan: Plan, planned: PlannedEpisode, recorded: Episode, settings: Settings) -> None:
        # Time cannot be repeated. Turns, tokens and cost are enforced as they were.
        budget = settings.budget.model_copy(update={"max_seconds": None})
        self._referee = plan.referee(planned, budget, replaying=recorded)
        self._planned = planned
        self._recorded = recorded
        self._model = settings.model
        self._by_model = bool(recorded.replies or settings.model)

    def difference(self, *, brief_before: int) -> Discrepancy | None:
        """Repeat every step, reading the brief before the step at index `brief_before`."""
        steps = self._recorded.steps
        try:
            for position in range(len(steps) + 1):
                if position == brief_before and (found := self._brief()):
                    return found
                if position < len(steps) and (found := self._step(position)):
                    return found
            return self._ending()
        finally:
            self._referee.episode(self._planned.assignment.id, self._planned.repeat)

    @property
    def _so_far(self) -> Episode:
        return self._referee.so_far(self._planned.assignment.id, self._planned.repeat)

    def _brief(self) -> Discrepancy | None:
        if self._recorded.brief is None:
            return None
        with suppress(EpisodeOver):
            self._referee.brief()
        return self._compare(0, "brief", self._recorded.brief, self._so_far.brief)

    def _step(self, position: int) -> Discrepancy | None:
        step, referee = self._recorded.steps[position], self._referee
        with suppress(EpisodeOver):
            if step.turn > referee.turns:
                referee.begin_turn()
            if isinstance(step, ReplyStep):
                as_recorded = {name: value for name, value in step if name not in ("kind", "turn", "text")}
                referee.replied(Reply(Message("assistant", step.text), **as_recorded))
            elif self._refused_by_driver(step):
                referee.refuse(step.tool, step.arguments, str(step.error), step.result.text.removeprefix("Error: "))
            else:
                referee.call(step.tool, step.arguments)
        again = next(iter(referee.steps[position:]), None)
        return self._compare(position + 1, step.tool if isinstance(step, CallStep) else "reply", step, again)

    def _refused_by_driver(self, step: CallStep) -> bool:
        """A model's call that could not be parsed never reached the referee, whose refusals list the arguments."""
        unparsed = step.error == "bad_arguments" and f". {step.tool} takes: " not in step.result.text
        return self._by_model and (unparsed or step.error == "no_action")

    def _compare(self, step: int, what: str, recorded: Record, again: Record | None) -> Discrepancy | None:
        if again is None:
            ended = self._so_far
            why = f"{ended.fault.reason}: {ended.fault.detail}" if ended.fault else f"the episode ended: {ended.ending}"
            return Discrepancy(step=step, what=what, detail=f"cannot be repeated ({why})")
        change = first_change(recorded.model_dump(mode="json"), again.model_dump(mode="json"))
        return Discrepancy(step=step, what=what, detail=change) if change else None

    def _ending(self) -> Discrepancy | None:
        recorded, referee = self._recorded, self._referee
        last = recorded.steps[-1] if recorded.steps else None
        with suppress(EpisodeOver):
            if recorded.ending == "submitted" and self._by_model:
                if isinstance(last, ReplyStep):
                    referee.submit({"answer": answer_in(last.text, referee, self._model)})
            else:
                if recorded.turns > referee.turns:
                    referee.begin_turn()
                if recorded.ending == "submitted":
                    referee.submit(recorded.submission or {})
                else:
                    referee.end(recorded.ending)
        again = self._so_far
        # The clock is checked first, so it hides any other limit that the same reply passed.
        if recorded.ending == "time_limit" and again.ending in ("token_limit", "cost_limit"):
            again = again.model_copy(update={"ending": "time_limit"})
        left_out = {"brief", "steps", "seconds", "confidence", "detail"}
        was, now = (episode.model_dump(mode="json", exclude=left_out) for episode in (recorded, again))
        change = first_change(was, now)
        return Discrepancy(what="ending", detail=change) if change else None


class _InMemoryFolder(RunFolder):
    """Reads the run, and holds in memory what would be written to it."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self.texts: dict[str, str] = {}

    def _store(self, name: str, pieces: Iterable[str]) -> None:
        self.texts[name] = "".join(pieces)


class _NoJudge:
    async def reply(self, messages: Sequence[Message], tools: Sequence[Tool] = ()) -> Reply:
        raise InputError("their verdicts are not cached, and a replay asks no judge")


def _rescore(plan: Plan, folder: RunFolder) -> Discrepancy | None:
    """Score the run again in memory. Return the first difference in the scores, the results or the table of cases."""
    for name in (SCORES, RESULTS, CASES):
        if not (folder.root / name).is_file():
            return Discrepancy(what=name, detail="is missing; if the run was killed, `overread rescore` writes it")
    again, pace = _InMemoryFolder(folder.root), Pace()
    run_to_end(score_run(plan, again, folder.record(), pace, _NoJudge()), threads=pace.concurrency)
    try:
        rows, results = load_lines(ScoreRow, folder.root / SCORES), load(Results, folder.root / RESULTS)
    except InputError as error:
        return Discrepancy(what=Path(error.file or "").name, detail=str(InputError(error.cause, place=error.place)))
    rows_again = [ScoreRow.model_validate_json(line) for line in again.texts[SCORES].split("\n") if line]
    # Versions without a shortcut listed a right answer by another route as a failure. Its values were the same.
    relisted = results.predates_shortcut and any(map(_is_no_longer_a_failure, rows, rows_again))
    added = _metrics_added_since(plan, results, rows)
    for row, row_again in zip_longest(rows, rows_again):
        if relisted and row and row_again and _is_no_longer_a_failure(row, row_again):
            listing = {name: getattr(row_again.score, name) for name in ("passed", "failure", "checks")}
            row = row.model_copy(update={"score": row.score.model_copy(update=listing)})
        if change := first_change(_comparable_row(row), _comparable_row(row_again, added)):
            return Discrepancy(episode=(row_again or row).episode, what=SCORES, detail=change)
    results_again = json.loads(again.texts[RESULTS])
    _drop_additions(results_again, results, added, plan.controls.shortcut_note)
    _keep_earlier_intervals(results_again, results)
    if relisted:
        results_again["failures"] = results.failures
    stored = json.loads(results.model_dump_json())
    if change := first_change(_comparable_results(stored), _comparable_results(results_again)):
        return Discrepancy(what=RESULTS, detail=change)
    table = (folder.root / CASES).read_bytes().decode(errors="replace")
    skip = ("rule", *added, *(("failure", "detail") if relisted else ()))
    try:
        change = first_change(_comparable_table(table, skip), _comparable_table(again.texts[CASES], skip), "rows")
    except csv.Error as error:
        change = f"cannot be read ({error})"
    return Discrepancy(what=CASES, detail=change) if change else None


def _is_no_longer_a_failure(recorded: ScoreRow, replayed: ScoreRow) -> bool:
    return replayed.score.passed and (bool(recorded.score.failure) or not recorded.score.passed)


def _metrics_added_since(plan: Plan, results: Results, rows: Sequence[ScoreRow]) -> set[str]:
    """The suite's metrics that the record lacks throughout. One that only some of its files lack was taken out."""
    recorded = {key for row in rows for key in row.score.values} | results.metrics.keys()
    return {metric.key for metric in plan.suite.metrics} - recorded


def _drop(keys: Iterable[str], *mappings: dict[str, Any]) -> None:
    for key, mapping in product(keys, mappings):
        mapping.pop(key, None)


def _drop_additions(replayed: dict[str, Any], recorded: Results, added: Collection[str], shortcut_note: str) -> None:
    """Take out of the replayed results the metrics, controls and tables that the run's version did not make yet."""
    for part in (replayed, *replayed["tasks"].values()):
        _drop(added, part["metrics"], part["hindsight"], *part["controls"].values())
        part["incomplete_floors"] = [key for key in part["incomplete_floors"] if key not in added]
        if recorded.predates_shortcut:
            part["controls"]["shortcut"], part["incomplete_floors"], part["hindsight"] = {}, [], {}
    tables = replayed["analyses"]
    _drop(tables.keys() - recorded.analyses.keys(), tables)
    if recorded.predates_shortcut:
        replayed |= {"clues": {}, "notes": [note for note in replayed["notes"] if note != shortcut_note]}
        widened = [key for key in tables if len(recorded.analyses[key].columns) < len(tables[key]["columns"])]
        tables |= {key: recorded.analyses[key].model_dump(mode="json") for key in widened}


def _keep_earlier_intervals(replayed: dict[str, Any], recorded: Results) -> None:
    """Put the recorded intervals into the replayed results, if they were computed by an earlier method."""
    if recorded.interval_version >= replayed["interval_version"]:
        return
    tasks = [(task.metrics, replayed["tasks"].get(name, {})) for name, task in recorded.tasks.items()]
    for was, now in [(recorded.metrics, replayed), *tasks]:
        for key in was.keys() & now.get("metrics", {}).keys():
            now["metrics"][key] |= {"low": was[key].low, "high": was[key].high}
    replayed["interval_version"] = recorded.interval_version


def _comparable_reason(reason: str) -> str:
    """Treat all of a judge's failures as one. They are not cached, so a replay cannot know which it was."""
    return "judge" if reason.startswith("judge_") else reason


def _comparable_row(row: ScoreRow | None, added: Collection[str] = ()) -> dict[str, Any] | None:
    if row is None:
        return None
    # A fault's detail can hold a path, which changes when the benchmark moves. Rules' names change between versions.
    values = row.model_dump(mode="json", exclude={"fault": {"detail"}, "score": {"rule"}})
    values["score"]["unscored"] = {key: _comparable_reason(reason) for key, reason in row.score.unscored.items()}
    _drop(added, values["score"]["values"], values["score"]["unscored"])
    return values


def _comparable_results(values: dict[str, Any]) -> dict[str, Any]:
    unscored: Counter[str] = Counter()
    for reason, count in values["unscored"].items():
        unscored[_comparable_reason(reason)] += count
    return values | {"unscored": dict(unscored), "rules": {}}


def _comparable_table(text: str, skip: Sequence[str]) -> list[dict[str, Any]]:
    rows = csv.DictReader(io.StringIO(text.removeprefix("\ufeff"), newline=""))
    return [
        {name: _number(cell) for name, cell in row.items() if name not in skip}
        | ({"unscored": _comparable_reason(row["unscored"]), "detail": ""} if row.get("unscored") else {})
        for row in rows
    ]


def _number(cell: object) -> object:
    """Fractions are compared as numbers, within the same tolerance as elsewhere.

    Leading apostrophes are left out, since earlier versions put no guard before one.
    """
    if not isinstance(cell, str):
        return cell
    return float(cell) if "." in cell and cell.replace(".", "", 1).isdecimal() else cell.lstrip("'")
