"""What AutoMedBench's scorer makes of a cohort's outputs, faults included.

Each track computes its own part in `Track.as_published`, from a module `published.py` in its package. This module holds
what all tracks share: the records, and the step from the stages and Task to Agentic and Overall.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from overread.core.files import Files
from overread.core.judge import Judge
from overread.core.score import Metric
from overread.suites.research.trace import TraceStep
from overread.suites.research.types import ResearchItem

Rating = Literal["A", "B", "C", "F"]


def twin(key: str, label: str, description: str) -> Metric:
    """The metric for a published figure, which has one value for a whole cohort."""
    return Metric(
        f"{key}_published", f"{label} as published", description, per_episode=True, oracle_may_fall_short=True
    )


PUBLISHED_METRICS = (
    twin("task", "Task", "With AutoMedBench's own averaging and gates."),
    twin("overall", "Overall", "Half Agentic as published, half Task as published."),
    twin("agentic", "Agentic", "S1 to S3 as above, with the published S4 and S5."),
    twin("s4", "S4", "By AutoMedBench's own rules for complete and valid outputs."),
    twin("s5", "S5", "By AutoMedBench's own rules for results and valid outputs."),
    twin("resolved", "Resolved", "The share of episodes that AutoMedBench rates A or B."),
)


@dataclass(frozen=True)
class SubmittedCohort:
    """The files that an episode left. The cases are in the order of their source ids, which decides published ties."""

    items: Sequence[ResearchItem]
    # For each item, its files by name: the track's `outputs` and `other_names`.
    outputs: Sequence[Mapping[str, Path]]
    files: Files
    judge: Judge
    # S1 to S3, and the agent's steps. Both are empty for outputs that were made elsewhere.
    process: Mapping[str, float]
    steps: Sequence[TraceStep]


@dataclass(frozen=True)
class PublishedScore:
    """A track's published figures for one episode."""

    task: float
    s4: float
    s5: float
    # None where the task has no thresholds.
    rating: Rating | None
    # The figures that decided the rating, in words.
    basis: str
    # The values of the track's `published_metrics`, by key.
    parts: Mapping[str, float] = field(default_factory=dict)
    # The reason for each figure that could not be computed, by key. Overall is unscored with Task or a stage.
    unscored: Mapping[str, str] = field(default_factory=dict)
    # Whether the weight of stages without a score goes to the others. Otherwise they count as zero.
    reweighs: bool = False
    # Any of S1 to S3 that the published scorer caps or decides itself.
    process: Mapping[str, float] = field(default_factory=dict)

    def values(self, process: Mapping[str, float], weights: Mapping[str, float]) -> dict[str, float]:
        """All figures by metric. `process` holds S1 to S3 if they were observed. Each step rounds, as published."""
        stages = {**process, **self.process, "s4": self.s4, "s5": self.s5}
        whole = sum(weight for stage, weight in weights.items() if stage in stages or not self.reweighs)
        agentic = round(sum(weight * stages.get(stage, 0.0) for stage, weight in weights.items()) / whole, 4)
        task = round(self.task, 4)
        figures = {"task": task, "overall": round((agentic + task) / 2, 4), "agentic": agentic}
        figures |= {"s4": self.s4, "s5": self.s5}
        if self.rating:
            figures["resolved"] = float(self.rating in "AB")
        return {f"{key}_published": value for key, value in figures.items()} | dict(self.parts)

    def reasons(self, process: str | None) -> dict[str, str]:
        """Why figures are unscored, by metric. `process` is the reason if S1 to S3 are."""
        agentic = process or self.unscored.get("s4_published") or self.unscored.get("s5_published")
        found = {"agentic_published": agentic, "overall_published": self.unscored.get("task_published") or agentic}
        return {key: reason for key, reason in found.items() if reason} | dict(self.unscored)


def delivery(completion: float, *, valid: bool, has_results: bool) -> tuple[float, float]:
    """S4 and S5, from the share of cases completed and whether all outputs are valid."""
    return (completion + valid) / 2, (has_results + valid) / 2


def rating_of(value: float, good: float, okay: float, *, valid: bool) -> Rating:
    """A from `good`, B from `okay`, and otherwise C. Outputs that are not all valid rate F."""
    return "F" if not valid else "A" if value >= good else "B" if value >= okay else "C"
