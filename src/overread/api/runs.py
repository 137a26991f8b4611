"""Playing, scoring and replaying a run, and the steps that every way of making a run shares."""

import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext
from datetime import UTC, datetime

from overread.agents.endpoints import Secrets, image_limits, without_secrets
from overread.agents.function import agent_code, agent_name
from overread.agents.loop import model_driver
from overread.agents.models import open_model
from overread.api import egress
from overread.api.arguments import PathLike, as_path, model_settings, optional_path
from overread.core.benchmark import Benchmark
from overread.core.disk import sha256_of
from overread.core.environment import Agent, Budget
from overread.core.model import Model, ModelSettings, Pace
from overread.core.plugins import load_plugin
from overread.core.records import checked
from overread.core.results import Results, SubmissionProblems
from overread.core.services import Services
from overread.errors import InputError
from overread.reports.page import report_page
from overread.reports.stored import StoredRun
from overread.runner.agent_code import pin_modules, pinned_driver
from overread.runner.bundle import open_bundle
from overread.runner.bundle.receiving import ReceivedBundle
from overread.runner.cluster import agent_for_workers, maybe_cluster
from overread.runner.concurrency import run_to_end
from overread.runner.corrected_references import adopt, keep_fingerprint
from overread.runner.episodes import Progress, RunAttempt, named_agent, prepare_suite
from overread.runner.folder import RECORD, REPORT, TOOL_CACHE, RunFolder
from overread.runner.plan import Plan
from overread.runner.record import RunRecord, Settings, note_as_own, package_versions
from overread.runner.replay import Replayed, replay_run
from overread.runner.results import CONTROL_AGENTS, score_run, write_unscored_results
from overread.runner.scoring import MapBatches
from overread.runner.submitted import submitted_episodes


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

    Args:
        benchmark: The benchmark's folder.
        out: The run's folder.
        model: An Inspect model name, "local-vlm/HUB_ID", or a model with its settings.
        agent: Instead of a model: "oracle", "blind", "baseline", "package.module:function", or the function itself.
        judge: The model that gives judged metrics their verdicts.
        options: The suite's own options, such as `{"track": "B"}`.
        limit: Play only this many cases. They are always the same ones.
        repeats: How often each case is played.
        budget: The limits on one episode.
        pace: How many episodes run at once, and on which workers.
        on_progress: Called after each episode.
        allow_remote: Let a restricted benchmark's data leave this machine.

    Example:
        >>> results = overread.run("bench", out="run", model="openai/gpt-4o", limit=50)
        >>> results.metrics["accuracy"].value, results.controls.blind["accuracy"]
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
    settings = settings.model_copy(
        update={"agent_code": code, "model": without_secrets(model), "image_limits": image_limits(model)}
    )
    player = agent_for_workers(agent, model, folder.secrets) if pace.distributed else None

    async def work() -> Results:
        asked = new_record(plan, folder, settings, judge)
        with folder.secrets.masking(), folder.claimed(asked, server_moved=pace.server_moved, plan=plan) as record:
            plan.image_limits = record.settings.image_limits
            keep_fingerprint(plan, folder)
            if function and agent not in CONTROL_AGENTS:
                pin_modules(function, folder)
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
                    await playing.play(pinned_driver(function, folder))
                return await finish(plan, folder, record, pace, judging, cluster.map_batches if cluster else None)

    return run_to_end(work(), threads=pace.concurrency)


def _countable(budget: Budget, model: ModelSettings | None, pace: Pace) -> Budget:
    if (budget.max_cost or pace.stop_at_cost) and not (model and model.price):
        raise InputError("a cost limit needs a model and its price", fix="Give --price IN,OUT per million tokens.")
    if budget.max_tokens and not model:
        raise InputError("a token limit needs a model: a Python agent's tokens cannot be counted")
    return budget


