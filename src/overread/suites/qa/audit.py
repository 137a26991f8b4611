"""What the audit learns from the `qa` suite."""

from collections.abc import Sequence

from overread.core.audit import Exposure, Finding, found
from overread.suites.qa.scoring import IOU_CORRECT, expected
from overread.suites.qa.types import QAItem
from overread.text import fold_label

_SMALLEST_SIDE_PX = 3


def exposure(item: QAItem) -> Exposure:
    case, reference = item.case, item.reference
    return Exposure(
        scans=[image.file for image in case.images],
        question=case.question,
        options=case.options,
        answer=expected(item) if reference.box else reference.answer,
        categorical=case.type in ("choice", "yes_no"),
    )


def audit(items: Sequence[QAItem]) -> list[Finding]:
    twice, outside, tiny, vast = [], [], [], []
    for item in items:
        name, options = item.reference.source_id, item.case.options
        if len({fold_label(option).rstrip(".") for option in options}) < len(options):
            twice.append(name)
        if item.reference.box:
            (x1, y1, x2, y2), (width, height) = item.reference.box, item.case.images[0].size
            if not (0 <= x1 < x2 <= width and 0 <= y1 < y2 <= height):
                outside.append(name)
            elif min(x2 - x1, y2 - y1) < _SMALLEST_SIDE_PX:
                tiny.append(name)
            elif (x2 - x1) * (y2 - y1) >= IOU_CORRECT * width * height:
                vast.append(name)
    check = "Check the boxes' units and corners, or leave the cases out."
    return [
        *found("repeated_options", "error", twice, "Cases offer the same option twice.", "Make the options differ."),
        *found("boxes", "error", outside, "Reference boxes are empty or leave their image.", check),
        *found("boxes", "warning", tiny, f"Reference boxes are under {_SMALLEST_SIDE_PX} pixels across.", check),
        *found("boxes", "warning", vast, "Reference boxes are so large that the whole image counts as right.", check),
    ]
