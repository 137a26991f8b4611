from pathlib import Path
from typing import Annotated

from typer import Argument

import overread
from overread.cli import flags
from overread.cli.results import print_results
from overread.cli.terminal import working


def command(
    run: Annotated[Path, Argument(help="A run's folder.")],
    judge: flags.Judge = None,
    judge_base_url: flags.JudgeBaseUrl = None,
    benchmark: flags.MovedBench = None,
    concurrency: flags.Concurrency = None,
    workers: flags.Workers = None,
    cluster: flags.Cluster = None,
    retries: flags.Retries = None,
    timeout: flags.Timeout = None,
    allow_remote: flags.AllowRemote = False,
    json: flags.Json = False,
) -> None:
    """Score a run's episodes again, without its model."""
    with working():
        pace = flags.record(
            overread.Pace, concurrency=concurrency, workers=workers, cluster=cluster, retries=retries, timeout=timeout
        )
        results = overread.rescore(
            run,
            judge=flags.judge_settings(judge, judge_base_url),
            benchmark=benchmark,
            pace=pace,
            allow_remote=allow_remote,
        )
    print_results(results, run, as_json=json)
