from typing import Annotated

from typer import Option

import overread
from overread.cli import flags
from overread.cli.terminal import say, working


def command(
    bench: flags.Bench,
    show: Annotated[bool, Option("--show", help="List the folders, and record nothing.")] = False,
    json: flags.Json = False,
) -> None:
    """Let a benchmark from someone else read the files that it names outside its folder."""
    with working():
        trusted = overread.trust(bench, show=show)
    say(trusted.model_dump_json() if json else str(trusted))
