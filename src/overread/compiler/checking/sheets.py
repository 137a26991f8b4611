"""The audit's own reading of tables, COCO and Pascal VOC, as rows that know where they stand."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from overread.compiler.sources.annotations import Origin
from overread.compiler.sources.layout import Join, Layout
from overread.tables import Row, Table, read_json, read_table, read_xml, visible_files

VOC_FILE = "XML file"


@dataclass(frozen=True, slots=True)
class Cell:
    row: Row
    header: str
    origin: Origin

    @property
    def text(self) -> str:
        value = self.row.value(self.header)
        return repr(value) if isinstance(value, list | tuple | dict | bytes) else self.row.text(self.header)


Part = tuple[Row, Origin]
# A row of the first table, and the row of each joined table that goes with it.
Joined = tuple[Part | None, ...]


def plain(text: str) -> str:
    """`text` without letter case, runs of white space, or the decimals of a whole number."""
    return re.sub(r"^([+-]?\d+)\.0*$", r"\1", " ".join(text.casefold().split()))


class Sheets:
    def __init__(self, layout: Layout) -> None:
        read = {"table": lambda path: _table(path, layout.sheet), "coco": _coco, "voc": _voc}[layout.format]
        table, origins = read(Path(layout.table))
        self.rows: list[Joined] = [(part,) for part in zip(table.rows, origins, strict=True)]
        self._columns = {header: (0, header) for header in table.columns}
        for number, join in enumerate(layout.joins, start=1):
            self._join(number, join)

    def cell(self, row: Joined, field: str) -> Cell | None:
        """None where there is no such column, or a join found no match."""
        number, header = self._columns.get(field, (0, None))
        part = row[number]
        return Cell(part[0], header, part[1]) if part and header else None

    def text(self, row: Joined, field: str) -> str:
        return cell.text if (cell := self.cell(row, field)) else ""

    def _join(self, number: int, join: Join) -> None:
        table, origins = _table(Path(join.table), join.sheet)
        ours = list(zip(*(_keys([self.text(row, name) for row in self.rows]) for name in join.keys), strict=True))
        theirs = zip(*(_keys([row.text(name) for row in table.rows]) for name in join.keys.values()), strict=True)
        matches: dict[tuple[str, ...], list[Part | None]] = defaultdict(list)
        for key, row, origin in zip(theirs, table.rows, origins, strict=True):
            if all(key):
                matches[key].append((row, origin))
        # A key that repeats on both sides pairs nothing.
        matches = matches | {key: [] for key, n in Counter(ours).items() if n > 1 and len(matches.get(key, ())) > 1}
        self.rows = [
            (*row, part) for row, key in zip(self.rows, ours, strict=True) for part in matches.get(key) or [None]
        ]
        for header in set(table.columns) - {*join.keys.values(), *join.repeated}:
            self._columns[join.renamed.get(header, header)] = (number, header)


def _keys(cells: Sequence[str]) -> list[str]:
    keys = [plain(cell) for cell in cells]
    unpadded = [re.sub(r"^0+(?=\d+$)", "", key) for key in keys]
    return unpadded if len(set(unpadded)) == len(set(keys)) else keys


def _table(path: Path, sheet: str | None) -> tuple[Table, list[Origin]]:
    table = read_table(path, sheet=sheet)
    return table, [Origin(path, sheet, index) for index in range(len(table.rows))]


def _coco(path: Path) -> tuple[Table, list[Origin]]:
    document: Any = read_json(path)
    images = {plain(str(image["id"])): image for image in document["images"]}
    names = {plain(str(category["id"])): category["name"] for category in document["categories"]}
    records, origins = [], []
    for index, entry in enumerate(document["annotations"]):
        cells = {"category": names[plain(str(entry["category_id"]))], "bbox": entry["bbox"]}
        cells |= {"bbox": None} if entry.get("iscrowd") in (1, "1", "true") else {}
        records.append((f"annotations.{index}", None, images[plain(str(entry["image_id"]))] | cells))
        origins.append(Origin(path, row=index))
    records += [(f"image {name}", None, image) for name, image in images.items()]
    origins += [Origin(path)] * len(images)
    return Table(path, ("file_name", "category", "bbox", "width", "height"), records), origins


def _voc(folder: Path) -> tuple[Table, list[Origin]]:
    inner = (path for depth in ("", "*/", "*/*/") for path in sorted(folder.glob(f"{depth}[Aa]nnotations")))
    records, origins = [], []
    for file in visible_files(next((path for path in inner if "__MACOSX" not in path.parts), folder)):
        if file.suffix.casefold() != ".xml":
            continue
        root = read_xml(file)
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2].casefold()
        shared: dict[str, object] = {VOC_FILE: file.stem, "filename": root.findtext("filename")}
        shared |= {side: root.findtext(f"size/{side}") for side in ("width", "height")}
        for index, element in enumerate(root.iter("object")):
            corners = [element.findtext(f"bndbox/{name}", "").strip() for name in ("xmin", "ymin", "xmax", "ymax")]
            cells = {"name": element.findtext("name"), "bndbox": ", ".join(corners)}
            records.append((f"object {index + 1}", None, shared | cells))
            origins.append(Origin(file, row=index))
        records.append(("", None, shared))
        origins.append(Origin(file))
    return Table(folder, (VOC_FILE, "filename", "name", "bndbox", "width", "height"), records), origins
