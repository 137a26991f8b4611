"""Every check of an item, in turn: its image, its words, its source, and whether it has been asked before."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from overread.compiler.checking.answers import Answers
from overread.compiler.checking.claim import Claim, Fault, Reading
from overread.compiler.checking.question import check_question
from overread.compiler.specification import Specification
from overread.errors import InputError
from overread.imaging.pictures import read_picture
from overread.metrics.boxes import Box


def pixel_hash(image: Image.Image) -> str:
    return hashlib.sha256(f"{image.mode} {image.size}".encode() + image.tobytes()).hexdigest()


@dataclass(frozen=True)
class _Seen:
    pixels: str
    size: tuple[int, int]
    blank: bool
    turned: bool


class Audit:
    """It remembers what it has passed, so that a duplicate is found whenever it comes."""

    def __init__(self, spec: Specification) -> None:
        self._tasks = {task.id: task for task in spec.tasks}
        self._answers = Answers(spec.sources)
        self._images: dict[Path, _Seen | str] = {}
        # By what is asked of which pixels: the answer of each item that asks it, in the order of their coming.
        self._asked: dict[tuple[object, ...], dict[str, object]] = {}
        self._contested: set[tuple[object, ...]] = set()
        self._readings: dict[str, tuple[Reading, ...]] = {}

    def faults(self, claims: Sequence[Claim]) -> list[tuple[Claim, Fault]]:
        """The items that must not be published, each with its first fault."""
        found, sound = [], []
        for claim in claims:
            try:
                sound.append((claim, self._check(claim)))
            except Fault as fault:
                found.append((claim, fault.with_traceback(None)))
        for claim, key in sound:
            name, first = claim.question.source_id, next(iter(self._asked[key]))
            if key in self._contested:
                other = next(other for other, said in self._asked[key].items() if said != self._asked[key][name])
                found.append((claim, Fault("conflicting_duplicate", f"{other} has the same pixels and another answer")))
            elif name != first:
                found.append((claim, Fault("duplicate", f"{first} asks the same of the same pixels")))
        return found

    def readings(self, claim: Claim) -> tuple[Reading, ...]:
        """What confirmed an item that has passed."""
        return self._readings[claim.question.source_id]

    def pixels_of(self, image: Path) -> str:
        return self._decoded(image).pixels

    def size_of(self, image: Path) -> tuple[int, int] | None:
        """The width and height, unless the image is broken."""
        try:
            return self._decoded(image).size
        except Fault:
            return None

    def _check(self, claim: Claim) -> tuple[object, ...]:
        question, task = claim.question, self._tasks[claim.question.task]
        if tuple(question.images) != (claim.image,):
            raise Fault("wrong_image", "the item shows another image than the one that it is about")
        image = self._decoded(claim.image)
        if image.blank:
            raise Fault("blank_image", "every pixel has the same value")
        for box in filter(None, (question.box, claim.region)):
            _check_box(box, image)
        check_question(claim, task, image.size)
        try:
            self._readings[question.source_id] = self._answers.confirm(claim, task, image.size)
        except InputError as error:
            raise Fault("unreadable_source", str(error)) from None
        key = (task.id, image.pixels, claim.target, claim.region)
        answers, answer = self._asked.setdefault(key, {}), question.box or question.answer
        if answer != next(iter(answers.values()), answer):
            self._contested.add(key)
        answers[question.source_id] = answer
        return key

    def _decoded(self, path: Path) -> _Seen:
        if path not in self._images:
            try:
                picture = read_picture(path)
            except InputError as error:
                self._images[path] = error.cause
            else:
                blank = bool(np.all(np.ptp(np.reshape(picture.image.getextrema(), (-1, 2)), axis=1) == 0))
                self._images[path] = _Seen(pixel_hash(picture.image), picture.image.size, blank, picture.turned)
        if isinstance(seen := self._images[path], str):
            raise Fault("broken_image", seen)
        return seen


def _check_box(box: Box, image: _Seen) -> None:
    (x1, y1, x2, y2), (width, height) = box, image.size
    if image.turned:
        raise Fault("bad_box", "the image has an EXIF rotation, so a box could mean the stored or the upright pixels")
    if not (0 <= x1 < x2 <= width and 0 <= y1 < y2 <= height):
        raise Fault("bad_box", f"{list(box)} is not a box inside the {width} x {height} image")
    if max(box) <= 1:
        raise Fault("bad_box", f"{list(box)} looks like fractions of the image")
