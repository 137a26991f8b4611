"""Adding one segmentation case to a benchmark, whichever layout it came from."""

import gzip
import tempfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from overread.core.writer import BenchmarkWriter, opaque_id
from overread.errors import InputError
from overread.imaging.geometry import Grid
from overread.imaging.volume import Volume
from overread.imaging.volumes import read_volume, stripped
from overread.metrics.segmentation import diagonal_mm
from overread.suites.research.tracks.segmentation.masks import (
    LARGEST_LABEL,
    SegmentationParameters,
    SegmentationTruth,
    on_grid,
)
from overread.suites.research.types import ResearchCase, ResearchReference

OFF_GRID = "its images and labels do not share one grid"
_TEXT_FIELDS = ("descrip", "aux_file", "intent_name", "db_name", "data_type")


@dataclass(frozen=True)
class Channel:
    """One input image. `path` is its file, where that can be handed to an agent as it is."""

    volume: Volume
    path: Path | None = None


def read_channels(path: Path) -> list[Channel]:
    """The volume in a file, or each volume of a 4D NIfTI file."""
    from nibabel.filebasedimages import ImageFileError
    from nibabel.loadsave import load, save
    from nibabel.spatialimages import HeaderDataError

    if not path.name.lower().endswith((".nii", ".nii.gz")):
        return [Channel(read_volume(path))]
    unreadable = (OSError, EOFError, ValueError, zlib.error, ImageFileError, HeaderDataError)
    try:
        image: Any = load(path)
    except unreadable:
        # Our reader names the fault better, and reads files whose suffix misstates their compression.
        return [Channel(read_volume(path))]
    if len(image.shape) != 4 or image.shape[3] == 1:
        volume = read_volume(path)
        return [Channel(volume, path if len(image.shape) == 3 and not volume.warnings and _bare(path, image) else None)]
    channels = []
    # Through a file, so that a channel's geometry is judged by the same rules as any other volume's.
    with tempfile.TemporaryDirectory() as folder:
        try:
            values = np.asarray(image.dataobj)
            for index in range(image.shape[3]):
                single = type(image)(values[..., index], None, image.header, dtype=values.dtype)
                save(single, Path(folder) / "channel.nii")
                channels.append(Channel(read_volume(Path(folder) / "channel.nii")))
        except InputError as error:
            raise InputError(error.cause, file=path, fix=error.fix) from error
        except unreadable as error:
            raise InputError(f"is corrupt or cut short ({error})", file=path) from error
    return channels


def _bare(path: Path, image: Any) -> bool:
    """Whether the file is compressed NIfTI with no text: no name in its gzip header, no description, no extension."""
    with path.open("rb") as file:
        if file.read(4) != b"\x1f\x8b\x08\x00":
            return False
    with gzip.open(path) as stream:
        between = stream.read(image.dataobj.offset)[image.header.sizeof_hdr :]
    texts = (image.header[field].item() for field in _TEXT_FIELDS if field in image.header)
    return not any(texts) and not any(between)


def read_labels(path: Path) -> Volume:
    """A label map, in the smallest integer type that holds it."""
    volume = read_volume(path)
    labels = np.rint(volume.values) if volume.values.dtype.kind == "f" else volume.values
    if not 0 <= labels.min() <= labels.max() <= LARGEST_LABEL or np.abs(labels - volume.values).max() > 0.01:
        raise InputError(f"is not a label map: expected whole numbers from 0 to {LARGEST_LABEL}", file=path)
    return Volume(labels.astype(np.uint8 if labels.max() < 256 else np.int16), volume.grid)


def label_counts(labels: Volume) -> dict[int, int]:
    """The number of voxels of each label but 0."""
    flat = labels.values.ravel(order="K")
    return {label: count for label, count in enumerate(np.bincount(flat[flat != 0]).tolist()) if count}


def add_case(
    writer: BenchmarkWriter,
    task: SegmentationParameters,
    source_id: str,
    channels: Sequence[Channel],
    masks: Mapping[str, Volume],
    *,
    copy: bool,
    subgroups: Mapping[str, str] | None = None,
) -> bool:
    """`channels` follow `task.inputs`, and `masks` are by output name. False if the case had to be left out."""
    grid = channels[0].volume.grid
    if grid.slice_positions is not None:
        writer.leave_out(source_id, "its slices are unevenly spaced, which NIfTI cannot hold")
        return False
    try:
        channels = [c if c.volume.grid.matches(grid) else Channel(_moved(c.volume, grid)) for c in channels]
        masks = {name: _moved(mask, grid) for name, mask in masks.items()}
    except InputError:
        writer.leave_out(source_id, OFF_GRID)
        return False
    counts, voxel_ml = {name: label_counts(mask) for name, mask in masks.items()}, float(grid.voxel_ml[0])
    # The scorer sees the grid as a NIfTI header's 32-bit numbers hold it.
    stored = Grid(grid.shape, grid.affine_ras.astype(np.float32).astype(np.float64))
    truth = SegmentationTruth(
        diagonal_mm=diagonal_mm(stored.shape, stored.spacing_mm),
        volumes_ml={
            target.name: voxel_ml * sum(counts[target.output].get(value, 0) for value in target.values)
            for target in task.targets
        },
    )
    public = {
        name: writer.include([channel.path], copy=copy) if channel.path else writer.store(*stripped(channel.volume))
        for name, channel in zip(task.inputs, channels, strict=True)
    }
    case_id = opaque_id(source_id)
    reference = ResearchReference(
        id=case_id,
        source_id=source_id,
        group=source_id,
        task="segmentation",
        subgroups=dict(subgroups or {}),
        files={name: writer.store(*stripped(mask), half="private") for name, mask in masks.items()},
        truth=truth.model_dump(mode="json"),
    )
    writer.add(ResearchCase(id=case_id, files=public), reference)
    return True


def _moved(volume: Volume, grid: Grid) -> Volume:
    return Volume(on_grid(volume.values, volume.grid, grid), grid)
