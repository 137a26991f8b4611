"""Turns the files of one DICOM series into ordered frames on one grid. No slice is left out without a warning.

A frame's position is in DICOM's own LPS millimetres, and the grid is in RAS.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from overread.errors import InputError
from overread.imaging.dicom.parsing import (
    PIXEL_KEYWORDS,
    PREAMBLE_BYTES,
    first_bytes,
    first_item,
    frame_count,
    functional_group,
    is_image,
    items,
    naming_file,
    number,
    numbers,
    read_dataset,
    scan_files,
    sop_class_name,
    starts_as_dicom,
    text,
)
from overread.imaging.dicom.pixels import GREY, frame_size, rescale
from overread.imaging.geometry import LPS_TO_RAS, Floats, Grid

if TYPE_CHECKING:
    from pydicom import Dataset


Numbers = tuple[float, ...]
_AXIAL = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)

_SUFFIXES = (".dcm", ".dicom", ".ima")
_LOCALIZERS = {"LOCALIZER", "SCOUT", "PROJECTION IMAGE"}
_PLACEMENT = ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")

# Two positions that were each rounded to one decimal place can be this much further apart than they should be.
_ROUNDING_MM = 0.101
_SAME_POSITION_MM = 0.005
_SAME_COSINE = 1e-3
_SAME_SPACING = 1e-4
_SPLIT_FIX = "Put the slices of one volume in a folder of their own."
_TIME_AND_ECHO_KEYWORDS = (
    "EchoTime",
    "EchoNumbers",
    "TemporalPositionIdentifier",
    "TriggerTime",
    "FrameReferenceTime",
    "DiffusionBValue",
    "AcquisitionNumber",
    "ImageType",
)


@dataclass(frozen=True, eq=False)
class DicomFrame:
    """One slice: frame `index` of a file.

    `position_lps` is the centre of its first pixel. `orientation_lps` is the direction along a row, then
    down a column. `spacing_mm` is in that order too, which is the reverse of PixelSpacing's.
    `placed` is false where the file has no geometry, so that the position and orientation are made up.
    """

    path: Path
    dataset: Dataset
    index: int
    position_lps: Numbers
    orientation_lps: Numbers
    spacing_mm: Numbers
    placed: bool = True

    def __str__(self) -> str:
        return self.path.name + (f" frame {self.index + 1}" if frame_count(self.dataset) > 1 else "")


def has_geometry(dataset: Dataset) -> bool:
    return _is_tomogram(dataset) or all(_plane(dataset, 0))


def _frames_of(path: Path, dataset: Dataset) -> list[DicomFrame]:
    """The frames of a grey image, in stored order."""
    frame_size(dataset)
    kind = text(dataset, "PhotometricInterpretation")
    if kind not in GREY or number(dataset, "SamplesPerPixel", 1) != 1:
        raise InputError(f'is not a grey image (PhotometricInterpretation is "{kind}"), so it is no part of a volume')
    if "MOSAIC" in text(dataset, "ImageType"):
        raise InputError("is a mosaic, with many slices tiled in one image", fix="Convert it to NIfTI with dcm2niix.")
    count, described = frame_count(dataset), len(items(dataset, "PerFrameFunctionalGroupsSequence"))
    if described and described != count:
        raise InputError(f"has {count} frames, but functional groups for {described}")
    if not described and _is_tomogram(dataset):
        return _tomogram(path, dataset)
    if not described and count > 1:
        return _unplaced(path, dataset)
    return [_frame(path, dataset, index, *_plane(dataset, index)) for index in range(count)]


def _plane(dataset: Dataset, index: int) -> tuple[Numbers, Numbers]:
    return (
        numbers(functional_group(dataset, index, "PlanePositionSequence"), "ImagePositionPatient"),
        numbers(functional_group(dataset, index, "PlaneOrientationSequence"), "ImageOrientationPatient"),
    )


def _pixel_spacing(dataset: Dataset, index: int) -> Numbers:
    return numbers(functional_group(dataset, index, "PixelMeasuresSequence"), "PixelSpacing")[::-1]


def _frame(path: Path, dataset: Dataset, index: int, position: Numbers, orientation: Numbers) -> DicomFrame:
    spacing = _pixel_spacing(dataset, index)
    needed = {"ImagePositionPatient": (position, 3), "ImageOrientationPatient": (orientation, 6)}
    for keyword, (found, count) in {**needed, "PixelSpacing": (spacing, 2)}.items():
        if len(found) != count:
            cause = f"has no place in the patient: {keyword} should hold {count} numbers, and holds {len(found)}"
            raise InputError(cause, fix="A two-dimensional image is read as a picture, not as a volume.")
    if min(spacing) <= 0:
        raise InputError(f"has PixelSpacing {spacing[::-1]}, which should be positive")
    return DicomFrame(path, dataset, index, position, orientation, spacing)


def _is_tomogram(dataset: Dataset) -> bool:
    return not {"RECON TOMO", "RECON GATED TOMO"}.isdisjoint(text(dataset, "ImageType").split("\\"))


def _tomogram(path: Path, dataset: Dataset) -> list[DicomFrame]:
    """Nuclear medicine places the first slice, and the rest follow by a signed spacing (PS3.3, C.8.4.15)."""
    position, orientation = _plane(first_item(dataset, "DetectorInformationSequence") or dataset, 0)
    if not position or not orientation:
        position, orientation = _plane(dataset, 0)
    first, count = _frame(path, dataset, 0, position, orientation), frame_count(dataset)
    spacing = number(dataset, "SpacingBetweenSlices", 0)
    if not spacing and count > 1:
        raise InputError("has no SpacingBetweenSlices, so the direction in which its slices are stacked is unknown")
    slices = numbers(dataset, "SliceVector") or range(1, count + 1)
    if len(slices) != count:
        raise InputError(f"has {count} frames, but a SliceVector of {len(slices)}")
    step = np.cross(orientation[:3], orientation[3:]) * spacing
    return [
        DicomFrame(
            path, dataset, index, tuple((position + step * (at - slices[0])).tolist()), orientation, first.spacing_mm
        )
        for index, at in enumerate(slices)
    ]


def _unplaced(path: Path, dataset: Dataset) -> list[DicomFrame]:
    """Stack the frames of CT or MR that has lost its functional groups. Other modalities' frames may be a film."""
    count, step = frame_count(dataset), number(dataset, "SpacingBetweenSlices", 0)
    if text(dataset, "Modality") not in ("CT", "MR") or step <= 0 or any(_plane(dataset, 0)):
        cause = f"holds {count} frames without a position for each, as a film or a set of projections does"
        raise InputError(cause, fix="Give a reconstructed volume.")
    spacing = _pixel_spacing(dataset, 0)
    if len(spacing) != 2 or min(spacing) <= 0:
        spacing = (1.0, 1.0)
    return [DicomFrame(path, dataset, k, (0.0, 0.0, k * step), _AXIAL, spacing, placed=False) for k in range(count)]


