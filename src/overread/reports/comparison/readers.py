"""The people among some runs as a panel of readers, and every other run held against that panel."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from pydantic import Field

from overread.core.records import Record
from overread.core.results import Estimate
from overread.core.score import Metric, mean
from overread.errors import InputError
from overread.metrics.fractions import index_of
from overread.metrics.inference import sum_by_group, without_each
from overread.metrics.readers import Floats, PanelMean, unseen_share
from overread.reports.comparison.agreement import DisputedLabel, PanelAnswers, TaskAgreement
from overread.reports.comparison.pairs import (
    FEW_PATIENTS,
    OUTSIDE_LIMIT,
    case_sums,
    metric_of,
    shared_cases,
    why_incomparable,
)
from overread.reports.stored import StoredRun
from overread.reports.wording import BETTER, GUESSING, figure, run_line
from overread.runner.aggregation import grouped, own_value, rounded
from overread.text import fold_name

DEFAULT_MARGIN = 0.05
ALL_FRACTIONS = "default"
"""Among margins by metric, the key for every metric from 0 to 1 that is not named."""

PanelVerdict = Literal["superior", "non-inferior", "undecided", "inferior"]


class AgainstPanel(Record):
    """A run's value minus the mean of the readers' values, on the cases that it and all readers scored."""

    run: int
    n: int
    groups: int
    value: float | None = None
    panel: float | None = None
    difference: float | None = None
    low: float | None = None
    high: float | None = None
    standard_error: float | None = Field(default=None, description="Obuchowski and Rockette's.")
    hillis_df: float | None = Field(default=None, description="For checking against other software. It is not used.")
    verdict: PanelVerdict | None = None
    remark: str = Field(default="", description="Why there is no verdict, or what must be said beside it.")


class PanelMetric(Record):
    label: str
    unit: str | None
    higher_is_better: bool
    margin: float | None = Field(description="How much worse than the panel a run may be, in the metric's unit.")
    panel: Estimate = Field(description="The readers' mean, on the cases that all of them scored.")
    against: tuple[AgainstPanel, ...]


class ReaderStudy(Record):
    readers: tuple[int, ...] = Field(description="The runs that form the panel: one for each person.")
    metrics: dict[str, PanelMetric] = Field(description="The leading metric comes first.")
    agreement: tuple[TaskAgreement, ...]
    disputed: tuple[DisputedLabel, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class ReaderPanel:
    """The panel among `runs`, which are of one benchmark. Runs are named by their positions."""

    runs: Sequence[StoredRun]

    @cached_property
    def _people(self) -> dict[str, list[int]]:
        """Each person's runs, with the one that counts first: that with the most cases read, and then the earliest."""
        runs = self.runs
        read = {at: run.results.episodes.finished for at, run in enumerate(runs) if run.results.human}
        ordered = sorted(
            filter(read.get, read), key=lambda at: (-read[at], runs[at].record.created, runs[at].folder.root)
        )
        return grouped(ordered, lambda at: fold_name(runs[at].results.agent))

    @cached_property
    def _differences(self) -> list[str]:
        return _other_tests([self.runs[at] for own in self._people.values() for at in own])

    @cached_property
    def readers(self) -> dict[int, StoredRun]:
        """One run of each person. People who took different tests form no panel."""
        chosen = [] if self._differences else sorted(own[0] for own in self._people.values())
        return {at: self.runs[at] for at in chosen}

    def notes(self) -> Iterator[str]:
        if self._differences:
            differences = ", ".join(self._differences)
            yield f"The readers form no panel, since their runs differ in {differences}. Give runs of one test."
            return
        for run in self.runs:
            episodes, name = run.results.episodes, run.results.agent
            if run.results.human and not episodes.finished:
                yield f"{name} has read no case in one run, which is not part of the panel."
            elif run in self.readers.values() and episodes.errored:
                progress = f"{name} has {episodes.finished:,} of {episodes.planned:,} cases read and scored"
                yield f"{progress}, so the panel covers only the cases that all have read."
        for name in (run.results.agent for run in self.readers.values() if run.record.outside):
            yield f"The run of {name} came as a bundle, so only its sender vouches that a person read it."
        for first, *others in self._people.values():
            if others:
                twins = f"{self.runs[first].results.agent} has {1 + len(others)} runs, and counts as one reader"
                yield f"{twins}: by the run with the most cases read, or else the earliest."
        if len(self.readers) == 1:
            yield "With one reader, a result holds for that reader only, and says nothing of readers in general."
        elif len(self.readers) == 2:
            yield "Two readers say little about readers in general, so the interval is wide unless they score alike."

    def on(self, metric: Metric, margin: float | None) -> PanelMetric | None:
        """The panel's value and each other run against it, or None if the readers do not all have this metric."""
        readers = list(self.readers.values())
        if not readers or metric.per_episode or why_incomparable(readers, metric.key):
            return None
        sample = _Sample(readers, metric)
        low, high = sample.interval(sample.panel())
        return PanelMetric(
            label=metric.label,
            unit=metric.unit,
            higher_is_better=metric.higher_is_better,
            margin=margin,
            panel=Estimate(
                value=rounded(float(sample.values.mean())),
                low=low,
                high=high,
                n=len(sample.cases),
                unscored=sample.unscored,
                status="incomplete" if sample.unscored else "complete",
                unit=metric.unit,
            ),
            against=tuple(
                _against(at, [run, *readers], metric, margin)
                for at, run in enumerate(self.runs)
                if not run.results.human
            ),
        )


