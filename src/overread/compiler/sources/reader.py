"""Reading annotations by a layout."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from overread.compiler.sources.annotations import Annotations, Entry, Field, Unit
from overread.compiler.sources.box_files import FIELDS, coco_rows, voc_rows
from overread.compiler.sources.cells import SEVERAL_MARKS, Cells, column_cells, one_hot_cells
from overread.compiler.sources.drafts import Draft, Tally, gather, locate
from overread.compiler.sources.files import Finder
from overread.compiler.sources.layout import Boxes, Join, Layout
from overread.compiler.sources.profile import FileNames, Levels, kind_of
from overread.compiler.sources.regions import add_patterned, add_regions
from overread.compiler.sources.rows import Rows, below_units, joined, rows_of
from overread.compiler.sources.words import patient_in
from overread.datasets.research import voc
from overread.errors import InputError
from overread.tables import read_table

ROLES = ("id", "image", "patient", "study", "lesion", "group")


def read(layout: Layout) -> Annotations:
    """The annotations that `layout` describes. Masks of pictures are opened; volumes and slides are not."""
    given, finder, tally = layout, finder_of(layout), Tally()
    rows = _rows(layout, finder)
    if layout.format != "table":
        layout = layout.model_copy(update={"boxes": (Boxes(columns=FIELDS[layout.format][2:], format="xyxy"),)})
    roles = {role: name for role in ROLES if (name := getattr(layout, role))}
    cells = _cells(rows, layout, roles)
    drafts = gather(cells, rows.count, layout)
    notes = [*layout.notes, *rows.notes]
    if finder:
        drafts = locate(drafts, layout, finder, tally)
        if missing := sum(len(draft.lines) for draft in drafts if not draft.image):
            notes.append(f"{missing:,} of {rows.count:,} rows have no image under {finder.root}.")
        add_patterned(drafts, layout, finder, tally)
    add_regions(drafts, rows, layout, finder, tally)
    notes += [
        f'The numbers in "{boxes.name}" fit more than one box format, or none, so they give no boxes. Set its `format` '
        "under `sources.boxes` to xyxy, xywh or cxcywh, or plan again with --explain 'COLUMN=xywh'."
        for boxes in layout.boxes
        if not boxes.format
    ]
    units = [_unit(draft, layout, tally) for draft in drafts]
    fields = _fields(rows, cells, units, layout)
    return Annotations(given, fields, units, roles, _files(layout), list(dict.fromkeys([*notes, *tally.notes()])))


def finder_of(layout: Layout) -> Finder | None:
    if layout.images is None:
        return None
    if not Path(layout.images).is_dir():
        raise InputError("is not a folder", file=layout.images, fix="Give the folder under which the images lie.")
    return Finder(Path(layout.images), Path(layout.table).parent, layout.masks, folders=layout.medium != "picture")


def _rows(layout: Layout, finder: Finder | None) -> Rows:
    table = Path(layout.table)
    if layout.format == "table":
        rows = _table_rows(layout)
    else:
        rows = coco_rows(table) if layout.format == "coco" else voc_rows(table, finder)
    for join in layout.joins:
        rows = joined(rows, _table_rows(join), join)
    return rows


def _table_rows(source: Layout | Join) -> Rows:
    rows = rows_of(read_table(Path(source.table), sheet=source.sheet), source.sheet)
    return below_units(rows) if source.units_row else rows


def _files(layout: Layout) -> list[Path]:
    table = Path(layout.table)
    first = voc.annotation_files(table).values() if layout.format == "voc" else [table]
    further = [*(join.table for join in layout.joins), *filter(None, [layout.dictionary])]
    return list(dict.fromkeys([*first, *map(Path, further)]))


def _cells(rows: Rows, layout: Layout, roles: Mapping[str, str]) -> dict[str, Cells]:
    grouped = [name for group in layout.composites for name in group.columns]
    paths = [*layout.series, *(masks.name for masks in layout.masks if not masks.pattern)]
    for name in (*roles.values(), *paths, *grouped):
        rows.require(name)
        if grouped.count(name) + (name in roles.values() or name in paths) > 1:
            raise InputError(f'the column "{name}" is given two uses', file=rows.file, fix="Keep one under `sources`.")
    cells = {
        name: column_cells(name, column, layout, verbatim=name in (*paths, layout.image))
        for name, column in rows.columns.items()
        if name not in grouped
    }
    return cells | {group.name: one_hot_cells(group, rows, layout) for group in layout.one_hot}


def _unit(draft: Draft, layout: Layout, tally: Tally) -> Unit:
    groups = sorted({line.cells[layout.group] for line in draft.lines if layout.group in line.cells})
    if len(groups) > 1:
        tally.add(f'Images whose rows disagree on "{layout.group}" are grouped by the first value', draft.id)
    entries = [Entry(line.cells, line.origins, line.boxes, line.files) for line in draft.lines]
    if layout.group_by_path and not layout.group:
        groups = sorted(filter(None, (patient_in(line.cells.get(layout.image or "", "")) for line in draft.lines)))
    group = groups[0] if groups else f"image {draft.id}" if layout.group else draft.id
    return Unit(draft.id, group, draft.image, entries, _findings(draft, layout) + draft.others, draft.problem)


def _findings(draft: Draft, layout: Layout) -> int:
    masks = [masks.name for masks in layout.masks if masks.marks == "findings"]
    names = [*masks, *(boxes.name for boxes in layout.boxes)]
    drawn = max((len({box for line in draft.lines for box in line.boxes.get(name, ())}) for name in names), default=0)
    lines = [line for line in draft.lines if line.index is not None]
    if layout.format != "table":
        lines = [line for line in lines if FIELDS[layout.format][1] in line.cells]
    elif {line.cells[name] for line in draft.lines for name in names if name in line.cells} == {"absent"}:
        return 0
    elif len(lines) < 2:
        return max(drawn, 1)
    if layout.lesion and all(layout.lesion in line.cells for line in lines):
        return max(drawn, len({line.cells[layout.lesion or ""] for line in lines}))
    # A row that is there twice is one finding.
    return max(drawn, len({(*line.cells.items(), *line.boxes.items(), *line.files.items()) for line in lines}))


def _fields(rows: Rows, cells: Mapping[str, Cells], units: Sequence[Unit], layout: Layout) -> dict[str, Field]:
    entries = [entry for unit in units for entry in unit.entries]
    levels, file_names = Levels(units, layout), FileNames(units, layout)
    hot, boxes = {group.name: group for group in layout.one_hot}, {group.name: group for group in layout.boxes}
    masks = {masks.name: masks for masks in layout.masks}
    owners = {column: group.name for group in layout.composites for column in group.columns}
    fields = {}
    for name in dict.fromkeys([*(owners.get(column, column) for column in rows.columns), *masks]):
        found = Counter(entry.cells[name] for entry in entries if name in entry.cells)
        counts = dict(sorted(found.items(), key=lambda item: (-item[1], item[0])))
        placeholders = cells[name].placeholders if name in cells else {}
        field = Field(
            name,
            "category",
            levels.of(name, region=name in masks or name in boxes),
            cells[name].columns if name in cells else boxes[name].columns if name in boxes else (),
            counts,
            blanks=len(entries) - found.total() - sum(placeholders.values()),
            placeholders=placeholders,
            separator=layout.separators.get(name, "|" if name in layout.lists else ""),
            documentation=layout.documentation.get(name, ""),
            meanings=layout.meanings.get(name, {}),
        )
        if name in masks:
            field = replace(field, kind="mask", marks=masks[name].marks)
        elif name in boxes:
            field = replace(field, kind="box", marks="findings")
        elif name in hot:
            several = SEVERAL_MARKS if counts.keys() - set(hot[name].columns.values()) else ""
            field = replace(field, one_hot=True, stem=hot[name].stem, separator=several)
        elif name in (layout.image, *layout.series):
            field = replace(field, kind="path")
        elif name in (layout.id, layout.patient, layout.study, layout.lesion):
            field = replace(field, kind="identifier")
        else:
            field = replace(field, kind=kind_of(name, counts, field.separator))
        revealed = field.kind in ("category", "number") and file_names.reveal(name, counts)
        fields[name] = replace(field, in_file_names=revealed)
    return fields
