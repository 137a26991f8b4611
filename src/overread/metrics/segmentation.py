"""Overlap and surface distances between two label arrays on one grid."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from overread.metrics.surfaces import PERCENTILE, directed_distances, surface_of

Box = tuple[slice, ...]

# `find_objects` allocates an entry for every number up to the largest label.
_MOST_BOXES = 2**16
# A header's 32-bit spacing must not decide whether a distance of exactly the tolerance is within it.
_ROUNDING = 1 + 1e-6


@dataclass(frozen=True)
class LabelScores:
    """How well one label was drawn. `hd95` is in millimetres. Fields can also be read as `scores["dice"]`."""

    dice: float
    hd95: float
    surface_dice: float
    predicted_voxels: int
    reference_voxels: int

    def __getitem__(self, name: str) -> float:
        value: float = vars(self)[name]
        return value


def segmentation_scores(
    prediction: ArrayLike,
    reference: ArrayLike,
    spacing_mm: Sequence[float] | float,
    *,
    labels: Iterable[int] | None = None,
    tolerance_mm: float = 1.0,
) -> dict[int, LabelScores]:
    """Score each of `labels`, by default every value but 0 in either array. `spacing_mm` follows the arrays' axes.

    A surface is the voxels with a face on the outside; an axis of length 1 has no faces. `hd95` is the larger of the
    two directed 95th percentiles, and `surface_dice` the share of both surfaces within `tolerance_mm` of the other.
    A label absent from both arrays scores Dice 1 and 0 mm. Absent from one, it scores Dice 0 and the array's
    diagonal, which no real distance reaches.
    """
    predicted, true = _whole(prediction, "prediction"), _whole(reference, "reference")
    if predicted.shape != true.shape or not true.size or not true.ndim:
        raise ValueError(f"expected two arrays of one shape, but got {predicted.shape} and {true.shape}")
    spacing = np.asarray(spacing_mm, dtype=np.float64)
    if spacing.shape not in ((), (true.ndim,)) or not (np.isfinite(spacing) & (spacing > 0)).all():
        raise ValueError(f"expected {true.ndim} positive spacings, but got {spacing_mm}")
    if not tolerance_mm >= 0:
        raise ValueError(f"expected a tolerance of 0 mm or more, but got {tolerance_mm}")
    spacing = np.broadcast_to(spacing, true.ndim)
    worst = diagonal_mm(true.shape, spacing)
    if axes := [axis for axis, size in enumerate(true.shape) if size > 1]:
        predicted, true, spacing = predicted.squeeze(), true.squeeze(), spacing[axes]
    ours, theirs = _boxes(predicted), _boxes(true)
    scores = {}
    for label in sorted(ours.keys() | theirs.keys()) if labels is None else map(int, labels):
        if label < 1:
            raise ValueError(f"expected labels from 1 up, but got {label}")
        found = [boxes[label] for boxes in (ours, theirs) if label in boxes]
        box = _around(found) if found else (slice(0, 0),)
        scores[label] = _compare(predicted[box] == label, true[box] == label, spacing, tolerance_mm, worst)
    return scores


def diagonal_mm(shape: Sequence[int], spacing_mm: ArrayLike) -> float:
    """The distance charged for a structure that is missing or invented."""
    return float(np.linalg.norm(np.multiply(shape, spacing_mm)))


def dice(prediction: NDArray[np.bool_], reference: NDArray[np.bool_]) -> float:
    """1 where both are empty."""
    total = np.count_nonzero(prediction) + np.count_nonzero(reference)
    return float(2 * np.count_nonzero(prediction & reference) / total) if total else 1.0


def _whole(values: ArrayLike, name: str) -> NDArray[Any]:
    array = np.asarray(values)
    if array.dtype.kind == "b":
        return array.view(np.uint8)
    if array.dtype.kind == "u" and array.itemsize < 8:
        return array
    if array.dtype.kind not in "iuf" or (array.size and not 0 <= array.min() <= float(array.max()) < 2**63):
        raise ValueError(f"expected the {name} to hold finite labels from 0 up")
    if array.dtype.kind != "f":
        return array
    whole = array.astype(np.min_scalar_type(int(array.max(initial=0))))
    if (whole != array).any():
        raise ValueError(f"expected the {name} to hold whole labels, but it holds fractions: threshold it first")
    return whole


def _boxes(array: NDArray[Any]) -> dict[int, Box]:
    from scipy.ndimage import find_objects

    if array.flags.f_contiguous and not array.flags.c_contiguous:
        # NIfTI's order, which is several times slower to walk as it stands.
        return {label: box[::-1] for label, box in _boxes(array.T).items()}
    shadow = array.max(axis=0, keepdims=True)
    if not (largest := int(shadow.max())):
        return {}
    if largest > _MOST_BOXES:
        return {int(label): _boxes((array == label).view(np.uint8))[1] for label in np.unique(array) if label}
    # A maximum is far quicker than `find_objects`, which is therefore spared the empty margins.
    crop = (slice(0, len(array)), *find_objects((shadow > 0).view(np.uint8))[0][1:])
    return {
        label: tuple(slice(by.start + part.start, by.start + part.stop) for by, part in zip(crop, box, strict=True))
        for label, box in enumerate(find_objects(array[crop], largest), start=1)
        if box
    }


def _around(boxes: Sequence[Box]) -> Box:
    spans = zip(*boxes, strict=True)
    return tuple(slice(min(part.start for part in span), max(part.stop for part in span)) for span in spans)


def _compare(
    predicted: NDArray[np.bool_], true: NDArray[np.bool_], spacing: NDArray[np.float64], tolerance: float, worst: float
) -> LabelScores:
    sizes = int(np.count_nonzero(predicted)), int(np.count_nonzero(true))
    if not all(sizes):
        return LabelScores(0.0, worst, 0.0, *sizes) if any(sizes) else LabelScores(1.0, 0.0, 1.0, *sizes)
    ours, theirs = surface_of(predicted), surface_of(true)
    limit = tolerance * _ROUNDING
    directed = directed_distances(ours, theirs, spacing, limit), directed_distances(theirs, ours, spacing, limit)
    hd95 = max(float(np.percentile(distances, PERCENTILE)) for distances in directed)
    near = float(np.mean(np.concatenate(directed) <= limit))
    return LabelScores(dice(predicted, true), hd95, near, *sizes)
