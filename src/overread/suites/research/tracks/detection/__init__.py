"""The detection track: boxes with classes and scores, on one 2D image per case.

The key of a tally is (repeat, class, what is counted, score). Each repeat has its own curves, and their values
are averaged.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from operator import itemgetter
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import JsonValue

from overread.core.files import Files
from overread.core.panel import Mark, Panel
from overread.core.score import Key, Metric, Tally, Totals
from overread.errors import some
from overread.metrics.boxes import Box, Counts, Detection, Outcome, average_precision, froc_score, match, overlaps
from overread.suites.research.tracks import Outputs, Predictor, ScoredCase, Shortcut, Track, stored_picture
from overread.suites.research.tracks.detection.boxes import (
    IMAGE,
    MAX_BOXES,
    PREDICTION,
    DetectionParameters,
    DetectionTruth,
    prediction_file,
    read_prediction,
)
from overread.suites.research.tracks.detection.published import score_boxes
from overread.suites.research.tracks.published import PublishedScore, SubmittedCohort
from overread.suites.research.tracks.shortcut import by_guessed_kind, size_features, third_of
from overread.suites.research.types import ResearchItem
from overread.text import fold_label

_SHOWN_BOXES = 50
_MOST_CANDIDATES = 500
_MOST_FIXED_BOXES_PER_CLASS = 100


class DetectionTrack(Track):
    name = "detection"
    parameters_type = DetectionParameters
    parameters: DetectionParameters
    outputs = (PREDICTION,)
    baseline_method = (
        "Otsu thresholds and a distance transform find round objects; blood cells are named by stain and size."
    )

    def __init__(self, parameters: Mapping[str, JsonValue], scorers: Sequence[str] = ()) -> None:
        super().__init__(parameters, scorers)
        self._iou = self.parameters.iou_threshold
        self._names = {fold_label(name): name for name in self.parameters.classes}
        self._keys = _metric_keys(list(self._names))
        variant = f"at IoU {self._iou:g}, with COCO's 101-point interpolation; equal scores share one threshold"
        sensitivity = "Mean sensitivity at 1/8, 1/4, 1/2, 1, 2, 4 and 8 false boxes per image, all classes together."
        self.metrics = (
            Metric("task", "Task (mAP)", f"Mean over the classes that have references of AP {variant}.", _mean_ap),
            Metric("froc", "FROC", sensitivity, _froc),
            *(
                Metric(self._keys[label], f"AP, {name}", f"Average precision for {name} {variant}.", _mean_ap)
                for label, name in self._names.items()
            ),
        )

    def _score_case(self, item: ResearchItem, outputs: Outputs, files: Files, repeat: int) -> ScoredCase:
        truth = DetectionTruth.of(item)
        found, problem = read_prediction(outputs.get(PREDICTION), truth)
        outcomes, required = match(found, truth.targets, self._iou), truth.required
        wanted = dict.fromkeys(self._keys, 0) | Counter(box.label for box in required)
        by_class, together = _tallies(repeat, found, outcomes, wanted)
        values: dict[str, float | Tally] = {
            "task": [cell for label in self._keys for cell in by_class[label]],
            "froc": together,
            **{key: by_class[label] for label, key in self._keys.items()},
        }
        return ScoredCase(
            values,
            problem=problem,
            answer="" if problem else self._summary(found) + (f"; {outcomes.count('hit')} matched" if found else ""),
            expected=self._summary(required),
            notes={
                "missing": PREDICTION not in outputs,
                "said": [(box.label, box.box) for box in found],
                "true": [(box.label, box.box) for box in required],
            },
        )

    def _summary(self, boxes: Sequence[Detection]) -> str:
        counts = Counter([self._names.get(box.label, "of no listed class") for box in boxes])
        return ", ".join(f"{count} {name}" for name, count in sorted(counts.items())) or "no boxes"

    def as_published(self, cohort: SubmittedCohort) -> PublishedScore:
        return score_boxes(cohort, self._iou)

    def published(self, cases: Sequence[ScoredCase]) -> float:
        if any(case.notes["missing"] for case in cases):
            return 0.0
        totals: dict[Key, float] = defaultdict(float)
        for case in cases:
            tally = case.values["task"]
            for key, count in tally if isinstance(tally, list) else ():
                totals[key] += count
        value = _mean_ap(list(totals))(np.array(list(totals.values())))
        said, true = ({label for case in cases for label, _ in case.notes[side]} for side in ("said", "true"))
        # A class that is predicted but has no references joins the mean with an AP of 0.
        return 0.0 if math.isnan(value) else value * len(true) / len(true | said)

    def _method_fits(self, valid: Sequence[ScoredCase]) -> tuple[bool, str]:
        said, true = ([case.notes[side] for case in valid] for side in ("said", "true"))
        boxes = [box for image in said for box in image]
        listed = [box for label, box in boxes if label in self._names]
        if not boxes:
            return not any(true), f"none of {len(valid)} predictions holds a box"
        if not listed:
            return False, f"no box has one of the task's classes; they have {some(sorted({n for n, _ in boxes}))}"
        if max(max(box) for box in listed) <= 1:
            return False, "every box lies within the first pixel, as fractions of the image would"
        if _all_alike(said) and not _all_alike(true):
            return False, f"all {len(valid)} predictions hold the same boxes"
        return True, f"{len(valid)} predictions hold {len(listed)} boxes of the task's classes"

    def oracle(self, files: Files) -> Predictor:
        return lambda item: prediction_file(DetectionTruth.of(item).required)

    def blind(self, items: Sequence[ResearchItem], files: Files) -> tuple[Sequence[Predictor], str]:
        boxes = _best_fixed_boxes([DetectionTruth.of(item) for item in items], self._iou)
        about = "The same boxes on every image, placed where the scored references of each class most often lie."
        return [lambda item: prediction_file(_in_pixels(boxes, DetectionTruth.of(item)))], about

    def shortcut(self, items: Sequence[ResearchItem], files: Files) -> Shortcut | None:
        truths = [DetectionTruth.of(item) for item in items]
        features, kinds = [size_features(t.width, t.height) for t in truths], [_layout(truth) for truth in truths]
        kind_is = "an image's classes and their places"
        return by_guessed_kind(items, features, kinds, lambda alike: self.blind(alike, files)[0][0], kind_is)

    def baseline_script(self) -> str:
        classes = f"CLASSES: list[str] = {list(self.parameters.classes)!a}"
        return super().baseline_script().replace("CLASSES: list[str] = []", classes, 1)

    def panel(self, item: ResearchItem, outputs: Outputs, files: Files) -> Panel:
        truth, name = DetectionTruth.of(item), item.case.files[IMAGE]
        found, problem = read_prediction(outputs.get(PREDICTION), truth)
        shown = sorted(found, key=lambda box: -box.score)[: max(_SHOWN_BOXES, len(truth.boxes))]
        marks = [*_outlines("reference", truth.required, truth), *_outlines("answer", shown, truth)]
        caption = problem or (f"The {len(shown)} highest scores of {len(found)}" if len(shown) < len(found) else "")
        return Panel(f"Find every {', '.join(self.parameters.classes)}.", [stored_picture(files, name, caption, marks)])


def _all_alike(images: Iterable[Sequence[tuple[str, Box]]]) -> bool:
    return all(one == other for one, other in pairwise(map(sorted, images)))


def _metric_keys(labels: Sequence[str]) -> dict[str, str]:
    """Each class's metric key. The keys are numbered if two names, such as CD4+ and CD4-, would share one."""
    slugs = [re.sub(r"\W+", "_", label).strip("_") for label in labels]
    if len(set(slugs)) < len(slugs):
        slugs = [f"{slug}_{number}" for number, slug in enumerate(slugs, start=1)]
    return {label: f"ap_{slug}" for label, slug in zip(labels, slugs, strict=True)}


