"""Medical knowledge as data: what a column may record, and whether an image can show it."""

from functools import cache
from importlib.resources import files
from typing import Literal

from pydantic import Field

from overread.compiler.catalogue import TaskType
from overread.core.records import Record
from overread.core.texts import data_of

Hidden = Literal[
    "demographic", "history", "examination", "laboratory", "molecular", "treatment", "management", "outcome",
    "verification", "device", "administrative",
]  # fmt: skip


class Concept(Record):
    """One thing that a column can record. It has either a task `type` or a reason for being `hidden`."""

    names: tuple[str, ...] = Field(description="Headers, as whole words in the singular. Case and punctuation go.")
    type: TaskType | None = None
    hidden: Hidden | None = None
    subject: str = Field(default="", description='A noun phrase for questions: "the margin of the lesion".')
    present: str = Field(default="", description='The same for a yes/no column: "an echogenic halo".')
    modalities: tuple[str, ...] = Field(default=(), description="Only these can show it. Empty means any.")
    values: dict[str, tuple[str, ...]] = Field(default={}, description="Each option, with its other spellings.")
    ordered: bool = Field(default=False, description="The values are a scale, in this order.")
    own_codes: bool = Field(default=False, description="A named scheme whose codes need no legend.")
    # The names alone say too little, as "type" and "class" do: the values must be these as well.
    needs_values: bool = False


class Modality(Record):
    names: tuple[str, ...]
    image: str = Field(description='What a question calls the image: "ultrasound image".')


class Term(Record):
    """A disease, a visible finding or a body region, which may be a column's header or its value."""

    kind: Literal["disease", "finding", "region"]
    phrase: str
    names: tuple[str, ...] = ()
    # Abbreviations mean this only in these modalities, as "MEL" and "DF" do in dermoscopy. Empty means any.
    abbreviations: tuple[str, ...] = ()
    modalities: tuple[str, ...] = ()


class Vocabulary(Record):
    modalities: dict[str, Modality] = {}
    concepts: dict[str, Concept] = {}
    terms: tuple[Term, ...] = ()


@cache
def vocabulary() -> Vocabulary:
    """The files of `vocabulary/` together. A concept's key is led by its file's name, as in `ultrasound.halo`."""
    package = f"{__package__}.vocabulary"
    names = sorted(file.name for file in files(package).iterdir() if file.name.endswith(".toml"))
    parts = {name.removesuffix(".toml"): Vocabulary(**data_of(package, name)) for name in names}
    return Vocabulary(
        modalities={key: modality for part in parts.values() for key, modality in part.modalities.items()},
        concepts={f"{name}.{key}": concept for name, part in parts.items() for key, concept in part.concepts.items()},
        terms=tuple(term for part in parts.values() for term in part.terms),
    )
