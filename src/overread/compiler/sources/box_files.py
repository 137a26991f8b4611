"""COCO files and Pascal VOC folders as rows: one for each box, and one for each image that has none."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from overread.compiler.sources.annotations import Origin
from overread.compiler.sources.files import Finder
from overread.compiler.sources.rows import Rows, rows_of
from overread.datasets.research import coco, voc
from overread.datasets.research.boxes import Annotated
from overread.tables import Table

# The image, the class and the box, as each format calls them.
FIELDS = {"coco": ("file_name", "category", "bbox"), "voc": ("filename", "name", "bndbox")}


def coco_rows(path: Path) -> Rows:
    images = [(str(found.image), found, path, positions) for found, positions in coco.read_annotations(path)]
    return _rows(path, FIELDS["coco"], images)


def voc_rows(folder: Path, finder: Finder | None) -> Rows:
    images = []
    for stem, file in voc.annotation_files(folder).items():
        found = voc.read_annotation(file)
        # <filename> goes stale when files are renamed, so the image named like the XML file comes first.
        alike = finder.images(stem) if finder else []
        stated = found.image.name and finder and not alike and finder.images(found.image.name)
        exact = len(alike) > 1 and found.image.stem == stem
        images.append((found.image.name if stated or exact else stem, found, file, range(len(found.boxes))))
    return _rows(folder, FIELDS["voc"], images)


def _rows(path: Path, names: Sequence[str], images: Iterable[tuple[str, Annotated, Path, Sequence[int]]]) -> Rows:
    image, label, box = names
    records: list[dict[str, object]] = []
    origins, crowds = [], 0
    for name, found, file, positions in images:
        shared = {image: name, "width": found.size[0] or None, "height": found.size[1] or None}
        for position, target in zip(positions, found.boxes, strict=True):
            crowd = target.ignored == "crowd"
            crowds += crowd
            records.append({**shared, label: target.label, box: None if crowd else list(target.box)})
            origins.append(Origin(file, row=position))
        if not found.boxes:
            records.append(dict(shared))
            origins.append(Origin(file))
    notes = [f"{crowds:,} crowd regions count as findings but give no box."] if crowds else []
    table = Table(path, [*names, "width", "height"], (("", None, cells) for cells in records), warnings=notes)
    return rows_of(table, origins=origins)
