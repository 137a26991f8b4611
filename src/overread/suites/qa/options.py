"""The options of a `qa` run."""

from typing import Annotated, Any, Literal

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from overread.core.options import Flag
from overread.core.records import Record

Setting = Literal["original", "no-image", "blurred", "swapped"]


class QAOptions(Record):
    image_size: Annotated[int, Flag(scoring=True)] = Field(
        default=2048, ge=16, description="Larger images are shrunk to this longest side, in pixels."
    )
    # These choices repeat the types in `metrics.boxes`, which would load NumPy for `--help`.
    box_convention: Annotated[Literal["pixels", "resized", "unit", "thousand"], Flag(scoring=True)] = Field(
        default="pixels", description="A box's scale: the original's pixels, those shown, 0 to 1, or 0 to 1000."
    )
    box_order: Annotated[Literal["xyxy", "yxyx"], Flag(scoring=True)] = Field(
        default="xyxy", description="The order of a box's numbers."
    )
    setting: Setting = Field(
        default="original", description="Show the image, none, a blurred one, or another patient's."
    )

    @model_serializer(mode="wrap")
    def _stored(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Leave out the default setting, so that a run which was stored without one compares equal and can resume."""
        return {name: value for name, value in dump(self).items() if (name, value) != ("setting", "original")}
