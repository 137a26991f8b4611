"""The segmentation track's parameters and references, and the reading of masks onto an image's grid."""

import gzip
import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from overread.core.records import Record
from overread.errors import InputError
from overread.imaging.geometry import Floats, Grid
from overread.suites.research.tracks import TrackTruth

ORGAN, LESION, LABEL_MAP = "organ.nii.gz", "lesion.nii.gz", "dseg.nii.gz"
LARGEST_LABEL = 2**15 - 1

_Values = Annotated[tuple[Annotated[int, Field(ge=1, le=LARGEST_LABEL)], ...], Field(min_length=1)]
# Room for a header with extensions, and for padding after the voxels.
_SPARE_BYTES = 1 << 22
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
# Saving floats under an integer header scales them, which brings a 1 back as 1.00000006.
_SCALING_ERROR = 1e-3


class ScoredStructure(NamedTuple):
    """One structure that is scored: the voxels of `output` that hold any of `values`."""

    name: str
    output: str
    values: tuple[int, ...]


class SegmentationParameters(Record):
    kind: Literal["binary", "multiclass"]
    inputs: dict[str, str] = Field(min_length=1, description="What each input file shows, by name; or an empty text.")
    labels: dict[str, _Values] = Field(default={}, description="By structure. A region has several values.")
    organ: str = ""
    tolerance_mm: float = Field(default=1.0, ge=0, description="The tolerance of the surface Dice.")

    @model_validator(mode="after")
    def _labels_fit_the_kind(self) -> Self:
        if bool(self.labels) != (self.kind == "multiclass"):
            raise ValueError("a multiclass task needs labels, and a binary one takes none")
        return self

    @property
    def structures(self) -> list[ScoredStructure]:
        if self.kind == "binary":
            return [ScoredStructure("organ", ORGAN, (1,)), ScoredStructure("lesion", LESION, (1,))]
        # They are sorted by value, since a manifest need not keep the order of a mapping.
        structures = (ScoredStructure(name, LABEL_MAP, values) for name, values in self.labels.items())
        return sorted(structures, key=lambda structure: structure.values)

    @property
    def values(self) -> dict[str, list[int]]:
        """The values besides 0 that each output may hold."""
        if self.kind == "binary":
            return {ORGAN: [1], LESION: [1]}
        return {LABEL_MAP: sorted({value for values in self.labels.values() for value in values})}


class SegmentationTruth(TrackTruth):
    """The facts that are needed to score a case without outputs, so that its masks need not be opened."""

    diagonal_mm: float
    volumes_ml: dict[str, float]


class WrongSize(InputError):
    """A mask with more or fewer voxels than the image. The published scorer tells it from an unreadable one."""


@dataclass(frozen=True, eq=False)
class SubmittedMask:
    """A mask as its file stores it. `affine_ras` is None where the file states no position."""

    values: NDArray[Any]
    affine_ras: Floats | None
    # The published scorer also minds how a mask is stored. `scaling` is the raw values, a slope and an intercept.
    stored_shape: tuple[int, ...] = ()
    compressed: bool = True
    scaling: tuple[NDArray[Any], float, float] | None = None

    def exact_values(self) -> NDArray[Any]:
        """The values, scaled in 64 bits as nibabel scales them."""
        if self.scaling is None:
            return self.values
        raw, slope, intercept = self.scaling
        return raw.astype(np.float64) * slope + intercept

    def labels_on(self, grid: Grid, allowed: Sequence[int], *, rounding: bool) -> NDArray[Any]:
        """The labels, indexed as `grid` is. With `rounding`, a fraction stands for the nearest label."""
        if self.affine_ras is None:
            raise InputError("states no position in space (sform_code and qform_code are both 0)")
        i, j, k = self.values.shape
        values = on_grid(self.values, Grid((i, j, k), self.affine_ras), grid)
        low, high = float(values.min()), float(values.max())
        if not math.isfinite(low + high):
            raise InputError("holds NaN or infinity")
        if round(low) < 0 or round(high) > max(allowed):
            raise InputError(f"holds the value {low if round(low) < 0 else high:g}, which is no label of this task")
        labels = (np.rint(values) if values.dtype.kind == "f" else values).astype(np.min_scalar_type(max(allowed)))
        if not rounding and values.dtype.kind == "f" and np.abs(values - labels).max() > _SCALING_ERROR:
            raise InputError("holds fractions, where only 0 and 1 are expected")
        if gaps := sorted(set(range(1, max(allowed))) - set(allowed)):
            unknown = labels[np.isin(labels, gaps)]
            if unknown.size:
                raise InputError(f"holds the value {unknown.min()}, which is no label of this task")
        return labels


def read_submitted(path: Path, shape: tuple[int, int, int]) -> SubmittedMask:
    """Read a NIfTI file, compressed or not, that must have as many voxels as `shape`.

    The file may hold anything, so no more is inflated than `shape` can explain.
    """
    try:
        with path.open("rb") as file, np.errstate(all="ignore"):
            compressed = file.read(2) == b"\x1f\x8b"
            file.seek(0)
            return _read_nifti(gzip.GzipFile(fileobj=file) if compressed else file, shape)
    except EOFError as error:
        raise InputError("is cut short") from error
    except (gzip.BadGzipFile, zlib.error) as error:
        raise InputError("has corrupt compressed data") from error
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror})") from error


