"""Patterns made of the phrases in `vocabulary.toml`, and the parts of a sentence that all readers know."""

import re
import tomllib
from functools import cache
from importlib.resources import files
from typing import cast

from overread.metrics.tokens import CJK

_PHRASES = tomllib.loads(files("overread.metrics.answers").joinpath("vocabulary.toml").read_text(encoding="utf-8"))
WORD_FORMS: dict[str, str] = _PHRASES["word_forms"]
# Chinese and Japanese have no spaces and Korean joins its particles, so only other scripts continue a word.
UNSPACED = rf"{CJK}\uac00-\ud7af"
WORD = rf"[^\W_{UNSPACED}]"
_LIST_NAME = re.compile(r"\{([a-z_]+)\}")


def any_of(*lists: str) -> str:
    """A case-blind pattern for any phrase in the named lists, as whole words."""
    phrases = [phrase for name in lists for phrase in _phrases(name)]
    unspaced = [phrase for phrase in phrases if max(phrase) >= "\u3040"]
    spaced = "|".join(phrase for phrase in phrases if max(phrase) < "\u3040")
    # A class of all the other scripts would be slow to compile, and it is in every pattern many times.
    return rf"(?i:(?<![a-z0-9а-я])(?:{spaced})(?![a-z0-9а-я]){''.join(f'|{phrase}' for phrase in unspaced)})"


@cache
def _phrases(name: str) -> list[str]:
    """A list's phrases, with the other lists that they name written out."""
    phrases = []
    for phrase in _PHRASES[name]:
        if whole := _LIST_NAME.fullmatch(phrase):
            phrases += _phrases(whole[1])
        else:
            phrases.append(
                _LIST_NAME.sub(
                    lambda part: f"(?:{'|'.join(p for p in _phrases(part[1]) if max(p) < chr(0x3040))})", phrase
                )
            )
    return phrases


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
CORRECTION = lazy(any_of("corrections"))
# Words such as "the blunted angle and a meniscus": no verb of a known kind, no pronoun and no negation.
NOUNS = (
    rf"(?:(?i:an?|the) )?(?:(?!{any_of('function_words')})[\w§%/'-]++(?:\.\d++)?"
    rf"(?:,? (?:and|of|in|with|at|on)(?: an?| the)?(?= ))?,? ?){{1,16}}?"
)
MODIFIERS = rf"(?:{any_of('modifiers')},?[ -]){{0,6}}"
# What may follow an answer in a statement of it: more about the same thing, and then the clause's end.
STATEMENT_END = (
    rf"""[)\]"']{{0,2}}(?:[ -]{any_of("heads")}){{0,3}}(?: {any_of("places")} {NOUNS})?"""
    r"(?: ?[.,;!(—}](?! ?(?i:if|unless|or|provided)\b)| ?\n| ?\Z| - "
    rf"|(?:(?<= )| ){any_of('reasons')}| ?です| ?입니다| है)"
)

_LONGEST_SENTENCE = 300
_SENTENCE_START = lazy(r"(?s:.*)(?:[.!?;](?<!e\.g\.)(?<!approx\.)[\"')]?\s|(?<![:\n])\n)")
_CLAUSE_START = lazy(rf"[,:(—{{>]\s*+| - | (?={any_of('inferences', 'contrasts')}|and |which )")
_LEAD_IN = lazy(rf"""[\s"'(\[]*+(?:{any_of("lead_ins")}[,:]?\s*+)?""")
_SUPPOSED = lazy(rf"{any_of('suppositions')}(?:(?!{any_of('contrasts')}|; ).)*+\Z", re.DOTALL)
_ASKED = lazy(
    r"\b(?:which|what|how many)(?: is| are)?(?: the)?(?: (?:imaging|most likely|type of|kind of))? ([a-z]{3,30})", re.I
)
_FUNCTION_WORD = lazy(any_of("function_words"))
_NOUN_PHRASE = lazy(
    r"\b(?:the|this|an?|of|many|which|what)"
    rf"(?=((?: (?!most |more |best |{any_of('function_words', 'places', 'shown')})[a-z-]{{3,30}}+)++))",
    re.IGNORECASE,
)


def sentence_before(text: str, position: int) -> str:
    """The words of a sentence up to `position`. A heading that ends in a colon belongs to the line under it."""
    window = text[max(0, position - _LONGEST_SENTENCE) : position]
    if start := _SENTENCE_START.match(window):
        return window[start.end() :].lstrip()
    # The mark keeps the middle of an overlong sentence from passing for its start.
    return window if position <= _LONGEST_SENTENCE else f"…{window}"


def clauses_ending(before: str) -> list[str]:
    """Each way to read the end of `before` as one clause, without lead-ins such as "so" and "I think".

    There is none if the sentence only supposes what it says.
    """
    if _SUPPOSED.search(before):
        return []
    clauses = []
    for start in [0, *(mark.end() for mark in _CLAUSE_START.finditer(before))][-6:]:
        for _ in range(5):
            clauses.append(before[start:].lstrip(" \n\"'(["))
            lead_in = _LEAD_IN.match(before, start)
            if not lead_in or lead_in.end() == start:
                break
            start = lead_in.end()
    return list(dict.fromkeys(clauses))


def asked_noun(question: str) -> str:
    """What the question asks for, such as "plane" in "Which plane is this?". It is empty if that is not plain."""
    asked = _ASKED.search(question)
    return asked[1].casefold() if asked and not _FUNCTION_WORD.fullmatch(asked[1]) else ""


def question_nouns(question: str) -> str:
    """A pattern for the things that the question names, such as "fractured ribs" or "ribs". A count is of the first."""
    phrases = [phrase.split() for phrase in _NOUN_PHRASE.findall(question)]
    if count := re.search(r"\bhow many\b", question, re.IGNORECASE):
        phrases = [phrase.split() for phrase in _NOUN_PHRASE.findall(question, count.start())[:1]]
    endings = [" ".join(words[start:]).removesuffix("s") for words in phrases for start in range(len(words))]
    return rf"(?i:{'|'.join(endings) or '(?!)'})s?\b"
