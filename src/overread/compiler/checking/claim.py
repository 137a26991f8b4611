"""What the audit is given, and what it finds."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field

from overread.compiler.sources.annotations import Origin
from overread.core.records import Record
from overread.datasets.questions import Question
from overread.metrics.boxes import Box

Kind = Literal[
    "broken_image",
    "blank_image",
    "bad_box",
    "bad_question",
    "leaked_answer",
    "wrong_image",
    "wrong_answer",
    "unreadable_source",
    "duplicate",
    "conflicting_duplicate",
]


@dataclass(frozen=True)
class Claim:
    """An item as it would be published, and where the generator says that its fields stand. None of it is trusted."""

    question: Question
    image: Path
    origins: Mapping[str, Origin]
    target: str = ""
    region: Box | None = None


class Fault(Exception):
    """Why an item must not be published."""

    def __init__(self, kind: Kind, reason: str) -> None:
        super().__init__(kind, reason)
        self.kind = kind
        self.reason = reason


class Reading(Record):
    """One value as it stands in its source."""

    field: str
    file: str
    sheet: str | None = None
    row: str = Field(default="", description="Where a person would look: a row, an annotation or an object.")
    column: str = ""
    cell: str = Field(description="As written. Of a mask: whether it marks anything, and its extent.")