def _read_nifti(stream: Any, shape: tuple[int, int, int]) -> SubmittedMask:
    header = _read_header(stream)
    sizes = tuple(header["dim"][1 : header["dim"][0] + 1].tolist()) if 2 <= header["dim"][0] <= 7 else (0,)
    if min(sizes) < 1 or math.prod(sizes) != math.prod(shape) or math.prod(sizes[3:]) > 1:
        raise WrongSize(f"has {_size_text(sizes)} voxels, where the image has {_size_text(shape)}")
    try:
        dtype = header.get_data_dtype()
    except KeyError as error:
        raise InputError(f"has the unknown datatype {header['datatype']}") from error
    if dtype.kind not in "iuf" or dtype.itemsize > 8:
        raise InputError("does not hold one real number of up to 64 bits per voxel")
    if not 0 <= (offset := float(header["vox_offset"])) <= _SPARE_BYTES:
        raise InputError(f"is corrupt: its voxels are said to start at byte {offset:g}")
    stream.seek(max(int(offset), header.single_vox_offset))
    promised = math.prod(shape) * dtype.itemsize
    if len(content := stream.read(promised)) < promised:
        raise EOFError
    # Reaching the end is also what verifies the checksum.
    if len(stream.read(_SPARE_BYTES)) == _SPARE_BYTES:
        raise InputError("holds far more data than its header describes")
    values = np.frombuffer(content, dtype).reshape((*sizes, 1)[:3], order="F")
    slope, intercept = float(header["scl_slope"]), float(header["scl_inter"])
    intercept = intercept if math.isfinite(intercept) else 0.0
    scaling = None
    if slope and math.isfinite(slope) and (slope, intercept) != (1, 0):
        scaling, values = (values, slope, intercept), values.astype(np.float32) * slope + intercept
    return SubmittedMask(values, _affine(header), sizes, isinstance(stream, gzip.GzipFile), scaling)


def _read_header(stream: Any) -> Any:
    from nibabel.nifti1 import Nifti1Header
    from nibabel.nifti2 import Nifti2Header

    start = stream.read(4)
    kinds: tuple[Any, ...] = (Nifti1Header, Nifti2Header)
    for kind in kinds:
        for order, code in (("little", "<"), ("big", ">")):
            if start == kind.sizeof_hdr.to_bytes(4, order):
                if len(block := start + stream.read(kind.sizeof_hdr - 4)) < kind.sizeof_hdr:
                    raise EOFError
                header = kind(block, endianness=code, check=False)
                if header["magic"].item() == kind.single_magic:
                    return header
    raise InputError("is not a NIfTI file" if start else "is empty")


def _affine(header: Any) -> Floats | None:
    """The sform where it is set, else the qform."""
    from nibabel.spatialimages import HeaderDataError

    if header["sform_code"] <= 0 and header["qform_code"] <= 0:
        return None
    header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1
    try:
        affine = header.get_sform() if header["sform_code"] > 0 else header.get_qform()
    except (ValueError, HeaderDataError):
        affine = np.full((4, 4), np.nan)
    scale = _MM_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)
    return np.asarray(np.diag([scale, scale, scale, 1.0]) @ affine, dtype=np.float64)


def _size_text(shape: tuple[int, ...]) -> str:
    return " x ".join(map(str, shape))


def on_grid(values: NDArray[Any], stored: Grid, wanted: Grid) -> NDArray[Any]:
    """A view of `values`, indexed as `wanted` is. Each voxel's centre must lie in a different voxel of `wanted`."""
    if not (np.abs(stored.affine_ras) < 1e12).all():
        raise InputError("has an affine that is not finite")
    origin = wanted.index_of(stored.ras_of([0, 0, 0]))
    steps = wanted.index_of(stored.ras_of(np.eye(3))) - origin
    # The direction and thickness of a single slice do not move its voxels, so such an axis takes what is left.
    along = {axis: int(np.abs(steps[axis]).argmax()) for axis in range(3) if stored.shape[axis] > 1}
    spare = iter(sorted({0, 1, 2} - set(along.values())))
    goes_to = [along[axis] if axis in along else next(spare) for axis in range(3)]
    if len(set(goes_to)) < 3 or tuple(wanted.shape[axis] for axis in goes_to) != stored.shape:
        raise InputError(
            f"is not on the image's grid: its {_size_text(stored.shape)} voxels "
            f"do not run along the image's {_size_text(wanted.shape)}"
        )
    flipped = [axis for axis in range(3) if steps[axis, goes_to[axis]] < 0]
    corners = np.array(list(product(*((0, size - 1) for size in stored.shape))))
    turned = corners.copy()
    turned[:, flipped] = np.array(stored.shape)[flipped] - 1 - corners[:, flipped]
    order = np.argsort(goes_to)
    positions, expected = stored.ras_of(corners), turned[:, order]
    if np.abs(wanted.index_of(positions) - expected).max() >= 0.5:
        apart = np.linalg.norm(positions - wanted.ras_of(expected), axis=1).max()
        raise InputError(f"is not on the image's grid: its affine puts voxels up to {apart:.1f} mm from the image's")
    return np.flip(values, tuple(flipped)).transpose(order)


def upright(values: NDArray[Any], grid: Grid) -> NDArray[Any]:
    """A writable view of `values` whose axes run as near as they can to the right, the front and the head."""
    from nibabel.orientations import io_orientation

    axes, signs = io_orientation(grid.affine_ras).T  # type: ignore[no-untyped-call]
    return np.flip(values, tuple(np.flatnonzero(signs < 0).tolist())).transpose(np.argsort(axes))
