"""What the readers of all formats share: rules for shapes and value types, and reading voxels from a stream.

Exactly as many voxels are read as the header promises. ITK is not used, since it fills a short file with zeros.
"""

import bz2
import gzip
import io
import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from overread.errors import InputError
from overread.imaging.dicom.parsing import COPY_AGAIN, first_bytes

MAX_VOXELS = 2**30
"""4,096 slices of 512 x 512, which take 4 GiB as float32."""

_CHUNK = 1 << 22


def spatial_shape(sizes: Sequence[int]) -> tuple[int, int, int]:
    """The sizes along i, j and k. Call it before allocating anything."""
    stated = " x ".join(map(str, sizes))
    if len(sizes) < 2 or min(sizes) < 1:
        raise InputError(f"has the size {stated or 0}, which is not that of an image")
    if math.prod(sizes[3:]) > 1:
        fix = "Save the time point or channel that you mean as a 3D volume."
        raise InputError(f"is {len(sizes)}D ({stated}) where a 3D volume is expected", fix=fix)
    if math.prod(sizes) > MAX_VOXELS:
        raise InputError(f"has {stated} voxels; the limit is {MAX_VOXELS:,}", fix="Crop or downsample it.")
    i, j, k = (*sizes, 1)[:3]
    return int(i), int(j), int(k)


def rescaled(stored: NDArray[Any], slopes: NDArray[Any], intercepts: NDArray[Any]) -> NDArray[Any]:
    """`stored` [i, j, k] times a slope plus an intercept, each given per slice k.

    Whole results stay whole. Fractions of values of up to 16 bits are float32, whose 24 bits hold more than was stored.
    """
    if (slopes == 1).all() and not intercepts.any():
        return stored
    dtype: type[np.generic] = np.float32 if stored.itemsize <= 2 or stored.dtype.char == "f" else np.float64
    if stored.dtype.kind in "iu" and not (slopes % 1).any() and not (intercepts % 1).any():
        ends = np.outer([stored.min(), stored.max()], slopes) + intercepts
        dtype = np.int16 if ends.min() >= -(2**15) and ends.max() < 2**15 else np.float64
    values = np.empty(stored.shape, dtype=dtype, order="F")
    for k, (slope, intercept) in enumerate(zip(slopes, intercepts, strict=True)):
        values[..., k] = stored[..., k] * np.float64(slope) + intercept
    return values


def compact(values: NDArray[Any]) -> NDArray[Any]:
    """The same values in native byte order, and in int16 or float32 instead of a wider type where that is exact."""
    if values.dtype.kind not in "biuf" or values.itemsize > 8:
        raise InputError(f"holds values of type {values.dtype}, where one real number per voxel is expected")
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    if values.dtype in (np.bool_, np.float16):
        return values.astype(np.uint8 if values.dtype == np.bool_ else np.float32)
    if values.itemsize <= 2 or values.dtype == np.float32:
        return values
    if values.dtype.kind in "iu":
        return values.astype(np.int16) if int(values.min()) >= -(2**15) and int(values.max()) < 2**15 else values
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    return narrow if ((narrow == values) | np.isnan(values)).all() else values


def require_content(path: Path) -> None:
    if not first_bytes(path, 1):
        raise InputError("is empty (0 bytes)", file=path, fix=COPY_AGAIN)


@contextmanager
def opened(path: Path, compression: str = "", offset: int = 0) -> Iterator[io.BufferedIOBase]:
    """The bytes from `offset` on, inflated. On leaving, the rest is inflated too, which verifies the checksum."""
    require_content(path)
    try:
        with path.open("rb") as file:
            file.seek(offset)
            if not compression:
                yield file
                return
            inflaters: dict[str, Callable[..., Any]] = {"gzip": gzip.open, "bzip2": bz2.open, "zlib": _Inflated}
            with inflaters[compression](file) as stream:
                yield stream
                while stream.read(_CHUNK):
                    pass
    except EOFError as error:
        raise InputError("is cut short: its compressed data ends early", file=path, fix=COPY_AGAIN) from error
    except (OSError, zlib.error) as error:
        raise InputError(f"is corrupt ({error})", file=path, fix=COPY_AGAIN) from error


class _Inflated(io.BufferedIOBase):
    """A zlib stream, which unlike gzip has no file class in the standard library."""

    def __init__(self, file: io.BufferedIOBase) -> None:
        self._file = file
        self._inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)

    def read(self, size: int | None = -1) -> bytes:
        while not self._inflater.eof:
            pending = self._inflater.unconsumed_tail or self._file.read(_CHUNK)
            if part := self._inflater.decompress(pending, max(size or 0, 0)):
                return part
            if not pending and not self._inflater.eof:
                raise EOFError
        return b""


def read_voxels(stream: io.BufferedIOBase, dtype: np.dtype[Any], shape: Sequence[int], path: Path) -> NDArray[Any]:
    """An array whose first axis varies fastest in the stream."""
    content = np.empty(math.prod(shape) * dtype.itemsize, dtype=np.uint8)
    filled = 0
    while filled < content.size:
        if not (count := stream.readinto(content.data[filled : filled + _CHUNK])):
            raise cut_short(filled, content.size, path)
        filled += count
    return content.view(dtype).reshape(shape, order="F")


def read_text_voxels(stream: io.BufferedIOBase, dtype: np.dtype[Any], count: int, path: Path) -> NDArray[Any]:
    words = stream.read().replace(b",", b" ").split()
    if len(words) < count:
        raise cut_short(len(words), count, path, "values")
    try:
        return np.array(words[:count]).astype(dtype)
    except (ValueError, OverflowError) as error:
        raise InputError(f"is corrupt ({error})", file=path) from error


def require_end(stream: io.BufferedIOBase, path: Path) -> None:
    """Refuse data after the voxels. It means a wrong size or type in the header, and so a skewed image."""
    if stream.read(_CHUNK).strip(b"\r\n"):
        raise InputError(
            "holds more data than its header describes", file=path, fix="Check the header's size and type."
        )


def cut_short(found: int, promised: int, path: Path, unit: str = "bytes of voxels") -> InputError:
    return InputError(f"is cut short: it has {found:,} of {promised:,} {unit}", file=path, fix=COPY_AGAIN)
