"""DICOM segmentations: binary, fractional and label map."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from overread.errors import InputError
from overread.imaging.dicom.pixels import stored_values
from overread.imaging.mask import Mask
from overread.imaging.masks.placement import checked, empty_mask, require_same_frame
from overread.imaging.masks.seg_grid import frame_grid, frame_values
from overread.imaging.structures import choose_structures
from overread.imaging.volume import Volume

if TYPE_CHECKING:
    from pydicom import Dataset

_BACKGROUND = ("125040", "DCM")


def read_seg(dataset: Dataset, image: Volume, roi: str | None, file: Path) -> Mask:
    require_same_frame(dataset.get("FrameOfReferenceUID"), image, file)
    labels = {
        int(segment.SegmentNumber): str(segment.get("SegmentLabel") or "").strip()
        for segment in dataset.get("SegmentSequence") or []
    }
    warnings: list[str] = []
    present = sorted({number for _, number, _ in _parts(dataset, warnings)})
    names = {number: labels.get(number) or str(number) for number in present}
    chosen = choose_structures(list(names.values()), roi, file=file)
    if not chosen:
        return empty_mask(image, *warnings)
    grid, slice_of, grid_warnings = frame_grid(dataset, image.grid)
    inside = np.zeros(grid.shape, dtype=bool, order="F")
    for frame, number, pixels in _parts(dataset, []):
        if names[number] in chosen:
            inside[:, :, slice_of[frame]] |= pixels.T
    counts = Counter(names.values())
    warnings += [f'{counts[name]} segments are called "{name}"; all count.' for name in chosen if counts[name] > 1]
    return checked(Mask(inside, grid, tuple(chosen), (*warnings, *grid_warnings)), image, file)


def _parts(dataset: Dataset, warnings: list[str]) -> Iterator[tuple[int, int, NDArray[np.bool_]]]:
    """Frame number, segment number and pixels [row, column], for each segment that a frame shows."""
    kind = str(dataset.get("SegmentationType") or "missing").strip().upper()
    if kind == "LABELMAP":
        background = _background(dataset)
        for frame, pixels in enumerate(_frames(dataset)):
            shown = np.unique(pixels[~np.isin(pixels, background, kind="sort")])
            yield from ((frame, int(value), pixels == value) for value in shown)
        return
    if kind not in ("BINARY", "FRACTIONAL"):
        raise InputError(f"its SegmentationType is {kind}, where BINARY, FRACTIONAL or LABELMAP is expected")
    full = int(dataset.MaximumFractionalValue) if kind == "FRACTIONAL" else 1
    numbers = frame_values(dataset, "SegmentIdentificationSequence", "ReferencedSegmentNumber")
    only = segments[0].SegmentNumber if len(segments := dataset.get("SegmentSequence") or []) == 1 else None
    for frame, pixels in enumerate(_frames(dataset)):
        if (number := numbers[frame] or only) is None:
            raise InputError(f"frame {frame + 1} has no ReferencedSegmentNumber")
        if not warnings and ((pixels > 0) & (pixels < full)).any():
            warnings.append(f"The SEG is fractional; voxels count from half of its maximum, {full}.")
        if (inside := pixels >= max(full, 1) / 2).any():
            yield frame, int(number), inside


def _background(dataset: Dataset) -> list[int]:
    """A label map describes every value that it holds, so zero may be a structure (PS3.3, C.8.20.2.3.3)."""
    if (padding := dataset.get("PixelPaddingValue")) is not None:
        return [int(padding)]
    described = {
        int(segment.SegmentNumber): _is_background(segment) for segment in dataset.get("SegmentSequence") or []
    }
    return [number for number, background in ({0: True} | described).items() if background]


def _is_background(segment: Dataset) -> bool:
    types = segment.get("SegmentedPropertyTypeCodeSequence") or []
    coded = any((code.get("CodeValue"), code.get("CodingSchemeDesignator")) == _BACKGROUND for code in types)
    return coded or str(segment.get("SegmentLabel") or "").strip().casefold() == "background"


def _frames(dataset: Dataset) -> Iterator[NDArray[Any]]:
    count, shape = int(dataset.get("NumberOfFrames") or 1), (int(dataset.Rows), int(dataset.Columns))
    if "PixelData" not in dataset:
        raise InputError("has no PixelData: was it cut short?")
    syntax = dataset.file_meta.get("TransferSyntaxUID")
    if dataset.BitsAllocated != 1 or (syntax and syntax.is_compressed):
        yield from stored_values(dataset)
        return
    # One frame at a time, since unpacking a whole-body segmentation at once takes gigabytes.
    packed, size = np.frombuffer(dataset.PixelData, dtype=np.uint8), shape[0] * shape[1]
    if not 0 <= len(packed) - (count * size + 7) // 8 <= 1:
        raise InputError(f"has {len(packed)} bytes of pixels where {count} frames need {(count * size + 7) // 8}")
    for frame in range(count):
        start, skip = divmod(frame * size, 8)
        bits = np.unpackbits(packed[start : start + (skip + size + 7) // 8], bitorder="little")
        yield bits[skip : skip + size].reshape(shape)
