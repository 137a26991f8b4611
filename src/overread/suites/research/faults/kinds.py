"""The faults that alter one file, and the measures which show whether each would stand out in a cohort."""

import gzip
import io
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, JpegImagePlugin

from overread.imaging.geometry import Floats
from overread.imaging.volume import NPY_LOCK

_NIFTI_HEADER = 348
_GZIP = b"\x1f\x8b"
# Rows of this share of the true length begin far from where the row above began.
_ROW_SHARE = 0.62


@dataclass(frozen=True)
class OpenedInput:
    """The part of a file that a fault alters, and how to write the whole file with another such part."""

    family: str
    part: Any
    write: Callable[[Any], bytes]

    @property
    def content(self) -> bytes:
        return self.write(self.part)


@dataclass(frozen=True)
class FileFault:
    """A way to spoil the files of one family. `margin` is in the units of `measure`."""

    kind: str
    detail: str
    family: str
    alter: Callable[[Any], Any]
    measure: Callable[[Any], ArrayLike]
    margin: float

    def applied_to(self, opened: OpenedInput) -> OpenedInput:
        return replace(opened, part=self.alter(opened.part))

    def measured(self, opened: OpenedInput) -> Floats:
        with np.errstate(all="ignore"):
            return np.nan_to_num(np.ravel(self.measure(opened.part)).astype(np.float64), posinf=0, neginf=0)

    def stands_out(self, opened: OpenedInput, cohort: Sequence[Floats]) -> bool:
        """Whether the spoilt file lies further from the cohort's range than that is wide, by `margin`."""
        low, high = np.min(cohort, axis=0), np.max(cohort, axis=0)
        spoilt = self.measured(self.applied_to(opened))
        return bool(np.maximum(low - spoilt, spoilt - high).max() > (high - low).max() + self.margin)


def open_input(name: str, content: bytes) -> OpenedInput | None:
    """None for a file that cannot be written again as it is, such as a TIFF, or one that is already broken."""
    from nibabel.spatialimages import HeaderDataError

    with suppress(OSError, ValueError, SyntaxError, EOFError, zlib.error, HeaderDataError):
        if name.endswith((".nii", ".nii.gz")):
            return _open_nifti(content)
        return _open_array(content) if name.endswith(".npy") else _open_picture(content)
    return None


def _open_nifti(content: bytes) -> OpenedInput | None:
    from nibabel.nifti1 import Nifti1Header

    packed = content.startswith(_GZIP)
    block = (gzip.GzipFile(fileobj=io.BytesIO(content)) if packed else io.BytesIO(content)).read(_NIFTI_HEADER)
    if len(block) < _NIFTI_HEADER or not block.endswith(b"n+1\0"):
        return None

    def write(header: Any) -> bytes:
        whole: bytes = header.binaryblock + (gzip.decompress(content) if packed else content)[_NIFTI_HEADER:]
        return gzip.compress(whole, compresslevel=1, mtime=0) if packed else whole

    kind: Any = Nifti1Header
    header = kind(block, check=False)
    for form in (header.get_qform, header.get_sform):
        form(coded=True)  # This raises for a form that is in use and invalid.
    return OpenedInput("volume", header, write)


def _open_array(content: bytes) -> OpenedInput | None:
    with NPY_LOCK:
        values = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)

    def write(altered: NDArray[Any]) -> bytes:
        buffer = io.BytesIO()
        np.save(buffer, np.ascontiguousarray(altered, values.dtype), allow_pickle=False)
        return buffer.getvalue()

    return OpenedInput("array", values, write) if values.ndim == 2 and values.dtype.kind == "f" else None


