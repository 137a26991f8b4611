"""Reading a table of answers that were made elsewhere, and making sure which of its columns holds them."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from shlex import quote

from overread.core.submission import Answer, AnswerTable
from overread.errors import InputError
from overread.sources.files import split_suffix
from overread.sources.known import MOST, Cells, KnownCases, cell_key, file_key, share_stating
from overread.sources.roles import Columns, suggests, usual_headers
from overread.tables import cell_text, open_table
from overread.tables.cells import listing
from overread.text import fold_name

log = logging.getLogger(__name__)

_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?(e[-+]?\d+)?")
_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:.*)?")
_POINTS = re.compile(r"[\[(\s]+-?[\d.]+(,\s*-?[\d.]+){1,2}[\])].*", re.S)
_HIGHEST_CODE = 26  # A number up to this may be an option's, a grade or a probability.


def read_answers(path: Path, layout: AnswerTable, chosen: Mapping[str, str] | None = None) -> list[Answer]:
    """One answer for each row of a table. `chosen` is the user's `--column ROLE=NAME`."""
    chosen = chosen or {}
    table = open_table(path, expect=("id", "answer", *filter(None, chosen.values())))
    headers = {"id": usual_headers("answer_id"), "answer": ["answer", *usual_headers("prediction")]}
    headers |= {name: [name] for name in layout.also if name not in headers}
    columns = Columns(table, list(headers), chosen, headers=headers)
    id_column, _ = columns.require("id"), columns.require("answer")
    columns.report()
    read = {role: column for role in headers if role != "id" and (column := columns[role])}
    # Where the user chose another column of ids, "id" is no evidence against it.
    answers, others = [], [name for name in columns.others if fold_name(name) != "id"]
    for row in table.rows:
        if not row.text(id_column):
            raise row.error("is blank", column=id_column, fix="Give the case's public id or source id.")
        fields = {role: row.value(column) for role, column in read.items()}
        cells = {name: row.value(name) for name in others}
        answers.append(Answer(row.text(id_column), fields, columns=read, other_cells=cells))
    layout.check(answers)
    return answers


@dataclass(frozen=True)
class _Column:
    """A column of the rows that name a case."""

    name: str
    values: Sequence[tuple[str, object]]  # Each filled cell, after its case.
    known: KnownCases

    @cached_property
    def cells(self) -> Cells:
        return [(case, cell_key(value)) for case, value in self.values]

    def mostly(self, pattern: re.Pattern[str]) -> bool:
        return 2 * sum(bool(pattern.fullmatch(cell_text(value).strip())) for _, value in self.values) > len(self.values)

    @property
    def is_named_output(self) -> bool:
        return fold_name(self.name) in map(fold_name, usual_headers("prediction"))

    @cached_property
    def is_references(self) -> bool:
        return self.known.hold_references(self.cells)

    @cached_property
    def is_the_benchmarks(self) -> bool:
        """Whether it repeats the questions, the images' names or another column of the source."""
        # A benchmark keeps no names of the images that it copied.
        if all(split_suffix(cell_text(value).rstrip("']\""))[1] for _, value in self.values):
            return True
        files = [(case, file_key(value)) for case, value in self.values]
        return self.known.repeat_a_fact(self.cells) or share_stating(files, self.known.facts["image"]) >= MOST

    @property
    def is_kept(self) -> bool:
        """Whether the benchmark has a column of this name, with these cells."""
        return share_stating(self.cells, self.known.facts.get(fold_name(self.name), {})) >= MOST

    @property
    def is_an_option(self) -> bool:
        lettered = re.fullmatch(r"(option|choice|op)?([a-z]|\d)", fold_name(self.name))
        return bool(lettered) and share_stating(self.cells, self.known.options) >= MOST

    @cached_property
    def holds_labels(self) -> bool:
        """Whether most cells are answers that the benchmark knows, or open with yes or no."""
        labels, openers = self.known.labels, self.known.labels & {"yes", "no"}
        opening = (key in labels or key.partition(" ")[0] in openers for _, key in self.cells)
        return 2 * sum(opening) > len(self.cells)

    @property
    def is_measured(self) -> bool:
        """Whether it holds times, or numbers such as token counts that can be no code for an answer."""
        if self.mostly(_TIME):
            return True
        texts = [cell_text(value).strip() for _, value in self.values]
        if not all(map(_NUMBER.fullmatch, texts)):
            return False
        numbers = [float(text.replace(",", ".")) for text in texts]
        return any(number > _HIGHEST_CODE or (number > 1 and not number.is_integer()) for number in numbers)

    def agrees_with(self, other: "_Column") -> bool:
        """Whether nearly all of its cells stand in the other's, as a label does in the reply that it was read from."""
        theirs = dict(other.cells)
        return sum(f" {key} " in f" {theirs.get(case)} " for case, key in self.cells) >= MOST * len(self.cells)


