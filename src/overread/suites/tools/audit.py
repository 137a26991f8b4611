"""The audit of a benchmark of tool tasks. It runs no tool but the calculator."""

import sys
from collections.abc import Iterator, Sequence

from pydantic import ValidationError

from overread.core.audit import Finding, Flaw, findings_of
from overread.core.files import Files
from overread.core.scene import ToolError
from overread.core.texts import data_of
from overread.errors import InputError
from overread.imaging.pictures import read_picture
from overread.suites.tools.calculator import calculate
from overread.suites.tools.scoring import answer_matches
from overread.suites.tools.toolbox import (
    ARGUMENTS,
    CalculatorArguments,
    RegionArguments,
    SearchArguments,
    box_of,
    checked_text,
    region_of,
)
from overread.suites.tools.types import Call, ToolItem


def audit_tasks(items: Sequence[ToolItem], files: Files) -> list[Finding]:
    flaws = (flaw for item in items for flaw in _flaws(item, files))
    return findings_of(flaws, data_of(__package__, "audit.toml"))


def _flaws(item: ToolItem, files: Files) -> Iterator[Flaw]:
    reference, size = item.reference, (sys.maxsize, sys.maxsize)
    if item.case.image is None:
        yield Flaw("image_missing", reference.source_id)
    else:
        try:
            size = read_picture(files.path(item.case.image)).image.size
        except InputError:
            yield Flaw("image_unreadable", reference.source_id)
    if not reference.whitelist:
        yield Flaw("whitelist_empty", reference.source_id)
    elif not answer_matches(reference.answer, reference):
        yield Flaw("whitelist_rejects_answer", reference.source_id)
    for number, call in enumerate(reference.calls, start=1):
        example = f"{reference.source_id} (call {number})"
        if refusal := _refusal(call, size):
            yield Flaw(refusal[0], example, refusal[1])
        if call.tool in ARGUMENTS and reference.tools and call.tool not in reference.tools:
            yield Flaw("call_not_offered", example, call.tool)


def _refusal(call: Call, size: tuple[int, int]) -> tuple[str, str] | None:
    """The first reason why the real tool would refuse the call: a check, and its detail."""
    if call.tool not in ARGUMENTS:
        return "call_unknown_tool", call.tool[:40]
    if ARGUMENTS[call.tool] is RegionArguments and box_of(str(call.arguments.get("bbox", ""))) is None:
        return "call_without_coordinates", ""
    try:
        arguments = ARGUMENTS[call.tool].model_validate(call.arguments)
    except ValidationError as error:
        return "call_bad_arguments", f"{call.tool}'s {str(error.errors()[0]['loc'][0])[:40]}"
    refusal = "call_calculator_fails", ""
    try:
        if isinstance(arguments, CalculatorArguments):
            calculate(arguments.expression)
        elif isinstance(arguments, SearchArguments):
            refusal = "call_bad_arguments", f"{call.tool}'s query"
            checked_text(arguments.query, "query")
        elif isinstance(arguments, RegionArguments):
            refusal = "call_empty_region", ""
            region_of(arguments.bbox, size)
            refusal = "call_bad_arguments", f"{call.tool}'s attribute"
            checked_text(arguments.attribute, "attribute")
    except ToolError:
        return refusal
    return None
