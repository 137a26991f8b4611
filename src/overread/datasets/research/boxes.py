"""`import coco`, `voc`, `yolo`, `labelme` and `cvat`, and AutoMedBench's staged boxes: detection benchmarks."""

import io
import logging
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from PIL import Image
from pydantic import BaseModel, Field, JsonValue

from overread.core.benchmark import Description, Provenance
from overread.core.records import checked, parse
from overread.core.writer import BenchmarkWriter, opaque_id
from overread.datasets.importer import NOT_HERE, ColumnRoles, ImageFolder, Importer, ImportOptions, SkipMissing, Split
from overread.datasets.odd_rows import OddRows
from overread.errors import InputError, some
from overread.imaging.pictures import read_picture
from overread.metrics.boxes import Box
from overread.sources import Columns, FileIndex, find_file
from overread.sources.box_files import (
    ANY_CLASS,
    NO_ANNOTATION,
    AnnotatedImage,
    Shape,
    VocFolder,
    coco_image_folders,
    no_patients,
    read_coco,
    read_images,
    read_voc,
    settle_for_boxes,
    summarised,
)
from overread.sources.box_files.labelme import decoded
from overread.sources.files import folded_stem, is_picture, parts_of, split_of, written_parts
from overread.sources.ids import Spellings
from overread.sources.roles import check_roles
from overread.suites.research.tracks.detection.boxes import (
    IMAGE,
    MAX_BOXES,
    DetectionParameters,
    DetectionTruth,
    ReferenceBox,
)
from overread.suites.research.types import ResearchCase, ResearchReference, ResearchSettings
from overread.tables import Row, read_json, resolve_path, visible_files
from overread.text import fold_label

log = logging.getLogger(__name__)


_VOC_IMAGES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".dcm")