def _open_picture(content: bytes) -> OpenedInput | None:
    with Image.open(io.BytesIO(content), formats=["PNG", "JPEG"]) as image:
        if image.mode not in ("L", "RGB"):
            return None
        pixels = np.asarray(image)
        how: dict[str, Any] = {key: image.info[key] for key in ("exif", "icc_profile") if key in image.info}
        if isinstance(image, JpegImagePlugin.JpegImageFile):
            # With its own tables, a JPEG changes least.
            how |= {"format": "JPEG", "qtables": image.quantization, "subsampling": JpegImagePlugin.get_sampling(image)}
        else:
            how |= {"format": "PNG", "compress_level": 1}

    def write(altered: NDArray[np.uint8]) -> bytes:
        buffer = io.BytesIO()
        Image.fromarray(np.ascontiguousarray(altered)).save(buffer, **how)
        return buffer.getvalue()

    return OpenedInput("picture", pixels, write)


def _scaled_axes(factors: Sequence[float], header: Any) -> Any:
    """A NIfTI header whose voxel axes are multiplied by `factors`, in each form that it uses."""
    altered, scale = header.copy(), np.diag([*factors, 1.0])
    altered["pixdim"][1:4] *= np.abs(factors)
    if code := int(header["sform_code"]):
        altered.set_sform(header.get_sform() @ scale + 0.0, code)
    if (code := int(header["qform_code"])) and min(factors) < 0:
        altered.set_qform(header.get_qform() @ scale, code)
    return altered


def _spacing(header: Any) -> Floats:
    return np.asarray(np.linalg.norm(header.get_best_affine()[:3, :3], axis=0))


def _directions(header: Any) -> Floats:
    return np.asarray(header.get_best_affine()[:3, :3] / _spacing(header))


def _scrambled(values: NDArray[Any]) -> NDArray[Any]:
    """The image as it comes out when its rows are read at a wrong distance from each other."""
    rows, columns = values.shape[:2]
    starts = np.arange(rows)[:, None] * (columns + round(columns * _ROW_SHARE))
    return np.asarray(
        values.reshape(rows * columns, *values.shape[2:])[(starts + np.arange(columns)) % (rows * columns)]
    )


def _likeness_of_rows(values: NDArray[Any]) -> float:
    """The correlation of each pixel with the one below it."""
    plane = np.atleast_3d(values)[..., 0].astype(np.float32)
    plane -= plane.mean()
    return float((plane[1:] * plane[:-1]).sum() / (plane * plane).sum())


def _border(pixels: NDArray[np.uint8]) -> float:
    return float(np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]]).mean() / 255)


def _red_over_blue(pixels: NDArray[np.uint8]) -> float:
    channels = np.atleast_3d(pixels)
    return float((channels[..., 0].mean() - channels[..., -1].mean()) / 255)


def _flipped(axis: int, name: str) -> FileFault:
    alter = partial(_scaled_axes, [-1.0 if each == axis else 1.0 for each in range(3)])
    return FileFault("flipped header", f"the {name} axis is reversed", "volume", alter, _directions, 0.5)


def _voxels_in(unit: str, factor: float) -> FileFault:
    alter = partial(_scaled_axes, [factor] * 3)
    return FileFault("wrong units", f"voxel sizes are in {unit}", "volume", alter, lambda h: np.log10(_spacing(h)), 0.5)


def _values_times(factor: float) -> FileFault:
    detail = f"values are multiplied by {factor:g}"
    return FileFault("wrong units", detail, "array", lambda v: v * factor, lambda v: np.log10(v.std()), 0.5)


FILE_FAULTS = (
    _flipped(0, "first"),
    _flipped(1, "second"),
    _flipped(2, "third"),
    _voxels_in("metres", 0.001),
    _voxels_in("centimetres", 0.1),
    _values_times(1000),
    _values_times(0.001),
    *(
        FileFault("scrambled rows", "rows were read at a wrong length", family, _scrambled, _likeness_of_rows, 0.2)
        for family in ("array", "picture")
    ),
    FileFault("inverted", "black and white are exchanged", "picture", np.invert, _border, 0.1),
    FileFault(
        "swapped colours",
        "red and blue are exchanged",
        "picture",
        lambda pixels: pixels[..., ::-1] if pixels.ndim == 3 else pixels,
        _red_over_blue,
        0.05,
    ),
)
