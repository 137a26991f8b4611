"""MedBenchAgent's two comparison planners: one request, with no verification, repair or review."""

import logging
import re

from pydantic import Field, field_validator

from overread.compiler.agents.material import profile, task_types
from overread.compiler.agents.suggestion import Suggestion
from overread.compiler.asking import ask
from overread.compiler.planning.design import design
from overread.compiler.planning.planner import plan
from overread.compiler.sources.annotations import Annotations
from overread.compiler.specification import Specification, Task
from overread.core.model import Model
from overread.core.records import Record
from overread.core.texts import text_of
from overread.errors import Unavailable

log = logging.getLogger(__name__)


class Plan(Record):
    tasks: tuple[Suggestion, ...] = Field(max_length=200)

    @field_validator("tasks", mode="before")
    @classmethod
    def _leniently(cls, tasks: object) -> object:
        """Task-Space F1 needs only field and type. With no repair, a slip in the rest must not void the plan."""
        return (
            [_mended(task) if isinstance(task, dict) else task for task in tasks] if isinstance(tasks, list) else tasks
        )


def _mended(task: dict[str, object]) -> dict[str, object]:
    def prose(key: str, fallback: str, longest: int) -> str:
        said = task.get(key)
        text = " ".join(re.sub(r"[{}]", "", said).split())[:longest] if isinstance(said, str) else ""
        return text if re.search(r"\w", text) else fallback

    known = {key: value for key, value in task.items() if key in Suggestion.model_fields}
    return known | {"subject": prose("subject", "the finding", 120), "reason": prose("reason", "no reason given.", 400)}


async def baseline(
    annotations: Annotations, goal: str, model: Model, *, name: str, prior: bool, model_name: str | None = None
) -> Specification:
    """A reply that is no plan gives no tasks. Raises `Unavailable` when the server fails, which says nothing of it."""
    material = {
        "goal": goal,
        "task_types": task_types(described=prior),
        "fields": profile(annotations, annotations.fields),
    }
    try:
        said = await ask(model, text_of(__package__, "baselines.jinja", prior=prior), material, Plan, repairs=0)
    except Unavailable as failure:
        if failure.reason != "invalid_reply":
            raise
        log.warning("The model's reply is no plan, so there are no tasks (%s).", failure.detail)
        said = Plan(tasks=())
    # Of the rules' plan only the frame is kept: the suite, the sources and what to call an image.
    frame = plan(annotations, goal, name=name)
    requirement = frame.requirement.model_copy(update={"asked_for": (), "unsupported": ()})
    tasks: dict[str, Task] = {}
    rejected = []
    for position, suggestion in enumerate(said.tasks, start=1):
        if unknown := suggestion.unknown_name(annotations):
            rejected.append(unknown)
            continue
        task = design(suggestion.proposal(), annotations, requirement)
        if task.id in tasks:
            task = task.model_copy(update={"id": f"{task.id}-{position}"})
        tasks[task.id] = task
    return Specification(
        name=name,
        suite=frame.suite,
        planner="prior-guided" if prior else "direct",
        model=model_name,
        requirement=requirement,
        sources=frame.sources,
        tasks=tuple(tasks.values()),
        rejected=tuple(rejected),
    )
