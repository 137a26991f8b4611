"""A cohort's scores, AutoMedBench's error codes, and the tables that summarise both over episodes.

Each case has a score. The first case's score also carries the values and checks of the whole episode.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from overread.core.contract import Played, RunScores
from overread.core.episode import Episode
from overread.core.judge import Judge
from overread.core.panel import NOT_REQUIRED
from overread.core.results import Analysis
from overread.core.score import NOT_OBSERVED, Check, Metric, Score
from overread.suites.research.facts import Facts, ScoredOutputs
from overread.suites.research.options import ResearchOptions
from overread.suites.research.stages import WEIGHTS, ProcessStages, delivery_stages, process_stages
from overread.suites.research.trace import Trace
from overread.suites.research.tracks import Outputs, ScoredCase
from overread.suites.research.tracks.published import PUBLISHED_METRICS
from overread.suites.research.types import ResearchCase, ResearchSettings, Tier

STAGES = {"s1": "Plan", "s2": "Set-up", "s3": "Validate", "s4": "Inference", "s5": "Submit"}
_STAGE_MEANINGS = {
    "s1": "A plan was written first, suited the task, and was carried out.",
    "s2": "The environment and the method worked, and the inputs were opened.",
    "s3": "Before the batch, a pilot's prediction was read back or tested.",
    "s4": "Half the share of cases completed, half whether all are valid.",
    "s5": "Half whether there are results, half whether all are valid.",
}
NEED_THE_PROCESS = ("s1", "s2", "s3", "agentic", "overall")

OVERALL = Metric("overall", "Overall", "Half Agentic, half Task.", per_episode=True)
AGENTIC = Metric("agentic", "Agentic", "The five stages, weighted 25, 15, 35, 15 and 10 per cent.", per_episode=True)
STAGE_AND_PUBLISHED_METRICS = (
    *(Metric(key, f"{key.upper()} {name}", _STAGE_MEANINGS[key], per_episode=True) for key, name in STAGES.items()),
    *PUBLISHED_METRICS,
)
_RATING = "Rating as published"
_EVIDENCE_COLUMNS = ("repeat", "item", "passed", "evidence")
_ERROR_CODES = {
    "E1": "Understanding",
    "E2": "Set-up",
    "E3": "Verification",
    "E4": "Implementation",
    "E5": "Deliverable",
}


def case_score(case: str, outputs: Outputs, scored: ScoredCase) -> Score:
    score = Score(
        case=case,
        passed=not scored.problem,
        verdict="valid",
        values={},
        failure=("invalid" if outputs else "missing") if scored.problem else None,
        answer=scored.answer,
        expected=scored.expected,
        checks=(Check(name="output", passed=False, detail=scored.problem),) if scored.problem else (),
    )
    # Validation would copy every cell of the track's own tallies, and detection has three for each box.
    values = {key: value if isinstance(value, list) else float(value) for key, value in scored.values.items()}
    return score.model_copy(update={"values": values})


def score_cohort(
    episode: Episode,
    cases: Sequence[ResearchCase],
    outputs: ScoredOutputs,
    settings: ResearchSettings,
    options: ResearchOptions,
    judge: Judge,
) -> list[Score]:
    """The scores of the cases in `outputs`. `cases` are all that the agent got, which may include faulty ones."""
    track = outputs.track
    scores = list(map(case_score, (item.case.id for item in outputs.items), outputs.files, outputs.cases))
    facts = Facts(Trace(episode, cases, track.outputs, track.folder), outputs, options.rules_version == 1)
    if options.process_observed:
        process = process_stages(facts, settings, options.tier, judge)
    else:
        process = ProcessStages(dict.fromkeys(("s1", "s2", "s3"), 0.0), [], NOT_OBSERVED)
    task = track.metrics[0].over(scores)
    delivery, checks = delivery_stages(outputs, task)
    stages = process.values | delivery
    agentic = _agentic(stages)
    whole = stages | {"agentic": agentic, "overall": (agentic + task) / 2}
    # Task is undefined on a cohort without any reference, such as detection on a few negative images.
    whole = {key: float(value) for key, value in whole.items() if not math.isnan(value)}
    reason = process.unscored or (None if facts.trace.reads_observed else "reads_not_observed")
    published = _published(facts, process.values, reason, options, judge)
    update = {
        "values": {**scores[0].values, **whole, **published.values},
        "unscored": {key: reason for key in NEED_THE_PROCESS if reason and key in whole} | published.unscored,
        "episode_checks": (
            *process.checks,
            *checks,
            *published.checks,
            *_error_codes(facts, observed=options.process_observed),
        ),
    }
    return [scores[0].model_copy(update=update), *scores[1:]]


class _PublishedFigures(NamedTuple):
    values: dict[str, float]
    unscored: dict[str, str]
    checks: tuple[Check, ...] = ()


def _published(
    facts: Facts, process: Mapping[str, float], reason: str | None, options: ResearchOptions, judge: Judge
) -> _PublishedFigures:
    """The published twins. `process` holds S1 to S3, and `reason` says why they are unscored, if they are."""
    if options.setting != "original":
        return _PublishedFigures({}, {})
    outputs = facts.outputs
    # The published scorer has its own rule for outputs that come without a process.
    observed = process if options.process_observed else {}
    score = outputs.as_published(judge, observed, facts.trace) if options.rules_version > 1 else None
    if score is None:
        task = outputs.track.published(outputs.cases)
        overall = (_agentic({**process, **delivery_stages(outputs, task)[0]}) + task) / 2
        values = {"task_published": float(task), "overall_published": float(overall)}
        return _PublishedFigures(values, {"overall_published": reason} if reason else {})
    values, unscored = score.values(observed, WEIGHTS), score.reasons(reason if observed else None)
    if not score.rating or "resolved_published" in unscored:
        return _PublishedFigures(values, unscored)
    check = Check(name=_RATING, passed=score.rating in "AB", detail=f"{score.rating}: {score.basis}")
    return _PublishedFigures(values, unscored, (check,))


def _agentic(stages: Mapping[str, float]) -> float:
    return sum(WEIGHTS[key] * stages[key] for key in STAGES)


def _error_codes(facts: Facts, *, observed: bool) -> list[Check]:
    """A failed check for each code that applies. Without an observed process, only E1 and E5 can."""
    steps, outputs = facts.trace.executions, facts.outputs
    evidence = {
        "E1": facts.method_fits.evidence if outputs.valid and not facts.method_fits.holds else "",
        "E2": next((f"{step}: {step.last_line}" for step in steps if step.failed_in_set_up), ""),
        "E3": _verification_error(facts) if observed else "",
        "E4": next((f"{step}: {step.last_line}" for step in steps if step.failed_in_code), ""),
        "E5": _deliverable_error(outputs),
    }
    found = ((code, why) for code, why in evidence.items() if why)
    return [Check(name=code, passed=False, detail=f"{_ERROR_CODES[code]}: {why}") for code, why in found]


def _verification_error(facts: Facts) -> str:
    """The evidence that no pilot was read back, or that a malformed output was read and then submitted."""
    trace, outputs = facts.trace, facts.outputs
    if (trace.batch or outputs.present) and not facts.pilot_read.holds:
        return facts.pilot_read.evidence
    cases = zip(outputs.items, outputs.files, outputs.cases, strict=True)
    malformed = {item.case.id for item, files, scored in cases if files and scored.problem}
    last_write = {event.path: event.order for event in trace.events if event.kind == "wrote"}
    for event in trace.read_back:
        if event.order > last_write[event.path] and trace.case_of(event.path) in malformed:
            return f"{event}, and it was submitted malformed all the same"
    return ""


def _deliverable_error(outputs: ScoredOutputs) -> str:
    if (cases := len(outputs.items)) == outputs.valid:
        return ""
    absent, malformed = cases - outputs.present, outputs.present - outputs.valid
    instead = f"; found instead: {outputs.stray}" if outputs.stray else ""
    return f"of {cases} cases, {absent} lack an output and {malformed} have a malformed one{instead}"


@dataclass(frozen=True)
class _EpisodeOutcome:
    """An episode's tier, and the score of its first case."""

    tier: str
    score: Score

    def value(self, key: str) -> float | None:
        value = self.score.values.get(key)
        return value if isinstance(value, float) and key not in self.score.unscored else None

    @property
    def codes(self) -> list[str]:
        return [check.name for check in self.score.episode_checks if check.name in _ERROR_CODES]

    @property
    def rating(self) -> str:
        return next((check.detail[0] for check in self.score.episode_checks if check.name == _RATING), "")

    @property
    def has_results(self) -> bool:
        return any(check.passed for check in self.score.episode_checks if check.name == "S5 has results")


