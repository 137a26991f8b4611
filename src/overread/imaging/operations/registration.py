"""Registers volumes by Mattes mutual information, resamples through the result, and measures their agreement.

ITK cannot hold sheared or unevenly spaced grids, so it gets both volumes on axis-aligned grids, whose coordinates it
takes as they are: here, RAS. The result is the same every time only on one thread, as in `isolated`.
"""

import io
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from overread.imaging.geometry import (
    Floats,
    Grid,
    axis_aligned_grid,
    extent_ml,
    lattice,
    occupied_box,
    pitch_for,
    sample_on_grid,
)
from overread.imaging.operations import OperationError
from overread.imaging.volume import Mask, Volume

_STEPS, _BINS = 48, 32
# Fewer pairs than this cannot fill a joint histogram, and would look alike by chance.
_LEAST_PAIRS = 4 * _BINS**2
_SUBDIVIDED_UP_TO_VOXELS = 500_000

Method = Literal["rigid", "affine", "deformable"]

_MOST_VOXELS, _SAMPLES, _MATTES_BINS, _SEED = 1_000_000, 20_000, 32, 1
# ITK's smoothing needs four voxels a side, and the coarsest level has a quarter of them.
_LEAST_SIDE = 16
_MESH_CELLS, _FIELD_STEPS = 4, 48
# Mutual information grows as the overlap shrinks to a sliver.
_LEAST_OVERLAP = 0.25


@dataclass(frozen=True, eq=False)
class Transform:
    """Maps RAS positions in the fixed image to those in the moving one: `matrix @ (p + displacement(p))`.

    `displacement` is in millimetres, as [3, i, j, k] on `grid`.
    """

    matrix: Floats
    displacement: Floats | None = None
    grid: Grid | None = None

    @classmethod
    def identity(cls) -> "Transform":
        return cls(np.eye(4))

    def to_moving(self, fixed_ras: ArrayLike) -> Floats:
        from scipy.ndimage import map_coordinates

        points = np.asarray(fixed_ras, dtype=np.float64)
        if self.displacement is not None and self.grid is not None:
            indices = self.grid.index_of(points).reshape(-1, 3).T
            moves = [map_coordinates(along, indices, order=1, mode="nearest") for along in self.displacement]
            points = points + np.stack(moves, axis=-1).reshape(points.shape)
        return np.asarray(points @ self.matrix[:3, :3].T + self.matrix[:3, 3], dtype=np.float64)

    @property
    def rotation_degrees(self) -> float:
        left, _, right = np.linalg.svd(self.matrix[:3, :3])
        return float(np.degrees(np.arccos(np.clip((np.trace(left @ right) - 1) / 2, -1, 1))))

    @property
    def folds(self) -> bool:
        """Whether it mirrors tissue anywhere, which no real motion does."""
        if np.linalg.det(self.matrix) <= 0:
            return True
        if self.displacement is None or self.grid is None:
            return False
        slopes = np.array([np.gradient(along, *self.grid.spacing_mm) for along in self.displacement])
        return bool((np.linalg.det(np.moveaxis(slopes, (0, 1), (-2, -1)) + np.eye(3)) <= 0).any())

    def to_bytes(self) -> bytes:
        """The transform as a NumPy archive."""
        buffer = io.BytesIO()
        if self.displacement is None or self.grid is None:
            np.savez_compressed(buffer, matrix=self.matrix)
        else:
            np.savez_compressed(
                buffer, matrix=self.matrix, displacement=self.displacement, affine_ras=self.grid.affine_ras
            )
        return buffer.getvalue()


def resample(moving: Volume, onto: Grid, transform: Transform, *, linear: bool = True) -> Volume:
    """`moving` on the part of `onto` that it reaches. Voxels that it does not reach are NaN."""
    values = sample_on_grid(onto, lambda points: moving.sample(transform.to_moving(points), linear=linear))
    box = occupied_box(np.isfinite(values))
    if box is None:
        raise OperationError("The two do not overlap, so the result would be empty.")
    return replace(moving, values=values[box].copy(), grid=onto.cropped(box), frame_of_reference=None)


def resample_mask(moving: Mask, onto: Grid, transform: Transform) -> Mask:
    return Mask(sample_on_grid(onto, lambda points: moving.contains(transform.to_moving(points)), bool), onto).tight()


