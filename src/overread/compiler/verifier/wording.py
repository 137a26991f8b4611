"""The rules on a task's questions."""

import re
from collections.abc import Iterator

from overread.compiler.knowledge.meaning import Meaning, header_of
from overread.compiler.knowledge.words import key, keys, listed, mentioned, words
from overread.compiler.sources.annotations import Annotations, Field
from overread.compiler.specification import Task
from overread.compiler.verifier.mapping import Fault

_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_STATED_ANSWER = re.compile(r"(?i)\banswer(?: is)?\W+(?:yes|no)\b(?!\W+(?:or\W+)?(?:yes|no)\b)|\(\s*(?:yes|no)\s*\)")
_COORDINATES = re.compile(r"\d+\D{1,3}\d+\D{1,3}\d+\D{1,3}\d+")


def wording_faults(task: Task, field: Field, meaning: Meaning, annotations: Annotations) -> Iterator[Fault]:
    needed = {
        name for name, used in (("target", task.evidence.target_field), ("region", task.evidence.region_field)) if used
    }
    for template in task.items.templates:
        quoted, filled = f'The question "{template}"', set(_PLACEHOLDER.findall(template))
        if extra := sorted(filled - needed):
            yield (
                "leaking",
                f"{quoted} would put {{{extra[0]}}} before the model. Only the task's target or region may be.",
            )
        if lacking := sorted(needed - filled):
            yield "wrong_scope", f"{quoted} lacks {{{lacking[0]}}}, so it does not say which finding is meant."
        if given := _given_away(template, task):
            yield "leaking", f"{quoted} gives away {given}."
        if mentioned(template, listed("units")) and not mentioned(meaning.subject, listed("units")):
            yield "uncalibrated", f"{quoted} asks for physical units, and the model is not told the size of a pixel."
        if set(mentioned(template, listed("management"))) - set(mentioned(meaning.subject, listed("management"))):
            yield "invented_derivation", f"{quoted} asks about care, which the field does not record."
        if other := _other_topic(template, field, meaning, annotations, task):
            yield "duplicate", f'{quoted} asks about "{other}". A task\'s questions must all ask the same thing.'


def _given_away(template: str, task: Task) -> str | None:
    if task.protocol.response == "yes_no":
        return "its answer" if _STATED_ANSWER.search(template) else None
    if task.protocol.response == "box":
        return "a box" if _COORDINATES.search(template) else None
    options = [option for option in task.items.options if len(key(option)) > 2 or key(option).isdigit()]
    named = mentioned(template, options)
    return f'the option "{named[0]}"' if 0 < len(named) < len(options) else None


def _other_topic(template: str, field: Field, meaning: Meaning, annotations: Annotations, task: Task) -> str | None:
    """Another field that the question names, if it has no word of its own field."""
    if task.protocol.response in ("box", "text"):
        return None
    common = keys("filler") | {"this"}
    own = {
        word
        for text in (header_of(field), meaning.subject, task.definition.description, *task.items.options)
        for word in words(text)
    }
    if (own - common) & set(words(template)):
        return None
    headers = (other.name for other in annotations.fields.values() if set(words(other.name)) - common)
    return next(iter(mentioned(template, headers)), None)
