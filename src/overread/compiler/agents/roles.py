"""The four steps that a model takes in planning: it reads the goal, proposes tasks, words them and reviews them.

The verifier lets users merge classes and word questions as they like, because they know their data. A model does not,
so its output must also pass the `_unfaithful_*` checks, which keep the meaning of the annotations as it was.

The names, docstrings and field descriptions of the reply records are sent to the model in their schemas.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from functools import cache
from typing import Literal

import pydantic

from overread.compiler.agents.material import Sentence, Suggestion, is_key, profile, summary, task_types
from overread.compiler.asking import ask
from overread.compiler.knowledge.concepts import vocabulary
from overread.compiler.knowledge.guidelines import CITATIONS, QUOTE, Guidelines, Passage, with_citations
from overread.compiler.knowledge.meaning import header_of
from overread.compiler.knowledge.options import is_code, spelled, yes_no
from overread.compiler.knowledge.words import key, words
from overread.compiler.planning.design import Proposal, design
from overread.compiler.planning.planner import assemble
from overread.compiler.sources.annotations import Annotations, Field
from overread.compiler.specification import Rejection, Requirement, Rule, Specification, Task, catalogue
from overread.compiler.verifier import Verifier
from overread.core.model import Model
from overread.core.records import Record
from overread.core.texts import data_of, text_of
from overread.errors import Unavailable


class Mention(Record):
    name: str
    words: str = pydantic.Field(pattern=r"\w")


class _GoalReading(Record, title="Reading"):
    modality: Mention | None = None
    disease: str | None = None
    asked_for: tuple[Mention, ...]
    beyond: tuple[str, ...] = ()


async def read_goal(known: Requirement, model: Model) -> Requirement:
    """`known` with its gaps filled. The model can widen what is asked for, but not narrow it."""
    modalities = vocabulary().modalities

    def in_goal(words: str | None) -> bool:
        return bool(words and words.strip() and words.casefold() in known.goal.casefold())

    def faults(said: _GoalReading) -> list[str]:
        modality = [said.modality] if said.modality else []
        quotes = [said.disease, *said.beyond, *(mention.words for mention in (*modality, *said.asked_for))]
        return [
            *(f'the goal does not say "{words}".' for words in quotes if words and not in_goal(words)),
            *(f'"{one.name}" is no listed modality.' for one in modality if one.name not in modalities),
            *(f'"{one.name}" is no listed task type.' for one in said.asked_for if one.name not in catalogue()),
        ]

    material = {"goal": known.goal, "modalities": list(modalities), "task_types": task_types()}
    said = await ask(model, text_of(__package__, "requirement.jinja"), material, _GoalReading, faults=faults)
    named = said.modality and said.modality.name in modalities and in_goal(said.modality.words)
    asked = [one.name for one in said.asked_for if one.name in catalogue() and in_goal(one.words)]
    reported = " ".join(known.unsupported).casefold()
    beyond = [words for words in dict.fromkeys(said.beyond) if in_goal(words) and words.casefold() not in reported]
    return Requirement(
        goal=known.goal,
        modality=known.modality or (said.modality.name if said.modality and named else None),
        disease=known.disease or (said.disease if in_goal(said.disease) else None),
        asked_for=known.asked_for and tuple(dict.fromkeys([*known.asked_for, *asked])),
        unsupported=(*known.unsupported, *(f'"{words}": the model finds no task type for it.' for words in beyond)),
    )


class MappedSuggestion(Suggestion):
    values: dict[str, str] = pydantic.Field(default={}, description="From a cell to its option.")


class Capabilities(Record):
    tasks: tuple[MappedSuggestion, ...] = pydantic.Field(max_length=200)


def open_fields(spec: Specification, annotations: Annotations, *, widened: bool) -> list[str]:
    """The fields that have neither a task nor a rejection. With `widened`, also those that the goal had left out."""
    undecided = {"unclear", "outside_goal"} if widened else {"unclear"}
    settled = {rejection.field for rejection in spec.rejected if rejection.rule not in undecided}
    for task in spec.tasks:
        settled.update(filter(None, (task.evidence.answer_field, task.evidence.target_field)))
    return [
        name
        for name, field in annotations.fields.items()
        if name not in settled and field.kind not in ("date", "empty") and not is_key(field, annotations)
    ]


async def propose(
    spec: Specification, annotations: Annotations, model: Model, fields: Sequence[str], added_types: Set[str]
) -> Specification:
    """`spec` with those of the model's tasks on `fields` that pass. The model read `added_types` in the goal."""

    def faults(said: Capabilities) -> list[str]:
        rejected = _check_suggestions(said.tasks, spec, annotations, fields)[1]
        return [f'the task on "{one.field}" breaks the rule {one.rule}: {one.reason}' for one in rejected]

    material = {
        "goal": spec.requirement.goal,
        "task_types": task_types(),
        "planned": {task.id: task.evidence.answer_field for task in spec.tasks},
        "fields": profile(annotations, fields),
    }
    said = await ask(model, text_of(__package__, "capability.jinja"), material, Capabilities, faults=faults)
    passed, rejected = _check_suggestions(said.tasks, spec, annotations, fields)
    spec = assemble(spec, passed, annotations, asked={one.field for one in passed if one.type in added_types})
    # A field that was unclear stays so, and stays a question for the user.
    notes = {one.field: f" A task that the model proposed was refused as {one.rule}." for one in reversed(rejected)}
    noted = (
        one.model_copy(update={"reason": one.reason + notes.get(one.field, "")}) if one.field in fields else one
        for one in spec.rejected
    )
    return spec.model_copy(update={"rejected": tuple(noted)})


