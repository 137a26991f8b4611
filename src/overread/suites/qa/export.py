"""A `qa` benchmark's items, answers included, in the layouts of other tools. Images are written as they are read."""

import base64
import csv
import io
import json
import logging
import re
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

from overread.core.benchmark import Benchmark
from overread.core.files import Files
from overread.suites.qa.options import QAOptions
from overread.suites.qa.scene import box_as_written, brief_text, shown_image
from overread.suites.qa.types import LETTERS, QACase, QAItem

log = logging.getLogger(__name__)
# A row group is held in memory whole, both here and by readers. `datasets` writes images 100 rows at a time too.
_GROUP_ROWS, _GROUP_BYTES = 100, 32 << 20
# pandas reads these as empty cells, and VLMEvalKit would then drop the option. A trailing space keeps them.
_READ_AS_MISSING = frozenset(
    ("None", "NA", "N/A", "n/a", "NULL", "null", "NaN", "nan", "-NaN", "-nan", "<NA>", "#NA", "#N/A", "#N/A N/A")
)
# A spreadsheet would run a cell that starts so as a formula, unless it is a plain number.
_FORMULA = re.compile(r"(?![+-]\d*\.?\d*\Z)[=+\-@\t\r]")


def _pngs(case: QACase, files: Files, options: QAOptions) -> list[bytes]:
    """A case's images as a model is sent them, with none of the source files' metadata."""
    encoded = []
    for image in case.images:
        buffer = io.BytesIO()
        shown_image(image.file, image, files, options).save(buffer, "PNG")
        encoded.append(buffer.getvalue())
    return encoded


def _exported_box(item: QAItem, options: QAOptions) -> list[float] | None:
    box = item.reference.box
    return [round(float(number), 3) for number in box_as_written(box, item.case.images[0], options)] if box else None


def write_parquet(file: BinaryIO, benchmark: Benchmark, items: Sequence[QAItem], options: QAOptions) -> list[QAItem]:
    """Write every item as Parquet that Hugging Face `datasets` loads with its images decoded, and return the items."""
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
        case, reference, encoded = item.case, item.reference, _pngs(item.case, files, options)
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
                "box": _exported_box(item, options),
                # Groups are numbered, since a group's name can be a patient's id.
                "group": groups.setdefault(reference.group, len(groups)),
            }
        )
        size += sum(map(len, encoded))
        if len(rows) == _GROUP_ROWS or size >= _GROUP_BYTES:
            yield rows
            rows, size = [], 0
    if rows:
        yield rows


def write_vlmevalkit(file: BinaryIO, benchmark: Benchmark, items: Sequence[QAItem], options: QAOptions) -> list[QAItem]:
    """Write the TSV of a custom VLMEvalKit data set, and return the items that it holds.

    VLMEvalKit scores each row of a file with columns A and B as a letter, and has no scorer for any other file. So only
    the choice and yes/no items are written, unless there are none.
    """
    chosen = [item for item in items if _choices(item.case)] or list(items)
    letters = LETTERS[: max((len(_choices(item.case)) for item in chosen), default=0)]
    if not letters:
        log.warning("VLMEvalKit can run these items but not score them: none is a choice or a yes/no question.")
    elif len(chosen) < len(items):
        log.warning(
            "VLMEvalKit would score every open, text or box item as a wrong letter, so those are left out (%d). "
            "--format parquet keeps them.",
            len(items) - len(chosen),
        )
    file.write(_tsv_line(["index", "image", "question", *letters, "answer", "category", "id"]))
    for index, item in enumerate(chosen):
        case, answer, choices = item.case, item.reference.answer, _choices(item.case)
        images = [base64.b64encode(png).decode() for png in _pngs(case, benchmark.files, options)]
        if choices:
            asked = [case.question, *choices, *[""] * (len(letters) - len(choices)), letters[choices.index(answer)]]
        else:
            asked = [brief_text(case, options), str(_exported_box(item, options) or answer)]
        image = images[0] if len(images) == 1 else json.dumps(images)
        file.write(_tsv_line([str(index), image, *asked, item.reference.task, case.id]))
    return chosen


def _choices(case: QACase) -> tuple[str, ...]:
    return ("yes", "no") if case.type == "yes_no" else case.options if case.type == "choice" else ()


def _tsv_line(cells: Sequence[str]) -> bytes:
    """Formulas are disarmed with a leading space. The apostrophe that `csv_text` uses would be shown to the model."""
    texts = (f"{cell} " if cell in _READ_AS_MISSING else cell for cell in cells)
    line = io.StringIO()
    csv.writer(line, dialect="excel-tab").writerow(f" {text}" if _FORMULA.match(text) else text for text in texts)
    return line.getvalue().encode()
