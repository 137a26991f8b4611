"""The reviewer role: it can object to a task or its wording, and cannot approve what a rule rejected."""

from typing import Literal

from overread.compiler.agents.material import profile, summary
from overread.compiler.agents.suggestion import Sentence
from overread.compiler.asking import ask
from overread.compiler.sources.annotations import Annotations
from overread.compiler.specification import Specification
from overread.core.model import Model
from overread.core.records import Record
from overread.core.texts import text_of
from overread.errors import Unavailable


class Objection(Record):
    task: str
    verdict: Literal["reject", "reword"]
    reason: Sentence


class Review(Record):
    objections: tuple[Objection, ...]


async def review(spec: Specification, annotations: Annotations, model: Model) -> dict[str, Objection]:
    """By task id. Raises `Unavailable` for a review that would leave no task."""
    ids = {task.id for task in spec.tasks}

    def faults(said: Review) -> list[str]:
        return [f'there is no task "{one.task}".' for one in said.objections if one.task not in ids]

    material = {
        "goal": spec.requirement.goal,
        "tasks": [summary(task) for task in spec.tasks],
        "fields": profile(annotations, dict.fromkeys(task.evidence.answer_field for task in spec.tasks)),
    }
    said = await ask(model, text_of(__package__, "reviewer.jinja"), material, Review, faults=faults)
    # Of two objections to one task, the rejection stands.
    ordered = sorted(said.objections, key=lambda one: one.verdict == "reject")
    objections = {one.task: one for one in ordered if one.task in ids}
    if ids == {one.task for one in objections.values() if one.verdict == "reject"}:
        raise Unavailable("rejects_every_task", ordered[-1].reason)
    return objections
