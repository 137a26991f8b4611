"""The rules that all extractors share: finding a reply's explicit final answer, and telling a refusal.

Their phrases are in `vocabulary.toml`.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import Generic, Literal, TypeVar

from overread.metrics.answers.markup import json_at, plain, strip_reasoning
from overread.metrics.answers.phrases import CORRECTION, REFUSAL, any_of, clauses_ending, lazy, sentence_before
from overread.metrics.tokens import fold_characters

T = TypeVar("T")
Failure = Literal["empty", "refusal", "ambiguous", "unparseable"]


@dataclass(frozen=True)
class Extracted(Generic[T]):
    """An answer or the reason for its absence, with the name of the rule that decided.

    A failure has no `value`, with one exception: free text keeps its words unless it is empty or too long,
    because a reference may itself read "Cannot be determined".
    """

    value: T | None
    rule: str
    failure: Failure | None = None


def agreed(values: set[T], rule: str) -> Extracted[T]:
    """The only one of `values`, or an ambiguous result if they differ."""
    return Extracted(next(iter(values)), rule) if len(values) == 1 else conflict()


def conflict() -> Extracted[T]:
    """The result for a reply that gives two different answers."""
    return Extracted(None, "conflict", "ambiguous")


_DECLINE = lazy(any_of("declines"))
_COURTESY = lazy(any_of("courtesies"))
_CONTRAST = lazy(any_of("contrasts"))
_CLAUSE_BREAK = lazy(rf"[.!?;](?!\d)|\n|{any_of('contrasts')}|, (?=(?:it|this|there) )")


def only_refuses(text: str, *, report: bool = False) -> bool:
    """Whether `text` refuses and says nothing else but courtesies.

    In a `report`, "cannot be determined" is a finding, and only declining the task refuses.
    """
    refusal = _DECLINE if report else REFUSAL
    refused = False
    for clause in _CLAUSE_BREAK.split(fold_characters(text)):
        if refusal.search(clause):
            refused = True
        elif any(character.isalnum() for character in clause) and not _COURTESY.search(clause):
            return False
    return refused


# About 250,000 tokens. Reading takes time in proportion to the length.
MAX_REPLY_CHARACTERS = 1_000_000

_ADJECTIVES = rf"(?:{any_of('answer_adjectives')} ?){{0,3}}"
_ANSWER = rf"{any_of('answer_words')}(?: {any_of('answer_adjectives')})?"
_IS = rf"(?:[ ]?{any_of('answer_verbs')}(?:[ ]la\b)?)"
_MARKERS = {
    "answer_tag": rf"<{any_of('answer_tags')}>|<\|begin_of_box\|>|\[answer\]",
    "boxed": r"\\(?:boxed|fbox) ?\{",
    "json": r"""["'](?:final[_ ]?|correct[_ ]?)?answer["'] ?:\s*+""",
    "json_field": rf"""["']{any_of("answer_keys")}["'] ?:\s*+""",
    "final_answer": rf"(?:\b(?:the|my) )?\bfinal (?:answer|choice|response)(?: ?[:=\n]| - |{_IS} ?:?)"
    r"|最终答案[是为:]{1,2}",
    "answer_label": rf"{_ADJECTIVES}{_ANSWER}(?: \([^()\n]{{1,20}}\))?(?: ?[:=→—]| - )|^answer\n",
    "answer_phrase": (
        rf"""{_ADJECTIVES}{_ANSWER}(?: here| to (?:the|this"""
        rf"""|your) question(?: "[^"\n]{{1,300}}+")?)?{_IS} ?:?"""
    ),
}
_MARKER = lazy("|".join(f"(?P<{rule}>{pattern})" for rule, pattern in _MARKERS.items()), re.IGNORECASE | re.MULTILINE)
_STRENGTH = dict.fromkeys(_MARKERS, 2) | {"answer_label": 1, "answer_phrase": 0, "json_field": 0}
_CLOSING_TAG = lazy(rf"</{any_of('answer_tags')}>|<\|end_of_box\|>|\[/answer\]", re.IGNORECASE)
# A label may follow anything, since models run it on from their last line. These make it another label.
_OTHERS = lazy(r"(?i:\b(?:wrong|incorrect|your|an?|initial|first|previous|possible|alternative)) \Z")
_JSON_VALUE = lazy(
    r""" "(?P<string>(?:[^"\\]|\\.)*+)" | '(?P<quoted>[^']*+)' | \{[^}]*+ | \[[^:}]*\] | [^,}\n]*+ """,
    re.VERBOSE,
)
_BEFORE_NEW_QUESTION = lazy(r"[^\n?]{1,60}+(?=\n++(?:Question|User): )")
_BRACE = lazy(r"[{}]")
_CALLED_FINAL = lazy(r"(?:\A|[.!] |\n)final ?:\s*+\Z", re.IGNORECASE)
# After a correction this states the answer. Elsewhere it may only say what is to be expected.
_SHOULD_BE = lazy(r"((?:\A|[.!:] |\n|\bso )(?:it|that)) should (?:be|have been)\b", re.IGNORECASE)


@dataclass(frozen=True)
class _Statement:
    """What follows a marker such as "Answer:". It `corrects` if it withdraws the statements before it."""

    rule: str
    text: str
    corrects: bool
    final: bool


