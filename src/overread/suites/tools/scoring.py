"""Scoring one step, or one whole rollout, against the reference's calls and answer.

A *rollout* is the calls that an agent made on a task and its answer. A *route* is a sequence of tools.
"""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest

from pydantic import BaseModel, Field, JsonValue

from overread.core.environment import SUBMIT
from overread.core.episode import CallStep, Episode
from overread.core.judge import Judge, Question
from overread.core.score import NOT_OBSERVED, Check, Metric, Score, Tally
from overread.core.submission import answer_text
from overread.core.texts import data_of
from overread.errors import Unavailable
from overread.metrics.answers import strip_reasoning
from overread.metrics.boxes import box_iou
from overread.metrics.grading import token_f1
from overread.suites.tools.toolbox import box_of
from overread.suites.tools.types import NOT_LAST, Call, Mode, ToolCase, ToolItem, ToolReference

_ARGUMENT_ERRORS = ("bad_arguments", "tool_error")
ANOTHER_ROUTE = "another route"
REASONING = ("f_acc", "c_s", "s_comp")
_STEP = (
    Metric("inst_acc", "InstAcc", "Steps of the reference's kind (a call or the answer), without an error."),
    Metric("tool_acc", "ToolAcc", "Tool steps: the same tool as the reference."),
    Metric("arg_acc", "ArgAcc", "Tool steps: the same tool, with exactly the same arguments."),
    Metric("summ_acc", "SummAcc", "Final steps: the answer holds the reference's phrase."),
    Metric(
        "arg_match", "Argument match", "Tool steps: the same tool, with arguments compared by box IoU and token F1."
    ),
)
_ROLLOUT = (
    Metric("answer_match", "Answer match", "The answer holds the reference's phrase, by SummAcc's rule."),
    Metric("g_acc", "Gacc", "Judged: the answer means what the reference does.", judged=True),
    Metric("tool_f1", "Tool F1", "The well-formed calls against the reference's, in any order."),
    Metric("strict_success", "Strict success", "The reference's tools in its order, without an error, then an answer."),
    Metric("f_acc", "Facc", "Judged: the reasoning follows a sensible order.", judged=True),
    Metric("c_s", "Cs", "Judged: the tools' evidence is used.", judged=True),
    Metric("s_comp", "Scomp", "Judged: all needed findings are present.", judged=True),
)
_ANSWER_AS_PUBLISHED = Metric(
    "answer_acc_published",
    "Answer accuracy as published",
    "By GTA's evaluator, in which a reference that begins or ends in punctuation does not match itself.",
    oracle_may_fall_short=True,
)
# Every mode lists MedCTA's eight, and says which of them it cannot observe.
_PUBLISHED = ("inst_acc", "tool_acc", "arg_acc", "summ_acc", "g_acc", *REASONING)
_MOST_CHARACTERS = 4000
_PASSING_RATING = 0.7
_ACTION = re.compile(r"\baction[*_` ]{0,6}:", re.I)


def names_image(path: object, case: ToolCase) -> bool:
    """Whether `path` names the case's image. Only the file name counts, so the path may be relative or absolute."""
    return str(path).strip().replace("\\", "/").rpartition("/")[2] == case.image_name.rpartition("/")[2]


def _canonical(arguments: Mapping[str, JsonValue], item: ToolItem) -> dict[str, JsonValue]:
    """`arguments` with the image under the case's name for it.

    A task has one image, so an outdated path in the reference's own calls names it too.
    """
    known = [call.arguments["image"] for call in item.reference.calls if "image" in call.arguments]
    if "image" in arguments and (names_image(arguments["image"], item.case) or arguments["image"] in known):
        return {**arguments, "image": item.case.image_name}
    return dict(arguments)


def reference_calls(item: ToolItem, *, first_of_turn: bool = False) -> list[Call]:
    """The reference's calls, with canonical arguments. Step mode takes only the first call of each turn."""
    calls = [turn.calls[0] for turn in item.reference.turns] if first_of_turn else item.reference.calls
    return [call.model_copy(update={"arguments": _canonical(call.arguments, item)}) for call in calls]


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


def _tool_f1(used: Sequence[str], expected: Sequence[str]) -> float:
    return 2 * (Counter(used) & Counter(expected)).total() / (len(used) + len(expected)) if used or expected else 1.0


def answer_matches(answer: str, reference: ToolReference) -> bool:
    """Whether `answer` has a phrase of every whitelist group and none of the blacklist, as whole words in any case."""

    def holds(phrase: str) -> bool:
        phrase = phrase.strip()
        # A word boundary beside punctuation could never match, so it is asked for beside letters and digits only.
        before, after = (r"\b" if re.match(r"\w", edge) else "" for edge in (phrase[:1], phrase[-1:]))
        return bool(phrase and re.search(before + re.escape(phrase) + after, answer, re.I))

    return all(any(map(holds, group)) for group in reference.whitelist) and not any(map(holds, reference.blacklist))


