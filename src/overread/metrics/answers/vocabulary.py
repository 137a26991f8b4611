"""The phrases in `vocabulary.toml`, as regular expressions."""

import re
import tomllib
from importlib.resources import files
from typing import cast

from overread.metrics.tokens import CJK

_PHRASES = tomllib.loads(files("overread.metrics.answers").joinpath("vocabulary.toml").read_text(encoding="utf-8"))
# Chinese has no spaces, so only letters and digits of other scripts continue a word.
WORD = rf"[^\W_{CJK}]"


def any_of(*lists: str) -> str:
    """A case-blind pattern for any phrase in the named lists, as whole words."""
    phrases = [phrase for name in lists for phrase in _PHRASES[name]]
    spaced = "|".join(phrase for phrase in phrases if phrase.isascii())
    unspaced = "".join(f"|{phrase}" for phrase in phrases if not phrase.isascii())
    return rf"(?i:(?<!{WORD})(?:{spaced})(?!{WORD}){unspaced})"


def lazy(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """Like `re.compile`, but at first use: phrase lists compile slowly, and most commands read no answer."""
    return cast("re.Pattern[str]", _Uncompiled(pattern, flags))


class _Uncompiled:
    def __init__(self, pattern: str, flags: int) -> None:
        self.pattern = pattern
        self._flags = flags

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        member = getattr(re.compile(self.pattern, self._flags), name)
        setattr(self, name, member)
        return member
