"""Grouping mentions into claims, and dropping those that the reply denies or only supposes."""

import re
from bisect import bisect_right
from typing import NamedTuple

from overread.metrics.answers.mentions import Mention
from overread.metrics.answers.refusal import REFUSAL
from overread.metrics.answers.vocabulary import any_of, lazy

_MARKS = r"""[ ,:()\[\]"'/&+=—-]{0,6}+"""
_JOINT = lazy(
    rf"{_MARKS}(?:\.{_MARKS})?(?P<word>(?:and/or|or|and|vs\.?|versus|或者?|和){_MARKS})?"
    rf"(?:{any_of('hedges')} )?(?:(?:an?|the|{any_of('labels')}) )?{_MARKS}",
    re.IGNORECASE,
)
_REJECTED = lazy(
    rf"""[)\]"']{{0,2}}(?:(?: ?[:(—?-] ?|\. (?=\w++[.:]))(?:(?:this|it|that) )?| )?"""
    rf"(?:(?:{any_of('links', 'hedges')}|much|very|far) ){{0,3}}(?P<word>{any_of('rejections')})",
    re.IGNORECASE,
)
_BARE_NOT = lazy(r"[ (:—-]{1,3}not (?!seen|present|identified|correct|likely|visible|supported)", re.IGNORECASE)
_REMARK = lazy(rf"\)? {any_of('remarks')}")
_SCOPE = lazy(
    rf"(?P<opens>{any_of('negations', 'suppositions')})"
    rf"|[.!?;](?!\d)|\n|{any_of('contrasts', 'new_clauses')}|(?:,| and) (?={any_of('resumptions')})|[)—]| - "
    rf"|, (?:the )?(?={any_of('conclusions')})|(?<=[^\x00-\x7f]),"
)
# A heading such as "Less likely:" denies the whole list under it.
_DENIED_LIST = lazy(
    rf"(?P<opens>(?m:^)(?:\w{{1,20}} ){{0,2}}{any_of('negations')}(?: \w{{1,20}}){{0,2}}:\n++)"
    rf"|\n\n|:\n|{any_of('conclusions')}"
)
_REFUSED = lazy(rf"(?P<opens>{REFUSAL.pattern})|{any_of('contrasts')}")


class Claim(NamedTuple):
    """Mentions that stand side by side, as in "B. Pneumonia" or "A or B"."""

    start: int
    end: int
    options: set[int]
    by_letter: bool
    after_refusal: bool


def claims(text: str, mentions: list[Mention]) -> list[Claim]:
    """The claims that the text asserts, in order."""
    masked = _mask(text, mentions)
    denials = _Reach(_SCOPE, masked), _Reach(_DENIED_LIST, masked)
    refused = _Reach(_REFUSED, masked)
    return [
        Claim(
            group[0].start,
            group[-1].end,
            {mention.option for mention in group},
            by_letter=any(mention.by_letter for mention in group),
            after_refusal=refused.covers(group[0].start),
        )
        for group in _side_by_side(masked, mentions)
        if not any(denial.covers(group[0].start) for denial in denials) and not _rejected(masked, group[-1].end)
    ]


class _Reach:
    """The stretches that run from a pattern's group `opens` to its next other match."""

    def __init__(self, pattern: re.Pattern[str], text: str) -> None:
        cues = [(cue.end(), bool(cue["opens"])) for cue in pattern.finditer(text)]
        self._positions = [0, *(position for position, _ in cues)]
        self._opens = [False, *(opens for _, opens in cues)]

    def covers(self, position: int) -> bool:
        return self._opens[bisect_right(self._positions, position) - 1]


def _mask(text: str, mentions: list[Mention]) -> str:
    """Blank out the mentions, so that the "no" of an option "No finding" denies nothing."""
    characters = list(text)
    for mention in mentions:
        characters[mention.start : mention.end] = "_" * (mention.end - mention.start)
    return "".join(characters)


def _rejected(text: str, end: int) -> bool:
    # In "B (not A)" the "not" belongs to what follows.
    return bool(_REJECTED.match(text, end)) and not _BARE_NOT.match(text, end)


def _side_by_side(text: str, mentions: list[Mention]) -> list[list[Mention]]:
    groups: list[list[Mention]] = []
    for mention in mentions:
        if groups and _joins(text, groups[-1][-1], mention):
            groups[-1].append(mention)
        else:
            groups.append([mention])
    return groups


def _joins(text: str, last: Mention, mention: Mention) -> bool:
    if mention.start < last.end:
        return True
    joint = _JOINT.fullmatch(text, last.end, mention.start)
    if not joint:
        return False
    if last.option == mention.option or not set(joint[0]) & set(".,("):
        return True
    # In "B. Atelectasis would shift the fissure", a new sentence discusses another option.
    if _rejected(text, mention.end) or _REMARK.match(text, mention.end):
        return False
    return last.by_letter or "." not in joint[0] or bool(joint["word"])
