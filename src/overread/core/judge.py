"""How a scorer asks a judge for a verdict."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from pydantic import BaseModel

V = TypeVar("V", bound=BaseModel)


@dataclass(frozen=True)
class Question(Generic[V]):
    """A rubric, the material to apply it to, and the shape that the verdict must have.

    Nothing else reaches the judge, so it knows neither who the agent is nor how it scored.
    """

    rubric: str
    material: Mapping[str, str]
    verdict_type: type[V]


class Judge(Protocol):
    def verdict(self, question: Question[V]) -> V:
        """A validated verdict. Raises `Unavailable` when there is none, and the metric is then unscored."""
        ...
