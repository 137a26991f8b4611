"""Lets a model screen a sample of built items for faulty wording. It flags items, and removes none."""

import asyncio
import hashlib
import logging
from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from overread.compiler.asking import ask
from overread.core.model import Model
from overread.core.records import Record
from overread.core.texts import text_of
from overread.errors import InputError, Unavailable
from overread.suites.qa.types import QAItem

log = logging.getLogger(__name__)

_PER_TASK = 10
FlagKind = Literal["drift", "leakage", "ambiguity", "template_collapse"]


class ScreeningFlag(Record):
    """A model's doubt about an item, or the note that it could not look at one."""

    item: str = Field(description="The item's id.")
    task: str
    kind: FlagKind | Literal["not_screened"]
    reason: str


class Doubt(Record):
    number: int
    kind: FlagKind
    reason: str = Field(pattern=r"\w", max_length=500)


class Screening(Record):
    flags: tuple[Doubt, ...]


async def screen(items: Sequence[QAItem], model: Model, *, seed: int = 0) -> list[ScreeningFlag]:
    """One request for each task, on up to ten of its items. The sample does not depend on the items' order."""
    tasks = defaultdict(list)
    for item in sorted(items, key=lambda item: hashlib.sha256(f"{seed}:{item.case.id}".encode()).digest()):
        tasks[item.reference.task].append(item)
    found = await asyncio.gather(*(_screen_task(task, tasks[task][:_PER_TASK], model) for task in sorted(tasks)))
    raised = [flag for flags in found for flag in flags]
    if failed := next((flag for flag in raised if flag.kind == "not_screened"), None):
        log.warning("Some items were not screened: %s", failed.reason)
    return raised


async def _screen_task(task: str, sample: Sequence[QAItem], model: Model) -> list[ScreeningFlag]:
    numbered = dict(enumerate(sample, start=1))
    material = {"task": task, "items": [_for_model(number, item) for number, item in numbered.items()]}

    def strays(said: Screening) -> list[str]:
        return [f"there is no item {doubt.number}." for doubt in said.flags if doubt.number not in numbered]

    try:
        said = await ask(model, text_of(__package__, "screening.jinja"), material, Screening, faults=strays)
        if faults := strays(said):
            raise Unavailable("invalid_reply", faults[0])
    except (Unavailable, InputError) as failure:
        return [
            ScreeningFlag(item=item.case.id, task=task, kind="not_screened", reason=str(failure)) for item in sample
        ]
    reasons = {(numbered[doubt.number].case.id, doubt.kind): doubt.reason for doubt in said.flags}
    return [ScreeningFlag(item=item, task=task, kind=kind, reason=reason) for (item, kind), reason in reasons.items()]


def _for_model(number: int, item: QAItem) -> dict[str, object]:
    case = item.case
    # A text answer is a patient's report, and stays here.
    answer = "(withheld)" if case.type in ("text", "box") else item.reference.answer
    return {"number": number, "type": case.type, "question": case.question, "options": case.options, "answer": answer}
