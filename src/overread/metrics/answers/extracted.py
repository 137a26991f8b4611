"""What an extractor returns."""

from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

T = TypeVar("T")
Failure = Literal["empty", "refusal", "ambiguous", "unparseable"]


@dataclass(frozen=True)
class Extracted(Generic[T]):
    """An answer or the reason for its absence, with the name of the rule that decided.

    A failure has no `value`, with one exception: free text keeps its words unless it is empty or too long,
    because a reference may itself read "Cannot be determined".
    """

    value: T | None
    rule: str
    failure: Failure | None = None


def agreed(values: set[T], rule: str) -> Extracted[T]:
    """The only one of `values`, or an ambiguous result if they differ."""
    return Extracted(next(iter(values)), rule) if len(values) == 1 else conflict()


def conflict() -> Extracted[T]:
    """The result for a reply that gives two different answers."""
    return Extracted(None, "conflict", "ambiguous")