def _answer_as_published(episode: Episode, reference: ToolReference) -> dict[str, float]:
    """GTA reads the last message alone, with its reasoning, and wants a word boundary at both ends of a phrase."""
    answer = "" if (episode.submission or {}).get(NOT_LAST) else answer_text(episode.submission)

    def holds(phrase: str) -> bool:
        return bool(re.search(rf"\b{re.escape(phrase)}\b", answer, re.I))

    right = all(any(map(holds, group)) for group in reference.whitelist) and not any(map(holds, reference.blacklist))
    return {_ANSWER_AS_PUBLISHED.key: float(right and bool(answer))}


def step_of(assignment: str) -> int:
    """In step mode, which of the reference's assistant turns an assignment asks for, counted from 0."""
    return int(assignment.rpartition("-s")[2])


@dataclass(frozen=True)
class Departure:
    """The first place where a rollout differs from the reference. `step` counts from 1, and the answer comes last."""

    kind: str
    step: int
    detail: str


@dataclass
class Rollout:
    """An episode's calls and answer, beside the reference's."""

    episode: Episode
    item: ToolItem

    @cached_property
    def expected(self) -> list[Call]:
        return reference_calls(self.item)

    @cached_property
    def calls(self) -> list[CallStep]:
        return [call for call in self.episode.calls if call.tool != SUBMIT or call.error]

    @cached_property
    def answer(self) -> str:
        return strip_reasoning(answer_text(self.episode.submission)).strip()

    def error_of(self, call: CallStep) -> str | None:
        """The kind of mistake. A call equal to one of the reference's is never an argument error."""
        # The published tool raises on a region without coordinates, and the reference has some such calls.
        no_box = call.tool == "RegionAttributeDescription" and box_of(str(call.arguments.get("bbox"))) is None
        if call.error == "api_error" and not no_box:
            return "api_error"
        if call.error in (*_ARGUMENT_ERRORS, "api_error"):
            arguments = _canonical(call.arguments, self.item)
            equal = any((each.tool, each.arguments) == (call.tool, arguments) for each in self.expected)
            return None if equal else "argument_error"
        return call.error and "protocol_error"

    @property
    def used(self) -> list[str]:
        """The tools of the calls that were well formed."""
        return [call.tool for call in self.calls if not self.error_of(call)]

    @cached_property
    def departure(self) -> Departure | None:
        route = [call.tool for call in self.expected]
        same_tools = Counter(self.used) == Counter(route) and len(self.used) == len(self.calls) and bool(self.answer)
        for step, (call, wanted) in enumerate(zip_longest(self.calls, route), start=1):
            if call is None:
                if self.answer:
                    return Departure("premature_stop", step, f"it answered where the reference calls {wanted}")
                break
            if error := self.error_of(call):
                return Departure(error, step, call.result.text)
            if call.tool != wanted:
                kind = "reordered" if same_tools else "wrong_tool" if wanted else "over_call"
                instead = f"calls {wanted}" if wanted else "answers"
                return Departure(kind, step, f"it called {call.tool} where the reference {instead}")
        return None if self.answer else Departure("no_answer", len(self.calls) + 1, "it gave no answer")


def metrics_of(mode: Mode) -> tuple[Metric, ...]:
    return (*((*_STEP, *_ROLLOUT) if mode == "step" else (*_ROLLOUT, *_STEP)), _ANSWER_AS_PUBLISHED)


def score_step(rollout: Rollout) -> Score:
    """Score an episode of step mode. Only the agent's first action counts."""
    item, call = rollout.item, next(iter(rollout.calls), None)
    step, route = step_of(rollout.episode.assignment), reference_calls(item, first_of_turn=True)
    error = rollout.error_of(call) if call else (None if rollout.answer else "empty")
    values: dict[str, float | Tally]
    if step < len(route):
        wanted, given = route[step], _canonical(call.arguments, item) if call else {}
        right = call is not None and call.tool == wanted.tool
        values = {"inst_acc": float(call is not None and not error), "tool_acc": float(right)}
        values["arg_acc"] = float(right and given == wanted.arguments)
        values["arg_match"] = right * argument_similarity(given, wanted.arguments)
        failure = error or (None if right else "wrong_tool" if call else "premature_stop")
        passed, expected = not failure, wanted.tool
    else:
        passed, expected = not call and answer_matches(rollout.answer, item.reference), item.reference.answer
        values = {"inst_acc": float(not call and not error), "summ_acc": float(passed)}
        values |= _answer_as_published(rollout.episode, item.reference)
        failure = error or ("over_call" if call else None)
    unobserved = dict.fromkeys(("g_acc", *REASONING), NOT_OBSERVED)
    return Score(
        case=item.case.id,
        passed=passed,
        values=values | dict.fromkeys(unobserved, 0.0),
        unscored=unobserved,
        failure=failure,
        answer=call.tool if call else rollout.answer,
        expected=expected,
    )


