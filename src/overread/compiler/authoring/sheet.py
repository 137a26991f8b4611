"""The sheet on which people approve or reject drafted tool tasks, and `import reviewed`, which applies it."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from overread.core.benchmark import Benchmark, Description, Item
from overread.core.disk import write_atomically
from overread.core.writer import BenchmarkWriter
from overread.datasets.importer import CopyFiles, Importer, ImportOptions, LabelTable, SheetName
from overread.errors import InputError
from overread.imaging.pictures import read_picture
from overread.suites.tools.types import ToolCase, ToolItem, ToolReference, ToolSettings
from overread.tables import Row, Table, csv_text, read_table
from overread.text import words_of

SHEET = "private/review.csv"
_REVIEWS = ("technical", "clinical")

_TO_FILL = (*(f"{kind}_{part}" for kind in _REVIEWS for part in ("reviewer", "verdict")), "notes")


def draft_hash(item: ToolItem) -> str:
    """A hash of all that a reviewer judges, including the image's content. Earlier approvals are left out."""
    reference = item.reference.model_dump(mode="json", exclude={f"{kind}_review" for kind in _REVIEWS})
    content = json.dumps([item.case.model_dump(mode="json"), reference], sort_keys=True)
    # The letter keeps spreadsheets from reading it as a number.
    return "d" + hashlib.sha256(content.encode()).hexdigest()[:23]


def _shown_cells(item: ToolItem) -> dict[str, str]:
    """The draft as a reviewer reads it, by column."""
    lines = []
    for number, turn in enumerate(item.reference.turns, start=1):
        lines.append(f"Step {number}. {turn.thought}")
        for call in turn.calls:
            lines.append(f"{call.tool} {json.dumps(call.arguments, ensure_ascii=False)}")
            lines.append(f"Result: {call.result or '(empty)'}")
    return {"query": item.case.question, "trajectory": "\n".join(lines), "answer": item.reference.answer}


def write_sheet(drafts: Benchmark) -> Path:
    """Write the empty sheet, unless one is there already, since that may hold verdicts."""
    path = drafts.root / SHEET
    if not path.exists():
        columns = ("id", "source_id", "origin", "image", "query", "trajectory", "answer", "draft_hash", *_TO_FILL)
        rows = [_row(item, drafts) for item in drafts.items(ToolCase, ToolReference)]
        # Without the byte-order mark, Excel misreads any text beyond ASCII.
        write_atomically(path, csv_text(columns, rows).encode("utf-8-sig"))
    return path


def _row(item: ToolItem, drafts: Benchmark) -> list[object]:
    image = drafts.files.path(item.case.image) if item.case.image else None
    identity = [item.case.id, item.reference.source_id, item.reference.origin, image]
    return [*identity, *_shown_cells(item).values(), draft_hash(item), *[""] * len(_TO_FILL)]


_APPROVES = {"approve": True, "approved": True, "reject": False, "rejected": False}

# By kind of review: the reviewer who approved, or None for a rejection.
Verdicts = dict[str, str | None]


class ReviewedOptions(ImportOptions):
    """The options of `import reviewed`."""

    labels: LabelTable = None
    sheet: SheetName = None
    copy_files: CopyFiles = False


def read(source: Path, options: ReviewedOptions, writer: BenchmarkWriter) -> Description:
    drafts = Benchmark(source)
    manifest = drafts.manifest
    if manifest.suite != "tools":
        raise InputError(f'is a "{manifest.suite}" benchmark', file=source, fix="Give what `overread author` made.")
    if options.labels is None:
        raise InputError("the review sheet is not named", fix=f"Fill in {source / SHEET}, and give it as --labels.")
    items = {item.case.id: item for item in drafts.items(ToolCase, ToolReference)}
    sheet = read_table(options.labels, sheet=options.sheet, expect=("id", "draft_hash"))
    verdicts = _verdicts(sheet.unguarded(), items)
    kept: list[ToolItem] = []
    for item in items.values():
        if len(kept) == options.limit:
            break
        given = verdicts.get(item.case.id, {})
        if rejections := [kind for kind, reviewer in given.items() if reviewer is None]:
            writer.leave_out(item.reference.source_id, f"rejected in {' and '.join(rejections)} review")
            continue
        image = None
        if item.case.image:
            path = drafts.files.path(item.case.image)
            image = writer.include([path], copy=options.copy_files or path.is_relative_to(drafts.root))
            writer.warn_of_picture(item.reference.source_id, read_picture(path).warnings)
        approvals = {f"{kind}_review": reviewer for kind, reviewer in given.items()}
        kept.append(Item(item.case.model_copy(update={"image": image}), item.reference.model_copy(update=approvals)))
        writer.add(kept[-1].case, kept[-1].reference)
    settings = ToolSettings(
        without_image=sum(item.case.image is None for item in kept),
        drafts=sum(item.reference.is_draft for item in kept),
    )
    return Description(
        restricted=drafts.manifest.restricted,
        name=manifest.name,
        suite="tools",
        settings=settings.model_dump(),
        provenance=manifest.provenance,
        licence=manifest.licence,
    )


def _verdicts(table: Table, items: Mapping[str, ToolItem]) -> dict[str, Verdicts]:
    """The verdicts by case id. Two rows for one draft, as in two reviewers' joined sheets, must not disagree."""
    id_column, hash_column = table.require("id"), table.require("draft_hash")
    columns = {kind: (table.require(f"{kind}_reviewer"), table.require(f"{kind}_verdict")) for kind in _REVIEWS}
    found: dict[str, Verdicts] = {}
    for row in table.rows:
        given = {kind: _verdict(row, *pair) for kind, pair in columns.items() if row.text(pair[1])}
        case_id = row.text(id_column)
        if any(given.values()) and (case_id in items or all(given.values())):
            if case_id not in items:
                fix = "Give the drafts that this sheet was written for."
                raise row.error(f'there is no draft "{case_id}"', column=id_column, fix=fix)
            _require_unchanged(row, table, items[case_id], hash_column)
        for kind, verdict in given.items():
            if found.setdefault(case_id, {}).setdefault(kind, verdict) != verdict:
                raise row.error(f"an earlier row gives this draft another {kind} review", fix="Keep one of them.")
    return found


def _verdict(row: Row, reviewer: str, verdict: str) -> str | None:
    approves = _APPROVES.get(row.text(verdict).casefold())
    if approves is None:
        fix = "Write approve or reject, or leave it empty."
        raise row.error(f'"{row.text(verdict)}" is not a verdict', column=verdict, fix=fix)
    if approves and not row.text(reviewer):
        raise row.error("an approval names no reviewer", column=reviewer, fix="Write who approved it.")
    return row.text(reviewer) if approves else None


def _require_unchanged(row: Row, table: Table, item: ToolItem, hash_column: str) -> None:
    if row.text(hash_column) != draft_hash(item):
        fix = f"Review it again, on the {SHEET} of these drafts."
        raise row.error("the draft has changed since it was approved", column=hash_column, fix=fix)
    # A reviewer who edits a cell approves something other than the draft. Only the words are compared, because
    # spreadsheets change quotes, line ends and letter case.
    for name, shown in _shown_cells(item).items():
        if (column := table.find(name)) and words_of(row.text(column)) != words_of(shown):
            fix = "Edits on the sheet are not applied. Restore the cell, or reject the draft."
            raise row.error(f"the {name} differs from the draft's", column=column, fix=fix)


IMPORTER = Importer(read, suites=("tools",), options=ReviewedOptions)