def check_columns(
    answers: Sequence[Answer], case_of: Mapping[str, str], known: KnownCases, path: Path, chosen: Mapping[str, str]
) -> None:
    """Ask which column to read, if one that was taken by its header has a rival. A chosen column is never doubted."""
    rows = [(case_of[answer.id], answer) for answer in answers if answer.id in case_of]
    headers, other_names = rows[0][1].columns, rows[0][1].other_cells
    if not headers or (len(headers) == 1 and not other_names):
        return

    def column(name: str, values: Iterator[tuple[str, object]]) -> _Column:
        return _Column(name, [(case, value) for case, value in values if value is not None], known)

    read = {role: column(name, ((case, a.fields[role]) for case, a in rows)) for role, name in headers.items()}
    others = [column(name, ((case, a.other_cells[name]) for case, a in rows)) for name in other_names]
    others = [other for other in others if other.values]
    answer = read.pop("answer")
    if not chosen.get("answer") and (rivals := [other for other in others if _could_be_answers(other, answer)]):
        rivals.sort(key=lambda rival: (not rival.is_named_output, not rival.holds_labels, -others.index(rival)))
        doubt = "may hold the references" if answer.is_references or rivals[0].is_named_output else "has a rival"
        cause = f'the column "{answer.name}" {doubt}: {listing([r.name for r in rivals], limit=5)} could be the answers'
        fix = f"Name the model's replies, as in --column {quote(f'answer={rivals[0].name}')}"
        raise InputError(cause, file=path, fix=f"{fix} or --column {quote(f'answer={answer.name}')}.")
    for role, own in read.items():
        if role not in chosen and own.values and (doubt := _doubt_about_part(role, own, answer, others)):
            fix = f"Name the model's with --column {role}=NAME, or read none with --column {role}=."
            raise InputError(f'the column "{own.name}" {doubt}', file=path, fix=fix)
    if answer.is_references and any(other.is_the_benchmarks for other in others):
        log.warning(
            '%s: "%s" was read as the answers. It matches the references, and the table repeats the benchmark\'s other '
            "columns. Is this the table of questions?",
            *(path, answer.name),
        )


def _could_be_answers(other: _Column, answer: _Column) -> bool:
    if other.is_named_output and not answer.is_named_output:
        return True
    if other.cells == answer.cells or other.is_an_option:
        return False
    if fold_name(other.name) in map(fold_name, usual_headers("reference")):
        return False
    other_labels = other.holds_labels and not other.agrees_with(answer)
    if answer.values and not answer.is_references:
        # Its header and its cells both say that `answer` is a model's. Only a second model's labels cast doubt on it.
        return other_labels and not (other.is_references or other.is_kept or suggests(other.name, "run_detail"))
    # The table may be the source's own, so every other column has to show what else it is.
    if suggests(other.name, "run_detail"):
        return other_labels
    if other.is_the_benchmarks:
        # The source can have held a model's output already when it was imported.
        return other_labels or suggests(other.name, "output")
    if suggests(other.name, "image"):
        return other_labels
    return not other.is_measured or answer.mostly(_NUMBER)


def _doubt_about_part(role: str, own: _Column, answer: _Column, others: Sequence[_Column]) -> str | None:
    """Why a column of evidence, or of the answer to one of several questions, may not be the model's."""
    if own.is_kept:
        return "repeats the source's column of that name, so it may hold the references"
    for other in others:
        alike = fold_name(role) in fold_name(other.name) or (own.mostly(_POINTS) and other.mostly(_POINTS))
        if alike and other.cells != own.cells and not suggests(other.name, "run_detail"):
            return f'has a rival: "{other.name}" could be the model\'s {role}'
    if share_stating(own.cells, own.known.references.get(role, {})) >= MOST and answer.values:
        # This column would replace what the reply itself says.
        stated = 2 * sum(cell_key(role) in key for _, key in answer.cells) > len(answer.cells)
        is_question = all(key in own.known.labels for _, key in own.cells)
        if (stated or is_question) and not own.agrees_with(answer) and not answer.is_references:
            return f'matches the references and would overrule "{answer.name}", so it may be the source\'s'
    return None
