"""Choosing which of a reader's frames are stored. The others are recorded by their hash, and can be drawn again."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from overread.core.artefacts import Artefacts
from overread.core.episode import Usage
from overread.core.frame import Frame
from overread.errors import InputError
from overread.runner.folder import RunFolder

log = logging.getLogger(__name__)

SECONDS_TO_KEEP = 0.5


class FrameKeeper:
    """Stores the frames that stayed on screen, in a thread of its own, so that no request waits for the disk."""

    def __init__(self, folder: RunFolder, clock: Callable[[], float] = time.monotonic) -> None:
        self._folder = folder
        self._clock = clock
        self._writer = ThreadPoolExecutor(1)
        self._on_screen: dict[str, tuple[float, Sequence[Frame]]] = {}
        self._warned = False

    @property
    def artefacts(self) -> Artefacts:
        return self._folder.artefacts

    def keep_frame(self, frame: Frame) -> None:
        """The referee offers each frame as it is drawn, when it is not yet known how long it will be seen."""

    def keep_usage(self, usage: Usage) -> None:
        """A person uses no tokens."""

    def shown(self, tool: str, arguments: Mapping[str, object], frames: Sequence[Frame]) -> None:
        """Note the frames of a call, and store those that they replace if these stayed long enough.

        Names, such as a series and a plane, tell one viewport from another. Scrolling and zooming change only numbers.
        """
        viewport = repr((tool, sorted((key, value) for key, value in arguments.items() if isinstance(value, str))))
        now = self._clock()
        since, replaced = self._on_screen.get(viewport, (now, ()))
        if now - since >= SECONDS_TO_KEEP:
            self.store(replaced)
        self._on_screen[viewport] = now, frames

    def store_screen(self) -> None:
        """Store the latest frames of each viewport, as when a mark is set or the case is answered."""
        for _, frames in self._on_screen.values():
            self.store(frames)
        self._on_screen.clear()

    def store(self, frames: Sequence[Frame]) -> None:
        for frame in frames:
            self._writer.submit(self._write, frame)

    def wait(self) -> None:
        """Return when the frames that were chosen so far are on the disk."""
        self._writer.submit(lambda: None).result()

    def close(self) -> None:
        self._writer.shutdown()

    def _write(self, frame: Frame) -> None:
        try:
            self._folder.keep_frame(frame)
        except (OSError, InputError) as error:
            if not self._warned:
                log.warning("A frame could not be stored, and will be drawn again when it is needed: %s", error)
            self._warned = True
