from json import dumps
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import overread
from overread.cli import flags
from overread.cli.terminal import say, working
from overread.errors import InputError


def command(
    source: Annotated[Path, Argument(metavar="RUN|BENCH", help="A run's folder, or a qa benchmark's.")],
    out: Annotated[
        Path, Option(metavar="DIR|FILE", help="RUN: gets a folder for each case and repeat. BENCH: the file to write.")
    ],
    case: Annotated[str | None, Option(metavar="ID", help="RUN: only this case, by its source or public id.")] = None,
    benchmark: flags.MovedBench = None,
    format: Annotated[
        str | None, Option(help="BENCH: parquet (Hugging Face) or vlmevalkit (TSV). [default: by the file's suffix]")
    ] = None,
    image_size: Annotated[int | None, Option(help="BENCH: an image's longest side. [default: 2048]")] = None,
    json: flags.Json = False,
) -> None:
    """Write a run's evidence for 3D Slicer or QuPath, or a qa benchmark's items for Hugging Face or VLMEvalKit."""
    with working():
        from overread.core.benchmark import MANIFEST

        if flags.given(format=format, image_size=image_size) or (source.expanduser() / MANIFEST).is_file():
            for flag in flags.given(case=case, benchmark=benchmark):
                raise InputError(f"--{flag} applies to a run's evidence, not to a benchmark's items")
            done = overread.export_items(source, out=out, format=format, image_size=image_size)
            data = done.model_dump(mode="json")
            text = f"{_count(done.items, 'item')} in {out}. The file holds the images and the answers."
        else:
            folders = overread.export(source, out=out, case=case, benchmark=benchmark)
            data = {"folders": list(map(str, folders))}
            text = f"{_count(len(folders), 'folder')} in {out}. Start with a folder's README.txt."
    say(dumps(data) if json else text)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
