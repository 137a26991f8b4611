"""Putting a scorer's question to a judge model, and accepting only a verdict that fits its schema."""

import json
from collections.abc import Callable

from pydantic import ValidationError

from overread.agents.faults import ReplyFault
from overread.core.episode import Usage
from overread.core.judge import Question, V
from overread.core.model import Message, Model
from overread.core.records import problems
from overread.core.texts import text_of
from overread.errors import Unavailable
from overread.metrics.answers import json_source, strip_reasoning

_ATTEMPTS = 3


def judge_prompt(question: Question[V]) -> str:
    return text_of(
        __package__,
        "judge.jinja",
        rubric=question.rubric,
        material=json.dumps(dict(question.material), ensure_ascii=False, indent=1),
        schema=json.dumps(question.verdict_type.model_json_schema()),
    )


async def ask_judge(model: Model, question: Question[V], charge: Callable[[Usage], None]) -> V:
    """The judge's verdict. Raises `Unavailable` if the judge fails, or keeps replying with something else."""
    messages = [Message("user", judge_prompt(question))]
    for _ in range(_ATTEMPTS):
        try:
            reply = await model.reply(messages)
        except Unavailable as fault:
            if isinstance(fault, ReplyFault):
                charge(fault.usage)
            raise Unavailable(f"judge_{fault.reason}", fault.detail) from fault
        charge(reply.usage)
        # The whole reply must be the verdict. Searching prose for one could find the agent's text, quoted back.
        text = json_source(strip_reasoning(reply.message.text), alone=True)
        try:
            return question.verdict_type.model_validate_json(text)
        except ValidationError as error:
            problem = problems(error)
        messages += [reply.message, Message("user", text_of(__package__, "judge_again.jinja", problem=problem))]
    raise Unavailable("judge_invalid", problem)
