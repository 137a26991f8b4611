from pathlib import Path
from typing import Annotated

from typer import Option

import overread
from overread.cli import flags, plan
from overread.cli.terminal import say, working


@flags.with_options(plan.OPTIONS)
def command(
    table: plan.Table,
    goal: plan.Goal,
    out: Annotated[Path, Option(metavar="BENCH", help="The benchmark's folder. BENCH.yaml gets its specification.")],
    images: plan.Images = None,
    model: flags.Model = None,
    base_url: flags.BaseUrl = None,
    options: dict[str, object] | None = None,
    json: flags.Json = False,
) -> None:
    """Make a benchmark from a table of annotations: plan, lock and build."""
    with working():
        asked = plan.arguments(options, model, base_url)
        made = overread.compile_benchmark(table, goal=goal, out=out, images=images, **asked)
    say(made.model_dump_json() if json else str(made))
