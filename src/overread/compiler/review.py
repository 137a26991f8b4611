"""A person's review of a `qa` benchmark: a page that shows a random sample, and the pass rates of its verdicts."""

import base64
import hashlib
import io
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field

from overread.compiler.building.report import EVIDENCE, ItemEvidence
from overread.core.benchmark import Benchmark, Manifest
from overread.core.pages import is_page, render_page
from overread.core.records import Record, Stored, load_lines
from overread.core.texts import data_of
from overread.core.titles import task_title
from overread.errors import InputError
from overread.imaging.pictures import fit, read_picture
from overread.suites.qa.options import QAOptions
from overread.suites.qa.scoring import expected
from overread.suites.qa.types import LETTERS, QAItem
from overread.tables import Row, cell_text, open_table
from overread.tables.export import NEEDS_GUARD

CRITERIA: dict[str, dict[str, str]] = data_of(__package__, "review.toml")["criteria"]
_GENERATOR = "Overread review"
_STAMP = re.compile(r"benchmark ([0-9a-f]{16}) seed (\d{1,18}) sample ([1-9]\d{0,8})")


class ReviewSample(Record):
    """A simple random sample. Each row of verdicts carries its stamp, so that a deleted row is still counted."""

    benchmark: str = Field(description="The first 16 digits of its hash.")
    seed: int = Field(ge=0, lt=10**18)
    size: int = Field(ge=1)

    @property
    def stamp(self) -> str:
        return f"benchmark {self.benchmark} seed {self.seed} sample {self.size}"

    @classmethod
    def from_stamp(cls, text: str) -> "ReviewSample | None":
        found = _STAMP.fullmatch(" ".join(text.lower().split()))
        return cls(benchmark=found[1], seed=int(found[2]), size=int(found[3])) if found else None

    def draw(self, items: Sequence[QAItem]) -> list[QAItem]:
        """In random order, so that any first part is a random sample too, and a larger sample extends a smaller."""
        order = sorted(items, key=lambda item: hashlib.sha256(f"review {self.seed} {item.case.id}".encode()).digest())
        return order[: self.size]


def _row_name(item: QAItem) -> str:
    """The id with a prefix, without which a spreadsheet would turn 0123e456 into a number."""
    return f"item-{item.case.id}"


def is_review_page(path: Path) -> bool:
    """Whether the file is a review page. Such a page holds no verdicts, so it may be replaced."""
    return is_page(path, _GENERATOR)


def review_page(benchmark: Benchmark, sample: ReviewSample, items: Sequence[QAItem]) -> str:
    """The review page, as one HTML file that needs no network."""
    drawn = sample.draw(items)
    path = benchmark.root / EVIDENCE  # Only a compiled benchmark has it.
    evidence = {entry.id: entry for entry in load_lines(ItemEvidence, path)} if path.is_file() else {}
    names = dict.fromkeys(image.file for item in drawn for image in item.case.images)
    return render_page(
        __package__,
        _GENERATOR,
        scripts=("page.js",),
        manifest=benchmark.manifest,
        sample=sample,
        criteria=CRITERIA,
        data={
            "benchmark": sample.benchmark,
            "stamp": sample.stamp,
            "criteria": list(CRITERIA),
            "needsGuard": NEEDS_GUARD.pattern,
            "images": {name: _picture(benchmark, name) for name in names},
            "items": [_view(item, evidence.get(item.case.id)) for item in drawn],
        },
    )


def _view(item: QAItem, evidence: ItemEvidence | None) -> dict[str, Any]:
    case, reference = item.case, item.reference
    return {
        "name": _row_name(item),
        "task": reference.task,
        "title": task_title(reference.task),
        "question": case.question,
        "options": [f"{letter}. {option}" for letter, option in zip(LETTERS, case.options, strict=False)],
        "reference": expected(item),
        "box": reference.box,
        "images": [image.model_dump() for image in case.images],
        "evidence": list(_evidence_lines(item, evidence)),
    }


def _picture(benchmark: Benchmark, name: str) -> dict[str, str]:
    """The image as a data URL. A broken image stays in the sample, so that the reviewer can fail its item."""
    try:
        image = fit(read_picture(benchmark.files.path(name)).shown, QAOptions().image_size)
    except InputError as error:
        return {"problem": f"This image {error.cause}."}
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=90, subsampling=0)
    return {"url": f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"}


def _evidence_lines(item: QAItem, evidence: ItemEvidence | None) -> Iterator[tuple[str, str]]:
    """Labelled lines that say where the item's reference came from."""
    if evidence:
        for reading in evidence.readings:
            place = ", ".join(filter(None, (reading.file, reading.sheet, reading.row)))
            yield reading.column or reading.field, f"{reading.cell}  ({place})"
        yield "Image", evidence.image
    yield "Id", item.reference.source_id
    yield from item.reference.subgroups.items()


@dataclass(frozen=True)
class ItemVerdict:
    """One sampled item. A criterion that is absent from `passed` has not been reviewed."""

    item: QAItem
    passed: Mapping[str, bool]
    comment: str = ""


def read_verdicts(path: Path, digest: str, items: Sequence[QAItem]) -> tuple[ReviewSample, list[ItemVerdict]]:
    """The sample that the file names, and a verdict for each of its items, whether or not the file has a row for it."""
    table = open_table(path, expect=("item", *CRITERIA, "comment", "review")).unguarded()
    name, stamp, comment = table.require("item"), table.require("review"), table.find("comment")
    columns = {key: table.require(key) for key in CRITERIA}
    rows = [row for row in table.rows if any(row.text(column) for column in (name, *columns.values()))]
    stamped = [row for row in rows if row.text(stamp)]
    if not stamped:
        raise InputError("has no row that names its review", file=path, fix="Download the verdicts from the page.")
    sample = _sample(stamped, stamp, digest)
    drawn = {_row_name(item).casefold(): item for item in sample.draw(items)}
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
        ItemVerdict(item, _passed(found[key], columns), cell_text(found[key].value(comment)))
        if key in found
        else ItemVerdict(item, {})
        for key, item in drawn.items()
    ]


