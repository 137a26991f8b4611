"""Checking annotated images and adding them to a detection benchmark. Every source of boxes ends here."""

import io
import logging
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, JsonValue

from overread.core.benchmark import Description, Provenance
from overread.core.records import checked, parse
from overread.core.writer import BenchmarkWriter, opaque_id
from overread.errors import InputError, some
from overread.imaging.pictures import read_picture
from overread.metrics.boxes import Box, TargetBox
from overread.sources.ids import Spellings
from overread.suites.research.tracks.detection.boxes import (
    IMAGE,
    MAX_BOXES,
    DetectionParameters,
    DetectionTruth,
    ReferenceBox,
)
from overread.suites.research.types import ResearchCase, ResearchReference, ResearchSettings
from overread.tables import Row, read_json, resolve_path
from overread.text import fold_label

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Annotated:
    """An image as a source gives it. Boxes are xyxy pixels from 0; a stated width or height of 0 is unknown."""

    source_id: str
    image: Path
    boxes: Sequence[TargetBox]
    size: tuple[float, float] = (0, 0)


class BoxCases:
    """Adds images to a writer, and gathers their classes."""

    def __init__(self, writer: BenchmarkWriter, classes: Iterable[str]) -> None:
        self._writer = writer
        spelled = Spellings()
        self._classes = {fold_label(name): spelled(name) for name in classes}
        self._notes: dict[str, dict[str, None]] = defaultdict(dict)
        self._required = 0
        self.count = 0

    def add(self, annotated: Annotated, *, as_stored: bool = False) -> None:
        """`as_stored` keeps a PNG's bytes. Otherwise only its pixels are kept, as its tags could name a label."""
        source_id, picture = annotated.source_id, read_picture(annotated.image)
        if picture.turned:
            self._writer.leave_out(source_id, "its EXIF rotation makes its boxes ambiguous")
            return
        width, height = picture.image.size
        if any(stated not in (0, real) for stated, real in zip(annotated.size, (width, height), strict=True)):
            stated = " x ".join(f"{side:g}" for side in annotated.size)
            cause = f"the boxes are for a {stated} image, but {annotated.image.name} is {width} x {height}"
            raise InputError(cause, fix="Give the images at the size at which they were annotated.")
        boxes = [
            ReferenceBox(label=self._classes[fold_label(target.label)], box=box, ignored=target.ignored)
            for target in annotated.boxes
            if (box := self._fitted(target.box, source_id, width, height))
        ]
        required = sum(not box.ignored for box in boxes)
        if required > MAX_BOXES:
            self._writer.leave_out(source_id, f"it has more than the {MAX_BOXES} boxes that a prediction may hold")
            return
        if as_stored and picture.suffix == ".png":
            name = self._writer.store(annotated.image.read_bytes(), ".png")
        else:
            encoded = io.BytesIO()
            picture.image.save(encoded, "PNG", compress_level=1)
            name = self._writer.store(encoded.getvalue(), ".png")
            if picture.stretched:
                self._notes["Images of more than 8 bits were stretched to 8"][source_id] = None
        case_id = opaque_id(source_id)
        truth = DetectionTruth(width=width, height=height, boxes=tuple(boxes)).model_dump(
            mode="json", exclude_none=True
        )
        self._writer.add(
            ResearchCase(id=case_id, files={IMAGE: name}),
            ResearchReference(id=case_id, source_id=source_id, group=Path(name).stem, task="detection", truth=truth),
        )
        self.count += 1
        self._required += required

    def _fitted(self, box: Box, source_id: str, width: int, height: int) -> Box | None:
        x1, y1, x2, y2 = box
        if not all(map(math.isfinite, box)) or x2 < x1 or y2 < y1:
            raise InputError(f"the box with corners {list(box)} has no positive size", fix="Correct or delete it.")
        if x1 == x2 or y1 == y2:
            self._notes["Boxes without area were dropped"][source_id] = None
            return None
        if max(box) <= 1:
            raise InputError("a box lies within the first pixel", fix="Give pixels, not fractions of the image.")
        inside = (max(x1, 0), max(y1, 0), min(x2, width), min(y2, height))
        if inside[0] >= inside[2] or inside[1] >= inside[3]:
            cause = f"the box with corners {list(box)} lies outside the {width} x {height} image"
            raise InputError(cause, fix="Correct or delete it.")
        if max(abs(a - b) for a, b in zip(box, inside, strict=True)) > 1:
            self._notes["Boxes that cross the image's edge were clipped"][source_id] = None
        return inside

    def parameters(self, source: Path, iou_threshold: object = 0.5) -> dict[str, JsonValue]:
        """The track's parameters, once every case is added."""
        for note, ids in self._notes.items():
            log.warning("%s (%d): %s.", note, len(ids), some(list(ids)))
        if not self._classes or (self.count and not self._required):
            raise InputError("has no box to find in the chosen images, so mAP would be undefined", file=source)
        classes = [self._classes[label] for label in sorted(self._classes)]
        return checked(DetectionParameters, {"classes": classes, "iou_threshold": iou_threshold}).model_dump(
            mode="json"
        )

    def describe(self, source: Path, name: str, provenance: Provenance) -> Description:
        task = "Find every object of the listed classes in each image, and give its box, class and confidence."
        settings = ResearchSettings(track="detection", description=task, parameters=self.parameters(source))
        return Description(
            name=name, suite="research", settings=settings.model_dump(mode="json"), provenance=provenance
        )


class _StagedBox(BaseModel):
    label: str = Field(alias="class", pattern=r"\S")
    x1: float
    y1: float
    x2: float
    y2: float


class _Staged(BaseModel):
    boxes: list[_StagedBox]
    width: float = 0
    height: float = 0


def staged(
    config: Mapping[str, Any],
    cases: Sequence[tuple[str, Path, Path]],
    truth: Mapping[str, Row],
    writer: BenchmarkWriter,
) -> dict[str, JsonValue]:
    """Add AutoMedBench's staged cases, each a source id, a public folder and a private one."""
    found = {}
    for source_id, public, private in cases:
        path = resolve_path("boxes.json", private)
        given = parse(_Staged, read_json(path), file=path)
        boxes = [TargetBox(box.label, (box.x1, box.y1, box.x2, box.y2)) for box in given.boxes]
        image = resolve_path(str(config.get("input_filename") or IMAGE), public)
        found[path] = Annotated(source_id, image, boxes, (given.width, given.height))
    added = BoxCases(writer, (box.label for annotated in found.values() for box in annotated.boxes))
    for path, annotated in found.items():
        try:
            added.add(annotated, as_stored=True)
        except InputError as error:
            raise error.at(path) from error
    return added.parameters(cases[0][2].parent if cases else Path(), config.get("iou_threshold", 0.5))
