"""Getting an episode's frames back, pixel for pixel, so that the scorer can judge what they showed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

from PIL import Image

from overread.core.artefacts import Artefacts
from overread.core.environment import Budget, EpisodeOver, Referee
from overread.core.episode import Episode
from overread.core.frame import Frame, FrameRecord
from overread.core.image_limits import FrameFitter, as_recorded
from overread.core.scene import Scene


class _RecordedSizes(FrameFitter):
    """Gives each frame the size of the recorded one with its number, so that positions in pixels mean the same."""

    def __init__(self, recorded: Iterable[FrameRecord]) -> None:
        super().__init__()
        self._by_number = {str(record.view.get("number")): record for record in recorded}

    def fit(self, frames: Sequence[Frame], calls_left: int = 0) -> tuple[Frame, ...]:
        return tuple(as_recorded(frame, self._by_number.get(str(frame.view.get("number")))) for frame in frames)


class EpisodePixels:
    """Gives the stored frame or, where the run has none, repeats the episode's calls until they draw it.

    Either way the pixels must have the recorded hash, so they are what the agent got or nothing.
    """

    def __init__(self, episode: Episode, artefacts: Artefacts, scene: Callable[[], Scene]) -> None:
        self._episode = episode
        self._artefacts = artefacts
        self._scene = scene
        self._referee: Referee | None = None
        self._redrawn = self._redraw()
        self._found: dict[str, Image.Image | None] = {}

    def __call__(self, record: FrameRecord) -> Image.Image | None:
        if record.sha256 not in self._found:
            self._found[record.sha256] = self._artefacts.frame(record.sha256)
        while self._found[record.sha256] is None and (frame := next(self._redrawn, None)):
            self._found[frame.record.sha256] = frame.image
        return self._found[record.sha256]

    def close(self) -> None:
        if self._referee:
            self._referee.episode(self._episode.assignment, self._episode.repeat)

    def _redraw(self) -> Iterator[Frame]:
        referee = self._referee = Referee(self._scene(), Budget(), fitter=_RecordedSizes(self._episode.frames))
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
