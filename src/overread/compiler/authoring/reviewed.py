"""`import reviewed`: drafted tool tasks, with the verdicts of their review sheet."""

import re
from collections.abc import Mapping
from pathlib import Path

from overread.compiler.authoring.sheet import REVIEWS, SHEET, draft_hash, shown_cells
from overread.core.benchmark import Benchmark, Description, Item
from overread.core.writer import BenchmarkWriter
from overread.datasets.importer import CopyFiles, Importer, ImportOptions, LabelTable, SheetName
from overread.errors import InputError
from overread.suites.tools.types import ToolCase, ToolItem, ToolReference, ToolSettings
from overread.tables import Row, Table, read_table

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
    verdicts = _verdicts(read_table(options.labels, sheet=options.sheet, expect=("id", "draft_hash")), items)
    kept: list[ToolItem] = []
    for item in items.values():
        if len(kept) == options.limit:
            break
        given = verdicts.get(item.case.id, {})
        if rejections := [kind for kind, reviewer in given.items() if reviewer is None]:
            writer.leave_out(item.reference.source_id, f"rejected in {' and '.join(rejections)} review")
            continue
        if item.case.image:
            path = drafts.files.path(item.case.image)
            image = writer.include([path], copy=options.copy_files or path.is_relative_to(drafts.root))
        else:
            image = None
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
    """By case id. Two rows for one draft, as when two reviewers' sheets are joined, must not disagree."""
    id_column, hash_column = table.require("id"), table.require("draft_hash")
    columns = {kind: (table.require(f"{kind}_reviewer"), table.require(f"{kind}_verdict")) for kind in REVIEWS}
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
    # Whoever corrects a cell and approves has approved something other than the draft.
    for name, shown in shown_cells(item).items():
        if (column := table.find(name)) and _words(row.text(column)) != _words(shown):
            fix = "Edits on the sheet are not applied. Restore the cell, or reject the draft."
            raise row.error(f"the {name} differs from the draft's", column=column, fix=fix)


def _words(text: str) -> list[str]:
    """What survives a spreadsheet's changes to quotes, line ends and letter case."""
    return re.findall(r"\w+", text.casefold())


IMPORTER = Importer(read, suites=("tools",), options=ReviewedOptions)
