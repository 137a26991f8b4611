"""The one answer extractor: from a model's raw reply to its answer, and the rule that read it."""

from overread.metrics.answers.choice import extract_choice
from overread.metrics.answers.coordinates import extract_box
from overread.metrics.answers.markup import json_at, json_objects, json_source, strip_reasoning
from overread.metrics.answers.statements import Extracted, Failure
from overread.metrics.answers.values import extract_prose, extract_text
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
