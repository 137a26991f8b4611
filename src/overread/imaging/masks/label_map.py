"""Label maps: volumes whose whole non-zero values name structures, including Slicer's `.seg.nrrd`."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from overread.errors import InputError
from overread.imaging.dicom.parsing import is_dicom, naming_file
from overread.imaging.geometry import LPS_TO_RAS, Floats, Grid
from overread.imaging.masks.gaps import slice_for_slice
from overread.imaging.masks.placement import check_overlap, empty_mask, require_same_frame
from overread.imaging.masks.unplaced import by_index, on_image
from overread.imaging.structures import choose_structures
from overread.imaging.transforms import moved_grid
from overread.imaging.volume import Mask, Volume
from overread.imaging.volumes import SeveralVolumes, read_volume
from overread.imaging.volumes.nrrd import nrrd_header
from overread.imaging.volumes.voxels import NoOrientation

# A header's 32-bit scale factor leaves whole numbers slightly off.
_ROUNDING = 1e-3
# A volume with this many values or fewer is read as labels, however noisy it is.
_FEW_LABELS = 16


class _Structure(NamedTuple):
    name: str
    layer: int
    value: int


def read_label_map(file: Path, image: Volume, roi: str | None, transform: Floats | None = None) -> Mask:
    segments, layered = _slicer_header(file)
    if transform is None:
        stored = [on_image(layer, image, file) for layer in _layers(file)] if layered else [read_labels_on(file, image)]
    else:  # The transform was made for the header as it is, even one that looks like a stand-in.
        own = _layers(file) if layered else [_one_volume(file)]
        stored = [replace(layer, grid=moved_grid(layer.grid, transform)) for layer in own]
    grid, warnings = stored[0].grid, stored[0].warnings
    names = {(segment.layer, segment.value): segment.name for segment in segments}
    layers, structures = [], []
    for layer, volume in enumerate(stored):
        labels, present = _labels(volume.values, file)
        layers.append(labels)
        structures += [_Structure(names.get((layer, value), str(value)), layer, value) for value in present]
    chosen = choose_structures([structure.name for structure in structures], roi, file=file)
    if not chosen:
        return empty_mask(image, *warnings)
    inside = np.zeros(grid.shape, dtype=bool)
    for layer, labels in enumerate(layers):
        inside |= np.isin(labels, [part.value for part in structures if part.layer == layer and part.name in chosen])
    return check_overlap(slice_for_slice(Mask(inside, grid, tuple(chosen), warnings), image.grid), image, file)


def read_labels_on(file: Path, image: Volume) -> Volume:
    """A label file's values: on its own grid, or on the image's if it was saved without a position."""
    try:
        volume = _one_volume(file)
    except NoOrientation as error:
        placed = by_index(error.unplaced, image, file)
        if placed is None:
            raise
        return placed
    require_same_frame(volume.frame_of_reference, image, file)
    return on_image(volume, image, file)


def stored_labels(file: Path) -> Volume:
    """A label file, or its first layer, before it has met its image. Its grid may be a stand-in."""
    try:
        return _layers(file)[0] if _slicer_header(file)[1] else _one_volume(file)
    except NoOrientation as error:
        return error.unplaced


def _one_volume(file: Path) -> Volume:
    try:
        return read_volume(file)
    except SeveralVolumes as several:
        return _from_one_hot(several)


def _from_one_hot(several: SeveralVolumes) -> Volume:
    """One label for each channel. Channels that overlap or are not binary may be time points, and are refused."""
    unoriented, labels, sizes = None, None, []
    for label, stored in enumerate(several.volumes, start=1):
        try:
            channel = stored.read()
        except NoOrientation as error:
            unoriented, channel = error, error.unplaced
        inside = channel.values != 0
        labels = np.zeros(inside.shape, np.int16) if labels is None else labels
        if is_dicom(stored.files[0]) or labels[inside].any() or not np.isin(channel.values[inside], (1, 255)).all():
            raise several
        labels[inside] = label
        sizes.append(np.count_nonzero(inside))
    assert labels is not None
    note = f"The file's {len(sizes)} volumes do not overlap, and are read as the labels 1 to {len(sizes)}."
    if labels.all() and (background := int(np.argmax(sizes)) + 1) == 1:
        labels -= 1
        note = f"The file's {len(sizes)} volumes are read as background and the labels 1 to {len(sizes) - 1}."
    elif labels.all():
        labels[labels == background] = 0
        note += f" Number {background} is taken as background."
    volume = Volume(labels, channel.grid, warnings=(*channel.warnings, note))
    if unoriented:
        unoriented.unplaced = volume
        raise unoriented
    return volume


def _labels(values: NDArray[Any], file: Path) -> tuple[NDArray[Any], list[int]]:
    """The array as whole numbers, and those that occur. Tools such as SPM write NaN for background."""
    if values.dtype.kind == "f":
        values = np.where(np.isnan(values), 0, values)
    present = np.unique(values[values != 0]).astype(np.float64)
    if not np.isfinite(present).all() or np.abs(present - np.rint(present)).max(initial=0) > _ROUNDING:
        kind = "a probability map" if present[0] >= 0 and present[-1] <= 1 + _ROUNDING else "an intensity image"
        raise _not_labels(f"{kind}: its values are not whole numbers", present, file)
    if values.dtype.kind == "f":
        values, present = np.rint(values), np.setdiff1d(np.rint(present), [0])
    if present.size and present[0] < 0:
        raise _not_labels("an intensity image: it has negative values", present, file)
    if present.size > _FEW_LABELS and _varies_like_an_image(values, present):
        raise _not_labels(f"an intensity image or a probability map: it has {present.size} shades", present, file)
    return values, [int(value) for value in present]


def _varies_like_an_image(values: NDArray[Any], present: NDArray[Any]) -> bool:
    """Whether most values' voxels touch other values more than their own, as in an image. Background is left out."""
    alike, touching = np.zeros(present.size), np.zeros(present.size)
    for axis in range(3):
        along = np.moveaxis(values, axis, 0)
        both = (along[:-1] != 0) & (along[1:] != 0)
        first, second = along[:-1][both], along[1:][both]
        touching += np.bincount(np.searchsorted(present, first), minlength=present.size)
        alike += np.bincount(np.searchsorted(present, first[first == second]), minlength=present.size)
    return bool(touching.any() and np.median(alike[touching > 0] / touching[touching > 0]) < 0.5)


