"""The five tracks. Each is a package of its name that exports `TRACK`, loaded when a benchmark needs it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar

from pydantic import JsonValue

from overread.core.files import Files
from overread.core.panel import Panel
from overread.core.score import Metric, Tally
from overread.suites.research.types import ResearchItem, TrackName

Outputs = Mapping[str, Path]
"""A case's submitted files by output name; a missing one is absent. The paths have no suffix, and may hold anything."""

Predictor = Callable[[ResearchItem], Mapping[str, bytes]]
"""The content of a case's output files, by name."""


@dataclass(frozen=True)
class Marked:
    """One case's outputs, held against its reference."""

    values: dict[str, float | Tally]
    # Why the outputs are not valid, or "" if they are. Invalid outputs have the values of earning nothing.
    problem: str = ""
    answer: str = ""
    expected: str = ""
    # Whatever else the track needs when it looks at the whole cohort.
    notes: Mapping[str, Any] = field(default_factory=dict)


class Track(ABC):
    """Set up with the benchmark's `parameters`, and the run's options that concern scoring."""

    # Under the workspace. AutoMedBench spells it differently for some tracks.
    folder: ClassVar[str] = "agents_outputs"
    # Each case's output files.
    outputs: Sequence[str]
    # The first is "task", from 0 to 1. A pooled metric's tally must keep repeats apart.
    metrics: Sequence[Metric]

    def __init__(self, parameters: Mapping[str, JsonValue], scorers: Sequence[str] = ()) -> None:
        """`scorers` names the optional, heavy metrics that the user asked for."""
        self.parameters = parameters

    @abstractmethod
    def instructions(self) -> str:
        """For the brief: what the inputs are, what each output must be, and how it is scored."""

    @abstractmethod
    def mark(
        self, items: Sequence[ResearchItem], outputs: Sequence[Outputs], files: Files, repeat: int
    ) -> list[Marked]:
        """One result per item. No submitted content may make it raise; without any outputs, it opens no file."""

    @abstractmethod
    def published(self, marked: Sequence[Marked]) -> float:
        """The task score by AutoMedBench's own averaging and gates."""

    @abstractmethod
    def suits(self, marked: Sequence[Marked]) -> tuple[bool, str]:
        """Whether the valid outputs are those of a method for this task, however good, and the fact that shows it."""

    @abstractmethod
    def oracle(self, files: Files) -> Predictor: ...

    @abstractmethod
    def blind(self, items: Sequence[ResearchItem], files: Files) -> tuple[Sequence[Predictor], str]:
        """The best policies that analyse no image, and a sentence that says what they are."""

    @abstractmethod
    def baseline(self) -> tuple[str, str]:
        """A classical method: a sentence on it, and Python source that runs in the sandbox.

        The source defines `predict(case: Path, out: Path) -> None`, which reads one case's folder and writes its
        outputs into the existing folder `out`, and `check(case: Path, out: Path) -> str`, which reads them back,
        raises if they are malformed, and describes them. It may import Overread's dependencies, but not Overread.
        """

    @abstractmethod
    def panel(self, item: ResearchItem, outputs: Outputs, files: Files) -> Panel:
        """The input with the reference and the prediction, for the report. Nothing here may raise on bad outputs."""


def track_type(name: TrackName) -> type[Track]:
    found: type[Track] = import_module(f"{__name__}.{name}").TRACK
    return found
