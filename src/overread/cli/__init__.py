"""The command line. Each command turns its flags into one call of a public function, and prints the result."""

from collections.abc import Iterator, Mapping
from inspect import getdoc
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from overread.cli import benchmarks, results, runs
from overread.cli.generation import Command, build_command

COMMANDS: dict[str, Command] = {
    "demo": runs.demo,
    "doctor": runs.doctor,
    "info": benchmarks.info,
    "import": benchmarks.import_benchmark,
    "plan": benchmarks.plan,
    "lock": benchmarks.lock,
    "build": benchmarks.build,
    "compile": benchmarks.compile_benchmark,
    "author": benchmarks.author,
    "review": benchmarks.review,
    "audit": benchmarks.audit,
    "trust": benchmarks.trust,
    "run": runs.run,
    "challenge": runs.challenge,
    "read": runs.read,
    "serve": runs.serve,
    "score": runs.score,
    "rescore": runs.rescore,
    "replay": results.replay,
    "compare": results.compare,
    "report": results.report,
    "export": results.export,
    "bundle": results.bundle,
}


class _BuiltOnDemand(Mapping[str, Any]):
    """The commands. Making a command's flags loads its options records, so only the one that is used is made."""

    def __getitem__(self, name: str) -> Any:
        return build_command(name, COMMANDS[name])

    def __iter__(self) -> Iterator[str]:
        return iter(COMMANDS)

    def __len__(self) -> int:
        return len(COMMANDS)


class _Program(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.commands: Any = _BuiltOnDemand()

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, getdoc(command)) for name, command in COMMANDS.items()])


app = typer.Typer(
    cls=_Program,
    help="Build benchmarks for medical AI agents, run any model on them, and check whether it earned its answer.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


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
    app(prog_name="overread")
