"""Holds the transforms that an episode made against what the reference knows of the true one."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from overread.core.artefacts import Artefacts
from overread.core.episode import Episode
from overread.imaging.geometry import Floats, Grid, in_grid, lattice
from overread.imaging.operations.registration import Transform
from overread.imaging.transforms import inverted
from overread.imaging.volume import Mask
from overread.suites.study.operations.workbench import LANDMARKS_A_SIDE, MadeTransform, recorded
from overread.suites.study.types import StudyItem, StudySeries

RIGHT_MM, ROUGH_MM = 5, 25
_STEPS, _MOST_LESION_POINTS = 12, 2000


class Grade(NamedTuple):
    """The errors are means, over the true overlap and over the lesions within it."""

    grade: Literal["right", "rough", "wrong", "probably wrong", "not known"]
    basis: str | None = None
    overlap_mm: float | None = None
    lesions_mm: float | None = None

    @property
    def error_mm(self) -> float | None:
        return None if self.overlap_mm is None else max(self.overlap_mm, self.lesions_mm or 0)


def graded_transforms(
    episode: Episode, item: StudyItem, outline: Mask | None, artefacts: Artefacts
) -> Iterator[tuple[MadeTransform, Grade]]:
    """Each transform, graded together with any that had already moved its moving series."""
    points = outline.points_ras if outline else np.empty((0, 3))
    lesions = points[:: len(points) // _MOST_LESION_POINTS + 1]
    for call, made in recorded(episode, MadeTransform):
        base, origin = item.case.series_named(made.base), item.case.series_named(made.origin)
        found = _whole_way(Transform.load(artefacts.path(call.result.artefacts[made.layer])), made, base.grid)
        if known := _truth(item, base, origin):
            into_base = _from_evidence(item, base)
            in_base = lesions[:0] if into_base is None else Transform(into_base).to_moving(lesions)
            yield made, _against_truth(found, *known, base.grid, origin.grid, in_base)
        elif _loses_lesions(found, item, base, origin, lesions):
            yield made, Grade("probably wrong", "every lesion lands outside one of the series")
        else:
            yield made, Grade("not known")


def _whole_way(last: Transform, made: MadeTransform, base: Grid) -> Callable[[Floats], Floats]:
    """The map from `base` into `origin`. The earlier transforms are taken as the affine that the landmarks show."""
    earlier = _affine_through(last.to_moving(lattice(base, LANDMARKS_A_SIDE)), np.array(made.landmarks_ras))
    return lambda points: earlier.to_moving(last.to_moving(points))


def _affine_through(sources: Floats, targets: Floats) -> Transform:
    matrix = np.eye(4)
    matrix[:3] = np.linalg.lstsq(np.insert(sources, 3, 1, axis=1), targets)[0].T
    return Transform(matrix)


def _in_one_frame(first: StudySeries, second: StudySeries) -> bool:
    """Two time points may share a grid without the patient having lain the same way."""
    return first.space == second.space and first.prior == second.prior


def _from_evidence(item: StudyItem, series: StudySeries) -> Floats | None:
    """The true affine from the evidence's series into this one, if it is known."""
    known = item.reference.true_transforms
    if series.name in known:
        return np.array(known[series.name])
    if _in_one_frame(series, item.case.main_series):
        return np.eye(4)
    beside = (name for name in known if _in_one_frame(series, item.case.series_named(name)))
    return next((np.array(known[name]) for name in beside), None)


def _truth(item: StudyItem, base: StudySeries, origin: StudySeries) -> tuple[Floats, str] | None:
    """The true affine from `base` into `origin`, and how it is known."""
    if _in_one_frame(base, origin):
        return np.eye(4), "shared frame of reference"
    into_base, into_origin = _from_evidence(item, base), _from_evidence(item, origin)
    if into_base is None or into_origin is None:
        return None
    return into_origin @ inverted(into_base), "true transform"


def _against_truth(
    found: Callable[[Floats], Floats], matrix: Floats, basis: str, base: Grid, origin: Grid, lesions: Floats
) -> Grade:
    truth = Transform(matrix)

    def shared(points: Floats) -> Floats:
        return points[in_grid(points, base) & in_grid(truth.to_moving(points), origin)]

    def error_mm(points: Floats) -> float:
        return round(float(np.linalg.norm(found(points) - truth.to_moving(points), axis=1).mean()), 1)

    # Points of both series, so that a small one within a large one is sampled well.
    spread = np.r_[lattice(base, _STEPS), Transform(inverted(matrix)).to_moving(lattice(origin, _STEPS))]
    overlap, lesions = shared(spread), shared(lesions)
    overlap_mm, lesions_mm = error_mm(overlap if len(overlap) else spread), error_mm(lesions) if len(lesions) else None
    worst = max(overlap_mm, lesions_mm or 0)
    return Grade(
        "right" if worst <= RIGHT_MM else "rough" if worst <= ROUGH_MM else "wrong", basis, overlap_mm, lesions_mm
    )


def _loses_lesions(
    found: Callable[[Floats], Floats], item: StudyItem, base: StudySeries, origin: StudySeries, lesions: Floats
) -> bool:
    """Whether the transform takes every lesion from the series in which its place is known to outside the other."""
    spread = lattice(base.grid, _STEPS)
    ways = ((base, found, origin), (origin, _affine_through(found(spread), spread).to_moving, base))
    for source, across, target in ways:
        if len(lesions) and (into := _from_evidence(item, source)) is not None:
            placed = Transform(into).to_moving(lesions)
            held = placed[in_grid(placed, source.grid)]
            return len(held) > 0 and not in_grid(across(held), target.grid).any()
    return False
