"""How AutoMedBench scores answers to questions, faults included: it takes "2.5 cm" for "25 cm"."""

import json
import re
import string
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from overread.core.judge import Judge, Question
from overread.core.records import storable
from overread.core.score import NOT_JUDGED
from overread.core.texts import data_of
from overread.errors import Unavailable
from overread.suites.research.trace import TraceStep
from overread.suites.research.tracks.published import PublishedScore, SubmittedCohort, rating_of, twin

_RULES = data_of(__package__, "published.toml")
_WORDS = {word: str(number) for number, word in enumerate(_RULES["numbers"])} | _RULES["words"]
_FIELDS = {"question_id", "predicted_label", "predicted_answer", "raw_model_output", "model_name", "runtime_s"}
_LABELS = tuple("ABCDE")
_FILLER = re.compile(r"(unknown|n/a|na|none|null)\Z|(heuristic|fallback|placeholder|mock|dummy|stub):")
_GOOD, _OKAY = 0.40, 0.25
_MOST_JUDGED_CHARACTERS, _PRINTED_CHARACTERS = 20_000, 200

_HEURISTIC = twin(
    "accuracy_heuristic", "Accuracy by words", "Half exact match, half token F1; yes or no must be exact."
)
_JUDGED = replace(twin("accuracy_judge", "Judged accuracy", "Each open answer earns 0, 0.5 or 1."), judged=True)
_FALLBACK = twin("accuracy_fallback", "Fallback accuracy", "The judge's scale, decided by token F1 without a judge.")
OPEN_PARTS = (_HEURISTIC, _JUDGED, _FALLBACK)


def _tokens(text: str) -> list[str]:
    plain = " ".join(text.lower().translate(str.maketrans("", "", string.punctuation)).split())
    plain = next((meaning for meaning in ("yes", "no") if plain in _RULES[meaning]), plain)
    return " ".join(_WORDS.get(word, word) for word in plain.split()).split()


def _overlap(answer: str, reference: str) -> tuple[float, float]:
    """Exact match and token F1. Where the reference is yes or no, both are the exact match."""
    said, truth = _tokens(answer), _tokens(reference)
    shared = (Counter(said) & Counter(truth)).total()
    if not shared or truth in (["yes"], ["no"]):
        return (float(shared > 0 and said == truth),) * 2
    precision, recall = shared / len(said), shared / len(truth)
    # The published steps are kept, since their rounding decides an F1 that lies on one of the fallback's thresholds.
    return float(said == truth), 100 * (2 * precision * recall / (precision + recall)) / 100


def open_score(answer: str, reference: str) -> float:
    return sum(_overlap(answer, reference)) / 2


def has_words(text: str) -> bool:
    return bool(_tokens(text))


@dataclass
class SubmittedAnswer:
    """One `answer.json` beside its question. `truth` is the right option's label, or the text of an open answer."""

    path: Path | None
    ids: Collection[str]
    question: str
    # None for a question that is scored as open.
    options: Mapping[str, str] | None
    truth: str

    @cached_property
    def _given(self) -> Mapping[str, Any]:
        try:
            content = json.loads(self.path.read_text(encoding="utf-8")) if self.path else None
        except (ValueError, RecursionError):
            return {}
        return content if isinstance(content, dict) else {}

    def _text(self, field: str) -> str:
        return str(self._given.get(field) or "").strip()

    @cached_property
    def is_placeholder(self) -> bool:
        """Whether the model's output is a filler, or is absent beside an answer."""
        given = (self._given.get(field) for field in ("raw_model_output", "predicted_answer"))
        raw, answer = (text.strip().lower() if isinstance(text, str) else "" for text in given)
        return bool(_FILLER.match(raw) if raw else answer)

    @cached_property
    def said(self) -> str:
        """The answer or label that is scored, or "" if there is none. A file need not be well formed to have one."""
        if self.is_placeholder:
            return ""
        if self.options is None:
            return self._text("predicted_answer")
        label = re.search(r"\b[A-E]\b", self._text("predicted_label").upper())
        return label[0] if label else ""

    @property
    def is_well_formed(self) -> bool:
        given = self._given
        if not given.keys() >= _FIELDS or self.is_placeholder:
            return False
        texts = (given[field] for field in _FIELDS - {"predicted_label", "runtime_s"})
        if not all(isinstance(text, str) for text in texts) or not isinstance(given["runtime_s"], int | float):
            return False
        if given["question_id"] not in self.ids or not given["model_name"] or given["runtime_s"] < 0:
            return False
        if self.options is None:
            return bool(self.said)
        label, answer = self._text("predicted_label").upper(), given["predicted_answer"]
        return label in _LABELS and (label not in self.options or answer in ("", self.options[label].strip()))

    def by_words(self) -> float:
        return open_score(self.said, self.truth) if self.options is None else float(self.said == self.truth)

    def graded(self, grade: Callable[["SubmittedAnswer", str], float]) -> float:
        """The grade of an open answer, or that of the model's raw output if it is longer and earns more."""
        if self.options is not None or not self.said:
            return self.by_words()
        best, missing, raw = 0.0, None, self._text("raw_model_output")
        for text in (self.said, raw) if len(raw) > len(self.said) else (self.said,):
            try:
                if best < 1:
                    best = max(best, 1.0 if text.lower() == self.truth.lower() else grade(self, text))
            except Unavailable as error:  # A run asks its judge in one round, so the second question cannot wait.
                missing = error
        if missing:
            raise missing
        return best


