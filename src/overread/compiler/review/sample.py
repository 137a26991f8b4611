"""Which items a review covers, and by which criteria."""

import hashlib
import re
from collections.abc import Sequence

from pydantic import Field

from overread.core.records import Record
from overread.core.texts import data_of
from overread.suites.qa.types import QAItem

CRITERIA: dict[str, dict[str, str]] = data_of(__package__, "criteria.toml")["criteria"]

_STAMP = re.compile(r"benchmark ([0-9a-f]{16}) seed (\d{1,18}) sample ([1-9]\d{0,8})")


class Sample(Record):
    """A simple random sample. Its stamp is on each row of the verdicts, so that a deleted row is still counted."""

    benchmark: str = Field(description="The first 16 digits of its hash.")
    seed: int = Field(ge=0, lt=10**18)
    size: int = Field(ge=1)

    @property
    def stamp(self) -> str:
        return f"benchmark {self.benchmark} seed {self.seed} sample {self.size}"

    @classmethod
    def from_stamp(cls, text: str) -> "Sample | None":
        found = _STAMP.fullmatch(" ".join(text.lower().split()))
        return cls(benchmark=found[1], seed=int(found[2]), size=int(found[3])) if found else None

    def draw(self, items: Sequence[QAItem]) -> list[QAItem]:
        """In random order, so that any first part is a random sample too, and a larger sample extends a smaller."""
        return sorted(items, key=lambda i: hashlib.sha256(f"review {self.seed} {i.case.id}".encode()).digest())[
            : self.size
        ]


def row_name(item: QAItem) -> str:
    """The id with a prefix, without which a spreadsheet would turn 0123e456 into a number."""
    return f"item-{item.case.id}"
