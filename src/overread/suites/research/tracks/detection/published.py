"""AutoMedBench's scores of boxes. It also scores the boxes of a file that it finds invalid."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from overread.metrics.boxes import Detection, overlaps
from overread.suites.research.tracks.detection.boxes import PREDICTION, DetectionTruth
from overread.suites.research.tracks.published import PublishedScore, SubmittedCohort, delivery, rating_of

# This class matches every other, and a box without a class has it.
_ANY = "abnormality"
_CORNERS = ("x1", "y1", "x2", "y2")
_GOOD, _OKAY = 0.60, 0.30
_MOST_BYTES = 16 << 20


class _Image(NamedTuple):
    predicted: Sequence[Detection]
    true: Sequence[Detection]
    valid: bool


def score_boxes(cohort: SubmittedCohort, iou: float) -> PublishedScore:
    """Without a readable file for every case, nothing is earned."""
    cases = zip(cohort.items, cohort.outputs, strict=True)
    read = (_read(given[PREDICTION], DetectionTruth.of(item)) for item, given in cases if given)
    images = [image for image in read if image]
    completion = len(images) / len(cohort.items)
    valid = completion == 1 and all(image.valid for image in images)
    labels = {box.label for image in images for box in (*image.predicted, *image.true)}
    score = fmean(_average_precision(label, images, iou) for label in labels) if labels and completion == 1 else 0.0
    basis = f"mAP {score:.4f}; A from {_GOOD}, B from {_OKAY}" if valid else f"not every {PREDICTION} is valid"
    s4, s5 = delivery(completion, valid=valid, has_results=score > 0)
    return PublishedScore(score, s4, s5, rating_of(score, _GOOD, _OKAY, valid=valid), basis)


def _read(path: Path, truth: DetectionTruth) -> _Image | None:
    """None for a file that would stop the published scorer, which then counts as missing."""
    if path.stat().st_size > _MOST_BYTES:
        return None
    try:
        content = json.loads(path.read_bytes().decode())
        boxes = content.get("boxes", [])
        predicted = [_detection(box) for box in boxes]
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
        return None
    valid = isinstance(content.get("boxes"), list) and all(_is_valid(box, truth) for box in boxes)
    references = truth.boxes if truth.as_staged is None else truth.as_staged
    true = [Detection(box.label.strip().lower(), box.box, 1.0) for box in references if not box.ignored]
    return _Image(predicted, true, valid)


def _detection(box: Mapping[str, Any]) -> Detection:
    """A corner that is no number matches nothing."""
    x1, y1, x2, y2 = (float(box[key]) if isinstance(box.get(key), int | float) else math.nan for key in _CORNERS)
    return Detection(str(box.get("class", _ANY)).strip().lower(), (x1, y1, x2, y2), float(box.get("score", 1.0)))


def _is_valid(box: Mapping[str, Any], truth: DetectionTruth) -> bool:
    label, score, (x1, y1, x2, y2) = box.get("class"), box.get("score", 1.0), _detection(box).box
    is_named = isinstance(label, str) and bool(label.strip())
    is_inside = 0 <= x1 < x2 <= truth.width and 0 <= y1 < y2 <= truth.height
    return is_named and is_inside and isinstance(score, int | float) and 0 <= score <= 1


def _average_precision(label: str, images: Sequence[_Image], iou: float) -> float:
    """The 101-point AP. Equal scores are taken one by one, in the order of the cases and of their files."""

    def of_class(boxes: Sequence[Detection]) -> list[Detection]:
        return [box for box in boxes if box.label == label or _ANY in (label, box.label)]

    outcomes: list[tuple[float, bool]] = []
    wanted = 0
    for image in images:
        predicted, true = (
            sorted(of_class(image.predicted), key=lambda box: box.score, reverse=True),
            of_class(image.true),
        )
        outcomes += zip((box.score for box in predicted), _hits(predicted, true, iou), strict=True)
        wanted += len(true)
    if not wanted:
        return 0.0
    hits = np.cumsum([hit for _, hit in sorted(outcomes, key=lambda outcome: outcome[0], reverse=True)])
    precision = np.append(hits / np.arange(1, len(hits) + 1), 0.0)
    best_from = np.maximum.accumulate(precision[::-1])[::-1]
    return float(best_from[np.searchsorted(hits / wanted, np.arange(101) / 100)].mean())


def _hits(predicted: Sequence[Detection], true: Sequence[Detection], iou: float) -> list[bool]:
    """In turn, each box takes the free reference that it overlaps most."""
    hits = [False] * len(predicted)
    if predicted and true:
        with np.errstate(all="ignore"):
            shared = np.nan_to_num(overlaps([box.box for box in predicted], [box.box for box in true]))
        for row in np.flatnonzero((shared >= iou).any(axis=1)):
            if shared[row, best := shared[row].argmax()] >= iou:
                hits[row], shared[:, best] = True, 0.0
    return hits
