from typing import Annotated

from typer import Option

import overread
from overread.cli import flags
from overread.cli.results import print_results
from overread.cli.terminal import progress, working


@flags.with_options(flags.SUITE_OPTIONS)
def command(
    bench: flags.Bench,
    out: flags.RunOut,
    model: flags.Model = None,
    agent: Annotated[
        str | None, Option(metavar="A", help="oracle, blind, baseline or package.module:function.")
    ] = None,
    base_url: flags.BaseUrl = None,
    temperature: Annotated[float | None, Option(help="[default: the provider's; 0 for local-vlm]")] = None,
    max_output_tokens: Annotated[int | None, Option(help="The limit on one reply.")] = None,
    reasoning_effort: Annotated[str | None, Option(help="none, minimal, low, medium, high, xhigh or max.")] = None,
    system_prompt: Annotated[str | None, Option(help="Sent before each brief.")] = None,
    price: Annotated[str | None, Option(metavar="IN,OUT", help="Per million input and output tokens.")] = None,
    protocol: Annotated[str | None, Option(help="Tool calls: native, or react (as text; local-vlm's way).")] = None,
    keep_images: Annotated[int | None, Option(help="Send only the latest frames of a long episode.")] = None,
    model_arg: flags.ModelArg = None,
    options: dict[str, object] | None = None,
    judge: flags.Judge = None,
    judge_base_url: flags.JudgeBaseUrl = None,
    limit: flags.Limit = None,
    repeats: flags.Repeats = 1,
    max_turns: flags.MaxTurns = None,
    max_seconds: flags.MaxSeconds = None,
    max_tokens: Annotated[int | None, Option(help="Per episode, input and output together.")] = None,
    max_cost: Annotated[float | None, Option(help="Per episode. Needs --price.")] = None,
    stop_at_cost: Annotated[float | None, Option(help="Pause the run once this much is spent. Needs --price.")] = None,
    server_moved: Annotated[bool, Option("--server-moved", help="Resume with another --base-url.")] = False,
    concurrency: flags.Concurrency = None,
    workers: flags.Workers = None,
    cluster: flags.Cluster = None,
    retries: flags.Retries = None,
    timeout: flags.Timeout = None,
    allow_remote: flags.AllowRemote = False,
    json: flags.Json = False,
) -> None:
    """Run a model or an agent on a benchmark. The same command again resumes."""
    with working(), progress() as watch:
        results = overread.run(
            bench,
            out=out,
            model=flags.model_settings(
                model,
                base_url=base_url,
                temperature=temperature,
                max_output_tokens=max_output_tokens,
                reasoning_effort=reasoning_effort,
                system_prompt=system_prompt,
                price=price.split(",") if price else None,
                protocol=protocol,
                keep_images=keep_images,
                model_arg=model_arg,
            ),
            agent=agent,
            judge=flags.judge_settings(judge, judge_base_url),
            options=options,
            limit=limit,
            repeats=repeats,
            budget=flags.record(
                overread.Budget, max_turns=max_turns, max_seconds=max_seconds, max_tokens=max_tokens, max_cost=max_cost
            ),
            pace=flags.record(
                overread.Pace,
                concurrency=concurrency,
                workers=workers,
                cluster=cluster,
                retries=retries,
                timeout=timeout,
                stop_at_cost=stop_at_cost,
                server_moved=server_moved,
            ),
            on_progress=watch,
            allow_remote=allow_remote,
        )
    print_results(results, out, as_json=json)
