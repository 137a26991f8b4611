"""What a field records, as far as it is understood."""

from collections.abc import Set
from dataclasses import dataclass

from overread.compiler.knowledge.concepts import Concept, Hidden, vocabulary
from overread.compiler.sources.annotations import Field
from overread.compiler.specification import TaskType

# The share of entries whose values must be a concept's own.
FITS = 0.75
_FEWEST_WORDS_OF_PROSE = 4


@dataclass(frozen=True)
class Meaning:
    """A task type, a reason for being hidden, or neither if the field is not understood."""

    type: TaskType | None = None
    hidden: Hidden | None = None
    subject: str = ""
    concept: str | None = None
    binary: bool = False
    shown_by: tuple[str, ...] = ()  # The only modalities that show it, where the data has none of them.
    basis: str = ""

    @property
    def known(self) -> bool:
        return bool(self.type or self.hidden)


@dataclass(frozen=True)
class Match:
    """A concept that a header names at `place`, and how well the values fit it."""

    name: str
    concept: Concept
    place: range
    fit: float
    weight: float


def header_of(field: Field) -> str:
    return field.stem if len(field.columns) > 1 else field.name


def is_prose(field: Field) -> bool:
    """Whether the cells are sentences. Stock reports recur like labels, but are longer and end in a full stop."""
    length = sum(len(cell.split()) * count for cell, count in field.counts.items())
    long = length >= _FEWEST_WORDS_OF_PROSE * sum(field.counts.values())
    return field.kind == "prose" or (field.kind == "category" and long and any(c.endswith(".") for c in field.counts))


def of_concept(name: str, modalities: Set[str], basis: str) -> Meaning:
    concept = vocabulary().concepts[name]
    foreign = modalities and concept.modalities and not modalities & set(concept.modalities)
    subject = concept.subject or concept.present
    return Meaning(
        concept.type, concept.hidden, subject, name, shown_by=concept.modalities if foreign else (), basis=basis
    )