@dataclass(frozen=True)
class Similarity:
    """How alike two volumes are. `overlap` is the share of the smaller one that both cover.

    `nmi` is the normalised mutual information, (H(a) + H(b)) / H(a, b): 1 for unrelated images and 2 for equal ones.
    """

    nmi: float
    correlation: float
    overlap: float


@dataclass(frozen=True)
class Fusion:
    """`better_shift_mm` is a small move of the second volume that would raise the NMI, if there is one."""

    similarity: Similarity
    tried_mm: float
    better_shift_mm: tuple[float, ...] | None


def _similarity(fixed: Volume, moving: Volume, transform: Transform) -> Similarity | None:
    """Compare two volumes through a transform. None where they barely overlap."""
    points = _shared_points(fixed, moving, transform)
    first, second = fixed.sample(points), moving.sample(transform.to_moving(points))
    both = np.isfinite(first) & np.isfinite(second)
    if both.sum() < _LEAST_PAIRS:
        return None
    low, high = points.min(axis=0), points.max(axis=0)
    shared_ml = both.mean() * np.prod((high - low) * _STEPS / (_STEPS - 1)) / 1000
    overlap = min(1.0, float(shared_ml) / min(extent_ml(fixed.grid), extent_ml(moving.grid)))
    first, second = first[both], second[both]
    flat = np.ptp(first) == 0 or np.ptp(second) == 0
    return Similarity(_nmi(first, second), 0.0 if flat else float(np.corrcoef(first, second)[0, 1]), overlap)


def check_fusion(first: Volume, second: Volume) -> Fusion:
    """Compare two volumes as they lie. NMI has no absolute scale, so shifts of two voxels are tried as well."""
    found = _similarity(first, second, Transform.identity())
    if found is None:
        raise OperationError("The two series barely overlap.")
    step = 2 * max(float(np.median(volume.grid.spacing_mm)) for volume in (first, second))
    shifts = np.concatenate([np.zeros((1, 3)), step * np.eye(3), -step * np.eye(3)])
    points = _shared_points(first, second, Transform.identity())
    base, moved = first.sample(points), np.array([second.sample(points - shift) for shift in shifts])
    gains = np.zeros(len(shifts))
    for number, values in enumerate(moved):
        held = np.isfinite(base) & np.isfinite(moved[0]) & np.isfinite(values)
        if held.sum() >= _LEAST_PAIRS:
            gains[number] = _nmi(base[held], values[held]) - _nmi(base[held], moved[0][held])
    return Fusion(found, step, tuple((shifts[gains.argmax()] + 0.0).tolist()) if gains.argmax() else None)


def dice(first: Mask, second: Mask) -> float | None:
    """The Dice coefficient by volume, of masks on any two grids in one frame of reference. None if both are empty."""
    total = first.volume_ml + second.volume_ml
    if not total:
        return None
    finer, coarser = sorted((first, second), key=lambda mask: float(mask.grid.voxel_ml.mean()))
    parts = (-1 / 3, 0, 1 / 3) if finer.inside.sum() <= _SUBDIVIDED_UP_TO_VOXELS else (0,)
    offsets, shared = list(product(parts, repeat=3)), 0.0
    for k, voxel_ml in enumerate(finer.grid.voxel_ml):
        voxels = finer.voxels_in_slice(k)
        shared += voxel_ml * sum(coarser.contains(finer.grid.ras_of(voxels + step)).sum() for step in offsets)
    return min(1.0, float(2 * shared / len(offsets) / total))


def _shared_points(fixed: Volume, moving: Volume, transform: Transform) -> Floats:
    """A lattice over the box that both reach, so that a small volume within a large one is sampled well."""
    inverse = np.linalg.inv(transform.matrix)
    reach = lattice(moving.grid, _STEPS) @ inverse[:3, :3].T + inverse[:3, 3]
    low = np.maximum(fixed.grid.bounds_ras[0], reach.min(axis=0))
    high = np.minimum(fixed.grid.bounds_ras[1], reach.max(axis=0))
    if (low >= high).any():
        return np.empty((0, 3))
    return np.asarray(low + (np.indices((_STEPS,) * 3).reshape(3, -1).T + 0.5) / _STEPS * (high - low))