def reader_study(runs: Sequence[StoredRun], margin: float | Mapping[str, float] | None) -> ReaderStudy | None:
    """None if no run is a person's."""
    person = next((run for run in runs if run.results.human), None)
    if person is None:
        if margin is not None:
            fix = "Add a run that `overread read` made, or leave out --margin."
            raise InputError("--margin is for holding a model against readers, and no run is a person's", fix=fix)
        return None
    keys = dict.fromkeys([*person.plan.suite.reporting().leading_metrics, *person.results.metrics])
    metrics = {key: metric for key in keys if (metric := metric_of(person, key))}
    margins, panel = margins_of(metrics, margin), ReaderPanel(runs)
    answers = PanelAnswers(panel.readers)
    return ReaderStudy(
        readers=tuple(panel.readers),
        metrics={key: found for key, metric in metrics.items() if (found := panel.on(metric, margins[key]))},
        agreement=tuple(answers.agreement()),
        disputed=tuple(answers.disputed()),
        notes=(*panel.notes(), *answers.notes()),
    )


def margins_of(metrics: Mapping[str, Metric], given: float | Mapping[str, float] | None) -> dict[str, float | None]:
    """Each metric's margin. One with a unit has none unless it is named, since no default suits every unit."""
    named = given if isinstance(given, Mapping) else {} if given is None else {ALL_FRACTIONS: given}
    for key, margin in named.items():
        if key != ALL_FRACTIONS and key not in metrics:
            raise InputError(f'--margin: the readers have no metric "{key}"', fix=f"Choose among {', '.join(metrics)}.")
        unit = key in metrics and metrics[key].unit
        if not isinstance(margin, int | float) or not 0 < margin < (math.inf if unit else 1):
            fix = f"Give a positive number ({unit})." if unit else "Give one between 0 and 1: five points are 0.05."
            raise InputError(f"--margin: {margin!r} cannot be a margin", fix=fix)
    default = named.get(ALL_FRACTIONS, DEFAULT_MARGIN)
    return {key: named.get(key, None if metric.unit else default) for key, metric in metrics.items()}


def verdict_of(low: float, high: float, margin: float) -> PanelVerdict:
    """The verdict on an interval of a difference, where more is better."""
    return "superior" if low > 0 else "non-inferior" if low > -margin else "inferior" if high < -margin else "undecided"


