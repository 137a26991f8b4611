"""Reading a table of answers that were made elsewhere, and making sure which of its columns holds them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from shlex import quote

from overread.core.submission import Answer, AnswerTable
from overread.errors import InputError
from overread.metrics.answers import json_at
from overread.sources.files import split_suffix
from overread.sources.known import MOST, Cells, KnownCases, cell_key, file_key, share_stating
from overread.sources.roles import Columns, suggests, usual_headers
from overread.tables import cell_text, open_table
from overread.tables.cells import listing
from overread.text import fold_name

_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?(e[-+]?\d+)?")
_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:.*)?")
_POINTS = re.compile(r"[\[(\s]+-?[\d.]+(,\s*-?[\d.]+){1,2}[\])].*", re.S)
_HIGHEST_CODE = 26  # A number up to this may be an option's, a grade or a probability.
_NEARLY_ALL = 0.8  # A column with this share of the references may be an older or newer copy of them.
_MOST_SEARCHED = 200  # Cells in which labels are looked for.
_LABEL_WORDS = 4  # The longest label that is looked for inside a text.


def read_answers(path: Path, layout: AnswerTable, chosen: Mapping[str, str] | None = None) -> list[Answer]:
    """One answer for each row of a table. `chosen` is the user's `--column ROLE=NAME`."""
    chosen = chosen or {}
    table = open_table(path, expect=("id", "answer", *filter(None, chosen.values())))
    # A run's cases.csv has "task_name", in whichever format it was saved since. Other JSON holds replies as they were.
    if table.delimiter or "task_name" in table.columns:
        table = table.unguarded()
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

    def is_headed(self, role: str) -> bool:
        return fold_name(self.name) in map(fold_name, usual_headers(role))

    @property
    def may_be_output(self) -> bool:
        """Whether its header is like that of a model's output, and not like "output_tokens"."""
        return self.is_headed("prediction") or (suggests(self.name, "output") and not suggests(self.name, "run_detail"))

    @cached_property
    def match(self) -> float:
        """The share of its cells that are the references."""
        return self.known.share_of_references(self.cells)

    @cached_property
    def is_the_benchmarks(self) -> bool:
        """Whether it repeats the questions, the images' names or another column of the source."""
        # A benchmark keeps no names of the images that it copied.
        if self.values and all(split_suffix(cell_text(value).rstrip("']\""))[1] for _, value in self.values):
            return True
        files = [(case, file_key(value)) for case, value in self.values]
        return self.known.repeat_a_fact(self.cells) or share_stating(files, self.known.facts["image"]) >= MOST

    @property
    def is_an_id(self) -> bool:
        return share_stating(self.cells, self.known.facts["id"]) >= MOST

    @property
    def is_a_prompt(self) -> bool:
        """Whether it is headed as one, and holds the questions with instructions around them."""
        questions = self.known.facts.get("question", {})
        asked = sum(any(own in key for own in questions.get(case, ())) for case, key in self.cells)
        return self.is_headed("question") and 2 * asked > len(self.cells)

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

    @cached_property
    def mentions_labels(self) -> bool:
        """Whether most cells hold a label, as "The answer is no." does. A letter counts only as the last word."""

        def mentions(words: list[str]) -> bool:
            runs = (" ".join(words[at : at + n + 1]) for at in range(len(words)) for n in range(_LABEL_WORDS))
            return not self.known.labels.isdisjoint([*words[-1:], *(run for run in runs if len(run) > 1)])

        sample = self.cells[:_MOST_SEARCHED]
        return self.holds_labels or 2 * sum(mentions(key.split()) for _, key in sample) > len(sample)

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

    def counts(self, lists: "_Column") -> bool:
        """Whether each cell is the length of the list in the other column, as "n_findings" is beside "findings"."""

        def length(value: object) -> str | None:
            listed = found.value if isinstance(value, str) and (found := json_at(value.strip())) else value
            return str(len(listed)) if isinstance(listed, list) else None

        if not (self.values and self.mostly(_NUMBER)):
            return False
        lengths = {case: length(value) for case, value in lists.values}
        return bool(lengths) and all(cell_text(value) == lengths.get(case, "0") for case, value in self.values)

    def agrees_with(self, other: "_Column", share: float = MOST) -> bool:
        """Whether this share of its cells stand in the other's, as a label does in the reply that it was read from."""
        theirs = dict(other.cells)
        agreeing = sum(f" {key} " in f" {theirs.get(case)} " for case, key in self.cells)
        return bool(self.cells) and agreeing >= share * len(self.cells)


