from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

import overread
from overread.cli import flags
from overread.cli.terminal import say, working


def command(
    kind: Annotated[str, Argument(help="The source's layout, such as qa, studies or dicom. `doctor` lists them all.")],
    source: Annotated[Path, Argument(help="Its table or folder, or hf:OWNER/NAME on the hub.")],
    out: Annotated[Path, Option(metavar="BENCH", help="The benchmark's folder.")],
    suite: Annotated[str | None, Option(help="The suite to make, where the source allows several.")] = None,
    split: Annotated[str | None, Option(help="Import only this split.")] = None,
    question: Annotated[str | None, Option(help="The question, for rows that have none.")] = None,
    limit: Annotated[int | None, Option(min=1, help="Import only the first cases.")] = None,
    name: Annotated[str | None, Option(help="The benchmark's name.")] = None,
    images: Annotated[Path | None, Option(metavar="DIR", help="The folder that image paths start from.")] = None,
    sheet: Annotated[str | None, Option(help="The workbook's sheet.")] = None,
    column: Annotated[list[str] | None, Option(metavar="ROLE=NAME", help="A column's role. Repeatable.")] = None,
    where: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="Keep only such rows. Repeatable.")] = None,
    skip_missing: Annotated[bool, Option("--skip-missing", help="Leave out rows whose images are not here.")] = False,
    choices: Annotated[
        str | None, Option("--options", metavar="A|B", help="The options, where rows have none.")
    ] = None,
    item_type: Annotated[str | None, Option("--type", help="qa: choice, yes_no, open, box or text.")] = None,
    copy: Annotated[bool, Option("--copy", help="Copy large images too, instead of referring to them.")] = False,
    roi: flags.Roi = None,
    negative: Annotated[
        list[str] | None, Option(metavar="LABEL", help="study: it means no lesion. Repeatable.")
    ] = None,
    aligned: Annotated[str | None, Option(metavar="A,B", help="study: series that share coordinates, or all.")] = None,
    private: Annotated[list[str] | None, Option(metavar="NAME", help="study: a column of paths to hide.")] = None,
    strip: Annotated[bool, Option("--strip", help="study: store the volumes without their headers.")] = False,
    labels: Annotated[Path | None, Option(metavar="TABLE", help="The label table, if it is apart.")] = None,
    unregistered: Annotated[bool, Option("--unregistered", help="lumiere: the scans as acquired.")] = False,
    degrade: Annotated[str | None, Option(help="enhancement: noise:SIGMA or downsample:FACTOR.")] = None,
    seed: Annotated[int | None, Option(help="enhancement: the noise's seed.")] = None,
    data_range: Annotated[float | None, Option(help="enhancement: the range for SSIM and PSNR.")] = None,
    task: Annotated[Path | None, Option(metavar="DIR", help="automedbench: the task's folder.")] = None,
    restricted: flags.Restricted = False,
    json: flags.Json = False,
) -> None:
    """Make a benchmark from published data or from your own."""
    with working():
        options = flags.given(
            suite=suite, split=split, question=question, limit=limit, name=name, images=images, sheet=sheet
        )
        options |= flags.given(columns=flags.pairs(column, "--column"), item_type=item_type, copy_files=copy)
        options |= {"where": flags.pairs(where, "--where"), "skip_missing": skip_missing}
        options |= {"options": [choice.strip() for choice in choices.split("|")] if choices else []}
        options |= flags.given(
            roi=roi, negative=negative, private=private, strip=strip, labels=labels, unregistered=unregistered
        )
        options |= {"aligned": [name.strip() for name in aligned.split(",")] if aligned else []}
        options |= flags.given(degrade=degrade, seed=seed, data_range=data_range, task=task)
        made = overread.import_benchmark(kind, source, out=out, restricted=restricted, **options)
    if json:
        echo(made.model_dump_json(indent=2))
    else:
        say(str(made))
