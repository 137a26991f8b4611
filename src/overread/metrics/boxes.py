"""Boxes in 2D images: conversion between conventions, overlap, matching, average precision and FROC.

The origin is the top left corner of the top left pixel, x runs right and y runs down. Maxima are exclusive, so a whole
image is `(0, 0, width, height)`. Curves have one point for each distinct score: detections with equal scores are
accepted together, so their order cannot matter.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from overread.errors import InputError

Box = tuple[float, float, float, float]
BoxConvention = Literal["pixels", "resized", "unit", "thousand"]
BoxOrder = Literal["xyxy", "yxyx"]


def to_original_pixels(
    numbers: Sequence[float],
    *,
    convention: BoxConvention,
    order: BoxOrder,
    original: tuple[int, int],
    shown: tuple[int, int],
) -> Box:
    """A model's four numbers as xyxy in original pixels. Sizes are (width, height).

    The box is neither clipped nor repaired: one written in another convention should score badly.
    """
    return _rescale(_reorder(numbers, order), _extent(convention, original, shown), original)


def from_original_pixels(
    numbers: Sequence[float],
    *,
    convention: BoxConvention,
    order: BoxOrder,
    original: tuple[int, int],
    shown: tuple[int, int],
) -> Box:
    """An xyxy box in original pixels as the four numbers that a model would write, unrounded."""
    return _reorder(_rescale(numbers, original, _extent(convention, original, shown)), order)


def box_iou(a: Sequence[float], b: Sequence[float]) -> float:
    """Intersection over union of two xyxy boxes; 0 if either is inverted, empty or not finite."""
    if not all(math.isfinite(number) for number in (*a, *b)):
        return 0.0
    width = min(a[2], b[2]) - max(a[0], b[0])
    height = min(a[3], b[3]) - max(a[1], b[1])
    if width <= 0 or height <= 0:
        return 0.0
    shared = width * height
    union = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared
    return float(shared / union) if 0 < union < math.inf else 0.0


def _extent(convention: BoxConvention, original: tuple[int, int], shown: tuple[int, int]) -> tuple[int, int]:
    """The coordinates that a convention gives to the image's far corner."""
    extents = {"pixels": original, "resized": shown, "unit": (1, 1), "thousand": (1000, 1000)}
    if convention not in extents:
        raise InputError(f"{convention!r} is not a box convention", fix=f"Use one of {', '.join(extents)}.")
    if min(*original, *shown) <= 0:
        raise InputError(f"Image sizes must be positive, but are {original} (original) and {shown} (shown)")
    return extents[convention]


def _reorder(numbers: Sequence[float], order: BoxOrder) -> Box:
    if order not in get_args(BoxOrder):
        raise InputError(f"{order!r} is not an axis order", fix="Use xyxy or yxyx.")
    first, second, third, fourth = numbers
    return (first, second, third, fourth) if order == "xyxy" else (second, first, fourth, third)


def _rescale(box: Sequence[float], source: tuple[int, int], target: tuple[int, int]) -> Box:
    def along(axis: int, number: float) -> float:
        return float(number if source[axis] == target[axis] else number * target[axis] / source[axis])

    return along(0, box[0]), along(1, box[1]), along(0, box[2]), along(1, box[3])


Counts = NDArray[np.float64]
Outcome = Literal["hit", "false", "ignored"]
Ignored = Literal["difficult", "crowd"]

# These are built as pycocotools builds them, since rounding decides whether a recall of 0.35 reaches the point 0.35.
_RECALLS = np.linspace(0.0, 1.0, 101)
_FALSE_PER_IMAGE = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0)


class Detection(NamedTuple):
    """A predicted box, with its class and its confidence."""

    label: str
    box: Box
    score: float


@dataclass(frozen=True)
class TargetBox:
    """A reference box. An ignored one need not be found, and detections on it count neither way."""

    label: str
    box: Box
    ignored: Ignored | None = None


def overlaps(boxes: ArrayLike, others: ArrayLike, *, crowd: ArrayLike = False) -> Counts:
    """IoU as [boxes, others]. Where the other is a `crowd`, it is the share of the box that lies inside it."""
    a = np.asarray(boxes, dtype=np.float64).reshape(-1, 1, 4)
    b = np.asarray(others, dtype=np.float64).reshape(1, -1, 4)
    width, height = (np.minimum(a[..., n + 2], b[..., n + 2]) - np.maximum(a[..., n], b[..., n]) for n in (0, 1))
    shared = np.maximum(width, 0) * np.maximum(height, 0)
    own, other = ((box[..., 2] - box[..., 0]) * (box[..., 3] - box[..., 1]) for box in (a, b))
    whole = np.where(crowd, own, own + other - shared)
    ratios: Counts = np.divide(shared, whole, out=np.zeros_like(shared), where=whole > 0)
    return ratios


def match(detections: Sequence[Detection], targets: Sequence[TargetBox], iou: float) -> list[Outcome]:
    """The outcome of each detection in one image.

    By descending score, each takes the free target of its class that it overlaps most, if by at least `iou`.
    Equal scores go by their best overlap, then by their coordinates, and never by their place in the list.
    """
    if not detections or not targets:
        return ["false"] * len(detections)
    labels, boxes, scores = zip(*detections, strict=True)
    crowd = [target.ignored == "crowd" for target in targets]
    overlap = overlaps(np.fromiter(chain(*boxes), np.float64), [target.box for target in targets], crowd=crowd)
    candidates: dict[int, list[tuple[float, int]]] = defaultdict(list)
    outcomes: list[Outcome] = ["false"] * len(detections)
    rows, columns = np.nonzero(overlap >= iou)
    for row, column, share in zip(rows.tolist(), columns.tolist(), overlap[rows, columns].tolist(), strict=True):
        if labels[row] != targets[column].label:
            continue
        if targets[column].ignored:
            outcomes[row] = "ignored"
        else:
            candidates[row].append((share, column))
    taken = set()
    for row in sorted(candidates, key=lambda n: (-scores[n], -max(candidates[n])[0], boxes[n])):
        if free := [candidate for candidate in candidates[row] if candidate[1] not in taken]:
            # Of equal overlaps pycocotools takes the last.
            taken.add(max(free)[1])
            outcomes[row] = "hit"
    return outcomes


def average_precision(hits: Counts, false: Counts, targets: float) -> float:
    """COCO's 101-point AP, from the running counts of hits and false detections as the score falls."""
    if not targets:
        return float("nan")
    precision = np.divide(hits, hits + false, out=np.zeros(len(hits)), where=hits > 0)
    envelope = np.append(np.maximum.accumulate(precision[::-1])[::-1], 0.0)
    return float(envelope[np.searchsorted(hits / targets, _RECALLS)].mean())


def froc_score(hits: Counts, false: Counts, targets: float, images: float) -> float:
    """Mean of the best sensitivity within each of `_FALSE_PER_IMAGE`, from the same running counts."""
    if not targets:
        return float("nan")
    within = np.searchsorted(false, np.multiply(_FALSE_PER_IMAGE, images), side="right")
    return float(np.append(0.0, hits)[within].mean() / targets)