class _Sample:
    """Some runs' values of one metric on the cases that all of them scored, and the same without each patient."""

    def __init__(self, runs: Sequence[StoredRun], metric: Metric) -> None:
        self._metric, self._plan = metric, runs[0].plan
        self._plays, dropped = shared_cases(runs, metric.key, same_repeats=metric.pool is not mean)
        self.cases = sorted(self._plays[0])
        self.unscored = sum(count for reason, count in dropped.items() if reason != OUTSIDE_LIMIT)
        self._groups = list(map(self._plan.group_of, self.cases))
        self.patients = len(set(self._groups))
        self.values: Floats = np.full(len(runs), math.nan)
        if self.cases:
            by_case, self._value = case_sums(metric, self._plays)
            self._sums = [sum_by_group(own.T, self._groups) for own in by_case]
            self.values = np.array([self._value(own.sum(axis=1)) for own in self._sums])

    def panel(self, *, against_first: bool = False) -> PanelMean | None:
        """The mean of all runs, or of the first one's differences from the others. None if its variance is unknown."""
        if self.patients < 2:
            return None
        values, rest = self.values, np.array([without_each(own, self._value) for own in self._sums])
        if not (np.isfinite(rest).all() and np.isfinite(values).all()):
            return None
        return (
            PanelMean.of(values[1:], rest[1:], (values[:1], rest[:1])) if against_first else PanelMean.of(values, rest)
        )

    def interval(self, panel: PanelMean | None) -> tuple[float | None, float | None]:
        largest = self._largest() if panel and self._metric.unit else None
        if panel is None or largest == 0:
            return None, None
        low, high = panel.interval(unseen_share(self._counts()), largest)
        return rounded(float(low)), rounded(float(high))

    def _largest(self) -> float:
        """A metric with a unit has no known range, so the largest value of any case stands in for it."""
        scores = (score for run in self._plays for plays in run.values() for play in plays.values() for score in play)
        return max(abs(own_value(self._metric, score) or 0.0) for score in scores)

    def _counts(self) -> Floats:
        """How much each patient has of each class that the metric averages over, as [classes, patients]."""
        from scipy.sparse import coo_array

        sums: Any = self._sums[0]
        if self._metric.pool is mean:  # Each class has two sorted keys: its count of cases, then its sum.
            return np.asarray(sums[::2].toarray())
        if self._metric.first_key_weighs:
            return np.asarray(sums[:1].toarray())
        classes, hook = [], self._plan.suite.reporting().classes
        for case in self.cases:
            item, [play, *_] = self._plan.items[case], self._plays[0][case].values()
            classes.append((item.reference.task, *(hook(item, play[0]) or ())[:1]))
        return np.asarray(coo_array((np.ones(len(classes)), (index_of(classes), index_of(self._groups)))).toarray())


def _against(position: int, runs: Sequence[StoredRun], metric: Metric, margin: float | None) -> AgainstPanel:
    """Hold the first of `runs` against the others, who are the readers."""
    if why := why_incomparable(runs, metric.key):
        return AgainstPanel(run=position, n=0, groups=0, remark=why)
    sample = _Sample(runs, metric)
    value, panel, spread = float(sample.values[0]), float(sample.values[1:].mean()), sample.panel(against_first=True)
    low, high = sample.interval(spread)
    unscored = sample.unscored or any(run.results.metrics[metric.key].unscored for run in runs)
    obstacles = {
        "the cases are too few or too alike for an interval": low is None,
        "the interval holds for this one reader only": len(runs) == 2,
        "unread or unscored cases could change it": unscored,
        f"it needs a margin ({metric.unit}), as in --margin {metric.key}=0.5": margin is None,
        f"a metric with a unit needs {FEW_PATIENTS} patients": metric.unit and sample.patients < FEW_PATIENTS,
    }
    verdict, remark = None, next((why for why, applies in obstacles.items() if applies), "")
    if not remark and low is not None and high is not None and margin is not None:
        gain = (low, high) if metric.higher_is_better else (-high, -low)
        verdict, remark = _qualified(verdict_of(*gain, margin), gain[1], panel, runs, metric, margin)
    other_test = f"its test differs from the readers' in {names}" if (names := ", ".join(_other_tests(runs))) else ""
    return AgainstPanel(
        run=position,
        n=len(sample.cases),
        groups=sample.patients,
        value=rounded(value),
        panel=rounded(panel),
        difference=rounded(value - panel),
        low=low,
        high=high,
        standard_error=rounded(float(spread.standard_error)) if spread else None,
        hillis_df=rounded(float(spread.hillis_df)) if spread and spread.between > 1e-20 else None,
        verdict=verdict,
        remark="; ".join(filter(None, [remark, other_test])),
    )


def _qualified(
    verdict: PanelVerdict, most_gain: float, panel: float, runs: Sequence[StoredRun], metric: Metric, margin: float
) -> tuple[PanelVerdict | None, str]:
    """Withhold a favourable verdict that takes no skill, and give what must be said beside one that stands."""
    if verdict not in ("superior", "non-inferior"):
        return verdict, ""
    line = run_line(metric, runs[0].results)
    if line.is_only_a_cost:
        return verdict, "saying nothing does as well, so read it beside the other scores"
    sign = 1 if metric.higher_is_better else -1
    if line.floor is not None and sign * (line.floor - panel) > -margin and line.against_floor != BETTER:
        return None, f"{GUESSING} earns {figure(line.floor, metric.unit)}, which is within the margin too"
    return verdict, "worse than the panel, by less than the margin" if most_gain < 0 else ""


def _other_tests(runs: Sequence[StoredRun]) -> list[str]:
    """The names of the options that change the test itself, and in which these runs differ."""
    tests = [run.dividing_options for run in runs]
    names = dict.fromkeys(name for test in tests for name in test)
    return [name.replace("_", " ") for name in names if any(test.get(name) != tests[0].get(name) for test in tests)]