def _check_suggestions(
    suggestions: Sequence[MappedSuggestion], spec: Specification, annotations: Annotations, fields: Sequence[str]
) -> tuple[list[Proposal], list[Rejection]]:
    """Splits the suggestions into those that pass and the reasons against the others."""
    passed, rejected, tasks = [], [], list(spec.tasks)
    for suggestion in suggestions:
        if barred := suggestion.unknown_name(annotations) or _not_offered(suggestion, spec, fields):
            rejected.append(barred)
            continue
        proposal = suggestion.proposal()
        task, against = _design_and_check(proposal, suggestion.values, spec, annotations, tasks)
        rejected += against
        if not against:
            passed.append(proposal.model_copy(update={"values": suggestion.values}))
            tasks.append(task)
    return passed, rejected


def _not_offered(suggestion: Suggestion, spec: Specification, fields: Sequence[str]) -> Rejection | None:
    """Refuses a field that was not offered. The rules' own reason is withheld, since it may quote private cells."""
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


def _design_and_check(
    proposal: Proposal, values: dict[str, str], spec: Specification, annotations: Annotations, others: Sequence[Task]
) -> tuple[Task, list[Rejection]]:
    """The proposal as a task, with every reason against it."""
    task = design(proposal, annotations, spec.requirement)
    labels = annotations.fields[proposal.target_field or proposal.field]
    against = list(_unfaithful_values(values, labels, task.evidence.values))
    if values and not against:
        task = design(proposal.model_copy(update={"values": values}), annotations, spec.requirement)
    # `assemble` gives a task its final id, so a clash of ids is no fault here.
    task = task.model_copy(update={"id": f"{task.id}-{len(others)}"})
    for fault in Verifier(annotations, spec.requirement).verify(task, others):
        # The verifier's reasons can quote a cell, and the model is not shown prose.
        hide = labels.kind == "prose"
        against.append(fault.model_copy(update={"reason": "The field holds prose."}) if hide else fault)
    if not proposal.target_field:
        against += _unfaithful_subject(proposal.subject, labels)
    return task, against