def stack_of(paths: Sequence[Path], *, ignore_others: bool) -> Stack:
    """The one image series among `paths`. With `ignore_others`, files that are not DICOM are passed over."""
    warnings: list[str] = []
    paths = sorted(set(paths))
    images = _images(_dicom_files(paths, warnings) if ignore_others else paths)
    images = _without_copies(_without_localizers(images, warnings), warnings)
    frames = []
    for path, dataset in images.items():
        with naming_file(path):
            frames += _frames_of(path, dataset)
    return _stack(frames, warnings)


def _dicom_files(paths: list[Path], warnings: list[str]) -> list[Path]:
    kept, doubtful = [], []
    for path in paths:
        if path.name.upper() == "DICOMDIR":
            continue
        named = path.suffix.lower() in _SUFFIXES
        bare = not path.suffix[1:2].isalpha()
        start = first_bytes(path) if named or bare or path.exists() else b""
        # A truncated slice is kept, so that reading it says what is wrong.
        if starts_as_dicom(start) or (named and len(start) < PREAMBLE_BYTES):
            kept.append(path)
        elif named or (bare and not start.strip(b"\0")):
            doubtful.append(path.name)
    if doubtful:
        warnings.append(f"Left out files that are blank or not DICOM, but may have been slices: {listed(doubtful)}.")
    return kept


