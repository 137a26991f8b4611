"""Reads annotations of volumes (label maps, RTSTRUCT, DICOM SEG, Slicer markups) as regions in RAS millimetres."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from overread.errors import InputError
from overread.imaging.dicom.parsing import is_dicom, naming_file, read_dataset, read_header
from overread.imaging.geometry import Floats, PointRAS
from overread.imaging.masks.dicom import frames_of_reference, read_rtstruct, read_seg, referenced_uids
from overread.imaging.masks.label_map import read_label_map
from overread.imaging.masks.markups import SlicerMarkup, read_markup_regions, read_markups
from overread.imaging.transforms import inverted, moved_grid, moved_mask
from overread.imaging.volume import Mask, Volume
from overread.imaging.volumes import is_volume_file, split_number

__all__ = [
    "RegionStatistics",
    "SlicerMarkup",
    "mask_file",
    "mask_frame_of_reference",
    "read_markups",
    "read_mask",
    "referenced_series",
    "region_statistics",
]


_MOST_LISTED = 5


def read_mask(path: Path, image: Volume, *, roi: str | None = None, transform: Floats | None = None) -> Mask:
    """The structures that `roi` selects, as one region, checked against the image that they were drawn on.

    `path` is a file, or a folder that holds one. Label maps and SEG keep their own grid; contours and markups
    are rasterised on the image's. An annotation with nothing in it gives an empty mask.
    `transform` is the affine from RAS in the annotation's own space to RAS in the image, where those differ.
    """
    file = mask_file(path)
    modality = _modality(file)
    if transform is not None and (modality in ("RTSTRUCT", "SEG") or file.suffix.lower() == ".json"):
        under = Volume(image.values, moved_grid(image.grid, inverted(transform)), image.modality)
        return moved_mask(read_mask(file, under, roi=roi), transform)
    if modality in ("RTSTRUCT", "SEG"):
        with _reporting_damage(file, modality):
            mask = (read_rtstruct if modality == "RTSTRUCT" else read_seg)(read_dataset(file), image, roi, file)
    elif file.suffix.lower() == ".json":
        mask = read_markup_regions(file, image, roi)
    else:
        mask = read_label_map(file, image, roi, transform)
    return replace(mask, warnings=tuple(dict.fromkeys(mask.warnings))).tight()


def referenced_series(path: Path) -> set[str]:
    """The UIDs of the series and instances that an RTSTRUCT or SEG says it was drawn on. They may be stale."""
    file = mask_file(path)
    modality = _modality(file)
    if modality not in ("SEG", "RTSTRUCT"):
        return set()
    with _reporting_damage(file, modality):
        return referenced_uids(read_dataset(file))


def mask_frame_of_reference(path: Path) -> str | None:
    """The frame of reference of an RTSTRUCT or SEG. None for other files, and where it states none or several."""
    file = mask_file(path)
    modality = _modality(file)
    if modality == "SEG":
        return str(read_header(file).get("FrameOfReferenceUID") or "") or None
    if modality != "RTSTRUCT":
        return None
    with _reporting_damage(file, modality):
        frames = set(frames_of_reference(read_dataset(file)).values())
    return frames.pop() if len(frames) == 1 else None


def mask_file(path: Path) -> Path:
    if not split_number(path)[0].exists():
        raise InputError("does not exist", file=path)
    if not path.is_dir():
        return path
    visible = (file for file in path.rglob("*") if not any(part[0] == "." for part in file.relative_to(path).parts))
    files = sorted(file for file in visible if file.is_file() and _is_mask_file(file))
    if not files:
        raise InputError("holds no label map, RTSTRUCT, DICOM SEG or .mrk.json file", file=path)
    if len(files) > 1:
        names = [str(file.relative_to(path)) for file in files[:_MOST_LISTED]] + ["…"] * (len(files) > _MOST_LISTED)
        cause = f"holds {len(files)} files that could be the mask: {', '.join(names)}"
        raise InputError(cause, file=path, fix="Name the one that you mean.")
    return files[0]


def _is_mask_file(file: Path) -> bool:
    if modality := _modality(file):
        return modality in ("RTSTRUCT", "SEG")
    return file.name.lower().endswith(".mrk.json") or (not is_dicom(file) and is_volume_file(file))


def _modality(file: Path) -> str:
    return str(read_header(file).get("Modality") or "").strip().upper() if is_dicom(file) else ""


@contextmanager
def _reporting_damage(file: Path, modality: str) -> Iterator[None]:
    """Turn parsing errors into `InputError`. pydicom parses an element at its first use, anywhere in a reader."""
    try:
        with naming_file(file):
            yield
    except (AttributeError, KeyError, IndexError, TypeError, ValueError, EOFError, OSError, RuntimeError) as error:
        raise InputError(f"the {modality} is incomplete or corrupt ({error})", file=file) from error


@dataclass(frozen=True)
class RegionStatistics:
    """A region's size, place and values. An empty one has no centroid, and one without finite values no range."""

    volume_ml: float
    centroid_ras_mm: PointRAS | None
    min: float | None
    median: float | None
    max: float | None


def region_statistics(mask: Mask, image: Volume) -> RegionStatistics:
    """Measure the mask's own volume and centroid, and the values of the image's voxels whose centres it holds.

    Nothing is interpolated. A region too small to hold a centre takes the voxels that it lies in.
    """
    if not mask.inside.any():
        return RegionStatistics(0.0, None, None, None, None)
    parts = [image.values[tuple(voxels.T)] for voxels in mask.voxels_of(image.grid)]
    values = np.concatenate(parts).astype(np.float64)
    values = values[np.isfinite(values)]
    if not values.size:
        return RegionStatistics(mask.volume_ml, mask.centroid, None, None, None)
    low, middle, high = float(values.min()), float(np.median(values)), float(values.max())
    return RegionStatistics(mask.volume_ml, mask.centroid, low, middle, high)
