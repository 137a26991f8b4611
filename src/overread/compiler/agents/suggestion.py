"""A task as a model names it."""

from typing import Annotated

from pydantic import Field

from overread.compiler.catalogue import catalogue
from overread.compiler.planning.proposal import Proposal
from overread.compiler.sources.annotations import Annotations
from overread.compiler.specification import Rejection
from overread.core.records import Record

Sentence = Annotated[str, Field(pattern=r"\w", max_length=400)]


class Suggestion(Record):
    """Field and type are plain text, so that one wrong name does not void the whole reply."""

    field: str = Field(max_length=2000, description="It holds the answer.")
    type: str = Field(max_length=100)
    subject: str = Field(
        pattern=r"^[^{}\n]*\w[^{}\n]*$", max_length=120, description='As in "the margin of the lesion".'
    )
    target_field: str | None = Field(default=None, description="For visual_grounding: it names the finding in the box.")
    reason: Sentence

    def unknown_name(self, annotations: Annotations) -> Rejection | None:
        for name in (self.field, self.target_field or self.field):
            if name not in annotations.fields:
                return Rejection(field=self.field, rule="invented_derivation", reason=f'There is no field "{name}".')
        if self.type not in catalogue():
            return Rejection(field=self.field, rule="wrong_kind", reason=f'There is no task type "{self.type}".')
        return None

    def proposal(self) -> Proposal:
        return Proposal.model_validate(
            {
                "field": self.field,
                "type": self.type,
                "subject": self.subject,
                "target_field": self.target_field if self.type == "visual_grounding" else None,
                "reason": f"Proposed by the model: {self.reason}",
            }
        )
