"""The review page: one file that opens from disk, with no network."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from overread.compiler.review.evidence import source_evidence
from overread.compiler.review.sample import CRITERIA, Sample, row_name
from overread.core.benchmark import Benchmark
from overread.core.pages import is_page, render_page
from overread.errors import InputError
from overread.imaging.pictures import fit, read_picture
from overread.suites.qa.options import QAOptions
from overread.suites.qa.scoring import expected
from overread.suites.qa.types import LETTERS, QAItem

_GENERATOR = "Overread review"


def is_review_page(path: Path) -> bool:
    """Such a page holds no verdicts, so it may be replaced."""
    return is_page(path, _GENERATOR)


def review_page(benchmark: Benchmark, sample: Sample, items: Sequence[QAItem]) -> str:
    drawn = sample.draw(items)
    evidence = source_evidence(benchmark, drawn)
    names = dict.fromkeys(image.file for item in drawn for image in item.case.images)
    return render_page(
        __package__,
        _GENERATOR,
        scripts=("page.js",),
        manifest=benchmark.manifest,
        sample=sample,
        criteria=CRITERIA,
        data={
            "benchmark": sample.benchmark,
            "stamp": sample.stamp,
            "criteria": list(CRITERIA),
            "images": {name: _picture(benchmark, name) for name in names},
            "items": [_view(item, evidence[item.case.id]) for item in drawn],
        },
    )


def _view(item: QAItem, evidence: Sequence[tuple[str, str]]) -> dict[str, Any]:
    case, reference = item.case, item.reference
    return {
        "name": row_name(item),
        "task": reference.task,
        "question": case.question,
        "options": [f"{letter}. {option}" for letter, option in zip(LETTERS, case.options, strict=False)],
        "reference": expected(item),
        "box": reference.box,
        "images": [image.model_dump() for image in case.images],
        "evidence": evidence,
    }


def _picture(benchmark: Benchmark, name: str) -> dict[str, str]:
    """A broken image stays in the sample, where the reviewer can fail its item."""
    try:
        image = fit(read_picture(benchmark.files.path(name)).image, QAOptions().image_size)
    except InputError as error:
        return {"problem": f"This image {error.cause}."}
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=90, subsampling=0)
    return {"url": f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"}
