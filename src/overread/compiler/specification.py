"""The Benchmark Intermediate Representation: all that decides a compiled benchmark, for a person to read and edit."""

from typing import Literal

from pydantic import Field

from overread.compiler.catalogue import Response, TaskType
from overread.compiler.sources.layout import Layout
from overread.core.records import Record, Stored

Rule = Literal[
    "constant",
    "not_visible",
    "leaking",
    "missing_as_negative",
    "uncalibrated",
    "invented_derivation",
    "wrong_kind",
    "opaque_code",
    "wrong_scope",
    "duplicate",
    # Not faults of a task: the goal does not ask for it, its meaning was put to the user, or the model's review.
    "outside_goal",
    "unclear",
    "review",
]
# The rules that rest on medical knowledge, which a user may have more of than the vocabulary.
Judgement = Literal["not_visible", "uncalibrated", "invented_derivation", "opaque_code", "duplicate"]
Planner = Literal["rules", "agents", "direct", "prior-guided"]


class Requirement(Record):
    """The goal, and what was read from it."""

    goal: str
    modality: str | None = None
    disease: str | None = None
    asked_for: tuple[str, ...] = Field(default=(), description="The task types that the goal names. None means all.")
    unsupported: tuple[str, ...] = Field(default=(), description="What it asks for that the data cannot support.")

    @property
    def modalities(self) -> frozenset[str]:
        return frozenset(name.strip() for name in (self.modality or "").split(",") if name.strip())


class Citation(Record):
    """A passage of a guideline. It informs wording, never an answer."""

    source: str
    place: str = ""
    quote: str


class Definition(Record):
    category: str
    description: str
    citations: tuple[Citation, ...] = ()


class Evidence(Record):
    """How an item's answer follows from the annotations."""

    answer_field: str
    values: dict[str, str] = Field(
        default={}, description="From a whole cell to its option, or to a grounding target. Other cells yield no item."
    )
    target_field: str | None = Field(default=None, description="Visual grounding: it names the finding in the box.")
    region_field: str | None = Field(
        default=None, description="Its box tells the model which finding is meant, where images have several."
    )
    supporting_fields: tuple[str, ...] = Field(default=(), description="Every column that is read.")
    reason: str = ""
    eligible: int = Field(default=0, description="How many items the data allowed when this was planned.")


class Protocol(Record):
    response: Response
    metrics: tuple[str, ...] = Field(description="They follow from the response.")


class Items(Record):
    templates: tuple[str, ...] = Field(
        min_length=1, description="Equivalent questions. {target} and {region} are filled in for each item."
    )
    options: tuple[str, ...] = Field(default=(), description='Of a choice. A yes/no task maps to "yes" and "no".')
    weight: float = Field(default=1, gt=0, description="Its share among the tasks of its type.")
    count: int | None = Field(default=None, ge=1, description="A fixed number of items, instead of a share.")


class Task(Record):
    id: str = Field(pattern=r"^[\w.-]+$", description="The type, and after a dot the property where one is needed.")
    type: TaskType
    definition: Definition
    evidence: Evidence
    protocol: Protocol
    items: Items
    waived: dict[Judgement, str] = Field(
        default={}, description="Rules that you overrule for this task, each with your reason. No model can."
    )


class Rejection(Record):
    field: str
    rule: Rule
    reason: str


class Query(Record):
    """A field whose meaning is put to the user."""

    field: str
    question: str


class Sampling(Record):
    items: int = Field(default=1000, ge=1, description="How many to build, if the data allows.")
    seed: int = Field(default=0, ge=0)
    balance: bool = Field(default=True, description="Draw a task's classes as evenly as the data allows.")
    per_image: int = Field(default=20, ge=1, description="The most items on one image.")


class Specification(Stored):
    name: str
    suite: Literal["qa", "study"] = "qa"
    planner: Planner = "rules"
    model: str | None = Field(default=None, description="The model that proposed or reviewed tasks.")
    restricted: bool = Field(default=False, description="Marks the benchmark. It is no part of the lock.")
    requirement: Requirement
    sources: Layout
    sampling: Sampling = Sampling()
    tasks: tuple[Task, ...]
    questions: tuple[Query, ...] = ()
    rejected: tuple[Rejection, ...] = ()
