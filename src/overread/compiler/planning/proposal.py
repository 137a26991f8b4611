"""A task as the rules, a model or the user propose it, before it is designed and verified."""

from pydantic import Field

from overread.compiler.catalogue import TaskType
from overread.core.records import Record


class Proposal(Record):
    field: str
    type: TaskType
    subject: str = Field(default="", description='A noun phrase for the questions: "the margin of the lesion".')
    name: str = Field(default="", description="What follows the type in the task's id.")
    values: dict[str, str] = Field(default={}, description="From cell to option. If empty, code derives them.")
    templates: tuple[str, ...] = Field(default=(), description="If empty, the catalogue's.")
    target_field: str | None = None
    region_field: str | None = None
    reason: str = ""