def check_columns(
    answers: Sequence[Answer], case_of: Mapping[str, str], known: KnownCases, path: Path, chosen: Mapping[str, str]
) -> None:
    """Ask which column to read, if one that was taken by its header is in doubt. A chosen column is never doubted."""
    rows = [(case_of[answer.id], answer) for answer in answers if answer.id in case_of]
    headers, other_names = rows[0][1].columns, rows[0][1].other_cells
    if not headers or (len(headers) == 1 and not other_names):
        return

    def column(name: str, values: Iterator[tuple[str, object]]) -> _Column:
        return _Column(name, [(case, value) for case, value in values if value is not None], known)

    read = {role: column(name, ((case, a.fields[role]) for case, a in rows)) for role, name in headers.items()}
    others = [column(name, ((case, a.other_cells[name]) for case, a in rows)) for name in other_names]
    answer = read.pop("answer")
    others = [other for other in others if not any(map(other.counts, read.values()))]
    if not chosen.get("answer") and (question := _doubt_about_answer(answer, others)):
        raise InputError(f'the column "{answer.name}" {question[0]}', file=path, fix=question[1])
    others = [other for other in others if other.values]
    for role, own in read.items():
        if role not in chosen and own.values and (doubt := _doubt_about_part(role, own, answer, others)):
            fix = f"Name the model's with --column {role}=NAME, or read none with --column {role}=."
            raise InputError(f'the column "{own.name}" {doubt}', file=path, fix=fix)


def _doubt_about_answer(answer: _Column, others: Sequence[_Column]) -> tuple[str, str] | None:
    """Why the column that would be read as the answers may not be the model's, and the cure."""
    copies = [other.name for other in others if other.is_the_benchmarks and not other.is_an_id]
    if copies or answer.match > 0.5 or not answer.values or any(other.may_be_output for other in others):
        # The table may be the source's own, so every other column has to show what else it is.
        rivals = [other for other in others if not _is_explained(other, answer, is_copy=bool(copies))]
    else:
        rivals = [other for other in others if other.holds_labels and not _is_explained(other, answer, is_copy=False)]
    confirm = f"--column {quote(f'answer={answer.name}')}"
    if rivals:
        rivals.sort(key=lambda rival: (not rival.may_be_output, not rival.mentions_labels, -others.index(rival)))
        doubt = "may hold the references" if answer.match > 0.5 or rivals[0].may_be_output else "has a rival"
        return (
            f"{doubt}: {listing([rival.name for rival in rivals], limit=5)} could be the answers",
            f"Name the model's replies, as in --column {quote(f'answer={rivals[0].name}')} or {confirm}.",
        )
    if copies and answer.match >= _NEARLY_ALL and not fold_name(answer.name).startswith(("pred", "model")):
        return (
            f"may hold the references: {answer.match:.0%} of its cells match them, and the table repeats the "
            f"benchmark's {listing(copies, limit=5)}",
            f"If it holds the model's replies, say so with {confirm}. If another column does, name that one.",
        )
    return None


def _is_explained(other: _Column, answer: _Column, *, is_copy: bool) -> bool:
    """Whether a column shows that it is something else than the model's answers.

    `is_copy` says that the table repeats columns of the benchmark.
    """
    if other.is_headed("prediction") and not answer.is_headed("prediction"):
        return False
    if other.cells == answer.cells or other.is_headed("reference") or other.is_an_option or other.is_a_prompt:
        return True
    # A label and the reply that it was read from.
    agrees = other.agrees_with(answer, 1) or answer.agrees_with(other, 1)
    is_a_models = bool(answer.values) and answer.match < _NEARLY_ALL
    if other.may_be_output:
        return is_a_models and agrees
    if suggests(other.name, "run_flag") or (is_a_models and (agrees or other.match >= MOST)):
        return True
    if other.is_the_benchmarks or suggests(other.name, "image"):
        # The source can have held a model's output already when it was imported.
        return not other.holds_labels or (other.is_kept and answer.match <= 0.5)
    if other.mentions_labels if answer.match > 0.5 else other.holds_labels:
        return agrees and suggests(other.name, "run_detail")
    if suggests(other.name, "run_detail") or suggests(other.name, "remark"):
        return True
    is_constant = len({key for _, key in other.cells}) == 1
    return (other.is_measured and not answer.mostly(_NUMBER)) or (is_constant and is_a_models and not is_copy)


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
        if (stated or is_question) and not own.agrees_with(answer) and answer.match < MOST:
            return f'matches the references and would overrule "{answer.name}", so it may be the source\'s'
    return None
