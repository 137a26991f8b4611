"""The clinical design role: a task's questions and options in a specialist's words, with citations."""

from collections.abc import Iterator, Sequence

from pydantic import Field

from overread.compiler.agents.fidelity import unfaithful_options, unfaithful_templates
from overread.compiler.agents.material import summary
from overread.compiler.agents.suggestion import Sentence
from overread.compiler.asking import ask
from overread.compiler.knowledge.guidelines import CITATIONS, Guidelines, with_citations
from overread.compiler.knowledge.passages import QUOTE, Passage
from overread.compiler.sources.annotations import Annotations
from overread.compiler.specification import Specification, Task
from overread.compiler.verifier import verify
from overread.core.model import Model
from overread.core.records import Record
from overread.core.texts import text_of
from overread.errors import Unavailable


class Quote(Record):
    passage: int
    quote: str = Field(pattern=r"\w", min_length=20, max_length=QUOTE)

    @property
    def text(self) -> str:
        return " ".join(self.quote.split())


class Wording(Record):
    templates: tuple[Sentence, ...] = Field(min_length=3, max_length=3)
    options: dict[str, str] = {}
    citations: tuple[Quote, ...] = Field(default=(), max_length=CITATIONS)


async def reword(
    task: Task,
    spec: Specification,
    annotations: Annotations,
    model: Model,
    guidelines: Guidelines | None,
    objection: str = "",
) -> Task:
    """Raises `Unavailable` unless the model's wording passes every check."""
    retrieved = guidelines.retrieve(task, spec.requirement) if guidelines else []
    others = [other for other in spec.tasks if other.id != task.id]

    def faults(said: Wording) -> list[str]:
        found = [
            *unfaithful_templates(said.templates, task),
            *unfaithful_options(said.options, task),
            *_misquoted(said.citations, retrieved),
        ]
        if found:
            return found
        against = verify(_worded(task, said, retrieved), annotations, others=others, requirement=spec.requirement)
        return [f"it breaks the rule {one.rule}: {one.reason}" for one in against]

    material = {
        "goal": spec.requirement.goal,
        "task": summary(task),
        "passages": {n: {"heading": one.heading, "text": one.text} for n, one in enumerate(retrieved, start=1)},
        "objection": objection or None,
    }
    said = await ask(model, text_of(__package__, "clinical_design.jinja"), material, Wording, faults=faults)
    if left := faults(said):
        raise Unavailable("wording_rejected", left[0])
    return _worded(task, said, retrieved)


def _misquoted(quotes: Sequence[Quote], retrieved: Sequence[Passage]) -> Iterator[str]:
    for quote in quotes:
        if not 1 <= quote.passage <= len(retrieved):
            yield f"there is no passage {quote.passage}."
        elif quote.text not in retrieved[quote.passage - 1].text:
            yield f'passage {quote.passage} does not say "{quote.text}".'


def _worded(task: Task, said: Wording, retrieved: Sequence[Passage]) -> Task:
    options = tuple(said.options.get(option, option) for option in task.items.options)
    values = {cell: said.options.get(option, option) for cell, option in task.evidence.values.items()}
    items = task.items.model_copy(update={"templates": said.templates, "options": options})
    worded = task.model_copy(update={"items": items, "evidence": task.evidence.model_copy(update={"values": values})})
    citations = [retrieved[quote.passage - 1].citation(quote.text) for quote in said.citations]
    return with_citations(worded, citations or task.definition.citations)