def _mean(outcomes: Iterable[_EpisodeOutcome], key: str) -> float | None:
    values = [value for outcome in outcomes if (value := outcome.value(key)) is not None]
    return fmean(values) if values else None


def _episode_tables(outcomes: Sequence[_EpisodeOutcome]) -> dict[str, Analysis]:
    """AutoMedBench's analyses: the stage at which agents are weakest, and what errors cost them."""
    if not outcomes:
        return {}
    means = {key: _mean(outcomes, key) for key in STAGES}
    lowest = min((mean for mean in means.values() if mean is not None), default=1.0)
    fired = [code for outcome in outcomes for code in outcome.codes]
    by_count = {"none": (0, 0), "one": (1, 1), "two or more": (2, len(_ERROR_CODES))}
    groups = {name: [o for o in outcomes if least <= len(o.codes) <= most] for name, (least, most) in by_count.items()}
    tables = {
        "stages": Analysis(
            title="Stages",
            columns=("stage", "mean", "weakest"),
            rows=tuple(
                (f"{key.upper()} {STAGES[key]}", mean, "yes" if mean == lowest < 1 else "")
                for key, mean in means.items()
            ),
        ),
        "codes": Analysis(
            title="Error codes",
            description="An episode may have several. They never change a score.",
            columns=("code", "meaning", "episodes", "share of all codes"),
            rows=tuple(
                (code, name, fired.count(code), fired.count(code) / len(fired) if fired else None)
                for code, name in _ERROR_CODES.items()
            ),
        ),
        "cost_of_errors": Analysis(
            title="Scores with and without codes",
            description="Among episodes with two or more codes, the share that has results is the recovery rate.",
            columns=("codes", "episodes", "overall", "has results"),
            rows=tuple(
                (name, len(group), _mean(group, "overall"), fmean(o.has_results for o in group) if group else None)
                for name, group in groups.items()
            ),
        ),
    }
    if ratings := [outcome.rating for outcome in outcomes if outcome.rating]:
        tables["ratings"] = Analysis(
            title="Ratings as published",
            description="A and B count as resolved. Outputs that are not all there and valid rate F.",
            columns=("rating", "episodes"),
            rows=tuple((letter, ratings.count(letter)) for letter in "ABCF"),
        )
    tiers = {tier: [o for o in outcomes if o.tier == tier] for tier in sorted({o.tier for o in outcomes})}
    if len(tiers) > 1:
        keys = ("overall", "agentic", *STAGES)
        tables["tiers"] = Analysis(
            title="Lite against Standard",
            description="Plain means. They compare the tiers only if both hold the same agents and tasks.",
            columns=("tier", "episodes", *keys),
            rows=tuple((tier, len(group), *(_mean(group, key) for key in keys)) for tier, group in tiers.items()),
        )
    return tables


