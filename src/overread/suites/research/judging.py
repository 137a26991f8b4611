"""Asking the judge about the items of S1 to S3, and whether a step that it cites can bear its verdict."""

from collections.abc import Sequence
from functools import cache
from typing import Any, Literal

from pydantic import BaseModel, StrictBool, StrictInt, create_model

from overread.core.judge import Judge, Question
from overread.core.records import Record
from overread.core.score import NOT_JUDGED
from overread.core.texts import text_of
from overread.errors import Unavailable, some
from overread.suites.research.facts import Facts, StageFact
from overread.suites.research.trace import PLAN, WORKSPACE, Trace, TraceStep
from overread.suites.research.types import Tier

_MOST_CHARACTERS, _MOST_PER_PART = 120_000, 6000


class RubricItem(Record):
    key: str
    fact: str
    text: str
    first_text: str | None = None  # Its wording under the first rules, where that differs.
    judged: bool = False
    # A weaker fact that is enough for the judge's word to stand, since it can read what `fact` only counts.
    fact_if_judged: str | None = None
    # The kind of step by which a judge can pass the item although its fact was not observed.
    shown_by: Literal["plan", "run", "pilot"] | None = None
    standard: Literal["free", "only"] | None = None
    # In a ladder, the stage's score if this item and all before it pass.
    level: float | None = None

    def is_free_in(self, tier: Tier) -> bool:
        return tier == "lite" and self.standard == "free"

    def name_in(self, stage: str) -> str:
        return f"{stage.upper()} {self.key}"


class _FirstVerdict(BaseModel):
    reason: str
    holds: StrictBool


class _ItemVerdict(_FirstVerdict):
    step: StrictInt | None = None


def judged_items(
    items: Sequence[RubricItem], facts: Facts, task: str, method: str, judge: Judge
) -> tuple[dict[str, StageFact], str | None]:
    """What the judge decided, by item, and the reason if it failed. A run without a judge has neither.

    It can withhold any item that is `judged`. It can give one whose fact was not observed only by citing a step.
    """
    observed = {item.key: getattr(facts, item.fact_if_judged or item.fact).holds for item in items}
    bearing = {item.key: _steps_that_bear(item, facts) for item in items if not observed[item.key]}
    asked = [item for item in items if (item.judged if observed[item.key] else bearing[item.key])]
    if not asked:
        return {}, None
    try:
        verdicts = dict(judge.verdict(_question(asked, facts, task, method)))
    except Unavailable as error:
        if error.reason == NOT_JUDGED:
            return {}, None
        return {item.key: StageFact(False, "Judge: none was given") for item in asked}, error.reason
    decided = {}
    for key, verdict in verdicts.items():
        holds, evidence = verdict.holds, f"Judge: {verdict.reason}"
        if holds and key in bearing:
            holds = verdict.step in bearing[key]
            if holds:
                evidence += f" (given for step {verdict.step}, {facts.trace.steps[verdict.step - 1]})"
            else:
                evidence += " (but it cites no step that can show this)"
        decided[key] = StageFact(holds, evidence)
    return decided, None


def _steps_that_bear(item: RubricItem, facts: Facts) -> set[int]:
    """The numbers of the steps that did enough, by what was observed of them, for the item to be true."""
    trace = facts.trace
    if facts.first_rules or not item.shown_by:
        return set()
    if item.shown_by == "plan":
        written = (event for event in trace.events if event.kind == "wrote" and event.path == WORKSPACE + PLAN)
        events = list(filter(trace.before_batch, written)) if facts.plan_has_words else []
    else:
        # The step worked on the data: its code read an input, or it read what such a step had written.
        events, made, working = [], set[str](), set[TraceStep]()
        inputs = {event for event in trace.inputs_read if event.step.is_code}
        for event in trace.events:
            if event in inputs or (event.kind == "read" and event.path in made):
                working.add(event.step)
                events.append(event)
            elif event.kind == "wrote" and event.step in working:
                made.add(event.path)
        early = item.shown_by == "pilot"
        events = [each for each in events if (trace.before_batch_turn(each) if early else each.step.is_code)]
    steps = {event.step for event in events if event.step.succeeded or item.shown_by == "plan"}
    return {number for number, step in enumerate(trace.steps, start=1) if step in steps}


def _question(items: Sequence[RubricItem], facts: Facts, task: str, method: str) -> Question[BaseModel]:
    trace, keys = facts.trace, tuple(item.key for item in items)
    material = {"task": task, "plan": _clipped(facts.outputs.plan, 4 * _MOST_PER_PART)}
    if facts.first_rules:  # Verdicts are cached by their prompt, so this one stays as it is.
        material["steps"] = "\n\n".join(_step_text(step, trace) for step in trace.steps)
        return Question(
            text_of(__package__, "judging_first.jinja", items=items), material, _schema(keys, _FirstVerdict)
        )
    material["method ordered"] = _clipped(method, _MOST_PER_PART)
    # Each step is an entry of its own, so that no text of the agent's can pass for another step.
    for number, step in enumerate(trace.steps, start=1):
        material[f"step {number}"] = _step_text(step, trace)
        if events := list(dict.fromkeys(f"{event.kind} {event.path}" for event in trace.events_of(step))):
            material[f"files of step {number}"] = _clipped(some(events), 400)
    batch = trace.steps.index(trace.batch.step) + 1 if trace.batch else None
    rubric = text_of(__package__, "judging.jinja", items=items, batch=batch)
    return Question(rubric, material, _schema(keys, _ItemVerdict))


@cache
def _schema(keys: tuple[str, ...], verdict: type[BaseModel]) -> type[BaseModel]:
    # These two names are in the schema that the judge is shown, and verdicts are cached by their prompt.
    fields: dict[str, Any] = dict.fromkeys(keys, (create_model("Finding", __base__=verdict), ...))
    return create_model("Verdict", **fields)


def _step_text(step: TraceStep, trace: Trace) -> str:
    """The step's arguments and result. All steps are cut evenly, so that a long episode's middle is not lost."""
    most = min(_MOST_PER_PART, _MOST_CHARACTERS // (2 * len(trace.steps)))
    given = "\n".join(map(str, step.call.arguments.values()))
    return f"{step}\n{_clipped(given, most)}\n=> {_clipped(step.call.result.text, most)}"


def _clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}\n[...]\n{text[-most // 2 :]}"
