"""The best fixed boxes: where each class most often lies, whatever the image shows."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from overread.metrics.detection import Counts, Detection, overlaps
from overread.suites.research.tracks.detection.records import MAX_BOXES, Truth

_CANDIDATES = 500
_PER_CLASS = 100


def usual_boxes(truths: Sequence[Truth], iou: float) -> list[Detection]:
    """Boxes in fractions of the image, each scored by the share of images in which it adds a hit."""
    rows = defaultdict(list)
    for image, truth in enumerate(truths):
        for found in truth.required:
            rows[found.label].append((image, *np.divide(found.box, (truth.width, truth.height) * 2)))
    chosen = [
        Detection(label, (x1, y1, x2, y2), hits / len(truths))
        for label in sorted(rows)
        for (x1, y1, x2, y2), hits in _cover(np.array(rows[label]), iou)
    ]
    return sorted(chosen, key=lambda found: -found.score)[:MAX_BOXES]


def placed(boxes: Sequence[Detection], truth: Truth) -> list[Detection]:
    width, height = truth.width, truth.height
    return [
        Detection(f.label, (f.box[0] * width, f.box[1] * height, f.box[2] * width, f.box[3] * height), f.score)
        for f in boxes
    ]


def _cover(rows: Counts, iou: float) -> list[tuple[list[float], int]]:
    """Greedily, the boxes that hit a reference not yet taken in the most images."""
    images, boxes = rows[:, 0], rows[:, 1:]
    candidates = np.vstack([np.median(boxes, axis=0), boxes[:: -(-len(boxes) // _CANDIDATES)]])
    near = [np.flatnonzero(overlaps(candidate, boxes)[0] >= iou) for candidate in candidates]
    free = np.ones(len(boxes), dtype=bool)
    chosen: list[tuple[list[float], int]] = []
    # A gain can only fall, so only the leader's needs to be up to date.
    gains = np.array([len(reached) for reached in near])
    while len(chosen) < _PER_CLASS and gains.any():
        best = int(gains.argmax())
        reached = near[best][free[near[best]]]
        if (gain := len(set(images[reached].tolist()))) < gains[best]:
            gains[best] = gain
            continue
        free[reached[np.unique(images[reached], return_index=True)[1]]] = False
        chosen.append((candidates[best].tolist(), gain))
    return chosen
