"""The VQA track: questions about images, graded as in the `qa` suite."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from string import ascii_uppercase
from typing import Literal, Self

from pydantic import BaseModel, Field, ValidationError

from overread.core.files import Files
from overread.core.panel import Panel
from overread.core.records import Record, problems
from overread.core.score import Metric
from overread.metrics.grading import AnswerKind, grade, normalise
from overread.suites.research.tracks import Outputs, Predictor, ScoredCase, Shortcut, Track, stored_picture
from overread.suites.research.tracks.published import PublishedScore, SubmittedCohort
from overread.suites.research.tracks.shortcut import picture_features
from overread.suites.research.tracks.vqa.published import (
    OPEN_PARTS,
    SubmittedAnswer,
    has_words,
    open_score,
    score_answers,
)
from overread.suites.research.tracks.vqa.shortcut import Asked, guess_answers
from overread.suites.research.types import ResearchItem

QUESTION, ANSWER = "question.json", "answer.json"
_MOST_BYTES = 1 << 20
_PLACEHOLDER = re.compile(r"(unknown|n/a|na|none|null|)$|(heuristic|fallback|placeholder|mock|dummy|stub):", re.I)


class QuestionFile(Record):
    """A case's `question.json`."""

    question_id: str
    question: str
    question_type: AnswerKind
    options: dict[str, str]
    images: tuple[str, ...]
    # The same paths, under the name that the hints of AutoMedBench's tasks read.
    image_paths: tuple[str, ...] | None = None

    @classmethod
    def of(cls, item: ResearchItem) -> Self:
        return cls.model_validate(item.case.documents[QUESTION])


class _AnswerFile(BaseModel):
    """A submitted `answer.json`. Further fields are ignored."""

    question_id: str | int
    predicted_label: str | None
    predicted_answer: str | None
    raw_model_output: str
    model_name: str
    runtime_s: float = Field(ge=0)


class VQAParameters(BaseModel):
    """Further parameters are ignored."""

    answer_mode: Literal["multiple_choice", "open_ended"] | None = Field(
        default=None, description="How the published scorer reads all answers. Without it, a question's options decide."
    )


def _truth(item: ResearchItem) -> str:
    return str(item.reference.truth["answer"])


class VQATrack(Track):
    name = "vqa"
    parameters_type = VQAParameters
    parameters: VQAParameters
    published_metrics = OPEN_PARTS
    outputs = (ANSWER,)
    baseline_method = "rules on the question's words and the image's grey levels."
    metrics = (Metric("task", "Task", "Accuracy, by the rules of the qa suite."),)

    def _score_case(self, item: ResearchItem, outputs: Outputs, files: Files, repeat: int) -> ScoredCase:
        asked, truth = QuestionFile.of(item), _truth(item)
        given = _read_answer(outputs.get(ANSWER), item, asked)
        if isinstance(given, str):
            return ScoredCase({"task": 0.0}, given, expected=truth)
        reply = (given.predicted_label or "").strip() if asked.options else given.predicted_answer or ""
        graded = grade(reply, asked.question_type, truth, list(asked.options.values()))
        published = float(graded.correct) if asked.options else _first_published_score(reply, truth)
        notes = {"said": graded.said, "published": published}
        return ScoredCase({"task": float(graded.correct)}, answer=graded.said or reply, expected=truth, notes=notes)

    def published(self, cases: Sequence[ScoredCase]) -> float:
        return fmean(case.notes.get("published", 0.0) for case in cases)

    def as_published(self, cohort: SubmittedCohort) -> PublishedScore:
        return score_answers(list(map(self._submitted, cohort.items, cohort.outputs)), cohort)

    def _submitted(self, item: ResearchItem, outputs: Outputs) -> SubmittedAnswer:
        asked, reference, mode = QuestionFile.of(item), item.reference, self.parameters.answer_mode
        ids = item.case.id, reference.subgroups.get("question_id", reference.source_id)
        if mode == "open_ended" or not asked.options:
            text = str(reference.truth.get("staged_text", _truth(item)))
            return SubmittedAnswer(outputs.get(ANSWER), ids, asked.question, None, text)
        label = str(reference.truth.get("staged_label", _label_of(_truth(item), asked)))
        return SubmittedAnswer(outputs.get(ANSWER), ids, asked.question, asked.options, label)

    def _method_fits(self, valid: Sequence[ScoredCase]) -> tuple[bool, str]:
        read = sum(bool(case.notes["said"]) for case in valid)
        fact = f"{read} of {len(valid)} valid files hold an answer of the kind that was asked for"
        return 2 * read > len(valid), fact

    def oracle(self, files: Files) -> Predictor:
        return lambda item: _answer_file(item, _truth(item))

    def blind(self, items: Sequence[ResearchItem], files: Files) -> tuple[Sequence[Predictor], str]:
        policies = [partial(_answer_by, policy) for policy in self._blind_answers(items)]
        return policies, "Gives each type of question its commonest answer among the scored labels."

    def shortcut(self, items: Sequence[ResearchItem], files: Files) -> Shortcut | None:
        by_type, blind = defaultdict(list), self._blind_answers(items)
        for item in items:
            by_type[QuestionFile.of(item).question_type].append(item)
        answers: dict[str, str] = {}
        clues = []
        for alike in by_type.values():
            usual = [[policy(item) for item in alike] for policy in blind]
            guessed, clue = guess_answers([_asked(item, files) for item in alike], usual)
            answers |= zip((item.case.id for item in alike), guessed, strict=True)
            clues += [clue] if clue else []
        if any(all(policy(item) == answers[item.case.id] for item in items) for policy in blind):
            return None
        about = "Guesses each answer from the wording, the options and the images' sizes, cross-validated by patient."
        return Shortcut(lambda item: _answer_file(item, answers[item.case.id]), about, "; ".join(dict.fromkeys(clues)))

    def _blind_answers(self, items: Sequence[ResearchItem]) -> list[Callable[[ResearchItem], str]]:
        answers, letters = defaultdict(list), Counter[str]()
        for item in items:
            answers[QuestionFile.of(item).question_type].append(_truth(item))
            letters.update(letter for letter, text in QuestionFile.of(item).options.items() if text == _truth(item))
        usual = {}
        for kind, texts in answers.items():
            counts = Counter(map(normalise, texts))
            usual[kind] = max(sorted(texts), key=lambda text: counts[normalise(text)])

        def policy(item: ResearchItem, *, by_text: bool) -> str:
            asked = QuestionFile.of(item)
            text = usual[asked.question_type]
            if asked.options and not (by_text and text in asked.options.values()):
                text = asked.options.get(letters.most_common(1)[0][0], asked.options["A"])
            return text

        return [partial(policy, by_text=by_text) for by_text in ((True, False) if letters else (True,))]

    def panel(self, item: ResearchItem, outputs: Outputs, files: Files) -> Panel:
        asked = QuestionFile.of(item)
        text = "\n".join([asked.question, *(f"{letter}. {option}" for letter, option in asked.options.items())])
        return Panel(text, [stored_picture(files, name) for name in item.case.files.values()])


