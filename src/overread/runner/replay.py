"""Checking a whole run: its episodes, the files that they name, and then its scores."""

from contextlib import suppress

from PIL import Image
from pydantic import Field

from overread.core.episode import CallStep, Episode, Shown
from overread.core.frame import Frame
from overread.core.records import Stored, load_lines
from overread.errors import InputError
from overread.runner.difference import Difference
from overread.runner.folder import EPISODES, NOT_RUN, SCORES, RunFolder
from overread.runner.plan import Plan, Slot
from overread.runner.recount import recount
from overread.runner.repetition import repeat_episode
from overread.runner.scoring import Scored


class Replayed(Stored):
    """What a replay found. It stops at the first difference."""

    episodes: int = Field(description="Repeated and found the same.")
    only_checked: int = Field(
        default=0, description="They ran code, or were played elsewhere. Files and scores are checked."
    )
    frames: int = Field(description="Distinct frames that were drawn again, and whose stored pixels were checked.")
    unfinished: int = Field(description="Errored or never played, and so not repeated.")
    difference: Difference | None = None


def replay_run(plan: Plan, folder: RunFolder) -> Replayed:
    check = _Check(plan, folder)
    found = next(filter(None, map(check.episode, plan.slots)), None) or recount(plan, folder)
    if found and (slot := next((slot for slot in plan.slots if slot.id == found.episode), None)):
        found = found.model_copy(update={"case": plan.name_of(slot)})
    return Replayed(
        episodes=check.repeated,
        only_checked=check.only_checked,
        frames=len(check.frames),
        unfinished=check.unfinished,
        difference=found,
    )


class _Check:
    def __init__(self, plan: Plan, folder: RunFolder) -> None:
        self.repeated = 0
        self.only_checked = 0
        self.unfinished = 0
        self.frames: set[str] = set()
        self._plan = plan
        self._folder = folder
        self._settings = folder.record().settings
        outside = folder.record().outside
        self._submitted = folder.record().submission is not None and not (outside and outside.repeatable)
        self._frames_kept = outside is None or outside.pixels
        self._only_checked = outside is not None and not outside.repeatable
        self._once_played: set[str] = set()
        with suppress(InputError):  # The recount reports scores that cannot be read.
            rows = load_lines(Scored, folder.root / SCORES)
            self._once_played = {row.episode for row in rows if not (row.fault and row.fault.reason == NOT_RUN)}

    def episode(self, slot: Slot) -> Difference | None:
        name = f"{EPISODES}/{slot.id}.json"
        if slot.id in self._once_played and not (self._folder.root / name).exists():
            return Difference(episode=slot.id, what=name, detail=f"is missing, though {SCORES} has its score")
        try:
            recorded = self._folder.episode(slot)
        except InputError as error:
            return Difference(episode=slot.id, what=name, detail=error.cause)
        if recorded.fault:
            self.unfinished += 1
            return None
        # A submission may tell of calls that were made elsewhere, with other tools.
        repeatable = self._plan.suite.reproducible and not (self._only_checked or (self._submitted and recorded.steps))
        if found := (repeatable and repeat_episode(self._plan, slot, recorded, self._settings)) or self._files(
            recorded
        ):
            return found.model_copy(update={"episode": slot.id})
        self.repeated += repeatable
        self.only_checked += not repeatable
        return None

    def _files(self, episode: Episode) -> Difference | None:
        results = (step.result if isinstance(step, CallStep) else None for step in episode.steps)
        for step, shown in enumerate((episode.brief, *results, episode.left)):
            if shown and (found := self._frames(step, shown) or self._artefacts(step, shown)):
                return found
        return None

    def _frames(self, step: int, shown: Shown) -> Difference | None:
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
                return Difference(step=step, what=path.relative_to(self._folder.root).as_posix(), detail=problem)
            self.frames.add(digest)
        return None

    def _artefacts(self, step: int, shown: Shown) -> Difference | None:
        for name, digest in shown.artefacts.items():
            try:
                self._folder.artefacts.path(digest)
            except InputError as error:
                return Difference(step=step, what=f'artefact "{name}"', detail=error.cause)
        return None
