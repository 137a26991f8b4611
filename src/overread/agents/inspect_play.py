"""One episode under an Inspect solver. The solver calls the model itself, so turns are read from the transcript."""

import asyncio
import base64
import re
from contextlib import suppress
from typing import Any

from inspect_ai.event import ErrorEvent, Event, ModelEvent, SampleLimitEvent, ToolEvent
from inspect_ai.log import transcript
from inspect_ai.model import Content, ContentImage, ContentReasoning, ContentText, ModelOutput
from inspect_ai.tool import ToolCall, ToolDef, ToolError, ToolParams
from inspect_ai.util import LimitExceededError

from overread.agents.faults import CONTEXT_LIMIT, fault_of
from overread.core.environment import SUBMIT, EpisodeOver, Referee
from overread.core.episode import Ending, Stop, Usage
from overread.core.model import Message, ModelSettings, Reply
from overread.core.scene import Observation, Tool
from overread.errors import Unavailable

_STOPS: dict[str, Stop] = {"max_tokens": "truncated", "content_filter": "refusal", "model_length": "context_limit"}
_LIMITS: dict[str, Ending] = {
    "message": "turn_limit",
    "turn": "turn_limit",
    "time": "time_limit",
    "working": "time_limit",
    "token": "token_limit",
    "cost": "cost_limit",
}
_STATUS = re.compile(r"(?:Error code|status_code|status)\W{1,3}([45]\d\d)\b")


def content_of(observation: Observation) -> list[Content]:
    encoded = (base64.b64encode(frame.png).decode() for frame in observation.frames)
    images = [ContentImage(image=f"data:image/png;base64,{png}") for png in encoded]
    return [*images, ContentText(text=observation.text)]


