from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import overread
from overread.cli import flags
from overread.cli.terminal import say, working
from overread.errors import Unavailable


def command(
    benchmark: Annotated[Path, Argument(metavar="QA_BENCH", help="A qa benchmark's folder.")],
    out: Annotated[Path, Option(metavar="DRAFTS", help="The folder of the drafts.")],
    model: Annotated[str | None, Option(metavar="M", help="The drafting model. Without one: templates.")] = None,
    base_url: flags.BaseUrl = None,
    tool_model: Annotated[str | None, Option(metavar="M", help="The vision model behind the tools.")] = None,
    tool_base_url: Annotated[str | None, Option(metavar="URL", help="Where the tool model is served.")] = None,
    documents: Annotated[Path | None, Option(metavar="DIR", help="A folder to search, instead of Serper.")] = None,
    limit: Annotated[int | None, Option(min=1, help="Draft from only this many eligible items.")] = None,
    allow_remote: flags.AllowRemote = False,
    json: flags.Json = False,
) -> None:
    """Draft tool-use tasks from a qa benchmark, with a sheet for their review."""
    try:
        with working():
            made = overread.author(
                benchmark,
                out=out,
                model=flags.model_settings(model, base_url=base_url),
                tool_model=tool_model,
                tool_base_url=tool_base_url,
                documents=documents,
                limit=limit,
                allow_remote=allow_remote,
            )
    except Unavailable as error:
        say(f"Error: {error}\nFinished work is kept, and the same command carries on.", err=True)
        raise Exit(1) from error
    say(made.model_dump_json() if json else str(made))