def _sample(rows: Sequence[Row], column: str, digest: str) -> ReviewSample:
    first = ReviewSample.from_stamp(rows[0].text(column))
    if first is None:
        cause = f'"{rows[0].text(column)}" is not what the review page wrote'
        raise rows[0].error(cause, column=column, fix="Restore the cell, or download the verdicts again.")
    if not digest.startswith(first.benchmark):
        cause = f"these verdicts are on benchmark {first.benchmark}, and this one is {digest[:16]}"
        raise rows[0].error(cause, column=column, fix="Give the benchmark that the page was made from.")
    for row in rows:
        if ReviewSample.from_stamp(row.text(column)) != first:
            cause = f'expected "{first.stamp}" as in {rows[0].place}, but found "{row.text(column)}"'
            raise row.error(cause, column=column, fix="Keep each review in a file of its own.")
    return first


def _passed(row: Row, columns: Mapping[str, str]) -> dict[str, bool]:
    words, passed = data_of(__package__, "review.toml")["words"], {}
    for key, column in columns.items():
        if word := row.text(column).casefold():
            if word not in words["pass"] + words["fail"]:
                fix = "Write pass or fail, or leave the cell empty if it is not reviewed."
                raise row.error(f'"{row.text(column)}" is not a verdict', column=column, fix=fix)
            passed[key] = word in words["pass"]
    return passed


class PassRate(Record):
    """The share of reviewed items that passed, with Wilson's 95% interval."""

    value: float | None
    low: float | None
    high: float | None
    passed: int
    reviewed: int
    unreviewed: int
    unreviewed_as_failed: float = Field(description="The share of the whole sample that passed.")


class FailedItem(Record):
    id: str
    source_id: str
    task: str
    question: str
    criteria: tuple[str, ...]
    comment: str


class ItemComment(Record):
    id: str
    source_id: str
    task: str
    question: str
    passed: bool | None = Field(description="Null if the item is unreviewed.")
    comment: str


class Reviewed(Stored):
    """The outcome of a review. Rates are by criterion, and for `all_four` together."""

    benchmark: str
    benchmark_hash: str
    items: int
    sample: int
    seed: int
    rates: dict[str, PassRate]
    tasks: dict[str, dict[str, PassRate]]
    failed: tuple[FailedItem, ...]
    comments: tuple[ItemComment, ...] = Field(default=(), description="Every comment, whatever its item's verdict.")


def pass_rates(manifest: Manifest, sample: ReviewSample, verdicts: Sequence[ItemVerdict]) -> Reviewed:
    by_task = defaultdict(list)
    for verdict in verdicts:
        by_task[verdict.item.reference.task].append(verdict)
    return Reviewed(
        benchmark=manifest.name,
        benchmark_hash=manifest.digest,
        items=manifest.cases,
        sample=len(verdicts),
        seed=sample.seed,
        rates=_rates(verdicts),
        tasks={task: _rates(by_task[task]) for task in sorted(by_task)},
        failed=tuple(_failure(verdict) for verdict in verdicts if _all_four(verdict) is False),
        comments=tuple(ItemComment(**_about(each), passed=_all_four(each)) for each in verdicts if each.comment),
    )


def _all_four(verdict: ItemVerdict) -> bool | None:
    """Whether the item passed every criterion. It is None while none has failed and some are unreviewed."""
    if not all(verdict.passed.values()):
        return False
    return True if len(verdict.passed) == len(CRITERIA) else None


def _rates(verdicts: Sequence[ItemVerdict]) -> dict[str, PassRate]:
    rates = {key: _rate([verdict.passed.get(key) for verdict in verdicts]) for key in CRITERIA}
    return rates | {"all_four": _rate([_all_four(verdict) for verdict in verdicts])}


def _rate(outcomes: Sequence[bool | None]) -> PassRate:
    from scipy.stats import binomtest

    passed, unreviewed = outcomes.count(True), outcomes.count(None)
    reviewed = len(outcomes) - unreviewed
    low, high = binomtest(passed, reviewed).proportion_ci(method="wilson") if reviewed else (None, None)
    return PassRate(
        value=passed / reviewed if reviewed else None,
        low=low,
        high=high,
        passed=passed,
        reviewed=reviewed,
        unreviewed=unreviewed,
        unreviewed_as_failed=passed / len(outcomes),
    )


def _failure(verdict: ItemVerdict) -> FailedItem:
    return FailedItem(**_about(verdict), criteria=tuple(key for key, passed in verdict.passed.items() if not passed))


def _about(verdict: ItemVerdict) -> dict[str, str]:
    case, reference = verdict.item.case, verdict.item.reference
    return {
        "id": case.id,
        "source_id": reference.source_id,
        "task": reference.task,
        "question": case.question,
        "comment": verdict.comment,
    }
