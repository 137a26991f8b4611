"""`review` and `review_results`."""

from pathlib import Path

from overread.api.common import PathLike, as_path
from overread.compiler.review import Reviewed, Sample, is_review_page, pass_rates, read_verdicts, review_page
from overread.core.benchmark import Benchmark
from overread.core.disk import write_atomically
from overread.core.records import checked
from overread.errors import InputError
from overread.suites.qa.types import qa_items


def review(benchmark: PathLike, *, out: PathLike, sample: int = 100, seed: int = 0) -> Path:
    """Write one self-contained page on which a person checks a simple random sample of a `qa` benchmark's items."""
    opened, target = Benchmark(as_path(benchmark)), as_path(out)
    items = qa_items(opened, "reviewed")
    if target.exists() and not is_review_page(target):
        raise InputError("exists and is not a review page", file=target, fix="Choose a new file, such as review.html.")
    drawn = checked(Sample, {"benchmark": opened.manifest.digest[:16], "seed": seed, "size": min(sample, len(items))})
    write_atomically(target, review_page(opened, drawn, items))
    return target


def review_results(benchmark: PathLike, verdicts: PathLike) -> Reviewed:
    """The pass rates and failed items in the verdicts that were downloaded from this benchmark's review page."""
    opened = Benchmark(as_path(benchmark))
    sample, read = read_verdicts(as_path(verdicts), opened.manifest.digest, qa_items(opened, "reviewed"))
    return pass_rates(opened.manifest, sample, read)
