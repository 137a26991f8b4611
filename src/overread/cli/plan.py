from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import overread
from overread.cli import flags
from overread.cli.terminal import say, working

Table = Annotated[Path, Argument(metavar="TABLE", help="A table of annotations, a COCO file or a Pascal VOC folder.")]
Goal = Annotated[str, Option(metavar="TEXT", help="A sentence on what to evaluate.")]
Images = Annotated[Path | None, Option(metavar="DIR", help="The folder under which the images and masks lie.")]
OPTIONS: dict[str, object] = {
    "knowledge": Annotated[Path | None, Option(metavar="PATH", help="Guidelines to cite: a file or a folder.")],
    "planner": Annotated[str | None, Option(help="With --model, a published baseline: direct or prior-guided.")],
    "joins": Annotated[list[Path] | None, Option("--join", metavar="TABLE", help="A further table. Repeatable.")],
    "dictionary": Annotated[Path | None, Option(metavar="TABLE", help="A data dictionary.")],
    "sheet": Annotated[str | None, Option(help="The workbook's sheet.")],
    "group": Annotated[str | None, Option(metavar="COLUMN", help="Group items by this, instead of by patient.")],
    "roi": flags.Roi,
    "columns": Annotated[
        list[str] | None, Option("--column", metavar="ROLE=COLUMN", help="Such as image=File. Repeatable.")
    ],
    "explain": Annotated[
        list[str] | None, Option(metavar="COLUMN=TEXT", help='Such as "M=margin; 0=smooth, 1=spiculated". Repeatable.')
    ],
    "tasks": Annotated[
        list[str] | None, Option("--task", metavar="COLUMN=TYPE", help="Propose this task yourself. Repeatable.")
    ],
    "reference": Annotated[Path | None, Option(metavar="FILE", help="A list of tasks, for Task-Space F1.")],
    "name": Annotated[str | None, Option(help="The benchmark's name. [default: the table's]")],
    "items": Annotated[int | None, Option(min=1, help="How many items to build. [default: 1000]")],
    "seed": Annotated[int | None, Option(min=0, help="[default: 0]")],
    "restricted": flags.Restricted,
    "allow_remote": flags.AllowRemote,
}


def arguments(options: dict[str, Any] | None, model: str | None, base_url: str | None) -> dict[str, Any]:
    """The flags that `plan` and `compile` share, as their functions take them."""
    given = dict(options or {})
    for name, flag in (("columns", "--column"), ("explain", "--explain"), ("tasks", "--task")):
        given[name] = flags.pairs(given.get(name), flag)
    return given | {"model": flags.model_settings(model, base_url=base_url)}


@flags.with_options(OPTIONS)
def command(
    table: Table,
    goal: Goal,
    out: Annotated[Path, Option(metavar="SPEC", help="The specification's file, such as spec.yaml.")],
    images: Images = None,
    model: flags.Model = None,
    base_url: flags.BaseUrl = None,
    options: dict[str, object] | None = None,
    json: flags.Json = False,
) -> None:
    """Work out which tasks a table of annotations supports, and write them down for you to edit."""
    with working():
        planned = overread.plan(table, goal=goal, out=out, images=images, **arguments(options, model, base_url))
    following = f"\nRead it, then run: overread lock {out}" if planned.tasks else ""
    say(planned.model_dump_json() if json else f"{planned}{following}")