class _DetectionWriter:
    """Checks annotated images, adds them to a writer, and gathers their classes."""

    def __init__(self, writer: BenchmarkWriter, images: Iterable[AnnotatedImage]) -> None:
        self._writer = writer
        spelled = Spellings()
        # Exporters also list parent categories that no box has, and an agent should not be asked for those.
        labels = (shape.label for image in images for shape in image.shapes if shape.label != ANY_CLASS)
        self._classes = {fold_label(label): spelled(label) for label in labels}
        self._notes: list[tuple[str, str]] = []
        self._required = 0
        self.count = 0

    def add(self, annotated: AnnotatedImage, file: Path | bytes, *, patient: str = "", as_stored: bool = False) -> None:
        """`as_stored` keeps a PNG's bytes. Otherwise only its pixels are kept, as its tags could name a label."""
        source_id, picture = annotated.source_id, read_picture(file)
        if picture.turned and not _drawn_upright(annotated, file, picture.image.size):
            self._writer.leave_out(source_id, "its EXIF rotation makes its boxes ambiguous")
            return
        width, height = picture.image.size
        if any(stated not in (0, real) for stated, real in zip(annotated.size, (width, height), strict=True)):
            stated = " x ".join(f"{side:g}" for side in annotated.size)
            which = file.name if isinstance(file, Path) else "the embedded image"
            cause = f"the boxes are for a {stated} image, but {which} is {width} x {height}"
            raise InputError(
                cause, fix="Give the image at the size at which it was annotated, or correct the stated size."
            )
        boxes = []
        for shape in annotated.shapes:
            if not (box := self._fitted(shape.box, source_id, width, height)):
                continue
            if shape.label == ANY_CLASS:
                self._notes.append((f'Detections within the boxes of "{ANY_CLASS}" count neither way', source_id))
                boxes += [ReferenceBox(label=label, box=box, ignored="crowd") for label in self._classes.values()]
            else:
                boxes.append(ReferenceBox(label=self._classes[fold_label(shape.label)], box=box, ignored=shape.ignored))
        required = sum(not box.ignored for box in boxes)
        if required > MAX_BOXES:
            self._writer.leave_out(source_id, f"it has more than the {MAX_BOXES} boxes that a prediction may hold")
            return
        if as_stored and isinstance(file, Path) and picture.suffix == ".png" and not picture.stretched:
            name = self._writer.store(file.read_bytes(), ".png")
        else:
            encoded = io.BytesIO()
            picture.image.save(encoded, "PNG", compress_level=1)
            name = self._writer.store(encoded.getvalue(), ".png")
        self._writer.warn_of_picture(source_id, picture.warnings)
        case_id, group = opaque_id(source_id), patient or Path(name).stem
        given = tuple(ReferenceBox(label=shape.label, box=shape.box) for shape in annotated.shapes if as_stored)
        changed = as_stored and [each.box for each in given] != [each.box for each in boxes]
        found = DetectionTruth(width=width, height=height, boxes=tuple(boxes), as_staged=given if changed else None)
        truth = found.model_dump(mode="json", exclude_none=True)
        self._writer.add(
            ResearchCase(id=case_id, files={IMAGE: name}),
            ResearchReference(id=case_id, source_id=source_id, group=group, task="detection", truth=truth),
        )
        self._notes += [(note, source_id) for note in annotated.notes]
        self.count += 1
        self._required += required

    def _fitted(self, box: Box, source_id: str, width: int, height: int) -> Box | None:
        """The part of the box that lies in the image; None for a box without area."""
        x1, y1, x2, y2 = box
        if not all(map(math.isfinite, box)) or x2 < x1 or y2 < y1:
            raise InputError(f"the box with corners {list(box)} has no positive size", fix="Correct or delete it.")
        if x1 == x2 or y1 == y2:
            self._notes.append(("Boxes without area were dropped", source_id))
            return None
        if max(box) <= 1:
            raise InputError("a box lies within the first pixel", fix="Give pixels, not fractions of the image.")
        inside = (max(x1, 0), max(y1, 0), min(x2, width), min(y2, height))
        if inside[0] >= inside[2] or inside[1] >= inside[3]:
            cause = f"the box with corners {list(box)} lies outside the {width} x {height} image"
            raise InputError(cause, fix="Correct or delete it.")
        if max(abs(a - b) for a, b in zip(box, inside, strict=True)) > 1:
            self._notes.append(("Boxes that cross the image's edge were clipped", source_id))
        return inside

    def parameters(self, source: Path, iou_threshold: object = 0.5) -> dict[str, JsonValue]:
        """The track's parameters, once every case is added."""
        for note in summarised(self._notes):
            log.warning("%s", note)
        # With no case at all, the reasons for leaving them out are the true cause, and the caller gives those.
        if (self.count and not self._required) or not self._classes:
            reasons = some(list(dict.fromkeys(self._writer.left_out.values())), 3)
            fix = f"Images were left out for these reasons: {reasons}." if reasons else ""
            raise InputError("has no box to find in the chosen images, so mAP would be undefined", file=source, fix=fix)
        classes = [self._classes[label] for label in sorted(self._classes)]
        parameters = checked(DetectionParameters, {"classes": classes, "iou_threshold": iou_threshold})
        return parameters.model_dump(mode="json")

    def describe(self, source: Path, name: str, provenance: Provenance) -> Description:
        task = "Find every object of the listed classes in each image, and give its box, class and confidence."
        settings = ResearchSettings(track="detection", description=task, parameters=self.parameters(source))
        return Description(
            name=name, suite="research", settings=settings.model_dump(mode="json"), provenance=provenance
        )


def _drawn_upright(annotated: AnnotatedImage, file: Path | bytes, upright: tuple[int, int]) -> bool:
    """Whether the stated size shows that the annotating program had turned the image, as its EXIF tag asks."""
    if annotated.size != upright or upright[0] == upright[1]:
        return False
    with Image.open(file if isinstance(file, Path) else io.BytesIO(file)) as stored:
        return stored.size != upright


class BoxOptions(ImportOptions):
    """The options of `import voc`, `yolo`, `labelme` and `cvat`."""

    split: Split = None
    images: ImageFolder = None
    skip_missing: SkipMissing = False


class CocoOptions(BoxOptions):
    """The options of `import coco`."""

    columns: ColumnRoles = {}


