"""Any of Inspect's models behind our `Model` protocol."""

import asyncio
import base64
import gc
import json
import os
import pickle
import sys
import time
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib import import_module
from typing import Any, Self, cast
from urllib.parse import urlsplit

from inspect_ai.model import (
    ChatMessage,
    ChatMessageAssistant,
    ChatMessageSystem,
    ChatMessageTool,
    ChatMessageUser,
    Content,
    ContentImage,
    ContentReasoning,
    ContentText,
    GenerateConfig,
    ModelAPI,
    ModelOutput,
    ModelUsage,
    get_model,
    modelapi,
)
from inspect_ai.tool import ToolCall as InspectCall
from inspect_ai.tool import ToolInfo, ToolParams
from openai import DefaultAsyncHttpxClient

import overread.agents.local_vlm  # noqa: F401  (registers the provider)
from overread.agents.faults import CONTEXT_LIMIT, cannot_open, fault_of
from overread.agents.inspect_messages import filled, require_sent, stand_in, standing_in
from overread.core.episode import Stop, Usage
from overread.core.frame import Frame
from overread.core.model import Message, ModelSettings, Pace, Reply, ToolCall
from overread.core.scene import Tool
from overread.errors import InputError, Unavailable


class LenientClient(DefaultAsyncHttpxClient):
    def build_request(self, *arguments: Any, **options: Any) -> Any:
        if isinstance(options.get("content"), bytes):
            options["content"] = filled(options["content"])
        return super().build_request(*arguments, **options)

    async def send(self, request: Any, **options: Any) -> Any:
        response = await super().send(request, **options)
        if options.get("stream") or not response.is_success or b'"tool_calls"' not in response.content:
            return response
        try:
            body = response.json()
            functions = [
                call["function"] for choice in body["choices"] for call in choice["message"].get("tool_calls") or ()
            ]
            odd = [function for function in functions if not isinstance(function["arguments"], str)]
        except (ValueError, KeyError, TypeError, AttributeError):
            return response
        for function in odd:
            function["arguments"] = json.dumps(function["arguments"] or {})
        return type(response)(response.status_code, json=body, request=request) if odd else response


_STOPS: dict[str, Stop] = {"max_tokens": "truncated", "content_filter": "refusal", "model_length": "context_limit"}
_PROVIDER_DEFAULTS: dict[str, dict[str, Any]] = {
    # Without a base URL, Inspect starts these servers itself, on every network interface.
    "vllm": {"host": "127.0.0.1"},
    "sglang": {"host": "127.0.0.1"},
    # Strict schemas forbid optional arguments, which our tools have.
    "openai-api": {"strict_tools": False},
}


class InspectModel:
    """Opening it finds an unknown provider or a missing key, before any request is made."""

    def __init__(self, settings: ModelSettings, pace: Pace) -> None:
        self._settings = settings
        self._has_replied = False
        provider = settings.name.partition("/")[0]
        local = provider == "local-vlm"
        config = GenerateConfig(
            temperature=settings.temperature,
            max_tokens=settings.max_output_tokens,
            reasoning_effort=settings.reasoning_effort,
            max_retries=pace.retries,
            # A local model has no transport to time out, and answers one request at a time.
            attempt_timeout=None if local else pace.timeout,
            max_connections=1 if local else pace.concurrency,
            adaptive_connections=False,
        )
        arguments: dict[str, Any] = _PROVIDER_DEFAULTS.get(provider, {}) | settings.arguments
        elsewhere = provider == "openai" and _is_third_party(settings.base_url or os.environ.get("OPENAI_BASE_URL"))
        if elsewhere:
            # Inspect takes an unknown name for a new OpenAI model and uses the Responses API, which few servers have.
            arguments.setdefault("responses_api", False)
        self._own_client = elsewhere or provider == "openai-api"
        if self._own_client:
            arguments["http_client"] = LenientClient(timeout=pace.timeout + 1)
        try:
            self._model = get_model(
                settings.name, config=config, base_url=settings.base_url, memoize=False, **arguments
            )
        except InputError:
            raise
        except Exception as error:
            raise cannot_open(settings, error) from error

    async def reply(self, messages: Sequence[Message], tools: Sequence[Tool] = ()) -> Reply:
        conversation = [_native(message, self._own_client) for message in messages]
        offered = [_tool_info(tool.name, tool.description, json.dumps(tool.schema), self._own_client) for tool in tools]
        frames = [frame for message in messages for frame in message.frames] if self._own_client else []
        began = time.monotonic()
        try:
            with standing_in(frames) as unsent:
                output = await self._model.generate(conversation, offered)
        except Exception as error:
            fault = fault_of(self._settings, error, has_replied=self._has_replied)
            if isinstance(fault, Unavailable) and fault.reason == CONTEXT_LIMIT:
                return Reply(Message("assistant", fault.detail), stop="context_limit")
            raise fault from error
        require_sent(unsent)
        # A server that aborts a request may still answer 200, with no content and a finish reason of its own.
        if output.empty or (output.stop_reason == "unknown" and not (output.completion or output.message.tool_calls)):
            raise Unavailable("server_error", output.error or "the server's response holds no reply")
        self._has_replied = True
        elapsed = time.monotonic() - began
        return self._as_reply(output, waited=max(0.0, elapsed - (output.time or elapsed)))

    async def close(self) -> None:
        cool_down()
        await self._model.api.aclose()

    def _as_reply(self, output: ModelOutput, waited: float) -> Reply:
        native = output.message
        parts = [] if isinstance(native.content, str) else native.content
        reasoning = [(p.summary if p.redacted else p.reasoning) or "" for p in parts if isinstance(p, ContentReasoning)]
        refused = any(isinstance(part, ContentText) and part.refusal for part in parts)
        calls = tuple(
            ToolCall(call.id, call.function, call.arguments, call.parse_error) for call in native.tool_calls or ()
        )
        return Reply(
            Message("assistant", native.text, calls=calls, native=native),
            reasoning="\n".join(reasoning),
            stop="refusal" if refused else _STOPS.get(output.stop_reason, "complete"),
            usage=self._usage(output),
            waited=waited,
        )

    def _usage(self, output: ModelOutput) -> Usage:
        used = output.usage
        if used is None:
            return Usage()
        read = used.input_tokens + (used.input_tokens_cache_read or 0) + (used.input_tokens_cache_write or 0)
        # Some providers count reasoning in the total but not in the output.
        written = max(used.output_tokens, used.total_tokens - read)
        price = self._settings.price
        cost = (read * price[0] + written * price[1]) / 1e6 if price else used.total_cost
        return Usage(input_tokens=read, output_tokens=written, cost=cost)


