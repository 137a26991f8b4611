"""The rules that all extractors share: finding a reply's explicit final answer, and telling a refusal.

Their phrases are in `vocabulary.toml`.
"""

import re
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from itertools import pairwise
from typing import Generic, Literal, TypeVar, cast

from overread.metrics.answers.markup import json_at, plain, strip_reasoning
from overread.metrics.tokens import CJK, fold_characters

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


_PHRASES = tomllib.loads(files("overread.metrics.answers").joinpath("vocabulary.toml").read_text(encoding="utf-8"))
# Chinese has no spaces, so only letters and digits of other scripts continue a word.
WORD = rf"[^\W_{CJK}]"


def any_of(*lists: str) -> str:
    """A case-blind pattern for any phrase in the named lists, as whole words."""
    phrases = [phrase for name in lists for phrase in _PHRASES[name]]
    spaced = "|".join(phrase for phrase in phrases if phrase.isascii())
    unspaced = "".join(f"|{phrase}" for phrase in phrases if not phrase.isascii())
    return rf"(?i:(?<!{WORD})(?:{spaced})(?!{WORD}){unspaced})"


def lazy(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """Like `re.compile`, but at first use: phrase lists compile slowly, and most commands read no answer."""
    return cast("re.Pattern[str]", _Uncompiled(pattern, flags))


class _Uncompiled:
    """Compiles its pattern when a method is first looked up, and then keeps that method."""

    def __init__(self, pattern: str, flags: int) -> None:
        self.pattern = pattern
        self._flags = flags

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        member = getattr(re.compile(self.pattern, self._flags), name)
        setattr(self, name, member)
        return member


REFUSAL = lazy(any_of("declines", "unknowns"))
_DECLINE = lazy(any_of("declines"))
_COURTESY = lazy(any_of("courtesies"))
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

_IS = r"(?:is|would[ ]be|should[ ]be|must[ ]be)\b"
_THE = r"(?:\b(?:the|my)[ ])?(?:\b(?:correct|best)[ ])?"
_MARKER = lazy(
    rf"""
      (?P<answer_tag> <(?:final_)?answer> | <\|begin_of_box\|> )
    | (?P<boxed> \\(?:boxed|fbox)[ ]?\{{ )
    | (?P<json> ["'](?:final[_ ]?|correct[_ ]?)?answer["'][ ]?:\s*+ )
    | (?P<final_answer> {_THE}\bfinal[ ](?:answer|choice)(?:[ ]?[:=\n]|[ ]-[ ]|[ ]{_IS}[ ]?:?)
        | 最终答案[是为:：]{{1,2}} )
    | (?P<answer_label> {_THE}(?<!wrong[ ])(?<!incorrect[ ])(?<!your[ ])
        \banswer(?:[ ]\([^()\n]{{1,20}}\))?(?:[ ]?[:=]|[ ]-[ ]) | ^answer\n | 答案[:：] )
    | (?P<answer_phrase> {_THE}(?<!wrong[ ])(?<!incorrect[ ])
        \banswer(?:[ ]here|[ ]to[ ](?:the|this|your)[ ]question(?:[ ]"[^"\n]{{1,300}}+")?)?[ ]{_IS}[ ]?:?
        | 答案[是为][:：]? )
    """,
    re.VERBOSE | re.IGNORECASE | re.MULTILINE,
)
_STRENGTH = {"answer_tag": 2, "boxed": 2, "json": 2, "final_answer": 2, "answer_label": 1, "answer_phrase": 0}
_CLOSING_TAG = lazy(r"</(?:final_)?answer>|<\|end_of_box\|>", re.IGNORECASE)
_JSON_VALUE = lazy(
    r""" "(?P<string>(?:[^"\\]|\\.)*+)" | '(?P<quoted>[^']*+)' | \{[^}]*+ | \[[^:}]*\] | [^,}\n]*+ """,
    re.VERBOSE,
)
_BEFORE_NEW_QUESTION = lazy(r"[^\n?]{1,60}+(?=\n++(?:Question|User): )")
_BRACE = lazy(r"[{}]")
_SUPPOSED = lazy(rf"{any_of('suppositions')}(?:(?!{any_of('contrasts')})[^.!?;:\n])*+\Z")
CORRECTION = lazy(any_of("corrections"))


@dataclass(frozen=True)
class _Statement:
    """What follows a marker such as "Answer:". It `corrects` if it withdraws the statements before it."""

    rule: str
    text: str
    corrects: bool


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
    return decide(text) or _no_answer(text)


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
        if reading or statement.rule != "answer_phrase":
            if reading and statement.corrects:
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
    if REFUSAL.search(text):
        return Extracted(None, "refusal_phrase", "refusal")
    return Extracted(None, "no_answer", "unparseable")


def _statements(text: str) -> Iterator[_Statement]:
    """What follows each marker, in order, except where the reply only supposes it."""
    since = 0
    carried = "answer_phrase"
    for marker, following in pairwise([*_MARKER.finditer(text), None]):
        assert marker and marker.lastgroup
        rule = marker.lastgroup
        stated = _stated_text(rule, text[marker.end() : following.start() if following else len(text)]).strip()
        # In "Final answer: the answer is B", the first marker lends its strength to the second.
        if following and stated in ("", "{"):
            carried = max(rule, carried, key=_STRENGTH.__getitem__)
            continue
        before = text[since : marker.start()]
        supposed = rule == "answer_phrase" and _SUPPOSED.search(before[-200:])
        if stated and not supposed:
            strongest = max(rule, carried, key=_STRENGTH.__getitem__)
            yield _Statement(strongest, stated, corrects=bool(CORRECTION.search(before)))
        since, carried = marker.end(), "answer_phrase"


def _stated_text(rule: str, rest: str) -> str:
    """The part of the text after a marker that belongs to it."""
    if rule == "boxed":
        depth = 1
        for brace in _BRACE.finditer(rest):
            depth += 1 if brace[0] == "{" else -1
            if depth == 0:
                return rest[: brace.start()].replace("\\ ", " ").replace("\\%", "%")
    if rule == "json" and (value := _JSON_VALUE.match(rest)):
        if value["string"] is None:
            return value[0] if value["quoted"] is None else value["quoted"]
        decoded = json_at(value[0])
        return str(decoded.value) if decoded else value["string"]
    return _CLOSING_TAG.split(rest, maxsplit=1)[0]
