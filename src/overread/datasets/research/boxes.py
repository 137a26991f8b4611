"""`import coco` and `import voc`, and AutoMedBench's staged boxes. Each makes a detection benchmark."""

import io
import logging
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, JsonValue

from overread.core.benchmark import Description, Provenance
from overread.core.records import checked, parse
from overread.core.writer import BenchmarkWriter, opaque_id
from overread.datasets.importer import NOT_HERE, ColumnRoles, ImageFolder, Importer, ImportOptions, Split
from overread.errors import InputError, some
from overread.imaging.pictures import read_picture
from overread.metrics.boxes import Box, TargetBox
from overread.sources import Columns, FileIndex, find_file
from overread.sources.box_files import (
    VOC_HAS_NO_PATIENTS,
    AnnotatedImage,
    VocFolder,
    coco_image_folders,
    read_coco,
    read_voc,
)
from overread.sources.files import parts_of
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
        self._classes = {fold_label(box.label): spelled(box.label) for image in images for box in image.boxes}
        self._notes: dict[str, dict[str, None]] = defaultdict(dict)
        self._required = 0
        self.count = 0

    def add(self, annotated: AnnotatedImage, *, patient: str = "", as_stored: bool = False) -> None:
        """`as_stored` keeps a PNG's bytes. Otherwise only its pixels are kept, as its tags could name a label."""
        source_id, picture = annotated.source_id, read_picture(annotated.image)
        if picture.turned:
            self._writer.leave_out(source_id, "its EXIF rotation makes its boxes ambiguous")
            return
        width, height = picture.image.size
        if any(stated not in (0, real) for stated, real in zip(annotated.size, (width, height), strict=True)):
            stated = " x ".join(f"{side:g}" for side in annotated.size)
            cause = f"the boxes are for a {stated} image, but {annotated.image.name} is {width} x {height}"
            raise InputError(cause, fix="Give the images at the size at which they were annotated.")
        boxes = [
            ReferenceBox(label=self._classes[fold_label(target.label)], box=box, ignored=target.ignored)
            for target in annotated.boxes
            if (box := self._fitted(target.box, source_id, width, height))
        ]
        required = sum(not box.ignored for box in boxes)
        if required > MAX_BOXES:
            self._writer.leave_out(source_id, f"it has more than the {MAX_BOXES} boxes that a prediction may hold")
            return
        if as_stored and picture.suffix == ".png":
            name = self._writer.store(annotated.image.read_bytes(), ".png")
        else:
            encoded = io.BytesIO()
            picture.image.save(encoded, "PNG", compress_level=1)
            name = self._writer.store(encoded.getvalue(), ".png")
            if picture.stretched:
                self._notes["Images of more than 8 bits were stretched to 8"][source_id] = None
        case_id, group = opaque_id(source_id), patient or Path(name).stem
        found = DetectionTruth(width=width, height=height, boxes=tuple(boxes))
        truth = found.model_dump(mode="json", exclude_none=True)
        self._writer.add(
            ResearchCase(id=case_id, files={IMAGE: name}),
            ResearchReference(id=case_id, source_id=source_id, group=group, task="detection", truth=truth),
        )
        self.count += 1
        self._required += required

    def _fitted(self, box: Box, source_id: str, width: int, height: int) -> Box | None:
        """The part of the box that lies in the image; None for a box without area."""
        x1, y1, x2, y2 = box
        if not all(map(math.isfinite, box)) or x2 < x1 or y2 < y1:
            raise InputError(f"the box with corners {list(box)} has no positive size", fix="Correct or delete it.")
        if x1 == x2 or y1 == y2:
            self._notes["Boxes without area were dropped"][source_id] = None
            return None
        if max(box) <= 1:
            raise InputError("a box lies within the first pixel", fix="Give pixels, not fractions of the image.")
        inside = (max(x1, 0), max(y1, 0), min(x2, width), min(y2, height))
        if inside[0] >= inside[2] or inside[1] >= inside[3]:
            cause = f"the box with corners {list(box)} lies outside the {width} x {height} image"
            raise InputError(cause, fix="Correct or delete it.")
        if max(abs(a - b) for a, b in zip(box, inside, strict=True)) > 1:
            self._notes["Boxes that cross the image's edge were clipped"][source_id] = None
        return inside

    def parameters(self, source: Path, iou_threshold: object = 0.5) -> dict[str, JsonValue]:
        """The track's parameters, once every case is added."""
        for note, ids in self._notes.items():
            log.warning("%s (%d): %s.", note, len(ids), some(list(ids)))
        if not self._classes or (self.count and not self._required):
            raise InputError("has no box to find in the chosen images, so mAP would be undefined", file=source)
        classes = [self._classes[label] for label in sorted(self._classes)]
        parameters = checked(DetectionParameters, {"classes": classes, "iou_threshold": iou_threshold})
        return parameters.model_dump(mode="json")

    def describe(self, source: Path, name: str, provenance: Provenance) -> Description:
        task = "Find every object of the listed classes in each image, and give its box, class and confidence."
        settings = ResearchSettings(track="detection", description=task, parameters=self.parameters(source))
        return Description(
            name=name, suite="research", settings=settings.model_dump(mode="json"), provenance=provenance
        )