def _is_third_party(url: str | None) -> bool:
    return bool(url) and not str(urlsplit(url).hostname).endswith((".openai.com", ".azure.com"))


class _Parameters(ToolParams):
    """Inspect copies every schema twice a request. A pickle takes half the time of `deepcopy`."""

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        return cast(Self, pickle.loads(pickle.dumps(self)))


class _SharedParameters(ToolParams):
    """For the OpenAI-compatible providers, which only read a schema and so need no copy."""

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        return self


class _StandIn(ContentImage):
    """An image that only our own HTTP client can send."""


# Keyed by text, since a tool would keep its scene's volumes alive.
@lru_cache(maxsize=256)
def _tool_info(name: str, description: str, schema: str, shared: bool) -> ToolInfo:
    parameters = (_SharedParameters if shared else _Parameters).model_validate(json.loads(schema))
    return ToolInfo(name=name, description=description, parameters=parameters)


def _native(message: Message, stand_ins: bool) -> ChatMessage:
    native = cast(ChatMessage | None, message.native)
    # The message may have been made ready for another model.
    if native is None or (message.frames and isinstance(native.content[0], _StandIn) != stand_ins):
        native = message.native = _convert(message, stand_ins)
    return native


def _image(frame: Frame, stand_ins: bool) -> ContentImage:
    if stand_ins:
        return _StandIn(image=f"data:image/png;base64,{stand_in(frame)}")
    return ContentImage(image=f"data:image/png;base64,{base64.b64encode(frame.png).decode()}")


def _convert(message: Message, stand_ins: bool) -> ChatMessage:
    content: str | list[Content] = message.text
    if message.frames:
        content = [*(_image(frame, stand_ins) for frame in message.frames), ContentText(text=message.text)]
    if message.answers:
        result = ChatMessageTool(content=content, tool_call_id=message.answers.id, function=message.answers.tool)
        if message.frames:
            # From an id, which no server is sent, Inspect derives another by hashing the images in every turn.
            result.id = None
        return result
    if message.role == "assistant":
        calls = [InspectCall(call.id, call.tool, dict(call.arguments)) for call in message.calls]
        return ChatMessageAssistant(content=content, tool_calls=calls or None)
    return ChatMessageSystem(content=content) if message.role == "system" else ChatMessageUser(content=content)


class _Silent(ModelAPI):
    def __init__(self, model_name: str, **_: Any) -> None:
        super().__init__(model_name)

    async def generate(self, *_: Any, **__: Any) -> ModelOutput:
        output = ModelOutput.from_content(self.model_name, "")
        output.usage = ModelUsage()
        return output


@modelapi(name="overread-warm-up")
def _silent() -> type[ModelAPI]:
    return _Silent


async def warm_up() -> None:
    # In a task of its own, or every later task would inherit the transcript that this starts, and fill it for ever.
    await asyncio.create_task(get_model("overread-warm-up/silent", memoize=False).generate(""))
    if "openai" in sys.modules:
        import_module("openai.resources")
    _freeze_once()


@cache
def _freeze_once() -> None:
    """A full collection walks all that was imported, and stalls every request for some tenths of a second.

    Only once, since freezing again and again would hide garbage for good.
    """
    gc.freeze()


def cool_down() -> None:
    """Let the collector see the caller's objects again."""
    gc.unfreeze()
