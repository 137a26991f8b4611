"""Masks in a space of their own: placing them through a transform, and noticing one that is wrong or missing."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from overread.datasets.importer import stem_of
from overread.datasets.study_masks import placed_mask, within_image
from overread.errors import InputError
from overread.imaging.geometry import Floats, Grid, lattice
from overread.imaging.masks import mask_file, read_mask
from overread.imaging.masks.label_map import stored_labels
from overread.imaging.masks.unplaced import same_voxels
from overread.imaging.misplacement import edge_contrast, misplaced_mask
from overread.imaging.transforms import DIRECTION, TRANSFORM_FILE, inverted, is_transform_file, moved_grid, moved_mask
from overread.imaging.volume import Mask, Volume
from overread.imaging.volumes import is_volume_file, split_number

IDENTITY = np.eye(4)

_INVERT = f"{DIRECTION} If yours goes the other way, save its GetInverse() with sitk.WriteTransform."
_ASTRAY = ("outside", "outside_mirrored", "partly_outside", "blank")
# By how much more a mask must stand out elsewhere for a warning, and for a refusal.
_DOUBTFUL_GAIN, _CERTAIN_GAIN = 0.25, 0.6
# Two scans fit better another way if they then correlate this well, with a gain that is large and leaves half the rest.
_LEAST_CORRELATION, _LEAST_GAIN = 0.8, 0.05
_STEPS = 24
_TURNED_DEGREES = 0.5


def same_transform(first: Floats, second: Floats) -> bool:
    return bool(np.allclose(first, second, rtol=0, atol=1e-3))


def between(transforms: Mapping[str, Floats], start: str, end: str) -> Floats:
    """The affine from one series into another, given the affine from the mask's space into each."""
    return np.asarray(transforms[end] @ inverted(transforms[start]))


def label_grid(path: Path) -> Grid | None:
    """The grid in a label map's own header. None for contours and other annotations that have none."""
    file = mask_file(path)
    return stored_labels(file).grid if is_volume_file(split_number(file)[0]) else None


def split_spaces(spaces: Mapping[str, int], transforms: Mapping[str, Floats]) -> dict[str, int]:
    """Give a new number to each series whose transform differs from that of an earlier one in its space."""
    split, seen = dict(spaces), list[str]()
    for name in (name for name in spaces if name in transforms):
        if rivals := [other for other in seen if spaces[other] == spaces[name]]:
            alike = (split[other] for other in rivals if same_transform(transforms[other], transforms[name]))
            split[name] = next(alike, max(split.values()) + 1)
        seen.append(name)
    return split


def transformed_mask(path: Path, volume: Volume, transform: Floats, roi: str | None, *, alone: bool) -> Mask:
    """A mask placed in a series. It is refused where the images show that the inverse was meant.

    `alone` means that no other series has a transform, so that `check_direction` has nothing to compare.
    """
    inverse = inverted(transform)
    try:
        mask = read_mask(path, volume, roi=roi, transform=transform)
    except InputError as error:
        try:
            read_mask(path, volume, roi=roi, transform=inverse)
        except InputError:
            raise error from None
        cause = f"{error.cause.rstrip('.')} through its transform, but would through the inverse"
        raise InputError(cause, file=path, fix=_INVERT) from error
    if mask.inside.any() and not same_transform(transform, IDENTITY):
        mask = replace(mask, warnings=(*mask.warnings, *_doubts_of_place(mask, volume, inverse, path, alone=alone)))
    return within_image(mask, volume.grid)


def _doubts_of_place(mask: Mask, volume: Volume, inverse: Floats, path: Path, *, alone: bool) -> Iterator[str]:
    turned, unmoved = moved_mask(mask, inverse @ inverse), moved_mask(mask, inverse)
    inverse_fits = misplaced_mask(turned, volume) not in _ASTRAY
    if misplaced_mask(mask, volume) in _ASTRAY:
        if inverse_fits:
            cause = "lies mostly outside the tissue through its transform, but in it through the inverse"
            raise InputError(cause, file=path, fix=_INVERT)
        yield f"Through its transform, it lies mostly outside the tissue. {DIRECTION}"
    given, by_inverse, without = (edge_contrast(each, volume) for each in (mask, turned, unmoved))
    if by_inverse - given > _CERTAIN_GAIN and not without > by_inverse:
        cause = "outlines nothing visible through its transform, but does through the inverse"
        raise InputError(cause, file=path, fix=_INVERT)
    if without - given > _DOUBTFUL_GAIN and not by_inverse > without:
        yield "It stands out from its surroundings better without its transform. Is it already in the series' space?"
    elif by_inverse - given > _DOUBTFUL_GAIN:
        yield f"It stands out from its surroundings better through the inverse of its transform. {_INVERT}"
    elif alone and inverse_fits and not given - by_inverse > _DOUBTFUL_GAIN:
        yield f"The image does not show whether its transform goes the right way, so check that. {DIRECTION}"


