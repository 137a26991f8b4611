"""Whether a reply to a question says what its reference says."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from overread.metrics.answers import extract_choice, extract_prose, extract_text, extract_yes_no
from overread.metrics.text import same_answer

AnswerKind = Literal["choice", "yes_no", "open", "text"]
_SHORT = 16


@dataclass(frozen=True)
class Graded:
    """`said` is an option's text, "yes" or "no", or the words; it is empty where no answer could be read."""

    said: str
    correct: bool
    rule: str
    failure: str | None


def grade(reply: str, kind: AnswerKind, truth: str, options: Sequence[str] = ()) -> Graded:
    # Controls, and many models, give the same few letters and words on thousands of cases.
    return (_remembered if len(reply) <= _SHORT else _grade)(reply, kind, truth, tuple(options))


def _grade(reply: str, kind: AnswerKind, truth: str, options: Sequence[str]) -> Graded:
    if kind == "choice":
        choice = extract_choice(reply, options)
        said = "" if choice.value is None else options[choice.value]
        return Graded(said, said == truth, choice.rule, choice.failure)
    if kind == "yes_no":
        yes = extract_yes_no(reply)
        said = "" if yes.value is None else "yes" if yes.value else "no"
        return Graded(said, said == truth, yes.rule, yes.failure)
    if reply.strip() == truth:
        return Graded(truth, True, "verbatim", None)
    found = extract_text(reply) if kind == "open" else extract_prose(reply)
    # This comes before the failure, since the reference itself may read like a refusal: "Cannot be determined".
    if found.value and same_answer(found.value, truth):
        return Graded(found.value, True, found.rule, None)
    return Graded("" if found.failure else found.value or "", False, found.rule, found.failure)


_remembered = lru_cache(maxsize=1 << 13)(_grade)
