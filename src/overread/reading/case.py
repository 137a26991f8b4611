"""The case that a reader has open: its environment, what has been entered, and the time spent on it."""

import logging
import time
from collections import deque
from collections.abc import Mapping

from pydantic import JsonValue

from overread.core.environment import SUBMIT, Budget, EpisodeOver, as_fault, as_json
from overread.core.episode import Episode
from overread.core.reading import FormEntries, ReadingForm, ReadingHooks
from overread.core.scene import Observation
from overread.core.texts import data_of
from overread.errors import InputError
from overread.reading.frames import FrameKeeper
from overread.reading.journal import CaseJournal, JournalLine
from overread.runner.plan import Plan, PlannedEpisode

log = logging.getLogger(__name__)

TEXTS = data_of(__package__, "texts.toml")
_REMEMBERED_REPORTS = 64


class RequestRefused(Exception):
    """A request that is not carried out. Its message goes to the browser, and so comes from `texts.toml` alone."""

    def __init__(self, status: int, reason: str, **values: object) -> None:
        super().__init__(TEXTS["refusals"][reason].format(**values))
        self.status = status


def reading_hooks(plan: Plan) -> ReadingHooks:
    if hooks := plan.suite.playing().reading:
        return hooks
    cause = f'has no page on which a person could read it: the suite "{plan.suite.name}" offers none with these options'
    fix = 'People read "qa" benchmarks, and "study" benchmarks on Track A.'
    raise InputError(cause, file=plan.benchmark.root, fix=fix)


class VisibleTime:
    """Turns the reports of several tabs into reading time. While two of them are visible, the time counts once."""

    def __init__(self) -> None:
        self._reports: deque[tuple[float, float, str]] = deque(maxlen=_REMEMBERED_REPORTS)

    def added(self, tab: str, seconds: float, now: float) -> float:
        """The part of the `seconds` before `now` that no other tab has reported."""
        counted, reached = 0.0, now - seconds
        for start, end, other in sorted(self._reports):
            if other != tab and end > reached:
                counted, reached = counted + end - max(start, reached), end
        if seconds:
            self._reports.append((now - seconds, now, tab))
        return max(0.0, seconds - counted)


class OpenCase:
    """Its methods raise `EpisodeOver` if the environment fails, and `close` then gives an unscored episode."""

    form: ReadingForm
    brief: Observation

    def __init__(self, plan: Plan, planned: PlannedEpisode, journal: CaseJournal, frames: FrameKeeper) -> None:
        self.planned = planned
        self.journal = journal
        self.entries = FormEntries()
        self.revision = 0  # It rises when the entries change in more than their view.
        self._revised_by = ""
        self._seconds = 0.0
        self._visible = VisibleTime()
        self._frames = frames
        self._hooks = reading_hooks(plan)
        self._referee = plan.referee(planned, Budget(), frames)

    def begin(self) -> None:
        """Read the brief, and repeat whatever the journal holds of an earlier sitting."""
        try:
            self.form = self._hooks.form(self.planned.assignment)
        except Exception as error:
            self._referee.abandon(as_fault(error))
            raise EpisodeOver from error
        self.brief = self._referee.brief()
        self._frames.store(self.brief.frames)
        for line in self.journal.lines():
            if line.tool is None:
                self._take(line)
            else:
                self._call(line.tool, line.arguments)

    def call(self, tool: str, arguments: Mapping[str, JsonValue]) -> Observation:
        if tool == SUBMIT or tool not in self._referee.tools:
            raise RequestRefused(400, "tool")
        result = self._call(tool, plain := as_json(arguments))
        # A call that failed showed nothing, so a restart must not repeat it.
        self.journal.append(JournalLine(tool=tool, arguments=plain))
        return result

    def save(self, entries: FormEntries | None, revision: int | None, seconds: float, tab: str) -> None:
        """Take a report from a page that last knew `revision`. Its time counts even if its entries are refused."""
        if seconds := self._visible.added(tab, seconds, time.monotonic()):
            self._keep(JournalLine(seconds=seconds))
        if entries is None or entries == self.entries:
            return
        changed = entries.model_copy(update={"view": self.entries.view}) != self.entries
        # The tab that made the last revision knows it, even if a crash swallowed the reply that gave its number.
        if changed and revision not in (None, self.revision) and not (tab and tab == self._revised_by):
            raise RequestRefused(409, "stale")
        _require_fitting(entries, self.form)
        author = tab if changed else self._revised_by
        self._keep(JournalLine(entries=entries, revision=self.revision + changed, tab=author))

    def submit(self) -> None:
        """Give the saved entries as the answer."""
        _require_complete(self.entries, self.form)
        try:
            submission = self._hooks.submission(self.planned.assignment, self.entries)
        except InputError as error:
            log.warning("An answer was refused: %s", error)
            raise RequestRefused(400, "unfitting") from error
        self._referee.begin_turn()
        self._referee.submit(submission)

    def close(self) -> Episode:
        self._frames.store_screen()
        played = self._referee.episode(self.planned.assignment.id, self.planned.repeat)
        confidence = None if played.fault else self.entries.confidence
        return played.model_copy(update={"seconds": round(self._seconds, 3), "confidence": confidence})

    def _call(self, tool: str, arguments: Mapping[str, JsonValue]) -> Observation:
        self._referee.begin_turn()
        result = self._referee.call(tool, arguments)
        if result.frames:
            self._frames.shown(tool, arguments, result.frames)
        return result

    def _keep(self, line: JournalLine) -> None:
        self.journal.append(line)
        self._take(line)

    def _take(self, line: JournalLine) -> None:
        self._seconds += line.seconds
        if line.entries is not None:
            if line.entries.marks != self.entries.marks:
                self._frames.store_screen()
            self.entries, self.revision, self._revised_by = line.entries, line.revision, line.tab


def _require_fitting(entries: FormEntries, form: ReadingForm) -> None:
    """Refuse entries that the form does not ask for."""
    options = {question.key: {option.value for option in question.options} for question in form.questions}
    kind, most = (form.evidence.kind, form.evidence.most) if form.evidence else (None, 0)
    fitting = [
        entries.answers.keys() <= options.keys(),
        all(not text or not options.get(key) or text in options[key] for key, text in entries.answers.items()),
        entries.measures.keys() <= {measure.key for measure in form.measures},
        entries.box is None or kind == "box",
        all(len(mark.point) == (3 if form.viewer == "volumes" else 2) for mark in entries.marks),
    ]
    if not all(fitting):
        raise RequestRefused(400, "unfitting")
    if len(entries.marks) > (most := 0 if kind == "box" else most):
        raise RequestRefused(400, "marks", most=most)


def _require_complete(entries: FormEntries, form: ReadingForm) -> None:
    for question in form.questions:
        if not entries.answers.get(question.key, "").strip():
            raise RequestRefused(400, "unanswered", question=question.text)
    if form.evidence and form.evidence.kind == "box" and entries.box is None:
        raise RequestRefused(400, "box")
