"""The steps that several public functions share."""

import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext
from datetime import UTC, datetime

from overread.agents.endpoints import without_secrets
from overread.agents.models import open_model
from overread.api import egress
from overread.api.paths import PathLike as PathLike
from overread.api.paths import as_path as as_path
from overread.core.benchmark import Benchmark
from overread.core.environment import Budget
from overread.core.model import Model, ModelSettings, Pace
from overread.core.records import checked
from overread.core.results import Results, SubmissionProblems
from overread.errors import InputError
from overread.reports.page import report_page
from overread.reports.stored import StoredRun
from overread.runner.cluster import maybe_cluster
from overread.runner.episodes import prepare_suite
from overread.runner.folder import REPORT, RunFolder, RunRecord, Settings, package_versions
from overread.runner.plan import Plan
from overread.runner.results import CONTROL_AGENTS, score_run, write_unscored_results
from overread.runner.scoring import MapBatches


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
    """The episodes to play and the settings that name them, whoever will drive them.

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
    if name in CONTROL_AGENTS:
        raise InputError(f'"{name}" is the name of a control', fix="Give the agent another name.")
    return name


def model_settings(model: str | ModelSettings | None) -> ModelSettings | None:
    return ModelSettings(name=model) if isinstance(model, str) else model


@asynccontextmanager
async def maybe_model(settings: ModelSettings | None, pace: Pace) -> AsyncIterator[Model | None]:
    if settings is None:
        yield None
    else:
        async with open_model(settings, pace) as model:
            yield model


def benchmark_paths(plan: Plan, folder: RunFolder) -> tuple[str, ...]:
    """The relative path survives moving both folders together, and the absolute one moving the run alone."""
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
    """Score the run, and write its results and its page. Workers are started unless `map_batches` reaches some."""
    if plan.benchmark.public_only:
        return write_unscored_results(plan, folder, record)
    async with nullcontext() if map_batches else maybe_cluster(plan, folder, pace) as cluster:
        results = await score_run(plan, folder, record, pace, judge, cluster.map_batches if cluster else map_batches)
    folder.write(REPORT, report_page([StoredRun(folder, plan)]))
    return results


async def finish_judged(
    plan: Plan, folder: RunFolder, record: RunRecord, pace: Pace, judge: ModelSettings | None
) -> Results:
    async with maybe_model(judge, pace) as judging:
        return await finish(plan, folder, record, pace, judging)