def score_rollout(rollout: Rollout, mode: Mode, judge: Judge) -> Score:
    """A rollout passes if its answer is right, by the reference's phrase or by the judge, whatever its route."""
    reference, with_tools = rollout.item.reference, mode != "backbone"
    rated, unscored, checks = _judge_rollout(rollout, ("g_acc", *REASONING) if with_tools else ("g_acc",), judge)
    matches = answer_matches(rollout.answer, reference)
    passed = matches or rated["g_acc"] >= _PASSING_RATING
    values: dict[str, float | Tally] = {"answer_match": float(matches), **rated}
    values |= _answer_as_published(rollout.episode, reference)
    departure = rollout.departure if with_tools else None
    if with_tools:
        values["tool_f1"] = _tool_f1(rollout.used, [call.tool for call in rollout.expected])
        values["strict_success"] = float(not departure)
    if departure:
        detail = f"step {departure.step}: {departure.detail}"
        checks.insert(0, Check(name=ANOTHER_ROUTE if passed else "first departure", passed=passed, detail=detail))
    unobserved = {key: NOT_OBSERVED for key in _PUBLISHED if key not in values}
    return Score(
        case=rollout.item.case.id,
        passed=passed,
        values=values | dict.fromkeys(unobserved, 0.0),
        unscored=unscored | unobserved,
        failure=None if passed else departure.kind if departure else None if rollout.answer else "empty",
        answer=rollout.answer,
        expected=reference.answer,
        checks=tuple(checks),
    )


# This class's name is in the schema that the judge is shown, and verdicts are cached by their prompt.
class Rating(BaseModel):
    reason: str
    score: float = Field(ge=0, le=1, strict=True)


def _judge_rollout(
    rollout: Rollout, keys: tuple[str, ...], judge: Judge
) -> tuple[dict[str, float], dict[str, str], list[Check]]:
    """The judged metrics' values, the reasons for those that are unscored, and the judge's explanations.

    The judge is not asked where the agent gave nothing, or exactly what the reference has.
    """
    reference, values, unscored, checks = rollout.item.reference, {}, {}, []
    same_answer = rollout.answer.casefold() == reference.answer.strip().casefold()
    made = [(call.tool, _canonical(call.arguments, rollout.item)) for call in rollout.calls]
    same_steps = made == [(call.tool, call.arguments) for call in rollout.expected]
    for key in keys:
        nothing = not rollout.answer and (key == "g_acc" or not rollout.calls)
        if nothing or (same_answer and (key == "g_acc" or same_steps)):
            values[key] = float(not nothing)
            continue
        material = {"question": rollout.item.case.question}
        material |= (
            {"reference": reference.answer, "answer": rollout.answer} if key == "g_acc" else _trajectories(rollout)
        )
        try:
            rating = judge.verdict(Question(data_of(__package__, "rubrics.toml")[key].strip(), material, Rating))
        except Unavailable as error:
            values[key], unscored[key] = 0.0, error.reason
        else:
            values[key] = rating.score
            checks.append(
                Check(name=key, passed=rating.score >= _PASSING_RATING, detail=f"{rating.score:g}: {rating.reason}")
            )
    return values, unscored, checks


def _trajectories(rollout: Rollout) -> dict[str, str]:
    reference = rollout.item.reference
    thoughts = {reply.turn: _thought(reply.text) for reply in rollout.episode.replies}
    agent_steps = [
        {
            "thought": thoughts.pop(call.turn, ""),
            "tool": call.tool,
            "arguments": call.arguments,
            "result": call.result.text[:_MOST_CHARACTERS],
        }
        for call in rollout.calls
    ]
    reference_steps = [
        {"thought": turn.thought, **call.model_dump()} for turn in reference.turns for call in turn.calls
    ]
    return {
        "reference_steps": json.dumps([*reference_steps, {"answer": reference.answer}], ensure_ascii=False),
        "agent_steps": json.dumps([*agent_steps, {"answer": rollout.answer[:_MOST_CHARACTERS]}], ensure_ascii=False),
    }


def _thought(reply: str) -> str:
    """The text before a reply's action. A result that the model made up after it must not pass for a finding."""
    return _ACTION.split(reply, maxsplit=1)[0][:_MOST_CHARACTERS]
