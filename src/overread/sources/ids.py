"""Comparing ids and other cells, which spreadsheets and people write in more than one way."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

from overread.core.texts import data_of

_WHOLE = re.compile(r"([+-]?\d+)[.,]0{1,2}")


def vocabulary(section: str) -> dict[str, Any]:
    """One section of `vocabulary.toml`."""
    words: dict[str, Any] = data_of(__package__, "vocabulary.toml")[section]
    return words


def fold_cell(cell: str) -> str:
    """A cell in lower case, with 1.0 written as 1."""
    return whole[1] if (whole := _WHOLE.fullmatch(cell)) else cell.casefold()


def id_key(cell: str) -> str:
    """What is left of an id that a spreadsheet took for a number: `fold_cell`, without leading zeros."""
    text = fold_cell(cell)
    return (text.lstrip("0") or "0") if text.isdecimal() else text


@dataclass(frozen=True)
class IdMatches:
    """Which known id each given id means."""

    pairs: dict[str, str]  # From a given id to the known one.
    inexact: dict[str, str]  # Those of the pairs that differ in letter case, spaces or leading zeros.
    ambiguous: list[tuple[list[str], list[str]]]  # Given and known ids that look alike, and were not all paired.


def match_ids(given: Iterable[str], known: Iterable[str]) -> IdMatches:
    """Pair the ids in a user's file with the known ones.

    Ids that are written alike match, and so does 2.0 with 2. Ids that differ in letter case, spaces or leading zeros
    match only if no other id on either side looks the same.
    """
    matches, known_by_key = IdMatches({}, {}, []), _by_key(known)
    for key, names in _by_key(given).items():
        candidates = known_by_key.get(key, [])
        found = {}
        for name in names:
            if name in candidates:
                found[name] = name
            elif (whole := _WHOLE.fullmatch(name)) and whole[1] in candidates:
                found[name] = whole[1]
        if not found and len(names) == len(candidates) == 1:
            found[names[0]] = matches.inexact[names[0]] = candidates[0]
        if candidates and (len(found) < len(names) or len(set(found.values())) < len(candidates)):
            matches.ambiguous.append((names, candidates))
        matches.pairs.update(found)
    return matches


def _by_key(ids: Iterable[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name in sorted(set(ids) - {""}):
        groups[id_key("".join(name.split()))].append(name)
    return groups


def join_keys(cells: Collection[str]) -> dict[str, str]:
    """The key on which each cell joins another table. Leading zeros count only if they tell two cells apart."""
    keys = {cell: id_key(cell) for cell in cells}
    folded = {cell: fold_cell(cell) for cell in cells}
    return keys if len(set(keys.values())) == len(set(folded.values())) else folded


class Spellings:
    """Gives labels that differ only in letter case or spacing one spelling, the first that was seen."""

    def __init__(self) -> None:
        self._first: dict[str, str] = {}

    def __call__(self, label: str) -> str:
        spaced = " ".join(label.split())
        return self._first.setdefault(spaced.casefold(), spaced)


def is_placeholder(cell: str) -> bool:
    """Whether the cell stands for no value in any column, as "n/a" and "not recorded" do."""
    text = fold_cell(cell)
    return text in _placeholders() or _not_given().fullmatch(text.strip("[]()<>.").replace("_", " ")) is not None


def names_nothing(cell: str) -> bool:
    """Whether a cell that should hold an id or a path is blank, or says that there is none."""
    words = vocabulary("placeholders")
    return not cell or is_placeholder(cell) or cell.casefold() in (*words["doubtful"], *words["dashes"])


@cache
def _placeholders() -> frozenset[str]:
    words = vocabulary("placeholders")["always"]
    return frozenset([*words, *(f"[{word}]" for word in words)])


@cache
def _not_given() -> re.Pattern[str]:
    return re.compile(rf"not[ -]?({'|'.join(vocabulary('placeholders')['after_not'])})( \w+){{0,2}}")
