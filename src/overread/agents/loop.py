"""Driving an environment with a model: ask, carry out its calls, and ask again until it answers."""

import asyncio
import re
from dataclasses import replace

from overread.agents import Driver
from overread.agents.react import ToolsAsText, final_answer
from overread.core.environment import EpisodeOver, Referee
from overread.core.model import Message, Model, ModelSettings, Reply, ToolCall
from overread.core.scene import Observation
from overread.core.texts import text_of
from overread.errors import Unavailable
from overread.metrics.answers import json_at

_TEMPLATE_CALL = re.compile(r"(<tool_call>|\[TOOL_CALLS\]|<\|python_tag\|>)[\s\[]*(?=\{)")


def model_driver(model: Model, settings: ModelSettings) -> Driver:
    speaker = ToolsAsText(model) if _speaks_react(settings) else model

    async def drive(referee: Referee, assignment: str) -> None:
        try:
            await _converse(speaker, settings, referee)
        except Unavailable as fault:
            referee.abandon(fault)
        except EpisodeOver:
            return

    return drive


async def _converse(model: Model, settings: ModelSettings, referee: Referee) -> None:
    # Reading, tools, encoding and recording run in threads, so that they never hold up other episodes' requests.
    brief = await asyncio.to_thread(lambda: _encoded(referee.brief()))
    # With nothing to call but `submit`, the reply itself is the answer.
    tools = list(referee.tools.values()) if len(referee.tools) > 1 else []
    messages = [Message("system", settings.system_prompt)] if settings.system_prompt else []
    messages += _opening(brief)
    while True:
        referee.begin_turn()
        if tools and referee.turns == referee.budget.max_turns:
            messages.append(Message("user", text_of(__package__, "last_turn.jinja")))
        if settings.keep_images:
            _drop_old_frames(messages, settings.keep_images)
        reply = await model.reply(messages, tools)
        messages += await asyncio.to_thread(_act_on, reply, referee, settings)


def _act_on(reply: Reply, referee: Referee, settings: ModelSettings) -> list[Message]:
    """Record the reply and carry it out. Gives the messages that it adds, or raises `EpisodeOver`."""
    referee.replied(reply)
    said = reply.message
    if reply.unmarked and referee.needs_marked_answer and said.text.strip():
        refusal = referee.refuse("NoAction", {}, "no_action", text_of(__package__, "no_action.jinja"))
        return [said, Message("user", refusal.text)]
    if said.calls:
        return [said, *(_carry_out(call, referee) for call in said.calls)]
    if len(referee.tools) > 1 and not reply.raw and _holds_unparsed_call(said.text, referee):
        detail = "a well-formed tool call came back as text: the server's tool-call parser is off or does not fit"
        raise Unavailable("unparsed_tool_call", detail)
    referee.submit({"answer": answer_in(said.text, referee, settings)})
    raise EpisodeOver


def _encoded(shown: Observation) -> Observation:
    """A frame that the run already holds has no PNG yet, and would get it on the event loop."""
    for frame in shown.frames:
        _ = frame.png
    return shown


def _speaks_react(settings: ModelSettings) -> bool:
    return settings.protocol == "react" if settings.protocol else settings.name.startswith("local-vlm/")


def answer_in(reply: str, referee: Referee, settings: ModelSettings | None) -> str:
    """The submission that a reply without a call stands for."""
    marked = settings and _speaks_react(settings) and referee.needs_marked_answer and len(referee.tools) > 1
    return final_answer(reply) if marked else reply


def _opening(brief: Observation) -> list[Message]:
    if brief.dialogue is None:
        return [Message("user", brief.text, brief.frames)]
    messages = [Message("user", brief.dialogue.opening, brief.frames)]
    for number, exchange in enumerate(brief.dialogue.exchanges):
        call = ToolCall(f"call{number:05}", exchange.tool, exchange.arguments)
        messages += [Message("assistant", "", calls=(call,)), Message("tool", exchange.result, answers=call)]
    return messages + ([Message("user", brief.dialogue.closing)] if brief.dialogue.closing else [])


def _holds_unparsed_call(text: str, referee: Referee) -> bool:
    """Whether the reply starts a call in a chat template's own markup, which its server should have parsed."""
    for tag in _TEMPLATE_CALL.finditer(text):
        call = json_at(text, tag.end(), strict=True)
        if call and call.value.get("name") in list(referee.tools):
            return True
    return False


def _carry_out(call: ToolCall, referee: Referee) -> Message:
    if call.problem:
        result = referee.refuse(call.tool, call.arguments, "bad_arguments", call.problem)
    else:
        result = _encoded(referee.call(call.tool, call.arguments))
    return Message("tool", result.text, result.frames, answers=call)


def _drop_old_frames(messages: list[Message], keep: int) -> None:
    """Frames that the model has not yet seen always stay, so that every recorded frame was shown."""
    seen = False
    for position, message in reversed(list(enumerate(messages))):
        seen = seen or message.role == "assistant"
        keep -= len(message.frames)
        if seen and message.frames and keep < 0:
            text = text_of(__package__, "frames_dropped.jinja", text=message.text)
            messages[position] = replace(message, text=text, frames=(), native=None)