class Quote(Record):
    passage: int
    quote: str = pydantic.Field(pattern=r"\w", min_length=20, max_length=QUOTE)

    @property
    def text(self) -> str:
        return " ".join(self.quote.split())


class _TaskWording(Record, title="Wording"):
    templates: tuple[Sentence, ...] = pydantic.Field(min_length=3, max_length=3)
    options: dict[str, str] = {}
    citations: tuple[Quote, ...] = pydantic.Field(default=(), max_length=CITATIONS)


async def reword(
    task: Task,
    spec: Specification,
    annotations: Annotations,
    model: Model,
    guidelines: Guidelines | None,
    objection: str = "",
) -> Task:
    """The task in the model's wording, with citations. Raises `Unavailable` unless that passes every check."""
    retrieved = guidelines.retrieve(task, spec.requirement) if guidelines else []
    others = [other for other in spec.tasks if other.id != task.id]

    def faults(said: _TaskWording) -> list[str]:
        found = [
            *_unfaithful_templates(said.templates, task),
            *_unfaithful_options(said.options, task),
            *_misquoted(said.citations, retrieved),
        ]
        if found:
            return found
        against = Verifier(annotations, spec.requirement).verify(_with_wording(task, said, retrieved), others)
        return [f"it breaks the rule {one.rule}: {one.reason}" for one in against]

    material = {
        "goal": spec.requirement.goal,
        "task": summary(task),
        "passages": {n: {"heading": one.heading, "text": one.text} for n, one in enumerate(retrieved, start=1)},
        "objection": objection or None,
    }
    said = await ask(model, text_of(__package__, "clinical_design.jinja"), material, _TaskWording, faults=faults)
    if left := faults(said):
        raise Unavailable("wording_rejected", left[0])
    return _with_wording(task, said, retrieved)


def _misquoted(quotes: Sequence[Quote], retrieved: Sequence[Passage]) -> Iterator[str]:
    for quote in quotes:
        if not 1 <= quote.passage <= len(retrieved):
            yield f"there is no passage {quote.passage}."
        elif quote.text not in retrieved[quote.passage - 1].text:
            yield f'passage {quote.passage} does not say "{quote.text}".'


def _with_wording(task: Task, said: _TaskWording, retrieved: Sequence[Passage]) -> Task:
    options = tuple(said.options.get(option, option) for option in task.items.options)
    values = {cell: said.options.get(option, option) for cell, option in task.evidence.values.items()}
    items = task.items.model_copy(update={"templates": said.templates, "options": options})
    worded = task.model_copy(update={"items": items, "evidence": task.evidence.model_copy(update={"values": values})})
    citations = [retrieved[quote.passage - 1].citation(quote.text) for quote in said.citations]
    return with_citations(worded, citations or task.definition.citations)


class Objection(Record):
    task: str
    verdict: Literal["reject", "reword"]
    reason: Sentence


class Review(Record):
    objections: tuple[Objection, ...]


async def review(spec: Specification, annotations: Annotations, model: Model) -> dict[str, Objection]:
    """The model's objections, by task id. Raises `Unavailable` if they would leave no task."""
    ids = {task.id for task in spec.tasks}

    def faults(said: Review) -> list[str]:
        return [f'there is no task "{one.task}".' for one in said.objections if one.task not in ids]

    material = {
        "goal": spec.requirement.goal,
        "tasks": [summary(task) for task in spec.tasks],
        "fields": profile(annotations, dict.fromkeys(task.evidence.answer_field for task in spec.tasks)),
    }
    said = await ask(model, text_of(__package__, "reviewer.jinja"), material, Review, faults=faults)
    # Of two objections to one task, the rejection stands.
    ordered = sorted(said.objections, key=lambda one: one.verdict == "reject")
    objections = {one.task: one for one in ordered if one.task in ids}
    if ids == {one.task for one in objections.values() if one.verdict == "reject"}:
        raise Unavailable("rejects_every_task", ordered[-1].reason)
    return objections


