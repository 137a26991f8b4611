"""Radiographs, mammograms, ultrasound stills and other single frames, as a viewer would show them."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from overread.errors import InputError
from overread.imaging.dicom.attributes import (
    first_item,
    frame_count,
    functional_group,
    is_image,
    items,
    number,
    numbers,
    sop_class_name,
    text,
)
from overread.imaging.dicom.files import naming, read_dataset, read_header
from overread.imaging.dicom.frames import has_geometry
from overread.imaging.dicom.pixels import GREY, can_be_negative, frame_size, look_up, rescale, stored_values
from overread.imaging.geometry import Floats

if TYPE_CHECKING:
    from PIL.Image import Image
    from pydicom import Dataset


def is_dicom_picture(path: Path) -> bool:
    """Whether the file is a single-frame DICOM image that has no place in patient space."""
    try:
        header = read_header(path)
        return is_image(header) and frame_count(header) == 1 and not has_geometry(header)
    except InputError:
        return False


def read_dicom_picture(path: Path) -> Image:
    """An eight-bit "L" or "RGB" image with one pixel per stored pixel: x is the column and y the row."""
    from PIL.Image import fromarray

    from overread.imaging.pictures import MAX_PIXELS

    dataset = read_dataset(path)
    with naming(path):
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
