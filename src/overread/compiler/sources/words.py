"""How headers, cells and file names are compared with the words in `words.toml`."""

import re
from functools import cache
from typing import Any

from overread.core.texts import data_of

_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_WHOLE = re.compile(r"([+-]?\d+)[.,]0{1,2}")


def vocabulary(section: str) -> dict[str, Any]:
    words: dict[str, Any] = data_of(__package__, "words.toml")[section]
    return words


def spaced(name: str) -> str:
    """The words of a header or a file's name, in lower case."""
    return " ".join(re.findall(r"[^\W_]+", _HUMP.sub(" ", name))).casefold()


def squeezed(name: str) -> str:
    """A name with nothing but its letters and digits, so that "Case_ID" equals "CaseID"."""
    return spaced(name).replace(" ", "") or name


def says(name: str, section: str, key: str) -> bool:
    return re.fullmatch(vocabulary(section)[key], spaced(name)) is not None


def patient_in(path: str) -> str:
    """The patient that a path names, as in "train/patient007/view1.jpg"; else ""."""
    found = re.search(rf"(?:^|[/\\])({vocabulary('paths')['patient']})(?![^\W_])", path.casefold())
    return found[1] if found else ""


def loose(cell: str) -> str:
    """A cell as keys, marks and placeholders are compared: in lower case, and 1.0 as 1."""
    return whole[1] if (whole := _WHOLE.fullmatch(cell)) else cell.casefold()


def is_placeholder(cell: str) -> bool:
    """Whether the cell stands for no value in any column."""
    text = loose(cell)
    return text in _always() or _not_given().fullmatch(text.strip("[]()<>.").replace("_", " ")) is not None


@cache
def _always() -> frozenset[str]:
    words = vocabulary("placeholders")["always"]
    return frozenset([*words, *(f"[{word}]" for word in words)])


@cache
def _not_given() -> re.Pattern[str]:
    return re.compile(rf"not[ -]?({'|'.join(vocabulary('placeholders')['after_not'])})( \w+){{0,2}}")


def split_suffix(name: str) -> tuple[str, str]:
    """A file's name without its extension, and that in lower case. Dots in a UID or a date are no extension."""
    found = _suffix().search(name)
    return (name[: found.start()], found[0].casefold()) if found else (name, "")


@cache
def _suffix() -> re.Pattern[str]:
    known = [re.escape(suffix) for suffixes in vocabulary("suffixes").values() for suffix in suffixes]
    return re.compile(f"({'|'.join(known)})$", re.IGNORECASE)
