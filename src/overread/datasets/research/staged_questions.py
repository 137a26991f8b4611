"""AutoMedBench's staged VQA cases: `question.json` with its images, and a private `answer.json`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, JsonValue

from overread.core.records import parse
from overread.core.writer import BenchmarkWriter
from overread.datasets.questions import Question, Questions, yes_or_no
from overread.errors import InputError
from overread.suites.research.tracks.vqa import lettered
from overread.tables import Row, cell_text, read_json, resolve_path


class _Public(BaseModel):
    question_id: str | int | None = None
    question: str
    options: dict[str, str] | list[str] | None = None
    images: list[str]


class _Gold(BaseModel):
    answer_label: str | None = None
    answer_text: str | float | None = None


def staged(
    config: Mapping[str, Any],
    cases: Sequence[tuple[str, Path, Path]],
    truth: Mapping[str, Row],
    writer: BenchmarkWriter,
) -> dict[str, JsonValue]:
    questions = Questions(writer, suite="research")
    for source_id, public, private in cases:
        asked = parse(_Public, read_json(public / "question.json"), file=public / "question.json")
        gold = parse(_Gold, read_json(private / "answer.json"), file=private / "answer.json")
        label, text = (gold.answer_label or "").strip(), cell_text(gold.answer_text).strip()
        own_id = source_id if asked.question_id is None else str(asked.question_id)
        if row := truth.get(own_id) or truth.get(source_id):
            label, text = row.text("answer_label") or label, row.text("answer_text") or text
        options = asked.options if isinstance(asked.options, dict) else lettered(asked.options or ())
        try:
            if list(options) != list(lettered(list(options))) or not asked.images:
                raise InputError(
                    "needs an image, and its options keyed A, B, C and so on", file=public / "question.json"
                )
            answer = options.get(label.upper()) if options else yes_or_no(text) or text
            if not answer:
                raise InputError("gives no answer that fits its question", file=private / "answer.json")
            questions.add(
                Question(
                    source_id=source_id,
                    type="choice" if options else "yes_no" if yes_or_no(text) else "open",
                    text=asked.question,
                    images=[_image(name, public) for name in asked.images],
                    answer=answer,
                    options=list(options.values()),
                    subgroups={"question_id": own_id},
                )
            )
        except InputError as error:
            raise error.at(public.parent, f'case "{source_id}"') from error
    return {}


def _image(name: str, folder: Path) -> Path:
    bare = name.replace("\\", "/").rpartition("/")[2]
    places = [resolve_path(name, folder), folder / bare, folder / "images" / bare]
    return next((path for path in places if path.is_file()), places[0])
