"""What each case of a manifest is asked and told: its question, its options, and the columns that are shown."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from overread.core.texts import data_of
from overread.datasets.qa_table.choices import options_of
from overread.datasets.studies import OpenedStudy
from overread.errors import InputError
from overread.sources import Columns
from overread.sources.files import split_suffix
from overread.suites.study.types import StudyQuestion
from overread.tables import Row
from overread.text import fold_label

log = logging.getLogger(__name__)

QUESTION_KEY = "diagnosis"
# A blind policy is fitted on each task's labels, so with fewer cases than this it would only remember them.
_SMALLEST_TASK = 5


def settle_question_columns(columns: Columns, chosen: Mapping[str, str], private: Collection[str]) -> None:
    """Keep the roles `question` and `options` only on evidence, since the agent sees what they hold."""
    column = columns["question"]
    if column and "question" not in chosen:
        cells = [text for row in columns.table.rows if isinstance(text := row.value(column), str)]
        if column in private or not cells:
            columns["question"] = None
        elif 2 * sum(bool(re.search("[?？]", text)) for text in cells) < len(cells):
            message = '%s: "%s" is kept private, since most of its cells have no question mark. To ask them, add %s.'
            log.warning(message, columns.table.path, column, f"--column question='{column}'")
            columns["question"] = None
    if "options" not in chosen and (not columns["question"] or columns["options"] in private):
        columns["options"] = None
    if columns["question"]:
        log.info(
            'Each case is asked its own question, from "%s", with %s. --column question= keeps that column private.',
            columns["question"],
            f'the options in "{columns["options"]}"' if columns["options"] else "the same options for all",
        )


def shown_columns(columns: Columns, asked: Sequence[str], series: Collection[str], private: Sequence[str]) -> list[str]:
    """The columns that `--show` names. It logs them, and those that stay private."""
    table = columns.table
    shown = list(dict.fromkeys(map(table.require, asked)))
    for column in shown:
        if column in series or _holds_paths([row.text(column) for row in table.rows]):
            cause = "holds paths, and a file's name can tell the answer"
        elif column in (columns["question"], columns["options"]):
            cause = "is in the brief already, as part of the question"
        elif role := columns.role_of(column):
            cause = f"is the {role} column, which an agent never sees"
        elif column in private:
            cause = "is also named by --private"
        else:
            continue
        raise InputError(f'--show "{column}" {cause}', file=table.path, fix="Leave it out of --show.")
    kept = [column for column in columns.others if column not in (*shown, *series)]
    if shown or kept:
        advice = "`overread audit` checks whether they give the label away." if shown else "--show COLUMN shows one."
        names = (", ".join(each) or "none" for each in (shown, kept))
        log.info("Other columns shown to the agent: %s. Kept private: %s. %s", *names, advice)
    return shown


def _holds_paths(cells: Sequence[str]) -> bool:
    """Whether most cells are paths, even if they lead nowhere on this machine. A date or "N/A" is none."""
    filled = [cell for cell in cells if cell]
    rooted = r"([A-Za-z]:|\.{1,2}|~)?[/\\]\S.*|\S+[/\\]\S*\.[A-Za-z]\w{1,5}"
    paths = sum(bool(split_suffix(cell)[1] or re.fullmatch(rooted, cell)) for cell in filled)
    return 2 * paths > len(filled)


class CaseQuestions:
    """The question that a manifest's cases share, and those that rows have of their own.

    Every row counts, imported or not, so that a subset is asked the same as the whole.
    """

    def __init__(self, columns: Columns, labels: Mapping[Row, str], text: str | None, stated: Sequence[str]) -> None:
        self._columns, self._labels, self._stated = columns, labels, stated
        self._text = text or data_of(__package__, "words.toml")["studies"]["question"]
        self._own_options: dict[Row, tuple[str, ...]] = {}

    def read(self, row: Row) -> None:
        """Read the row's own options, if it has any, with its label spelled as in the rest of the table."""
        if self._has_options(row):
            label, column = self._labels[row], self._columns["options"]
            own = [label if fold_label(each) == fold_label(label) else each for each in options_of(row, column, ())]
            if label not in own:
                fix = "Write the label as the text of one of them."
                raise row.error(f'the label "{label}" is none of the options {" | ".join(own)}', column=column, fix=fix)
            self._own_options[row] = tuple(own)

    @property
    def all_options(self) -> tuple[str, ...]:
        own = (option for options in self._own_options.values() for option in options)
        return tuple(dict.fromkeys([*self.shared_options, *own, *filter(None, self._labels.values())]))

    @property
    def shared_options(self) -> tuple[str, ...]:
        """The distinct labels of the rows without options, or the user's own list in those labels' spelling."""
        distinct = {label for row, label in self._labels.items() if not self._has_options(row)} - {""}
        labels = sorted(distinct, key=str.casefold)
        spelling = {label.casefold(): label for label in labels}
        offered = tuple(dict.fromkeys(spelling.get(option.casefold(), option) for option in self._stated or labels))
        if missing := [label for label in labels if label not in offered]:
            raise InputError(f"--options leaves out the labels {', '.join(missing)}")
        return offered

    def shared(self) -> tuple[StudyQuestion, ...]:
        """The question of the rows that have none. There is none if every row has its own options."""
        offered = self.shared_options
        if len(offered) == 1:
            message = 'Every case%s is "%s", so Task will be 1 for any agent. --options adds other answers.'
            log.warning(message, " without options of its own" if self._own_options else "", offered[0])
        column = self._columns["question"]
        if column and (blank := sum(not row.text(column) for row in self._labels)):
            log.info('"%s" is blank in %d rows, which are asked: %s', column, blank, self._text)
        return (StudyQuestion(key=QUESTION_KEY, text=self._text, options=offered),) if offered else ()

    def by_task(
        self, cases: Sequence[OpenedStudy], rows: Mapping[str, Row], negative: Sequence[str], shown: Sequence[str]
    ) -> dict[str, list[OpenedStudy]]:
        """The cases with all that they are asked and told. Those that share their own options make a task."""
        shared, sizes = self.shared_options, Counter(map(_name_of, self._own_options.values()))
        tasks: dict[str, list[OpenedStudy]] = {}
        for case in cases:
            row = rows[case.study.source_id]
            text, own = row.text(self._columns["question"]), self._own_options.get(row, ())
            # On one line each, so that a cell cannot pass for another part of the brief.
            told: dict[str, object] = {"shown": {c: " ".join(row.text(c).split()) for c in shown if row.text(c)}}
            if text or own:
                question = StudyQuestion(key=QUESTION_KEY, text=text or self._text, options=own or shared)
                told |= {"question": question, "negative": tuple(each for each in question.options if each in negative)}
            apart = _SMALLEST_TASK <= sizes[_name_of(own)] < len(rows)
            study = replace(case.study, case={**case.study.case, **told})
            tasks.setdefault(_name_of(own) if apart else QUESTION_KEY, []).append(replace(case, study=study))
        return tasks

    def _has_options(self, row: Row) -> bool:
        return bool(row.value(self._columns["options"]))


def _name_of(options: Sequence[str]) -> str:
    return " / ".join(sorted(map(fold_label, options)))
