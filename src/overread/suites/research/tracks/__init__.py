"""What the five tracks share. The environment, the stages and the error codes are the same for all of them.

Each track is a package of its name that exports `TRACK`. It holds `instructions.jinja` and `advice.toml` for the
brief, and `baseline.py`, which runs in the sandbox.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module, resources
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, JsonValue

from overread.core.files import Files
from overread.core.panel import Mark, Panel, Picture
from overread.core.records import Record, checked
from overread.core.score import Metric, Tally
from overread.core.texts import data_of, text_of
from overread.errors import InputError
from overread.imaging.pictures import read_picture
from overread.suites.research.tracks.published import PublishedScore, SubmittedCohort
from overread.suites.research.types import Guidance, ResearchItem, ResearchSettings, Tier, TrackName

Outputs = Mapping[str, Path]
"""A case's submitted files by output name; a missing one is absent. The paths have no suffix, and may hold anything."""

Predictor = Callable[[ResearchItem], Mapping[str, bytes]]
"""The content of a case's output files, by name."""


@dataclass(frozen=True)
class ScoredCase:
    """What one case's outputs earned against its reference."""

    values: dict[str, float | Tally]
    # Why the outputs are not valid, or "" if they are. Invalid outputs have the values of earning nothing.
    problem: str = ""
    answer: str = ""
    expected: str = ""
    # Whatever else the track needs when it looks at the whole cohort.
    notes: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Shortcut:
    """A policy that uses all but the pixels. `about` says what it does, and `clue` what gave the answers away."""

    predictor: Predictor
    about: str
    clue: str


class TrackTruth(Record):
    """The base of the records in which tracks keep a reference's `truth`."""

    @classmethod
    def of(cls, item: ResearchItem) -> Self:
        return checked(cls, item.reference.truth)


class Track(ABC):
    """One kind of research problem: its outputs, how they are scored, and its controls."""

    name: ClassVar[TrackName]
    # The record of the benchmark's `parameters`.
    parameters_type: ClassVar[type[BaseModel]]
    # The heavy metrics that a user may ask for.
    optional_scorers: ClassVar[Collection[str]] = ()
    # The folder of the outputs, under the workspace. AutoMedBench spells it differently for some tracks.
    folder: ClassVar[str] = "agents_outputs"
    # The names of each case's output files.
    outputs: Sequence[str]
    # Further file names under which the published scorer looks for an output. Only `as_published` gets such files.
    other_names: Sequence[str] = ()
    # The figures that `as_published` gives beyond those that all tracks have.
    published_metrics: Sequence[Metric] = ()
    # The first is "task", from 0 to 1. A pooled metric's tally must keep repeats apart.
    metrics: Sequence[Metric]
    # A sentence on what `baseline.py` does.
    baseline_method: str

    def __init__(self, parameters: Mapping[str, JsonValue], scorers: Sequence[str] = ()) -> None:
        if unknown := sorted(set(scorers) - set(self.optional_scorers)):
            choices = ", ".join(self.optional_scorers)
            fix = f"Choose from: {choices}." if choices else "Leave the option out."
            raise InputError(f'the {self.name} track has no scorer "{unknown[0]}"', fix=fix)
        self.parameters = checked(self.parameters_type, parameters)

    def load_scorers(self) -> None:  # noqa: B027  (most tracks have none)
        """Load the weights of the optional scorers, so that a run without them stops before any agent starts."""

    def instructions(self) -> str:
        """The part of the brief that says what the inputs are, what each output must be, and how it is scored."""
        return text_of(f"{__name__}.{self.name}", "instructions.jinja", task=self.parameters)

    def advice(self, tier: Tier) -> str:
        """The method that the brief suggests where the benchmark names none."""
        return str(data_of(f"{__name__}.{self.name}", "advice.toml")[tier])

    def guidance(self, settings: ResearchSettings, tier: Tier) -> Guidance:
        """What the tier's brief orders: the benchmark's own method, or else the track's advice."""
        given = settings.guidance.get(tier, Guidance())
        return given.model_copy(update={"method": given.method or self.advice(tier)})

    def baseline_script(self) -> str:
        """The source of a classical method. It may import Overread's dependencies, but not Overread.

        It defines `predict(case: Path, out: Path) -> None`, which reads one case's folder and writes its outputs into
        the existing folder `out`, and `check(case: Path, out: Path) -> str`, which reads them back, raises if they
        are malformed, and describes them.
        """
        return resources.files(f"{__name__}.{self.name}").joinpath("baseline.py").read_text(encoding="utf-8")

    def score(
        self, items: Sequence[ResearchItem], outputs: Sequence[Outputs], files: Files, repeat: int
    ) -> list[ScoredCase]:
        return [self._score_case(item, given, files, repeat) for item, given in zip(items, outputs, strict=True)]

    @abstractmethod
    def _score_case(self, item: ResearchItem, outputs: Outputs, files: Files, repeat: int) -> ScoredCase:
        """No submitted content may make this raise. Without any outputs, it opens no file."""

    @abstractmethod
    def published(self, cases: Sequence[ScoredCase]) -> float:
        """`task_published` under version 1 of the rules, which stored runs still replay with."""

    @abstractmethod
    def as_published(self, cohort: SubmittedCohort) -> PublishedScore:
        """What AutoMedBench's scorer gives. No submitted content may make this raise. Without files, it opens none."""

    def published_notes(self) -> list[str]:
        """What a reader of the results must know about this track's published figures."""
        return []

    def method_fits(self, cases: Sequence[ScoredCase]) -> tuple[bool, str]:
        """Whether the valid outputs come from a method for this task, however good, and the fact that shows it."""
        valid = [case for case in cases if not case.problem]
        return self._method_fits(valid) if valid else (False, "no valid output shows what the method does")

    @abstractmethod
    def _method_fits(self, valid: Sequence[ScoredCase]) -> tuple[bool, str]: ...

    def oracle(self, files: Files) -> Predictor:
        """By default, the oracle copies the reference's files."""
        return lambda item: {name: files.path(item.reference.files[name]).read_bytes() for name in self.outputs}

    @abstractmethod
    def blind(self, items: Sequence[ResearchItem], files: Files) -> tuple[Sequence[Predictor], str]:
        """The best policies that analyse no image, and a sentence that says what they are."""

    def shortcut(self, items: Sequence[ResearchItem], files: Files) -> Shortcut | None:
        """A policy that learns from the cases' wording or headers, or None where it would add nothing to the blind."""
        return None

    def disguised(self, items: Sequence[ResearchItem], files: Files) -> Sequence[Predictor]:
        """Blind policies that pass for a method, where `method_fits` sees through all the others."""
        return ()

    @abstractmethod
    def panel(self, item: ResearchItem, outputs: Outputs, files: Files) -> Panel:
        """The input with the reference and the prediction, for the report. Bad outputs must not make this raise."""


def stored_picture(files: Files, name: str, caption: str = "", marks: Sequence[Mark] = ()) -> Picture:
    """One of the benchmark's 2D images, for a panel."""
    return Picture(name, lambda: read_picture(files.path(name)).image, caption, marks)


def track_type(name: TrackName) -> type[Track]:
    found: type[Track] = import_module(f"{__name__}.{name}").TRACK
    return found
