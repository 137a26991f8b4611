"""Printing a run's results."""

from pathlib import Path
from typing import TYPE_CHECKING

import typer

from overread.cli.terminal import say

if TYPE_CHECKING:
    from overread import Results


def print_rows(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        say(("  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))).rstrip())


def print_table(results: "Results") -> None:
    from overread.reports import wording

    labels = wording.labels(results)
    say(f"{results.agent} on {results.benchmark}" + (f" ({', '.join(labels)})" if labels else ""))
    rows = [["metric", "score", "95% interval", "blind floor", "oracle", "n", ""]]
    for key, estimate in results.metrics.items():
        floor, ceiling = (
            wording.figure(values.get(key)) for values in (results.controls.blind, results.controls.oracle)
        )
        value, interval = wording.value_text(estimate), wording.interval_text(estimate)
        rows.append([key, value, interval, floor, ceiling, str(estimate.n), wording.incomplete_text(estimate)])
    if results.metrics:
        print_rows(rows)
    for heading, text in wording.tallies(results).items():
        say(f"{heading}: {text}")
    for note in results.notes:
        say(note)


def print_results(results: "Results", run: Path, *, as_json: bool) -> None:
    """Print, and exit with 1 if any case is unscored."""
    if as_json:
        typer.echo(results.model_dump_json(indent=2))
    else:
        print_table(results)
        if (run / "report.html").exists():
            say(f"Report: {run / 'report.html'}")
    if not results.complete:
        say(
            "Some cases are unscored. Repeat `run` or `serve` to play them, or `rescore` to ask the judge again.",
            err=True,
        )
        raise typer.Exit(1)
