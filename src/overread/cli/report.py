from json import dumps
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import overread
from overread.cli import flags
from overread.cli.terminal import say, working


def command(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="The runs' folders.")],
    out: Annotated[Path, Option(metavar="FILE", help="The page to write.")],
    by: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Split scores by a column of the source. Repeatable.")
    ] = None,
    images: Annotated[bool, Option(help="Put the cases' images, which may show patients, in the page.")] = True,
    export: Annotated[
        Path | None, Option(metavar="DIR", help="Also write tables as CSV, Markdown and LaTeX, and figures as SVG.")
    ] = None,
    benchmark: flags.MovedBench = None,
    json: flags.Json = False,
) -> None:
    """Write one self-contained page with a leaderboard of these runs, and their episodes."""
    with working():
        page = overread.report(runs, out=out, benchmark=benchmark, by=by or (), images=images, export=export)
    written = {"report": str(page)} | ({"export": str(export)} if export else {})
    say(dumps(written) if json else "\n".join(f"{name.capitalize()}: {path}" for name, path in written.items()))