def _outlines(whose: Literal["reference", "answer"], boxes: Sequence[Detection], truth: DetectionTruth) -> list[Mark]:
    return [
        Mark(whose, [(x / truth.width, y / truth.height) for x, y in ((x1, y1), (x2, y1), (x2, y2), (x1, y2))])
        for x1, y1, x2, y2 in (found.box for found in boxes)
    ]


def _tallies(
    repeat: int, found: Sequence[Detection], outcomes: Sequence[Outcome], wanted: Mapping[str, int]
) -> tuple[dict[str, Tally], Tally]:
    """One image's tallies: one for each class, and one for all boxes. `wanted` counts each class's references."""
    run = str(repeat)
    by_class: dict[str, Tally] = {name: [((run, name, "targets", ""), float(count))] for name, count in wanted.items()}
    together: Tally = [((run, "", "images", ""), 1.0), ((run, "", "targets", ""), float(sum(wanted.values())))]
    for kind in ("false", "hit"):
        boxes = [(repr(box.score), box.label) for box, outcome in zip(found, outcomes, strict=True) if outcome == kind]
        boxes.sort(key=itemgetter(0))
        for score, label in boxes:
            _count(together, (run, "", kind, score))
            if label in by_class:
                _count(by_class[label], (run, label, kind, score))
    return by_class, together


def _count(tally: Tally, key: Key) -> None:
    """Add one to `key`'s count. Equal keys must come one after the other."""
    tally.append((key, tally.pop()[1] + 1.0 if tally[-1][0] == key else 1.0))


