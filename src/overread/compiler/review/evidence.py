"""What a benchmark keeps about where each reference came from."""

from collections.abc import Iterator, Sequence

from overread.compiler.building.report import EVIDENCE, ItemEvidence
from overread.core.benchmark import Benchmark
from overread.core.records import load_lines
from overread.suites.qa.types import QAItem


def source_evidence(benchmark: Benchmark, items: Sequence[QAItem]) -> dict[str, list[tuple[str, str]]]:
    """By item id, labelled lines for the page. Only a compiled benchmark has the cells that were read."""
    path = benchmark.root / EVIDENCE
    kept = {entry.id: entry for entry in load_lines(ItemEvidence, path)} if path.is_file() else {}
    return {item.case.id: list(_lines(item, kept.get(item.case.id))) for item in items}


def _lines(item: QAItem, evidence: ItemEvidence | None) -> Iterator[tuple[str, str]]:
    if evidence:
        for reading in evidence.readings:
            place = ", ".join(filter(None, (reading.file, reading.sheet, reading.row)))
            yield reading.column or reading.field, f"{reading.cell}  ({place})"
        yield "Image", evidence.image
    yield "Id", item.reference.source_id
    yield from item.reference.subgroups.items()
