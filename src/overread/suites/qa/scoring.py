"""Holding one reply against one reference."""

from dataclasses import dataclass, field

from pydantic import BaseModel, StrictBool

from overread.core.episode import Episode
from overread.core.judge import Judge, Question
from overread.core.score import Check, Score, Tally
from overread.core.submission import answer_text
from overread.core.texts import text_of
from overread.errors import Unavailable
from overread.metrics.answers import extract_box
from overread.metrics.boxes import Box, box_iou
from overread.metrics.generation import bleu_from_statistics, bleu_statistics
from overread.metrics.grading import grade, same_answer, token_f1
from overread.suites.qa.metrics import bleu_tally, class_tally
from overread.suites.qa.options import QAOptions
from overread.suites.qa.types import LETTERS, QAItem

# MedBenchAgent's thresholds for counting a box or a text as correct. The margin absorbs rounding:
# a box of exactly half the reference must pass in every convention.
IOU_CORRECT = BLEU_CORRECT = 0.5 - 1e-9


class Agreement(BaseModel):
    reason: str
    correct: StrictBool


@dataclass(frozen=True)
class Reading:
    """A reply as it was read, and what it earns by rule."""

    answer: str
    correct: bool
    rule: str
    failure: str | None
    values: dict[str, float | Tally] = field(default_factory=dict)


def score_item(episode: Episode, item: QAItem, options: QAOptions, judge: Judge) -> Score:
    reading = read_reply(answer_text(episode.submission), item, options)
    judged, unscored, checks = reading.correct, {}, []
    # A text with a high BLEU can still have the side wrong, so only identical texts go unjudged.
    if item.case.type in ("open", "text") and reading.answer and not same_answer(reading.answer, expected(item)):
        material = {"question": item.case.question, "reference": expected(item), "answer": reading.answer}
        try:
            verdict = judge.verdict(Question(text_of(__package__, "rubric.jinja"), material, Agreement))
        except Unavailable as error:
            judged, unscored = False, {"judged_accuracy": error.reason}
        else:
            judged = verdict.correct
            checks.append(Check(name="judge", passed=verdict.correct, detail=verdict.reason))
    return Score(
        case=item.case.id,
        passed=reading.correct,
        values={"accuracy": float(reading.correct), **reading.values, "judged_accuracy": float(judged)},
        unscored=unscored,
        failure=reading.failure,
        answer=reading.answer,
        expected=expected(item),
        rule=reading.rule,
        checks=tuple(checks),
    )


def expected(item: QAItem) -> str:
    if item.reference.box:
        return _box_text(item.reference.box)
    return _lettered(item, item.reference.answer)


def read_reply(reply: str, item: QAItem, options: QAOptions) -> Reading:
    kind, truth, task = item.case.type, item.reference.answer, item.reference.task
    if kind == "box":
        return _read_box(reply, item, options)
    graded = grade(reply, kind, truth, item.case.options)
    said, correct = graded.said, graded.correct
    values: dict[str, float | Tally]
    if kind == "open":
        values = {"token_f1": token_f1(said, truth) if said else 0.0}
    elif kind == "text":
        statistics = bleu_statistics(said, truth)
        values, correct = {"bleu": bleu_tally(task, statistics)}, bleu_from_statistics(statistics) >= BLEU_CORRECT
    else:
        values = {"macro_f1": class_tally(task, truth, said or None)}
    return Reading(_lettered(item, said), correct, graded.rule, graded.failure, values)


def _read_box(reply: str, item: QAItem, options: QAOptions) -> Reading:
    found = extract_box(reply, order=options.box_order)
    box = answered_box(reply, item, options)
    iou = round(box_iou(box, item.reference.box), 12) if box and item.reference.box else 0.0
    return Reading(_box_text(box) if box else "", iou >= IOU_CORRECT, found.rule, found.failure, {"iou": iou})


def answered_box(reply: str, item: QAItem, options: QAOptions) -> Box | None:
    """The reply's box in original pixels."""
    written = extract_box(reply, order=options.box_order).value
    return options.box_in_pixels(written, item.case.images[0]) if written else None


def _lettered(item: QAItem, answer: str) -> str:
    options = item.case.options
    return f"{LETTERS[options.index(answer)]}. {answer}" if answer in options else answer


def unlettered(item: QAItem, answer: str) -> str:
    """The option's own text, from a score's answer."""
    return answer[3:] if answer[3:] in item.case.options and answer == _lettered(item, answer[3:]) else answer


def _box_text(box: Box) -> str:
    return "[" + ", ".join(f"{round(number, 1):g}" for number in box) + "]"