class _Curve:
    """Where one curve's counts lie among the totals. The sorting is done once, not in every resample."""

    def __init__(self, keys: Sequence[Key], columns: Mapping[str, Sequence[int]]) -> None:
        self.column = {kind: found[0] for kind, found in columns.items()}
        (self._hits, hits), (self._false, false) = (_ranked(keys, columns.get(kind, ())) for kind in ("hit", "false"))
        # Only a score with a hit can be a best point of the curve.
        self._false_so_far = np.searchsorted(false, hits, side="right")

    def counts(self, totals: Totals) -> tuple[Counts, Counts, float]:
        false = np.append(0.0, totals[self._false].cumsum())[self._false_so_far]
        return totals[self._hits].cumsum(), false, totals[self.column["targets"]]


def _ranked(keys: Sequence[Key], columns: Sequence[int]) -> tuple[NDArray[np.intp], Counts]:
    """The columns by falling score, and their negated scores."""
    negated = -np.array([float(keys[n][3]) for n in columns])
    order = negated.argsort(kind="stable")
    return np.array(columns, dtype=np.intp)[order], negated[order]


def _curves(keys: Sequence[Key]) -> list[list[_Curve]]:
    columns: dict[str, dict[str, dict[str, list[int]]]] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for position, (repeat, label, kind, _) in enumerate(keys):
        columns[repeat][label][kind].append(position)
    return [[_Curve(keys, found) for found in repeat.values()] for repeat in columns.values()]


def _mean(values: Iterable[float]) -> float:
    defined = [value for value in values if not math.isnan(value)]
    return sum(defined) / len(defined) if defined else math.nan


def _mean_ap(keys: Sequence[Key]) -> Callable[[Totals], float]:
    """AP averaged over the classes that have references, then over repeats."""
    repeats = _curves(keys)
    return lambda totals: _mean(_mean(average_precision(*c.counts(totals)) for c in curves) for curves in repeats)


def _froc(keys: Sequence[Key]) -> Callable[[Totals], float]:
    curves = [only for [only] in _curves(keys)]
    return lambda totals: _mean(froc_score(*c.counts(totals), totals[c.column["images"]]) for c in curves)


def _layout(truth: DetectionTruth) -> tuple[frozenset[str], tuple[int, ...]]:
    """The classes that an image shows, and roughly where its boxes lie."""
    if not (boxes := truth.required):
        return frozenset(), ()
    x1, y1, x2, y2 = np.mean([found.box for found in boxes], axis=0)
    centre = (x1 + x2) / 2 / truth.width, (y1 + y2) / 2 / truth.height
    return frozenset(found.label for found in boxes), third_of(centre)


def _best_fixed_boxes(truths: Sequence[DetectionTruth], iou: float) -> list[Detection]:
    """The blind policy's boxes, in fractions of the image. A score is the share of images in which it adds a hit."""
    rows = defaultdict(list)
    for image, truth in enumerate(truths):
        for found in truth.required:
            rows[found.label].append((image, *np.divide(found.box, (truth.width, truth.height) * 2)))
    chosen = [
        Detection(label, (x1, y1, x2, y2), hits / len(truths))
        for label in sorted(rows)
        for (x1, y1, x2, y2), hits in _greedy_cover(np.array(rows[label]), iou)
    ]
    return sorted(chosen, key=lambda found: -found.score)[:MAX_BOXES]


def _in_pixels(boxes: Sequence[Detection], truth: DetectionTruth) -> list[Detection]:
    width, height = truth.width, truth.height
    return [
        Detection(f.label, (f.box[0] * width, f.box[1] * height, f.box[2] * width, f.box[3] * height), f.score)
        for f in boxes
    ]


def _greedy_cover(rows: Counts, iou: float) -> list[tuple[list[float], int]]:
    """Choose boxes one by one, each time the one that hits a reference not yet taken in the most images."""
    images, boxes = rows[:, 0], rows[:, 1:]
    candidates = np.vstack([np.median(boxes, axis=0), boxes[:: -(-len(boxes) // _MOST_CANDIDATES)]])
    near = [np.flatnonzero(overlaps(candidate, boxes)[0] >= iou) for candidate in candidates]
    free = np.ones(len(boxes), dtype=bool)
    chosen: list[tuple[list[float], int]] = []
    # A gain can only fall, so only the leader's needs to be up to date.
    gains = np.array([len(reached) for reached in near])
    while len(chosen) < _MOST_FIXED_BOXES_PER_CLASS and gains.any():
        best = int(gains.argmax())
        reached = near[best][free[near[best]]]
        if (gain := len(set(images[reached].tolist()))) < gains[best]:
            gains[best] = gain
            continue
        free[reached[np.unique(images[reached], return_index=True)[1]]] = False
        chosen.append((candidates[best].tolist(), gain))
    return chosen


TRACK = DetectionTrack
