"""COCO's layout: one JSON file of images, categories and annotations."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Annotated as With

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from overread.core.benchmark import Description, Provenance
from overread.core.records import parse
from overread.core.writer import BenchmarkWriter
from overread.datasets.importer import NOT_HERE, ImageFolder, Importer, ImportOptions, Split
from overread.datasets.research.boxes import Annotated, BoxCases
from overread.errors import InputError, some
from overread.metrics.boxes import TargetBox
from overread.tables import cell_text, read_json, resolve_path, visible_files
from overread.text import fold_label

# Exporters write one id as 7, 7.0 or "7".
_Id = With[
    str, BeforeValidator(lambda value: cell_text(value).strip() if isinstance(value, int | float | str) else value)
]


class _Entry(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, str_strip_whitespace=True)


class _Image(_Entry):
    id: _Id
    file_name: str = Field(min_length=1)
    width: float | None = None
    height: float | None = None


class _Category(_Entry):
    id: _Id
    name: _Id = Field(min_length=1)


class _Annotation(_Entry):
    image_id: _Id
    category_id: _Id
    bbox: tuple[float, float, float, float]
    iscrowd: bool | None = None


class _Document(_Entry):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]


class CocoOptions(ImportOptions):
    """The options of `import coco`."""

    split: Split = None
    images: ImageFolder = None


def _read(source: Path, options: CocoOptions, writer: BenchmarkWriter) -> Description:
    path = _file_in(source, options.split)
    document = parse(_Document, read_json(path), file=path)
    boxes = _boxes(document, path)
    # Exporters also list parent categories that no box has, and an agent should not be asked for those.
    cases = BoxCases(writer, (box.label for found in boxes.values() for box in found))
    folders = [options.images] if options.images else image_folders(path)
    for image, source_id in zip(document.images, _source_ids(document.images), strict=True):
        if cases.count == options.limit:
            break
        try:
            found = [file for folder in folders if (file := resolve_path(image.file_name, folder)).is_file()]
            if found:
                cases.add(Annotated(source_id, found[0], boxes[image.id], (image.width or 0, image.height or 0)))
            else:
                writer.leave_out(source_id, NOT_HERE)
        except InputError as error:
            raise error.at(path, f"image {image.id}") from error
    if set(writer.left_out.values()) == {NOT_HERE} and not cases.count:
        cause = f"none of its images, such as {document.images[0].file_name}, is in {folders[0]}"
        raise InputError(cause, file=path, fix="Give their folder with --images.")
    return cases.describe(path, path.stem.strip("_").casefold(), Provenance(importer="coco", split=options.split))


def read_annotations(path: Path) -> list[tuple[Annotated, list[int]]]:
    """Each image under the name that the file gives it, with the positions of its boxes among the annotations."""
    document = parse(_Document, read_json(path), file=path)
    boxes, positions = _boxes(document, path), defaultdict(list)
    for position, annotation in enumerate(document.annotations):
        positions[annotation.image_id].append(position)
    return [
        (
            Annotated(image.id, Path(image.file_name), boxes[image.id], (image.width or 0, image.height or 0)),
            positions[image.id],
        )
        for image in document.images
    ]


def _file_in(source: Path, split: str | None) -> Path:
    files = [source]
    if source.is_dir():
        files = [path for path in visible_files(source, recursive=True) if path.suffix.casefold() == ".json"]
    base = source if source.is_dir() else source.parent
    names = {str(path.relative_to(base)): path for path in files}
    chosen = [name for name in names if (split or "").casefold() in name.casefold()]
    if len(chosen) != 1:
        cause = f"holds {len(chosen)} JSON files" + (f' named for the split "{split}"' if split else "")
        raise InputError(cause, file=source, fix=f"Give the annotation file itself: {some(chosen or list(names))}")
    return names[chosen[0]]


def image_folders(path: Path) -> list[Path]:
    """Beside the file, or as published: `annotations/instances_val2017.json` describes `val2017/`."""
    split, here = path.stem.rpartition("_")[2], path.parent
    above = here.absolute().parent if here.name.casefold() == "annotations" else here
    return [here, above / split, above / "images" / split, above / "images", above]


def _boxes(document: _Document, path: Path) -> dict[str, list[TargetBox]]:
    for what, values in (
        ("image id", [image.id for image in document.images]),
        ("file name", [image.file_name for image in document.images]),
        ("category id", [category.id for category in document.categories]),
    ):
        for value in (value for value, count in Counter(values).items() if count > 1):
            raise InputError(f'the {what} "{value}" is used twice', file=path, fix="Give each its own.")
    images, names = {image.id for image in document.images}, {c.id: c.name for c in document.categories}
    boxes: dict[str, list[TargetBox]] = defaultdict(list)
    used: dict[str, str] = {}
    for number, annotation in enumerate(document.annotations):
        place, category = f"annotations.{number}", annotation.category_id
        if annotation.image_id not in images:
            raise InputError(f'image_id "{annotation.image_id}" is not among the images', file=path, place=place)
        if category not in names:
            raise InputError(f'category_id "{category}" is not among the categories', file=path, place=place)
        if used.setdefault(fold_label(names[category]), category) != category:
            raise InputError(f'two categories are called "{names[category]}"', file=path, fix="Rename or merge them.")
        x, y, width, height = annotation.bbox
        box = (x, y, x + width, y + height)
        boxes[annotation.image_id].append(TargetBox(names[category], box, "crowd" if annotation.iscrowd else None))
    return boxes


def _source_ids(images: Sequence[_Image]) -> list[str]:
    """File stems, or whole file names where stems repeat."""
    stems = [PurePosixPath(image.file_name.replace("\\", "/")).stem for image in images]
    return stems if len(set(stems)) == len(stems) else [image.file_name for image in images]


IMPORTER = Importer(_read, suites=("research",), options=CocoOptions)