class VocOptions(ImportOptions):
    """The options of `import voc`."""

    split: Split = None
    images: ImageFolder = None


class CocoOptions(VocOptions):
    """The options of `import coco`."""

    columns: ColumnRoles = {}


def _read_coco(source: Path, options: CocoOptions, writer: BenchmarkWriter) -> Description:
    path = _coco_file(source, options.split)
    images, records = read_coco(path)
    check_roles(options.columns, ["patient"])
    columns = Columns(records, ("image", "patient"), options.columns, headers={"image": ["file_name"]})
    columns.report()
    names = [str(row.value("file_name")).strip() for row in records.rows]
    stems = [Path(parts_of(name)[-1]).stem for name in names]
    source_ids = stems if len(set(stems)) == len(stems) else names
    cases, folders = _DetectionWriter(writer, images), [options.images] if options.images else coco_image_folders(path)
    for image, row, name, source_id in zip(images, records.rows, names, source_ids, strict=True):
        if cases.count == options.limit:
            break
        try:
            if file := find_file(name, folders):
                cases.add(replace(image, source_id=source_id, image=file), patient=columns.patient(row))
            else:
                writer.leave_out(source_id, NOT_HERE)
        except InputError as error:
            raise error.at(path, f"image {image.source_id}") from error
    if set(writer.left_out.values()) == {NOT_HERE} and not cases.count:
        cause = f"none of its images, such as {names[0]}, is in {folders[0]}"
        raise InputError(cause, file=path, fix="Give their folder with --images.")
    return cases.describe(path, path.stem.strip("_").casefold(), Provenance(importer="coco", split=options.split))


def _coco_file(source: Path, split: str | None) -> Path:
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


def _read_voc(source: Path, options: VocOptions, writer: BenchmarkWriter) -> Description:
    voc = VocFolder(source)
    folder = options.images or voc.images
    files = FileIndex(folder, (path for path in visible_files(folder) if path.suffix.casefold() in _VOC_IMAGES))
    ids = voc.split(options.split) if options.split else sorted(voc.annotations)
    images = {name: read_voc(voc.annotations[name]) for name in ids if name in voc.annotations}
    log.warning(VOC_HAS_NO_PATIENTS)
    cases = _DetectionWriter(writer, images.values())
    for name in ids:
        if cases.count == options.limit:
            break
        if name not in images:
            writer.leave_out(name, "its annotation is not here")
            continue
        try:
            if file := _voc_image(images[name], files):
                cases.add(replace(images[name], image=file))
            else:
                writer.leave_out(name, NOT_HERE)
        except InputError as error:
            raise error.at(voc.annotations[name]) from error
    if not options.split:
        stems = [stem for name, image in images.items() for stem in (name, image.image.stem)]
        for file in sorted(files.folders.keys() - {file for stem in stems for file in files.with_stem(stem)}):
            writer.leave_out(file.stem, "its annotation is not here")
    return cases.describe(source, voc.root.resolve().name.casefold(), Provenance(importer="voc", split=options.split))


def _voc_image(annotated: AnnotatedImage, files: FileIndex) -> Path | None:
    """The image named like the XML file, else the one that it names: `filename` goes stale when files are renamed."""
    found = files.with_stem(annotated.source_id) or files.with_stem(annotated.image.stem)
    named = [path for path in found if path.name.casefold() == annotated.image.name.casefold()]
    if len(found) > 1 and len(named) != 1:
        raise InputError(f"could describe any of {some([path.name for path in found])}", fix="Keep one of them.")
    return next(iter(named or found), None)


COCO = Importer(_read_coco, suites=("research",), options=CocoOptions)
VOC = Importer(_read_voc, suites=("research",), options=VocOptions)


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
    found = {}
    for source_id, public, private in cases:
        path = resolve_path("boxes.json", private)
        given = parse(_StagedBoxes, read_json(path), file=path)
        boxes = [TargetBox(box.label, (box.x1, box.y1, box.x2, box.y2)) for box in given.boxes]
        image = resolve_path(str(config.get("input_filename") or IMAGE), public)
        found[path] = AnnotatedImage(source_id, image, boxes, (given.width, given.height))
    added = _DetectionWriter(writer, found.values())
    for path, annotated in found.items():
        try:
            added.add(annotated, as_stored=True)
        except InputError as error:
            raise error.at(path) from error
    return added.parameters(cases[0][2].parent if cases else Path(), config.get("iou_threshold", 0.5))
