"""Accepting a reply only if its server says that it ended normally, or at a limit that the model used up.

Inspect's stop reason is not enough. Its providers turn some errors into replies, take a missing reason for a normal
one, and do not know every server's word for a normal one. So the server's own response is read too.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

from inspect_ai.model import ChatMessage, GenerateConfig, ModelAPI, ModelCall, ModelOutput
from inspect_ai.tool import ToolChoice, ToolInfo

from overread.agents.faults import NO_CREDIT, OVERFLOW, TOO_LONG, ReplyFault, fault_of, shortened
from overread.agents.inspect_messages import reply_of
from overread.core.model import ModelSettings, Reply
from overread.errors import Unavailable

_NORMAL = (
    *("stop", "eos", "eos_token", "stop_sequence", "end_turn", "complete", "completed"),
    *("tool_calls", "tool_call", "tool_use", "function_call"),
)
_ABOUT_CONTENT = re.compile(
    r"(content|usage|use|bio|cyber).polic(y|ies)|content.?(filter|management)|safety|moderation|flagged", re.I
)
# Servers differ by a few tokens in what they count towards a limit.
_NEARLY_ALL = 0.9
# No server's context is smaller than this.
_SMALLEST_CONTEXT = 500


def check_replies(api: ModelAPI, settings: ModelSettings) -> None:
    """Make a provider raise `Unavailable` for each reply that does not count. Only it sees the server's response."""
    generate = api.generate

    async def checked(
        input: list[ChatMessage], tools: list[ToolInfo], tool_choice: ToolChoice, config: GenerateConfig
    ) -> Any:
        try:
            result = await generate(input=input, tools=tools, tool_choice=tool_choice, config=config)
        except Exception as error:
            fault = fault_of(settings, error, has_replied=True)
            # An empty balance may come as a 429, which most providers would retry for minutes.
            if isinstance(fault, Unavailable) and fault.reason == NO_CREDIT:
                raise fault from None
            raise
        output, call = result if isinstance(result, tuple) else (result, None)
        if isinstance(output, ModelOutput):
            check_ending(output, call, config.max_tokens, settings)
        return result

    api.generate = checked  # type: ignore[method-assign]


def check_ending(output: ModelOutput, call: ModelCall | None, limit: int | None, settings: ModelSettings) -> None:
    """Raise `Unavailable` unless the reply counts. `limit` is the request's limit on output tokens."""
    if output.empty:
        raise Unavailable("server_error", shortened(settings, output.error or "the server's response holds no reply"))
    reply, response = reply_of(output, settings.price), (call and call.response) or {}
    rejected = bool(output.error or (call and call.error))
    error = f"{output.error or ''} {reply.message.text} {json.dumps(response)}" if rejected else ""
    problem: tuple[str, str] | None
    if output.stop_reason == "model_length":
        problem = _overflow(output, error)
    elif output.stop_reason == "content_filter":
        problem = _false_refusal(response, error)
    elif output.stop_reason == "max_tokens":
        problem = _early_cut(output, reply, limit)
    else:
        problem = _abnormal_end(output, response)
    if problem:
        raise ReplyFault(problem[0], shortened(settings, problem[1]), reply.usage)


def _overflow(output: ModelOutput, error: str) -> tuple[str, str]:
    """Providers report a request of too many bytes in the same way as one of too many tokens."""
    if output.usage and output.usage.output_tokens:
        return OVERFLOW, "the model's context filled up during its reply"
    said = output.completion or error
    return OVERFLOW if TOO_LONG.search(f"{said} {error}") else "request_too_large", said


def _false_refusal(response: Mapping[str, Any], error: str) -> tuple[str, str] | None:
    """Providers make a refusal of any error that says "blocked", even if it is the account that is blocked."""
    if error and not _ABOUT_CONTENT.search(error):
        return "request_rejected", error
    feedback = response.get("promptFeedback")
    if feedback is not None and not (response.get("candidates") or feedback.get("blockReason")):
        return "server_error", "the server's response holds no reply"
    return None


def _early_cut(output: ModelOutput, reply: Reply, limit: int | None) -> tuple[str, str] | None:
    """A reply that ended for its length must have used up the limit on output, and not just the rest of the context."""
    read, written = reply.usage.input_tokens, reply.usage.output_tokens
    if not reply.usage.tokens:
        # A token has at least one byte, so without counts this is the most that it can have written.
        written = len(f"{reply.reasoning}{reply.message.text}{output.message.tool_calls or ''}".encode())
    if limit and written < _NEARLY_ALL * limit:
        return "reply_cut_short", f"the server cut the reply after at most {written} of the {limit} allowed tokens"
    # If the request has no limit, the server's own applies, unless the prompt may have left the reply no room.
    if not limit and (not written or (written < read and read + written >= _SMALLEST_CONTEXT)):
        return "reply_cut_short", f"the server cut the reply after {written} tokens, although no limit was set"
    return None


def _abnormal_end(output: ModelOutput, response: Mapping[str, Any]) -> tuple[str, str] | None:
    reason = _stated_ending(response) or output.stop_reason
    if reason.casefold() in _NORMAL:
        return None
    if "malformed" in reason.casefold():
        return "malformed_tool_call", f'the server could not parse a call ("{reason}"), and did not pass it on'
    said = output.completion.strip()
    kind = "unfinished_reply" if said or output.message.tool_calls else "server_error"
    return kind, f'the reply did not end normally (its finish reason is "{reason}"). It reads "{said}"'


def _stated_ending(response: Mapping[str, Any]) -> str | None:
    """The server's own word for how the reply ended, or None for a format whose reasons Inspect passes on in full."""
    response = (response.get("responses") or [response])[-1]  # Gemini is asked again after a malformed call.
    if choices := response.get("choices"):
        choice = choices[0]
        if response.get("error") or choice.get("error"):
            return "error"
        # A gateway may call a reply normal although the provider behind it did not.
        native = str(choice.get("native_finish_reason"))
        return native if "malformed" in native.casefold() else str(choice.get("finish_reason") or "null")
    if response.keys() & {"candidates", "usageMetadata", "sdkHttpResponse"}:
        return str((response.get("candidates") or [{}])[0].get("finishReason") or "null")
    if "output" in response and "status" in response:
        return str(response["status"] or "null")
    return None
