"""Finding where a reply names an option, and which of those mentions it asserts.

A *mention* is an option's letter or text. A *claim* is a run of mentions that is neither denied nor only supposed.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from overread.metrics.answers.markup import plain
from overread.metrics.answers.statements import REFUSAL, WORD, any_of, lazy
from overread.metrics.tokens import Token, fold_characters, scan, tokenise

_LETTER = lazy(
    rf"(?<!{WORD})(?<![°&+^])(?<!\w['-])(?<!\b[A-Za-z]\.)(?<!N/)[A-Za-z]"
    rf"(?!{WORD}|['-]\w|[+&]|\.[A-Za-z]\b|\.? {any_of('species')})"
)
_LABELLED = lazy(rf"{any_of('labels')}:? ?[(\[]?\Z")
_NAMED = lazy(rf"{any_of('lettered_things')}[ .:]{{0,2}}[(\[]?\Z")
_INTRODUCED = lazy(rf"(?:\A|[^\w ]|(?!{WORD})\w|{any_of('before_letter')}) ?\Z")
_LISTED = lazy(r",? (?:or|and) |, |/")
_STOP = rf"""["']?(?: ?(?:[.,:;!?()\[\]{{}}/<&+—\n]|\Z|(?!{WORD})\w)| ?- )"""
_ENDS = lazy(rf"{_STOP}| {any_of('after_letter', 'after_letter_i')}")
_ENDS_I = lazy(rf"{_STOP}| {any_of('after_letter_i')}")
_NEW_SENTENCE = lazy(r" (?:The|This|It|There|Because)\b")
_LOWER_CASE_LABEL = lazy(r"[.:)](?:\s|\Z)|\n| because| (?:or|and) [a-z]\b")
_BREAK = lazy(r"[.,;:!?]\s|\n")
_ALTERED_BEFORE = lazy(rf"(?:[<>]=? ?|\d ?(?:-|/|to) ?(?=\d)|{any_of('before_text')} )")
_ALTERED_AFTER = lazy(rf"(?<={WORD})(?:{WORD}|\+|-(?![\w-])|-{any_of('after_text')})|(?<=\d)(?:[-/]| to )\d")
_MEASURE = lazy(rf"[ -]?(?:%|{any_of('units')})")
_ITEM_NUMBER = lazy(r"^\d++[.)] \S", re.MULTILINE)
_DETERMINER = lazy(rf" (?!{any_of('after_no')})\w|\. ?\d")


class OptionMention(NamedTuple):
    """An option's index, and the span of its letter or text."""

    start: int
    end: int
    option: int
    by_letter: bool


class LetteredOptions:
    """The options of one question, lettered from A."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts = [plain(fold_characters(text)) for text in texts]
        self.tokens = [tokenise(text) for text in self.texts]

    def with_letter(self, letter: str) -> int | None:
        """The index of the option that `letter` labels."""
        index = ord(letter.upper()) - ord("A")
        return index if 0 <= index < len(self.texts) else None

    def with_text(self, text: str) -> set[int]:
        """The options that `text` spells out. Exact spelling separates those that normalise alike."""
        if exact := {index for index, option in enumerate(self.texts) if option == text}:
            return exact
        if len(text) > 200 + 4 * max(map(len, self.texts)):
            return set()
        tokens = tokenise(text)
        return {index for index, option in enumerate(self.tokens) if tokens and option == tokens}

    def mentions(self, text: str) -> list[OptionMention]:
        """Every mention in folded text, in order. A longer mention hides those inside it."""
        by_text = list(self._by_text(text))
        starts = {mention.start for mention in by_text}
        found = sorted([*by_text, *self._by_letter(text, starts)], key=lambda m: (m.start, -m.end))
        kept: list[OptionMention] = []
        for mention in found:
            if kept and self._spells(text, kept[-1], mention):
                continue
            if not kept or mention.end > kept[-1].end or mention[:2] == kept[-1][:2]:
                kept.append(mention)
        # Two options may have the same text; then only a letter tells them apart.
        lettered = {mention.option for mention in kept if mention.by_letter}
        duplicates = {n for n, tokens in enumerate(self.tokens) for m in lettered if tokens == self.tokens[m]}
        return [mention for mention in kept if mention.option in lettered or mention.option not in duplicates]

    def _spells(self, text: str, label: OptionMention, mention: OptionMention) -> bool:
        """Whether the mention is the text of the option just labelled, as the B of "C. B" can be."""
        if not (label.by_letter and mention.by_letter) or label.option < 0:
            return False
        written = text[label.end : mention.end]
        return written[:2] in (". ", ") ", ": ") and written[2:] == self.texts[label.option]

    def _by_text(self, text: str) -> Iterator[OptionMention]:
        tokens = scan(text)
        words = [token.text for token in tokens]
        altered = {match.end() for match in _ALTERED_BEFORE.finditer(text)}
        altered |= {match.start() for match in _ITEM_NUMBER.finditer(text)}
        for index, wanted in enumerate(self.tokens):
            if not wanted or self._is_label(wanted):
                continue
            for place, word in enumerate(words):
                if word == wanted[0] and words[place : place + len(wanted)] == wanted:
                    span = tokens[place : place + len(wanted)]
                    if span[0].start not in altered and self._stands_whole(text, span, index):
                        yield OptionMention(span[0].start, span[-1].end, index, by_letter=False)

    def _is_label(self, tokens: list[str]) -> bool:
        """Whether an option's text is also a letter in use."""
        word = " ".join(tokens)
        return len(word) == 1 and word.isascii() and self.with_letter(word) is not None

    def _stands_whole(self, text: str, span: list[Token], index: int) -> bool:
        """Whether the words around an option's text leave its meaning alone, unlike the "mm" after an option "5"."""
        start, end = span[0].start, span[-1].end
        if _ALTERED_AFTER.match(text, end):
            return False
        if _BREAK.search(text, start, end) and not _BREAK.search(self.texts[index]):
            return False
        if self.tokens[index] == ["i"]:
            return bool(_ENDS_I.match(text, end))
        if self.tokens[index] in (["no"], ["none"]):
            return not _DETERMINER.match(text, end)
        return not (len(span) == 1 and span[0].text[-1].isdigit() and _MEASURE.match(text, end))

    def _by_letter(self, text: str, option_starts: set[int]) -> Iterator[OptionMention]:
        name_end = None
        for match in _LETTER.finditer(text):
            start, end = match.span()
            before = text[max(0, start - 24) : start]
            # The C in "hepatitis B or C" is a name because the B is.
            in_names = name_end is not None and _LISTED.fullmatch(text, name_end, start)
            if in_names or not _reads_as_label(text, match, before, end + 1 in option_starts):
                name_end = end if match[0].isupper() else None
                continue
            index = self.with_letter(match[0])
            if index is not None:
                yield OptionMention(start, end, index, by_letter=True)
            elif start <= 1 and end + 2 in option_starts:
                # "E. Pneumonia" with four options contradicts itself.
                yield OptionMention(start, end, -1, by_letter=True)


def _reads_as_label(text: str, letter: re.Match[str], before: str, option_follows: bool) -> bool:
    """Whether a lone letter labels an option, rather than being a word or part of a name such as "vitamin D"."""
    end = letter.end()
    if _NAMED.search(before):
        return False
    if text.startswith((")", "]"), end) and before.endswith(("(", "[")):
        return not before[-2:-1].isalpha() or letter[0].isupper()
    ends = bool((_ENDS_I if letter[0] in "iI" else _ENDS).match(text, end))
    if _LABELLED.search(before):
        return ends or letter[0] not in "aiI"
    if letter[0].islower():
        if before.endswith((" or ", " and ")):
            return end == len(text) or bool(_LOWER_CASE_LABEL.match(text, end))
        return before[-1:] in ("", "\n") and bool(_LOWER_CASE_LABEL.match(text, end))
    if text.startswith(") ", end) and "(" not in before:
        return True
    if not _INTRODUCED.search(before):
        return False
    if option_follows and (letter[0] not in "AI" or text[end + 1 : end + 3].istitle()):
        return True
    return ends or bool(_NEW_SENTENCE.match(text, end))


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


class OptionClaim(NamedTuple):
    """Mentions that stand side by side, as in "B. Pneumonia" or "A or B"."""

    start: int
    end: int
    options: set[int]
    by_letter: bool
    after_refusal: bool


def asserted_claims(text: str, mentions: list[OptionMention]) -> list[OptionClaim]:
    """The claims that the text asserts, in order."""
    masked = _mask(text, mentions)
    denials = _Scopes(_SCOPE, masked), _Scopes(_DENIED_LIST, masked)
    refused = _Scopes(_REFUSED, masked)
    return [
        OptionClaim(
            group[0].start,
            group[-1].end,
            {mention.option for mention in group},
            by_letter=any(mention.by_letter for mention in group),
            after_refusal=refused.covers(group[0].start),
        )
        for group in _side_by_side(masked, mentions)
        if not any(denial.covers(group[0].start) for denial in denials) and not _rejected(masked, group[-1].end)
    ]


class _Scopes:
    """The parts of a text that cues govern. Each runs from a match of the group `opens` to the next other match."""

    def __init__(self, pattern: re.Pattern[str], text: str) -> None:
        cues = [(cue.end(), bool(cue["opens"])) for cue in pattern.finditer(text)]
        self._positions = [0, *(position for position, _ in cues)]
        self._opens = [False, *(opens for _, opens in cues)]

    def covers(self, position: int) -> bool:
        return self._opens[bisect_right(self._positions, position) - 1]


def _mask(text: str, mentions: list[OptionMention]) -> str:
    """Blank out the mentions, so that the "no" of an option "No finding" denies nothing."""
    characters = list(text)
    for mention in mentions:
        characters[mention.start : mention.end] = "_" * (mention.end - mention.start)
    return "".join(characters)


def _rejected(text: str, end: int) -> bool:
    """Whether the words after a mention rule it out, as in "B is unlikely"."""
    # In "B (not A)" the "not" belongs to what follows.
    return bool(_REJECTED.match(text, end)) and not _BARE_NOT.match(text, end)


def _side_by_side(text: str, mentions: list[OptionMention]) -> list[list[OptionMention]]:
    groups: list[list[OptionMention]] = []
    for mention in mentions:
        if groups and _joins(text, groups[-1][-1], mention):
            groups[-1].append(mention)
        else:
            groups.append([mention])
    return groups


def _joins(text: str, last: OptionMention, mention: OptionMention) -> bool:
    """Whether `mention` continues the claim that `last` belongs to."""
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
