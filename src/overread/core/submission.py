"""Answers that were made elsewhere, and the text of any submission's answer."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Answer:
    """One row or folder of a submission. `id` is a public id or a source id."""

    id: str
    fields: Mapping[str, object]
    # Where a submission tells whole episodes: the fields of each of the case's, in order.
    episodes: Sequence[Mapping[str, Any]] | None = None
    files: Mapping[str, Path] = field(default_factory=dict)
    # The column from which each of `fields` was read, where the submission is a table.
    columns: Mapping[str, str] = field(default_factory=dict, compare=False)
    # The rest of the row, such as its question. It is never scored, but can show that the id means another case.
    other_cells: Mapping[str, object] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class AnswerTable:
    """Says that a submission is a table with the columns `id` and `answer`, which Overread reads for the suite."""

    also: Sequence[str] = ()  # Further columns that go into `Answer.fields`, if the table has them.
    check: Callable[[list[Answer]], None] = lambda answers: None  # May warn of the answers, or refuse them.


def answer_text(submission: Mapping[str, object] | None) -> str:
    """A submission's answer as text, which is how scorers read it. Programs may submit numbers or lists."""
    answer = (submission or {}).get("answer")
    if answer is None or isinstance(answer, str):
        return answer or ""
    if isinstance(answer, bool):
        return "yes" if answer else "no"
    if isinstance(answer, float) and answer.is_integer():
        return str(int(answer))
    return json.dumps(answer, ensure_ascii=False)
