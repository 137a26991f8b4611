"""`audit`."""

import os
from collections.abc import Sequence

from overread.api.common import PathLike, as_path
from overread.reports.audit import BenchmarkAudit, audit_benchmark


def audit(benchmark: PathLike, *, against: PathLike | Sequence[PathLike] = ()) -> BenchmarkAudit:
    """Look for what would make a benchmark's scores wrong or misleading. It needs no model and changes nothing.

    `against` is training data to search for the same images and patients: benchmarks, or folders of images.
    """
    others = [against] if isinstance(against, str | os.PathLike) else against
    return audit_benchmark(as_path(benchmark), [as_path(other) for other in others])
