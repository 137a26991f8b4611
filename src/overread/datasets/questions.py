"""Checking questions and adding them to a `qa` or `research` benchmark. Every importer of questions uses this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle
from pathlib import Path
from typing import Any

from overread.core.benchmark import Description, Provenance
from overread.core.texts import data_of
from overread.core.writer import BenchmarkWriter, opaque_id
from overread.errors import InputError
from overread.imaging.outlines.regions import SPECK, MaskRegions
from overread.imaging.pictures import DecodedPicture, read_frames
from overread.metrics.answers.echoes import echoed_answer
from overread.metrics.boxes import Box
from overread.suites.qa.types import ImageFile, ItemType, QACase, QAReference, Region
from overread.suites.research.tracks.vqa import QUESTION, QuestionFile, lettered
from overread.suites.research.types import ResearchCase, ResearchReference, ResearchSettings

# Up to this size a copy is cheap, and it makes the benchmark a folder that can be moved and shared.
COPY_UP_TO_BYTES = 16 << 20


@dataclass(frozen=True)
class SourceQuestion:
    """A question as a source gives it. `answer` is an option's text for a choice, and empty for a box.

    Its lesions are given as `regions`, or as `masks`: one for each image, or any number for a single image.
    """

    source_id: str
    type: ItemType
    text: str
    images: Sequence[Path | bytes]
    answer: str = ""
    options: Sequence[str] = ()
    box: Box | None = None
    task: str = ""
    patient: str = ""
    subgroups: Mapping[str, str] = field(default_factory=dict)
    regions: Sequence[Region] = ()
    masks: Sequence[MaskRegions] = ()
    # More of the reference, for the research suite's published figures.
    truth: Mapping[str, str] = field(default_factory=dict)


def yes_or_no(answer: str, question: str = "") -> str | None:
    """The word "yes" or "no" if the reference says just that, as Yes, TRUE or 是 do, or echoes the question."""
    if (echoed := echoed_answer(answer, question)) is not None:
        return "yes" if echoed else "no"
    word = answer.strip().rstrip(".。").casefold()
    meanings = data_of(__package__, "words.toml")["yes_no"]
    return next((meaning for meaning, words in meanings.items() if word in words), None)


class QACaseWriter:
    """Adds questions to a writer, decoding each image once to be sure that it can be shown."""

    def __init__(
        self, writer: BenchmarkWriter, *, copy: bool = False, suite: str | None = None, staged: bool = False
    ) -> None:
        self._research = suite == "research"
        self._staged = staged
        self._writer = writer
        self._copy = copy
        self._seen: dict[Path, tuple[ImageFile, ...]] = {}
        self._used: set[str] = set()
        self._turned: set[str] = set()
        self._names: dict[str, str] = {}

    def add(self, question: SourceQuestion) -> None:
        """Add the question. If it is refused, none of its images stays in the benchmark for its sake."""
        several, place = len(question.images) > 1, f'"{question.source_id}"'
        images: list[ImageFile] = []
        firsts = []
        try:
            for number, source in enumerate(question.images, start=1):
                firsts.append(len(images))
                images += self._images(source, f"{place}, image {number}" if several else place)
            if question.masks:
                question = replace(question, regions=self._regions(question.masks, images, firsts))
            self._add(question, tuple(images))
        except InputError:
            if unused := {image.file for image in images} - self._used:
                for name in unused:
                    self._writer.discard(name)
                self._seen.clear()
            raise
        self._used.update(image.file for image in images)

    def _add(self, question: SourceQuestion, images: tuple[ImageFile, ...]) -> None:
        if question.box:
            self._check_box(question.box, images[0])
        case_id = opaque_id(question.source_id)
        shared: dict[str, Any] = {"id": case_id, "source_id": question.source_id, "subgroups": dict(question.subgroups)}
        shared["group"] = question.patient or Path(images[0].file).stem
        if self._research:
            reference = ResearchReference(**shared, task="vqa", truth={"answer": question.answer, **question.truth})
            self._writer.add(_research_case(case_id, question, images, staged=self._staged), reference)
            return
        options, task = tuple(question.options), question.task or question.type
        case = QACase(id=case_id, type=question.type, question=question.text, images=images, options=options)
        shared |= {"answer": question.answer, "box": question.box, "regions": tuple(question.regions)}
        self._writer.add(case, QAReference(**shared, task=task))

    def _regions(
        self, masks: Sequence[MaskRegions], images: Sequence[ImageFile], firsts: Sequence[int]
    ) -> list[Region]:
        """The masks' regions, largest first. `firsts` says where each source's pictures start among `images`."""
        if len(firsts) not in (1, len(masks)):
            fix = "Give one mask for each image, in the same order, and an all-black one where there is no lesion."
            raise InputError(f"has {len(firsts)} images, but {len(masks)} mask(s)", fix=fix)
        found = []
        for mask, first in zip(masks, cycle(firsts)):
            self._check_mask(mask, images[first])
            found += [(-dict(mask.found)[box], first, box, mask.points[box]) for box in mask.boxes(SPECK)]
        return [Region(image=first, box=box, point=point) for _, first, box, point in sorted(set(found))]

    def _check_mask(self, mask: MaskRegions, image: ImageFile) -> None:
        if mask.size != image.size:
            cause = f"the mask has {mask.size[0]} x {mask.size[1]} pixels, and its image {image.width} x {image.height}"
            raise InputError(cause, fix="Check that it belongs to this image, and save it at the image's size.")
        if mask.found and image.file in self._turned:
            cause = "the image has an EXIF rotation, so its mask could refer to the stored or the upright pixels"
            raise InputError(cause, fix="Save the image upright, without the tag, and check the mask.")
        if (0, 0, *mask.size) in mask.points:
            raise InputError("the mask spans its whole image", fix="Make the lesion white, and all the rest black.")

    def description(self, name: str, provenance: Provenance, licence: str | None = None) -> Description:
        if not self._research:
            return Description(name=name, suite="qa", provenance=provenance, licence=licence)
        settings = ResearchSettings(track="vqa", description=data_of(__package__, "words.toml")["research_task"])
        stored = settings.model_dump(mode="json")
        return Description(name=name, suite="research", settings=stored, provenance=provenance, licence=licence)

    def _images(self, source: Path | bytes, place: str) -> tuple[ImageFile, ...]:
        """The picture, or the frames that stand for a clip. `place` says which question's image it is."""
        if isinstance(source, Path) and source in self._seen:
            return self._seen[source]
        pictures = read_frames(source)
        images = tuple(self._stored(source, picture) for picture in pictures)
        name = self._names.setdefault(
            images[0].file, f"{source.name} in {place}" if isinstance(source, Path) else place
        )
        self._writer.warn_of_picture(name, (warning for picture in pictures for warning in picture.warnings))
        if isinstance(source, Path):
            self._seen[source] = images
        return images

    def _stored(self, source: Path | bytes, picture: DecodedPicture) -> ImageFile:
        # A research agent opens the file with its own code, which would clip deep values and know no window.
        if self._research and (picture.suffix == ".dcm" or picture.stretched or picture.aspect != 1):
            picture = replace(picture, image=picture.shown, aspect=1.0)
            name = self._writer.store(picture.png(), ".png")
        elif picture.frame:
            name = self._writer.store(picture.png(), ".png")
        elif isinstance(source, bytes):
            name = self._writer.store(source, picture.suffix)
        elif self._copy or source.stat().st_size <= COPY_UP_TO_BYTES:
            name = self._writer.store(source.read_bytes(), picture.suffix)
        else:
            name = self._writer.include([source], copy=False)
        if picture.turned:
            self._turned.add(name)
        width, height = picture.image.size
        return ImageFile(file=name, width=width, height=height, aspect=picture.aspect, frame=picture.frame)

    def _check_box(self, box: Box, image: ImageFile) -> None:
        x1, y1, x2, y2 = box
        fix = "A reference box is [x1, y1, x2, y2] in pixels: two corners, not a width and height."
        if image.frame:
            cause = "the image is a clip, and the box does not say which frame it is on"
            raise InputError(cause, fix="Save that frame as an image of its own.")
        if image.file in self._turned:
            cause = "the image has an EXIF rotation, so its box could refer to the stored or the upright pixels"
            raise InputError(cause, fix="Save the image upright, without the tag, and check the box.")
        if not (0 <= x1 < x2 <= image.width and 0 <= y1 < y2 <= image.height):
            raise InputError(f"{list(box)} is not a box inside the {image.width} x {image.height} image", fix=fix)
        if max(box) <= 1:
            raise InputError(f"{list(box)} looks like fractions of the image", fix=fix)


def _research_case(
    case_id: str, question: SourceQuestion, images: Sequence[ImageFile], *, staged: bool
) -> ResearchCase:
    if question.type == "box" or question.type == "text":
        raise InputError(f"the research suite's VQA track takes no {question.type} items", fix="Use --suite qa.")
    files = {f"images/{n:02}{Path(image.file).suffix}": image.file for n, image in enumerate(images, start=1)}
    asked = QuestionFile(
        question_id=case_id,
        question=question.text,
        question_type=question.type,
        options=lettered(question.options),
        images=tuple(files),
        image_paths=tuple(files) if staged else None,
    )
    return ResearchCase(id=case_id, files=files, documents={QUESTION: asked.model_dump(mode="json", exclude_none=True)})
