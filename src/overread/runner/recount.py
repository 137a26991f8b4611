"""Scoring a run again in memory, and holding its stored scores and results against that."""

import csv
import io
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

from overread.core.model import Message, Pace, Reply
from overread.core.records import Record, load, load_lines
from overread.core.results import Results
from overread.core.scene import Tool
from overread.errors import InputError
from overread.runner.conclude import conclude
from overread.runner.concurrency import run_to_end
from overread.runner.difference import Difference, first_change
from overread.runner.folder import CASES, RESULTS, SCORES, RunFolder, pieces_of
from overread.runner.plan import Plan
from overread.runner.scoring import Scored


class _Unwritten(RunFolder):
    """Reads the run, and holds in memory what would be written to it."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self.texts: dict[str, str] = {}

    def write(self, name: str, content: Record | str | Iterator[str]) -> None:
        self.texts[name] = self.secrets.mask("".join(pieces_of(content)))


class _NoJudge:
    async def reply(self, messages: Sequence[Message], tools: Sequence[Tool] = ()) -> Reply:
        raise InputError("their verdicts are not cached, and a replay asks no judge")


def recount(plan: Plan, folder: RunFolder) -> Difference | None:
    """The first difference in the scores, then the results, then the table of cases."""
    for name in (SCORES, RESULTS, CASES):
        if not (folder.root / name).is_file():
            return Difference(what=name, detail="is missing; if the run was killed, `overread rescore` writes it")
    again, pace = _Unwritten(folder.root), Pace()
    run_to_end(conclude(plan, again, folder.record(), pace, _NoJudge()), threads=pace.concurrency)
    try:
        rows, results = load_lines(Scored, folder.root / SCORES), load(Results, folder.root / RESULTS)
    except InputError as error:
        return Difference(what=Path(error.file or "").name, detail=str(InputError(error.cause, place=error.place)))
    rows_again = [Scored.model_validate_json(line) for line in again.texts[SCORES].split("\n") if line]
    for row, row_again in zip_longest(rows, rows_again):
        if change := first_change(_row(row), _row(row_again)):
            return Difference(episode=(row_again or row).episode, what=SCORES, detail=change)
    if change := first_change(_results(results.model_dump_json()), _results(again.texts[RESULTS])):
        return Difference(what=RESULTS, detail=change)
    table = (folder.root / CASES).read_bytes().decode(errors="replace")
    try:
        change = first_change(_table(table), _table(again.texts[CASES]), "rows")
    except csv.Error as error:
        change = f"cannot be read ({error})"
    return Difference(what=CASES, detail=change) if change else None


def _reason(reason: str) -> str:
    """A judge's failures are not cached, so a replay knows that a verdict is lacking but not why."""
    return "judge" if reason.startswith("judge_") else reason


def _row(row: Scored | None) -> dict[str, Any] | None:
    if row is None:
        return None
    # A fault's detail can hold a path, which changes when the benchmark moves.
    values = row.model_dump(mode="json", exclude={"fault": {"detail"}})
    values["score"]["unscored"] = {key: _reason(reason) for key, reason in row.score.unscored.items()}
    return values


def _results(text: str) -> dict[str, Any]:
    values: dict[str, Any] = json.loads(text)
    unscored: Counter[str] = Counter()
    for reason, count in values["unscored"].items():
        unscored[_reason(reason)] += count
    return values | {"unscored": dict(unscored)}


def _table(text: str) -> list[dict[str, Any]]:
    rows = csv.DictReader(io.StringIO(text.removeprefix("\ufeff"), newline=""))
    return [
        {name: _number(cell) for name, cell in row.items()}
        | ({"unscored": _reason(row["unscored"]), "detail": ""} if row.get("unscored") else {})
        for row in rows
    ]


def _number(cell: object) -> object:
    """Fractions are compared as numbers, within the same tolerance as elsewhere."""
    return float(cell) if isinstance(cell, str) and "." in cell and cell.replace(".", "", 1).isdecimal() else cell
