"""`import qa`: any table of images, questions and answers, in the many ways that people write its cells."""

import json
import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count, takewhile
from pathlib import Path
from statistics import median
from typing import Annotated, get_args

from pydantic import Field

from overread.core.benchmark import Description, Provenance
from overread.core.options import Flag
from overread.core.texts import data_of
from overread.core.writer import BenchmarkWriter
from overread.datasets.importer import NOT_HERE, Importer, TableOptions, chosen_rows, other_cells
from overread.datasets.questions import QACaseWriter, SourceQuestion, yes_or_no
from overread.errors import InputError
from overread.metrics.boxes import Box
from overread.sources import Columns, find_file, usual_headers
from overread.sources.ids import Spellings
from overread.suites.qa.types import LETTERS, ItemType
from overread.tables import Row, Table, cell_text, open_table
from overread.tables.cells import literal
from overread.text import words_of

log = logging.getLogger(__name__)

# A task whose typical answer is longer than this holds prose, which no reply would match word for word.
_LONGEST_OPEN_ANSWER_WORDS = 20
_NUMBER = r"\s*(-?\d+(?:\.\d*)?)\s*"
_FOUR_NUMBERS = re.compile(rf"[\[(]?{_NUMBER}[,; ]{_NUMBER}[,; ]{_NUMBER}[,; ]{_NUMBER}[\])]?")
_INITIALS = {"y": "yes", "n": "no"}
_TYPES = ", ".join(get_args(ItemType))
_IMAGE_FOLDERS = ("", "images", "imgs")
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")
_MOST_ZEROS = 12
_LETTERED = re.compile(r"\(?([A-Za-z])[.):]\s*(.*)", re.S)
_ROLES = ("image", "question", "answer", "options", "type", "task", "id", "patient", "split")


class QATableOptions(TableOptions):
    """The options of `import qa`."""

    item_type: Annotated[str | None, Flag("--type")] = Field(
        default=None, description="The type of the items: choice, yes_no, open, box or text."
    )


def _item_type(word: str) -> ItemType | None:
    types: dict[ItemType, list[str]] = data_of(__package__, "words.toml")["item_types"]
    spellings = {"".join(words_of(spelling)): name for name in types for spelling in (name, *types[name])}
    return spellings.get("".join(words_of(word)))


class _QuestionColumns(Columns):
    """The columns of a table of questions, where the images and the options may each take several."""

    def __init__(self, table: Table, chosen: Mapping[str, str]) -> None:
        headers = {"id": usual_headers("question_id"), "patient": [*usual_headers("patient"), *usual_headers("group")]}
        super().__init__(table, _ROLES, chosen, headers=headers)
        # A column called "type" often holds something else, such as the modality.
        if "type" not in chosen and not any(_item_type(row.text(self["type"])) for row in table.rows):
            self["type"] = None
        self.images = [] if "image" in chosen else self._numbered("image{}", "img{}")
        if not self.images or (self["image"] and self["image"] not in self.images):
            self.images.insert(0, self.require("image"))
        self.options = [] if self["options"] or "options" in chosen else self._option_columns()
        self.subgroups = [name for name in self.others if name not in (*self.images, *self.options)]
        self.task = Spellings()

    def _numbered(self, *patterns: str) -> list[str]:
        """Columns numbered in a run from 0, 1 or 2, such as image_1, image_2."""
        for start in (0, 1, 2):
            found = (self.table.find(*(pattern.format(n) for pattern in patterns)) for n in count(start))
            if columns := [column for column in takewhile(bool, found) if column]:
                return columns
        return []

    def _option_columns(self) -> list[str]:
        found = (self.table.find(f"option{letter}", f"choice{letter}", f"op{letter}", letter) for letter in LETTERS)
        columns = [column for column in takewhile(bool, found) if column] or self._numbered("option{}", "choice{}")
        return columns if len(columns) > 1 else []


def _read(source: Path, options: QATableOptions, writer: BenchmarkWriter) -> Description:
    table = open_table(source, sheet=options.sheet, expect=("image", "question", "answer", *options.columns.values()))
    columns = _QuestionColumns(table, options.columns)
    if not options.question:
        columns.require("question")
    if options.item_type and not _item_type(options.item_type):
        raise InputError(f'--type "{options.item_type}" is not an item type', fix=f"Choose from: {_TYPES}.")
    columns.report(also={"image": columns.images, "options": columns.options})
    rows = _in_split(table, columns, options)[: options.limit]
    read = [(row, _question(row, number, columns, options, options.images or source.parent)) for number, row in rows]
    for question in (question for _, question in read if not question.images):
        writer.leave_out(question.source_id, NOT_HERE)
    untyped = defaultdict(list)
    for row, question in read:
        if question.type == "open" and not (options.item_type or row.text(columns["type"])):
            untyped[question.task].append((row, question))
    retyped = {row: question for task in untyped.values() for row, question in _retyped(task, columns)}
    questions = QACaseWriter(writer, copy=options.copy_files, suite=options.suite)
    for row, question in ((row, retyped.get(row, question)) for row, question in read if question.images):
        try:
            questions.add(question)
        except InputError as error:
            raise error.at(source, f'{row.place} (id "{question.source_id}")') from error
    return questions.description(source.stem, Provenance(importer="qa", split=options.split))


