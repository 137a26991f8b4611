"""Registers volumes, resamples through the result, and measures their agreement."""

import io
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from overread.imaging.geometry import (
    Floats,
    Grid,
    box_around,
    extent_ml,
    grid_corners,
    lattice,
    occupied_box,
    sample_on_grid,
)
from overread.imaging.operations import OperationError
from overread.imaging.operations.landmarks import Landmarks
from overread.imaging.operations.refinement import (
    deformation,
    itk_affine,
    itk_rigid,
    matrix_of,
    optimise,
    prepared,
    require_depth,
)
from overread.imaging.operations.search import CoarsePair, best_fit
from overread.imaging.transforms import inverted
from overread.imaging.volume import NPY_LOCK, Mask, Volume

_STEPS, _BINS = 48, 32
# Fewer pairs than this cannot fill a joint histogram, and would look alike by chance.
_LEAST_PAIRS = 4 * _BINS**2
_SUBDIVIDED_UP_TO_VOXELS = 500_000

Method = Literal["rigid", "affine", "deformable"]

# Mutual information grows as the overlap shrinks to a sliver.
_LEAST_OVERLAP = 0.25
# ITK's measure favours a smaller overlap, so its result must keep this share of the information that it began with.
_KEPT_INFORMATION = 0.97
_MARGIN_SHARE = 0.2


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

    @classmethod
    def load(cls, path: Path) -> "Transform":
        """Read what `to_bytes` wrote."""
        with NPY_LOCK, np.load(path, allow_pickle=False) as stored:
            field = stored.get("displacement")
            return cls(stored["matrix"], field, None if field is None else Grid(field.shape[1:], stored["affine_ras"]))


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
    """A transform, and the similarity without and with it. Either is None if the volumes barely overlap.

    It is `refined` unless the images confirmed nothing near the landmarks, so that it rests on those alone.
    """

    transform: Transform
    before: Similarity | None
    after: Similarity | None
    refined: bool = True


def register(fixed: Volume, moving: Volume, method: Method, landmarks: Landmarks | None = None) -> Registration:
    """Align `moving` to `fixed`, from the landmarks or else from a search, which refuses a fit that is in doubt.

    The smaller volume is always the one that is placed, so that swapping the two gives the inverse transform.
    """
    require_depth(fixed)
    require_depth(moving)
    swapped = extent_ml(fixed.grid) > extent_ml(moving.grid)
    small, large = (moving, fixed) if swapped else (fixed, moving)

    def oriented(matrix: Floats) -> Floats:
        return inverted(matrix) if swapped else matrix

    def result(transform: Transform, *, refined: bool = True) -> Registration:
        before, after = (_similarity(fixed, moving, each) for each in (Transform.identity(), transform))
        return Registration(transform, before, after, refined)

    pair = CoarsePair.of(small, large)
    fit = best_fit(pair) if landmarks is None else pair.climbed(oriented(landmarks.matrix))
    if landmarks and not (fit.beats_noise and landmarks.allow(oriented(fit.matrix))):
        return result(Transform(landmarks.matrix), refined=False)
    first, second = prepared(small), prepared(_part_near(large, small.grid, fit.matrix))

    def improved(linear: Any) -> bool:
        kept = _KEPT_INFORMATION * fit.information
        return optimise(first, second, linear, (2, 1)) and pair.information(matrix_of(linear)) >= kept

    rigid = itk_rigid(fit.matrix, pair.centre)
    matrix = matrix_of(rigid) if improved(rigid) else fit.matrix
    if method != "rigid":
        affine = itk_affine(matrix, pair.centre)
        if improved(affine):
            matrix = matrix_of(affine)
        elif method == "affine":
            raise OperationError("No transform was made: scaling and shearing lost the fit. Use the method rigid.")
    matrix = oriented(matrix)
    if method != "deformable":
        return result(Transform(matrix))
    first, second = (second, first) if swapped else (first, second)
    return result(Transform(matrix, *deformation(first, second, itk_affine(matrix, pair.centre))))


def _part_near(volume: Volume, other: Grid, matrix: Floats) -> Volume:
    """The part of a volume on which `matrix` puts another, with a margin. A part can be refined on a finer grid."""
    corners = Transform(matrix).to_moving(grid_corners(other, margin=0.5))
    box = box_around(corners + _MARGIN_SHARE * (corners - corners.mean(axis=0)), volume.grid)
    return replace(volume, values=volume.values[box], grid=volume.grid.cropped(box))


def register_from_centres(fixed: Volume, moving: Volume, method: Method) -> Registration:
    """The method of viewer version 1, which old runs replay. It refines the best of three starts, and doubts none."""
    import SimpleITK as sitk

    first, second = prepared(fixed), prepared(moving)
    centre = first.volume.grid.bounds_ras.mean(axis=0)
    shifts = (np.zeros(3), moving.grid.bounds_ras.mean(axis=0) - centre, second.centre_of_mass - first.centre_of_mass)
    fits = []
    for shift in dict.fromkeys(tuple(np.round(shift, 3).tolist()) for shift in shifts):
        start = sitk.Euler3DTransform(centre.tolist(), 0, 0, 0, shift)
        if optimise(first, second, start, (4, 2)):
            score = _similarity(first.volume, second.volume, Transform(matrix_of(start)))
            if score and score.overlap >= _LEAST_OVERLAP:
                fits.append((score.nmi, start))
    failure = OperationError("The registration found no position in which the two series overlap enough.")
    if not fits:
        raise failure
    found = max(fits, key=lambda fit: fit[0])[1]
    if not optimise(first, second, found, (1,)):
        raise failure
    if method != "rigid":
        found = sitk.AffineTransform(found.GetMatrix(), found.GetTranslation(), found.GetCenter())
        if not optimise(first, second, found, (2, 1)):
            raise failure
    transform = Transform(matrix_of(found), *(deformation(first, second, found) if method == "deformable" else ()))
    after = _similarity(fixed, moving, transform)
    if after is None:
        raise failure
    return Registration(transform, _similarity(fixed, moving, Transform.identity()), after)
