"""A run as an Inspect task: a sample for each episode, played in our environment and scored by our scorer."""

import asyncio
import math
import re
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, Protocol

from inspect_ai import Task, task
from inspect_ai.agent import Agent, as_solver
from inspect_ai.dataset import Sample
from inspect_ai.event import ErrorEvent, Event, ModelEvent, SampleLimitEvent, ToolEvent
from inspect_ai.log import EvalSpec, transcript
from inspect_ai.model import ChatMessageUser, get_model
from inspect_ai.scorer import Score, Scorer, Target, mean, scorer
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.tool import Tool as InspectTool
from inspect_ai.tool import ToolCall, ToolDef, ToolError, ToolParams, ToolSource
from inspect_ai.util import LimitExceededError
from pydantic import JsonValue

import overread.agents.local_vlm  # noqa: F401  (registers the provider)
from overread.agents import Episodes
from overread.agents.faults import fault_of
from overread.agents.inspect_endings import check_ending
from overread.agents.inspect_messages import content_of, reply_of
from overread.agents.inspect_requests import allow_optional_arguments, settings_in
from overread.agents.inspect_tools_check import SolverToolsCheck
from overread.agents.token_counts import ConversationSize
from overread.core.environment import SUBMIT, EpisodeOver, Referee
from overread.core.episode import Ending
from overread.core.model import ModelSettings, Reply
from overread.core.scene import Tool
from overread.core.texts import text_of
from overread.errors import InputError, Unavailable

_LIMITS: dict[str, Ending] = {
    "message": "turn_limit",
    "turn": "turn_limit",
    "time": "time_limit",
    "working": "time_limit",
    "token": "token_limit",
    "cost": "cost_limit",
}
_STATUS = re.compile(r"(?:Error code|status_code|status)\W{1,3}([45]\d\d)\b")


__all__ = ["AgentMaker", "InspectedRun", "LoggedScore", "Task", "register", "task_of"]

AgentMaker = Callable[..., Agent]

_EPISODE: ContextVar["_SolverEpisode"] = ContextVar("episode")


@dataclass(frozen=True)
class LoggedScore:
    """An episode's score as Inspect's log shows it. A solver can ask for it, so it holds no reference."""

    values: Mapping[str, float | None]
    answer: str
    remark: str


class InspectedRun(Protocol):
    """What a task needs from the run that records its episodes."""

    name: str
    ids: list[str]
    metrics: list[str]
    max_turns: int | None

    def start(self, model: ModelSettings, solver: str | None, solver_arguments: Mapping[str, object]) -> None: ...

    def held(self) -> AbstractContextManager[Episodes]:
        """Take the run's lock and give its episodes. Several samples may hold the lock at once."""

    def finished(self, episode: str) -> bool: ...

    def marks(self, episode: str) -> LoggedScore: ...

    async def conclude(self) -> dict[str, JsonValue]: ...


def register(make: Callable[..., Task], *, name: str) -> Callable[..., Task]:
    """Make a task known to `inspect eval`, for callers that may not import Inspect."""
    registered: Callable[..., Task] = task(name=name)(make)
    return registered


def task_of(run: InspectedRun, agent: AgentMaker | None) -> Task:
    """The task that plays `run` with an Inspect agent, or with a plain tool loop if there is none."""
    samples = _SampleHooks(run)

    @solver(name="open_case")
    def open_case() -> Solver:
        async def solve(state: TaskState, generate: Generate) -> TaskState:
            return await samples.open(state)

        return solve

    @scorer(metrics={key: [mean()] for key in run.metrics}, name="overread")
    def score_case() -> Scorer:
        async def score(state: TaskState, target: Target) -> Score:
            return await samples.score(state)

        return score

    return Task(
        # A brief is drawn when its sample starts: drawing all of them first would open every study.
        dataset=[Sample(id=episode, input=episode) for episode in run.ids],
        setup=open_case(),
        solver=as_solver(agent(tools=[_CaseTools()])) if agent else tool_loop(),
        scorer=score_case(),
        cleanup=samples.clean_up,
        early_stopping=samples,
        fail_on_error=False,
        # Otherwise Inspect's means would leave out a solver's crashes, which score zero.
        score_on_error=True,
        # This stops a solver that keeps talking without calling a tool, which the referee would not notice.
        turn_limit=run.max_turns + 1 if run.max_turns else None,
        display_name=run.name,
    )


@solver
def tool_loop() -> Solver:
    """Ask the model and carry out its calls, until it answers or its turns are spent."""

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        solving = _EPISODE.get()
        referee = solving.referee
        while not referee.over and referee.turns != referee.budget.max_turns:
            if state.tools and referee.turns + 1 == referee.budget.max_turns:
                state.messages.append(ChatMessageUser(content=text_of(__package__, "last_turn.jinja")))
            state = await generate(state, tool_calls="single")
            solving.record_events()
            if not state.output.message.tool_calls:
                break
        return state

    return solve