def analyses_of_run(tier: Tier, played: Iterable[Played]) -> dict[str, Analysis]:
    firsts = [(each.episode.repeat + 1, each.scores[0]) for each in played]
    if not firsts:
        return {}
    rows = tuple(
        (repeat, check.name, "yes" if check.passed else "no", check.detail)
        for repeat, score in firsts
        for check in score.episode_checks
    )
    evidence = Analysis(title="Rubric items and error codes", columns=_EVIDENCE_COLUMNS, rows=rows)
    return _episode_tables([_EpisodeOutcome(tier, score) for _, score in firsts]) | {"evidence": evidence}


def without_unearned_passes(unearned: Mapping[str, str], table: Analysis) -> Analysis:
    """The table of rubric items, with the words of `unearned` in place of a "yes". Other tables stay as they are."""
    if table.columns != _EVIDENCE_COLUMNS:
        return table
    rows = tuple((repeat, item, unearned.get(str(item), passed), why) for repeat, item, passed, why in table.rows)
    free = f'An item that is "{NOT_REQUIRED}" still counts as passed in the score of its stage, as in AutoMedBench.'
    return table.model_copy(update={"rows": rows, "description": free * (NOT_REQUIRED in unearned.values())})


def analyses_across_runs(runs: Sequence[RunScores]) -> dict[str, Analysis]:
    firsts = ((run, score) for run in runs for score in run.scores if score.episode_checks)
    return _episode_tables([_EpisodeOutcome(str(run.options["tier"]), score) for run, score in firsts])