def _images(paths: list[Path]) -> dict[Path, Dataset]:
    images, others, uids = {}, set(), set()
    for path in paths:
        dataset = read_dataset(path)
        with naming_file(path):
            if not is_image(dataset):
                others.add(sop_class_name(dataset))
                continue
            images[path] = dataset
            uids.add(text(dataset, "SeriesInstanceUID"))
        if len(uids) > 1:
            found = [str(series) for series in scan_files(paths).series if series.is_image]
            found += ["images without a SeriesInstanceUID"] * ("" in uids)
            cause = f"holds {len(found)} image series where one is expected: {listed(found, 12)}"
            raise InputError(cause, fix="Give the folder of one series, or sort them with `overread import dicom`.")
    if not images:
        raise InputError("holds no DICOM images" + (f", only {listed(sorted(others))}" if others else ""))
    return images


def _without_localizers(images: dict[Path, Dataset], warnings: list[str]) -> dict[Path, Dataset]:
    marked = [path for path, each in images.items() if _LOCALIZERS.intersection(text(each, "ImageType").split("\\"))]
    if not marked or len(marked) == len(images):
        return images
    warnings.append(f"Left out the localizer stored with the slices: {listed(path.name for path in marked)}.")
    return {path: dataset for path, dataset in images.items() if path not in marked}


def _without_copies(images: dict[Path, Dataset], warnings: list[str]) -> dict[Path, Dataset]:
    kept: dict[Path, Dataset] = {}
    earlier: dict[tuple[str, ...], Dataset] = {}
    for path, dataset in images.items():
        holder = functional_group(dataset, 0, "PlanePositionSequence")
        key = (text(dataset, "SOPInstanceUID"), *(text(holder, keyword) for keyword in _PLACEMENT))
        twin = earlier.setdefault(key, dataset)
        if twin is dataset or _content(twin) != _content(dataset):
            kept[path] = dataset
    if copies := [path.name for path in images if path not in kept]:
        warnings.append(f"Left out identical copies of other slices: {listed(copies)}.")
    return kept


def _content(dataset: Dataset) -> list[object]:
    return [rescale(dataset, 0), *(dataset.get(keyword) for keyword in PIXEL_KEYWORDS)]


@dataclass(frozen=True)
class Stack:
    """Frames in the order of k. On `grid`, i counts columns, j counts rows, and k runs along their normal."""

    frames: list[DicomFrame]
    grid: Grid
    warnings: tuple[str, ...]

    @property
    def files(self) -> tuple[Path, ...]:
        return tuple(dict.fromkeys(frame.path for frame in self.frames))


def listed(names: Iterable[object], most: int = 6) -> str:
    every = [str(name) for name in names]
    return ", ".join(every[:most]) + (f" and {len(every) - most} more" if len(every) > most else "")


def _stack(frames: Sequence[DicomFrame], warnings: list[str]) -> Stack:
    _require_alike(frames)
    normal = _normal(frames[0])
    ordered = sorted(frames, key=lambda frame: float(normal @ frame.position_lps))
    first = ordered[0]
    offsets = np.array([frame.position_lps for frame in ordered]) - first.position_lps
    _require_distinct(ordered, offsets @ normal)
    if len(ordered) == 1:
        step, positions = normal * _thickness(first, warnings), None
    else:
        direction = _direction(ordered, offsets, normal, warnings)
        spacing, positions = _slice_spacing(offsets @ normal, warnings)
        step = direction * spacing
    affine_lps = np.eye(4)
    affine_lps[:3, :2] = np.reshape(first.orientation_lps, (2, 3)).T * first.spacing_mm
    affine_lps[:3, 2], affine_lps[:3, 3] = step, first.position_lps
    rows, columns = frame_size(first.dataset)
    return Stack(ordered, Grid((columns, rows, len(ordered)), LPS_TO_RAS @ affine_lps, positions), tuple(warnings))


def _normal(frame: DicomFrame) -> Floats:
    axes = np.reshape(frame.orientation_lps, (2, 3))
    # Loose enough for cosines that were rounded to two places.
    if not np.allclose(axes @ axes.T, np.eye(2), atol=0.02):
        cause = f"ImageOrientationPatient {frame.orientation_lps} is not two perpendicular unit vectors"
        raise InputError(cause, file=frame.path)
    normal = np.cross(*axes)
    return np.asarray(normal / np.linalg.norm(normal), dtype=np.float64)