def check_direction(volumes: Mapping[str, Volume], transforms: Mapping[str, Floats]) -> None:
    """Refuse transforms under which two series fit each other far worse than if one or both were inverted."""
    for first, second in combinations(transforms, 2):
        if same_transform(transforms[first], transforms[second]):
            continue
        points = lattice(volumes[first].grid, _STEPS)
        fixed, fits = volumes[first].sample(points, linear=False), {}
        for names in ((), (first,), (second,), (first, second)):
            tried = {**transforms, **{name: inverted(transforms[name]) for name in names}}
            under = Volume(volumes[second].values, moved_grid(volumes[second].grid, between(tried, second, first)))
            fits[names] = _correlation(fixed, under.sample(points, linear=False))
        best = max(fits, key=lambda names: fits[names])
        if fits[best] >= _LEAST_CORRELATION and fits[best] - fits[()] > max(_LEAST_GAIN, 1 - fits[best]):
            cause = (
                f'"{first}" and "{second}" correlate at {fits[()]:.2f} through their transforms, but at '
                f"{fits[best]:.2f} with the inverse for {' and '.join(best)}"
            )
            raise InputError(cause, fix=_INVERT)


def _correlation(first: NDArray[np.float32], second: NDArray[np.float32]) -> float:
    """Of the values that both have. It is 0 where those are too few to tell, or all alike."""
    both = np.isfinite(first) & np.isfinite(second)
    if both.mean() < 0.1 or not (np.ptp(first[both]) and np.ptp(second[both])):
        return 0.0
    return float(np.corrcoef(first[both], second[both])[0, 1])


def untransformed_mask(
    path: Path,
    volumes: Mapping[str, Volume],
    files: Mapping[str, Path],
    names: Sequence[str],
    spaces: Mapping[str, int],
    roi: str | None,
    column: str,
) -> tuple[str, Mask]:
    """Place a mask on one of `names` by its header, unless there is evidence that it lies in a space of its own."""
    cure = f'Give the transform in a column "{column}_transform", or the word identity if it needs none. {DIRECTION}'
    try:
        name, mask = placed_mask(path, {name: volumes[name] for name in names}, spaces, roi, column)
    except InputError as error:
        with suppress(InputError):
            if found := _unused_transform(path, [volumes[name] for name in names], [files[name] for name in names]):
                error.fix += f" If it needs {found.name}, which lies beside it or its series: {cure}"
        raise
    grids = (volume.grid for other, volume in volumes.items() if spaces[other] == spaces[name])
    if not mask.inside.any() or any(_on_lattice(mask.grid, grid) for grid in grids) or label_grid(path) is None:
        return name, mask
    if found := _unused_transform(path, [volumes[name]], [files[name]]):
        cause = f'is not on the voxels of "{name}", and the transform {found.name} lies unused beside them'
        raise InputError(cause, file=path, fix=cure)
    if (degrees := _degrees_between(mask.grid, volumes[name].grid)) > _TURNED_DEGREES:
        doubt = f'Its axes are turned by {degrees:.1f} degrees against "{name}". Is it in another space? {cure}'
        mask = replace(mask, warnings=(*mask.warnings, doubt))
    return name, mask


def _unused_transform(path: Path, volumes: Sequence[Volume], files: Sequence[Path]) -> Path | None:
    """An ITK transform that is named after the mask or a series and lies beside it, if the mask has its own voxels."""
    grid = label_grid(path)
    if grid is None or any(same_voxels(grid, volume.grid) for volume in volumes):
        return None
    for file in (*files, path):
        stem = stem_of(file).casefold()
        with suppress(OSError):
            for other in sorted(file.parent.iterdir()):
                name = other.name.casefold()
                named = name.startswith(stem) and not name[len(stem) : len(stem) + 1].isalnum()
                if named and TRANSFORM_FILE.search(name) and is_transform_file(other):
                    return other
    return None


def _on_lattice(own: Grid, image: Grid) -> bool:
    """Whether a grid's voxels are the image's, as those of a cropped mask are."""
    indices = image.index_of(own.ras_of(np.eye(4, 3, -1)))
    return bool(np.abs(indices - np.rint(indices)).max() < 0.01)


def _degrees_between(first: Grid, second: Grid) -> float:
    """The largest angle between an axis of one grid and the nearest axis of the other."""
    one, other = (grid.affine_ras[:3, :3] / grid.spacing_mm for grid in (first, second))
    return float(np.degrees(np.arccos(min(1.0, np.abs(one.T @ other).max(axis=1).min()))))
