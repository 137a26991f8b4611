"""How names and cells are trimmed, compared and quoted in messages."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence

from overread.text import fold_name

# Copying from a web page leaves these behind, and they do not count as white space.
_INVISIBLE = "\u200b\u200e\u200f\u2060\ufeff"
_PADDING = _INVISIBLE + (
    " \t\n\r\v\f\x1c\x1d\x1e\x1f\x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004"
    "\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000"
)
_NO_BREAK_SPACES = re.compile("[\xa0\u2007\u202f]")


def trim(text: str) -> str:
    """`text` without visible or invisible space at either end."""
    return text.strip() if text.isascii() else text.strip(_PADDING)


def trimmer(text: str) -> Callable[[str], str]:
    """The quickest function that does what `trim` does, for any part of `text`."""
    return trim if any(mark in text for mark in _INVISIBLE) else str.strip


def tidy(text: str) -> str:
    """`text` trimmed, with plain spaces and composed accents, so that labels that look equal are equal."""
    text = trim(text)
    return text if text.isascii() else unicodedata.normalize("NFC", _NO_BREAK_SPACES.sub(" ", text))


def count_expected(names: Iterable[object], expect: Sequence[str]) -> int:
    """How many of the hoped-for column names are among `names`."""
    if not expect:
        return 0
    return len({fold_name(name) for name in expect} & {fold_name(name) for name in names if isinstance(name, str)})


def quote(text: str, *, limit: int = 60) -> str:
    """`text` in quotes, on one line and cut short."""
    line = " ".join(text[: limit + 1].split())
    return f'"{line}"' if len(text) <= limit else f'"{line[:limit]}…"'


def listing(names: Sequence[str], *, limit: int = 50) -> str:
    """The quoted names, with a count in place of a long tail."""
    shown = ", ".join(quote(name) for name in names[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"


def column_letter(index: int) -> str:
    """A spreadsheet's name for the column at zero-based `index`."""
    before, letter = divmod(index, 26)
    return (column_letter(before - 1) if before else "") + chr(ord("A") + letter)
