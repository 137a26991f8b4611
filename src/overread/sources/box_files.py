"""COCO files and Pascal VOC folders: their images, and each image's boxes."""

import math
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any
from xml.etree.ElementTree import Element

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from overread.core.records import parse
from overread.errors import InputError, some
from overread.metrics.boxes import TargetBox
from overread.tables import Table, cell_text, read_json, read_text, read_xml, resolve_path, visible_files
from overread.text import fold_label

VOC_HAS_NO_PATIENTS = (
    "Pascal VOC names no patients, so cases are grouped by image. If one patient has several, intervals will be too "
    "narrow. A COCO file or a table can name them."
)
_VOC_FLAGS = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}


@dataclass(frozen=True)
class AnnotatedImage:
    """An image as a source gives it. Boxes are xyxy pixels from 0; a stated width or height of 0 is unknown."""

    source_id: str
    image: Path
    boxes: list[TargetBox]
    size: tuple[float, float] = (0, 0)
    # Where each box stands among a COCO file's annotations or a VOC file's objects, from 0.
    positions: list[int] = field(default_factory=list)


def _as_text(value: object) -> object:
    """Exporters write one id as 7, 7.0 or "7"."""
    return cell_text(value).strip() if isinstance(value, int | float | str) else value


_Id = Annotated[str, BeforeValidator(_as_text)]


class _CocoRecord(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, str_strip_whitespace=True)


class _CocoImage(_CocoRecord):
    id: _Id
    file_name: str = Field(min_length=1)
    width: float | None = None
    height: float | None = None


class _CocoCategory(_CocoRecord):
    id: _Id
    name: _Id = Field(min_length=1)


class _CocoAnnotation(_CocoRecord):
    image_id: _Id
    category_id: _Id
    bbox: tuple[float, float, float, float]
    iscrowd: bool | None = None


class _CocoFile(_CocoRecord):
    images: list[_CocoImage]
    categories: list[_CocoCategory]
    annotations: list[_CocoAnnotation]


def is_coco(path: Path) -> bool:
    try:
        document = read_json(path) if path.suffix.casefold() == ".json" else None
    except InputError:
        # It may be JSON Lines. If it is broken, the table reader says how.
        return False
    return isinstance(document, dict) and {"images", "annotations"} <= document.keys()


def read_coco(path: Path) -> tuple[list[AnnotatedImage], Table]:
    """The file's images under their COCO ids, and their records as a table, whose columns may name the patient."""
    raw: Any = read_json(path)
    document = parse(_CocoFile, raw, file=path)
    for what, values in (
        ("image id", [image.id for image in document.images]),
        ("file name", [image.file_name for image in document.images]),
        ("category id", [category.id for category in document.categories]),
    ):
        for value in (value for value, count in Counter(values).items() if count > 1):
            raise InputError(f'the {what} "{value}" is used twice', file=path, fix="Give each its own.")
    images = {
        image.id: AnnotatedImage(image.id, Path(image.file_name), [], (image.width or 0, image.height or 0))
        for image in document.images
    }
    names = {category.id: category.name for category in document.categories}
    used: dict[str, str] = {}
    for position, annotation in enumerate(document.annotations):
        place, category = f"annotations.{position}", annotation.category_id
        if annotation.image_id not in images:
            raise InputError(f'image_id "{annotation.image_id}" is not among the images', file=path, place=place)
        if category not in names:
            raise InputError(f'category_id "{category}" is not among the categories', file=path, place=place)
        if used.setdefault(fold_label(names[category]), category) != category:
            raise InputError(f'two categories are called "{names[category]}"', file=path, fix="Rename or merge them.")
        x, y, width, height = annotation.bbox
        image, ignored = images[annotation.image_id], annotation.iscrowd
        image.boxes.append(TargetBox(names[category], (x, y, x + width, y + height), "crowd" if ignored else None))
        image.positions.append(position)
    records = [(f"images.{position}", None, record) for position, record in enumerate(raw["images"])]
    return list(images.values()), Table(path, dict.fromkeys(key for each in raw["images"] for key in each), records)


def coco_image_folders(path: Path) -> list[Path]:
    """Where the images may lie: beside the file, or in `val2017/` for `annotations/instances_val2017.json`."""
    split, here = path.stem.rpartition("_")[2], path.parent
    above = here.absolute().parent if here.name.casefold() == "annotations" else here
    return [here, above / split, above / "images" / split, above / "images", above]


