"""Decoding stored pixel values, and the look-up tables that apply to them."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from overread.errors import InputError
from overread.imaging.dicom import frame_count, functional_group, number, numbers, text

if TYPE_CHECKING:
    from pydicom import Dataset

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
    """The usual case, several times faster than pydicom's general decoder."""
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
