"""The detection track's parameters, references and submitted files."""

import codecs
import json
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, ClassVar, NotRequired

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, with_config
from typing_extensions import TypedDict

from overread.core.records import Record, problems
from overread.metrics.boxes import Box, Detection, Ignored, TargetBox
from overread.suites.research.tracks import TrackTruth
from overread.text import fold_label

IMAGE, PREDICTION = "image.png", "prediction.json"
MAX_BOXES = 1000
_MAX_NAME = 200
_MAX_BYTES = 2 << 20


class DetectionParameters(Record):
    most_boxes: ClassVar[int] = MAX_BOXES

    classes: tuple[str, ...] = Field(min_length=1)
    iou_threshold: float = Field(default=0.5, gt=0, le=1)

    @field_validator("classes")
    @classmethod
    def _distinct(cls, classes: tuple[str, ...]) -> tuple[str, ...]:
        if len({fold_label(name) for name in classes} - {""}) < len(classes):
            raise ValueError("each needs a name of its own")
        for name in classes:
            if len(fold_label(name)) > _MAX_NAME or any(unicodedata.category(letter) == "Cc" for letter in name):
                raise ValueError(f"{name[:60]!a} holds a control character or more than {_MAX_NAME} characters")
        return classes


class ReferenceBox(Record):
    label: str
    box: Box
    ignored: Ignored | None = None


class DetectionTruth(TrackTruth):
    width: int
    height: int
    boxes: tuple[ReferenceBox, ...] = ()
    # The boxes as AutoMedBench staged them, if importing clipped or dropped any.
    as_staged: tuple[ReferenceBox, ...] | None = None

    @property
    def targets(self) -> list[TargetBox]:
        return [TargetBox(fold_label(box.label), box.box, box.ignored) for box in self.boxes]

    @property
    def required(self) -> list[Detection]:
        """The boxes that must be found, as a perfect detector gives them."""
        return [Detection(fold_label(box.label), box.box, 1.0) for box in self.boxes if not box.ignored]


# Boxes are read as dictionaries, which Pydantic builds in half the time of models.
_Labelled = TypedDict("_Labelled", {"class": Annotated[str, Field(min_length=1, max_length=_MAX_NAME)]})


@with_config(ConfigDict(strict=True, allow_inf_nan=False, str_strip_whitespace=True))
class _SubmittedBox(_Labelled):
    x1: float
    y1: float
    x2: float
    y2: float
    score: NotRequired[Annotated[float, Field(ge=0, le=1)]]


class _PredictionFile(BaseModel):
    boxes: Annotated[list[_SubmittedBox], Field(max_length=MAX_BOXES, fail_fast=True)]


def read_prediction(path: Path | None, truth: DetectionTruth) -> tuple[list[Detection], str]:
    """A submitted file's detections, or none and the reason why it is invalid."""
    if path is None:
        return [], f"{PREDICTION} is missing"
    try:
        with path.open("rb") as stream:
            content = stream.read(min(path.stat().st_size, _MAX_BYTES) + 1)
        if len(content) > _MAX_BYTES:
            return [], f"{PREDICTION} is larger than {_MAX_BYTES >> 20} MiB"
        boxes = _PredictionFile.model_validate_json(content.removeprefix(codecs.BOM_UTF8)).boxes
    except OSError as error:
        return [], f"{PREDICTION} cannot be read ({error.strerror})"
    except ValidationError as error:
        return [], f"{PREDICTION}: {problems(error)}"
    found, width, height = [], truth.width, truth.height
    for number, box in enumerate(boxes):
        x1, y1, x2, y2 = corners = box["x1"], box["y1"], box["x2"], box["y2"]
        if not (0 <= x1 < x2 <= width and 0 <= y1 < y2 <= height):
            rule = f"0 <= x1 < x2 <= {width} and 0 <= y1 < y2 <= {height}"
            return [], f"{PREDICTION}: boxes.{number}: {list(corners)} does not meet {rule}"
        # Adding zero turns -0.0 into 0.0, so that equal scores have one spelling.
        found.append(Detection(fold_label(box["class"]), corners, box.get("score", 1.0) + 0.0))
    return found, ""


def prediction_file(detections: Iterable[Detection]) -> dict[str, bytes]:
    boxes = [
        {"class": found.label, **dict(zip(("x1", "y1", "x2", "y2"), found.box, strict=True)), "score": found.score}
        for found in detections
    ]
    return {PREDICTION: json.dumps({"boxes": boxes}).encode()}