class _CaseTools(ToolSource):
    """The open case's tools, for an agent that brings its own way to submit."""

    async def tools(self) -> list[InspectTool]:
        return [tool.as_tool() for tool in _EPISODE.get().tools(submit=False)]


class _SampleHooks:
    """Starts and ends the run and each of its episodes.

    It implements Inspect's early-stopping protocol, the only way to learn of a task's start and end, but stops nothing.
    """

    def __init__(self, run: InspectedRun) -> None:
        self._run = run
        self._tools_check = SolverToolsCheck()
        self._holding: dict[str, ExitStack] = {}
        self._playing: dict[str, tuple[Episodes, _SolverEpisode]] = {}

    async def start_task(self, task: EvalSpec, samples: list[Sample], epochs: int) -> str:
        if epochs > 1:
            raise InputError("an episode is played once, so epochs cannot be used", fix="Give the task repeats.")
        config = task.model_generate_config
        model = ModelSettings(
            name=task.model,
            base_url=task.model_base_url,
            temperature=config.temperature,
            max_output_tokens=config.max_tokens,
            reasoning_effort=config.reasoning_effort,
            system_prompt=config.system_message,
        )
        self._run.start(model, task.solver, task.solver_args or {})
        return "overread"

    async def schedule_sample(self, id: str | int, epoch: int) -> None:
        return None

    async def complete_sample(self, id: str | int, epoch: int, scores: dict[str, Any]) -> None:
        return None

    async def complete_task(self) -> dict[str, JsonValue]:
        return await self._run.conclude()

    async def open(self, state: TaskState) -> TaskState:
        allow_optional_arguments(get_model())
        episode = str(state.sample_id)
        episodes = self._holding.setdefault(episode, ExitStack()).enter_context(self._run.held())
        if self._run.finished(episode):
            state.completed = True
            return state
        solving = _SolverEpisode(episodes.open(episode))
        self._playing[episode] = episodes, solving
        _EPISODE.set(solving)
        with suppress(EpisodeOver):
            state.messages = [ChatMessageUser(content=content_of(await asyncio.to_thread(solving.referee.brief)))]
        # With nothing to call but `submit`, the reply itself is the answer.
        state.tools = solving.tools(submit=True) if len(solving.referee.tools) > 1 else []
        state.completed = solving.referee.over
        return state

    async def score(self, state: TaskState) -> Score:
        episode = str(state.sample_id)
        if episode in self._playing:
            await self._playing[episode][1].conclude(state.output.completion, self._tools_check)
            await self._close(episode)
        marks = await asyncio.to_thread(self._run.marks, episode)
        # Inspect leaves NaN out of its means.
        values = {key: math.nan if value is None else value for key, value in marks.values.items()}
        return Score(value=values, answer=marks.answer, explanation=marks.remark or None)

    async def clean_up(self, state: TaskState) -> None:
        episode = str(state.sample_id)
        with self._holding.pop(episode, ExitStack()):
            if episode in self._playing:
                self._playing[episode][1].abort()
                await self._close(episode)

    async def _close(self, episode: str) -> None:
        episodes, solving = self._playing.pop(episode)
        await asyncio.to_thread(episodes.close, episode, solving.referee)


