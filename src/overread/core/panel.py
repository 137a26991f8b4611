"""What a suite gives the report to show one case. It is data, never markup."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from PIL import Image

from overread.core.episode import CallStep
from overread.core.frame import FrameRecord
from overread.core.results import Analysis

NOT_REQUIRED = "Not required"


@dataclass(frozen=True)
class MarkStyle:
    """A kind of mark, which the legend explains by its `meaning`. The first four shapes are for points."""

    meaning: str
    shape: Literal["plus", "cross", "square", "diamond", "solid", "dashed", "dotted"]
    colour: str


@dataclass(frozen=True)
class Mark:
    """A point, or a closed outline, in fractions of the picture's width and height from its top left."""

    whose: Literal["reference", "answer"]
    points: Sequence[tuple[float, float]]
    style: MarkStyle | None = None
    label: str = ""  # A few letters, written beside a mark that has a style.


@dataclass(frozen=True)
class Picture:
    """An image with marks. Pictures with one `key` share their pixels, which are loaded once."""

    key: str
    load: Callable[[], Image.Image]
    caption: str = ""
    marks: Sequence[Mark] = ()


@dataclass(frozen=True)
class Comparison:
    """The agent's steps beside the reference's. `departure` is the row in which they first part."""

    rows: Sequence[tuple[str, str]]
    departure: int | None = None


@dataclass(frozen=True)
class NamedFrame:
    """The earlier frame that a call refers to, with the positions that it gave. None if the agent had no such frame."""

    number: int
    frame: FrameRecord | None
    marks: Sequence[Mark] = ()


@dataclass(frozen=True)
class Panel:
    """How the report shows one case: its question, its pictures and, in some suites, its steps."""

    question: str
    pictures: Sequence[Picture] = ()
    # With this, the report also steps through the episode, and draws these marks on each frame.
    marks_on: Callable[[FrameRecord], Sequence[Mark]] | None = None
    comparison: Comparison | None = None
    # Small pictures of details, in rows of an even number, and a sentence on what they cover.
    close_ups: Sequence[Picture] = ()
    close_ups_note: str = ""
    table: Analysis | None = None
    # Given a call and the frames before it, the one that it refers to.
    named_by: Callable[[CallStep, Sequence[FrameRecord]], NamedFrame | None] | None = None
    # By name, the checks whose pass is no achievement here, each with the few words that are shown in place of a tick.
    unearned: Mapping[str, str] = field(default_factory=dict)
