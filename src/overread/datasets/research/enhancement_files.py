"""Pairs of files that already exist: in two folders, or listed in a table."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from overread.core.writer import BenchmarkWriter
from overread.datasets.importer import NOT_HERE, other_cells
from overread.datasets.research.enhancement_cases import (
    EnhancementOptions,
    Pair,
    chosen_slices,
    slice_axis,
    slice_of,
    span,
)
from overread.errors import InputError
from overread.imaging.volume import Volume
from overread.imaging.volumes import is_volume_file, read_volume
from overread.suites.research.tracks.enhancement import read_array
from overread.tables import Row, open_table, visible_files

TABLES = (".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".parquet")
_PICTURES = (".png", ".tif", ".tiff", ".bmp", ".jpg", ".jpeg")
_INPUTS = ("input", "inputs", "noisy", "degraded", "low", "lr")
_REFERENCES = ("reference", "references", "clean", "target", "targets", "high", "hr")


def stem_of(path: Path) -> str:
    return Path(re.sub(r"(?i)\.gz$", "", path.name)).stem


def stated_range(row: Row, column: str | None) -> float | None:
    if (value := row.number(column)) is not None and value <= 0:
        raise row.error(f"is {value:g}, where a data range above 0 is expected", column=column)
    return value


def listed_pairs(source: Path, options: EnhancementOptions) -> Iterator[Pair]:
    if source.suffix.lower() not in TABLES:
        fix = "Give two folders or a table of pairs, or make the inputs with --degrade."
        raise InputError("is not a table of pairs", file=source, fix=fix)
    table = open_table(source)
    degraded, clean = table.require(*_INPUTS), table.require(*_REFERENCES)
    names, patient, ranges = table.find("id"), table.find("patient", "group"), table.find("data_range")
    others = [column for column in table.columns if column not in (degraded, clean, names, patient, ranges)]
    for row in table.rows:
        first, second = row.path(degraded, source.parent), row.path(clean, source.parent)
        if first is None or second is None:
            raise row.error("is blank", column=clean if first else degraded)
        data_range = options.data_range or stated_range(row, ranges)
        try:
            pairs = list(_pairs(row.text(names) or row.text(degraded), first, second, data_range))
        except InputError as error:
            raise error.at(source, row.place) from error
        for pair in pairs:
            group = row.text(patient) or row.text(clean)
            yield replace(pair, group=group, subgroups=other_cells(row, others))


def folder_pairs(source: Path, options: EnhancementOptions, writer: BenchmarkWriter) -> Iterator[Pair]:
    inputs = _images(source if options.labels else _folder(source, _INPUTS))
    references = _images(options.labels or _folder(source, _REFERENCES))
    for name in sorted(inputs.keys() ^ references.keys()):
        writer.leave_out(name, "it has no reference" if name in inputs else NOT_HERE)
    for name in sorted(inputs.keys() & references.keys()):
        yield from _pairs(name, inputs[name], references[name], options.data_range)


def _folder(source: Path, names: Sequence[str]) -> Path:
    found = [path for path in source.iterdir() if path.is_dir() and path.name.casefold() in names]
    if len(found) != 1:
        fix = "Or give the inputs' folder with --labels for the references', or make the inputs with --degrade."
        raise InputError(f"must hold exactly one folder of these names: {', '.join(names)}", file=source, fix=fix)
    return found[0]


def _images(folder: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in visible_files(folder, recursive=True):
        if is_volume_file(path) or path.suffix.lower() in (".npy", ".dcm", ".ima", *_PICTURES):
            name = (path.parent / stem_of(path)).relative_to(folder).as_posix()
            if found.setdefault(name, path) != path:
                raise InputError(f"holds both {found[name].name} and {path.name}", file=folder, fix="Keep one of them.")
    return found


def _pairs(name: str, degraded: Path, clean: Path, data_range: float | None) -> Iterator[Pair]:
    first, second = _open(degraded), _open(clean)
    if not isinstance(first, Volume) and not isinstance(second, Volume):
        yield Pair(name, name, first, second, data_range)
        return
    if not (isinstance(first, Volume) and isinstance(second, Volume) and _same_slices(first, second)):
        fix = "Resample one onto the other's slices, or save both as .npy."
        raise InputError(f"does not cover the same slices in the same orientation as {clean}", file=degraded, fix=fix)
    axis, data_range = slice_axis(second), data_range or span(second.values)
    for index in chosen_slices(second.grid.shape[axis]):
        source_id = f"{name}_{index:04}" if second.grid.shape[axis] > 1 else name
        images = slice_of(first, axis, index), slice_of(second, axis, index)
        yield Pair(source_id, name, *images, data_range, second.units or "")


def _same_slices(first: Volume, second: Volume) -> bool:
    """Whether the outer corners agree to within half of the coarser voxel."""
    axis, ends = slice_axis(second), np.vstack([np.zeros(3), np.eye(3)])
    corners = first.grid.index_of(second.grid.ras_of(ends * second.grid.shape - 0.5))
    apart = np.abs(corners - (ends * first.grid.shape - 0.5)).max()
    return first.grid.shape[axis] == second.grid.shape[axis] and bool(apart < 0.5)


def _open(path: Path) -> NDArray[Any] | Volume:
    if path.suffix.lower() == ".npy":
        return read_array(path)
    if path.suffix.lower() not in _PICTURES:
        return read_volume(path)
    # The stored values: the reader for viewers stretches each deep image by its own range, which would unpair them.
    try:
        with Image.open(path) as picture:
            frames = getattr(picture, "n_frames", 1)
            values = np.asarray(picture if picture.mode[0] in "IF" else picture.convert("RGB"))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"cannot be read as an image ({error})", file=path) from error
    if frames > 1 or (values.ndim == 3 and (values != values[..., :1]).any()):
        raise InputError("has colours or several frames, where one grey image is expected", file=path)
    return values[..., 0] if values.ndim == 3 else values
