"""Two-dimensional images, as eight-bit pixels that look the way a viewer would show them.

"Original pixels" are those of the upright image: x to the right and y down, from the top-left corner.
"""

from __future__ import annotations

import io
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from overread.errors import InputError
from overread.imaging.dicom import (
    first_item,
    frame_count,
    functional_group,
    is_dicom,
    is_image,
    items,
    naming_file,
    number,
    numbers,
    read_dataset,
    read_header,
    sop_class_name,
    text,
)
from overread.imaging.dicom.pixels import GREY, can_be_negative, frame_size, look_up, rescale, stored_values
from overread.imaging.dicom.stack import has_geometry
from overread.imaging.geometry import Floats
from overread.tables.text import read_bytes

# Well above a mammogram's 30 million, and below what a decompression bomb needs.
MAX_PIXELS = 150_000_000
MAX_PICTURE_BYTES = 2**30
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP", "GIF", "JPEG2000", "PPM")
_WHITE_IS_ZERO = 0
_SHRINK = "Crop or downsample it."


@dataclass(frozen=True)
class DecodedPicture:
    """A grey ("L") or "RGB" image, and what was done to the stored pixels to get it."""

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
    """Eight-bit grey, from the lowest finite value to the highest."""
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


if TYPE_CHECKING:
    from pydicom import Dataset


def is_dicom_picture(path: Path) -> bool:
    """Whether the file is a single-frame DICOM image that has no place in patient space."""
    try:
        header = read_header(path)
        return is_image(header) and frame_count(header) == 1 and not has_geometry(header)
    except InputError:
        return False


def read_dicom_picture(path: Path) -> Image.Image:
    """An eight-bit "L" or "RGB" image with one pixel per stored pixel: x is the column and y the row."""

    dataset = read_dataset(path)
    with naming_file(path):
        if not is_image(dataset):
            raise InputError(f"is not an image, but {sop_class_name(dataset)}")
        if (frames := frame_count(dataset)) > 1:
            fix = "Save the frame that you mean as an image of its own."
            raise InputError(f"holds {frames} frames where one image is expected", fix=fix)
        rows, columns = frame_size(dataset)
        if rows * columns > MAX_PIXELS:
            raise InputError(f"has {columns} x {rows} pixels; the limit is {MAX_PIXELS:,}")
        stored = stored_values(dataset)[0]
        grey = text(dataset, "PhotometricInterpretation") in GREY and stored.ndim == 2
        shown = _grey(stored, dataset) if grey else _colour(stored, dataset)
    return Image.fromarray(np.rint(np.clip(shown, 0, 1) * 255).astype(np.uint8))


def _grey(stored: NDArray[Any], dataset: Dataset) -> Floats:
    if (table := first_item(dataset, "ModalityLUTSequence")) is not None:
        values = look_up(stored, table, dataset)[0].astype(np.float64)
    else:
        slope, intercept = rescale(dataset, 0)
        values = stored.astype(np.float64) * slope + intercept
    shown = _values_of_interest(np.nan_to_num(values), stored, dataset)
    # A MONOCHROME1 radiograph also says INVERSE, and both mean the same single inversion.
    inverted = text(dataset, "PhotometricInterpretation") == "MONOCHROME1"
    return 1 - shown if inverted or text(dataset, "PresentationLUTShape") == "INVERSE" else shown


def _values_of_interest(values: Floats, stored: NDArray[Any], dataset: Dataset) -> Floats:
    """Brightness from 0 to 1: by the first table, else the first window, else the range of the values."""
    holder = functional_group(dataset, 0, "FrameVOILUTSequence")
    if (table := first_item(holder, "VOILUTSequence")) is not None:
        signed = not items(dataset, "ModalityLUTSequence") and can_be_negative(dataset, *rescale(dataset, 0))
        mapped, highest = look_up(values, table, dataset, signed=signed)
        return mapped.astype(np.float64) / highest
    centres, width = numbers(holder, "WindowCenter"), number(holder, "WindowWidth", 0)
    if centres and width > 0:
        return _window(values - centres[0], width, text(holder, "VOILUTFunction"))
    if stored.dtype == np.uint8 and number(dataset, "BitsStored", 8) == 8 and np.array_equal(values, stored):
        return values / 255
    padding = numbers(dataset, "PixelPaddingValue") + numbers(dataset, "PixelPaddingRangeLimit")
    patient = values[(stored < min(padding)) | (stored > max(padding))] if padding else values
    low, high = (float(patient.min()), float(patient.max())) if patient.size else (0.0, 0.0)
    return (values - low) / ((high - low) or 1.0)


def _window(from_centre: Floats, width: float, function: str) -> Floats:
    """The three functions of DICOM PS3.3, C.11.2.1."""
    if function == "SIGMOID":
        return np.asarray((1 + np.tanh(2 * from_centre / width)) / 2)
    if function == "LINEAR_EXACT" or width < 1:
        return from_centre / width + 0.5
    if width == 1:
        return (from_centre > -0.5).astype(np.float64)
    return (from_centre + 0.5) / (width - 1) + 0.5


def _colour(stored: NDArray[Any], dataset: Dataset) -> Floats:
    from pydicom.pixels.processing import apply_color_lut

    kind = text(dataset, "PhotometricInterpretation")
    if kind == "PALETTE COLOR":
        try:
            colours = apply_color_lut(stored, dataset)[..., :3]
        except (AttributeError, ValueError, TypeError, IndexError) as error:
            raise InputError(f"its colour palette cannot be read ({error})") from error
        # Eight-bit entries are often padded to sixteen bits.
        narrow = colours.max() < 256 and 8 in (colours.itemsize * 8, dataset.RedPaletteColorLookupTableDescriptor[2])
        return colours.astype(np.float64) / (255 if narrow else 65535)
    if kind not in ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT") or stored.shape[2:] != (3,):
        raise InputError(f'has PhotometricInterpretation "{kind}", which is not supported', fix="Export it as RGB.")
    return np.asarray(stored / (2 ** number(dataset, "BitsStored", 8) - 1), dtype=np.float64)
