from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import overread
from overread.cli import flags
from overread.cli.results import print_results
from overread.cli.terminal import working


@flags.with_options(flags.ANSWER_OPTIONS)
def command(
    bench: flags.Bench,
    submission: Annotated[
        Path, Argument(help='A JSONL file or table with "id" and "answer", or a result bundle (.zip).')
    ],
    out: flags.RunOut,
    name: Annotated[str | None, Option(help="What to call the system that made the answers.")] = None,
    judge: flags.Judge = None,
    judge_base_url: flags.JudgeBaseUrl = None,
    options: dict[str, object] | None = None,
    concurrency: flags.Concurrency = None,
    workers: flags.Workers = None,
    cluster: flags.Cluster = None,
    retries: flags.Retries = None,
    timeout: flags.Timeout = None,
    allow_remote: flags.AllowRemote = False,
    json: flags.Json = False,
) -> None:
    """Score answers that were made elsewhere."""
    with working():
        results = overread.score(
            bench,
            submission,
            out=out,
            allow_remote=allow_remote,
            name=name,
            judge=flags.judge_settings(judge, judge_base_url),
            options=options,
            pace=flags.record(
                overread.Pace,
                concurrency=concurrency,
                workers=workers,
                cluster=cluster,
                retries=retries,
                timeout=timeout,
            ),
        )
    print_results(results, out, as_json=json)
