"""Noticing, under an Inspect solver, a chat template that drops the tools."""

import asyncio
import time

from inspect_ai.event import ModelEvent
from inspect_ai.model import ContentText, get_model

from overread.agents.faults import TOOLS_DROPPED
from overread.agents.inspect_messages import reply_of
from overread.agents.token_counts import PADDING, tools_added_nothing
from overread.core.environment import Referee
from overread.core.texts import data_of
from overread.errors import Unavailable


class SolverToolsCheck:
    """Probes the task's model once, if an episode is about to end before the model has made any call."""

    def __init__(self) -> None:
        self._asking = asyncio.Lock()
        self._passes_tools: bool | None = None

    async def check(self, first: ModelEvent | None, referee: Referee) -> None:
        """Leave the episode unscored if the tools of its `first` request did not reach the model."""
        if not (first and first.tools and first.model == str(get_model())):
            return
        began = time.monotonic()
        async with self._asking:
            if first.output.message.tool_calls:
                self._passes_tools = True
            try:
                if self._passes_tools is None:
                    self._passes_tools = not await _drops_tools(first, referee)
            except Exception as error:  # noqa: BLE001  (each provider has errors of its own)
                referee.abandon(Unavailable("server_error", f"a probe of its tools failed: {type(error).__name__}"))
        referee.waited(time.monotonic() - began)
        if self._passes_tools is False:
            referee.abandon(Unavailable("tools_dropped", TOOLS_DROPPED))


async def _drops_tools(event: ModelEvent, referee: Referee) -> bool:
    *earlier, last = event.input
    longer = last.model_copy(update={"content": [*last.content_list, ContentText(text=PADDING)]})
    # The event's input already has the system message that the task's configuration adds.
    config = event.config.model_copy(update={"system_message": ""})
    without = reply_of(await get_model().generate([*earlier, longer], config=config))
    referee.paid_for(without.usage)
    if not tools_added_nothing(reply_of(event.output).prompt_tokens, without.prompt_tokens):
        return False
    called = await get_model().generate(data_of(__package__, "probes.toml")["any_tool"], event.tools)
    referee.paid_for(reply_of(called).usage)
    return not called.message.tool_calls
