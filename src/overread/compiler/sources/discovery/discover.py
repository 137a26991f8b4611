"""From a user's files to a layout."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any

from overread.compiler.sources.box_files import FIELDS, coco_rows, voc_rows
from overread.compiler.sources.discovery.box_columns import find_boxes, size_columns
from overread.compiler.sources.discovery.dictionary import Dictionary, meanings_in, read_dictionary
from overread.compiler.sources.discovery.joins import add_table, open_workbook
from overread.compiler.sources.discovery.one_hot import find_one_hot
from overread.compiler.sources.discovery.paths import find_paths
from overread.compiler.sources.discovery.patterns import with_patterns
from overread.compiler.sources.discovery.roles import chosen_columns, column_named, find_roles
from overread.compiler.sources.discovery.units import data_rows
from overread.compiler.sources.discovery.values import with_values
from overread.compiler.sources.files import Finder
from overread.compiler.sources.layout import Layout
from overread.compiler.sources.reader import finder_of
from overread.compiler.sources.rows import Rows
from overread.compiler.sources.words import is_placeholder, squeezed
from overread.datasets.research import coco, voc
from overread.errors import InputError
from overread.tables import read_json, sheet_names

_NOTHING: Mapping[str, str] = MappingProxyType({})


def discover(
    table: Path,
    *,
    images: Path | None = None,
    joins: Sequence[Path] = (),
    dictionary: Path | None = None,
    sheet: str | None = None,
    group: str | None = None,
    columns: Mapping[str, str] = _NOTHING,
    explain: Mapping[str, str] = _NOTHING,
) -> Layout:
    """How to read a table, a COCO file or a Pascal VOC folder.

    `columns` maps a role (id, image, patient, study, lesion, group, mask, box, width, height) to its column, or to
    "" for none. `explain` maps a column to what it means, such as "lesion margin; 0=smooth, 1=irregular".
    """
    layout = Layout(table=str(table.absolute()), images=str(images.absolute()) if images else None)
    layout, rows, described = _open(layout, sheet)
    for path in (path.absolute() for path in joins):
        name = next(iter(sheet_names(path)), None)
        layout, rows = add_table(layout, rows, data_rows(path, name), name)
    if dictionary:
        described = read_dictionary(dictionary.absolute(), list(rows.columns))
    chosen = chosen_columns(rows, {**columns, **({"group": group} if group else {})})
    if layout.format == "table":
        layout = with_patterns(find_paths(layout, rows, chosen), rows)
    layout = find_roles(layout, rows, chosen)
    told = {_explained(rows, layout, name): text for name, text in explain.items()}
    texts = {**(described.texts if described else {}), **told}
    if layout.format == "table":
        if layout.medium == "picture":
            layout = find_boxes(size_columns(layout, rows, chosen), rows, chosen, texts)
        layout = layout.model_copy(update={"one_hot": find_one_hot(rows, layout)})
    return with_values(_documented(layout, rows, described, texts), rows)


def _open(layout: Layout, sheet: str | None) -> tuple[Layout, Rows, Dictionary | None]:
    table = Path(layout.table)
    if table.is_dir():
        form, folders = "voc", [voc.image_folder(table)]
        rows = voc_rows(table, finder_of(layout) or Finder(folders[0], table.parent))
    elif _is_coco(table):
        form, folders, rows = "coco", coco.image_folders(table), coco_rows(table)
    else:
        return open_workbook(layout, sheet)
    image = FIELDS[form][0]
    update: dict[str, Any] = {"format": form, "image": image, "width": "width", "height": "height"}
    for folder in (folder for folder in folders if not layout.images and folder.is_dir()):
        finder = Finder(folder, folder)
        if any(map(finder.images if form == "voc" else finder.direct, rows[image].given)):
            update["images"] = str(folder)
            break
    return layout.model_copy(update=update), rows, None


def _is_coco(path: Path) -> bool:
    if path.suffix.casefold() != ".json":
        return False
    try:
        document = read_json(path)
    except InputError:
        # It may be JSON Lines. If it is broken, the table reader says how.
        return False
    return isinstance(document, dict) and {"images", "annotations"} <= document.keys()


def _explained(rows: Rows, layout: Layout, name: str) -> str:
    """The column or the masks that the user means, or a one-hot field by its name or stem."""
    names = {squeezed(masks.name): masks.name for masks in layout.masks}
    if name not in rows.columns:
        for group in find_one_hot(rows, layout):
            names |= {squeezed(group.name): group.name, squeezed(group.stem): group.name}
        if squeezed(name) in names:
            return names[squeezed(name)]
    return column_named(rows, name)


def _documented(layout: Layout, rows: Rows, described: Dictionary | None, texts: Mapping[str, str]) -> Layout:
    documentation, meanings = dict(texts), {}
    for name, column in rows.columns.items():
        if found := meanings_in(name, column.counts, least=2) | meanings_in(texts.get(name, ""), column.counts):
            meanings[name] = found
    for group in layout.one_hot:
        # What is said of one of the columns is the meaning of its cell.
        found = {cell: documentation.pop(header) for header, cell in group.columns.items() if header in texts}
        for header in group.columns:
            meanings.pop(header, None)
        if found := found | meanings_in(texts.get(group.name, ""), group.columns.values()):
            meanings[group.name] = found
    update: dict[str, Any] = {"documentation": documentation, "meanings": meanings}
    update["placeholders"] = {
        group.name: missing
        for group in layout.one_hot
        if (missing := tuple(filter(is_placeholder, group.columns.values())))
    }
    if described:
        update |= {"dictionary": str(described.file), "dictionary_sheet": described.sheet}
    return layout.model_copy(update=update)