def _not_labels(reason: str, present: NDArray[Any], file: Path) -> InputError:
    cause = f"is not a label map. It looks like {reason} ({present[0]:.4g} to {present[-1]:.4g})"
    return InputError(cause, file=file, fix="Give a volume of whole-number labels; threshold a probability map first.")


def _slicer_header(file: Path) -> tuple[list[_Structure], bool]:
    """The segments that Slicer named in a NRRD file, and whether it stored them in layers."""
    if file.suffix.lower() not in (".nrrd", ".nhdr"):
        return [], False
    with naming_file(file):
        header = nrrd_header(file)
    segments = _segments(dict(header.notes))
    return segments, bool(segments) and header.fields.get("dimension") == "4"


def _segments(fields: dict[str, str]) -> list[_Structure]:
    """The segments in a Slicer header. Before 4.11 it stated no layer or value: each had its own layer, and 1."""
    segments = []
    for key, name in fields.items():
        if match := re.fullmatch(r"Segment(\d+)_Name", key):
            layer = fields.get(f"Segment{match[1]}_Layer", match[1])
            value = fields.get(f"Segment{match[1]}_LabelValue", "1")
            if layer.isdecimal() and value.isdecimal():
                segments.append(_Structure(name or value, int(layer), int(value)))
    return segments


def _layers(file: Path) -> list[Volume]:
    """Read the layers in which Slicer stores overlapping segments, as components of one volume."""
    import SimpleITK

    try:
        stored = SimpleITK.ReadImage(str(file))
    except RuntimeError as error:
        raise InputError("the segmentation is corrupt or cut short", file=file) from error
    if stored.GetDimension() != 3:
        raise InputError("has four dimensions, and none of them is a list of layers", file=file)
    affine_lps = np.eye(4)
    affine_lps[:3, :3] = np.reshape(stored.GetDirection(), (3, 3)) * stored.GetSpacing()
    affine_lps[:3, 3] = stored.GetOrigin()
    values = SimpleITK.GetArrayFromImage(stored).reshape(*stored.GetSize()[::-1], -1)
    return [Volume(layer, Grid(stored.GetSize(), LPS_TO_RAS @ affine_lps)) for layer in values.T]
