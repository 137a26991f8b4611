"""`run`."""

from collections.abc import Callable, Mapping

from overread.agents.endpoints import Secrets, without_secrets
from overread.agents.function import agent_code, agent_name, function_driver
from overread.agents.loop import model_driver
from overread.api import egress
from overread.api.common import PathLike, as_path, finish, maybe_model, model_settings, new_record, set_up
from overread.core.environment import Agent, Budget
from overread.core.model import ModelSettings, Pace
from overread.core.results import Results
from overread.errors import InputError
from overread.runner.cluster import agent_for_workers, maybe_cluster
from overread.runner.concurrency import run_to_end
from overread.runner.episodes import Progress, RunAttempt, named_agent
from overread.runner.folder import RunFolder
from overread.runner.results import CONTROL_AGENTS


def run(
    benchmark: PathLike,
    *,
    out: PathLike,
    model: str | ModelSettings | None = None,
    agent: str | Agent | None = None,
    judge: str | ModelSettings | None = None,
    options: Mapping[str, object] | None = None,
    limit: int | None = None,
    repeats: int = 1,
    budget: Budget | None = None,
    pace: Pace | None = None,
    on_progress: Callable[[Progress], None] | None = None,
    allow_remote: bool = False,
) -> Results:
    """Play a benchmark with a model or an agent, then score it. The same call again resumes.

    `agent` is "oracle", "blind", "baseline", "package.module:function" or the function itself.
    `options` are the suite's own settings, such as `{"box_convention": "thousand"}`.
    `Pace(workers=N)` or `Pace(cluster=ADDRESS)` plays and scores on Dask workers.
    `allow_remote` lets a restricted benchmark's data leave this machine.
    """
    model, judge, pace = model_settings(model), model_settings(judge), pace or Pace()
    if (model is None) == (agent is None):
        raise InputError("give either a model or an agent", fix="For example --model openai/gpt-4o, or --agent blind.")
    budget = _countable(budget or Budget(), model, pace)
    name = model.name if model else agent_name(agent) if callable(agent) else str(agent)
    folder = RunFolder(as_path(out), Secrets(model, judge))
    sent = [*egress.to_model(model, "Images and questions"), *egress.to_judge(judge, folder)]
    plan, settings = set_up(
        benchmark,
        out=out,
        agent=name,
        options=options,
        limit=limit,
        repeats=repeats,
        budget=budget,
        sent=sent,
        allow_remote=allow_remote,
    )
    function = agent if callable(agent) else named_agent(agent, plan) if agent else None
    code = agent_code(function) if function and agent not in CONTROL_AGENTS else None
    settings = settings.model_copy(update={"agent_code": code, "model": without_secrets(model)})
    player = agent_for_workers(agent, model, folder.secrets) if pace.distributed else None

    async def work() -> Results:
        asked = new_record(plan, folder, settings, judge)
        with folder.secrets.masking(), folder.claimed(asked, server_moved=pace.server_moved) as record:
            playing = RunAttempt(plan, folder, settings.budget, pace, on_progress or (lambda _: None))
            async with (
                maybe_model(judge, pace) as judging,
                maybe_model(model if playing.unfinished and not player else None, pace) as opened,
                maybe_cluster(plan, folder, pace, player if playing.unfinished else None) as cluster,
            ):
                if cluster:
                    await playing.play_with(cluster.play, cluster.spent)
                elif opened and model:
                    await playing.play(model_driver(opened, model))
                elif function:
                    await playing.play(function_driver(function))
                return await finish(plan, folder, record, pace, judging, cluster.map_batches if cluster else None)

    return run_to_end(work(), threads=pace.concurrency)


def _countable(budget: Budget, model: ModelSettings | None, pace: Pace) -> Budget:
    if (budget.max_cost or pace.stop_at_cost) and not (model and model.price):
        raise InputError("a cost limit needs a model and its price", fix="Give --price IN,OUT per million tokens.")
    if budget.max_tokens and not model:
        raise InputError("a token limit needs a model: a Python agent's tokens cannot be counted")
    return budget
