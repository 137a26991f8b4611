"""Auditing a benchmark, and comparing and reporting runs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from overread.api.arguments import PathLike, as_path, as_paths, optional_path
from overread.core.alterations import Setting
from overread.core.disk import write_atomically
from overread.errors import InputError
from overread.reports.audit import BenchmarkAudit, audit_benchmark
from overread.reports.challenge import CHALLENGE
from overread.reports.comparison import RunComparison, compare_runs, run_labels
from overread.reports.leaderboard import export_leaderboard
from overread.reports.page import is_report, report_page
from overread.reports.stored import StoredRun, case_records, summary_records
from overread.runner.folder import RECORD, REPORT


def audit(benchmark: PathLike, *, against: PathLike | Sequence[PathLike] = ()) -> BenchmarkAudit:
    """Look for what would make a benchmark's scores wrong or misleading. It needs no model and changes nothing.

    Args:
        benchmark: The benchmark's folder.
        against: Training data to search for the same images and patients: benchmarks, or folders of images.

    Example:
        >>> [finding.message for finding in overread.audit("test-bench", against="train-bench").findings]
    """
    return audit_benchmark(as_path(benchmark), as_paths(against))


Runs = Sequence[PathLike] | PathLike


def compare(
    runs: Sequence[PathLike], *, benchmark: PathLike | None = None, margin: float | Mapping[str, float] | None = None
) -> RunComparison:
    """Test the differences between runs of one benchmark, paired by case and clustered by patient.

    Args:
        runs: Two or more runs' folders. Only the cases that all of them scored are compared.
        benchmark: The benchmark's folder, if it has moved since the run.
        margin: Where people are among the runs: how much worse than their panel a model may be and still be called
            non-inferior. A number holds for all scores from 0 to 1, and is 0.05 unless given. A mapping gives
            margins by metric, each in its own unit, with "default" for the other scores from 0 to 1.

    Example:
        >>> overread.compare(["run-a", "run-b"])
    """
    stored = _opened(runs, benchmark)
    if len(stored) < 2:
        raise InputError("a comparison needs at least two runs", fix="For a floor, make one with `--agent blind`.")
    return compare_runs(stored, margin)


def cases(runs: Runs, *, benchmark: PathLike | None = None) -> list[dict[str, Any]]:
    """A dictionary for each run, case and repeat, with its metrics, subgroups and usage.

    Args:
        runs: The runs' folders.
        benchmark: The benchmark's folder, if it has moved since the run.

    Example:
        >>> pandas.DataFrame(overread.cases(["run-a", "run-b"]))
    """
    stored = _opened(runs, benchmark)
    return [
        record for run, label in zip(stored, run_labels(stored), strict=True) for record in case_records(run, label)
    ]


def summary(runs: Runs, *, benchmark: PathLike | None = None) -> list[dict[str, Any]]:
    """A dictionary for each run, task and metric, with its value, interval, floor and ceiling.

    Args:
        runs: The runs' folders.
        benchmark: The benchmark's folder, if it has moved since the run.

    Example:
        >>> pandas.DataFrame(overread.summary(["run-a", "run-b"]))
    """
    stored = _opened(runs, benchmark)
    return [
        record for run, label in zip(stored, run_labels(stored), strict=True) for record in summary_records(run, label)
    ]


def _run_folders(runs: Runs) -> list[Path]:
    """A challenge's folder stands for its runs. Its own two files, which `DIR/*` also names, are passed over."""
    folders = []
    for path in as_paths(runs):
        if (path / CHALLENGE).is_file():
            folders += [path / setting for setting in get_args(Setting) if (path / setting / RECORD).is_file()]
        elif not (path.name in (CHALLENGE, REPORT) and path.with_name(CHALLENGE).is_file()):
            folders.append(path)
    return folders


def _opened(runs: Runs, benchmark: PathLike | None) -> list[StoredRun]:
    paths = _run_folders(runs)
    resolved = [path.resolve() for path in paths]
    for position, path in enumerate(paths):
        if resolved[position] in resolved[:position]:
            raise InputError("is given twice", file=path, fix="Name each run once.")
    return [StoredRun.open(path, optional_path(benchmark)) for path in paths]


def report(
    runs: Sequence[PathLike] | PathLike,
    *,
    out: PathLike,
    benchmark: PathLike | None = None,
    by: Sequence[str] | str = (),
    images: bool = True,
    export: PathLike | None = None,
) -> Path:
    """Write one self-contained page with a leaderboard of these runs and their cases, and return its path.

    Args:
        runs: The runs' folders.
        out: The page to write.
        benchmark: The benchmark's folder, if it has moved since the run.
        by: Columns of the source to split scores by.
        images: Whether the page holds the cases' images.
        export: A folder that also gets the leaderboard's tables (CSV, Markdown, LaTeX) and figures (SVG).

    Example:
        >>> overread.report(["run-a", "run-b"], out="report.html", by="scanner")
    """
    target = as_path(out)
    if target.exists() and not is_report(target):
        raise InputError(
            "exists and is not an Overread report", file=target, fix="Choose a new file, such as report.html."
        )
    paths = _run_folders(runs)
    if not paths:
        raise InputError("a report needs at least one run")
    stored = [StoredRun.open(path, optional_path(benchmark)) for path in paths]
    columns = [by] if isinstance(by, str) else by
    if export is not None:
        export_leaderboard(stored, as_path(export), by=columns)
    write_atomically(target, report_page(stored, by=columns, images=images))
    return target