class _SolverEpisode:
    """One episode under an Inspect solver. The solver calls the model, so its turns are read from the transcript."""

    def __init__(self, referee: Referee) -> None:
        self.referee = referee
        self._read = 0
        self._pending: list[Event] = []
        self._reply: str | None = None  # The latest reply's text, until a call follows it.
        self._requested: list[ToolCall] = []
        self._said = ""
        self._limit: Ending | None = None
        self._model_error: ModelEvent | None = None
        self._first: ModelEvent | None = None
        self._crash: ErrorEvent | None = None
        self._calling = asyncio.Lock()
        self._size = ConversationSize()
        self._conversation: list[object] = []

    def tools(self, *, submit: bool) -> list[ToolDef]:
        return [self._offered(tool) for name, tool in self.referee.tools.items() if submit or name != SUBMIT]

    def _offered(self, tool: Tool) -> ToolDef:
        async def execute(**kwargs: Any) -> Any:
            async with self._calling:
                self.record_events()
                try:
                    self._take_turn_unless_requested(tool.name)
                    result = await asyncio.to_thread(self.referee.call, tool.name, kwargs)
                except EpisodeOver:
                    turns, message = self.referee.turns, "The episode is over."
                    raise LimitExceededError("custom", value=turns, limit=turns, message=message) from None
            if result.error:
                raise ToolError(result.text.removeprefix("Error: "))
            return content_of(result) if result.frames else result.text

        parameters = ToolParams.model_validate(tool.schema)
        for name, parameter in parameters.properties.items():
            parameter.description = parameter.description or name  # Inspect refuses an argument without one.
        return ToolDef(execute, tool.name, tool.description, parameters, max_output=0)

    def _take_turn_unless_requested(self, name: str) -> None:
        """The calls of one reply share its turn. A call that the solver's own code makes takes a turn of its own."""
        if not self._take_requested(name):
            self.referee.begin_turn()

    def _take_requested(self, name: str) -> ToolCall | None:
        """Remove and return the latest reply's next call of this tool, if it made one."""
        self._reply = None
        call = next((call for call in self._requested if call.function == name), None)
        if call:
            self._requested.remove(call)
        return call

    def record_events(self) -> None:
        """Record the transcript's events that have finished since the last call."""
        new = transcript().history.events_from(self._read)
        self._read += len(new)
        events = [*self._pending, *new]
        self._pending = [event for event in events if event.pending]
        for event in events:
            if not event.pending and not self.referee.over:
                with suppress(EpisodeOver):
                    self._record(event)

    def _record(self, event: Event) -> None:
        if isinstance(event, ModelEvent):
            self._model_error = event if event.error else None
            if not event.error:
                self._replied(event)
        elif isinstance(event, ToolEvent) and event.error and event.error.type == "parsing":
            if self._take_requested(event.function):
                self.referee.refuse(event.function, event.arguments, "bad_arguments", event.error.message)
        elif isinstance(event, SampleLimitEvent) and event.type == "operator" and event.limit is None:
            # A person stopped the sample. When an approver stops one for what the agent did, the event has a limit.
            self.referee.abandon(Unavailable("interrupted", event.message))
        elif isinstance(event, SampleLimitEvent):
            self._limit = _LIMITS.get(event.type, "no_answer")
        elif isinstance(event, ErrorEvent):
            self._crash = event

    def _replied(self, event: ModelEvent) -> None:
        try:
            check_ending(event.output, event.call, event.config.max_tokens, ModelSettings(name=event.model))
            reply, message = reply_of(event.output), event.output.message
            self._check_history(event, reply)
        except Unavailable as fault:
            if not event.output.empty:
                self.referee.paid_for(reply_of(event.output).usage)
            self._end_for(fault, event)
            return
        self._first = self._first or event
        self._limit, self._requested, self._said = None, list(message.tool_calls or ()), message.text
        self._reply = None if self._requested else message.text
        self.referee.begin_turn()
        self.referee.replied(replace(reply, sent=settings_in(event.call)))

    def _check_history(self, event: ModelEvent, reply: Reply) -> None:
        said = [(message.text, len(message.content)) for message in event.input]
        conversation: list[object] = [event.model, [tool.name for tool in event.tools], *said]
        # A solver may shorten its conversation or hold several, and only one that has just grown can be compared.
        if conversation[: len(self._conversation)] != self._conversation:
            self._size = ConversationSize()
        self._conversation = conversation
        self._size.add(reply, (message.text for message in event.input if message.role != "assistant"))
        if self._size.counts_vary and (shortfall := self._size.shortfall()):
            raise Unavailable("history_cut", shortfall)

    async def conclude(self, completion: str, tools_check: SolverToolsCheck) -> None:
        """End the episode once the solver has returned, with `completion` as its output."""
        self.record_events()
        referee = self.referee
        await tools_check.check(self._first, referee)
        self._read += len(transcript().history.events_from(self._read))  # A probe is no turn of the agent's.
        with suppress(EpisodeOver):
            if self._crash:
                self.abort()
            elif self._limit:
                referee.end(self._limit)
            elif self._model_error:
                self._blame_server(self._model_error)
            elif self._requested and (own := self._take_requested(SUBMIT)):
                # The agent has a submit tool of its own, as `react()` does.
                referee.call(SUBMIT, own.arguments)
            elif completion == self._reply:
                referee.submit({"answer": completion})
            elif completion and completion != self._said:
                if not referee.turns:
                    referee.begin_turn()
                referee.call(SUBMIT, {"answer": completion})
            if referee.turns == referee.budget.max_turns:
                referee.end("turn_limit")

    def abort(self) -> None:
        """End an episode whose sample failed or was cancelled."""
        self.record_events()
        if not self._crash or self._crash.error.message.startswith(("CancelledError", "Cancelled(")):
            self.referee.abandon(Unavailable("interrupted", "the evaluation was cancelled"))
        elif self._model_error:
            self._blame_server(self._model_error)
        else:
            self.referee.end("agent_error", self._crash.error.traceback)

    def _blame_server(self, event: ModelEvent) -> None:
        fault = fault_of(ModelSettings(name=event.model), _ModelFailure(event), has_replied=True)
        assert isinstance(fault, Unavailable)
        self._end_for(fault, event)

    def _end_for(self, fault: Unavailable, event: ModelEvent) -> None:
        if self._size.filled_by_agent(fault, event.config.max_tokens):
            self.referee.end("context_limit")
        else:
            self.referee.abandon(fault)


class _ModelFailure(Exception):
    """A provider's error, rebuilt from what the transcript keeps of it."""

    def __init__(self, event: ModelEvent) -> None:
        super().__init__(event.error or "")
        self.body = event.call and event.call.response
        status = _STATUS.search(event.error or "")
        self.status_code = int(status[1]) if status else None