def _require_alike(frames: Sequence[DicomFrame]) -> None:
    orientations, spacings = [frame.orientation_lps for frame in frames], [frame.spacing_mm[::-1] for frame in frames]
    if np.ptp(orientations, axis=0).max() > _SAME_COSINE:
        raise _mismatch_error("orientations", frames, [tuple(round(x, 3) + 0.0 for x in each) for each in orientations])
    if len(set(sizes := [frame_size(frame.dataset) for frame in frames])) > 1:
        raise _mismatch_error("sizes", frames, [f"{columns} x {rows}" for rows, columns in sizes])
    if (np.ptp(spacings, axis=0) / spacings[0]).max() > _SAME_SPACING:
        raise _mismatch_error("pixel spacings", frames, spacings)
    for keyword in ("FrameOfReferenceUID", "Modality", "PhotometricInterpretation"):
        if len(set(values := [text(frame.dataset, keyword) for frame in frames])) > 1:
            raise _mismatch_error(f"values of {keyword}", frames, values)


def _mismatch_error(what: str, frames: Sequence[DicomFrame], values: Sequence[object]) -> InputError:
    groups = (f"{value} in {count} (such as {frames[values.index(value)]})" for value, count in Counter(values).items())
    return InputError(f"its slices have different {what}: {listed(groups)}", fix=_SPLIT_FIX)


def _require_distinct(frames: list[DicomFrame], heights: Floats) -> None:
    repeats = np.flatnonzero(np.diff(heights) < _SAME_POSITION_MM)
    if not repeats.size:
        return
    together = [frames[k] for k in np.flatnonzero(np.abs(heights - heights[repeats[0]]) < _SAME_POSITION_MM)]
    differing = [key for key in _TIME_AND_ECHO_KEYWORDS if len({text(frame.dataset, key) for frame in together}) > 1]
    cause = (
        f"has {len(frames)} slices at only {len(frames) - repeats.size} positions, as several time points or echoes "
        f"do: {listed(together)} share a position" + (f" and differ in {listed(differing)}" if differing else "")
    )
    raise InputError(cause, fix=_SPLIT_FIX)


def _thickness(frame: DicomFrame, warnings: list[str]) -> float:
    holder = functional_group(frame.dataset, frame.index, "PixelMeasuresSequence")
    stated = abs(number(holder, "SliceThickness", 0) or number(holder, "SpacingBetweenSlices", 0))
    warnings.append("There is only one slice." + ("" if stated else " Its thickness is not stated; 1 mm is assumed."))
    return stated or 1.0


def _direction(frames: list[DicomFrame], offsets: Floats, normal: Floats, warnings: list[str]) -> Floats:
    """The move from slice to slice for each millimetre along the normal: the normal itself, unless tilted."""
    heights, pixel = offsets @ normal, min(frames[0].spacing_mm)

    def sideways_errors(direction: Floats) -> Floats:
        return np.asarray(np.linalg.norm(offsets - np.outer(heights, direction), axis=1))

    # Rounding should not turn a square grid into a sheared one, which many programs refuse.
    if sideways_errors(normal).max() <= min(_ROUNDING_MM, pixel) / 10:
        return normal
    direction = np.asarray(offsets[-1] / heights[-1])
    off, tolerance = sideways_errors(direction), min(_ROUNDING_MM * 2**0.5, pixel / 2)
    if off.max() > tolerance:
        off_line = listed(frames[k] for k in np.argsort(-off) if off[k] > tolerance)
        cause = f"its slices do not lie along one line: {off_line} (up to {off.max():.2f} mm to the side)"
        raise InputError(cause, fix=_SPLIT_FIX)
    if sideways_errors(normal).max() > tolerance:
        tilt = np.degrees(np.arctan(np.linalg.norm(direction - normal)))
        warnings.append(f"The slices are tilted by {tilt:.1f} degrees against their stack; the grid is sheared to fit.")
    return direction


def _slice_spacing(heights: Floats, warnings: list[str]) -> tuple[float, Floats | None]:
    """The usual distance between slices and, unless they are even, each one's position in that unit."""
    gaps, mean = np.diff(heights), float(heights[-1]) / (len(heights) - 1)
    if np.abs(heights - mean * np.arange(len(heights))).max() <= min(_ROUNDING_MM, mean / 10):
        return mean, None
    usual = float(np.sort(gaps)[(len(gaps) - 1) // 2])
    warnings.append(
        f"The slices are unevenly spaced, from {gaps.min():.2f} to {gaps.max():.2f} mm apart; "
        "some may be missing. Each keeps its true position."
    )
    return usual, heights / usual
