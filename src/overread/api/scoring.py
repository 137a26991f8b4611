"""`score` and `rescore`: results without playing."""

from collections.abc import Mapping

from overread.agents.endpoints import Secrets, without_secrets
from overread.api import egress
from overread.api.common import (
    PathLike,
    as_path,
    benchmark_paths,
    finish,
    maybe_model,
    model_settings,
    new_record,
    outside_name,
)
from overread.core.benchmark import Benchmark
from overread.core.disk import sha256_of
from overread.core.model import ModelSettings, Pace
from overread.core.plugins import load_plugin
from overread.core.results import Results, SubmissionProblems
from overread.runner.bundle import open_bundle
from overread.runner.bundle.receiving import ReceivedBundle
from overread.runner.concurrency import run_to_end
from overread.runner.folder import RECORD, RunFolder, Settings
from overread.runner.plan import Plan
from overread.runner.submitted import submitted_episodes


def score(
    benchmark: PathLike,
    submission: PathLike,
    *,
    out: PathLike,
    name: str | None = None,
    judge: str | ModelSettings | None = None,
    options: Mapping[str, object] | None = None,
    pace: Pace | None = None,
    allow_remote: bool = False,
) -> Results:
    """Score answers that were made elsewhere, as a run called `name`. Every case of the benchmark counts.

    A `submission` that ends in .zip is a result bundle, which brings its own mode, repeats and traces.
    `allow_remote` lets a restricted benchmark's data leave this machine.
    """
    judge, pace, path = model_settings(judge), pace or Pace(), as_path(submission)
    opened = Benchmark(as_path(benchmark))
    folder = RunFolder(as_path(out), Secrets(judge))
    sent = egress.to_judge(judge, folder)
    egress.check(sent, source=opened.root, restricted=opened.manifest.restricted, allow_remote=allow_remote)
    if path.suffix.lower() == ".zip" and not path.is_dir():
        with open_bundle(path) as archive:
            received = ReceivedBundle(archive, opened, options or {}, name and outside_name(name))
            return _score_bundle(received, folder, judge, pace)
    plan = Plan(opened, {**(options or {}), **load_plugin("suite", opened.manifest.suite).option_rules.for_submissions})
    episodes, files, problems = submitted_episodes(plan, path)
    settings = Settings(
        benchmark_hash=plan.benchmark.manifest.digest,
        agent=name or f"submission {path.name}",
        agent_code=sha256_of(files if path.is_dir() else [path])[:12],
        options=plan.suite.options.model_dump(mode="json"),
    )

    async def work() -> Results:
        with folder.secrets.masking(), folder.claimed(new_record(plan, folder, settings, judge, problems)) as record:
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

    `judge` replaces the run's judge. `benchmark` is needed only if the benchmark's folder has moved.
    `allow_remote` lets a restricted benchmark's data leave this machine.
    """
    judge, pace = model_settings(judge), pace or Pace()
    folder = RunFolder(as_path(run), Secrets(judge))
    plan = folder.plan(as_path(benchmark) if benchmark else None)
    egress.check_run(plan, egress.to_judge(judge, folder), allow_remote=allow_remote)

    async def work() -> Results:
        with folder.secrets.masking(), folder.locked():
            async with maybe_model(judge, pace) as judging:
                record = folder.record()
                update = {
                    "judge": without_secrets(judge) or record.judge,
                    "benchmark_paths": benchmark_paths(plan, folder),
                }
                record = record.model_copy(update=update)
                folder.write(RECORD, record)
                return await finish(plan, folder, record, pace, judging)

    return run_to_end(work(), threads=pace.concurrency)
