"""One cohort's episode, as a score per case and the episode's own on the first."""

import math

from overread.core.episode import Episode
from overread.core.judge import Judge
from overread.core.score import NOT_OBSERVED, Check, Metric, Score
from overread.suites.research.codes import error_codes
from overread.suites.research.facts import Facts
from overread.suites.research.handed import Handed
from overread.suites.research.options import ResearchOptions
from overread.suites.research.stages import WEIGHTS, Process, delivery_stages, process_stages
from overread.suites.research.trace import Trace
from overread.suites.research.tracks import Outputs, ScoredCase
from overread.suites.research.types import ResearchSettings

STAGES = {"s1": "Plan", "s2": "Set-up", "s3": "Validate", "s4": "Inference", "s5": "Submit"}
_STAGE_MEANINGS = {
    "s1": "A plan was written first, suited the task, and was carried out.",
    "s2": "The environment and the method worked, and the inputs were opened.",
    "s3": "A pilot output existed, was read back, and came before the batch.",
    "s4": "Half the share of cases completed, half whether all are valid.",
    "s5": "Half whether there are results, half whether all are valid.",
}
_OF_THE_PROCESS = ("s1", "s2", "s3", "agentic", "overall", "overall_published")

OVERALL = Metric("overall", "Overall", "Half Agentic, half Task.", per_episode=True)
AGENTIC = Metric("agentic", "Agentic", "The five stages, weighted 25, 15, 35, 15 and 10 per cent.", per_episode=True)
FURTHER = (
    *(Metric(key, f"{key.upper()} {name}", _STAGE_MEANINGS[key], per_episode=True) for key, name in STAGES.items()),
    Metric("task_published", "Task as published", "With AutoMedBench's own averaging and gates.", per_episode=True),
    Metric(
        "overall_published", "Overall as published", "Overall with that Task, and its gate on S5.", per_episode=True
    ),
)


def case_score(case: str, outputs: Outputs, marked: ScoredCase) -> Score:
    score = Score(
        case=case,
        passed=not marked.problem,
        verdict="valid",
        values={},
        failure=("invalid" if outputs else "missing") if marked.problem else None,
        answer=marked.answer,
        expected=marked.expected,
        checks=(Check(name="output", passed=False, detail=marked.problem),) if marked.problem else (),
    )
    # Validation would copy every cell of the track's own tallies, and detection has three for each box.
    values = {key: value if isinstance(value, list) else float(value) for key, value in marked.values.items()}
    return score.model_copy(update={"values": values})


def score_cohort(
    episode: Episode, handed: Handed, settings: ResearchSettings, options: ResearchOptions, judge: Judge
) -> list[Score]:
    scores = [
        case_score(item.case.id, outputs, marked)
        for item, outputs, marked in zip(handed.items, handed.outputs, handed.marked, strict=True)
    ]
    facts = Facts(
        Trace(episode, [item.case for item in handed.items], handed.track.outputs, handed.track.folder), handed
    )
    task, published = handed.track.metrics[0].over(scores), handed.track.published(handed.marked)
    if not options.process_observed:
        process = Process(dict.fromkeys(("s1", "s2", "s3"), 0.0), [], NOT_OBSERVED)
    else:
        process = process_stages(facts, settings, options.tier, judge)
    delivery, checks = delivery_stages(handed, settings, task)
    stages, gated = process.values | delivery, process.values | delivery_stages(handed, settings, published)[0]
    agentic, agentic_published = (sum(WEIGHTS[key] * its[key] for key in STAGES) for its in (stages, gated))
    whole = stages | {"agentic": agentic, "overall": (agentic + task) / 2}
    whole |= {"task_published": published, "overall_published": (agentic_published + published) / 2}
    # Task is undefined on a cohort without any reference, such as detection on a few negative images.
    whole = {key: value for key, value in whole.items() if not math.isnan(value)}
    reason = process.unscored or (None if facts.trace.reads_observed else "reads_not_observed")
    update = {
        "values": {**scores[0].values, **{key: float(value) for key, value in whole.items()}},
        "unscored": {key: reason for key in _OF_THE_PROCESS if key in whole} if reason else {},
        "episode_checks": (*process.checks, *checks, *error_codes(facts, observed=options.process_observed)),
    }
    return [scores[0].model_copy(update=update), *scores[1:]]
