"""Drafts without a model. They exercise the tools; they are no clinician's way to the answer."""

import math
import re
import zlib
from collections.abc import Mapping
from typing import Any

from pydantic import JsonValue, ValidationError

from overread.compiler.asking import Rejected
from overread.compiler.authoring.draft import IMAGE_NAME, PACKAGE, Draft, Seed, Step
from overread.core.records import problems
from overread.core.texts import data_of


def template_draft(seed: Seed) -> Draft:
    """The source's question as it is, with a route, a region and an attribute that suit its words."""
    templates, question = data_of(PACKAGE, "templates.toml"), seed.case.question
    routes = _matching({rule["pattern"]: rule["routes"] for rule in templates["rules"]}, question)
    (width, height), (x1, y1, x2, y2) = seed.size, _matching(templates["regions"], question)
    box = int(x1 * width), int(y1 * height), math.ceil(x2 * width), math.ceil(y2 * height)
    arguments: dict[str, dict[str, JsonValue]] = {
        "OCR": {"image": IMAGE_NAME},
        "ImageDescription": {"image": IMAGE_NAME},
        "RegionAttributeDescription": {
            "image": IMAGE_NAME,
            "bbox": str(box),
            "attribute": _matching(templates["attributes"], question),
        },
        "GoogleSearch": {"query": question.rstrip("?. "), "k": 3},
    }
    route = routes[zlib.crc32(seed.case.id.encode()) % len(routes)]
    steps = (Step(thought=templates["thoughts"][tool], tool=tool, arguments=arguments[tool]) for tool in route)
    try:
        return Draft(query=question, steps=tuple(steps))
    except ValidationError as error:
        raise Rejected("the question fits no template", problems(error)) from error


def _matching(by_pattern: Mapping[str, Any], question: str) -> Any:
    for pattern, value in by_pattern.items():
        if re.search(rf"\b(?:{pattern})\b", question, re.IGNORECASE):
            return value
    raise Rejected("the question fits no template")