class Play:
    def __init__(self, referee: Referee) -> None:
        self.referee = referee
        self._read = 0
        self._unsettled: list[Event] = []
        self._reply: str | None = None  # The latest reply's text, until a call follows it.
        self._asked: list[ToolCall] = []
        self._said = ""
        self._limit: Ending | None = None
        self._model_error: ModelEvent | None = None
        self._crash: ErrorEvent | None = None
        self._calling = asyncio.Lock()

    def tools(self, *, submit: bool) -> list[ToolDef]:
        return [self._offered(tool) for name, tool in self.referee.tools.items() if submit or name != SUBMIT]

    def _offered(self, tool: Tool) -> ToolDef:
        async def execute(**kwargs: Any) -> Any:
            async with self._calling:
                self.catch_up()
                try:
                    self._take_turn_unless_asked(tool.name)
                    result = await asyncio.to_thread(self.referee.call, tool.name, kwargs)
                except EpisodeOver:
                    turns = self.referee.turns
                    raise LimitExceededError(
                        "custom", value=turns, limit=turns, message="The episode is over."
                    ) from None
            if result.error:
                raise ToolError(result.text.removeprefix("Error: "))
            return content_of(result) if result.frames else result.text

        parameters = ToolParams.model_validate(tool.schema)
        for name, parameter in parameters.properties.items():
            parameter.description = parameter.description or name  # Inspect refuses an argument without one.
        return ToolDef(execute, tool.name, tool.description, parameters, max_output=0)

    def _take_turn_unless_asked(self, name: str) -> None:
        """A reply's calls share its turn. A call by the solver's own code takes one, as a Python agent's does."""
        if not self._take_asked(name):
            self.referee.begin_turn()

    def _take_asked(self, name: str) -> ToolCall | None:
        self._reply = None
        call = next((call for call in self._asked if call.function == name), None)
        if call:
            self._asked.remove(call)
        return call

    def catch_up(self) -> None:
        """Record what has happened in Inspect since the last look."""
        new = transcript().history.events_from(self._read)
        self._read += len(new)
        events = [*self._unsettled, *new]
        self._unsettled = [event for event in events if event.pending]
        for event in events:
            if not event.pending and not self.referee.over:
                with suppress(EpisodeOver):
                    self._note(event)

    def _note(self, event: Event) -> None:
        if isinstance(event, ModelEvent):
            self._model_error = event if event.error else None
            if not event.error and not event.output.empty:
                self._replied(event.output)
        elif isinstance(event, ToolEvent) and event.error and event.error.type == "parsing":
            if self._take_asked(event.function):
                self.referee.refuse(event.function, event.arguments, "bad_arguments", event.error.message)
        elif isinstance(event, SampleLimitEvent) and event.type == "operator" and event.limit is None:
            # A person stopped the sample. An approver that ends one for what the agent did states a limit.
            self.referee.abandon(Unavailable("interrupted", event.message))
        elif isinstance(event, SampleLimitEvent):
            self._limit = _LIMITS.get(event.type, "no_answer")
        elif isinstance(event, ErrorEvent):
            self._crash = event

    def _replied(self, output: ModelOutput) -> None:
        message = output.message
        if output.stop_reason == "unknown" and not (message.text or message.tool_calls):
            self.referee.abandon(Unavailable("server_error", output.error or "the server's response holds no reply"))
        self._limit, self._asked, self._said = None, list(message.tool_calls or ()), message.text
        self._reply = None if self._asked else message.text
        self.referee.begin_turn()
        self.referee.replied(_as_reply(output))

    def conclude(self, completion: str) -> None:
        """End the episode once the solver has returned, with `completion` as its output."""
        self.catch_up()
        referee = self.referee
        with suppress(EpisodeOver):
            if self._crash:
                self.break_off()
            elif self._limit:
                referee.end(self._limit)
            elif self._model_error:
                self._blame_server(self._model_error)
            elif self._asked and (own := self._take_asked(SUBMIT)):  # The agent's own tool, such as `react()` has.
                referee.call(SUBMIT, own.arguments)
            elif completion == self._reply:
                referee.submit({"answer": completion})
            elif completion and completion != self._said:
                if not referee.turns:
                    referee.begin_turn()
                referee.call(SUBMIT, {"answer": completion})
            if referee.turns == referee.budget.max_turns:
                referee.end("turn_limit")

    def break_off(self) -> None:
        """End an episode whose sample failed or was cancelled."""
        self.catch_up()
        if not self._crash or self._crash.error.message.startswith(("CancelledError", "Cancelled(")):
            self.referee.abandon(Unavailable("interrupted", "the evaluation was cancelled"))
        elif self._model_error:
            self._blame_server(self._model_error)
        else:
            self.referee.end("agent_error", self._crash.error.traceback)

    def _blame_server(self, event: ModelEvent) -> None:
        fault = fault_of(ModelSettings(name=event.model), _ModelFailure(event.error or ""), has_replied=True)
        if isinstance(fault, Unavailable) and fault.reason != CONTEXT_LIMIT:
            self.referee.abandon(fault)
        else:
            self.referee.end("context_limit")


class _ModelFailure(Exception):
    """The transcript holds a provider's error as text alone."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        status = _STATUS.search(text)
        self.status_code = int(status[1]) if status else None


def _as_reply(output: ModelOutput) -> Reply:
    message, used = output.message, output.usage
    parts = [] if isinstance(message.content, str) else message.content
    reasoning = [(p.summary if p.redacted else p.reasoning) or "" for p in parts if isinstance(p, ContentReasoning)]
    refused = any(isinstance(part, ContentText) and part.refusal for part in parts)
    usage = Usage()
    if used:
        read = used.input_tokens + (used.input_tokens_cache_read or 0) + (used.input_tokens_cache_write or 0)
        written = max(used.output_tokens, used.total_tokens - read)
        usage = Usage(input_tokens=read, output_tokens=written, cost=used.total_cost)
    stop = "refusal" if refused else _STOPS.get(output.stop_reason, "complete")
    return Reply(Message("assistant", message.text), reasoning="\n".join(reasoning), stop=stop, usage=usage)
