"""Reading a chest radiograph report: its findings section, and which findings it asserts, denies or doubts.

The rules' patterns are in `findings.toml`, and are compiled when first used.
"""

import re
import tomllib
import unicodedata
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any, Literal


@cache
def _vocabulary() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("findings.toml").read_text(encoding="utf-8"))


def _alternatives(table: str, name: str) -> str:
    """One list as a regular expression, with its `<fragments>` filled in."""
    joined = "|".join(_vocabulary()[table][name])
    return re.sub(r"<(\w+)>", lambda found: f"(?:{_vocabulary()['fragments'][found[1]]})", joined)


@cache
def _pattern(table: str, name: str) -> re.Pattern[str]:
    """Matches any entry of one list, as whole words of lower-case text."""
    return re.compile(rf"(?<!\w)(?:{_alternatives(table, name)})(?!\w)")


@cache
def _heading() -> re.Pattern[str]:
    name = f"(?i:{_alternatives('headings', 'findings')}|{_alternatives('headings', 'others')})"
    # "No acute findings: ..." is prose, so inside a sentence only capitals make a heading.
    start = r"(?:^|(?<=[.:;!?])|(?<= )(?=[A-Z]{4}))"
    return re.compile(rf"{start}[ \t#*_]{{0,12}}(?P<name>{name})[ \t*_]{{0,12}}(?::[*_]{{0,3}}|$)", re.MULTILINE)


def findings_section(report: str) -> str:
    """The text under the report's FINDINGS headings if there is any, else all of its text without the headings."""
    preamble, *parts = _heading().split("\n".join(report.splitlines()))
    sections = [(name.lower(), text.strip()) for name, text in zip(parts[::2], parts[1::2], strict=True)]
    wanted = _alternatives("headings", "findings")
    findings = [text for name, text in sections if re.fullmatch(wanted, name) and any(map(str.isalnum, text))]
    return "\n\n".join(findings or filter(None, [preamble.strip(), *(text for _, text in sections)]))


State = Literal["present", "uncertain"]
Match = re.Match[str]

# A line break ends a sentence only before a bullet, a capital or a blank line, as reports are often hard-wrapped.
_SENTENCE_END = re.compile(r"(?<!\bvs)\.(?!\d)|(?<!\d)(?<!\bvs)\.|[;!?]|\n(?=[ \t]*(?:[-*•\n]|\d+[.)] |[A-Z][a-z]))")
_JOIN = re.compile(r",|\band\b")
_OR = re.compile(r"\bn?or\b|(?<=[a-z])/(?=[a-z])")
# Where two cues start at one word, the earlier kind wins: "not excluded" is doubt, though "not" negates.
_KINDS = ("neutral", "doubt_after", "doubt_before", "absent_after", "absent_either", "absent_before", "doubt_either")


def read_findings(text: str) -> dict[str, State]:
    """The findings that `text` asserts or suspects. One that is denied, resolved or not mentioned is absent."""
    return _states(text, {name: _pattern("findings", name) for name in _vocabulary()["findings"]})


def asserted(text: str, word: str) -> bool:
    """Whether `text` states the thing that a word in lower case names, and does not only deny or suspect it."""
    return _states(text, {word: re.compile(rf"(?<!\w){re.escape(word)}(?!\w)")}).get(word) == "present"


def _states(text: str, patterns: Mapping[str, re.Pattern[str]]) -> dict[str, State]:
    found: dict[str, State] = {}
    for clause in _clauses(text):
        mentions = [(name, at) for name, pattern in patterns.items() for at in pattern.finditer(clause)]
        if not mentions:
            continue
        cues, restarts = _cues_in(clause), _restarts(clause)
        for name, mention in mentions:
            if _is_governed(mention, cues["absent", "before"], cues["absent", "after"], restarts):
                continue
            doubted = _is_governed(mention, cues["doubt", "before"], cues["doubt", "after"], restarts)
            if found.get(name) != "present":
                found[name] = "uncertain" if doubted or _is_alternative(mention) else "present"
    return found


def finding_f1(said: Mapping[str, State], true: Mapping[str, State]) -> float:
    """F1 over findings, or 1 if neither has any. Present against uncertain is half a match."""
    if not said and not true:
        return 1.0
    matches = sum(1.0 if said[name] == true[name] else 0.5 for name in said.keys() & true.keys())
    return 2 * matches / (len(said) + len(true))


def _clauses(text: str) -> Iterator[str]:
    for sentence in _SENTENCE_END.split(unicodedata.normalize("NFKC", text)):
        plain = re.sub(r"[\s*_‐-―-]+", " ", sentence.casefold().replace("’", "'"))
        plain = _pattern("scope", "elsewhere").sub("other", plain)
        yield from (clause.strip() for clause in _pattern("scope", "clause").split(plain))


@cache
def _cues() -> re.Pattern[str]:
    kinds = "|".join(f"(?P<{kind}>{_alternatives('cues', kind)})" for kind in _KINDS)
    return re.compile(rf"(?<!\w)(?:{kinds})(?!\w)")


def _cues_in(clause: str) -> dict[tuple[str, str], list[Match]]:
    """The clause's cues, keyed by their meaning ("absent", "doubt") and by whether they precede their finding."""
    cues = defaultdict(list)
    for cue in _cues().finditer(clause):
        meaning, _, side = str(cue.lastgroup).partition("_")
        if side == "either":
            rest = clause[cue.end() :].lstrip()
            side = "before" if rest[:1].isalnum() and not _pattern("scope", "ending").match(rest) else "after"
        cues[meaning, side].append(cue)
    return cues


def _restarts(clause: str) -> list[int]:
    """Where a comma or "and" starts a new statement, and does not continue a list."""
    last_or = max((found.start() for found in _OR.finditer(clause)), default=-1)
    return [
        join.start()
        for join, item in zip(_JOIN.finditer(clause), map(str.strip, _JOIN.split(clause)[1:]), strict=True)
        # "No edema, large effusion or pneumothorax" is one list; "no edema, large effusion" is two statements.
        if _pattern("scope", "subject").match(item)
        or (join.start() > last_or and _pattern("scope", "affirming").search(item))
    ]


def _is_governed(mention: Match, before: Sequence[Match], after: Sequence[Match], restarts: Sequence[int]) -> bool:
    """Whether the nearest cue on either side reaches the mention."""
    # A cue can stand inside its mention, as in "the heart is not enlarged".
    earlier, later = (bisect_left(cues, mention.end(), key=lambda cue: cue.start()) for cues in (before, after))
    if earlier and bisect_left(restarts, before[earlier - 1].end()) >= bisect_left(restarts, mention.end()):
        return True
    return later < len(after) and _reaches_back(mention.string[mention.end() : after[later].start()], after[later][0])


def _reaches_back(between: str, cue: str) -> bool:
    """Whether a mention is the subject of the cue that follows `between`."""
    *earlier, last = _JOIN.split(between)
    if not earlier:
        return True
    if _pattern("scope", "verb").search(",".join(earlier)):
        return False
    return bool(_OR.search(last) or ("and" in between.split() and _pattern("scope", "plural").search(f"{last} {cue}")))


def _is_alternative(mention: Match) -> bool:
    """Whether it is one side of a differential, as in "atelectasis or mild scarring"."""
    earlier, later = mention.string[: mention.start()], mention.string[mention.end() :]
    neighbours = [*earlier.rsplit(maxsplit=2)[-2:], *later.lstrip(" ,").split(maxsplit=1)[:1]]
    return any(map(_pattern("scope", "alternative").fullmatch, neighbours))
