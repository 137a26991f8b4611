"""What `compare` returns. Runs are named by their position among those given."""

from pydantic import Field

from overread.core.records import Record, Stored

LEVEL = 0.05


class Pair(Record):
    """The first run's value minus the second's. What the data cannot support is null."""

    first: int
    second: int
    n: int = Field(description="Cases that all runs scored; for a per-episode metric, both runs' episodes.")
    groups: int = Field(description="The independent units among them: patients, or episodes.")
    difference: float | None
    low: float | None = None
    high: float | None = None
    p: float | None = None
    p_adjusted: float | None = Field(default=None, description="By Holm's method, across this metric's pairs.")
    exact: bool = False
    differing: int | None = Field(default=None, description="Patients on whom the two runs differ.")
    better: int | None = Field(default=None, description="The better run, if the adjusted p is below 0.05.")


class MetricComparison(Record):
    label: str
    unit: str | None
    higher_is_better: bool
    per_episode: bool
    values: tuple[float | None, ...] = Field(description="Each run's, on the cases that all scored.")
    dropped: dict[str, int] = Field(description="Cases that not all runs scored, each under one reason.")
    pairs: tuple[Pair, ...]


class Flips(Record):
    """Source ids of the cases that one run passed in every repeat and the other in none."""

    first: int
    second: int
    only_first: tuple[str, ...]
    only_second: tuple[str, ...]
    shifted: int = Field(description="Further cases whose share of passing repeats differs.")


class Consistency(Record):
    """Shares of the `n` cases that all runs scored, and that this run scored in every repeat."""

    repeats: int
    n: int
    all_pass: float
    any_pass: float


class ComparedRun(Record):
    label: str
    agent: str
    path: str
    control: bool
    consistency: Consistency | None


class Comparison(Stored):
    benchmark: str
    benchmark_hash: str
    suite: str
    synthetic: bool
    runs: tuple[ComparedRun, ...]
    settings: dict[str, tuple[str, ...]] = Field(description="Each setting that differs, with each run's value.")
    metrics: dict[str, MetricComparison]
    left_out: dict[str, str] = Field(description="Metrics that cannot be compared, with the reason.")
    passing: str = Field(description='What a passed case is called in this suite, such as "correct" or "valid".')
    flips: tuple[Flips, ...]
    notes: tuple[str, ...]
