"""Reading an answer that is not one of several options: a yes or a no, a box, or free text."""

import math
import re
from collections.abc import Iterator

from overread.metrics.answers.markup import plain, strip_reasoning
from overread.metrics.answers.statements import (
    CORRECTION,
    MAX_REPLY_CHARACTERS,
    REFUSAL,
    Extracted,
    agreed,
    any_of,
    conflict,
    explicit_answer,
    lazy,
    only_refuses,
    read_reply,
    unreadable,
)
from overread.metrics.boxes import Box, BoxOrder
from overread.metrics.tokens import tokenise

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
    return read_reply(reply, _read_yes_no)


def _read_yes_no(text: str, explicit: bool) -> Extracted[bool] | None:
    if whole := _WHOLE.fullmatch(text):
        return Extracted(bool(whole["yes"]), "bare_word")
    first_line = _NEXT_LINE.split(text, maxsplit=1)[0]
    if explicit and not CORRECTION.search(text) and (found := _read_yes_no(first_line, explicit=False)):
        return found
    pairs = list(_BOTH.finditer(text))
    if any("and" in pair[0].lower() for pair in pairs):
        return conflict()
    # "Yes or no" repeats the question.
    text = _BOTH.sub("either", text)
    if found := _read_standalone_words(text):
        return found
    return conflict() if pairs and not REFUSAL.search(text) else None


def _read_standalone_words(text: str) -> Extracted[bool] | None:
    """The answer on which each yes or no that stands as an answer agrees. A correction withdraws earlier ones."""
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


_NUMBER = r"(?<![\w.])-?(?:\d++(?:\.\d++|\.(?=[,\]]))?|\.\d++)(?:e[+-]?\d{1,3})?"
_VALUE = rf"""["']?({_NUMBER})(?: ?px)?["']?"""
_NEXT = r"(?:\s*+[,;]\s*+|\s++)"
_POINT = re.compile(rf"[\[(]\s*+{_VALUE}{_NEXT}{_VALUE}\s*+[\])]")
_POINTS = re.compile(rf"{_POINT.pattern}(?:[\s,-]*+(?:to )?{_POINT.pattern})++")
_BRACKETED = re.compile(rf"[\[({{>]\s*+{_NEXT.join([_VALUE] * 4)}[\s,]*+[\])}}<]|{f'<({_NUMBER})>' * 4}")
# A run that opens a bracket without closing it was cut off, perhaps inside its last number.
_RUN = re.compile(rf"(?P<cut>[\[(]\s*+)?(?P<numbers>{_NUMBER}(?:(?: ?[,;] ?| ){_NUMBER})*+)")
_NAMED = re.compile(
    r"\b(?:(?P<axis>[xy])[_ -]?(?P<end>[012]|min|max)|(?P<side>left|top|right|bottom))"
    rf"""["']? ?[=:] ?{_VALUE}""",
    re.IGNORECASE,
)
_SIDES = {"left": "xmin", "top": "ymin", "right": "xmax", "bottom": "ymax"}
_CORNERS = [("min", "max"), ("1", "2"), ("0", "1")]


def extract_box(reply: str, *, order: BoxOrder | None = None) -> Extracted[Box]:
    """The four numbers of the reply's only box, as written and unscaled.

    Pass the benchmark's stated `order`, and coordinates that the reply names (`xmin=…`) are arranged in
    it, so that converting them puts each on the axis that the model named. Without `order` they stay as
    written, and count only if that is xyxy or yxyx.
    """

    def read(text: str, explicit: bool) -> Extracted[Box] | None:
        named, bracketed = set(_named_boxes(text, order)), set(_bracketed_boxes(text))
        if named or bracketed:
            return agreed(named | bracketed, "named_coordinates" if named else "bracketed")
        bare = set(_bare_boxes(text))
        return agreed(bare, "four_numbers") if bare else None

    found = read_reply(reply, read)
    if found.value and not all(map(math.isfinite, found.value)):
        return Extracted(None, "no_answer", "unparseable")
    return found


def _as_box(numbers: list[str]) -> Box:
    first, second, third, fourth = map(float, numbers)
    return first, second, third, fourth


def _bracketed_boxes(text: str) -> Iterator[Box]:
    for match in _BRACKETED.finditer(text):
        yield _as_box([number for number in match.groups() if number])
    for run in [match[0] for match in _POINTS.finditer(text)] or [text]:
        numbers = [number for point in _POINT.findall(run) for number in point]
        if len(numbers) % 4 == 0:
            yield from (_as_box(numbers[start : start + 4]) for start in range(0, len(numbers), 4))


def _bare_boxes(text: str) -> Iterator[Box]:
    for run in _RUN.finditer(text):
        numbers = re.split("[ ,;]+", run["numbers"])
        if len(numbers) == 4 and not run["cut"]:
            yield _as_box(numbers)


def _named_boxes(text: str, order: BoxOrder | None) -> Iterator[Box]:
    values: dict[str, str] = {}
    for match in _NAMED.finditer(text):
        name = _SIDES[match["side"].lower()] if match["side"] else (match["axis"] + match["end"]).lower()
        values[name] = match[4]
        if len(values) < 4:
            continue
        for low, high in _CORNERS:
            orders = {
                "xyxy": [f"x{low}", f"y{low}", f"x{high}", f"y{high}"],
                "yxyx": [f"y{low}", f"x{low}", f"y{high}", f"x{high}"],
            }
            if order and set(values) == set(orders[order]):
                yield _as_box([values[name] for name in orders[order]])
            elif list(values) in orders.values():
                yield _as_box(list(values.values()))
        values = {}


# A new line that is a sentence or a labelled part explains; a shorter one continues a list.
_EXPLANATION = lazy(rf"{any_of('discussions')} ?:|\n(?=[^\n:]{{1,30}}:|(?:\S++ ){{3}}[^\n]*[.!?])")
_NO_STATEMENT = lazy(any_of("non_statements"))


def extract_text(reply: str) -> Extracted[str]:
    """The explicit final answer, else the whole reply without reasoning and Markdown.

    A refusal or a conflict keeps its text as `value`: compare that with the reference before counting
    the failure.
    """
    said = strip_reasoning(reply)
    if not 0 < len(said) <= MAX_REPLY_CHARACTERS:
        return unreadable(reply, said)
    text = plain(said) or said
    spellings: dict[tuple[str, ...], str] = {}

    def read(stated: str) -> Extracted[str] | None:
        if _NO_STATEMENT.match(stated):
            return None
        answer = _EXPLANATION.split(stated, maxsplit=1)[0].strip() or stated
        return Extracted(spellings.setdefault(tuple(tokenise(answer)), answer), "stated")

    found = explicit_answer(text, read)
    if found and found.failure == "ambiguous":
        return Extracted(text, found.rule, found.failure)
    if found is None or found.failure:
        found = Extracted(text, "whole_reply")
    if only_refuses(found.value or ""):
        return Extracted(found.value, "refusal_phrase", "refusal")
    return found


def extract_prose(reply: str) -> Extracted[str]:
    """The reply without its reasoning, and otherwise untouched. A refusal keeps its text as `value`."""
    said = strip_reasoning(reply)
    if not 0 < len(said) <= MAX_REPLY_CHARACTERS:
        return unreadable(reply, said)
    if only_refuses(said, report=True):
        return Extracted(said, "refusal_phrase", "refusal")
    return Extracted(said, "whole_reply")
