from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import overread
from overread.cli import flags
from overread.cli.terminal import say, working


def command(
    spec: Annotated[Path, Argument(metavar="SPEC", help="A specification's file.")],
    check: Annotated[bool, Option("--check", help="Write nothing, and exit with 1 if anything has changed.")] = False,
    json: flags.Json = False,
) -> None:
    """Verify a specification, and record its hash and its sources'."""
    with working():
        locked = overread.lock(spec, check=check)
    say(locked.model_dump_json() if json else str(locked))
    if check and not locked.up_to_date:
        raise Exit(1)
