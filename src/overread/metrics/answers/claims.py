"""What a reply says about each option that it names.

A *claim* is a run of mentions that stand side by side. Its *stance* comes from the first of `_FORMS` that fits the
whole clause around it. A claim that fits none has no stance, and never chooses an option.
"""

import re
from bisect import bisect_right
from functools import lru_cache
from typing import Literal, NamedTuple

from overread.metrics.answers.mentions import OptionMention
from overread.metrics.answers.phrases import (
    MODIFIERS,
    NOUNS,
    STATEMENT_END,
    any_of,
    asked_noun,
    clauses_ending,
    lazy,
    question_nouns,
    sentence_before,
)

Stance = Literal["conclusion", "statement", "description", "excluded", "set_aside"]


class OptionClaim(NamedTuple):
    """Mentions that stand side by side, as in "B. Pneumonia" or "A or B"."""

    start: int
    end: int
    options: set[int]
    by_letter: bool
    stance: Stance | None


class _Form(NamedTuple):
    """A clause that is understood: all of its words before the claim, and how it goes on after it."""

    stance: Stance
    before: re.Pattern[str]
    after: re.Pattern[str]


def _form(stance: Stance, before: str, after: str = "") -> _Form:
    opening = rf"""{before}:?\s*+{MODIFIERS}["'(\[]?""" if before else rf"""{MODIFIERS}["'(\[]?"""
    return _Form(stance, lazy(opening, re.IGNORECASE), lazy(after + STATEMENT_END, re.IGNORECASE) if after else ENDS)


ENDS = lazy(STATEMENT_END, re.IGNORECASE)
_HEDGE = rf"(?: {any_of('hedges')})?"
# "It", or a thing that questions ask about: "the lesion in the left lung".
SUBJECT = (
    rf"(?:it|this|that|these|they|(?:(?:the|this|these|its) )?{MODIFIERS}{any_of('subjects')}(?: {any_of('subjects')})?"
    rf"(?: {any_of('shown')})?(?: here| (?:in|of|on) (?:the|this) {MODIFIERS}[\w§-]++)?)"
)
IS = rf"(?:'s|{_HEDGE} {any_of('copulas')})"
SEEN = (
    r"(?:there(?:'s| is| are| appears to be| seems to be)|I "
    rf"(?:can )?(?:see|count)|{SUBJECT}{_HEDGE} {any_of('showing')})"
)
LOCATED = rf"(?: {any_of('places')} (?:the )?{MODIFIERS}\w++)?"
_THEN = r"""[)\]"']{0,2}(?: ?[:(—-])? ?"""
_FORMS = (
    # "I would go with B", "Diagnosis: pneumonia"
    _form("conclusion", any_of("choosing")),
    # "..., so B", "I think B"
    _form(
        "conclusion",
        rf"(?:{any_of('inferences')},?(?: (?:it|this){IS})?|I (?:think|believe)|but(?= (?:probably|most likely)))",
    ),
    # "B is correct", "Pneumonia - most likely"
    _form("conclusion", "", rf"{_THEN}(?:{any_of('endorsements')}|[✓✔✅])"),
    # "... makes pneumonia the most likely diagnosis"
    _form(
        "conclusion",
        rf"(?:(?:which |this |{NOUNS})makes?|making)",
        rf"{_THEN}(?:the )?(?:most|more|best) \w++(?: choice| diagnosis)?",
    ),
    # "The lesion is malignant", "Modality: CT", "Affected side: right"
    _form("statement", rf"{SUBJECT}(?:{IS}|:)"),
    # "It mimics a cyst but is a mass", "Category 3"
    _form("statement", rf"(?:but{IS}|(?:BI-?RADS|category|grade|stage)\b)"),
    # "Not benign, malignant"
    _form("statement", rf"(?:{SUBJECT}{IS} )?not (?:an? )?_++(?:,|,? but(?: rather)?)"),
    # "The meniscus suggests an effusion"
    _form(
        "description",
        rf"(?:(?:this|these|which|it|that) |{NOUNS})(?:(?:{any_of('hedges')}|strongly|all) )?{any_of('indicating')}",
    ),
    # "There is an opacity, consistent with pneumonia"
    _form("description", rf"(?:{SEEN} {NOUNS}|{NOUNS})?{any_of('indicative')}"),
    # "The image shows pneumonia"
    _form("description", SEEN),
    # "Pneumonia is present", "The left lung is affected"
    _form("description", "", rf"(?: {any_of('heads')})?{LOCATED} (?:is|are) {any_of('shown')}"),
    # "The lesion is not malignant"
    _form(
        "excluded",
        (
            rf"(?:{SUBJECT}(?:{IS}{_HEDGE} (?:not|non|neither|unlikely to be)"
            r"| isn't| does(?: not|n't) (?:look|appear)(?: to be)?)|\Anot)"
        ),
    ),
    # "That rules out A", "Unlikely to be malignant"
    _form("excluded", r"(?:(?:this|that|which|I can|we can) (?:rules? out|excludes?)|unlikely to be)"),
    # "A is wrong"
    _form("excluded", "", rf"{_THEN}(?:(?:is|are|can be) )?{any_of('exclusions')}"),
)
# After "not", only an article keeps the denial whole: "not clearly benign" excludes nothing.
_PLAIN_DENIAL = lazy(
    r"""(?:\A|not|n't|non|neither|out|excludes?|be|look|appear)(?: an?| options?)?[ "'(]*+\Z|\Aoptions? \Z""",
    re.IGNORECASE,
)
_KNOWN_NOUN = lazy(rf"{any_of('choosing')}|best {any_of('subjects')}:")
_LOOK_AHEAD = 200

