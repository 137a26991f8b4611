"""The options of a `qa` run."""

from typing import Annotated, Any

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from overread.core.options import Flag
from overread.core.records import Record
from overread.imaging.pictures import fitted_size
from overread.metrics.boxes import Box, BoxConvention, BoxOrder, from_original_pixels, to_original_pixels
from overread.suites.qa.types import ImageFile, Setting


class QAOptions(Record):
    image_size: Annotated[int, Flag(scoring=True)] = Field(
        default=2048, ge=16, description="Larger images are shrunk to this longest side, in pixels."
    )
    box_convention: Annotated[BoxConvention, Flag(scoring=True)] = Field(
        default="pixels", description="A box's scale: the original's pixels, those shown, 0 to 1, or 0 to 1000."
    )
    box_order: Annotated[BoxOrder, Flag(scoring=True)] = Field(
        default="xyxy", description="The order of a box's numbers."
    )
    setting: Setting = Field(
        default="original", description="Show the image, none, a blurred one, or another patient's."
    )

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
