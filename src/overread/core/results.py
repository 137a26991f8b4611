"""`results.json`: every figure of a run, each beside its controls."""

from typing import Literal

from pydantic import Field, JsonValue, model_validator

from overread.core.episode import Usage
from overread.core.records import Record, Stored
from overread.core.score import Metric

# The caveats of a metric that a routine can earn, without a judge and with one.
PROCEDURE_ONLY, FLOOR_NOT_JUDGED = "procedure only", "floor not judged"


class Estimate(Record):
    """A metric's value over the scored cases, with its 95% interval."""

    value: float | None
    low: float | None = None
    high: float | None = None
    n: int = Field(description="Scored cases, each counted once per repeat; episodes, for a whole cohort's metric.")
    unscored: int = 0
    status: Literal["complete", "incomplete", "not judged", "not observed"] = "complete"
    unscored_as_zero: float | None = Field(
        default=None, description="When incomplete: the value if every unscored case had earned nothing."
    )
    unit: str | None = None


class ControlValues(Record):
    """The ceiling and the two floors of each metric."""

    oracle: dict[str, float]
    blind: dict[str, float]
    shortcut: dict[str, float] = Field(default={}, description="What all but the pixels earns, if the suite tries it.")

    def floor(self, metric: Metric) -> float | None:
        """The better of the two floors. Every verdict of skill is against this one."""
        return metric.best_of([self.blind.get(metric.key), self.shortcut.get(metric.key)])

    def shortcut_leads(self, metric: Metric) -> bool:
        return self.floor(metric) != self.blind.get(metric.key)


class TaskResults(Record):
    metrics: dict[str, Estimate]
    controls: ControlValues
    incomplete_floors: tuple[str, ...] = ()
    hindsight: dict[str, float] = {}


class EpisodeCounts(Record):
    planned: int
    finished: int
    errored: int = Field(description="Failed or not yet played. The same command plays them again.")


class SubmissionProblems(Record):
    """Ids in a submission that match no case or come twice, and cases that it leaves out."""

    unknown: tuple[str, ...] = ()
    duplicate: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()


class CurveAxes(Record):
    """Says that a table's rows are the points of a curve, in order. `x` and `y` name two columns of numbers."""

    x: str
    y: str
    log_x: bool = Field(default=False, description="Points whose x is not above zero are then left out.")
    metric: str | None = Field(default=None, description="The metric that sums the curve up, on the scale of y.")


class Analysis(Record):
    """A table that a suite adds to its results, such as how far repeats agree."""

    title: str
    description: str = ""
    columns: tuple[str, ...]
    rows: tuple[tuple[str | int | float | None, ...], ...]
    curve: CurveAxes | None = Field(default=None, description="If given, the report also draws the table.")

    @model_validator(mode="after")
    def _curve_names_columns(self) -> "Analysis":
        if self.curve and not {self.curve.x, self.curve.y} <= set(self.columns):
            raise ValueError(f"the curve's x and y must be among the columns {self.columns}")
        return self

    @property
    def points(self) -> list[tuple[float, float]]:
        """The curve's points that can be drawn. A table that is no curve has none."""
        if self.curve is None:
            return []
        cells = (dict(zip(self.columns, row, strict=False)) for row in self.rows)
        pairs = ((row.get(self.curve.x), row.get(self.curve.y)) for row in cells)
        numbers = ((x, y) for x, y in pairs if isinstance(x, int | float) and isinstance(y, int | float))
        return [(x, y) for x, y in numbers if x > 0 or not self.curve.log_x]


class Delivery(Record):
    """What the model was really sent, and what replied. All counts are of finished episodes."""

    served: dict[str, int] = Field(default={}, description="The model's versions, as the server named them.")
    sent: dict[str, JsonValue] = Field(
        default={}, description="Settings as the requests held them: null for none, and a list if they varied."
    )
    frames_shrunk: int = Field(default=0, description="Episodes with a frame that was shrunk for the model.")
    frames_dropped: int = Field(default=0, description="Episodes in which a request left out earlier frames.")


class Results(Stored):
    """The figures of a run. They hold no times or paths, so an interrupted run and an unbroken one are equal."""

    benchmark: str
    benchmark_hash: str
    suite: str
    agent: str
    control: bool = Field(default=False, description="The agent is a control, not a system under test.")
    human: bool = Field(default=False, description="A person read the cases, with no limit on turns.")
    synthetic: bool = Field(default=False, description="The benchmark's data is generated.")
    judge: str | None = None
    options: dict[str, JsonValue] = {}
    episodes: EpisodeCounts
    metrics: dict[str, Estimate]
    controls: ControlValues
    incomplete_floors: tuple[str, ...] = Field(
        default=(), description="Metrics on which a blind or shortcut policy has unscored cases. They get no verdict."
    )
    hindsight: dict[str, float] = Field(
        default={}, description="What one threshold earns without pixels, if it is chosen on these very labels."
    )
    clues: dict[str, str] = Field(default={}, description="By task: what the shortcut uses there.")
    tasks: dict[str, TaskResults]
    failures: dict[str, int] = Field(description="Cases that earned nothing, by the agent's kind of failure.")
    rules: dict[str, int] = Field(default={}, description="Cases by the rule that read the reply, or left it unread.")
    truncated: int = Field(default=0, description="Final replies cut off at the output limit, right or wrong.")
    unscored: dict[str, int] = Field(default={}, description="Cases with an unscored metric, by reason.")
    usage: Usage = Field(default=Usage(), description="The agent's, over all attempts.")
    judge_usage: Usage = Usage()
    delivery: Delivery | None = None
    submission: SubmissionProblems | None = None
    analyses: dict[str, Analysis] = {}
    notes: tuple[str, ...] = ()
    interval_version: int = Field(default=1, description="How intervals were computed. 1 is the bootstrap throughout.")
    caveats: dict[str, str] = Field(default={}, description='By metric: words to show beside it, as "procedure only".')

    @property
    def complete(self) -> bool:
        return not self.episodes.errored and not self.unscored

    @property
    def predates_shortcut(self) -> bool:
        """Whether these were stored by a version that played no shortcut. A suite that has none stores an empty one."""
        return bool(self.metrics) and "shortcut" not in self.controls.model_fields_set

    def of_task(self, task: str | None) -> TaskResults:
        """One task's figures, or with None those of the whole benchmark."""
        if task is not None:
            return self.tasks[task]
        return TaskResults(**{name: getattr(self, name) for name in TaskResults.model_fields})