def _in_split(table: Table, columns: _QuestionColumns, options: QATableOptions) -> list[tuple[int, Row]]:
    """Rows with their number in the whole table, which is their id if they have no other."""
    rows = chosen_rows(table, options.where | ({columns.require("split"): options.split} if options.split else {}))
    if len(splits := sorted({row.text(columns["split"]).casefold() for _, row in rows})) > 1:
        log.warning(
            "%s has the splits %s, and all are imported. Choose one with --split.", table.path, ", ".join(splits)
        )
    return rows


def _retyped(task: Sequence[tuple[Row, SourceQuestion]], columns: _QuestionColumns) -> list[tuple[Row, SourceQuestion]]:
    """A task's open questions under another type, if their answers together show one, as all "Y" or "N" do."""
    answers = [question.answer.casefold() for _, question in task]
    if set(answers) <= _INITIALS.keys():
        return [(row, replace(q, type="yes_no", answer=_INITIALS[q.answer.casefold()])) for row, q in task]
    if all(re.fullmatch(r"\(?[a-j][.)]?", answer) for answer in answers):
        fix = 'Give the options in a column "options", or say --type open if the letters are the answers themselves.'
        raise task[0][0].error("the answers are letters, but no options were found", column=columns["answer"], fix=fix)
    prose = median(len(answer.split()) for answer in answers) > _LONGEST_OPEN_ANSWER_WORDS
    return [(row, replace(question, type="text")) for row, question in task] if prose else []


def _question(row: Row, number: int, columns: _QuestionColumns, options: QATableOptions, base: Path) -> SourceQuestion:
    column = columns.require("answer")
    answer, offered = _answer_of(row, column), _options_of(row, columns) or list(options.options)
    kind = _type_of(row, columns, options, answer, offered)
    text = row.text(columns["question"]) or options.question
    if not text:
        raise row.error("is blank", column=columns["question"], fix="Give the question, or a default with --question.")
    if columns["id"] and not row.text(columns["id"]):
        raise row.error("is blank", column=columns["id"], fix="Give every row an id, or none.")
    box = None
    if kind == "choice":
        answer, text = _chosen_option(row, column, offered), _without_options(text, offered)
    elif kind == "yes_no":
        if not (word := yes_or_no(_INITIALS.get(answer.casefold(), answer))):
            raise row.error(f'"{answer}" is neither yes nor no', column=column)
        answer = word
    elif kind == "box":
        answer, box = "", _box(row, column, answer)
    return SourceQuestion(
        source_id=row.text(columns["id"]) or row.key or str(number),
        type=kind,
        text=text,
        images=_images_of(row, columns, base, may_lack=options.skip_missing),
        answer=answer,
        options=offered if kind == "choice" else (),
        box=box,
        task=columns.task(row.text(columns["task"])),
        patient=columns.patient(row),
        subgroups=other_cells(row, columns.subgroups),
    )


def _type_of(
    row: Row, columns: _QuestionColumns, options: QATableOptions, answer: str, offered: Sequence[str]
) -> ItemType:
    if stated := options.item_type or row.text(columns["type"]):
        kind = _item_type(stated)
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


def unpacked(cell: object) -> object:
    """A list or object that a spreadsheet holds as JSON or Python text; any other cell as it is."""
    value = literal(cell.strip()) if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")) else None
    return cell if value is None else value


def _images_of(row: Row, columns: _QuestionColumns, base: Path, *, may_lack: bool) -> list[Path | bytes]:
    """The row's images. With `may_lack`, none at all if any is not there."""
    images: list[Path | bytes] = []
    for column in columns.images:
        cell = unpacked(row.value(column))
        if isinstance(cell, str) and not _locate(cell, base):
            cell = [name for name in re.split(r"[|;\n]", cell) if name.strip()]
        if not isinstance(cell, list | tuple):
            cell = [] if cell is None else [cell]
        for entry in cell:
            if isinstance(entry, Mapping):
                entry = entry.get("bytes") or entry.get("path") or entry.get("image_path") or ""
            found = entry if isinstance(entry, bytes) else _locate(cell_text(entry), base)
            if not found and may_lack:
                return []
            if not found:
                cause = f'the image "{cell_text(entry).strip()[:200]}" is not in {base}'
                raise row.error(cause, column=column, fix=_missing_image_fix(cell_text(entry).strip(), base))
            images.append(found)
    if not images and not may_lack:
        raise row.error("names no image", column=columns.images[0])
    return images


