"""Tool calls as text, for models and servers that have no native ones."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from overread.core.model import Message, Model, Reply, ToolCall
from overread.core.scene import Tool
from overread.core.texts import text_of
from overread.metrics.answers import json_at, strip_reasoning
from overread.tables.literals import python_literal

# A marker starts a line. In mid-line it must follow a sentence and be capitalised, unlike "its mode of action:".
_MARKER = re.compile(
    r"(?:^[ \t>*_#`-]{0,12}|(?<=[.!?] )(?-i:(?=Action|Final Answer))|(?<= )(?-i:(?=Action Input)))"
    r"(action input|action|final answer|observation|response)[*_` ]{0,6}:[*_]{0,3}",
    re.I | re.M,
)
_FINAL = re.compile(r"final answer[*_` ]{0,6}:[*_]{0,3}", re.I)
_NAME = re.compile(r"[\s`*\"'\[]*([\w.-]*\w)")
_FENCE = re.compile(r"[\s`]*(?:json|python)?\s*", re.I)


class ToolsAsText:
    """Wraps a model so that the loop sees calls, while the model sees only text and images."""

    def __init__(self, model: Model) -> None:
        self._model = model

    async def reply(self, messages: Sequence[Message], tools: Sequence[Tool] = ()) -> Reply:
        if not tools:
            return await self._model.reply(messages)
        guide = text_of(__package__, "react.jinja", tools=tools, signature=_signature)
        spoken = [_spoken(message) for message in messages]
        if spoken[0].role == "system":
            guide = f"{spoken.pop(0).text}\n\n{guide}"
        reply = await self._model.reply([Message("system", guide), *spoken])
        message = read_turn(reply.message.text)
        unmarked = not message.calls and not _FINAL.search(strip_reasoning(message.text))
        return replace(reply, message=message, raw=reply.message.text, unmarked=unmarked)


def _spoken(message: Message) -> Message:
    if not (message.answers or message.calls):
        return message
    # Made once, so that its frames are not encoded again in every turn.
    if not isinstance(message.native, Message):
        message.native = _as_text(message)
    return message.native


def _as_text(message: Message) -> Message:
    if message.answers:
        return Message("user", f"Response: {message.text}", message.frames)
    call = message.calls[0]
    written = f"Action: {call.tool}\nAction Input: {json.dumps(call.arguments, ensure_ascii=False)}"
    return Message("assistant", message.text or written)


def _signature(tool: Tool) -> str:
    schema: Mapping[str, Any] = tool.schema

    def kind(field: Mapping[str, Any]) -> str:
        field = field.get("anyOf", [field])[0]
        return "|".join(map(str, field["enum"])) if "enum" in field else str(field.get("type", "any"))

    fields = schema.get("properties", {}).items()
    return ", ".join(f"{name}{'' if name in schema.get('required', ()) else '?'}: {kind(f)}" for name, f in fields)


def read_turn(reply: str) -> Message:
    """The reply's first action, or else its answer.

    The message ends where the action does, so that a result which the model made up never enters the conversation.
    An action after a final answer is part of that answer.
    """
    text = strip_reasoning(reply)
    markers = [(match[1].casefold(), match) for match in _MARKER.finditer(text)]
    for position, (kind, marker) in enumerate(markers):
        if kind == "final answer":
            break
        name = _NAME.match(text, marker.end()) if kind == "action" else None
        following_kind, following = markers[position + 1] if position + 1 < len(markers) else ("", None)
        if name is None or (following and name.end() > following.start()):
            continue
        if name[1].casefold() in ("none", "final"):
            continue
        if following and following_kind == "action input":
            arguments, end, problem = _arguments(text, following.end())
        elif text.startswith(("{", "({", " {"), name.end()):
            arguments, end, problem = _arguments(text, text.index("{", name.end()))
        else:
            arguments, end, problem = {}, name.end(), None
        return Message("assistant", text[:end], calls=(ToolCall("call", name[1], arguments, problem),))
    return Message("assistant", reply)


def _arguments(text: str, start: int) -> tuple[dict[str, object], int, str | None]:
    """The object that begins at `start`, where it ends, and what is wrong with it."""
    next_marker = _MARKER.search(text, start)
    limit = next_marker.start() if next_marker else len(text)
    fence = _FENCE.match(text, start, limit)
    start = fence.end() if fence else start
    written = text[start:limit].strip("`\n\t ")
    if written.casefold() in ("", "none"):
        return {}, limit, None
    if found := json_at(text, start):
        value, end = found.value, found.end
    else:
        value, end = _python_literal(written[: written.rfind("}") + 1]), limit
    if isinstance(value, dict):
        return {str(key): entry for key, entry in value.items()}, end, None
    return {}, limit, 'The Action Input must be one JSON object, such as {"name": "value"}.'


def _python_literal(text: str) -> object:
    """Small models write single quotes and True."""
    try:
        return json.loads(json.dumps(python_literal(text)))
    except (TypeError, RecursionError):
        return None


def final_answer(reply: str) -> str:
    """What follows the last "Final Answer:", without the thoughts before it."""
    return _FINAL.split(strip_reasoning(reply))[-1].strip()
