"""The capability role: tasks for the fields that the rules left unclear or passed over."""

from collections.abc import Sequence, Set

from pydantic import Field

from overread.compiler.agents.fidelity import unfaithful_subject, unfaithful_values
from overread.compiler.agents.material import is_key, profile, task_types
from overread.compiler.agents.suggestion import Suggestion
from overread.compiler.asking import ask
from overread.compiler.planning.design import design
from overread.compiler.planning.planner import assemble
from overread.compiler.planning.proposal import Proposal
from overread.compiler.sources.annotations import Annotations
from overread.compiler.specification import Rejection, Specification, Task
from overread.compiler.verifier import verify
from overread.core.model import Model
from overread.core.records import Record
from overread.core.texts import text_of


class MappedSuggestion(Suggestion):
    values: dict[str, str] = Field(default={}, description="From a cell to its option.")


class Capabilities(Record):
    tasks: tuple[MappedSuggestion, ...] = Field(max_length=200)


def open_fields(spec: Specification, annotations: Annotations, *, widened: bool) -> list[str]:
    """Those without a task or a rule against them. `widened`: the goal now asks for more than the rules read in it."""
    undecided = {"unclear", "outside_goal"} if widened else {"unclear"}
    settled = {rejection.field for rejection in spec.rejected if rejection.rule not in undecided}
    settled |= {
        name for task in spec.tasks for name in (task.evidence.answer_field, task.evidence.target_field) if name
    }
    return [
        name
        for name, field in annotations.fields.items()
        if name not in settled and field.kind not in ("date", "empty") and not is_key(field, annotations)
    ]


async def propose(
    spec: Specification, annotations: Annotations, model: Model, fields: Sequence[str], added_types: Set[str]
) -> Specification:
    """`spec` with the model's tasks that pass. The goal asks for `added_types` in words that the rules do not know."""

    def faults(said: Capabilities) -> list[str]:
        rejected = _sifted(said.tasks, spec, annotations, fields)[1]
        return [f'the task on "{one.field}" breaks the rule {one.rule}: {one.reason}' for one in rejected]

    material = {
        "goal": spec.requirement.goal,
        "task_types": task_types(),
        "planned": {task.id: task.evidence.answer_field for task in spec.tasks},
        "fields": profile(annotations, fields),
    }
    said = await ask(model, text_of(__package__, "capability.jinja"), material, Capabilities, faults=faults)
    passed, rejected = _sifted(said.tasks, spec, annotations, fields)
    spec = assemble(spec, passed, annotations, asked={one.field for one in passed if one.type in added_types})
    # A field that was unclear stays so, and stays a question for the user.
    notes = {one.field: f" A task that the model proposed was refused as {one.rule}." for one in reversed(rejected)}
    noted = (
        one.model_copy(update={"reason": one.reason + notes.get(one.field, "")}) if one.field in fields else one
        for one in spec.rejected
    )
    return spec.model_copy(update={"rejected": tuple(noted)})


def _sifted(
    suggestions: Sequence[MappedSuggestion], spec: Specification, annotations: Annotations, fields: Sequence[str]
) -> tuple[list[Proposal], list[Rejection]]:
    passed, rejected, tasks = [], [], list(spec.tasks)
    for suggestion in suggestions:
        if barred := suggestion.unknown_name(annotations) or _settled(suggestion, spec, fields):
            rejected.append(barred)
            continue
        proposal = suggestion.proposal()
        task, against = _tried(proposal, suggestion.values, spec, annotations, tasks)
        rejected += against
        if not against:
            passed.append(proposal.model_copy(update={"values": suggestion.values}))
            tasks.append(task)
    return passed, rejected


def _settled(suggestion: Suggestion, spec: Specification, fields: Sequence[str]) -> Rejection | None:
    """The rules' own reasons are not repeated, since they may quote cells that the model is not shown."""
    rules = {one.field: one.rule for one in spec.rejected}
    usable = {*fields, *(task.evidence.answer_field for task in spec.tasks)}
    if suggestion.field not in fields:
        name = suggestion.field
    elif suggestion.target_field and suggestion.target_field not in usable:
        name = suggestion.target_field
    else:
        return None
    rule = "duplicate" if name in usable else rules.get(name, "wrong_kind")
    return Rejection(field=suggestion.field, rule=rule, reason=f'The rules have settled "{name}". Leave it out.')


def _tried(
    proposal: Proposal, values: dict[str, str], spec: Specification, annotations: Annotations, others: Sequence[Task]
) -> tuple[Task, list[Rejection]]:
    task = design(proposal, annotations, spec.requirement)
    labels = annotations.fields[proposal.target_field or proposal.field]
    against = list(unfaithful_values(values, labels, task.evidence.values))
    if values and not against:
        task = design(proposal.model_copy(update={"values": values}), annotations, spec.requirement)
    # `assemble` gives a task its final id, so a clash of ids is no fault here.
    task = task.model_copy(update={"id": f"{task.id}-{len(others)}"})
    faults = verify(task, annotations, others=others, requirement=spec.requirement)
    # The verifier's reasons can quote a cell.
    against += (
        [one.model_copy(update={"reason": "The field holds prose."}) for one in faults]
        if labels.kind == "prose"
        else faults
    )
    if not proposal.target_field:
        against += unfaithful_subject(proposal.subject, labels)
    return task, against
