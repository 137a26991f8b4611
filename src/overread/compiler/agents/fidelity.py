"""Checks that a model's wording leaves the meaning of the annotations as it was.

The verifier lets a user merge classes and word a question as they like, since they know their data. A model does not,
so its output must pass these as well.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache

from overread.compiler.knowledge.meaning import header_of
from overread.compiler.knowledge.options import is_code, spelled, yes_no
from overread.compiler.knowledge.words import key, words
from overread.compiler.sources.annotations import Field
from overread.compiler.specification import Rejection, Task
from overread.core.texts import data_of

_PLACEHOLDER = re.compile(r"\{\w*\}|[{}<>]")


def _words(*texts: str) -> set[str]:
    return {word for text in texts for word in words(text)}


@cache
def _listed(name: str) -> frozenset[str]:
    return frozenset(_words(data_of(__package__, "words.toml")[name]))


def _quoted(words: Iterable[str]) -> str:
    return ", ".join(f'"{word}"' for word in sorted(words))


def unfaithful_values(values: Mapping[str, str], field: Field, derived: Mapping[str, str]) -> Iterator[Rejection]:
    """An option must be its cell, the cell's documented meaning, or what code `derived` for it."""
    for cell, option in values.items():
        own = (cell, spelled(field, cell), derived.get(cell, cell))
        if cell not in field.counts:
            yield Rejection(field=field.name, rule="invented_derivation", reason=f'No cell holds "{cell}".')
        elif key(option) not in map(key, own):
            reason = f'Nothing in the annotations says that "{cell}" means "{option}".'
            rule = "opaque_code" if is_code(cell) else "invented_derivation"
            yield Rejection.model_validate({"field": field.name, "rule": rule, "reason": reason})


def unfaithful_subject(subject: str, field: Field) -> Iterator[Rejection]:
    """Where cells such as "yes" or "2" mean nothing alone, the subject decides the answer, and must be the header's."""
    said, header = _words(subject), _words(header_of(field))
    documented = header | _words(field.documentation)
    telling = (cell for cell in field.counts if not is_code(cell) and _words(cell) - _listed("bare"))
    bare = field.kind in ("box", "mask") or bool(yes_no(field)) or not any(telling)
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


def unfaithful_templates(templates: Sequence[str], task: Task) -> Iterator[str]:
    """What keeps `templates` from asking what the task's own ask."""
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


def unfaithful_options(renamed: Mapping[str, str], task: Task) -> Iterator[str]:
    """An option may change its case, punctuation and spelling, and nothing else."""
    for old, new in renamed.items():
        if old not in task.items.options:
            yield f'"{old}" is no option.'
        elif key(new) != key(old):
            yield f'the option "{new}" does not keep the words of "{old}".'
