from pathlib import Path
from typing import Annotated

import typer

import overread
from overread.cli import flags
from overread.cli.terminal import say, working


def command(
    benchmark: Annotated[Path, typer.Argument(help="A benchmark's folder.")],
    against: Annotated[
        list[Path] | None, typer.Option(help="Training data: a benchmark or a folder of images. May be repeated.")
    ] = None,
    json: flags.Json = False,
) -> None:
    """Check a benchmark for leaks, giveaways and broken references, and fail on an error."""
    with working():
        audited = overread.audit(benchmark, against=against or ())
    if json:
        typer.echo(audited.model_dump_json(indent=2))
    else:
        say(str(audited))
    if audited.errors:
        raise typer.Exit(1)