_PLACEHOLDER = re.compile(r"\{\w*\}|[{}<>]")


def _words(*texts: str) -> set[str]:
    return {word for text in texts for word in words(text)}


@cache
def _listed(name: str) -> frozenset[str]:
    return frozenset(_words(data_of(__package__, "words.toml")[name]))


def _quoted(words: Iterable[str]) -> str:
    return ", ".join(f'"{word}"' for word in sorted(words))


def _unfaithful_values(values: Mapping[str, str], field: Field, derived: Mapping[str, str]) -> Iterator[Rejection]:
    """An option must be its cell, the cell's documented meaning, or the option that the rules `derived`."""
    for cell, option in values.items():
        own = (cell, spelled(field, cell), derived.get(cell, cell))
        if cell not in field.counts:
            yield Rejection(field=field.name, rule="invented_derivation", reason=f'No cell holds "{cell}".')
        elif key(option) not in map(key, own):
            reason = f'Nothing in the annotations says that "{cell}" means "{option}".'
            rule: Rule = "opaque_code" if is_code(cell) else "invented_derivation"
            yield Rejection(field=field.name, rule=rule, reason=reason)


def _unfaithful_subject(subject: str, field: Field) -> Iterator[Rejection]:
    """Cells such as "yes" or "2" mean nothing alone, so the subject must then say just what the header says."""
    said, header = _words(subject), _words(header_of(field))
    documented = header | _words(field.documentation)
    specific = (cell for cell in field.counts if not is_code(cell) and _words(cell) - _listed("bare"))
    bare = field.kind in ("box", "mask") or bool(yes_no(field)) or not any(specific)
    if field.marks == "findings":
        header = set()
    if turned := (said - documented | (header - said if bare else set())) & _listed("reversing"):
        reason = f"The subject and the header differ in {_quoted(turned)}, which reverses the answer."
        yield Rejection(field=field.name, rule="invented_derivation", reason=reason)
    elif bare and (added := said - documented - _listed("neutral")):
        reason = f"Neither the header nor a data dictionary says that it records {_quoted(added)}."
        yield Rejection(field=field.name, rule="opaque_code", reason=reason)
    elif bare and not field.documentation and (lost := header - said - _listed("neutral")):
        reason = f"The subject leaves out the header's {_quoted(lost)}, and so asks something else."
        yield Rejection(field=field.name, rule="invented_derivation", reason=reason)


def _unfaithful_templates(templates: Sequence[str], task: Task) -> Iterator[str]:
    """Each way in which `templates` ask something other than the task's present questions."""
    before = task.items.templates
    known = _words(*before)
    essential = set.intersection(*map(_words, before)) - _listed("neutral")
    for number, template in enumerate(templates, start=1):
        said = _words(template)
        if set(_PLACEHOLDER.findall(template)) != set(_PLACEHOLDER.findall(before[0])):
            yield f"template {number} must have the placeholders of the present templates, and no others."
        elif turned := (said - known) & _listed("reversing"):
            yield f"template {number} is reversed by {_quoted(turned)}."
        elif lost := essential - said:
            yield f"template {number} leaves out {_quoted(lost)}."
        # Only options tie a question to its answer. Without them, one more word makes it another question.
        elif task.protocol.response != "choice" and (added := said - known - _listed("neutral")):
            yield f"template {number} adds {_quoted(added)}, which the annotations do not record."
    if len(set(map(key, templates))) < len(templates):
        yield "the templates must differ."


def _unfaithful_options(renamed: Mapping[str, str], task: Task) -> Iterator[str]:
    """An option may change its case, punctuation and spelling, and nothing else."""
    for old, new in renamed.items():
        if old not in task.items.options:
            yield f'"{old}" is no option.'
        elif key(new) != key(old):
            yield f'the option "{new}" does not keep the words of "{old}".'