def read_reply(reply: str, read: Callable[[str, bool], Extracted[T] | None]) -> Extracted[T]:
    """Apply `read(text, explicit)` to the reply's explicit answers or, without any, to all of it."""
    said = strip_reasoning(reply)
    if not 0 < len(said) <= MAX_REPLY_CHARACTERS:
        return unreadable(reply, said)
    text = plain(fold_characters(said))

    def decide(part: str) -> Extracted[T] | None:
        return explicit_answer(part, lambda stated: read(stated, True)) or read(part, False)

    # A small model may answer, then invent another question and answer that too.
    if (first := _BEFORE_NEW_QUESTION.match(text)) and (found := decide(first[0])) and not found.failure:
        return found
    return _after_corrections(text, decide) or _no_answer(text)


def _after_corrections(text: str, decide: Callable[[str], Extracted[T] | None]) -> Extracted[T] | None:
    """The answer after the last "Wait" or "Actually". An answer before it stands only if it is given again."""
    # In a JSON object the order of the fields says nothing about the order of the thoughts.
    cues = [] if text.startswith("{") and (text.endswith("}") or "}" not in text) else list(CORRECTION.finditer(text))
    if not cues or not text[cues[-1].end() :].strip(" :\n"):
        return decide(text)
    earlier = decide(text[: cues[-1].start()].strip())
    later = decide(_SHOULD_BE.sub(r"\1 is", text[cues[-1].end() :].lstrip(" ,.:!-—\n")))
    if not earlier or earlier.failure:
        return later or earlier
    if not later:
        return Extracted(None, "withdrawn", "ambiguous")
    if later.failure or later.value == earlier.value:
        return later
    # A finding that is only described may be one more finding, and not a new answer.
    return conflict() if later.rule == "description" else replace(later, rule="correction")


def unreadable(reply: str, said: str) -> Extracted[T]:
    """The result for a reply that is blank or too long once its reasoning is removed."""
    if said:
        return Extracted(None, "too_long", "unparseable")
    return Extracted(None, "only_reasoning" if reply.strip() else "blank", "empty")


def explicit_answer(text: str, read: Callable[[str], Extracted[T] | None]) -> Extracted[T] | None:
    """The answer that the strongest marker states, if no later statement disagrees; None without markers."""
    read = cache(read)
    readings: list[tuple[_Statement, Extracted[T] | None]] = []
    for statement in _statements(text):
        reading = read(statement.text)
        # "The answer is based on the margins" states nothing.
        if reading or _STRENGTH[statement.rule]:
            # An answer that is called final replaces those that were not.
            first_final = statement.final and not any(earlier.final for earlier, _ in readings)
            if reading and (statement.corrects or first_final):
                readings.clear()
            readings.append((statement, reading))
    if not readings:
        return None
    strongest = max(_STRENGTH[statement.rule] for statement, _ in readings)
    first = next(n for n, (statement, _) in enumerate(readings) if _STRENGTH[statement.rule] == strongest)
    standing = [(statement.rule, reading) for statement, reading in readings[first:] if reading]
    if not standing:
        return _no_answer(text)
    rule, reading = standing[0]
    if len({other.value for _, other in standing}) > 1:
        return conflict()
    return reading if reading.failure else replace(reading, rule=rule)


def _no_answer(text: str) -> Extracted[T]:
    # In "I am not a doctor, but there is fluid", the model goes on to say something that a judge may read.
    refusal = REFUSAL.search(text)
    turn = refusal and _CONTRAST.search(text, refusal.end())
    if refusal and (not turn or only_refuses(text)):
        return Extracted(None, "refusal_phrase", "refusal")
    return Extracted(None, "no_answer", "unparseable")


def _statements(text: str) -> Iterator[_Statement]:
    """What follows each marker, in order, except where the reply only supposes it."""
    since = opening = 0
    carried = "answer_phrase"
    for marker, following in pairwise([*_MARKER.finditer(text), None]):
        assert marker and marker.lastgroup
        rule = marker.lastgroup
        opening = marker.start() if carried == "answer_phrase" else opening
        stated = _stated_text(rule, text[marker.end() : following.start() if following else len(text)]).strip()
        # In "Final answer: the answer is B", the first marker lends its strength to the second.
        if following and stated in ("", "{"):
            carried = max(rule, carried, key=_STRENGTH.__getitem__)
            continue
        before = text[since : marker.start()]
        if stated and _is_asserted(rule, before):
            strongest = max(rule, carried, key=_STRENGTH.__getitem__)
            called = "final_answer" in (rule, carried) or bool(_CALLED_FINAL.search(before[-20:]))
            final = called and bool(clauses_ending(sentence_before(text, opening)))
            yield _Statement(strongest, stated, corrects=bool(CORRECTION.search(before)), final=final)
        since, carried = marker.end(), "answer_phrase"


def _is_asserted(rule: str, before: str) -> bool:
    """Whether a marker gives the model's own answer, unlike the one in "Some would say the answer is B"."""
    if rule == "answer_phrase":
        return "" in clauses_ending(sentence_before(before, len(before)))
    return rule != "answer_label" or not _OTHERS.search(before[-20:])


def _stated_text(rule: str, rest: str) -> str:
    """The part of the text after a marker that belongs to it."""
    if rule == "boxed":
        depth = 1
        for brace in _BRACE.finditer(rest):
            depth += 1 if brace[0] == "{" else -1
            if depth == 0:
                return rest[: brace.start()]
    if rule.startswith("json") and (value := _JSON_VALUE.match(rest)):
        if value["string"] is None:
            return value[0] if value["quoted"] is None else value["quoted"]
        decoded = json_at(value[0])
        return str(decoded.value) if decoded else value["string"]
    return _CLOSING_TAG.split(rest, maxsplit=1)[0]
