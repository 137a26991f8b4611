import sys
from contextlib import redirect_stdout
from typing import Annotated

from typer import Option

import overread
from overread.cli import flags
from overread.cli.results import print_results
from overread.cli.terminal import working
from overread.errors import InputError


@flags.with_options(flags.SUITE_OPTIONS)
def command(
    bench: flags.Bench,
    out: flags.RunOut,
    name: Annotated[str | None, Option(help="What to call the agent in the results.")] = None,
    http: Annotated[
        int | None, Option(metavar="PORT", help="Listen on 127.0.0.1 rather than use stdio. 0 takes a free port.")
    ] = None,
    options: dict[str, object] | None = None,
    judge: flags.Judge = None,
    judge_base_url: flags.JudgeBaseUrl = None,
    limit: flags.Limit = None,
    repeats: flags.Repeats = 1,
    max_turns: flags.MaxTurns = None,
    max_seconds: flags.MaxSeconds = None,
    allow_remote: flags.AllowRemote = False,
    json: flags.Json = False,
) -> None:
    """Offer a benchmark to an outside agent over MCP. The same command again resumes."""
    with working():
        if json and http is None:
            raise InputError("--json needs --http: standard output carries the protocol", fix="Read results.json.")
        results = overread.serve(
            bench,
            out=out,
            name=name,
            http=http,
            judge=flags.judge_settings(judge, judge_base_url),
            options=options,
            limit=limit,
            repeats=repeats,
            allow_remote=allow_remote,
            budget=flags.record(overread.Budget, max_turns=max_turns, max_seconds=max_seconds),
        )
    with redirect_stdout(sys.stderr if http is None else sys.stdout):
        print_results(results, out, as_json=json)