def _missing_image_fix(name: str, base: Path) -> str:
    padded = (_locate("0" * zeros + name, base) for zeros in range(1, _MOST_ZEROS + 1) if name.isdecimal())
    if found := next(filter(None, padded), None):
        return f"Did it lose its leading zeros? {found.name} is there. Format the column as text and restore them."
    return "Give the folder that paths start from with --images, or use --skip-missing."


def _locate(name: str, base: Path) -> Path | None:
    return find_file(name, (base / folder for folder in _IMAGE_FOLDERS), suffixes=_IMAGE_SUFFIXES)


def _options_of(row: Row, columns: _QuestionColumns) -> list[str]:
    """The options in the order of their letters, without the letters."""
    column = columns["options"]
    cell = unpacked(row.value(column)) if column else [row.text(name) for name in columns.options]
    if isinstance(cell, list | tuple) and cell and all(isinstance(entry, Mapping) for entry in cell):
        cell = {cell_text(entry.get("letter")): entry.get("content") for entry in cell}
    if isinstance(cell, Mapping):
        by_letter = {str(key).strip().upper(): value for key, value in cell.items()}
        if sorted(by_letter) != list(LETTERS[: len(by_letter)]):
            raise row.error("the options must be keyed A, B, C and so on", column=column)
        cell = [by_letter[letter] for letter in sorted(by_letter)]
    elif not isinstance(cell, list | tuple):
        text = cell_text(cell).strip()
        separator = next((mark for mark in ("|", "\n", ";") if mark in text), "|")
        cell = [part for part in text.split(separator) if part.strip()]
    options = [" ".join(cell_text(entry).split()) for entry in cell]
    while options and not options[-1]:
        options.pop()
    options = _without_letters(row, column, options)
    if "" in options:
        raise row.error(f"option {LETTERS[options.index('')]} is blank, but later ones are not", column=column)
    if len(options) == 1 or len(options) > len(LETTERS):
        fix = "Separate options with |, or give a JSON list."
        raise row.error(f"a choice needs 2 to 26 options, not {len(options)}", column=column, fix=fix)
    if len({option.casefold() for option in options}) < len(options):
        raise row.error("two options are the same, so an answer would be ambiguous", column=column)
    return options


def _without_letters(row: Row, column: str | None, options: list[str]) -> list[str]:
    """Options that carry their letters, in the letters' order. "E. coli" among plain options stays as it is."""
    matches = [match for option in options if (match := _LETTERED.fullmatch(option))]
    by_letter = {match[1].upper(): match[2] for match in matches}
    if sorted(by_letter) == list(LETTERS[: len(options)]):
        return [by_letter[letter] for letter in sorted(by_letter)]
    starts_with_a = matches and matches[0].string == options[0] and matches[0][1] == "A"
    if starts_with_a and any("B. " in option or "B) " in option for option in options):
        fix = "Separate the options with |, and letter all of them or none."
        raise row.error(f"the options' letters do not run in order: {' | '.join(options)}", column=column, fix=fix)
    return options


def _answer_of(row: Row, column: str) -> str:
    cell = unpacked(row.value(column))
    if isinstance(cell, list | tuple):
        if len(cell) > 1 and not all(isinstance(entry, int | float) for entry in cell):
            raise row.error("holds several answers", column=column, fix="Keep the one that counts.")
        text = cell_text(cell[0]).strip() if len(cell) == 1 else json.dumps(cell) if cell else ""
    else:
        text = ("yes" if cell else "no") if isinstance(cell, bool) else row.text(column)
    if not text:
        raise row.error("is blank", column=column, fix="Give the answer, or delete the row.")
    return text


def _chosen_option(row: Row, column: str, options: Sequence[str]) -> str:
    """The option that the answer names, by its text or its letter. A number is never taken for a position."""
    answer = " ".join(_answer_of(row, column).split()).casefold()
    names = [
        {text.casefold(), f"{letter}", f"({letter})", f"{letter})", f"{letter}."}
        | {f"{lead} {text.casefold()}" for lead in (f"{letter}.", f"{letter})", f"({letter})", f"{letter}:")}
        for letter, text in zip(LETTERS.lower(), options, strict=False)
    ]
    named = [option for option, forms in zip(options, names, strict=True) if answer in forms]
    if len(named) == 1:
        return named[0]
    if named:
        cause = f'"{_answer_of(row, column)}" is both the letter of one option and the text of another'
        raise row.error(cause, column=column, fix='Give both, as in "C. text".')
    cause = f'"{_answer_of(row, column)}" is none of the options ({" | ".join(options)})'
    raise row.error(cause, column=column, fix="Give the right option's text or letter; positions can start at 0 or 1.")


IMPORTER = Importer(_read, suites=("qa", "research"), options=QATableOptions)