def _add_images(
    source: Path,
    images: Sequence[AnnotatedImage],
    find: Callable[[AnnotatedImage], Path | None],
    options: BoxOptions,
    writer: BenchmarkWriter,
    patient: Callable[[AnnotatedImage], str] = lambda _: "",
) -> _DetectionWriter:
    """Add each image, or leave it out whole: without one of its objects, a right answer would count as wrong."""
    settle_for_boxes(images)
    cases = _DetectionWriter(writer, images)
    # Once every path is known, a missing image cannot take the file of one that is listed after it.
    for image in images:
        with suppress(InputError):
            find(image)
    odd = OddRows(writer, source, len(images), skip=options.skip_missing, noun="images")
    for image in images:
        if cases.count == options.limit:
            break
        with odd.reading(image.source_id, f"image {image.source_id}"):
            if image.fault:
                raise image.fault
            if image.left_out:
                writer.leave_out(image.source_id, image.left_out)
            elif file := find(image) or (image.embedded and decoded(image.embedded, '"imageData"')):
                cases.add(image, file, patient=patient(image))
            else:
                writer.leave_out(image.source_id, NOT_HERE)
    odd.settle()
    if not cases.count and NOT_HERE in writer.left_out.values() and not any(map(find, images)):
        name = next(
            image.name or image.source_id for image in images if writer.left_out.get(image.source_id) == NOT_HERE
        )
        where = f"in {options.images}" if options.images else "beside it"
        cause = f"none of its images, such as {name.partition('?')[0]}, is {where}"
        raise InputError(cause, file=source, fix="Give their folder with --images. Nothing is downloaded.")
    return cases


def _name_by_stems(images: Sequence[AnnotatedImage], names: Sequence[str]) -> None:
    """Call each image by its file's stem, or by its whole name if the stems do not tell them all apart."""
    stems = [Path(written_parts(name)[-1] if "?" in name else parts_of(name)[-1]).stem for name in names]
    for image, source_id in zip(images, stems if len(set(stems)) == len(stems) else names, strict=True):
        image.source_id = source_id


def _read_coco(source: Path, options: CocoOptions, writer: BenchmarkWriter) -> Description:
    path = _coco_file(source, options.split)
    images, records = read_coco(path)
    check_roles(options.columns, ["patient"])
    columns = Columns(records, ("image", "patient"), options.columns, headers={"image": ["file_name"]})
    columns.report()
    listed = images[: len(records.rows)]
    _name_by_stems(listed, [image.name for image in listed])
    rows = {image.name: row for image, row in zip(listed, records.rows, strict=True)}
    folders = [options.images] if options.images else coco_image_folders(path)
    cases = _add_images(
        path,
        images,
        lambda image: find_file(image.name, folders),
        options,
        writer,
        lambda image: columns.patient(rows[image.name]),
    )
    return cases.describe(path, path.stem.strip("_").casefold(), Provenance(importer="coco", split=options.split))


def _coco_file(source: Path, split: str | None) -> Path:
    files = [source]
    if source.is_dir():
        files = [path for path in visible_files(source, recursive=True) if path.suffix.casefold() == ".json"]
    if not files:
        raise InputError("holds no JSON file", file=source, fix="Give the COCO file, or the folder that holds it.")
    base = source if source.is_dir() else source.parent
    names = {str(path.relative_to(base)): path for path in files}
    chosen = [name for name in names if (split or "").casefold() in name.casefold()]
    if not chosen and not source.is_dir():
        raise InputError(
            f'is not named for the split "{split}"', file=source, fix="Leave --split out, or give its folder."
        )
    if len(chosen) != 1:
        cause = f"holds {len(chosen)} JSON files" + (f' named for the split "{split}"' if split else "")
        raise InputError(cause, file=source, fix=f"Give the annotation file itself: {some(chosen or list(names))}")
    return names[chosen[0]]


def _read_voc(source: Path, options: BoxOptions, writer: BenchmarkWriter) -> Description:
    voc = VocFolder(source)
    folder = options.images or voc.images
    files = FileIndex(folder, (path for path in visible_files(folder) if path.suffix.casefold() in _VOC_IMAGES))
    ids = voc.split(options.split) if options.split else sorted(voc.annotations)
    images = [
        read_voc(voc.annotations[name])
        if name in voc.annotations
        else AnnotatedImage(name, "", source, left_out=NO_ANNOTATION)
        for name in ids
    ]
    log.warning(no_patients("voc"))
    cases = _add_images(source, images, partial(_voc_image, files=files, folder=folder), options, writer)
    if not options.split:
        stems = [stem for image in images for stem in (image.source_id, folded_stem(written_parts(image.name)[-1]))]
        used = {file for stem in stems for file in files.with_stem(stem)}
        for file in sorted(
            files.folders.keys() - used - {file for image in images for file in files.moved(image.name)}
        ):
            writer.leave_out(file.stem, NO_ANNOTATION)
    return cases.describe(source, voc.root.resolve().name.casefold(), Provenance(importer="voc", split=options.split))


