"""Offers the task that asks for every lesion of a study, and plans it where the user or the goal wants it."""

import re

from overread.compiler.planning.design import Proposal, design
from overread.compiler.planning.goal import split_goal
from overread.compiler.planning.planner import assemble
from overread.compiler.sources.annotations import Annotations
from overread.compiler.specification import (
    FINDINGS_METRICS,
    Definition,
    FindingsProtocol,
    Items,
    Rejection,
    Specification,
)
from overread.compiler.verifier import Verifier
from overread.core.texts import data_of
from overread.errors import InputError

_WORDING = data_of(__package__, "wording.toml")


def lesion_masks(annotations: Annotations) -> list[str]:
    """The fields that outline the lesions of volumes or slides."""
    masks = (name for name, field in annotations.fields.items() if field.kind == "mask" and field.marks == "findings")
    return [] if annotations.layout.medium == "picture" else list(masks)


def wants_findings(goal: str, annotations: Annotations) -> bool:
    """Whether the goal asks for every lesion, of data that can support it."""
    return bool(lesion_masks(annotations) and re.search(_WORDING["findings"]["goal"], split_goal(goal)[0]))


def findings_notes(spec: Specification, annotations: Annotations) -> list[str]:
    """Say that the plan asks for findings, or that it could."""
    if asked := next((task.protocol.findings for task in spec.tasks if task.protocol.findings), None):
        return [_WORDING["findings"]["planned"].format(mm=asked.min_diameter_mm)]
    return [_WORDING["findings"]["offer"].format(field=field) for field in lesion_masks(annotations)[:1]]


def with_findings_alone(spec: Specification, annotations: Annotations, asked: FindingsProtocol) -> Specification:
    """`spec` with the findings task in place of its others, since a benchmark has one form of answer."""
    masks, wording, table = lesion_masks(annotations), _WORDING["findings"], annotations.layout.table
    if not masks:
        fix = "Name their column with --column mask=COLUMN, or leave out --ask findings."
        raise InputError("names no masks of lesions in volumes or slides", file=table, fix=fix)
    # The user may have chosen among several masks with --task.
    field = next((task.evidence.answer_field for task in spec.tasks if task.evidence.answer_field in masks), masks[0])
    task = design(Proposal(field=field, type="detection", reason=wording["reason"]), annotations, spec.requirement)
    task = task.model_copy(
        update={
            "id": "findings",
            "definition": Definition(category=task.definition.category, description=wording["description"]),
            "protocol": task.protocol.model_copy(update={"findings": asked, "metrics": FINDINGS_METRICS}),
            "items": Items(templates=(wording["question"],)),
        }
    )
    for fault in Verifier(annotations, spec.requirement).verify(task):
        raise InputError(f'findings cannot be asked from "{field}": {fault.reason}', file=table)
    displaced = [
        Rejection(field=each.evidence.answer_field, rule="outside_goal", reason=wording["alone"].format(type=each.type))
        for each in spec.tasks
    ]
    requirement = spec.requirement.model_copy(update={"asked_for": ("detection",)})
    base = {"tasks": (task,), "rejected": (*spec.rejected, *displaced), "requirement": requirement}
    planned = assemble(spec.model_copy(update=base), [], annotations)
    # Findings have sizes, and what the displaced tasks covered is not lacking in the data.
    unsupported = tuple(
        note
        for note in planned.requirement.unsupported
        if note in spec.requirement.unsupported and note != _WORDING["unsupported"]["measuring"]
    )
    return planned.model_copy(update={"requirement": requirement.model_copy(update={"unsupported": unsupported})})
