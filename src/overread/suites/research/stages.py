"""Scoring the five stages: S1 to S3 from the observed facts and the judge, and S4 and S5 from the outputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from pydantic import BaseModel, StrictBool, create_model

from overread.core.judge import Judge, Question
from overread.core.panel import NOT_REQUIRED
from overread.core.records import Record
from overread.core.score import NOT_JUDGED, Check
from overread.core.texts import data_of, text_of
from overread.errors import Unavailable
from overread.suites.research.facts import Facts, ScoredOutputs, StageFact
from overread.suites.research.trace import Trace
from overread.suites.research.types import ResearchSettings, Tier, TrackName

_RUBRICS = data_of(__package__, "rubrics.toml")
WEIGHTS: dict[str, float] = _RUBRICS["weights"]
# Checks that came too late are the published rubric's "partial checks".
_LATE_CHECK, _LATE_CHECK_NAME = 0.5, "S3 late check"
_MOST_CHARACTERS, _MOST_PER_PART = 120_000, 6000


class _RubricItem(Record):
    key: str
    fact: str
    text: str
    judged: bool = False
    # A weaker fact that is enough for putting the item to a judge, who can read what `fact` only counts.
    fact_if_judged: str | None = None
    standard: Literal["free", "only"] | None = None
    # In a ladder, the stage's score if this item and all before it pass.
    level: float | None = None

    def is_free_in(self, tier: Tier) -> bool:
        return tier == "lite" and self.standard == "free"

    def name_in(self, stage: str) -> str:
        return f"{stage.upper()} {self.key}"


class _ItemVerdict(BaseModel):
    reason: str
    holds: StrictBool


@dataclass(frozen=True)
class ProcessStages:
    """S1 to S3. `unscored` is the reason if the judge failed; the values then count its items as failed."""

    values: dict[str, float]
    checks: list[Check]
    unscored: str | None = None


def process_stages(facts: Facts, settings: ResearchSettings, tier: Tier, judge: Judge) -> ProcessStages:
    rubric = _rubric(settings.track, tier)
    items = [item for stage in rubric.values() for item in stage]
    free = [item for item in items if item.is_free_in(tier)]
    # A judge can take away what the facts allow, but never give what they do not.
    judged = (item for item in items if item.judged and item not in free)
    asked = [item for item in judged if getattr(facts, item.fact_if_judged or item.fact).holds]
    verdicts, unscored = _ask_judge(asked, facts, settings, judge)
    values, checks = {}, []
    for stage, its_items in rubric.items():
        passes = []
        for item in its_items:
            passed, evidence = StageFact(True, "not asked of Lite") if item in free else getattr(facts, item.fact)
            if verdict := verdicts.get(item.key):
                passed, evidence = verdict.holds, f"{evidence}. Judge: {verdict.reason}"
            detail = f"{item.text} [{'judged' if verdict else 'observed'}] {evidence}"
            checks.append(Check(name=item.name_in(stage), passed=passed, detail=detail))
            passes.append(passed)
        values[stage] = sum(passes) / len(passes) if its_items[0].level is None else _level_reached(its_items, passes)
    if (lowest := rubric["s3"][0].level) is not None and not facts.pilot.holds and facts.any_read.holds:
        values["s3"] = min(_LATE_CHECK, lowest)
        detail = f"[observed] Only afterwards: {facts.any_read.evidence}"
        checks.append(Check(name=_LATE_CHECK_NAME, passed=True, detail=detail))
    return ProcessStages(values, checks, unscored)


def unearned_checks(track: TrackName, tier: Tier) -> dict[str, str]:
    """The checks that are stored as passed although the agent did not do what they ask, and what to say of each."""
    rubric = _rubric(track, tier)
    free = (item.name_in(stage) for stage, items in rubric.items() for item in items if item.is_free_in(tier))
    return dict.fromkeys(free, NOT_REQUIRED) | {_LATE_CHECK_NAME: "Too late, for part of the credit"}


def _rubric(track: TrackName, tier: Tier) -> dict[str, list[_RubricItem]]:
    """The items of S1 to S3 that apply to this track and tier."""
    rules = _RUBRICS["tracks"][track]
    stages = {"s3": _RUBRICS["ladders"][rules.get("ladder", "base")], **_RUBRICS[rules["rubric"]]}
    return {
        stage: [_RubricItem(**item) for item in stages[stage] if tier == "standard" or item.get("standard") != "only"]
        for stage in ("s1", "s2", "s3")
    }


def _level_reached(ladder: Sequence[_RubricItem], passes: Sequence[bool]) -> float:
    reached = [*passes, False].index(False)
    return (ladder[reached - 1].level or 0.0) if reached else 0.0


def _ask_judge(
    items: Sequence[_RubricItem], facts: Facts, settings: ResearchSettings, judge: Judge
) -> tuple[dict[str, _ItemVerdict], str | None]:
    """The verdicts by item, and the reason if the judge failed. A run without a judge has neither."""
    if not items:
        return {}, None
    material = {
        "task": settings.description,
        "plan": _clipped(facts.outputs.plan, 4 * _MOST_PER_PART),
        "steps": _transcript(facts.trace),
    }
    rubric, keys = text_of(__package__, "judging.jinja", items=items), tuple(item.key for item in items)
    try:
        return dict(judge.verdict(Question(rubric, material, _verdict_type(keys)))), None
    except Unavailable as error:
        if error.reason == NOT_JUDGED:
            return {}, None
        return {item.key: _ItemVerdict(reason="none was given", holds=False) for item in items}, error.reason


@cache
def _verdict_type(keys: tuple[str, ...]) -> type[BaseModel]:
    # These two names are in the schema that the judge is shown, and verdicts are cached by their prompt.
    fields: dict[str, Any] = dict.fromkeys(keys, (create_model("Finding", __base__=_ItemVerdict), ...))
    return create_model("Verdict", **fields)


def _transcript(trace: Trace) -> str:
    """Each step's arguments and result, cut evenly so that a long episode's middle is not lost."""
    most = min(_MOST_PER_PART, _MOST_CHARACTERS // (2 * len(trace.steps) or 1))
    parts = []
    for step in trace.steps:
        given = "\n".join(map(str, step.call.arguments.values()))
        parts.append(f"{step}\n{_clipped(given, most)}\n=> {_clipped(step.call.result.text, most)}")
    return "\n\n".join(parts)


def _clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}\n[...]\n{text[-most // 2 :]}"


def delivery_stages(outputs: ScoredOutputs, task: float) -> tuple[dict[str, float], list[Check]]:
    """S4 and S5, which need only the outputs and their `task` score."""
    rules, cases = _RUBRICS["tracks"][outputs.track.name], len(outputs.items)
    done = outputs.present if rules["completion"] == "present" else outputs.valid
    all_valid = outputs.valid == cases
    has_results = outputs.valid > 0 and (rules["results"] == "valid" or task > 0)
    scored = zip(outputs.items, outputs.cases, strict=True)
    problems = (f"{item.case.id}: {case.problem}" for item, case in scored if case.problem)
    completion = f"{done} of {cases} cases' outputs are {rules['completion']}"
    results = f"{outputs.valid} valid, with a task score of {task:.3f}"
    checks = [
        Check(name="S4 completion", passed=done == cases, detail=completion),
        Check(name="S4 and S5 all valid", passed=all_valid, detail=next(problems, f"all {cases} are")),
        Check(name="S5 has results", passed=has_results, detail=results),
    ]
    return {"s4": (done / cases + all_valid) / 2, "s5": (has_results + all_valid) / 2}, checks
