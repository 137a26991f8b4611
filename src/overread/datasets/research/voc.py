"""Pascal VOC's layout: one XML file for each image, and lists of ids in `ImageSets/Main`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element

from overread.core.benchmark import Description, Provenance
from overread.core.writer import BenchmarkWriter
from overread.datasets.importer import NOT_HERE, ImageFolder, Importer, ImportOptions, Split
from overread.datasets.research.boxes import Annotated, BoxCases
from overread.errors import InputError, some
from overread.metrics.boxes import TargetBox
from overread.tables import read_text, read_xml, resolve_path, visible_files

_IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".dcm")
_FLAGS = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}


class VocOptions(ImportOptions):
    """The options of `import voc`."""

    split: Split = None
    images: ImageFolder = None


def _read(source: Path, options: VocOptions, writer: BenchmarkWriter) -> Description:
    root, annotations = _root(source), annotation_files(source)
    images: dict[str, list[Path]] = {}
    for path in visible_files(options.images or image_folder(source)):
        if path.suffix.casefold() in _IMAGE_SUFFIXES:
            images.setdefault(path.stem.casefold(), []).append(path)
    ids = _split(root, options.split) if options.split else sorted(annotations)
    parsed = {name: read_annotation(annotations[name]) for name in ids if name in annotations}
    cases = BoxCases(writer, (box.label for annotated in parsed.values() for box in annotated.boxes))
    for name in ids:
        if cases.count == options.limit:
            break
        if name not in parsed:
            writer.leave_out(name, "its annotation is not here")
            continue
        try:
            if image := _image(parsed[name], images):
                cases.add(replace(parsed[name], image=image))
            else:
                writer.leave_out(name, NOT_HERE)
        except InputError as error:
            raise error.at(annotations[name]) from error
    if not options.split:
        used = {text.casefold() for name, annotated in parsed.items() for text in (name, annotated.image.stem)}
        for stem in sorted(images.keys() - used):
            writer.leave_out(images[stem][0].stem, "its annotation is not here")
    return cases.describe(source, root.resolve().name.casefold(), Provenance(importer="voc", split=options.split))


def annotation_files(source: Path) -> dict[str, Path]:
    """A data set's XML files, by their stems."""
    files = visible_files(_folder(_root(source), "Annotations"))
    annotations = {path.stem: path for path in files if path.suffix.casefold() == ".xml"}
    if not annotations:
        raise InputError("holds no XML annotations", file=source, fix="Give the folder that holds Annotations.")
    return annotations


def image_folder(source: Path) -> Path:
    return _folder(_root(source), "JPEGImages", "PNGImages", "images")


def _root(source: Path) -> Path:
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


def _folder(root: Path, *names: str) -> Path:
    return next((path for name in names if (path := resolve_path(name, root)).is_dir()), root)


def _split(root: Path, split: str) -> list[str]:
    folder = _folder(root, "ImageSets/Main", "ImageSets")
    lists = {path.stem.casefold(): path for path in visible_files(folder) if path.suffix.casefold() == ".txt"}
    if split.casefold() not in lists:
        fix = f"Choose from: {some(sorted(lists), 20)}." if lists else "It has no lists in ImageSets/Main."
        raise InputError(f'has no split "{split}"', file=root, fix=fix)
    ids = set()
    for line in filter(None, map(str.strip, read_text(lists[split.casefold()]).splitlines())):
        # A class's own list follows each id with 1, 0 or -1.
        first, *flag = line.rsplit(maxsplit=1)
        ids.add(first if flag in (["1"], ["0"], ["-1"]) else line)
    return sorted(ids)


def _image(annotated: Annotated, images: Mapping[str, Sequence[Path]]) -> Path | None:
    """The image named like the XML file, else the one that it names: `filename` goes stale when files are renamed."""
    found = images.get(annotated.source_id.casefold()) or images.get(annotated.image.stem.casefold(), [])
    if len(found) > 1:
        named = [path for path in found if path.name.casefold() == annotated.image.name.casefold()]
        if len(named) != 1:
            raise InputError(f"could describe any of {some([path.name for path in found])}", fix="Keep one of them.")
        return named[0]
    return found[0] if found else None


def read_annotation(path: Path) -> Annotated:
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
            boxes.append(_target(element))
        except InputError as error:
            raise InputError(error.cause, file=path, place=f"object {number}", fix=error.fix) from None
    try:
        width, height = (_number(root, tag) if _text(root, tag) else 0 for tag in ("size/width", "size/height"))
        image = Path(_text(root, "filename").replace("\\", "/"))
    except InputError as error:
        raise error.at(path) from None
    return Annotated(path.stem, image, boxes, (width, height))


def _target(element: Element) -> TargetBox:
    label, difficult = _text(element, "name"), _text(element, "difficult").casefold()
    if not label:
        raise InputError("has no <name>")
    if difficult not in _FLAGS:
        raise InputError(f'<difficult> is "{difficult}"', fix="Write 0 or 1.")
    x1, y1, x2, y2 = (_number(element, f"bndbox/{corner}") for corner in ("xmin", "ymin", "xmax", "ymax"))
    # Corners are pixel numbers from 1, both included. Equal corners are a stray click, so they stay without area.
    box = (x1 - 1, y1 - 1, x2, y2) if x1 < x2 and y1 < y2 else (x1, y1, x2, y2)
    return TargetBox(label, box, "difficult" if _FLAGS[difficult] else None)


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


IMPORTER = Importer(_read, suites=("research",), options=VocOptions)