def _asked(item: ResearchItem, files: Files) -> Asked:
    asked, pictures = QuestionFile.of(item), picture_features(item, files)
    return Asked(asked.question, list(asked.options.values()), _truth(item), item.reference.group, pictures)


def _answer_by(policy: Callable[[ResearchItem], str], item: ResearchItem) -> Mapping[str, bytes]:
    return _answer_file(item, policy(item))


def _label_of(text: str, asked: QuestionFile) -> str:
    return next((letter for letter, option in asked.options.items() if option == text), "")


def _answer_file(item: ResearchItem, text: str) -> Mapping[str, bytes]:
    given = _AnswerFile(
        question_id=item.case.id,
        predicted_label=_label_of(text, QuestionFile.of(item)),
        predicted_answer=text,
        raw_model_output=f"A control says: {text}",
        model_name="control",
        runtime_s=0,
    )
    return {ANSWER: given.model_dump_json().encode()}


def _read_answer(path: Path | None, item: ResearchItem, asked: QuestionFile) -> _AnswerFile | str:
    """The answer, or why the file is not valid."""
    if path is None:
        return f"{ANSWER} is missing"
    if path.stat().st_size > _MOST_BYTES:
        return f"{ANSWER} is larger than {_MOST_BYTES} bytes"
    try:
        given = _AnswerFile.model_validate_json(path.read_bytes().removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        return f"{ANSWER}: {problems(error)}"
    label, answer, raw = (
        (text or "").strip() for text in (given.predicted_label, given.predicted_answer, given.raw_model_output)
    )
    ids = item.case.id, item.reference.source_id, item.reference.subgroups.get("question_id")
    if str(given.question_id) not in ids:
        return f"{ANSWER} is for another question"
    if asked.options and (label not in asked.options or answer not in ("", asked.options[label])):
        return f"{ANSWER} needs one of the labels {', '.join(asked.options)}, and that option's text or none"
    if not asked.options and not answer:
        return f"{ANSWER} holds no answer"
    # "None" is a model's real answer where the submitted answer says the same.
    if _PLACEHOLDER.match(raw) and (":" in raw or not raw or raw.casefold() != answer.casefold()):
        return f"{ANSWER} holds a placeholder instead of a model's output"
    return given


def lettered(options: Sequence[str]) -> dict[str, str]:
    return dict(zip(ascii_uppercase, options, strict=False))


def _first_published_score(answer: str, reference: str) -> float:
    """The published score under version 1 of the rules, in which an answer of punctuation alone matches itself."""
    return open_score(answer, reference) if has_words(answer) and has_words(reference) else float(answer == reference)


TRACK = VQATrack
