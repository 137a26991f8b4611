from pathlib import Path
from typing import Annotated

from typer import Argument, echo

import overread
from overread.cli import flags
from overread.cli.terminal import say, working


def command(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Two or more runs of one benchmark.")],
    benchmark: flags.MovedBench = None,
    json: flags.Json = False,
) -> None:
    """Test the differences between runs, paired by case and clustered by patient."""
    from overread.reports.comparison.text import comparison_lines

    with working():
        found = overread.compare(runs, benchmark=benchmark)
    if json:
        echo(found.model_dump_json(indent=2))
    else:
        say("\n".join(comparison_lines(found)))
