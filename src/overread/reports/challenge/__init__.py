"""`challenge.json`: one agent's runs under each setting, compared, with a verdict on what its score relies on."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from pydantic import Field

from overread.core.alterations import REGION_SETTINGS, Setting
from overread.core.contract import ChallengeHooks
from overread.core.episode import Usage
from overread.core.records import Record, Stored
from overread.core.results import EpisodeCounts
from overread.core.score import Metric
from overread.reports.challenge.sentences import more_cases_sentence, remarks, verdict_sentence
from overread.reports.challenge.verdict import CasePlays, Drop, Outcomes, Reliance, more_cases, relies_on
from overread.reports.stored import StoredRun
from overread.reports.wording import GUESSING, NOT_DISTINCT, WORSE, figure, run_line
from overread.runner.aggregation import own_value
from overread.runner.plan import Plan

CHALLENGE = "challenge.json"


class TaskChallenge(Record):
    """The same rules on one task's cases. They are not corrected for the number of tasks."""

    relies_on: Reliance
    settings: dict[Setting, Drop]


class Challenge(Stored):
    """What an agent's score relies on. Each setting's run is in the folder of that name, beside this file."""

    benchmark: str
    benchmark_hash: str
    suite: str
    agent: str
    control: bool = Field(description="The agent is a control, not a system under test.")
    synthetic: bool = Field(description="The benchmark's data is generated.")
    metric: str
    relies_on: Reliance
    sentence: str
    more_cases: int | None = Field(description="If undecided: how many more would decide, at the rates seen.")
    complete: bool = Field(description="If not, a verdict is given only where no unscored case could change it.")
    episodes: EpisodeCounts
    settings: dict[Setting, Drop] = Field(description="Each against the original.")
    lesion_contrast: Drop | None = Field(description="lesion-hidden against elsewhere-hidden, on cases with a region.")
    skipped: dict[Setting, str] = Field(description="The settings that the benchmark does not support, and why.")
    tasks: dict[str, TaskChallenge]
    usage: Usage
    notes: tuple[str, ...]


@dataclass(frozen=True)
class ChallengeRuns:
    """The plan of each supported setting, and the runs of those that were started. The original always was."""

    hooks: ChallengeHooks
    plans: Mapping[Setting, Plan]
    runs: Mapping[Setting, StoredRun]
    skipped: Mapping[Setting, str]

    @property
    def original(self) -> StoredRun:
        return self.runs["original"]

    @cached_property
    def metric(self) -> Metric:
        return next(metric for metric in self.original.plan.suite.metrics if metric.key == self.hooks.metric)

    @cached_property
    def plays(self) -> dict[Setting, CasePlays]:
        return {setting: self._plays(setting) for setting in self.plans}

    @cached_property
    def regions(self) -> set[str]:
        return {case for case, item in self.original.plan.items.items() if self.hooks.has_region(item)}

    @cached_property
    def outcomes(self) -> Outcomes:
        plan = self.original.plan
        outcomes = Outcomes.of(self.plays, {case: plan.group_of(case) for case in plan.items}, self.regions)
        return replace(outcomes, of_marks=self.hooks.of_marks)

    def _plays(self, setting: Setting) -> CasePlays:
        if setting not in self.runs:
            return dict.fromkeys(self.plans[setting].items, (None,))
        plays = defaultdict(list)
        for row in self.runs[setting].rows:
            if self.metric.key in row.score.values:
                plays[row.score.case].append(own_value(self.metric, row.score))
        return dict(plays)


