"""Task-Space F1: how well a specification's tasks agree with a researcher's list of them."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import get_args

import numpy as np
from pydantic import Field

from overread.compiler.specification import Specification, TaskType
from overread.core.records import Record, parse
from overread.errors import InputError
from overread.tables import open_table, read_json, read_yaml
from overread.tables.cells import quote
from overread.text import fold_name

_TYPES = {fold_name(name): name for name in get_args(TaskType)}
# A comma inside brackets belongs to one header, as in "Halo (0=no, 1=yes)".
_BETWEEN_COLUMNS = re.compile(r", (?![^(\[]*[)\]])")
_FORM = "List the tasks as `- {type: diagnosis, answer_field: COLUMN}`."


class ReferenceTask(Record):
    """The parts of a task that are compared."""

    type: TaskType
    answer_field: str = Field(min_length=1)
    supporting_fields: tuple[str, ...] = ()


class TaskSpace(Record):
    tp: int
    fp: int
    fn: int
    precision: float
    recall: float
    f1: float
    field_f1: float = Field(description="F1 when the type is ignored.")
    evidence_agreement: float | None = Field(
        description="Of the matched tasks whose reference names supporting fields, the share that read just those."
    )
    matched: tuple[ReferenceTask, ...] = Field(description="As the specification has them.")
    extra: tuple[ReferenceTask, ...]
    missed: tuple[ReferenceTask, ...]


def read_reference(path: Path) -> list[ReferenceTask]:
    """The tasks in a YAML or JSON list, under `reference` or `tasks`, in a specification, or in a table's rows."""
    suffix = path.suffix.lower()
    if suffix in (".yaml", ".yml", ".json"):
        content = read_json(path) if suffix == ".json" else read_yaml(path, as_text=True)
        listed = content.get("reference", content.get("tasks")) if isinstance(content, Mapping) else content
        if not isinstance(listed, list):
            raise InputError('is no list of tasks, and has none under "reference" or "tasks"', file=path, fix=_FORM)
        entries = [(f"task {number}", entry) for number, entry in enumerate(listed, start=1)]
    else:
        table = open_table(path, expect=("type", "answer_field"))
        kind, field, others = table.require("type"), table.require("answer_field"), table.find("supporting_fields")
        entries = []
        for row in table.rows:
            entry = {"type": row.text(kind), "answer_field": row.text(field), "supporting_fields": row.value(others)}
            entries.append((row.place, entry))
    if not entries:
        raise InputError("lists no tasks", file=path, fix=_FORM)
    places: dict[tuple[str, frozenset[str]], str] = {}
    tasks = [_task(entry, path, place) for place, entry in entries]
    for task, (place, _) in zip(tasks, entries, strict=True):
        if (earlier := places.setdefault((task.type, _columns(task.answer_field)), place)) != place:
            raise InputError(f"repeats {earlier}", file=path, place=place, fix="List each task once.")
    return tasks


def _task(entry: object, path: Path, place: str) -> ReferenceTask:
    if not isinstance(entry, Mapping):
        raise InputError("has no type and answer_field", file=path, place=place, fix=_FORM)
    evidence = entry["evidence"] if isinstance(entry.get("evidence"), Mapping) else entry
    written = str(entry.get("type") or "")
    if not (kind := _TYPES.get(fold_name(written.partition(".")[0]))):
        fix = f"Choose from: {', '.join(_TYPES.values())}."
        raise InputError(f"the type {quote(written)} is not in the catalogue", file=path, place=place, fix=fix)
    if not evidence.get("answer_field"):
        raise InputError("has no answer_field", file=path, place=place, fix="Name the column that holds the answer.")
    supporting = evidence.get("supporting_fields") or ()
    if isinstance(supporting, str):
        supporting = [name.strip() for name in supporting.split(";") if name.strip()]
    values = {"type": kind, "answer_field": evidence["answer_field"], "supporting_fields": supporting}
    return parse(ReferenceTask, values, file=path, place=place)


def task_space(spec: Specification, reference: Sequence[ReferenceTask]) -> TaskSpace:
    """Match tasks one to one, on the same type and the same answer field."""
    planned = [
        ReferenceTask(
            type=task.type, answer_field=task.evidence.answer_field, supporting_fields=task.evidence.supporting_fields
        )
        for task in spec.tasks
    ]
    pairs = _pairs(planned, reference, typed=True)
    agreeing = [_same_evidence(planned[p], reference[r]) for p, r in pairs.items() if reference[r].supporting_fields]
    tp, both = len(pairs), len(planned) + len(reference)
    return TaskSpace(
        tp=tp,
        fp=len(planned) - tp,
        fn=len(reference) - tp,
        precision=tp / max(len(planned), 1),
        recall=tp / max(len(reference), 1),
        f1=2 * tp / max(both, 1),
        field_f1=2 * len(_pairs(planned, reference, typed=False)) / max(both, 1),
        evidence_agreement=sum(agreeing) / len(agreeing) if agreeing else None,
        matched=tuple(task for n, task in enumerate(planned) if n in pairs),
        extra=tuple(task for n, task in enumerate(planned) if n not in pairs),
        missed=tuple(task for n, task in enumerate(reference) if n not in pairs.values()),
    )


def _pairs(planned: Sequence[ReferenceTask], reference: Sequence[ReferenceTask], *, typed: bool) -> dict[int, int]:
    """The largest one-to-one matching, as positions in both lists. Taking each first fit could block a later one."""
    from scipy.optimize import linear_sum_assignment

    fits = np.zeros((len(planned), len(reference)), dtype=bool)
    for p, r in np.ndindex(fits.shape):
        one, other = _columns(planned[p].answer_field), _columns(reference[r].answer_field)
        fits[p, r] = (one <= other or other <= one) and (not typed or planned[p].type == reference[r].type)
    return {int(p): int(r) for p, r in zip(*linear_sum_assignment(fits, maximize=True), strict=True) if fits[p, r]}


def _same_evidence(planned: ReferenceTask, reference: ReferenceTask) -> bool:
    """The answer's own columns are matched already, so either side may leave them out."""
    answer = _columns(planned.answer_field, reference.answer_field)
    return _columns(*planned.supporting_fields) - answer == _columns(*reference.supporting_fields) - answer


def _columns(*fields: str) -> frozenset[str]:
    return frozenset(fold_name(column) for field in fields for column in _BETWEEN_COLUMNS.split(field))