class VocFolder:
    """A Pascal VOC data set: one XML file for each image, and lists of ids in `ImageSets/Main`."""

    def __init__(self, source: Path) -> None:
        self.root = _voc_root(source)
        self.images = self._folder("JPEGImages", "PNGImages", "images")
        files = visible_files(self._folder("Annotations"))
        self.annotations = {path.stem: path for path in files if path.suffix.casefold() == ".xml"}
        if not self.annotations:
            raise InputError("holds no XML annotations", file=source, fix="Give the folder that holds Annotations.")

    def split(self, name: str) -> list[str]:
        """The ids in one of the data set's lists."""
        folder = self._folder("ImageSets/Main", "ImageSets")
        lists = {path.stem.casefold(): path for path in visible_files(folder) if path.suffix.casefold() == ".txt"}
        if name.casefold() not in lists:
            fix = f"Choose from: {some(sorted(lists), 20)}." if lists else "It has no lists in ImageSets/Main."
            raise InputError(f'has no split "{name}"', file=self.root, fix=fix)
        ids = set()
        for line in filter(None, map(str.strip, read_text(lists[name.casefold()]).splitlines())):
            # A class's own list follows each id with 1, 0 or -1.
            first, *flag = line.rsplit(maxsplit=1)
            ids.add(first if flag in (["1"], ["0"], ["-1"]) else line)
        return sorted(ids)

    def _folder(self, *names: str) -> Path:
        return next((path for name in names if (path := resolve_path(name, self.root)).is_dir()), self.root)


def _voc_root(source: Path) -> Path:
    """The folder that holds `Annotations`, which archives put up to two levels down."""
    if not source.is_dir():
        raise InputError("is a file, not a folder", file=source, fix="Give the folder that holds Annotations.")
    if source.name.casefold() == "annotations":
        return source.parent
    for depth in ("", "*/", "*/*/"):
        found = [path for path in sorted(source.glob(f"{depth}[Aa]nnotations")) if "__MACOSX" not in path.parts]
        if len(found) > 1:
            names = some([str(path.parent.relative_to(source)) for path in found])
            raise InputError(f"holds several data sets: {names}", file=source, fix="Give one of them.")
        if found:
            return found[0].parent
    return source


def read_voc(path: Path) -> AnnotatedImage:
    """One XML file's image, under the file's stem."""
    root = read_xml(path)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].casefold()
    if root.tag != "annotation":
        raise InputError(f"starts with <{root.tag}>, but a VOC file starts with <annotation>", file=path)
    objects = list(root.iter("object"))
    if len(root.findall(".//bndbox")) > len(root.findall(".//object//bndbox")):
        raise InputError("has a <bndbox> outside any <object>", file=path)
    boxes = []
    for number, element in enumerate(objects, start=1):
        try:
            boxes.append(_voc_box(element))
        except InputError as error:
            raise InputError(error.cause, file=path, place=f"object {number}", fix=error.fix) from None
    try:
        width, height = (_number(root, tag) if _text(root, tag) else 0 for tag in ("size/width", "size/height"))
        image = Path(_text(root, "filename").replace("\\", "/"))
    except InputError as error:
        raise error.at(path) from None
    return AnnotatedImage(path.stem, image, boxes, (width, height), list(range(len(boxes))))


def _voc_box(element: Element) -> TargetBox:
    label, difficult = _text(element, "name"), _text(element, "difficult").casefold()
    if not label:
        raise InputError("has no <name>")
    if difficult not in _VOC_FLAGS:
        raise InputError(f'<difficult> is "{difficult}"', fix="Write 0 or 1.")
    x1, y1, x2, y2 = (_number(element, f"bndbox/{corner}") for corner in ("xmin", "ymin", "xmax", "ymax"))
    # Corners are pixel numbers from 1, both included. Equal corners are a stray click, so they stay without area.
    box = (x1 - 1, y1 - 1, x2, y2) if x1 < x2 and y1 < y2 else (x1, y1, x2, y2)
    return TargetBox(label, box, "difficult" if _VOC_FLAGS[difficult] else None)


def _text(element: Element, tag: str) -> str:
    found = element.findall(tag)
    if len(found) > 1:
        raise InputError(f"has {len(found)} <{tag}> where one is expected")
    return "".join(found[0].itertext()).strip() if found else ""


def _number(element: Element, tag: str) -> float:
    text = _text(element, tag)
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    cause = f'<{tag}> is "{text[:40]}", not a number' if text else f"has no <{tag}>"
    raise InputError(cause, fix="Give pixels, with a point for decimals.")
