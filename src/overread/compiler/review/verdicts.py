"""Reading the verdicts that the review page saved, also after they have been through a spreadsheet."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from overread.compiler.review.sample import CRITERIA, Sample, row_name
from overread.core.texts import data_of
from overread.errors import InputError
from overread.suites.qa.types import QAItem
from overread.tables import Row, read_table

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Verdict:
    """One sampled item. A criterion that is absent from `passed` has not been reviewed."""

    item: QAItem
    passed: Mapping[str, bool]
    comment: str = ""


def read_verdicts(path: Path, digest: str, items: Sequence[QAItem]) -> tuple[Sample, list[Verdict]]:
    """The sample that the file names, and a verdict for each of its items, whether or not the file has a row for it."""
    table = read_table(path, expect=("item", *CRITERIA, "comment", "review"))
    for warning in table.warnings:
        log.warning("%s", warning)
    name, stamp, comment = table.require("item"), table.require("review"), table.find("comment")
    columns = {key: table.require(key) for key in CRITERIA}
    rows = [row for row in table.rows if any(row.text(column) for column in (name, *columns.values()))]
    stamped = [row for row in rows if row.text(stamp)]
    if not stamped:
        raise InputError("has no row that names its review", file=path, fix="Download the verdicts from the page.")
    sample = _sample(stamped, stamp, digest)
    drawn = {row_name(item).casefold(): item for item in sample.draw(items)}
    found: dict[str, Row] = {}
    for row in rows:
        key = row.text(name).casefold()
        if key not in drawn:
            fix = "Restore the cell or delete the row: an item chosen by hand would bias the rate."
            raise row.error(f'"{row.text(name)}" is not an item of this sample', column=name, fix=fix)
        if key in found:
            raise row.error(f"this item is also in {found[key].place}", column=name, fix="Keep one of the two rows.")
        found[key] = row
    return sample, [
        Verdict(item, _passed(found[key], columns), found[key].text(comment)) if key in found else Verdict(item, {})
        for key, item in drawn.items()
    ]


def _sample(rows: Sequence[Row], column: str, digest: str) -> Sample:
    first = Sample.from_stamp(rows[0].text(column))
    if first is None:
        cause = f'"{rows[0].text(column)}" is not what the review page wrote'
        raise rows[0].error(cause, column=column, fix="Restore the cell, or download the verdicts again.")
    if not digest.startswith(first.benchmark):
        cause = f"these verdicts are on benchmark {first.benchmark}, and this one is {digest[:16]}"
        raise rows[0].error(cause, column=column, fix="Give the benchmark that the page was made from.")
    for row in rows:
        if Sample.from_stamp(row.text(column)) != first:
            cause = f'expected "{first.stamp}" as in {rows[0].place}, but found "{row.text(column)}"'
            raise row.error(cause, column=column, fix="Keep each review in a file of its own.")
    return first


def _passed(row: Row, columns: Mapping[str, str]) -> dict[str, bool]:
    words, passed = data_of(__package__, "criteria.toml")["words"], {}
    for key, column in columns.items():
        if word := row.text(column).casefold():
            if word not in words["pass"] + words["fail"]:
                fix = "Write pass or fail, or leave the cell empty if it is not reviewed."
                raise row.error(f'"{row.text(column)}" is not a verdict', column=column, fix=fix)
            passed[key] = word in words["pass"]
    return passed
