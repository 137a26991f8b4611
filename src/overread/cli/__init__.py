"""The command line. Each command turns its flags into one call of a public function, and prints the result."""

import gc
import sys
from typing import Annotated

import typer

from overread.cli import (
    audit,
    author,
    build,
    bundle,
    compare,
    compile_,
    demo,
    doctor,
    export,
    import_,
    info,
    lock,
    plan,
    replay,
    report,
    rescore,
    review,
    run,
    score,
    serve,
    trust,
)

app = typer.Typer(
    help="Build benchmarks for medical AI agents, run any model on them, and check whether it earned its answer.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _module in (
    demo,
    import_,
    trust,
    compare,
    bundle,
    audit,
    plan,
    lock,
    build,
    compile_,
    author,
    review,
    run,
    serve,
    score,
    rescore,
    replay,
    report,
    export,
    info,
    doctor,
):
    app.command(_module.__name__.rpartition(".")[2].rstrip("_"))(_module.command)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version  # Slow to import, and only this flag needs it.

        typer.echo(f"overread {version('overread')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        app(prog_name="overread")
    finally:
        # Collecting Dask's objects at exit takes a third of a second. The agent's own objects are on the workers.
        if "distributed" in sys.modules:
            gc.freeze()
