"""The one answer extractor: from a model's raw reply to its answer, and the rule that read it."""

from overread.metrics.answers.box import extract_box
from overread.metrics.answers.choice import extract_choice
from overread.metrics.answers.embedded_json import json_at, json_objects, json_source
from overread.metrics.answers.extracted import Extracted, Failure
from overread.metrics.answers.free_text import extract_prose, extract_text
from overread.metrics.answers.reasoning import strip_reasoning
from overread.metrics.answers.yes_no import extract_yes_no

__all__ = [
    "Extracted",
    "Failure",
    "extract_box",
    "extract_choice",
    "extract_prose",
    "extract_text",
    "extract_yes_no",
    "json_at",
    "json_objects",
    "json_source",
    "strip_reasoning",
]
