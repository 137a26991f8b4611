"""The markup in a model's reply: reasoning blocks, Markdown and LaTeX decoration, and embedded JSON.

Every function takes time in proportion to the reply's length.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_REASONING_NAMES = r"(?:seed:)?think(?:ing)?|thoughts?|reason(?:ing)?|reflection|scratchpad|analysis"
_REASONING_TAG = re.compile(
    rf"""
      (?P<open> <(?:{_REASONING_NAMES})(?:[ ][^<>]{{0,80}})?(?<!/)> | \[think\] | ◁think▷ | <unused94>
        | <\|begin_of_thought\|> | <\|channel\|>analysis<\|message\|> | <\|channel>thought
        | <\|(?:START_THINKING|think)\|> | \AThinking\.\.\.\n(?=(?s:.*)done[ ]thinking)
        | \A(?-i:analysis(?=[A-Z])) )
    | </(?:{_REASONING_NAMES})[ ]?> | \[/think\] | ◁/think▷ | <unused95>
        | <\|end_of_thought\|> | <\|channel\|>final<\|message\|> | <channel\|> | assistantfinal
        | <\|(?:END_THINKING|/think)\|> | \.\.\.done[ ]thinking\. | \nHere[ ]is[ ]my[ ]response:
    """,
    re.VERBOSE | re.IGNORECASE,
)
_CONTROL_TOKEN = re.compile(
    r"<\|(?:im_end|eot_id|endoftext|end|return|(?:begin|end)_of_solution|(?:START|END)_RESPONSE)\|>"
    r"|<end_of_(?:turn|utterance)>|</s>|<eos>"
)


def strip_reasoning(text: str) -> str:
    """`text` without reasoning blocks, end-of-turn tokens or outer white space.

    A lone closing tag closes a block that the chat template opened. An unclosed block leaves nothing,
    since the model was cut off before it answered, unless the text ends with an answer in its own tags.
    """
    said: list[str] = []
    opened: list[str] = []
    position = 0
    for tag in _REASONING_TAG.finditer(text):
        if not tag["open"]:
            if opened:
                opened.pop()
            else:
                said.clear()
        elif not opened:
            said.append(text[position : tag.start()])
            opened.append(tag[0])
        # A model may repeat the opening tag that its template already wrote, and close it once.
        elif opened[-1] != tag[0]:
            opened.append(tag[0])
        position = tag.end()
    if opened:
        _, opening, answer = text[position:].rstrip().rpartition("<answer>")
        return opening + answer if opening and answer.endswith("</answer>") else ""
    return _CONTROL_TOKEN.sub("", "\n".join([*said, text[position:]])).strip()


_FENCE = re.compile(r"```(?:[a-z]{1,12}(?=\n))?")
_LINE_MARK = re.compile(r"^[ \t]*+(?:#{1,6}|[-*•])[ \t]++(?=\S)", re.MULTILINE)
_LATEX_TEXT = re.compile(r"\\(?:text(?:bf|it|rm)?|math(?:bf|rm|it))\{([^{}]{0,500}+)\}")
# The star of T2* is part of the sequence's name, and that of 2*3 is a sign.
_DECORATION = re.compile(
    r"(?P<kept>(?<![*\w])[TR]2\*(?!\*)|(?<=\*\*)[TR]2\*(?=\*\*|[^*]|\Z)|\d\*(?=\d))"
    r"|[*`$]|\\[()\[\]]|(?<!\w)_++|(?<!_)_++(?!\w)|</?(?:b|i|u|em|strong|p|response)>"
)
_LATEX_SPACE = re.compile(r"\\[,;: ]")
_STRUCK = re.compile(r"~~[^~\n]{1,200}+~~")
_QUOTE_MARK = re.compile(r"^> (?=[^\d\s.])", re.MULTILINE)
_SPACES = re.compile(r"[^\S\n]++")


def plain(text: str) -> str:
    """`text` without emphasis, headings, bullets, fences or struck words, and with single spaces. Lines are kept."""
    text = _LINE_MARK.sub("", _QUOTE_MARK.sub("", _FENCE.sub("", _STRUCK.sub("", text))))
    text = _LATEX_SPACE.sub(" ", text).replace("\\%", "%").replace("\\times", " x ")
    text = _DECORATION.sub(r"\g<kept>", _LATEX_TEXT.sub(r"\1", text))
    return "\n".join(line.strip() for line in _SPACES.sub(" ", text).split("\n")).strip()


# A model that loops can open thousands of objects, each of which runs to the end of its reply.
_MOST_OBJECTS = 200
_FIRST_WINDOW = 1024
# The decoder stops at the start of a token that was cut short, which is at most this far from the window's end.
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