def _nmi(first: NDArray[np.float32], second: NDArray[np.float32]) -> float:
    def entropy(counts: Floats) -> float:
        shares = counts[counts > 0] / counts.sum()
        return float(-(shares * np.log(shares)).sum())

    a, b = (np.clip(values, *np.percentile(values, (0.1, 99.9))).astype(np.float64) for values in (first, second))
    joint = np.histogram2d(a, b, bins=_BINS)[0]
    together = entropy(joint)
    return (entropy(joint.sum(axis=0)) + entropy(joint.sum(axis=1))) / together if together else 1.0


@dataclass(frozen=True)
class Registration:
    """A transform, and the similarity without and with it. `before` is None if the volumes did not overlap."""

    transform: Transform
    before: Similarity | None
    after: Similarity


@dataclass(frozen=True)
class _Prepared:
    volume: Volume
    image: Any
    valid: Any
    centre_of_mass: Floats


def register(fixed: Volume, moving: Volume, method: Method) -> Registration:
    """Align `moving` to `fixed`. The best of three starts is refined: as placed, by box centres and by mass centres."""
    import SimpleITK as sitk

    first, second = _prepared(fixed), _prepared(moving)
    centre = first.volume.grid.bounds_ras.mean(axis=0)
    shifts = (np.zeros(3), moving.grid.bounds_ras.mean(axis=0) - centre, second.centre_of_mass - first.centre_of_mass)
    fits = []
    for shift in dict.fromkeys(tuple(np.round(shift, 3).tolist()) for shift in shifts):
        start = sitk.Euler3DTransform(centre.tolist(), 0, 0, 0, shift)
        if _optimise(first, second, start, (4, 2)):
            score = _similarity(first.volume, second.volume, Transform(_matrix(start)))
            if score and score.overlap >= _LEAST_OVERLAP:
                fits.append((score.nmi, start))
    failure = OperationError("The registration found no position in which the two series overlap enough.")
    if not fits:
        raise failure
    found = max(fits, key=lambda fit: fit[0])[1]
    if not _optimise(first, second, found, (1,)):
        raise failure
    if method != "rigid":
        found = sitk.AffineTransform(found.GetMatrix(), found.GetTranslation(), found.GetCenter())
        if not _optimise(first, second, found, (2, 1)):
            raise failure
    transform = _deformed(first, second, found) if method == "deformable" else Transform(_matrix(found))
    after = _similarity(fixed, moving, transform)
    if after is None:
        raise failure
    return Registration(transform, _similarity(fixed, moving, Transform.identity()), after)


def _prepared(volume: Volume) -> _Prepared:
    from scipy.ndimage import gaussian_filter

    if min(volume.grid.shape) < 2:
        raise OperationError("A single slice cannot be registered in three dimensions.")
    pitch = pitch_for(volume.grid, _MOST_VOXELS)
    grid = axis_aligned_grid(volume.grid.bounds_ras, pitch, least=_LEAST_SIDE)
    # Without this blur, fine detail would alias on the coarser grid.
    sigmas = np.maximum(pitch / np.array(volume.grid.spacing_mm) - 1, 0) / 2
    blurred = replace(volume, values=gaussian_filter(volume.values, sigmas, output=np.float32, truncate=2))
    values = sample_on_grid(grid, blurred.sample)
    valid = np.isfinite(values)
    if not valid.any() or np.ptp(values[valid]) == 0:
        raise OperationError("One of the series is blank, so there is nothing to align.")
    # A few extreme voxels, such as metal or a bladder in PET, would squeeze the rest into one bin.
    low, high = np.percentile(values[valid], (0.1, 99.9))
    values = np.clip(values, low, high) if low < high else values
    padded = np.where(valid, values, np.nanmin(values)).astype(np.float32)
    mass = padded - padded.min()
    middle = [np.average(np.arange(n), weights=np.moveaxis(mass, a, 0).sum((1, 2))) for a, n in enumerate(grid.shape)]
    return _Prepared(Volume(values, grid), _itk(padded, grid), _itk(valid.astype(np.uint8), grid), grid.ras_of(middle))


def _itk(values: Any, grid: Grid) -> Any:
    import SimpleITK as sitk

    image = sitk.GetImageFromArray(np.ascontiguousarray(values.T))
    image.SetSpacing(grid.spacing_mm)
    image.SetOrigin(grid.affine_ras[:3, 3].tolist())
    return image


