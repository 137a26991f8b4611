"""The sixteen task types, in MedBenchAgent's six categories."""

from functools import cache
from typing import Literal

from overread.core.records import Record
from overread.core.texts import data_of

TaskType = Literal[
    "modality_identification",
    "view_identification",
    "image_quality_assessment",
    "anatomy_identification",
    "anatomy_attribute",
    "finding_presence",
    "finding_type",
    "finding_attribute",
    "finding_description",
    "assessment_category",
    "severity_grading",
    "diagnosis",
    "pathology_status",
    "report_generation",
    "detection",
    "visual_grounding",
]
Response = Literal["choice", "yes_no", "box", "text"]

METRICS: dict[Response, tuple[str, ...]] = {
    "choice": ("accuracy", "macro_f1"),
    "yes_no": ("accuracy", "macro_f1"),
    "box": ("iou", "accuracy"),
    "text": ("bleu",),
}


class CatalogueEntry(Record):
    category: str
    needs: str
    responses: tuple[Response, ...]
    # Whether the answer is about one finding, and so is ambiguous on an image with several.
    of_finding: bool = False
    goal_words: tuple[str, ...]
    templates: tuple[str, ...]
    yes_no_templates: tuple[str, ...] = ()


@cache
def catalogue() -> dict[str, CatalogueEntry]:
    return {name: CatalogueEntry(**entry) for name, entry in data_of(__package__, "catalogue.toml").items()}
