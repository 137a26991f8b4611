from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

import overread
from overread.cli import flags
from overread.cli.terminal import say, working


def command(
    run: Annotated[Path, Argument(help="A run's folder; or a benchmark's, to share its public half.")],
    out: Annotated[Path, Option(metavar="FILE.zip", help="The bundle to write.")],
    pixels: Annotated[
        bool, Option("--pixels", help="Include the frames that the agent saw, and outputs that are images.")
    ] = False,
    benchmark: Annotated[Path | None, Option(help="The benchmark's folder, if it has moved.")] = None,
    json: flags.Json = False,
) -> None:
    """Pack a run for the benchmark's owner to score, without references or pixels."""
    with working():
        made = overread.bundle(run, out=out, pixels=pixels, benchmark=benchmark)
    if json:
        echo(made.model_dump_json(indent=2))
    else:
        say(str(made))