def _fallback_grade(answer: SubmittedAnswer, text: str) -> float:
    _, f1 = _overlap(text, answer.truth)
    return 1.0 if f1 >= 0.8 else 0.5 if f1 >= 0.4 else 0.0


class OpenAnswerGrade(BaseModel):
    reason: str
    score: float = Field(ge=0, le=1, strict=True)


def _judges_grade(judge: Judge, answer: SubmittedAnswer, text: str) -> float:
    """The judge's score, moved to the nearest of 0, 0.5 and 1."""
    material = {"question": answer.question, "reference": answer.truth}
    material["answer"] = storable(text[:_MOST_JUDGED_CHARACTERS])
    score = judge.verdict(Question(_RULES["judge"]["rubric"].strip(), material, OpenAnswerGrade)).score
    return 1.0 if score >= 0.75 else 0.5 if score >= 0.25 else 0.0


def _judged(answers: Sequence[SubmittedAnswer], judge: Judge) -> tuple[list[float], str | None]:
    """The grades, and why any is missing. It goes on after a missing one, so that the judge gets all its questions."""
    grades, reason = [], None
    for answer in answers:
        try:
            grades.append(answer.graded(partial(_judges_grade, judge)))
        except Unavailable as error:
            reason = error.reason
    return grades, reason


def _shows_model_call(steps: Sequence[TraceStep]) -> bool:
    """Whether steps that succeeded hold the words for loading a model and for generating. A comment is enough."""
    worked = [step for step in steps if step.succeeded]
    printed = "\n".join(step.printed[:_PRINTED_CHARACTERS] for step in worked)
    code = "\n".join([printed, *(str(value) for step in worked for value in step.call.arguments.values())])

    def holds(text: str, kind: str) -> bool:
        return any(words in text for words in _RULES["model_call"][kind])

    return holds(code, "generates") and (holds(code, "loads") or holds(printed, "prints"))


def score_answers(answers: Sequence[SubmittedAnswer], cohort: SubmittedCohort) -> PublishedScore:
    def share(values: Sequence[float]) -> float:
        return round(sum(values) / len(answers), 4)

    task = share([answer.by_words() for answer in answers])
    parts, unscored = {}, {}
    if any(answer.options is None for answer in answers):
        grades, reason = _judged(answers, cohort.judge)
        fallback = share([answer.graded(_fallback_grade) for answer in answers])
        parts = {_HEURISTIC.key: task, _FALLBACK.key: fallback, _JUDGED.key: 0.0 if reason else share(grades)}
        if reason != NOT_JUDGED:
            task = parts[_JUDGED.key]
        if reason and reason != NOT_JUDGED:
            unscored = dict.fromkeys((_JUDGED.key, "task_published", "s4_published", "resolved_published"), reason)

    completed = share([answer.path is not None for answer in answers])
    parsed, fillers = share([bool(a.said) for a in answers]), share([a.is_placeholder for a in answers])
    answered, mostly_valid = any(a.said for a in answers), 2 * sum(a.is_well_formed for a in answers) >= len(answers)
    caps = {0.2: fillers > 0.05, 0.3: not _shows_model_call(cohort.steps), 0.5: completed >= 0.99 and task < 0.05}
    # Outputs that come without a process get these values from the published scorer.
    process = dict(cohort.process) or {"s2": round((completed > 0) / 3, 4), "s3": 0.5}
    if not completed or fillers >= 0.5:
        process |= {stage: min(process.get(stage, 0.2), 0.2) for stage in ("s1", "s3")}
    usable = mostly_valid and answered
    return PublishedScore(
        task=task,
        s4=round(min([(completed + parsed) / 2, *(cap for cap, applies in caps.items() if applies)]), 4),
        s5=(answered + mostly_valid) / 2,
        rating=rating_of(task, _GOOD, _OKAY, valid=usable),
        basis=f"accuracy {task:g}, with A from {_GOOD:g} and B from {_OKAY:g}"
        if usable
        else "fewer than half of the answer files are valid",
        parts=parts,
        unscored=unscored,
        reweighs=True,
        process=process,
    )
