"""What a query may not say: which tools to use, in what order, or the answer."""

import re
from collections.abc import Iterable

from overread.compiler.asking import Rejected
from overread.compiler.authoring.draft import PACKAGE, Seed
from overread.core.texts import data_of
from overread.suites.tools.toolbox import ARGUMENTS

_TOOL_NAMES = [re.sub(r"(?<=[a-z])(?=[A-Z])", "[ _-]?", name) for name in ARGUMENTS]


def check_query(query: str, seed: Seed) -> None:
    words = data_of(PACKAGE, "words.toml")
    if found := _first(_TOOL_NAMES + words["tool_hints"], query):
        raise Rejected("the query hints at a tool", f'"{found}"')
    if found := _first(words["step_order"], query):
        raise Rejected("the query hints at the order of steps", f'"{found}"')
    if found := _first(words["verdicts"], query) if seed.case.type == "yes_no" else _answer_in(query, seed):
        raise Rejected("the query gives the answer away", f'"{found}"')


def mentions(text: str, phrase: str) -> bool:
    """Whether the words of `phrase` stand together in `text`, whatever the letter case and punctuation."""
    return bool(_plain(phrase)) and f" {_plain(phrase)} " in f" {_plain(text)} "


def _answer_in(query: str, seed: Seed) -> str:
    answer, options = seed.reference.answer, seed.case.options
    if not mentions(query, answer):
        return ""
    # "Is it left or right?" names the answer without telling it.
    if options:
        offered = all(mentions(query, option) for option in options)
    else:
        offered = mentions(seed.case.question, answer) and mentions(query, "or")
    return "" if offered else answer


def _plain(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))


def _first(patterns: Iterable[str], text: str) -> str:
    found = re.search(rf"\b(?:{'|'.join(patterns)})\b", " ".join(text.split()), re.IGNORECASE)
    return found[0] if found else ""
