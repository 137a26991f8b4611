from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import overread
from overread.cli import flags
from overread.cli.terminal import say, working
from overread.errors import InputError


def command(
    spec: Annotated[Path, Argument(metavar="SPEC", help="A locked specification's file.")],
    out: Annotated[Path, Option(metavar="BENCH", help="The benchmark's folder.")],
    items: Annotated[int | None, Option(min=1, help="How many items, instead of the specification's.")] = None,
    seed: Annotated[int | None, Option(min=0, help="The seed, instead of the specification's.")] = None,
    screen: Annotated[str | None, Option(metavar="M", help="A model that flags doubtful items.")] = None,
    base_url: flags.BaseUrl = None,
    allow_remote: flags.AllowRemote = False,
    json: flags.Json = False,
) -> None:
    """Make and audit the items of a locked specification."""
    with working():
        if base_url and not screen:
            raise InputError("--base-url needs --screen")
        model = flags.model_settings(screen, base_url=base_url)
        made = overread.build(spec, out=out, items=items, seed=seed, screen=model, allow_remote=allow_remote)
    say(made.model_dump_json() if json else str(made))