def score(
    benchmark: PathLike,
    submission: PathLike,
    *,
    out: PathLike,
    name: str | None = None,
    columns: Mapping[str, str] | None = None,
    judge: str | ModelSettings | None = None,
    options: Mapping[str, object] | None = None,
    pace: Pace | None = None,
    allow_remote: bool = False,
) -> Results:
    """Score answers that were made elsewhere. Every case of the benchmark counts, answered or not.

    Args:
        benchmark: The benchmark's folder.
        submission: The answers, in the suite's form. A .zip file is a bundle, which brings its own options and traces.
        out: The run's folder.
        name: What to call the agent in the results.
        columns: A table's columns by role, where they are in doubt, such as `{"answer": "gpt-4o", "id": "qid"}`.
        judge: The model that gives judged metrics their verdicts.
        options: The suite's own options, such as `{"track": "B"}`.
        pace: How many episodes run at once, and on which workers.
        allow_remote: Let a restricted benchmark's data leave this machine.

    Example:
        >>> overread.score("bench", "answers.jsonl", out="run", name="our model")
    """
    judge, pace, path = model_settings(judge), pace or Pace(), as_path(submission)
    opened = Benchmark(as_path(benchmark))
    folder = RunFolder(as_path(out), Secrets(judge))
    sent = egress.to_judge(judge, folder)
    egress.check(sent, source=opened.root, restricted=opened.manifest.restricted, allow_remote=allow_remote)
    if path.suffix.lower() == ".zip" and not path.is_dir():
        if columns:
            raise InputError("--column does not apply to a bundle", file=path)
        with open_bundle(path) as archive:
            received = ReceivedBundle(archive, opened, options or {}, name and outside_name(name))
            return _score_bundle(received, folder, judge, pace)
    plan = Plan(opened, {**(options or {}), **load_plugin("suite", opened.manifest.suite).option_rules.for_submissions})
    submitted = submitted_episodes(plan, path, columns or {})
    episodes, files = submitted.episodes, submitted.files
    chosen = "".join(f", {role}={column}" for role, column in sorted((columns or {}).items()))
    settings = Settings(
        benchmark_hash=plan.benchmark.manifest.digest,
        agent=name or f"submission {path.name}{chosen}",
        agent_code=sha256_of(files if path.is_dir() else [path])[:12] + chosen,
        options=plan.suite.options.model_dump(mode="json"),
    )

    async def work() -> Results:
        asked = new_record(plan, folder, settings, judge, submitted.problems)
        asked = asked.model_copy(update={"columns": submitted.columns})
        with folder.secrets.masking(), folder.claimed(asked) as record:
            async with maybe_model(judge, pace) as judging:
                for file in files:
                    folder.artefacts.keep(file)
                folder.keep_episodes((slot, episodes.pop(slot.id)) for slot in plan.episodes)
                return await finish(plan, folder, record, pace, judging)

    return run_to_end(work(), threads=pace.concurrency)


def _score_bundle(received: ReceivedBundle, folder: RunFolder, judge: ModelSettings | None, pace: Pace) -> Results:
    plan = received.plan

    async def work() -> Results:
        asked = new_record(plan, folder, received.settings, judge, SubmissionProblems())
        with folder.secrets.masking(), folder.claimed(asked) as claimed:
            async with maybe_model(judge, pace) as judging:
                record = received.unpack(folder, claimed)
                return await finish(plan, folder, record, pace, judging)

    return run_to_end(work(), threads=pace.concurrency)


def rescore(
    run: PathLike,
    *,
    judge: str | ModelSettings | None = None,
    benchmark: PathLike | None = None,
    pace: Pace | None = None,
    allow_remote: bool = False,
) -> Results:
    """Score a run's episodes again, without its model. A judge is asked only for verdicts that are not cached.

    Args:
        run: The run's folder.
        judge: Replaces the run's judge. Without it, the judge of someone else's run is not asked.
        benchmark: The benchmark's folder, if it has moved, or a version with the same cases and corrected references.
        pace: How many episodes run at once, and on which workers.
        allow_remote: Let a restricted benchmark's data leave this machine.

    Example:
        >>> overread.rescore("run", judge="openai/gpt-4o")
    """
    judge, pace = model_settings(judge), pace or Pace()
    folder = RunFolder(as_path(run), Secrets(judge))
    plan = folder.plan() if benchmark is None else folder.plan_on(Benchmark(as_path(benchmark)))
    egress.require_own_scorers(plan, folder)
    egress.check_run(plan, egress.to_judge(judge, folder), allow_remote=allow_remote)

    async def work() -> Results:
        with folder.secrets.masking(), folder.locked():
            async with maybe_model(judge, pace) as judging:
                record = adopt(plan, folder)
                update = {
                    "judge": without_secrets(judge) or record.judge,
                    "benchmark_paths": benchmark_paths(plan, folder),
                }
                record = record.model_copy(update=update)
                folder.write(RECORD, record)
                if judge:
                    note_as_own(record.judge_key)
                return await finish(plan, folder, record, pace, judging)

    return run_to_end(work(), threads=pace.concurrency)


