"""One reader's way through a run: the practice case, and then each case once, in the reader's own order."""

import hmac
import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from pydantic import Field, JsonValue

from overread.core.environment import EpisodeOver, as_json
from overread.core.episode import Episode
from overread.core.frame import Frame
from overread.core.reading import FormEntries
from overread.core.records import Record
from overread.reading.case import OpenCase, RequestRefused
from overread.reading.frames import FrameKeeper
from overread.reading.journal import CaseJournal
from overread.reading.order import reading_order
from overread.reading.practice import feedback
from overread.runner.episodes import EpisodeHost
from overread.runner.folder import JOURNALS, RunFolder
from overread.runner.plan import Plan

log = logging.getLogger(__name__)

_PRACTICE = "practice"
_PRACTISED = f"{JOURNALS}/practised"
_SECONDS_IN_A_DAY = 86_400


class CallRequest(Record):
    ticket: str
    tool: str
    arguments: dict[str, JsonValue] = {}


class EntriesRequest(Record):
    """A draft or an answer. Without `entries`, those that were saved last hold."""

    ticket: str
    entries: FormEntries | None = None
    revision: int | None = Field(default=None, description="The one that the page was last told.")
    seconds: float = Field(default=0, ge=0, le=_SECONDS_IN_A_DAY, description="Visible since the last report.")
    tab: str = Field(default="", max_length=100, description="Any text that differs between tabs.")


@dataclass(frozen=True)
class Practice:
    """A benchmark of one generated case, and a folder outside the run for what playing it leaves."""

    plan: Plan
    scratch: RunFolder


def needs_practice(folder: RunFolder) -> bool:
    return not (folder.root / _PRACTISED).exists() and not folder.holds_finished_episode()


