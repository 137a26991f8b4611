"""What a benchmark keeps about where each reference came from."""

from collections.abc import Sequence

from overread.core.benchmark import Benchmark
from overread.suites.qa.types import QAItem


def source_evidence(benchmark: Benchmark, items: Sequence[QAItem]) -> dict[str, list[tuple[str, str]]]:
    """By item id, labelled lines for the page."""
    return {item.case.id: [("Id", item.reference.source_id), *item.reference.subgroups.items()] for item in items}
