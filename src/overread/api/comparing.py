"""`compare`, and results as records for a data frame."""

import os
from collections.abc import Sequence
from typing import Any

from overread.api.common import PathLike, as_path
from overread.errors import InputError
from overread.reports.comparison import compare_runs, run_labels
from overread.reports.comparison.pairs import RunComparison
from overread.reports.stored import StoredRun, case_records, summary_records

Runs = Sequence[PathLike] | PathLike


def compare(runs: Sequence[PathLike], *, benchmark: PathLike | None = None) -> RunComparison:
    """Paired differences between runs of one benchmark, clustered by patient, on the cases that all scored.

    `benchmark` is needed only if the benchmark's folder has moved.
    """
    stored = _opened(runs, benchmark)
    if len(stored) < 2:
        raise InputError("a comparison needs at least two runs", fix="For a floor, make one with `--agent blind`.")
    return compare_runs(stored)


def cases(runs: Runs, *, benchmark: PathLike | None = None) -> list[dict[str, Any]]:
    """A record per run, case and repeat, with metrics, subgroups and usage: `pandas.DataFrame(cases(runs))`."""
    stored = _opened(runs, benchmark)
    return [
        record for run, label in zip(stored, run_labels(stored), strict=True) for record in case_records(run, label)
    ]


def summary(runs: Runs, *, benchmark: PathLike | None = None) -> list[dict[str, Any]]:
    """A record per run, task and metric, with its interval, floor and ceiling: `pandas.DataFrame(summary(runs))`."""
    stored = _opened(runs, benchmark)
    return [
        record for run, label in zip(stored, run_labels(stored), strict=True) for record in summary_records(run, label)
    ]


def _opened(runs: Runs, benchmark: PathLike | None) -> list[StoredRun]:
    paths = [as_path(runs)] if isinstance(runs, str | os.PathLike) else [as_path(path) for path in runs]
    resolved = [path.resolve() for path in paths]
    for position, path in enumerate(paths):
        if resolved[position] in resolved[:position]:
            raise InputError("is given twice", file=path, fix="Name each run once.")
    return [StoredRun.open(path, as_path(benchmark) if benchmark else None) for path in paths]
