"""Refines a transform that is already near, by Mattes mutual information in SimpleITK.

ITK cannot hold sheared or unevenly spaced grids, so it gets both volumes on axis-aligned grids, whose coordinates it
takes as they are: here, RAS. The result is the same every time only on one thread, as in `isolated`.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from overread.imaging.geometry import Floats, Grid, axis_aligned_grid, pitch_for, sample_on_grid
from overread.imaging.operations import OperationError
from overread.imaging.volume import Volume

_MOST_VOXELS, _SAMPLES, _MATTES_BINS, _SEED = 1_000_000, 20_000, 32, 1
# ITK's smoothing needs four voxels a side, and the coarsest level has a quarter of them.
_LEAST_SIDE = 16
_MESH_CELLS, _FIELD_STEPS = 4, 48


@dataclass(frozen=True)
class Prepared:
    volume: Volume
    image: Any
    valid: Any
    centre_of_mass: Floats


def require_depth(volume: Volume) -> None:
    if min(volume.grid.shape) < 2:
        raise OperationError("A single slice cannot be registered in three dimensions.")


def shrunk(volume: Volume, grid: Grid, pitch: float) -> NDArray[np.float32]:
    """The values on a grid of about `pitch`. They are blurred first, or fine detail would alias."""
    from scipy.ndimage import gaussian_filter

    sigmas = np.maximum(pitch / np.array(volume.grid.spacing_mm) - 1, 0) / 2
    blurred = replace(volume, values=gaussian_filter(volume.values, sigmas, output=np.float32, truncate=2))
    return sample_on_grid(grid, blurred.sample)


def prepared(volume: Volume) -> Prepared:
    require_depth(volume)
    pitch = pitch_for(volume.grid, _MOST_VOXELS)
    grid = axis_aligned_grid(volume.grid.bounds_ras, pitch, least=_LEAST_SIDE)
    values = shrunk(volume, grid, pitch)
    valid = np.isfinite(values)
    if not valid.any() or np.ptp(values[valid]) == 0:
        raise OperationError("One of the series is blank, so there is nothing to align.")
    # A few extreme voxels, such as metal or a bladder in PET, would squeeze the rest into one bin.
    low, high = np.percentile(values[valid], (0.1, 99.9))
    values = np.clip(values, low, high) if low < high else values
    padded = np.where(valid, values, np.nanmin(values)).astype(np.float32)
    mass = padded - padded.min()
    middle = [np.average(np.arange(n), weights=np.moveaxis(mass, a, 0).sum((1, 2))) for a, n in enumerate(grid.shape)]
    return Prepared(Volume(values, grid), _itk(padded, grid), _itk(valid.astype(np.uint8), grid), grid.ras_of(middle))


def _itk(values: Any, grid: Grid) -> Any:
    import SimpleITK as sitk

    image = sitk.GetImageFromArray(np.ascontiguousarray(values.T))
    image.SetSpacing(grid.spacing_mm)
    image.SetOrigin(grid.affine_ras[:3, 3].tolist())
    return image


def _method(fixed: Prepared, moving: Prepared, shrinks: tuple[int, ...]) -> Any:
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


def optimise(fixed: Prepared, moving: Prepared, transform: Any, shrinks: tuple[int, ...]) -> bool:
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


def deformation(fixed: Prepared, moving: Prepared, linear: Any) -> tuple[Floats, Grid]:
    """The displacement that best follows a linear transform, and its grid."""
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
    return np.ascontiguousarray(sitk.GetArrayFromImage(field).T), grid


def _executed(method: Any, fixed: Prepared, moving: Prepared) -> bool:
    try:
        method.Execute(fixed.image, moving.image)
    except RuntimeError as error:
        if "MattesMutualInformation" not in str(error):
            raise
        return False
    return True


def matrix_of(linear: Any) -> Floats:
    matrix = np.eye(4)
    matrix[:3, :3] = np.reshape(linear.GetMatrix(), (3, 3))
    matrix[:3, 3] = linear.TransformPoint((0.0, 0.0, 0.0))
    return matrix


def itk_rigid(matrix: Floats, centre: Floats) -> Any:
    """A rigid matrix as a transform that turns about `centre`."""
    import SimpleITK as sitk

    rigid = sitk.Euler3DTransform(centre.tolist(), 0, 0, 0, ((matrix @ [*centre, 1])[:3] - centre).tolist())
    rigid.SetMatrix(matrix[:3, :3].ravel().tolist(), 1e-6)
    return rigid


def itk_affine(matrix: Floats, centre: Floats) -> Any:
    import SimpleITK as sitk

    shift = (matrix @ [*centre, 1])[:3] - centre
    return sitk.AffineTransform(matrix[:3, :3].ravel().tolist(), shift.tolist(), centre.tolist())
