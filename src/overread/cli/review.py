from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import overread
from overread.cli import flags
from overread.cli.terminal import say, working
from overread.errors import InputError

if TYPE_CHECKING:
    from overread.compiler.review import Reviewed


def command(
    benchmark: flags.Bench,
    out: Annotated[Path | None, Option(metavar="FILE", help="The page to write.")] = None,
    sample: Annotated[int | None, Option(min=1, help="How many items the page shows. [default: 100]")] = None,
    seed: Annotated[int | None, Option(min=0, help="Chooses the sample. [default: 0]")] = None,
    verdicts: Annotated[Path | None, Option(metavar="FILE", help="Read the page's download instead.")] = None,
    json: flags.Json = False,
) -> None:
    """Write a page for checking a random sample of a qa benchmark's items, or read its verdicts as pass rates."""
    with working():
        if verdicts:
            for flag in flags.given(out=out, sample=sample, seed=seed):
                raise InputError(f"--{flag} is for writing the page", fix="The verdicts name their own sample.")
            reviewed = overread.review_results(benchmark, verdicts)
            text = dumps(reviewed.model_dump(mode="json"), indent=2) if json else "\n".join(_lines(reviewed))
        elif out:
            page = overread.review(benchmark, out=out, **flags.given(sample=sample, seed=seed))
            text = dumps({"page": str(page)}) if json else f"Review page: {page}. It holds images and answers."
        else:
            raise InputError("give --out review.html to write the page, or --verdicts FILE to read its download")
    say(text)


def _lines(reviewed: "Reviewed") -> list[str]:
    from overread.reports.wording import figure

    rows = [["", "passed", "rate", "95% interval", "unreviewed"]]
    parts = [("all tasks", reviewed.rates)] if len(reviewed.tasks) > 1 else []
    for task, rates in (*parts, *reviewed.tasks.items()):
        rows.append([task, "", "", "", ""])
        for key, rate in rates.items():
            interval = f"{figure(rate.low)} to {figure(rate.high)}" if rate.reviewed else ""
            left = f"{rate.unreviewed} ({figure(rate.unreviewed_as_failed)} if they fail)" if rate.unreviewed else "0"
            rows.append([f"  {_words(key)}", f"{rate.passed}/{rate.reviewed}", figure(rate.value), interval, left])
    widths = [max(len(row[column]) for row in rows if row[1]) for column in range(5)]
    lines = [f"{reviewed.benchmark}: a random {reviewed.sample} of {reviewed.items} items, seed {reviewed.seed}"]
    lines += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    lines.append(f"Failed items: {len(reviewed.failed)}")
    for item in reviewed.failed:
        comment = f' "{" ".join(item.comment.split())}"' if item.comment else ""
        lines.append(f"  {item.source_id} ({item.task}): {', '.join(map(_words, item.criteria))}.{comment}")
    return lines


def _words(key: str) -> str:
    return key.replace("_", " ")
