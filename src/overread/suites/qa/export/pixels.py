"""An item's images and box as an export holds them."""

import io

from overread.core.files import Files
from overread.suites.qa.options import QAOptions
from overread.suites.qa.settings import shown_image
from overread.suites.qa.types import QACase, QAItem


def pngs(case: QACase, files: Files, options: QAOptions) -> list[bytes]:
    """The pixels that a model is sent, with none of the source file's metadata."""
    encoded = []
    for image in case.images:
        buffer = io.BytesIO()
        shown_image(image.file, image, files, options).save(buffer, "PNG")
        encoded.append(buffer.getvalue())
    return encoded


def exported_box(item: QAItem, options: QAOptions) -> list[float] | None:
    box = item.reference.box
    return [round(float(number), 3) for number in options.box_as_written(box, item.case.images[0])] if box else None
