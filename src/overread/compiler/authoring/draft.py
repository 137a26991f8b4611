"""What a task is drafted from, and the form of a draft."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import Field, JsonValue

from overread.core.records import Record
from overread.suites.qa.types import QACase, QAReference

PACKAGE = "overread.compiler.authoring"
# The same for every case, since a source's file name can hold the diagnosis.
IMAGE_NAME = "image.png"


@dataclass(frozen=True)
class Seed:
    """A question about one image, with its answer."""

    case: QACase
    reference: QAReference
    image: Path

    @property
    def size(self) -> tuple[int, int]:
        return self.case.images[0].size


class Step(Record):
    thought: str = Field(max_length=1000, description="Why this call is needed.")
    tool: str
    arguments: dict[str, JsonValue]


class Draft(Record):
    """A query and the calls that would answer it."""

    query: str = Field(pattern=r"\w", max_length=2000)
    steps: tuple[Step, ...] = Field(min_length=2, max_length=7)
