"""Scoring the five stages: S1 to S3 from the observed facts and the judge, and S4 and S5 from the outputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from overread.core.judge import Judge
from overread.core.panel import NOT_REQUIRED
from overread.core.score import Check
from overread.core.texts import data_of
from overread.suites.research.facts import Facts, ScoredOutputs, StageFact
from overread.suites.research.judging import RubricItem, judged_items
from overread.suites.research.types import ResearchSettings, Tier, TrackName

_RUBRICS = data_of(__package__, "rubrics.toml")
WEIGHTS: dict[str, float] = _RUBRICS["weights"]
# Checks that came too late are the published rubric's "partial checks".
_LATE_CHECK, _LATE_CHECK_NAME = 0.5, "S3 late check"


@dataclass(frozen=True)
class ProcessStages:
    """S1 to S3. `unscored` is the reason if the judge failed; the values then count its items as failed."""

    values: dict[str, float]
    checks: list[Check]
    unscored: str | None = None


def process_stages(facts: Facts, settings: ResearchSettings, tier: Tier, judge: Judge) -> ProcessStages:
    rubric = _rubric(settings.track, tier, first_rules=facts.first_rules)
    items = [item for stage in rubric.values() for item in stage]
    free = [item for item in items if item.is_free_in(tier)]
    method = facts.outputs.track.guidance(settings, tier).method
    asked = [item for item in items if item not in free]
    verdicts, unscored = judged_items(asked, facts, settings.description, method, judge)
    values, checks = {}, []
    for stage, its_items in rubric.items():
        passes = []
        for item in its_items:
            passed, evidence = StageFact(True, "not asked of Lite") if item in free else getattr(facts, item.fact)
            if verdict := verdicts.get(item.key):
                passed, evidence = verdict.holds, f"{evidence}. {verdict.evidence}"
            detail = f"{item.text} [{'judged' if verdict else 'observed'}] {evidence}"
            checks.append(Check(name=item.name_in(stage), passed=passed, detail=detail))
            passes.append(passed)
        values[stage] = sum(passes) / len(passes) if its_items[0].level is None else _level_reached(its_items, passes)
    lowest = rubric["s3"][0].level
    if lowest is not None and not (facts.pilot.holds or values["s3"]) and facts.any_read.holds:
        values["s3"] = min(_LATE_CHECK, lowest)
        detail = f"[observed] Only afterwards: {facts.any_read.evidence}"
        checks.append(Check(name=_LATE_CHECK_NAME, passed=True, detail=detail))
    return ProcessStages(values, checks, unscored)


def unearned_checks(track: TrackName, tier: Tier) -> dict[str, str]:
    """The checks that are stored as passed although the agent did not do what they ask, and what to say of each."""
    rubric = _rubric(track, tier)
    free = (item.name_in(stage) for stage, items in rubric.items() for item in items if item.is_free_in(tier))
    return dict.fromkeys(free, NOT_REQUIRED) | {_LATE_CHECK_NAME: "Too late, for part of the credit"}


def _rubric(track: TrackName, tier: Tier, *, first_rules: bool = False) -> dict[str, list[RubricItem]]:
    """The items of S1 to S3 that apply to this track and tier."""
    rules = _RUBRICS["tracks"][track]
    stages = {"s3": _RUBRICS["ladders"][rules.get("ladder", "base")], **_RUBRICS[rules["rubric"]]}

    def worded(item: dict[str, Any]) -> RubricItem:
        return RubricItem(**item | {"text": item.get("first_text", item["text"])} if first_rules else item)

    return {
        stage: [worded(item) for item in stages[stage] if tier == "standard" or item.get("standard") != "only"]
        for stage in ("s1", "s2", "s3")
    }


def _level_reached(ladder: Sequence[RubricItem], passes: Sequence[bool]) -> float:
    reached = [*passes, False].index(False)
    return (ladder[reached - 1].level or 0.0) if reached else 0.0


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
