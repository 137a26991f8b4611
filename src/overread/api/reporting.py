"""`report`."""

from collections.abc import Sequence
from pathlib import Path

from overread.api.common import PathLike, as_path
from overread.core.disk import write_atomically
from overread.errors import InputError
from overread.reports.leaderboard import export_leaderboard
from overread.reports.page import is_report, report_page
from overread.reports.stored import StoredRun


def report(
    runs: Sequence[PathLike] | PathLike,
    *,
    out: PathLike,
    benchmark: PathLike | None = None,
    by: Sequence[str] | str = (),
    images: bool = True,
    export: PathLike | None = None,
) -> Path:
    """Write one self-contained page for the stored results of these runs.

    `benchmark` is needed only if the benchmark's folder has moved. `by` names columns of the source to split
    scores by. `export` is a folder for the leaderboard's tables (CSV, Markdown, LaTeX) and figures (SVG).
    """
    target = as_path(out)
    if target.exists() and not is_report(target):
        raise InputError(
            "exists and is not an Overread report", file=target, fix="Choose a new file, such as report.html."
        )
    paths = runs if isinstance(runs, Sequence) and not isinstance(runs, str) else [runs]
    if not paths:
        raise InputError("a report needs at least one run")
    moved = as_path(benchmark) if benchmark else None
    stored = [StoredRun.open(as_path(path), moved) for path in paths]
    columns = [by] if isinstance(by, str) else by
    if export is not None:
        export_leaderboard(stored, as_path(export), by=columns)
    write_atomically(target, report_page(stored, by=columns, images=images))
    return target