class ReaderSession:
    """Answers the page's requests. All tabs share the one open case. `on_last` runs once no case is left.

    A case is stored as an episode only when it is answered, so one that is open or unseen is never scored as wrong.
    """

    def __init__(
        self,
        plan: Plan,
        folder: RunFolder,
        *,
        reader: str,
        token: str,
        practice: Practice | None,
        on_last: Callable[[], None],
    ) -> None:
        self._plan, self._folder, self._reader, self._token = plan, folder, reader, token
        self._practice, self._on_last = practice, on_last
        self._episodes = EpisodeHost(plan, folder, folder.record().settings.budget)
        self._frames = FrameKeeper(folder)
        self._practice_frames = FrameKeeper(practice.scratch if practice else folder)
        self._waiting = deque(self._unread())
        self._case: OpenCase | None = None
        self._unscored = 0
        self._stopped = False
        self._lock = threading.Lock()

    @property
    def left(self) -> int:
        """How many cases are still to be offered in this sitting, counting the open one."""
        return len(self._waiting)

    def state(self) -> dict[str, object]:
        with self._serving():
            case, total = self._opened(), len(self._plan.episodes)
            state: dict[str, object] = {
                "reader": self._reader,
                # A benchmark is named after its source's table or folder, which can give labels away.
                "benchmark": f"Benchmark {self._plan.benchmark.manifest.digest[:8]}",
                "done": total - self.left,
                "total": total,
                "unscored": self._unscored,
                "stage": _PRACTICE if self._practice else "case" if case else "done",
            }
            shown = case and {
                "ticket": self._ticket(),
                "revision": case.revision,
                "form": case.form.model_dump(mode="json"),
                "entries": case.entries.model_dump(mode="json"),
                "frames": _for_page(case.brief.frames),
                "data": as_json(case.brief.data),
            }
            return {**state, "case": shown}

    def call(self, request: CallRequest) -> dict[str, object]:
        with self._acting_on(request.ticket) as case:
            result = case.call(request.tool, request.arguments)
        # Encoding needs no lock, so another viewport can be drawn meanwhile.
        frames = _for_page(result.frames)
        return {"text": result.text, "error": result.error, "data": as_json(result.data), "frames": frames}

    def draft(self, request: EntriesRequest) -> dict[str, object]:
        with self._acting_on(request.ticket) as case:
            case.save(request.entries, request.revision, request.seconds, request.tab)
            return {"revision": case.revision}

    def answer(self, request: EntriesRequest) -> dict[str, object]:
        with self._acting_on(request.ticket) as case:
            case.save(request.entries, request.revision, request.seconds, request.tab)
            case.submit()
            practice, episode = self._practice, self._close(case)
            if practice is None:
                return {"feedback": []}
            self._practice_frames.wait()
            return {"feedback": feedback(practice.plan, practice.scratch, episode, case.form)}

    def wait_for_frames(self) -> None:
        self._frames.wait()

    def leave(self) -> None:
        """Take no more requests. The open case stays in its journal, from which the next sitting restores it."""
        with self._lock:
            self._stopped = True
            if self._case:
                self._case.close()
            self._frames.wait()
            self._practice_frames.close()

    def _unread(self) -> list[str]:
        """The episodes without an answer: one that was left open, then the unseen ones, then those that failed."""
        plan = self._plan
        patients = {
            planned.id: case if plan.benchmark.public_only else plan.group_of(case)
            for planned in plan.episodes
            for case in [planned.assignment.cases[0].id]
        }
        unfinished = set(self._episodes.unfinished())
        order = reading_order(patients, f"{self._reader} {plan.benchmark.manifest.digest}")

        def turn(episode: str) -> tuple[bool, bool]:
            return self._folder.holds_episode(plan.by_id[episode]), not CaseJournal(self._folder, episode).path.exists()

        return sorted((episode for episode in order if episode in unfinished), key=turn)

    def _ticket(self) -> str:
        """Names the open case across restarts. A public id would not do: it is a hash of a name that can be guessed."""
        name = _PRACTICE if self._practice else self._waiting[0]
        return hmac.new(self._token.encode(), name.encode(), "sha256").hexdigest()[:32]

    def _opened(self) -> OpenCase | None:
        """The open case, which is the next one that can be shown if none is open yet."""
        while self._case is None and (self._practice or self._waiting):
            case = self._next_case()
            try:
                case.begin()
            except EpisodeOver:
                self._close(case)
            else:
                self._case = case
        return self._case

    def _next_case(self) -> OpenCase:
        if self._practice:
            plan = self._practice.plan
            return OpenCase(plan, plan.episodes[0], CaseJournal(self._folder, _PRACTICE), self._practice_frames)
        planned = self._plan.by_id[self._waiting[0]]
        return OpenCase(self._plan, planned, CaseJournal(self._folder, planned.id), self._frames)

    def _close(self, case: OpenCase) -> Episode:
        """Store the case and move on. If storing fails, the next request restores the case from its journal."""
        self._case, episode = None, case.close()
        if self._practice:
            if episode.fault:
                log.warning("The practice case is left out (%s): %s", episode.fault.reason, episode.fault.detail)
            self._folder.write(_PRACTISED, "")
            self._practice = None
            case.journal.delete()
            return episode
        self._episodes.store(case.planned, episode)
        self._waiting.popleft()
        if episode.fault:  # Its journal stays, so that the reader's entries are there when it is tried again.
            self._unscored += 1
        else:
            case.journal.delete()
        if not self._waiting:
            self._on_last()
        return episode

    @contextmanager
    def _serving(self) -> Iterator[None]:
        with self._lock:
            if self._stopped:
                raise RequestRefused(503, "stopped")
            yield

    @contextmanager
    def _acting_on(self, ticket: str) -> Iterator[OpenCase]:
        with self._serving():
            # A ticket is checked before any case is opened, and again in case that one could not be restored.
            if not self._is_current(ticket) or not (case := self._opened()) or not self._is_current(ticket):
                raise RequestRefused(409, "ticket")
            try:
                yield case
            except EpisodeOver:
                self._close(case)
                raise RequestRefused(409, "undrawn") from None
            except OSError:
                # The journal lacks what just happened, and the page will not see it. The journal is what counts.
                self._case = None
                case.close()
                raise

    def _is_current(self, ticket: str) -> bool:
        return bool(self._practice or self._waiting) and ticket == self._ticket()


def _for_page(frames: Sequence[Frame]) -> list[Mapping[str, object]]:
    return [
        {"png": frame.png_base64.decode(), "width": frame.size[0], "height": frame.size[1], "view": frame.view}
        for frame in frames
    ]
