"""What a suite tells the page on which a person reads its cases, and what that person enters there."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue

from overread.core.records import Record

_Number = Annotated[float, Field(allow_inf_nan=False)]


class FormOption(Record):
    value: str
    label: str


class FormQuestion(Record):
    """A choice among `options`. Without options, the answer is typed."""

    key: str
    text: str
    options: tuple[FormOption, ...] = ()
    long: bool = Field(default=False, description="Whether a typed answer is in sentences.")


class FormMeasure(Record):
    """A number that is asked for, such as a sum of diameters. It may be left out."""

    key: str
    label: str
    unit: str


class FormEvidence(Record):
    """What the reader marks on the images: a box, up to `most` points in one lesion, or a finding in each lesion."""

    kind: Literal["box", "points", "findings"]
    instructions: str
    most: int = 1
    sized: bool = Field(default=False, description="Whether a finding takes a diameter.")
    negative: tuple[str, ...] = Field(default=(), description="The first question's values that need no mark.")


class ReadingForm(Record):
    """One case as the page presents it. It is made from the public half, and all of it goes to the browser."""

    viewer: Literal["pictures", "volumes", "slides"]
    images: dict[str, JsonValue] = Field(default={}, description="What that viewer needs to know, such as the series.")
    information: tuple[tuple[str, str], ...] = Field(default=(), description="Headings with their text.")
    questions: tuple[FormQuestion, ...] = ()
    measures: tuple[FormMeasure, ...] = ()
    evidence: FormEvidence | None = None


class EnteredMark(Record):
    point: tuple[_Number, ...] = Field(min_length=2, max_length=3, description="RAS millimetres, or level-0 pixels.")
    diameter_mm: _Number | None = Field(default=None, gt=0)
    confidence: int | None = Field(default=None, ge=1, le=5)


class FormEntries(Record):
    """What a reader has entered for a case so far."""

    answers: dict[str, str] = Field(default={}, description="By question: an option's value, or the typed text.")
    measures: dict[str, _Number] = {}
    marks: tuple[EnteredMark, ...] = ()
    box: tuple[_Number, _Number, _Number, _Number] | None = Field(
        default=None, description="x1, y1, x2, y2 in fractions of the first picture."
    )
    confidence: int | None = Field(default=None, ge=1, le=5, description="In the answer, from a guess to certain.")
    view: dict[str, JsonValue] = Field(default={}, description="The viewer's state, which only the page reads.")


@dataclass(frozen=True)
class ReadingHooks:
    """What `overread read` needs of a suite. Both take an `Assignment`, and so see no reference."""

    form: Callable[[Any], ReadingForm]
    # The submission that an agent would make for these entries.
    submission: Callable[[Any, FormEntries], Mapping[str, object]]


@dataclass(frozen=True)
class ReadersAnswers:
    """What several readers said on one point of a case, such as a question or a lesion. Empty text is no answer."""

    expected: str
    given: Sequence[str]  # By reader.
    options: Sequence[str] = ()  # Agreement is measured only where there is a choice.
    topic: str = ""  # Within a task, agreement is measured for each topic apart.
    place: str = ""  # Where in the image, if the point is a lesion or a mark.
    unknown: str = ""  # Why the marks cannot be compared, as in "its mask cannot be read".
