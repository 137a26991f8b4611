"""The TSV of a custom VLMEvalKit data set.

VLMEvalKit takes a file with columns A and B for multiple choice and scores each of its rows as a letter. On any other
file it runs the model but has no scorer.
"""

import base64
import csv
import io
import json
import logging
import re
from collections.abc import Sequence
from typing import BinaryIO

from overread.core.benchmark import Benchmark
from overread.suites.qa.export.pixels import exported_box, pngs
from overread.suites.qa.options import QAOptions
from overread.suites.qa.scene import brief_text
from overread.suites.qa.types import LETTERS, QACase, QAItem

log = logging.getLogger(__name__)

# pandas reads these as empty cells, and VLMEvalKit would then drop the option. A trailing space keeps them.
_READ_AS_MISSING = frozenset(
    ("None", "NA", "N/A", "n/a", "NULL", "null", "NaN", "nan", "-NaN", "-nan", "<NA>", "#NA", "#N/A", "#N/A N/A")
)
# A spreadsheet would run these, unless they are plain numbers.
_FORMULA = re.compile(r"(?![+-]\d*\.?\d*\Z)[=+\-@\t\r]")


def write_vlmevalkit(file: BinaryIO, benchmark: Benchmark, items: Sequence[QAItem], options: QAOptions) -> list[QAItem]:
    """Write the choice and yes/no items, or all items if there are none of those, and return what was written."""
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
    file.write(_line(["index", "image", "question", *letters, "answer", "category", "id"]))
    for index, item in enumerate(chosen):
        case, answer, choices = item.case, item.reference.answer, _choices(item.case)
        images = [base64.b64encode(png).decode() for png in pngs(case, benchmark.files, options)]
        if choices:
            asked = [case.question, *choices, *[""] * (len(letters) - len(choices)), letters[choices.index(answer)]]
        else:
            asked = [brief_text(case, options), str(exported_box(item, options) or answer)]
        image = images[0] if len(images) == 1 else json.dumps(images)
        file.write(_line([str(index), image, *asked, item.reference.task, case.id]))
    return chosen


def _choices(case: QACase) -> tuple[str, ...]:
    return ("yes", "no") if case.type == "yes_no" else case.options if case.type == "choice" else ()


def _line(cells: Sequence[str]) -> bytes:
    """Not `csv_text`, whose guard against formulas would show the model an apostrophe. This one is a space."""
    texts = (f"{cell} " if cell in _READ_AS_MISSING else cell for cell in cells)
    line = io.StringIO()
    csv.writer(line, dialect="excel-tab").writerow(f" {text}" if _FORMULA.match(text) else text for text in texts)
    return line.getvalue().encode()
