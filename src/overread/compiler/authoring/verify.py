"""From a draft to a trajectory whose every step has run."""

from pydantic import ValidationError

from overread.compiler.asking import Rejected
from overread.compiler.authoring.draft import IMAGE_NAME, Draft, Seed, Step
from overread.compiler.authoring.wording import check_query
from overread.core.records import Record, problems
from overread.core.scene import ToolError
from overread.suites.tools.toolbox import ARGUMENTS, Toolbox, box_of
from overread.suites.tools.types import Call, Turn

_INVALID = "a step has invalid arguments"


def verified(draft: Draft, seed: Seed, toolbox: Toolbox) -> tuple[Turn, ...]:
    """The draft's steps with the real tools' results. Raises `Rejected`, before any tool runs where it can."""
    check_query(draft.query, seed)
    calls = [(step.tool, _arguments(step, f"step {n}", seed)) for n, step in enumerate(draft.steps, start=1)]
    if len(set(calls)) < len(calls):
        raise Rejected("a step repeats an earlier one")
    if not any("image" in step.arguments for step in draft.steps):
        raise Rejected("no step looks at the image")
    turns = []
    for n, (step, (tool, arguments)) in enumerate(zip(draft.steps, calls, strict=True), start=1):
        try:
            result = toolbox.run(tool, arguments, seed.image)
        except ToolError as error:
            raise Rejected("a step does not execute", f"step {n}: {error}") from error
        call = Call(tool=tool, arguments=arguments.model_dump(exclude_defaults=True), result=result)
        turns.append(Turn(thought=step.thought, calls=(call,)))
    return tuple(turns)


def _arguments(step: Step, place: str, seed: Seed) -> Record:
    if step.tool not in ARGUMENTS:
        raise Rejected("a step names an unknown tool", f'{place}: "{step.tool[:80]}"')
    try:
        arguments = ARGUMENTS[step.tool].model_validate(step.arguments)
    except ValidationError as error:
        raise Rejected(_INVALID, f"{place}: {problems(error)}") from error
    values = arguments.model_dump()
    if values.get("image", IMAGE_NAME) != IMAGE_NAME:
        raise Rejected(_INVALID, f'{place}: image must be "{IMAGE_NAME}"')
    if "bbox" in values:
        box, (width, height) = box_of(values["bbox"]), seed.size
        if box is None:
            raise Rejected(_INVALID, f"{place}: bbox must hold four numbers")
        # The tool would clip such a box for an agent, but a reference has to be exact.
        if not (0 <= box[0] < box[2] <= width and 0 <= box[1] < box[3] <= height):
            raise Rejected("a box is empty or off the image", f"{place}: {box} on {width} x {height} pixels")
    return arguments
