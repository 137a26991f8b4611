"""What a judge is asked: whether an answer means the same as the reference, and what an unread reply answers."""

from functools import cache
from typing import Any, Literal

from pydantic import BaseModel, Field, FiniteFloat, StrictBool, create_model

from overread.core.episode import Episode
from overread.core.judge import Judge, Question
from overread.core.submission import answer_text
from overread.core.texts import text_of
from overread.metrics.answers import strip_reasoning
from overread.suites.qa.options import QAOptions
from overread.suites.qa.scene import brief_text
from overread.suites.qa.types import LETTERS, ItemType, QACase


class Agreement(BaseModel):
    reason: str
    correct: StrictBool


def agreement(judge: Judge, question: str, reference: str, answer: str) -> Agreement:
    """Whether the answer states what the reference states."""
    material = {"question": question, "reference": reference, "answer": answer}
    return judge.verdict(Question(text_of(__package__, "rubric.jinja"), material, Agreement))


def judged_reading(judge: Judge, case: QACase, options: QAOptions, episode: Episode) -> tuple[Any, str]:
    """The answer that the judge finds in the reply, or None, and its reason. It gets the case and no reference."""
    reply = strip_reasoning(answer_text(episode.submission))
    material = {"question": brief_text(case, options, episode.frames), "reply": reply}
    rubric = text_of(__package__, "reader.jinja", kind=case.type)
    verdict = judge.verdict(Question(rubric, material, _reading_form(case.type, len(case.options))))
    return verdict.answer, verdict.reason


@cache
def _reading_form(kind: ItemType, option_count: int) -> type[Any]:
    """The schema of a reading, which allows only the answers that the question does."""
    forms: dict[str, Any] = {"yes_no": Literal["yes", "no"], "open": str, "box": tuple[(FiniteFloat,) * 4]}  # type: ignore[misc]
    form = forms.get(kind) or Literal[tuple(LETTERS[:option_count])]
    answer: Any = (form | None, Field(description="Null for no answer."))
    return create_model("Reading", reason=(str, ...), answer=answer)
