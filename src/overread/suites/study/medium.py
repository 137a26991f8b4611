"""What differs between volumes and slides. The rest of the suite is written against these two contracts."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from overread.core.environment import Agent, Environment
from overread.core.files import Files
from overread.core.frame import FrameRecord
from overread.core.panel import Mark, Picture
from overread.core.scene import Observation, Tool
from overread.core.score import Check
from overread.suites.study.answers import Reading
from overread.suites.study.options import StudyOptions
from overread.suites.study.types import Series, StudyCase

Point = tuple[float, ...]
"""RAS millimetres in a volume, level-0 pixels on a slide."""

# A lesion that covers fewer of a frame's pixels than this was not there to be seen.
VISIBLE_PIXELS = 9


class Viewer(ABC):
    """One episode's view of a case."""

    @abstractmethod
    def tools(self) -> Sequence[Tool]: ...

    @abstractmethod
    def first_look(self) -> Observation:
        """The list of series, and the frames that the brief carries."""

    @abstractmethod
    def montages(self) -> Observation:
        """All that Track C gets to see."""

    def close(self) -> None:  # noqa: B027  (volumes hold nothing open)
        """Release open files."""


class Target(ABC):
    """A case's hidden lesions."""

    @abstractmethod
    def checks(self, reading: Reading, options: StudyOptions) -> list[Check]:
        """Evidence needs them all. The first is Localization."""

    @abstractmethod
    def mix_up(self, reading: Reading, frames: Sequence[FrameRecord]) -> str:
        """How a point that misses would hit if it were read in another frame, if it would."""

    @abstractmethod
    def on_screen(self, frames: Iterable[FrameRecord]) -> bool: ...

    @abstractmethod
    def shows_evidence(self, frame: FrameRecord, reading: Reading) -> bool:
        """Whether the evidence that hits lies in this frame."""

    @abstractmethod
    def contains(self, points: Sequence[Point]) -> list[bool]: ...

    @abstractmethod
    def inner_point(self) -> Point:
        """A point well inside the largest lesion."""

    @abstractmethod
    def width(self) -> float:
        """Roughly how wide that lesion is, in the points' units."""


@dataclass(frozen=True)
class Medium:
    viewer: Callable[[StudyCase, Files, StudyOptions], Viewer]
    submission: type[BaseModel]
    target: Callable[[StudyCase, str, Files], Target]
    # The lowest and highest coordinates of a series.
    extent: Callable[[Series], tuple[Point, Point]]
    # Bring a point on screen, in a view a few times the given width, and read it back off the frame.
    visit: Callable[[Environment, StudyCase, Point, float], Point]
    evidence_for: Callable[[Sequence[Point]], Mapping[str, object]]
    marks: Callable[[FrameRecord, StudyCase, Reading, Target | None], list[Mark]]
    # The evidence and the lesion drawn afresh, whatever the agent saw.
    pictures: Callable[[StudyCase, Files, Reading, Target | None], list[Picture]]
    baseline: Agent