_MARKS = r"""[ ,:()\[\]"'/&+=—-]{0,6}+"""
_JOINT = lazy(
    rf"{_MARKS}(?:\.{_MARKS})?(?P<word>(?:{any_of('alternatives')}|and|nor|和){_MARKS})?"
    rf"(?:{any_of('hedges')} )?(?:(?:an?|the|{any_of('labels')}) )?{_MARKS}",
    re.IGNORECASE,
)
_REJECTED = lazy(
    rf"""[)\]"']{{0,2}}(?: {any_of("heads")})?(?:(?: ?[:(—?,-] ?|\. (?=\w++[.:]))(?:(?:this|it|that|which) )?| )?"""
    rf"(?:(?:{any_of('links', 'hedges')}|much|very|far) ){{0,3}}(?:{any_of('rejections')}|[✗✘❌])",
    re.IGNORECASE,
)
_BARE_NOT = lazy(r"[ (:,—-]{1,3}not (?!seen|present|identified|correct|likely|visible|supported)", re.IGNORECASE)
_REMARK = lazy(rf"\)?(?::| -)? {any_of('remarks')}")
_NOT_BEFORE = lazy(r"\bnot (?:an? )?\Z", re.IGNORECASE)
_SCOPE = lazy(
    rf"(?P<opens>{any_of('negations', 'suppositions', 'runners_up')})"
    rf"|[.!?;](?!\d)|\n|{any_of('contrasts', 'new_clauses')}|(?:,| and) (?={any_of('resumptions')})|[)—]| - "
    rf"|(?<=[^\x00-\x7f]),"
)
# A heading such as "Less likely:" sets aside the whole list under it.
_DENIED_LIST = lazy(
    rf"(?P<opens>(?m:^)(?:\w{{1,20}} ){{0,2}}{any_of('negations', 'runners_up')}(?: \w{{1,20}}){{0,2}}:\n++)"
    rf"|\n\n|:\n|{any_of('choosing')}"
)


def claims_in(text: str, mentions: list[OptionMention], question: str = "") -> list[OptionClaim]:
    """Every claim in the text, in order. The question's nouns may be a statement's subject, or follow an option."""
    masked, asked = _mask(text, mentions), asked_noun(question)
    # In "Two ribs" and "Left pneumothorax", the noun only repeats the question.
    unasked, noun_after = masked, re.compile(f" {question_nouns(question)}")
    if asked and not _KNOWN_NOUN.fullmatch(f"best {asked}:"):
        masked = re.sub(rf"\b{asked}\b", lambda noun: "§" * len(noun[0]), masked, flags=re.IGNORECASE)
    denials = _Scopes(_SCOPE, masked), _Scopes(_DENIED_LIST, masked)
    claims = []
    for group in _side_by_side(masked, mentions):
        start, end = group[0].start, group[-1].end
        if not group[-1].by_letter and (repeated := noun_after.match(unasked, end)):
            end = repeated.end()
        after = masked[end : end + _LOOK_AHEAD] + ("…" if end + _LOOK_AHEAD < len(masked) else "")
        stance = _stance(sentence_before(masked, start), after, any(denial.covers(start) for denial in denials))
        options, by_letter = {mention.option for mention in group}, any(mention.by_letter for mention in group)
        claims.append(OptionClaim(start, end, options, by_letter, stance))
    return claims


# A model that loops writes the same sentence thousands of times.
@lru_cache(maxsize=256)
def _stance(before: str, after: str, denied: bool) -> Stance | None:
    clauses = clauses_ending(before)
    rejected = _rejected(after, 0) or bool(_REMARK.match(after))
    for form in _FORMS:
        if form.stance == "excluded":
            clauses = [clause for clause in clauses if _PLAIN_DENIAL.search(clause)]
        elif rejected or (denied and (form.stance == "description" or form.after is not ENDS)):
            continue
        if form.after.match(after) and any(map(form.before.fullmatch, clauses)):
            return form.stance
    return "set_aside" if denied or rejected else None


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
    """Whether the words after a mention set it aside, as in "B is unlikely"."""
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
    # In "Between A and B, B is likelier", the repeated option opens a clause.
    if joint[0] == ", " and last[2:] == mention[2:]:
        return False
    if last.option == mention.option or not set(joint[0]) & set(".,("):
        return True
    # In "B. Atelectasis would shift the fissure", a new sentence discusses another option.
    if not joint["word"] and (_rejected(text, mention.end) or _REMARK.match(text, mention.end)) and "." in joint[0]:
        return False
    # "Not benign, malignant" sets two options against each other, but "not A, B or C" lists them.
    opposed = joint[0] == ", " and text[mention.end : mention.end + 1] in ("", ".")
    if opposed and _NOT_BEFORE.search(text, max(0, last.start - 8), last.start):
        return False
    return last.by_letter or "." not in joint[0] or bool(joint["word"])
