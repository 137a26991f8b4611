"""The oracle, and a blind policy that learns the commonest tool for each position."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from overread.core.contract import Assignment
from overread.core.environment import Agent, Environment
from overread.suites.tools.matching import answer_matches, reference_calls
from overread.suites.tools.types import Call, Mode, ToolCase, ToolItem

T = TypeVar("T")

NOTE = (
    "The blind floor reads neither question nor image and is fitted on the scored references: at each position the "
    "commonest tool with its commonest arguments, and one answer for all."
)
# So that a call is well formed where the commonest arguments are not.
_FILLER = {"RegionAttributeDescription": {"bbox": "(0, 0, 100, 100)", "attribute": "appearance"}}
_CANDIDATE_ANSWERS = 200

Policy = Callable[[ToolItem], tuple[Sequence[Call], str]]


def step_of(assignment: str) -> int:
    return int(assignment.rpartition("-s")[2])


def controls(items: Sequence[ToolItem], assignments: Sequence[Assignment[ToolCase]], mode: Mode) -> tuple[Agent, Agent]:
    """The oracle and the blind policy."""
    by_id = {item.case.id: item for item in items}
    item_of = {assignment.id: by_id[assignment.cases[0].id] for assignment in assignments}

    def oracle(item: ToolItem) -> tuple[Sequence[Call], str]:
        return reference_calls(item, first_of_turn=mode == "step"), item.reference.answer

    return _playing(oracle, item_of, mode), _playing(_blind(items, mode), item_of, mode)


def _playing(policy: Policy, item_of: Mapping[str, ToolItem], mode: Mode) -> Agent:
    def control(environment: Environment) -> None:
        calls, answer = policy(item_of[environment.id])
        if mode == "step":
            calls = () if environment.brief.data["answer_now"] else calls[step_of(environment.id) :][:1]
        for call in () if mode == "backbone" else calls:
            environment.call(call.tool, **call.arguments)
        if mode != "step" or not calls:
            environment.submit(answer)

    return control


def _commonest(values: Iterable[T]) -> T:
    counts = Counter(values)
    return min(counts, key=lambda value: (-counts[value], str(value)))


def _blind(items: Sequence[ToolItem], mode: Mode) -> Policy:
    routes = [reference_calls(item, first_of_turn=mode == "step") for item in items]
    if mode == "step":
        longest = max(map(len, routes))
        usual = tuple(_commonest(route[n].tool for route in routes if n < len(route)) for n in range(longest))
    else:
        usual = _commonest(tuple(call.tool for call in route) for route in routes)
    examples = {}
    for tool in {call.tool for route in routes for call in route}:
        its = (call.arguments for route in routes for call in route if call.tool == tool)
        examples[tool] = json.loads(
            _commonest(json.dumps({k: "" if k == "image" else v for k, v in a.items()}) for a in its)
        )
    candidates = [
        text for text, _ in Counter(sorted(i.reference.answer for i in items)).most_common(_CANDIDATE_ANSWERS)
    ]
    answer = max(candidates, key=lambda text: sum(answer_matches(text, item.reference) for item in items))

    def policy(item: ToolItem) -> tuple[Sequence[Call], str]:
        # In gold mode the route is in the brief, so following it takes no sight.
        tools = [call.tool for call in item.reference.calls] if mode == "gold" else usual
        calls = []
        for tool in tools:
            arguments = _FILLER.get(tool, {}) | {name: value for name, value in examples[tool].items() if value}
            calls.append(
                Call(
                    tool=tool,
                    arguments=arguments | ({"image": item.case.image_name} if "image" in examples[tool] else {}),
                )
            )
        return calls, answer

    return policy