def _voc_image(annotated: AnnotatedImage, files: FileIndex, folder: Path) -> Path | None:
    """The image named like the XML file, else the one that it names: `filename` goes stale when files are renamed."""
    name = parts_of(annotated.name)[-1]
    found = files.with_stem(annotated.source_id) or files.with_stem(Path(name).stem)
    named = [path for path in found if path.name.casefold() == name.casefold()]
    if len(found) > 1 and len(named) != 1:
        raise InputError(f"could describe any of {some([path.name for path in found])}", fix="Keep one of them.")
    return next(iter(named or found), None) or find_file(annotated.name, [folder])


def _read_other(form: str, source: Path, options: BoxOptions, writer: BenchmarkWriter) -> Description:
    """Import YOLO, LabelMe or CVAT."""
    everything = read_images(form, source, options.images)
    images = _in_split(everything, options.split, source)
    root = source if source.is_dir() else source.parent
    base = options.images or (everything[0].file.parent if form == "cvat" and everything else root)

    def find(image: AnnotatedImage) -> Path | None:
        # CVAT keeps images in images/, or in images/SUBSET/, and names a video's frames without an extension.
        below = [base / "images" / image.split, base / image.split, base / "images"] if form == "cvat" else []
        return find_file(image.name, [*below, base], suffixes=_VOC_IMAGES if form == "cvat" else ())

    if form != "labelme":
        _name_by_stems(
            images,
            [f"{each.split}/{each.source_id}".lstrip("/") if form == "cvat" else each.source_id for each in images],
        )
    log.warning(no_patients(form))
    cases = _add_images(source, images, find, options, writer)
    if form == "labelme" and source.is_dir() and not options.split:
        # LabelMe writes no file for an image that was skipped, so such an image is not known to be empty.
        stems = {folded_stem(written_parts(name)[-1]) for image in images for name in (image.name, image.source_id)}
        for file in visible_files(base, recursive=True):
            if is_picture(file.name) and folded_stem(file.name) not in stems:
                writer.leave_out(file.relative_to(base).as_posix(), NO_ANNOTATION)
    return cases.describe(source, root.resolve().name.casefold(), Provenance(importer=form, split=options.split))


def _in_split(images: list[AnnotatedImage], split: str | None, source: Path) -> list[AnnotatedImage]:
    if not split:
        return images
    wanted = {split.casefold(), split_of(split)} - {""}
    chosen = [image for image in images if not wanted.isdisjoint(image.split.casefold().split("|"))]
    if not chosen:
        known = sorted({name for image in images for name in image.split.split("|")} - {""})
        fix = f"Choose from: {some(known, 20)}." if known else "It has no splits, so leave --split out."
        raise InputError(f'has no split "{split}"', file=source, fix=fix)
    return chosen


COCO = Importer(_read_coco, suites=("research",), options=CocoOptions)
VOC = Importer(_read_voc, suites=("research",), options=BoxOptions)
YOLO = Importer(partial(_read_other, "yolo"), suites=("research",), options=BoxOptions)
LABELME = Importer(partial(_read_other, "labelme"), suites=("research",), options=BoxOptions)
CVAT = Importer(partial(_read_other, "cvat"), suites=("research",), options=BoxOptions)


class _StagedBox(BaseModel):
    label: str = Field(alias="class", pattern=r"\S")
    x1: float
    y1: float
    x2: float
    y2: float


class _StagedBoxes(BaseModel):
    boxes: list[_StagedBox]
    width: float = 0
    height: float = 0


def staged(
    config: Mapping[str, Any],
    cases: Sequence[tuple[str, Path, Path]],
    truth: Mapping[str, Row],
    writer: BenchmarkWriter,
) -> dict[str, JsonValue]:
    """Add AutoMedBench's staged cases, each a source id, a public folder and a private one."""
    found = []
    for source_id, public, private in cases:
        path = resolve_path("boxes.json", private)
        given = parse(_StagedBoxes, read_json(path), file=path)
        boxes = [Shape(box.label, (box.x1, box.y1, box.x2, box.y2)) for box in given.boxes]
        image = resolve_path(str(config.get("input_filename") or IMAGE), public)
        found.append((AnnotatedImage(source_id, image.name, path, (given.width, given.height), boxes), image))
    added = _DetectionWriter(writer, (annotated for annotated, _ in found))
    for annotated, image in found:
        try:
            added.add(annotated, image, as_stored=True)
        except InputError as error:
            raise error.at(annotated.file) from error
    return added.parameters(cases[0][2].parent if cases else Path(), config.get("iou_threshold", 0.5))
