"""Making an enhancement task from clean volumes, by seeded noise or by downsampling."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from overread.core.writer import BenchmarkWriter
from overread.datasets.research.enhancement_cases import (
    EnhancementOptions,
    Pair,
    chosen_slices,
    slice_axis,
    slice_of,
    span,
)
from overread.datasets.research.enhancement_files import TABLES, stem_of
from overread.errors import InputError
from overread.imaging.dicom import scan
from overread.imaging.sources import open_source
from overread.imaging.volume import Volume
from overread.imaging.volumes import is_volume_file
from overread.suites.research.tracks.enhancement import array_bytes
from overread.tables import open_table, visible_files

_NOISE = re.compile(r"noise:(\d+\.?\d*|\.\d+)(%?)")
_DOWNSAMPLE = re.compile(r"downsample:(\d{1,3})")
# No scan has so few grey levels.
_MASK_VALUES = 8


@dataclass(frozen=True)
class Degradation:
    """Gaussian noise of `sigma`, in the image's units or as a percentage of the data range; or a `factor`."""

    sigma: float = 0.0
    percent: bool = False
    factor: int = 1

    @classmethod
    def parse(cls, text: str) -> "Degradation":
        if (noise := _NOISE.fullmatch(text)) and float(noise[1]):
            return cls(sigma=float(noise[1]), percent=bool(noise[2]))
        if (downsample := _DOWNSAMPLE.fullmatch(text)) and int(downsample[1]) > 1:
            return cls(factor=int(downsample[1]))
        fix = "Give noise:SIGMA (as in noise:25 or noise:2%), or downsample:FACTOR with a whole factor from 2 up."
        raise InputError(f'--degrade "{text}" is not understood', fix=fix)

    def __str__(self) -> str:
        if self.factor > 1:
            return f"Each input pixel is the mean of a block of {self.factor} x {self.factor} pixels."
        return f"Gaussian noise was added (standard deviation {self.sigma:g}{'% of the data range' * self.percent})."

    def apply(self, clean: NDArray[Any], seed: int, data_range: float) -> tuple[NDArray[Any], NDArray[Any]]:
        """The input, and the reference: `clean`, cropped to whole blocks."""
        if self.factor > 1:
            rows, columns = (size // self.factor for size in clean.shape)
            clean = clean[: rows * self.factor, : columns * self.factor]
            blocks = clean.reshape(rows, self.factor, columns, self.factor)
            return blocks.mean(axis=(1, 3), dtype=np.float64).astype(np.float32), clean
        # The clean pixels are part of the seed, so only someone who has the answer can draw the same noise.
        secret = hashlib.sha256(f"overread noise {seed} ".encode() + array_bytes(clean)).digest()
        sigma = self.sigma * data_range / 100 if self.percent else self.sigma
        noise = np.random.default_rng(int.from_bytes(secret)).normal(0, sigma, clean.shape)
        return (clean + noise).astype(np.float32), clean


def degraded_pairs(
    source: Path, how: Degradation, options: EnhancementOptions, writer: BenchmarkWriter
) -> Iterator[Pair]:
    seen: set[bytes] = set()
    for name, group, where in _volumes(source):
        volume = open_source(where).image
        if not isinstance(volume, Volume):
            volume.close()
            writer.leave_out(name, "it is a slide or a picture, not a volume")
            continue
        axis = slice_axis(volume)
        slices = {index: slice_of(volume, axis, index) for index in chosen_slices(volume.grid.shape[axis])}
        if source.is_dir() and len(np.unique(list(slices.values()))) <= _MASK_VALUES:
            writer.leave_out(name, "it is a mask, or blank")
            continue
        data_range = options.data_range or span(volume.values)
        subgroups = {"modality": volume.modality} if volume.modality else {}
        for index, clean in slices.items():
            source_id, digest = f"{name}_{index:04}", hashlib.sha256(array_bytes(clean)).digest()
            if digest in seen and span(clean):
                writer.leave_out(source_id, "it repeats another slice")
                continue
            seen.add(digest)
            degraded, reference = how.apply(clean, options.seed, data_range)
            yield Pair(source_id, group, degraded, reference, data_range, volume.units or "", subgroups)


def _volumes(source: Path) -> Iterator[tuple[str, str, Path | tuple[Path, ...]]]:
    """Each volume's name, group and files."""
    if source.is_file() and source.suffix.lower() in TABLES:
        table = open_table(source)
        image, names, patient = table.require("image", "volume"), table.find("id"), table.find("patient", "group")
        for row in table.rows:
            if (path := row.path(image, source.parent)) is None:
                raise row.error("is blank", column=image)
            name = row.text(names) or row.text(image)
            yield name, row.text(patient) or name, path
    elif not source.is_dir():
        yield stem_of(source), stem_of(source), source
    else:
        for path in filter(is_volume_file, visible_files(source, recursive=True)):
            name = (path.parent / stem_of(path)).relative_to(source).as_posix()
            yield name, name, path
        found = [series for series in scan(source).series if series.is_image]
        folders = [series.files[0].parent for series in found]
        for series, folder in zip(found, folders, strict=True):
            name = source.resolve().name if folder == source else folder.relative_to(source).as_posix()
            name += f"#{series.uid}" if folders.count(folder) > 1 else ""
            yield name, name, tuple(series.files)
