"""Comparing calls and answers with the reference's."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from pydantic import JsonValue

from overread.metrics.boxes import box_iou
from overread.metrics.grading import token_f1
from overread.suites.tools.toolbox import box_of
from overread.suites.tools.types import Call, ToolCase, ToolItem, ToolReference


def names_image(path: object, case: ToolCase) -> bool:
    """By file name, so that a relative and an absolute path to the image are the same."""
    return str(path).strip().replace("\\", "/").rpartition("/")[2] == case.image_name.rpartition("/")[2]


def canonical(arguments: Mapping[str, JsonValue], item: ToolItem) -> dict[str, JsonValue]:
    """With the image under its one name. A task has one image, so the reference's own stale paths name it too."""
    known = [call.arguments["image"] for call in item.reference.calls if "image" in call.arguments]
    if "image" in arguments and (names_image(arguments["image"], item.case) or arguments["image"] in known):
        return {**arguments, "image": item.case.image_name}
    return dict(arguments)


def reference_calls(item: ToolItem, *, first_of_turn: bool = False) -> list[Call]:
    calls = [turn.calls[0] for turn in item.reference.turns] if first_of_turn else item.reference.calls
    return [call.model_copy(update={"arguments": canonical(call.arguments, item)}) for call in calls]


def argument_similarity(given: Mapping[str, JsonValue], expected: Mapping[str, JsonValue]) -> float:
    """The mean over the reference's arguments: IoU for a box, token F1 for text, equality for the rest.

    A box that the reference gives no coordinates for is left out.
    """
    scores = []
    for name, value in expected.items():
        said = given.get(name)
        if name == "bbox":
            if box := box_of(str(value)):
                scores.append(1.0 if said == value else box_iou(box_of(str(said)) or (0, 0, 0, 0), box))
        elif name != "image" and isinstance(value, str) and isinstance(said, str) and said != value:
            scores.append(token_f1(said, value))
        else:
            scores.append(float(said == value))
    return sum(scores) / len(scores) if scores else 1.0


def tool_f1(used: Sequence[str], expected: Sequence[str]) -> float:
    return 2 * (Counter(used) & Counter(expected)).total() / (len(used) + len(expected)) if used or expected else 1.0


def answer_matches(answer: str, reference: ToolReference) -> bool:
    """A phrase of every whitelist group and none of the blacklist, literally, in any case and as whole words."""

    def holds(phrase: str) -> bool:
        phrase = phrase.strip()
        # A word boundary beside punctuation could never match, so it is asked for beside letters and digits only.
        before, after = (r"\b" if re.match(r"\w", edge) else "" for edge in (phrase[:1], phrase[-1:]))
        return bool(phrase and re.search(before + re.escape(phrase) + after, answer, re.I))

    return all(any(map(holds, group)) for group in reference.whitelist) and not any(map(holds, reference.blacklist))
