"""Reading a yes or a no."""

import re

from overread.metrics.answers.extracted import Extracted, agreed, conflict
from overread.metrics.answers.refusal import REFUSAL
from overread.metrics.answers.statements import CORRECTION, read_reply
from overread.metrics.answers.vocabulary import any_of, lazy

_WHOLE = lazy(rf"\W*+(?:(?P<yes>{any_of('yes', 'whole_yes')})|{any_of('no', 'whole_no')})[^\w?]*+")
_WORD = lazy(
    rf"""(?P<yes>{any_of("yes")})(?!["']?\?|-\w)
    | (?:{any_of("no")}|\A(?:不是|没有|否))
      (?![.][ ]?\d|["']?\?)(?=["']?(?:[ ]?(?:[.,;:!()/—\n]|-[ ]|--|\Z)|[ ]{any_of("after_no")}))""",
    re.VERBOSE,
)
_BOTH = lazy(
    r"""\b(?:yes["']?,? and ["']?no|no["']?(?: and | or | ?/ ?)["']?yes)\b(?! \w)"""
    r"""|\byes["']?(?: or | ?/ ?)["']?no\b""",
    re.IGNORECASE,
)
_LEAD = lazy(rf"\W*+(?:{any_of('hedges')}\W*+)?")
_INTRODUCED = lazy(
    rf"(?:[.!?;,/—\n]|{any_of('verdict_labels')}:"
    rf"""|{any_of("before_yes_no", "hedges", "contrasts", "yes", "no")}:?)[ "'(]{{0,3}}\Z"""
)
_SUPPOSED = lazy(
    rf"(?:{any_of('suppositions')}(?:(?!{any_of('contrasts')})[^.!?;\n])*+"
    r"""|(?:not|n't) (?:say |be )?["']?"""
    r"""|(?i:\bthere (?:is|may be|seems to be|appears to be)|\blittle or) )\Z"""
)
_NEXT_LINE = lazy(rf"\n(?!\n{{0,3}}{any_of('yes', 'no')}\W?(?:\n|\Z))")
_EVASION = lazy(r"[ ,.!]{0,3}(?:(?:sorry|I|I'm|it|it's|there is),? ){0,2}" + any_of("declines", "unknowns", "offers"))
_DISCLAIMER = lazy(r"[.!] ")


def extract_yes_no(reply: str) -> Extracted[bool]:
    """True for yes and False for no.

    A determiner never counts: "There is no fracture" means no to "Is there a fracture?"
    and yes to "Is the bone intact?", and the extractor does not see the question.
    """
    return read_reply(reply, _read)


def _read(text: str, explicit: bool) -> Extracted[bool] | None:
    if whole := _WHOLE.fullmatch(text):
        return Extracted(bool(whole["yes"]), "bare_word")
    first_line = _NEXT_LINE.split(text, maxsplit=1)[0]
    if explicit and not CORRECTION.search(text) and (found := _read(first_line, explicit=False)):
        return found
    pairs = list(_BOTH.finditer(text))
    if any("and" in pair[0].lower() for pair in pairs):
        return conflict()
    # "Yes or no" repeats the question.
    text = _BOTH.sub("either", text)
    if found := _weigh(text):
        return found
    return conflict() if pairs and not REFUSAL.search(text) else None


def _weigh(text: str) -> Extracted[bool] | None:
    lead = _LEAD.match(text)
    answers: set[bool] = set()
    rule, since = "standalone_word", 0
    for word in _WORD.finditer(text):
        before = text[max(0, word.start() - 120) : word.start()]
        if _evades(text, word.end()) or _SUPPOSED.search(before):
            continue
        if lead and word.start() == lead.end():
            rule = "leading_word"
        elif not _INTRODUCED.search(before[-24:]):
            continue
        elif answers and CORRECTION.search(text, since, word.start()):
            answers, rule = set(), "correction"
        answers.add(bool(word["yes"]))
        since = word.end()
    return agreed(answers, rule) if answers else None


def _evades(text: str, end: int) -> bool:
    """Whether the word only opens "No, I can't tell" or "Yes, I can help"."""
    return not _DISCLAIMER.match(text, end) and bool(_EVASION.match(text, end))