def replay(run: PathLike, *, benchmark: PathLike | None = None, trust_code: bool = False) -> Replayed:
    """Repeat a run's recorded actions in fresh environments and score them again. The run is not changed.

    Args:
        run: The run's folder.
        benchmark: The benchmark's folder, if it has moved since the run.
        trust_code: Run the outside code that the run's options name, such as a MONAI bundle.

    Returns:
        What was replayed. Its `difference` is the first thing that is not as recorded, or None.

    Example:
        >>> assert overread.replay("run").difference is None
    """
    folder = RunFolder(as_path(run))
    plan = folder.plan(optional_path(benchmark))
    egress.require_own_scorers(plan, folder)
    if (code := plan.suite.playing().outside_code) and not trust_code:
        raise InputError(
            f"replaying it would run the code in {code}", file=folder.root, fix="If you trust that, add --trust-code."
        )
    if plan.suite.playing().reproducible and folder.record().submission is None:
        plan.suite.start(Services(folder.root / TOOL_CACHE))
    return replay_run(plan, folder)


def set_up(
    benchmark: PathLike,
    *,
    out: PathLike,
    agent: str,
    options: Mapping[str, object] | None,
    limit: int | None,
    repeats: int,
    budget: Budget,
    sent: Sequence[str] = (),
    allow_remote: bool = False,
) -> tuple[Plan, Settings]:
    """Open a benchmark, check what would leave the machine, and get its suite ready to be played.

    `sent` says what the driver and the judge will send to other machines.
    """
    opened = Benchmark(as_path(benchmark), or_public_half=True)
    asked = checked(
        Settings, {"benchmark_hash": opened.manifest.digest, "agent": agent, "limit": limit, "repeats": repeats}
    )
    plan = Plan(opened, options or {}, limit=asked.limit, repeats=asked.repeats)
    egress.check_run(plan, [*sent, *egress.from_tools(plan.suite.playing().egress)], allow_remote=allow_remote)
    prepare_suite(plan, as_path(out))
    playing = plan.suite.playing()
    turns, seconds = budget.max_turns or playing.default_turns, budget.max_seconds or playing.default_seconds
    budget = budget.model_copy(update={"max_turns": turns, "max_seconds": seconds})
    return plan, asked.model_copy(update={"options": plan.suite.options.model_dump(mode="json"), "budget": budget})


def outside_name(name: str) -> str:
    """`name`, unless it would let an outside agent pass for a control."""
    if name in CONTROL_AGENTS:
        raise InputError(f'"{name}" is the name of a control', fix="Give the agent another name.")
    return name


@asynccontextmanager
async def maybe_model(settings: ModelSettings | None, pace: Pace) -> AsyncIterator[Model | None]:
    if settings is None:
        yield None
    else:
        async with open_model(settings, pace) as model:
            yield model


def benchmark_paths(plan: Plan, folder: RunFolder) -> tuple[str, ...]:
    """Where the run finds its benchmark: relatively, if both folders are moved together, and else absolutely."""
    return os.path.relpath(plan.benchmark.root, folder.root.resolve()), str(plan.benchmark.root)


def new_record(
    plan: Plan,
    folder: RunFolder,
    settings: Settings,
    judge: ModelSettings | None,
    submission: SubmissionProblems | None = None,
) -> RunRecord:
    return RunRecord(
        settings=settings,
        benchmark_paths=benchmark_paths(plan, folder),
        judge=without_secrets(judge),
        submission=submission,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        versions=package_versions(),
    )


async def finish(
    plan: Plan,
    folder: RunFolder,
    record: RunRecord,
    pace: Pace,
    judge: Model | None,
    map_batches: MapBatches | None = None,
) -> Results:
    """Score the run, and write its results and its page. `map_batches` reuses workers that are already running."""
    if plan.benchmark.public_only:
        return write_unscored_results(plan, folder, record)
    keep_fingerprint(plan, folder)
    async with nullcontext() if map_batches else maybe_cluster(plan, folder, pace) as cluster:
        results = await score_run(plan, folder, record, pace, judge, cluster.map_batches if cluster else map_batches)
    folder.write(REPORT, report_page([StoredRun(folder, plan)]))
    return results


async def finish_judged(
    plan: Plan, folder: RunFolder, record: RunRecord, pace: Pace, judge: ModelSettings | None
) -> Results:
    async with maybe_model(judge, pace) as judging:
        return await finish(plan, folder, record, pace, judging)
