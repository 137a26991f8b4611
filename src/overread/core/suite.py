"""The contract between a suite and the runner and report, which never ask which suite they have."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, TypeVar

from pydantic import JsonValue

from overread.core.artefacts import Artefacts
from overread.core.audit import Exposure, Finding
from overread.core.benchmark import C, Item, R
from overread.core.environment import Agent
from overread.core.episode import Episode
from overread.core.files import Files
from overread.core.judge import Judge
from overread.core.panel import Panel
from overread.core.records import Record
from overread.core.results import Analysis
from overread.core.scene import Scene
from overread.core.score import Metric, Score
from overread.core.services import Services
from overread.core.submission import Answer, read_answers
from overread.errors import InputError

Options = TypeVar("Options", bound=Record)


@dataclass(frozen=True)
class Assignment(Generic[C]):
    """What one episode covers: a case, one step of a case, or a cohort.

    `disclosed` is the only way by which anything from a reference reaches an environment.
    """

    id: str
    cases: tuple[C, ...]
    disclosed: Mapping[str, JsonValue] = field(default_factory=dict)
    cohort: bool = False
    part: str = ""  # What to call it, where a case has several.


@dataclass(frozen=True)
class Controls:
    """The ceiling and the floor, as agents that play the real environment.

    A metric's floor is the best that any of `blind` reaches. The first is the one that `--agent blind` runs.
    """

    oracle: Agent
    blind: Sequence[Agent]
    blind_note: str
    # Where set, they play this set-up of the suite instead.
    suite: "AnySuite | None" = None
    judged: bool = True
    # Where set, the blind policies play this one, which scores alike but need draw nothing.
    blind_suite: "AnySuite | None" = None


@dataclass(frozen=True)
class Played:
    """A finished episode with its cases and their scores."""

    episode: Episode
    items: Sequence[Item[Any, Any]]
    scores: Sequence[Score]


@dataclass(frozen=True)
class RunScores:
    """A stored run's scores, for comparing it with others. `groups` maps each case to its patient."""

    agent: str
    benchmark_hash: str
    options: Mapping[str, JsonValue]
    scores: Sequence[Score]
    groups: Mapping[str, str]
    # The judge, the model's settings and the budget, to see whether two runs are alike in them.
    conditions: Mapping[str, object]
    tasks: Mapping[str, str] = field(default_factory=dict)  # By case.


class Suite(ABC, Generic[C, R, Options]):
    """One kind of benchmark, set up with a benchmark's settings and a run's options. It keeps no references."""

    name: ClassVar[str]
    metrics: Sequence[Metric]
    case_type: type[C]
    reference_type: type[R]
    options_type: type[Options]
    default_turns: ClassVar[int | None] = None
    # Whether the same calls give the same results, which a replay relies on.
    reproducible: ClassVar[bool] = True
    # Options that hold for answers made elsewhere, whatever the defaults of a run are.
    submission_options: ClassVar[Mapping[str, JsonValue]] = {}
    # Options under which an audit can open a benchmark that a run would refuse.
    audit_options: ClassVar[Mapping[str, JsonValue]] = {}
    # Options that a bundle's sender chooses. None may name a file, a model or an address, or ease the scoring.
    portable_options: ClassVar[frozenset[str]] = frozenset()
    # Options that change the test itself, so that runs which differ in one share no leaderboard. None means all.
    dividing_options: ClassVar[Sequence[str] | None] = None
    # Whether a judge changes metrics that have a value without one too.
    judge_divides: ClassVar[bool] = False
    # A leaderboard ranks by the first of these, then of `metrics`, that all its runs measured.
    leading_metrics: ClassVar[Sequence[str]] = ()
    stage_metrics: ClassVar[Sequence[str]] = ()

    def __init__(self, settings: Mapping[str, JsonValue], options: Options) -> None:
        self.settings = settings
        self.options = options

    def connect(self, services: Services) -> None:
        """Take what the run lends to tools. This comes before `prepare`."""

    def prepare(self, hidden: Sequence[Path]) -> None:
        """Refuse, before any episode is played, what would fail in all. No agent may be able to reach `hidden`."""

    @property
    def outside_code(self) -> str | None:
        """A file or folder named in the options whose code the tools run."""
        return None

    @property
    def results_from(self) -> Literal["cases", "references", "services"]:
        """What the tools' results are made from, which decides whether they can be shared and repeated."""
        return "cases"

    def holds_pixels(self, artefact: str) -> bool:
        """Whether the file that an episode keeps under this name is an image, rather than a mask or text."""
        return False

    @property
    def default_seconds(self) -> float | None:
        return None

    @classmethod
    def across(cls, runs: Sequence[RunScores]) -> dict[str, Analysis]:
        """Tables over several runs of this suite."""
        return {}

    def plan(self, items: Sequence[Item[C, R]]) -> list[Assignment[C]]:
        return [Assignment(item.case.id, (item.case,)) for item in items]

    def plan_within(self, items: Sequence[Item[C, R]], whole: Sequence[Item[C, R]]) -> list[Assignment[C]]:
        """`plan`, for a suite whose assignments draw on cases that a limit leaves out of the run."""
        return self.plan(items)

    @abstractmethod
    def scene(self, assignment: Assignment[C], public: Files) -> Scene:
        """The brief and tools. This must be quick: files are opened when first needed."""

    @abstractmethod
    def score(
        self, episode: Episode, items: Sequence[Item[C, R]], files: Files, judge: Judge, artefacts: Artefacts
    ) -> list[Score]:
        """One score per case of the episode.

        An episode without steps or submission must score as earning nothing, and without opening a file:
        that score stands in for cases that could not be played or read.
        """

    @abstractmethod
    def controls(self, items: Sequence[Item[C, R]], files: Files) -> Controls:
        """The oracle and the blind policies for exactly these cases."""

    @abstractmethod
    def panel(self, episode: Episode, item: Item[C, R], files: Files, artefacts: Artefacts) -> Panel:
        """How the report shows one case."""

    def exposure(self, item: Item[C, R]) -> Exposure:
        """The case, for the audit's common checks."""
        return Exposure()

    def audit(self, items: Sequence[Item[C, R]], files: Files) -> list[Finding]:
        """The faults of a benchmark that only this suite can know of."""
        return []

    def classes(self, item: Item[C, R], score: Score) -> tuple[str, str] | None:
        """The true class and the answered one ("" if none was), where the case is a choice among classes."""
        return None

    def baseline(self) -> Agent | None:
        """A classical method that sees only public data, if the suite has one."""
        return None

    def read_submission(self, path: Path) -> list[Answer]:
        """Answers made elsewhere, for `overread score`."""
        return read_answers(path)

    def analyses(self, played: Iterable[Played], files: Files, artefacts: Artefacts) -> dict[str, Analysis]:
        """Further tables, by key. `played` holds every finished episode, an assignment's repeats together."""
        return {}

    def export(self, episode: Episode, item: Item[C, R], files: Files, artefacts: Artefacts) -> dict[str, bytes]:
        """The episode's evidence as files for a clinician's own viewer, by file name."""
        raise InputError(f'the suite "{self.name}" has no evidence to export')

    def notes(self, items: Sequence[Item[C, R]]) -> list[str]:
        """What a reader of the results must know, such as what a mode discloses."""
        return []


AnySuite = Suite[Any, Any, Any]
AnyItem = Item[Any, Any]