def _method(fixed: _Prepared, moving: _Prepared, shrinks: tuple[int, ...]) -> Any:
    import SimpleITK as sitk

    method = sitk.ImageRegistrationMethod()
    method.SetNumberOfWorkUnits(1)
    method.SetMetricAsMattesMutualInformation(_MATTES_BINS)
    method.SetMetricFixedMask(fixed.valid)
    method.SetMetricMovingMask(moving.valid)
    method.SetMetricSamplingStrategy(method.RANDOM)
    # Only samples that fall within the moving volume count, so a small one needs more of them.
    boxes = [np.prod(np.diff(each.volume.grid.bounds_ras, axis=0)) for each in (fixed, moving)]
    wanted = _SAMPLES * max(1.0, float(boxes[0] / boxes[1]))
    shares = [min(1.0, wanted * shrink**3 / fixed.volume.values.size) for shrink in shrinks]
    method.SetMetricSamplingPercentagePerLevel(shares, _SEED)
    method.MetricUseFixedImageGradientFilterOff()
    method.MetricUseMovingImageGradientFilterOff()
    method.SetInterpolator(sitk.sitkLinear)
    method.SetShrinkFactorsPerLevel(shrinks)
    pitch = max(*fixed.volume.grid.spacing_mm, *moving.volume.grid.spacing_mm)
    method.SetSmoothingSigmasPerLevel([pitch * shrink / 2 if shrink > 1 else 0 for shrink in shrinks])
    method.SmoothingSigmasAreSpecifiedInPhysicalUnitsOn()
    return method


def _optimise(fixed: _Prepared, moving: _Prepared, transform: Any, shrinks: tuple[int, ...]) -> bool:
    """Improve a linear transform in place. False if it left the two without overlap."""
    method, pitch = _method(fixed, moving, shrinks), max(fixed.volume.grid.spacing_mm)
    method.SetOptimizerAsRegularStepGradientDescent(
        learningRate=pitch * shrinks[0] / 2,
        minStep=pitch * shrinks[-1] / 200,
        numberOfIterations=150,
        relaxationFactor=0.6,
        gradientMagnitudeTolerance=1e-10,
    )
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetInitialTransform(transform, inPlace=True)
    return _executed(method, fixed, moving)


def _deformed(fixed: _Prepared, moving: _Prepared, linear: Any) -> Transform:
    import SimpleITK as sitk

    bounds = fixed.volume.grid.bounds_ras
    sides = bounds[1] - bounds[0]
    cells = np.maximum(np.rint(_MESH_CELLS * sides / sides.max()), 1).astype(int)
    spline = sitk.BSplineTransformInitializer(fixed.image, cells.tolist())
    # A cubic B-spline whose control points move less than 0.4 of a cell cannot fold.
    reach = 0.4 * float((sides / cells).min())
    method = _method(fixed, moving, (2, 1))
    method.SetOptimizerAsLBFGSB(
        gradientConvergenceTolerance=1e-7,
        numberOfIterations=25,
        maximumNumberOfFunctionEvaluations=40,
        lowerBound=-reach,
        upperBound=reach,
    )
    method.SetMovingInitialTransform(linear)
    method.SetInitialTransform(spline, inPlace=True)
    if not _executed(method, fixed, moving):
        raise OperationError("The deformable registration did not converge. Try affine.")
    grid = axis_aligned_grid(bounds, sides.max() / _FIELD_STEPS, least=_LEAST_SIDE)
    field = sitk.TransformToDisplacementField(
        spline, sitk.sitkVectorFloat64, grid.shape, grid.affine_ras[:3, 3].tolist(), grid.spacing_mm
    )
    return Transform(_matrix(linear), np.ascontiguousarray(sitk.GetArrayFromImage(field).T), grid)


def _executed(method: Any, fixed: _Prepared, moving: _Prepared) -> bool:
    try:
        method.Execute(fixed.image, moving.image)
    except RuntimeError as error:
        if "MattesMutualInformation" not in str(error):
            raise
        return False
    return True


def _matrix(linear: Any) -> Floats:
    matrix = np.eye(4)
    matrix[:3, :3] = np.reshape(linear.GetMatrix(), (3, 3))
    matrix[:3, 3] = linear.TransformPoint((0.0, 0.0, 0.0))
    return matrix
