"""Marking submitted boxes."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files as resources
from itertools import pairwise
from typing import Literal

import numpy as np
from pydantic import JsonValue

from overread.core.files import Files
from overread.core.panel import Mark, Panel, Picture
from overread.core.records import checked
from overread.core.score import Key, Metric, Tally
from overread.core.texts import text_of
from overread.errors import InputError, some
from overread.imaging.pictures import read_picture
from overread.metrics.boxes import Box
from overread.metrics.detection import Detection, match
from overread.suites.research.tracks.contract import Marked, Outputs, Predictor, Track
from overread.suites.research.tracks.detection.blind import placed, usual_boxes
from overread.suites.research.tracks.detection.pools import froc, mean_ap, tallies
from overread.suites.research.tracks.detection.records import (
    IMAGE,
    MAX_BOXES,
    PREDICTION,
    Parameters,
    Truth,
    fold,
    prediction_file,
    read_prediction,
)
from overread.suites.research.types import ResearchItem
from overread.tables.reader import collector_paused

_SHOWN_BOXES = 50


class DetectionTrack(Track):
    outputs = (PREDICTION,)

    def __init__(self, parameters: Mapping[str, JsonValue], scorers: Sequence[str] = ()) -> None:
        super().__init__(parameters, scorers)
        if scorers:
            raise InputError(f'the detection track has no scorer "{scorers[0]}"', fix="Leave the option out.")
        settings = checked(Parameters, parameters)
        self._classes, self._iou = settings.classes, settings.iou_threshold
        self._names = {fold(name): name for name in self._classes}
        self._keys = _metric_keys(list(self._names))
        variant = f"at IoU {self._iou:g}, with COCO's 101-point interpolation; equal scores share one threshold"
        self.metrics = (
            Metric("task", "Task (mAP)", f"Mean over the classes that have references of AP {variant}.", mean_ap),
            Metric(
                "froc",
                "FROC",
                "Mean sensitivity at 1/8, 1/4, 1/2, 1, 2, 4 and 8 false boxes per image, all classes together.",
                froc,
            ),
            *(
                Metric(self._keys[label], f"AP, {name}", f"Average precision for {name} {variant}.", mean_ap)
                for label, name in self._names.items()
            ),
        )

    def instructions(self) -> str:
        return text_of(__package__, "instructions.md", classes=self._classes, iou=self._iou, most=MAX_BOXES)

    def mark(
        self, items: Sequence[ResearchItem], outputs: Sequence[Outputs], files: Files, repeat: int
    ) -> list[Marked]:
        with collector_paused():
            return [self._mark(_truth(item), given, repeat) for item, given in zip(items, outputs, strict=True)]

    def _mark(self, truth: Truth, outputs: Outputs, repeat: int) -> Marked:
        found, problem = read_prediction(outputs.get(PREDICTION), truth)
        outcomes, required = match(found, truth.targets, self._iou), truth.required
        wanted = dict.fromkeys(self._keys, 0) | Counter(box.label for box in required)
        by_class, together = tallies(repeat, found, outcomes, wanted)
        values: dict[str, float | Tally] = {
            "task": [cell for label in self._keys for cell in by_class[label]],
            "froc": together,
            **{key: by_class[label] for label, key in self._keys.items()},
        }
        return Marked(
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

    def published(self, marked: Sequence[Marked]) -> float:
        if any(case.notes["missing"] for case in marked):
            return 0.0
        totals: dict[Key, float] = defaultdict(float)
        for case in marked:
            tally = case.values["task"]
            for key, count in tally if isinstance(tally, list) else ():
                totals[key] += count
        value = mean_ap(list(totals))(np.array(list(totals.values())))
        said, true = ({label for case in marked for label, _ in case.notes[side]} for side in ("said", "true"))
        # A class that is predicted but has no references joins the mean with an AP of 0.
        return 0.0 if math.isnan(value) else value * len(true) / len(true | said)

    def suits(self, marked: Sequence[Marked]) -> tuple[bool, str]:
        valid = [case.notes for case in marked if not case.problem]
        boxes = [box for notes in valid for box in notes["said"]]
        listed = [box for label, box in boxes if label in self._names]
        if not valid:
            return False, "no prediction is valid"
        if not boxes:
            return not any(notes["true"] for notes in valid), f"none of {len(valid)} predictions holds a box"
        if not listed:
            return False, f"no box has one of the task's classes; they have {some(sorted({n for n, _ in boxes}))}"
        if max(max(box) for box in listed) <= 1:
            return False, "every box lies within the first pixel, as fractions of the image would"
        if _alike(notes["said"] for notes in valid) and not _alike(notes["true"] for notes in valid):
            return False, f"all {len(valid)} predictions hold the same boxes"
        return True, f"{len(valid)} predictions hold {len(listed)} boxes of the task's classes"

    def oracle(self, files: Files) -> Predictor:
        return lambda item: prediction_file(_truth(item).required)

    def blind(self, items: Sequence[ResearchItem], files: Files) -> tuple[Sequence[Predictor], str]:
        boxes = usual_boxes([_truth(item) for item in items], self._iou)
        about = "The same boxes on every image, placed where the scored references of each class most often lie."
        return [lambda item: prediction_file(placed(boxes, _truth(item)))], about

    def baseline(self) -> tuple[str, str]:
        source = resources(__package__).joinpath("baseline.py").read_text(encoding="utf-8")
        about = "Otsu thresholds and a distance transform find round objects; blood cells are named by stain and size."
        return about, source.replace("CLASSES: list[str] = []", f"CLASSES: list[str] = {list(self._classes)!a}", 1)

    def panel(self, item: ResearchItem, outputs: Outputs, files: Files) -> Panel:
        truth, name = _truth(item), item.case.files[IMAGE]
        found, problem = read_prediction(outputs.get(PREDICTION), truth)
        shown = sorted(found, key=lambda box: -box.score)[: max(_SHOWN_BOXES, len(truth.boxes))]
        marks = [*_outlines("reference", truth.required, truth), *_outlines("answer", shown, truth)]
        caption = problem or (f"The {len(shown)} highest scores of {len(found)}" if len(shown) < len(found) else "")
        picture = Picture(name, lambda: read_picture(files.path(name)).image, caption, marks)
        return Panel(f"Find every {', '.join(self._classes)}.", [picture])


def _truth(item: ResearchItem) -> Truth:
    return checked(Truth, item.reference.truth)


def _alike(images: Iterable[Sequence[tuple[str, Box]]]) -> bool:
    return all(one == other for one, other in pairwise(map(sorted, images)))


def _metric_keys(labels: Sequence[str]) -> dict[str, str]:
    """Numbered if two names, such as CD4+ and CD4-, would share a key."""
    slugs = [re.sub(r"\W+", "_", label).strip("_") for label in labels]
    if len(set(slugs)) < len(slugs):
        slugs = [f"{slug}_{number}" for number, slug in enumerate(slugs, start=1)]
    return {label: f"ap_{slug}" for label, slug in zip(labels, slugs, strict=True)}


def _outlines(whose: Literal["reference", "answer"], boxes: Sequence[Detection], truth: Truth) -> list[Mark]:
    return [
        Mark(whose, [(x / truth.width, y / truth.height) for x, y in ((x1, y1), (x2, y1), (x2, y2), (x1, y2))])
        for x1, y1, x2, y2 in (found.box for found in boxes)
    ]
