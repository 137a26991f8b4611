"""Getting an episode's frames back, pixel for pixel, so that the scorer can judge what they showed."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache

from PIL import Image

from overread.core.artefacts import Artefacts
from overread.core.environment import Budget, EpisodeOver, Referee
from overread.core.episode import Episode
from overread.core.frame import Frame, FrameRecord
from overread.core.image_limits import FrameFitter, as_recorded
from overread.core.scene import Scene

# A person's episode has thousands of frames, and the scorer asks for each only while it judges that one.
_FRAMES_HELD = 8


class _RecordedSizes(FrameFitter):
    """Gives each frame the size of the recorded one with its number, so that positions in pixels mean the same."""

    def __init__(self, recorded: Iterable[FrameRecord]) -> None:
        super().__init__()
        self._by_number = {str(record.view.get("number")): record for record in recorded}

    def fit(self, frames: Sequence[Frame], calls_left: int = 0) -> tuple[Frame, ...]:
        return tuple(as_recorded(frame, self._by_number.get(str(frame.view.get("number")))) for frame in frames)


class EpisodePixels:
    """Gives the stored frame or, where the run has none, repeats the episode's calls until they draw it.

    A frame of a `stateless` tool is drawn by its own call alone. Whichever way they come, the pixels must have the
    recorded hash, so they are what the agent got or nothing.
    """

    def __init__(
        self, episode: Episode, artefacts: Artefacts, scene: Callable[[], Scene], stateless: Collection[str] = ()
    ) -> None:
        self._episode = episode
        self._artefacts = artefacts
        self._scene = scene
        calls = (call for call in episode.calls if call.tool in stateless)
        self._own_calls = {frame.sha256: call for call in calls for frame in call.result.frames}
        self._for_own_calls: Referee | None = None
        self._in_order: Referee | None = None
        self._redrawn = self._redraw()
        self._passed: dict[str, Image.Image] = {}
        self._pixels = lru_cache(_FRAMES_HELD)(self._find)

    def __call__(self, record: FrameRecord) -> Image.Image | None:
        return self._pixels(record.sha256)

    def close(self) -> None:
        self._pixels.cache_clear()
        for referee in filter(None, (self._for_own_calls, self._in_order)):
            referee.episode(self._episode.assignment, self._episode.repeat)

    def _find(self, sha256: str) -> Image.Image | None:
        if (stored := self._artefacts.frame(sha256)) is not None:
            return stored
        if sha256 in self._own_calls:
            return self._draw_alone(sha256)
        while sha256 not in self._passed and (frame := next(self._redrawn, None)):
            if frame.record.sha256 not in self._own_calls:
                self._passed[frame.record.sha256] = frame.image
        return self._passed.get(sha256)

    def _draw_alone(self, sha256: str) -> Image.Image | None:
        referee = self._for_own_calls = self._for_own_calls or Referee(self._scene(), Budget())
        call, frames = self._own_calls[sha256], tuple[Frame, ...]()
        with suppress(EpisodeOver):
            referee.begin_turn()
            frames = referee.call(call.tool, call.arguments).frames
        return next((frame.image for frame in frames if frame.record.sha256 == sha256), None)

    def _redraw(self) -> Iterator[Frame]:
        referee = self._in_order = Referee(self._scene(), Budget(), fitter=_RecordedSizes(self._episode.frames))
        opening = self._episode.brief.frames if self._episode.brief else ()
        drawn = 0
        with suppress(EpisodeOver):
            for call in (*(call for call in self._episode.calls if not call.error), None):
                # A Python agent may read its brief after moving the viewer. The frames' numbers tell when it did.
                if opening and opening[0].view.get("number") == drawn + 1:
                    drawn += len(opening)
                    yield from referee.brief().frames
                if call:
                    drawn += len(call.result.frames)
                    referee.begin_turn()
                    yield from referee.call(call.tool, call.arguments).frames