def summarise_challenge(played: ChallengeRuns) -> Challenge:
    plan, results = played.original.plan, played.original.results
    outcomes = played.outcomes
    verdict, tasks = relies_on(outcomes), np.array([item.reference.task for item in plan.items.values()])
    planned = sum(len(own.episodes) for own in played.plans.values())
    finished = sum(run.results.episodes.finished for run in played.runs.values())
    more: int | None = None
    notes = []
    if not outcomes.complete:
        notes.append(
            f"{planned - finished:,} of the {planned:,} episodes are unscored, and no drop counts them. "
            "A verdict is given only if it holds however they would have gone."
        )
    elif verdict == "undecided":
        notes.append(more_cases_sentence(more := more_cases(outcomes), outcomes, plan.benchmark.manifest.cases))
    answers = {row.score.expected for row in played.original.rows if row.score.case in played.regions}
    notes += [
        *_about_marks(played),
        *_about_original(played),
        *_lost_answers(played),
        *remarks(verdict, outcomes, one_answer=len(answers) == 1),
    ]
    contrast = outcomes.drop("lesion-hidden", "elsewhere-hidden", outcomes.regions)
    return Challenge(
        **results.model_dump(include={"benchmark", "benchmark_hash", "suite", "agent", "control", "synthetic"}),
        metric=played.metric.key,
        relies_on=verdict,
        sentence=verdict_sentence(verdict, outcomes),
        more_cases=more,
        complete=outcomes.complete,
        episodes=EpisodeCounts(planned=planned, finished=finished, errored=planned - finished),
        settings=_drops(outcomes),
        lesion_contrast=contrast if contrast.cases else None,
        skipped=dict(played.skipped),
        tasks={task: _of_task(outcomes.only(tasks == task)) for task in sorted(set(tasks.tolist()))},
        usage=sum((run.results.usage for run in played.runs.values()), Usage()),
        notes=tuple(notes),
    )


def _drops(outcomes: Outcomes) -> dict[Setting, Drop]:
    return {setting: outcomes.drop(setting) for setting in outcomes.values if outcomes.played(setting).any()}


def _of_task(outcomes: Outcomes) -> TaskChallenge:
    return TaskChallenge(relies_on=relies_on(outcomes), settings=_drops(outcomes))


def _about_marks(played: ChallengeRuns) -> Iterator[str]:
    """What the score is where it is one of marks, and the verdict on the label beside it."""
    if played.hooks.of_marks:
        yield (
            "The score is the share of a case's lesions that were marked, averaged over the cases that have any. "
            "A run's own recall is pooled over lesions, so it can differ."
        )
    if label := played.hooks.label:
        # Covers that follow every lesion can tell the label, so they cannot test it.
        plans = {setting: plan for setting, plan in played.plans.items() if setting not in REGION_SETTINGS}
        outcomes = replace(played, hooks=ChallengeHooks(label, played.hooks.has_region), plans=plans).outcomes
        verdict = relies_on(outcomes)
        yield f'For the label alone, the verdict is "{verdict}". {verdict_sentence(verdict, outcomes)}'


def _about_original(played: ChallengeRuns) -> Iterator[str]:
    """Why the original run may leave a challenge little to find."""
    results, key = played.original.results, played.metric.key
    estimate = results.metrics.get(key)
    if not estimate or estimate.status != "complete":
        return
    if all(row.score.failure and not row.score.answer for row in played.original.rows):
        yield f"The original run has no answer that could be read ({', '.join(results.failures)}). See its report."
    elif (line := run_line(played.metric, results)).against_floor in (NOT_DISTINCT, WORSE):
        verdict = line.against_floor.replace("the floor", f"{GUESSING} (the floor)")
        yield (
            f"The original score, {figure(estimate.value)}, is {verdict}, which earns {figure(line.floor)}, "
            "so there may be no skill for a setting to take away."
        )


def _lost_answers(played: ChallengeRuns) -> Iterator[str]:
    """The settings whose drop is partly one of crashes, refusals and unreadable replies, and not of wrong answers."""
    unanswered = {row.score.case for row in played.original.rows if row.score.failure and not row.score.answer}
    for setting, run in played.runs.items():
        scores = (row.score for row in run.rows if not row.fault and row.score.case not in unanswered)
        if lost := Counter(score.failure for score in scores if score.failure and not score.answer):
            yield (
                f"Under {setting}, {lost.total():,} of {len(run.rows):,} episodes gave no answer that could be read "
                f"({', '.join(sorted(lost))}), though the original did. They score zero, and count in its drop."
            )
