"""Two-dimensional images, as eight-bit pixels that look the way a viewer would show them.

"Original pixels" are those of the upright image: x to the right and y down, from the top-left corner.
"""

import io
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from overread.errors import InputError
from overread.imaging.dicom.parsing import (
    frame_count,
    is_dicom,
    is_image,
    read_header,
)
from overread.imaging.dicom.pixels import MAX_PIXELS, read_dicom_picture
from overread.imaging.dicom.stack import has_geometry
from overread.tables.text import read_bytes

MAX_PICTURE_BYTES = 2**30
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP", "GIF", "JPEG2000", "PPM")
_WHITE_IS_ZERO = 0
_SHRINK = "Crop or downsample it."


@dataclass(frozen=True)
class DecodedPicture:
    """A grey ("L") or "RGB" image. `turned` and `stretched` say whether it was set upright or scaled to eight bits."""

    image: Image.Image
    suffix: str
    turned: bool = False
    stretched: bool = False


def read_picture(source: Path | bytes) -> DecodedPicture:
    """Decode a whole image. Deep images are stretched from their minimum to their maximum, never clipped."""
    file = source if isinstance(source, Path) else None
    content = read_bytes(source, limit=MAX_PICTURE_BYTES) if isinstance(source, Path) else source
    if not content:
        raise InputError("the image is empty (0 bytes)", file=file)
    if file and is_dicom(file):
        return DecodedPicture(_bare_pixels(read_dicom_picture(file)), ".dcm")
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            return _decode(Image.open(io.BytesIO(content), formats=_FORMATS), file)
    except UnidentifiedImageError as error:
        raise InputError(f"is not a known kind of image ({', '.join(_FORMATS)})", file=file) from error
    except Image.DecompressionBombError as error:
        raise InputError(f"has too many pixels; the limit is {MAX_PIXELS:,}", file=file, fix=_SHRINK) from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise InputError(f"the image is corrupt or cut short ({error})", file=file) from error


def _decode(stored: Image.Image, file: Path | None) -> DecodedPicture:
    if stored.width * stored.height > MAX_PIXELS:
        cause = f"has {stored.width} x {stored.height} pixels; the limit is {MAX_PIXELS:,}"
        raise InputError(cause, file=file, fix=_SHRINK)
    # A camera's MPO file is a JPEG with a preview attached, so its first frame is the picture.
    if getattr(stored, "n_frames", 1) > 1 and stored.format != "MPO":
        fix = "Save the frame that you mean as an image of its own."
        raise InputError("holds several frames where one image is expected", file=file, fix=fix)
    suffix = {"JPEG": ".jpg", "MPO": ".jpg", "JPEG2000": ".jp2"}.get(str(stored.format), f".{stored.format}")
    tags = stored.getexif()
    turned = tags.get(ExifTags.Base.Orientation, 1) in range(2, 9)
    inverted = stored.format == "TIFF" and tags.get(ExifTags.Base.PhotometricInterpretation) == _WHITE_IS_ZERO
    image = ImageOps.exif_transpose(stored)
    deep = image.mode.startswith(("I", "F"))
    if deep:
        # Pillow undoes white-is-zero for eight-bit TIFF only.
        image = ImageOps.invert(stretch(image)) if inverted else stretch(image)
    elif image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return DecodedPicture(_bare_pixels(image), suffix.lower(), turned=turned, stretched=deep)


def stretch(image: Image.Image | NDArray[Any]) -> Image.Image:
    """Scale to eight-bit grey, from the lowest finite value to the highest."""
    values = np.asarray(image, dtype=np.float64)
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
    scaled = (np.nan_to_num(values, nan=low, posinf=high, neginf=low) - low) / ((high - low) or 1.0)
    return Image.fromarray(np.rint(scaled * 255).astype(np.uint8))


def _bare_pixels(image: Image.Image) -> Image.Image:
    """Bare pixels, without the comments and tags that could name a patient or a label."""
    pixels = np.asarray(image.convert("L" if image.mode in ("1", "L") else "RGB"))
    if pixels.ndim == 3 and (pixels[..., :1] == pixels).all():
        pixels = pixels[..., 0]
    return Image.fromarray(pixels)


def fitted_size(size: tuple[int, int], longest: int) -> tuple[int, int]:
    """Width and height after shrinking to at most `longest` a side. Nothing is enlarged."""
    scale = min(1.0, longest / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def fit(image: Image.Image, longest: int) -> Image.Image:
    size = fitted_size(image.size, longest)
    return image if size == image.size else image.resize(size, Image.Resampling.LANCZOS)


def is_dicom_picture(path: Path) -> bool:
    """Whether the file is a single-frame DICOM image that has no place in patient space."""
    try:
        header = read_header(path)
        return is_image(header) and frame_count(header) == 1 and not has_geometry(header)
    except InputError:
        return False
