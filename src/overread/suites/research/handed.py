"""What an episode handed in, marked by its track."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from PIL import Image

from overread.core.artefacts import Artefacts
from overread.core.episode import Episode, Shown
from overread.core.files import Files
from overread.errors import InputError
from overread.imaging.pictures import read_picture
from overread.suites.research.trace import FIGURE, PLAN
from overread.suites.research.tracks import Outputs, Track
from overread.suites.research.types import ResearchItem


def outputs_of(episode: Episode, case: str, track: Track, artefacts: Artefacts) -> Outputs:
    left = episode.left.artefacts if episode.left else {}
    return {name: artefacts.path(left[f"{case}/{name}"]) for name in track.outputs if f"{case}/{name}" in left}


class Handed:
    def __init__(
        self, episode: Episode, items: Sequence[ResearchItem], track: Track, files: Files, artefacts: Artefacts
    ) -> None:
        self.track = track
        self.items = items
        self._left = episode.left or Shown(text="")
        self._artefacts = artefacts
        self.outputs = [outputs_of(episode, item.case.id, track, artefacts) for item in items]
        refused = self._left.facts.get("refused")
        reasons = (
            {name.partition("/")[0]: str(why) for name, why in refused.items()} if isinstance(refused, dict) else {}
        )
        self.marked = [
            replace(marked, problem=reasons.get(item.case.id, marked.problem)) if marked.problem else marked
            for item, marked in zip(items, track.score(items, self.outputs, files, episode.repeat), strict=True)
        ]
        self.present = sum(len(outputs) == len(track.outputs) for outputs in self.outputs)
        self.valid = sum(not marked.problem for marked in self.marked)
        self.stray = str(self._left.facts.get("stray", ""))

    @cached_property
    def suits(self) -> tuple[bool, str]:
        return self.track.method_fits(self.marked)

    @cached_property
    def plan(self) -> str:
        path = self._file(PLAN)
        return path.read_bytes().decode(errors="replace") if path else ""

    @cached_property
    def figure(self) -> Image.Image | None:
        if path := self._file(FIGURE):
            content = path.read_bytes()
            with suppress(InputError):
                return read_picture(content).image
        return None

    def _file(self, name: str) -> Path | None:
        return self._artefacts.path(self._left.artefacts[name]) if name in self._left.artefacts else None
