"""The records of the `qa` suite."""

from string import ascii_uppercase as LETTERS
from typing import Any, Literal

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from overread.core.benchmark import Benchmark, Case, Item, Reference
from overread.core.records import Record
from overread.errors import InputError
from overread.imaging.pictures import fitted_size
from overread.metrics.boxes import Box, BoxConvention, BoxOrder, from_original_pixels, to_original_pixels

__all__ = ["LETTERS", "ImageFile", "ItemType", "QACase", "QAItem", "QAOptions", "QAReference", "Setting", "qa_items"]

ItemType = Literal["choice", "yes_no", "open", "box", "text"]
Setting = Literal["original", "no-image", "blurred", "swapped"]


class ImageFile(Record):
    file: str
    width: int
    height: int

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height


class QACase(Case):
    type: ItemType
    question: str
    images: tuple[ImageFile, ...]
    options: tuple[str, ...] = Field(default=(), max_length=len(LETTERS), description="Lettered from A.")


class QAReference(Reference):
    answer: str = Field(default="", description='The right option\'s text, "yes" or "no", or the answer.')
    box: Box | None = Field(default=None, description="x1, y1, x2, y2 in the first image's original pixels.")


QAItem = Item[QACase, QAReference]


def qa_items(benchmark: Benchmark, purpose: str) -> list[QAItem]:
    """The items of a benchmark that must be of this suite in order to be, say, "reviewed"."""
    if (suite := benchmark.manifest.suite) != "qa":
        raise InputError(f'is a "{suite}" benchmark, and only "qa" ones can be {purpose}', file=benchmark.root)
    return benchmark.items(QACase, QAReference)


class QAOptions(Record):
    """The `qa` settings of a run."""

    image_size: int = Field(default=2048, ge=16, description="Larger images are shrunk to this longest side.")
    box_convention: BoxConvention = "pixels"
    box_order: BoxOrder = "xyxy"
    setting: Setting = "original"

    @model_serializer(mode="wrap")
    def _stored(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A run that names no setting is an original one, and must compare equal to one in order to resume."""
        return {name: value for name, value in dump(self).items() if (name, value) != ("setting", "original")}

    def shown(self, image: ImageFile) -> tuple[int, int]:
        return fitted_size(image.size, self.image_size)

    def box_in_pixels(self, written: Box, image: ImageFile) -> Box:
        """A box as the agent wrote it, as x1, y1, x2, y2 in original pixels."""
        return to_original_pixels(
            written,
            convention=self.box_convention,
            order=self.box_order,
            original=image.size,
            shown=self.shown(image),
        )

    def box_as_written(self, pixels: Box, image: ImageFile) -> Box:
        """The inverse of `box_in_pixels`."""
        return from_original_pixels(
            pixels,
            convention=self.box_convention,
            order=self.box_order,
            original=image.size,
            shown=self.shown(image),
        )
