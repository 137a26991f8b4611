"""The columns of a study manifest that hold transforms and an earlier mask, and labels that are RECIST's categories."""

import logging
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from shlex import quote

from overread.core.texts import data_of
from overread.datasets.studies import OpenedStudy
from overread.datasets.study_layout import FollowUp
from overread.datasets.study_transforms import IDENTITY
from overread.errors import InputError, some
from overread.imaging.geometry import Floats
from overread.imaging.transforms import DIRECTION, TRANSFORM_FILE, is_transform_file, read_transform
from overread.sources import Columns
from overread.sources.ids import names_nothing
from overread.suites.study.response import response_question
from overread.suites.study.types import RESPONSE
from overread.tables import Row
from overread.text import fold_name

log = logging.getLogger(__name__)

FOLLOW_UP_ROLES = ("mask_transform", "prior_mask", "prior_mask_series", "prior_mask_transform")

_MASKS = ("mask", "prior_mask")
_NO_TRANSFORM = "identity"


class FollowUpColumns:
    """Gives each column of transforms a role, so that it is neither a series nor a subgroup.

    `path_in` gives the file that a cell names. `asks_label` is false if RECIST's category is the only question.
    """

    def __init__(
        self,
        columns: Columns,
        chosen: Collection[str],
        private: Collection[str],
        path_in: Callable[[Row, str | None], Path | None],
    ) -> None:
        self._columns, self._path_in = columns, path_in
        self._prior: list[str] = []
        for role in (role for role in FOLLOW_UP_ROLES if role not in chosen):
            column = columns[role]
            if column and (column in private or not (role.endswith("series") or self._holds_files(column))):
                columns[role] = None
        owners = {fold_name(f"{name}_transform"): name for name in columns.others}
        self._transforms = {mask: column for mask in _MASKS if (column := columns[f"{mask}_transform"])}
        for column in columns.others:
            if (name := owners.get(fold_name(column))) and column not in private and self._holds_files(column):
                columns[f"{name}_transform"] = self._transforms[name] = column
        self.recist = bool(columns["prior_mask"])
        self._label = columns["label"]
        labels = [_category(text) for row in columns.table.rows if self.recist and (text := row.text(self._label))]
        # A few labels may be no category, such as "not evaluable".
        self.asks_label = not self.recist or 2 * labels.count(None) > len(labels)

    def settle(self, series: Sequence[str], prior: Sequence[str], *, own_questions: bool) -> None:
        """Take the series, and those that `--prior` names. Refuse what does not fit them."""
        self._require_named_transforms(series)
        spelling, file = {name.casefold(): name for name in series}, self._columns.table.path
        for word in (word for word in prior if word.casefold() not in spelling):
            raise InputError(f'--prior names "{word}", which is no series', fix=f"Choose from: {', '.join(series)}.")
        self._prior = list(dict.fromkeys(spelling[word.casefold()] for word in prior))
        if len(self._prior) == len(series):
            raise InputError("--prior leaves no later series", fix="Name only those of the earlier time point.")
        if not (column := self._columns["prior_mask"]):
            if not prior:
                _warn_of_time_points(series)
            return
        self._columns.require("mask")
        if not prior:
            fix = f"Name its series with --prior, from: {', '.join(series)}. Or hide it with --private '{column}'."
            raise InputError(f'"{column}" needs an earlier time point', file=file, fix=fix)
        if own_questions:
            fix = "Leave those out with --column question= --column options="
            raise InputError(
                f'"{column}" asks for RECIST, so cases cannot have their own questions', file=file, fix=fix
            )

    def read(self, row: Row, series: Collection[str], prior_mask_series: str | None, least_mm: float) -> FollowUp:
        """What a row with these series says of its time points."""
        prior = [name for name in self._prior if name in series]
        if self._prior and len(prior) in (0, len(series)):
            raise row.error(f"names no {'later' if prior else 'earlier'} image", fix="A follow-up needs both.")
        for column in (self._columns[mask] for mask in _MASKS if self.recist):
            if not self._path_in(row, column):
                fix = "RECIST needs the masks of both time points. For a complete response, the later one is empty."
                raise row.error("is blank", column=column, fix=fix)
        given = ((name, column) for name, column in self._transforms.items() if not names_nothing(row.text(column)))
        transforms = {name: self._transform(row, column) for name, column in given if name in (*series, *_MASKS)}
        return FollowUp(prior, transforms, self._path_in(row, self._columns["prior_mask"]), prior_mask_series, least_mm)

    def report_disagreements(self, cases: Sequence[OpenedStudy], rows: Mapping[str, Row]) -> None:
        """Warn where a label is not the category that the masks give."""
        differing = [
            f"{case.study.source_id} ({label}, but {case.study.answers[RESPONSE]})"
            for case in cases
            if (label := rows[case.study.source_id].text(self._label))
            if _category(label) != case.study.answers[RESPONSE]
        ]
        if differing:
            log.warning(
                "In %d of %d cases the label is not the RECIST category that the masks give: %s. The masks' category "
                "is scored, since it follows from the rule that the brief states.",
                *(len(differing), len(cases), some(differing)),
            )

    def _transform(self, row: Row, column: str) -> Floats:
        path = None if row.text(column).casefold() == _NO_TRANSFORM else self._path_in(row, column)
        try:
            return read_transform(path) if path else IDENTITY
        except InputError as error:
            raise row.error(f"{path} {error.cause}", column=column, fix=error.fix) from error

    def _holds_files(self, column: str) -> bool:
        """Whether a column names files, as one with words such as "log" or "yes" does not."""
        for row in self._columns.table.rows:
            if isinstance(text := row.value(column), str) and not names_nothing(text):
                path = self._path_in(row, column)
                if text.strip().casefold() == _NO_TRANSFORM or (path and (path.suffix[1:2].isalpha() or path.exists())):
                    return True
        return False

    def _require_named_transforms(self, series: Sequence[str]) -> None:
        stray = [column for name, column in self._transforms.items() if name not in (*series, *_MASKS)]
        for column in series:
            rows = (row for row in self._columns.table.rows if TRANSFORM_FILE.search(str(row.value(column)).strip()))
            if any((path := self._path_in(row, column)) and is_transform_file(path) for row in rows):
                stray.append(column)
        if stray:
            headers = " or ".join(f'"{name}_transform"' for name in ("mask", *series) if name not in stray)
            fix = f"Call it {headers}, after the series that it leads into, or hide it with --private '{stray[0]}'."
            cause = f'"{stray[0]}" holds transforms, but its header names no series'
            raise InputError(cause, file=self._columns.table.path, fix=f"{fix} {DIRECTION}")


def _warn_of_time_points(series: Sequence[str]) -> None:
    """Headers are no proof of two time points, but without `--prior` the brief would ask another question."""

    def hints(name: str, time: str) -> bool:
        words = " ".join(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))
        return any(f" {word} " in f" {words} " for word in data_of(__package__, "words.toml")["studies"][time])

    earlier = [name for name in series if hints(name, "earlier")]
    earlier = earlier or [name for name in series if not hints(name, "later")]
    if 0 < len(earlier) < len(series):
        log.warning(
            "The series look like two time points, but are taken as one study, so the brief does not ask what "
            "changed. For a follow-up, add --prior %s.",
            quote(",".join(earlier)),
        )


def _category(label: str) -> str | None:
    """The RECIST category that a label names, in full or by its initials."""
    question = response_question()
    names = {fold_name(name): option for option in question.options for name in (option, *question.aliases[option])}
    return names.get(fold_name(label))
