"""Choosing the reader for a source, and the checks that every volume passes."""

import gc
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np

from overread.errors import InputError
from overread.imaging.cache import LRUCache, file_states
from overread.imaging.dicom.files import is_dicom, naming
from overread.imaging.dicom.folders import files_under
from overread.imaging.dicom.selection import stack_of
from overread.imaging.dicom.stack import Stack, listed
from overread.imaging.volume import Volume
from overread.imaging.volumes.archive import read_archive
from overread.imaging.volumes.metaimage import metaimage_header, read_metaimage
from overread.imaging.volumes.nifti import read_nifti
from overread.imaging.volumes.nrrd import nrrd_header, read_nrrd
from overread.imaging.volumes.series import read_series
from overread.imaging.volumes.streams import require_content
from overread.imaging.volumes.voxels import compact

_READERS: dict[str, Callable[[Path], Volume]] = {
    ".nii": read_nifti,
    ".nii.gz": read_nifti,
    ".nrrd": read_nrrd,
    ".nhdr": read_nrrd,
    ".mha": read_metaimage,
    ".mhd": read_metaimage,
    ".npz": read_archive,
}
_HEADERS = {".nrrd": nrrd_header, ".nhdr": nrrd_header, ".mha": metaimage_header, ".mhd": metaimage_header}
_BYTES_PER_FILE = 1024

SERIES_CACHE = LRUCache[tuple[Volume, tuple[Path, ...]]](256 * 2**20)


def is_volume_file(path: Path) -> bool:
    """Whether the name is that of a volume in a format other than DICOM."""
    return path.name.lower().endswith(tuple(_READERS))


def read_volume(source: Path | Sequence[Path]) -> Volume:
    """Read a file, a folder that holds one DICOM series, or the files of one volume in any order.

    The values are read-only and indexed [i, j, k] as stored; for DICOM that is [column, row, slice].
    """
    return read_volume_and_files(source)[0]


def read_volume_and_files(source: Path | Sequence[Path]) -> tuple[Volume, tuple[Path, ...]]:
    """`read_volume` and `volume_files` in one pass. A DICOM series is kept for as long as its files are unchanged."""
    paths = [Path(source)] if isinstance(source, str | os.PathLike) else [Path(path) for path in source]
    if not paths:
        raise InputError("no files were given for the volume")
    with naming(_common(paths)):
        before = _state(paths)
        if before is None or (kept := SERIES_CACHE.get(before)) is None:
            with _uncollected():
                found = _series_or_file(paths)
            if isinstance(found, Path):
                return _checked(_reader(found)(found)), _with_data(found)
            kept = found
            if before is not None and _state(paths) == before:
                SERIES_CACHE.put(before, kept, kept[0].values.nbytes + _BYTES_PER_FILE * len(before))
        return _lent(kept[0]), kept[1]


def _series_or_file(paths: list[Path]) -> tuple[Volume, tuple[Path, ...]] | Path:
    found = _locate(paths)
    return (_checked(read_series(found)), _files(found)) if isinstance(found, Stack) else found


@contextmanager
def _uncollected() -> Iterator[None]:
    """Searching a series' short-lived header objects for cycles takes a third of the time of reading it.

    Only the thread that paused the collector resumes it, so overlapping reads cannot keep it off.
    """
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _state(paths: list[Path]) -> tuple[object, ...] | None:
    # A folder's other files count too, since they can bring a warning or a refusal.
    return file_states([paths[0], *files_under(paths[0])] if len(paths) == 1 and paths[0].is_dir() else paths)


def _lent(volume: Volume) -> Volume:
    """A volume through which the kept one cannot be changed."""
    if isinstance(owner := volume.values.base, np.ndarray):
        owner.flags.writeable = False
    return replace(volume, values=volume.values.view(), grid=deepcopy(volume.grid))


def _files(stack: Stack) -> tuple[Path, ...]:
    return tuple(dict.fromkeys(frame.path for frame in stack.frames))


def volume_files(source: Path) -> tuple[Path, ...]:
    """The files that `read_volume` uses: slices in the order of k, or a header and then its detached data."""
    with naming(source):
        found = _locate([source])
        if isinstance(found, Stack):
            return _files(found)
        for file in (files := _with_data(found)):
            require_content(file)
        return files


def _reader(path: Path) -> Callable[[Path], Volume]:
    return next(reader for suffix, reader in _READERS.items() if path.name.lower().endswith(suffix))


def _with_data(path: Path) -> tuple[Path, ...]:
    read_header = _HEADERS.get(path.suffix.lower())
    return (path, *read_header(path).detached) if read_header else (path,)


def _common(paths: list[Path]) -> Path:
    return paths[0] if len(paths) == 1 else Path(os.path.commonpath([path.absolute() for path in paths]))


def _locate(paths: list[Path]) -> Stack | Path:
    """The frames of a DICOM series, or the main file of another format."""
    if len(paths) == 1 and paths[0].is_dir():
        files = files_under(paths[0])
        if not any(map(is_dicom, files)) and (volumes := [file.name for file in files if is_volume_file(file)]):
            raise InputError(f"holds no DICOM images, but {listed(volumes)}", fix="Give the path of the file itself.")
        return stack_of(files, ignore_others=True)
    if named := [path for path in paths if is_volume_file(path) and not is_dicom(path)]:
        with naming(named[0]):
            own = {file.resolve() for file in _with_data(named[0])}
        if strangers := [path.name for path in paths if path.resolve() not in own]:
            raise InputError(f"{named[0].name} is a whole volume, and {listed(strangers)} cannot be part of it")
        return named[0]
    if len(paths) == 1 and not is_dicom(paths[0]):
        require_content(paths[0])
        raise InputError(f"is not a volume, or is cut short: expected DICOM, or one of {', '.join(_READERS)}")
    return stack_of(paths, ignore_others=False)


def _checked(volume: Volume) -> Volume:
    affine = volume.grid.affine_ras
    if not np.isfinite(affine).all() or abs(np.linalg.det(affine[:3, :3])) <= 1e-6 * np.prod(volume.grid.spacing_mm):
        raise InputError(f"its geometry is unusable: the voxel axes {affine[:3, :3].T.tolist()} do not span a volume")
    values, warnings = compact(volume.values), volume.warnings
    if values.dtype.kind == "f" and (count := values.size - np.count_nonzero(np.isfinite(values))):
        warnings += (f"{count:,} of {values.size:,} voxels are not finite (NaN or infinity).",)
    values.flags.writeable = False
    return replace(volume, values=values, warnings=warnings)
