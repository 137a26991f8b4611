"""Decodes DICOM pixels: as stored values, and as the picture that a viewer would show of a single frame."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from overread.errors import InputError
from overread.imaging.dicom.parsing import (
    first_item,
    frame_count,
    functional_group,
    is_image,
    items,
    naming_file,
    number,
    numbers,
    read_dataset,
    sop_class_name,
    text,
)
from overread.imaging.geometry import Floats

if TYPE_CHECKING:
    from PIL.Image import Image
    from pydicom import Dataset


# Well above a mammogram's 30 million, and below what a decompression bomb needs.
MAX_PIXELS = 150_000_000
GREY = ("MONOCHROME1", "MONOCHROME2")
_PLAIN_LITTLE_ENDIAN = ("1.2.840.10008.1.2", "1.2.840.10008.1.2.1", "1.2.840.10008.1.2.1.99")


def frame_size(dataset: Dataset) -> tuple[int, int]:
    """Rows and columns."""
    rows, columns = int(number(dataset, "Rows", 0)), int(number(dataset, "Columns", 0))
    if not rows or not columns:
        raise InputError("states no image size (Rows and Columns)")
    return rows, columns


def stored_values(dataset: Dataset) -> NDArray[Any]:
    """The pixels as [frame, row, column], before any rescaling. Colour adds a last axis, and is RGB."""
    shape = (frame_count(dataset), *frame_size(dataset))
    samples, bits = int(number(dataset, "SamplesPerPixel", 1)), int(number(dataset, "BitsAllocated", 0))
    plain = text(dataset.file_meta, "TransferSyntaxUID") in _PLAIN_LITTLE_ENDIAN
    if plain and samples == 1 and bits in (8, 16, 32) and "PixelData" in dataset:
        return _unpack(dataset, shape, bits)
    from pydicom.pixels.utils import pixel_array

    try:
        with warnings.catch_warnings(action="ignore"):
            return pixel_array(dataset).reshape(shape if samples == 1 else (*shape, samples))
    except Exception as error:  # each decoder raises its own types
        syntax, detail = dataset.file_meta.TransferSyntaxUID.name, " ".join(str(error).split())
        fix = "If the file is whole, export it again without compression."
        raise InputError(f"its pixels ({syntax}) cannot be decoded: {detail}", fix=fix) from error


def _unpack(dataset: Dataset, shape: tuple[int, int, int], bits: int) -> NDArray[Any]:
    """Decode uncompressed little-endian grey pixels, several times faster than pydicom's general decoder."""
    content = dataset.get_item("PixelData").value or b""
    count, size = shape[0] * shape[1] * shape[2], bits // 8
    # Less than a row is padding. More means that the stated size is wrong, which would skew the image.
    if not 0 <= len(content) - count * size < max(shape[2] * size, 2):
        raise InputError(f"has {len(content):,} bytes of pixels where its header describes {count * size:,}")
    kind = "i" if number(dataset, "PixelRepresentation", 0) else "u"
    values = np.frombuffer(content, dtype=f"<{kind}{size}", count=count).reshape(shape)
    used = int(number(dataset, "BitsStored", bits))
    if not 0 < used <= bits:
        raise InputError(f"has BitsStored {used}, which does not fit BitsAllocated {bits}")
    # The spare bits may hold an overlay, or lack the sign.
    return values if used == bits else (values << (bits - used)) >> (bits - used)


def rescale(dataset: Dataset, frame: int) -> tuple[float, float]:
    """The slope and intercept from a frame's stored values to its modality's units."""
    holder = functional_group(dataset, frame, "PixelValueTransformationSequence")
    return number(holder, "RescaleSlope", 1.0), number(holder, "RescaleIntercept", 0.0)


def can_be_negative(dataset: Dataset, slope: float = 1.0, intercept: float = 0.0) -> bool:
    """Whether any value that the stored bits can hold is negative after this rescale."""
    count = 2 ** int(number(dataset, "BitsStored", 16))
    lowest = -count // 2 if number(dataset, "PixelRepresentation", 0) else 0
    return min(lowest * slope, (lowest + count - 1) * slope) + intercept < 0


def look_up(
    values: NDArray[Any], table: Dataset, dataset: Dataset, *, signed: bool | None = None
) -> tuple[NDArray[np.uint16], int]:
    """Map values through a modality or VOI table of `dataset`. Also gives the highest output it allows.

    The table's first input is signed if `values` can be (PS3.3, C.11.2.1.1): by default, if the stored ones are.
    """
    descriptor = [int(part) for part in numbers(table, "LUTDescriptor")]
    if len(descriptor) != 3 or "LUTData" not in table:
        raise InputError("has a look-up table without its descriptor or data")
    count, first, bits = descriptor[0] % 65536 or 65536, descriptor[1], descriptor[2]
    signed = can_be_negative(dataset) if signed is None else signed
    if signed and first >= 32768:
        first -= 65536
    elif not signed and first < 0 and dataset.original_encoding[0]:
        # Where the file states no VR, pydicom takes the sign from the stored values.
        first += 65536
    content = table.LUTData
    if isinstance(content, bytes):
        wide = ">u2" if dataset.original_encoding[1] is False else "<u2"
        content = np.frombuffer(content, dtype=wide if len(content) >= 2 * count else "u1")
    entries = np.array(content, dtype=np.uint16, ndmin=1)
    if len(entries) < count:
        raise InputError(f"has a look-up table of {len(entries)} entries where {count} are declared")
    indices = np.clip(np.rint(values.astype(np.float64)) - first, 0, count - 1).astype(np.intp)
    return entries[indices], max(2**bits - 1, int(entries.max()))


def read_dicom_picture(path: Path) -> Image:
    """Read a single frame as an eight-bit "L" or "RGB" image, in which x is the column and y the row."""

    from PIL.Image import fromarray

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
    return fromarray(np.rint(np.clip(shown, 0, 1) * 255).astype(np.uint8))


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
    """Apply one of the three window functions of DICOM PS3.3, C.11.2.1."""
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
