"""Finding JSON inside a model's reply, in time proportional to the reply's length."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

# A model that loops can open thousands of objects, each of which runs to the end of its reply.
_MOST_OBJECTS = 200
_FIRST_WINDOW = 1024
# The decoder stops at the start of a token that was cut short, and no token but a string or a number is longer.
_LONGEST_TOKEN = len("-Infinity")
_FENCED = re.compile(r"```(?:json)?(.*)```", re.S)


class FoundJson(NamedTuple):
    """A decoded value, and the span of the text that it was read from."""

    value: Any
    start: int
    end: int


def json_at(text: str, start: int = 0, *, strict: bool = False) -> FoundJson | None:
    """The JSON value that begins exactly at `start`, whatever follows it, or None.

    Strings may hold raw line breaks, as models often write them, unless `strict` is set.
    """
    decoder = json.JSONDecoder(strict=strict)
    # A decoding error counts all the lines before it, so the decoder sees a window that grows only when needed.
    size = _FIRST_WINDOW
    while True:
        try:
            value, stopped = decoder.raw_decode(text[start : start + size])
            found = FoundJson(value, start, start + stopped)
        except json.JSONDecodeError as error:
            found, stopped = None, size if error.msg.startswith("Unterminated string") else error.pos
        except (ValueError, RecursionError):
            return None
        if stopped < size - _LONGEST_TOKEN or start + size >= len(text):
            return found
        size *= 4


def json_objects(text: str) -> Iterator[FoundJson]:
    """The outermost JSON objects in `text`, in order. The search gives up after 200 opening braces."""
    position = 0
    for _ in range(_MOST_OBJECTS):
        start = text.find("{", position)
        if start < 0:
            return
        found = json_at(text, start)
        position = found.end if found else start + 1
        if found:
            yield found


def json_source(text: str, *, alone: bool = False) -> str:
    """The part of a reply that should be one JSON object, left undecoded so that a schema can say what is wrong.

    That is everything within the outermost braces. If the object must stand `alone`, only a code fence is removed.
    """
    if alone:
        fenced = _FENCED.fullmatch(text)
        return fenced[1] if fenced else text
    return text[max(text.find("{"), 0) : text.rfind("}") + 1]
