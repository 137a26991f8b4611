"""From a table's rows to questions."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Annotated, get_args

from pydantic import Field

from overread.core.benchmark import Description, Provenance
from overread.core.options import Flag
from overread.core.writer import BenchmarkWriter
from overread.datasets.importer import NOT_HERE, Importer, TableOptions, chosen_rows, other_cells
from overread.datasets.qa_table.cells import answer_of, chosen_option, images_of, options_of
from overread.datasets.qa_table.columns import Columns, item_type
from overread.datasets.questions import Question, Questions, yes_or_no
from overread.errors import InputError
from overread.metrics.boxes import Box
from overread.suites.qa.types import ItemType
from overread.tables import Row, Table, open_table

log = logging.getLogger(__name__)

# A task whose typical answer is longer than this holds prose, which no reply would match word for word.
LONGEST_OPEN_ANSWER_WORDS = 20
_NUMBER = r"\s*(-?\d+(?:\.\d*)?)\s*"
_FOUR_NUMBERS = re.compile(rf"[\[(]?{_NUMBER}[,; ]{_NUMBER}[,; ]{_NUMBER}[,; ]{_NUMBER}[\])]?")
_INITIALS = {"y": "yes", "n": "no"}
_TYPES = ", ".join(get_args(ItemType))


class QATableOptions(TableOptions):
    """The options of `import qa`."""

    item_type: Annotated[str | None, Flag("--type")] = Field(
        default=None, description="The type of the items: choice, yes_no, open, box or text."
    )


def _read(source: Path, options: QATableOptions, writer: BenchmarkWriter) -> Description:
    table = open_table(source, sheet=options.sheet, expect=("image", "question", "answer", *options.columns.values()))
    columns = Columns(table, options.columns)
    if not options.question:
        columns.require("question")
    if options.item_type and not item_type(options.item_type):
        raise InputError(f'--type "{options.item_type}" is not an item type', fix=f"Choose from: {_TYPES}.")
    log.info("Columns: %s.", columns)
    rows = _in_split(table, columns, options)[: options.limit]
    read = [(row, _question(row, number, columns, options, options.images or source.parent)) for number, row in rows]
    for question in (question for _, question in read if not question.images):
        writer.leave_out(question.source_id, NOT_HERE)
    untyped = defaultdict(list)
    for row, question in read:
        if question.type == "open" and not (options.item_type or row.text(columns["type"])):
            untyped[question.task].append((row, question))
    settled = {row: question for task in untyped.values() for row, question in _settle(task, columns)}
    questions = Questions(writer, copy=options.copy_files, suite=options.suite)
    for row, question in ((row, settled.get(row, question)) for row, question in read if question.images):
        try:
            questions.add(question)
        except InputError as error:
            raise error.at(source, f'{row.place} (id "{question.source_id}")') from error
    return questions.description(source.stem, Provenance(importer="qa", split=options.split))


def _in_split(table: Table, columns: Columns, options: QATableOptions) -> list[tuple[int, Row]]:
    """Rows with their number in the whole table, which is their id if they have no other."""
    rows = chosen_rows(table, options.where | ({columns.require("split"): options.split} if options.split else {}))
    if len(splits := sorted({row.text(columns["split"]).casefold() for _, row in rows})) > 1:
        log.warning(
            "%s has the splits %s, and all are imported. Choose one with --split.", table.path, ", ".join(splits)
        )
    return rows


def _settle(task: Sequence[tuple[Row, Question]], columns: Columns) -> list[tuple[Row, Question]]:
    """The type of one task's untyped open questions, which only their answers together can show."""
    answers = [question.answer.casefold() for _, question in task]
    if set(answers) <= _INITIALS.keys():
        return [(row, replace(q, type="yes_no", answer=_INITIALS[q.answer.casefold()])) for row, q in task]
    if all(re.fullmatch(r"\(?[a-j][.)]?", answer) for answer in answers):
        fix = 'Give the options in a column "options", or say --type open if the letters are the answers themselves.'
        raise task[0][0].error("the answers are letters, but no options were found", column=columns["answer"], fix=fix)
    prose = median(len(answer.split()) for answer in answers) > LONGEST_OPEN_ANSWER_WORDS
    return [(row, replace(question, type="text")) for row, question in task] if prose else []


def _question(row: Row, number: int, columns: Columns, options: QATableOptions, base: Path) -> Question:
    column = columns.require("answer")
    answer, offered = answer_of(row, column), options_of(row, columns) or list(options.options)
    kind = _type_of(row, columns, options, answer, offered)
    text = row.text(columns["question"]) or options.question
    if not text:
        raise row.error("is blank", column=columns["question"], fix="Give the question, or a default with --question.")
    if columns["id"] and not row.text(columns["id"]):
        raise row.error("is blank", column=columns["id"], fix="Give every row an id, or none.")
    box = None
    if kind == "choice":
        answer, text = chosen_option(row, column, offered), _without_options(text, offered)
    elif kind == "yes_no":
        if not (word := yes_or_no(_INITIALS.get(answer.casefold(), answer))):
            raise row.error(f'"{answer}" is neither yes nor no', column=column)
        answer = word
    elif kind == "box":
        answer, box = "", _box(row, column, answer)
    return Question(
        source_id=row.text(columns["id"]) or row.key or str(number),
        type=kind,
        text=text,
        images=images_of(row, columns, base, may_lack=options.skip_missing),
        answer=answer,
        options=offered if kind == "choice" else (),
        box=box,
        task=columns.label(row, "task"),
        patient=columns.label(row, "patient"),
        subgroups=other_cells(row, columns.others),
    )


def _type_of(row: Row, columns: Columns, options: QATableOptions, answer: str, offered: Sequence[str]) -> ItemType:
    if stated := options.item_type or row.text(columns["type"]):
        kind = item_type(stated)
        if kind is None:
            raise row.error(f'"{stated}" is not an item type', column=columns["type"], fix=f"Choose from: {_TYPES}.")
        if kind == "choice" and not offered:
            raise row.error("a choice has no options", fix='Give them in a column "options", separated with |.')
        return kind
    if offered:
        return "choice"
    if answer.startswith(("[", "(")) and _FOUR_NUMBERS.fullmatch(answer):
        fix = 'If it is [x1, y1, x2, y2] in pixels, say so with --type box or "box" in a column "type".'
        raise row.error(f"{answer} looks like a box, and boxes are never guessed", column=columns["answer"], fix=fix)
    return "yes_no" if yes_or_no(answer) else "open"


def _box(row: Row, column: str, answer: str) -> Box:
    match = _FOUR_NUMBERS.fullmatch(answer)
    if not match:
        raise row.error(f'"{answer}" is not a box', column=column, fix="Give [x1, y1, x2, y2] in pixels.")
    x1, y1, x2, y2 = map(float, match.groups())
    return x1, y1, x2, y2


def _without_options(question: str, options: Sequence[str]) -> str:
    """The question alone, where the source lists the options again at its end. The brief lists them once."""
    listed = r"\W+".join(rf"[A-Za-z][.):]\s*{re.escape(option)}" for option in options).replace(r"\ ", r"\s+")
    match = re.search(rf"\s+((answer )?(choices|options):\s*)?\(?{listed}\W*$", question, re.I)
    return question[: match.start()] if match else question


IMPORTER = Importer(_read, suites=("qa", "research"), options=QATableOptions)
