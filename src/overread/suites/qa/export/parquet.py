"""Parquet that Hugging Face `datasets` loads with its images decoded."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

from overread.core.benchmark import Benchmark
from overread.core.files import Files
from overread.suites.qa.export.pixels import exported_box, pngs
from overread.suites.qa.options import QAOptions
from overread.suites.qa.scene import brief_text
from overread.suites.qa.types import LETTERS, QAItem

# A row group is held in memory whole, both here and by readers. `datasets` writes images 100 rows at a time too.
_GROUP_ROWS, _GROUP_BYTES = 100, 32 << 20


def write_parquet(file: BinaryIO, benchmark: Benchmark, items: Sequence[QAItem], options: QAOptions) -> list[QAItem]:
    """Write every item, and return them."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    single = all(len(item.case.images) == 1 for item in items)
    picture, feature = pa.struct([("bytes", pa.binary()), ("path", pa.string())]), {"_type": "Image"}
    manifest = benchmark.manifest
    origin = {"benchmark": manifest.name, "hash": manifest.digest, "licence": manifest.licence}
    schema = pa.schema(
        [
            ("id", pa.string()),
            ("image", picture) if single else ("images", pa.list_(picture)),
            *((name, pa.string()) for name in ("task", "type", "question")),
            ("options", pa.list_(pa.string())),
            *((name, pa.string()) for name in ("prompt", "answer", "letter")),
            ("box", pa.list_(pa.float64())),
            ("group", pa.int64()),
        ],
        metadata={
            # `datasets` infers the features that are not named here.
            "huggingface": json.dumps({"info": {"features": {"image": feature} if single else {"images": [feature]}}}),
            "overread": json.dumps(origin | manifest.provenance.model_dump(include={"credit", "synthetic"})),
        },
    )
    with pq.ParquetWriter(file, schema) as writer:
        for rows in _row_groups(items, benchmark.files, options):
            writer.write_table(pa.Table.from_pylist(rows, schema))
    return list(items)


def _row_groups(items: Sequence[QAItem], files: Files, options: QAOptions) -> Iterator[list[dict[str, Any]]]:
    """Rows hold both `image` and `images`, of which the schema takes one."""
    groups: dict[str, int] = {}
    rows: list[dict[str, Any]] = []
    size = 0
    for item in items:
        case, reference, encoded = item.case, item.reference, pngs(item.case, files, options)
        images = [{"bytes": png, "path": None} for png in encoded]
        rows.append(
            {
                "id": case.id,
                "image": next(iter(images), None),
                "images": images,
                "task": reference.task,
                "type": case.type,
                "question": case.question,
                "options": list(case.options),
                "prompt": brief_text(case, options),
                "answer": None if case.type == "box" else reference.answer,
                "letter": LETTERS[case.options.index(reference.answer)] if case.type == "choice" else None,
                "box": exported_box(item, options),
                # A number, since the group's name can be a patient's id.
                "group": groups.setdefault(reference.group, len(groups)),
            }
        )
        size += sum(map(len, encoded))
        if len(rows) == _GROUP_ROWS or size >= _GROUP_BYTES:
            yield rows
            rows, size = [], 0
    if rows:
        yield rows
