"""Where to mark without looking: fixed places, ranked by the lesions that they hit in other patients.

A case's own masks never choose its places. Fifty marks that were fitted on them would simply remember the lesions of a
small benchmark, and no agent could earn that floor without the image.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from overread.imaging.geometry import Floats
from overread.metrics.fractions import index_of
from overread.suites.study.image_kind import ImageKind, Point, StudyTarget
from overread.suites.study.types import StoredLesion, StudyItem

_FOLDS, _CANDIDATES = 10, 400
# What a place hits where that is no lesion that counts.
_FALSE, _IGNORED = -1, -2
# A place was taken from its own patient's lesion, so hitting that one only breaks ties.
_OWN_HIT = 0.01
# The places that come from no lesion are spread over this middle share of each side.
_SPREAD = 0.6


@dataclass(frozen=True)
class Ranking:
    """One case's marks, the likeliest first, and the number of the lesion that each hits, if it is known to."""

    points: Sequence[Point]
    hits: Sequence[int]

    def found(self) -> set[int]:
        return {hit for hit in self.hits if hit >= 0}

    @property
    def worth(self) -> float:
        """The lesions that are hit, each weighed by the reciprocal of its first mark's rank."""
        return sum(1 / (self.hits.index(hit) + 1) for hit in sorted(self.found()))

    def complete_with(self, lesions: Sequence[StoredLesion]) -> range:
        """The numbers of leading marks that hit every lesion that counts, with no false mark among them."""
        sound = [*self.hits, _FALSE].index(_FALSE)
        wanted = [n for n, lesion in enumerate(lesions) if lesion.counts]
        if not set(wanted) <= set(self.hits[:sound]):
            return range(0)
        return range(max((self.hits.index(n) + 1 for n in wanted), default=0), sound + 1)


class RankedPlaces:
    """Candidate places, tried on a sample of masks. They are fractions of the extent or, if `fixed`, coordinates."""

    def __init__(
        self,
        items: Sequence[StudyItem],
        sample: Iterable[tuple[StudyItem, StudyTarget]],
        image_kind: ImageKind,
        most: int,
        *,
        fixed: bool = False,
    ) -> None:
        self._image_kind, self._most, self._fixed = image_kind, most, fixed
        groups = [item.reference.group for item in items]
        self._patient = dict(zip(groups, index_of(groups).tolist(), strict=False))
        self._places, self._sources = self._candidates(items)
        self._hits = {item.case.id: self._lesions_hit(item, target) for item, target in sample}
        self._sample = [item for item in items if item.case.id in self._hits]
        self._order: Callable[[int, frozenset[tuple[str, str]]], list[int]] = cache(self._best_rows)

    def for_case(self, item: StudyItem, answers: Mapping[str, str] | None = None) -> Ranking:
        """The places that do best in other patients. With `answers`, only their cases with those answers count."""
        rows = self._order(self._patient[item.reference.group] % _FOLDS, frozenset((answers or {}).items()))
        hits = self._hits[item.case.id][rows].tolist() if item.case.id in self._hits else [_FALSE] * len(rows)
        return Ranking([tuple(point) for point in self._points(item, self._places[rows]).tolist()], hits)

    def _candidates(self, items: Sequence[StudyItem]) -> tuple[Floats, NDArray[np.intp]]:
        """The places, and the patient that each came from.

        They are the lesions' own points, largest first, then their mirror images, and then an even spread.
        """
        lesions = [(n, item, each) for item in items for n, each in enumerate(item.reference.lesions) if each.counts]
        lesions = sorted(lesions, key=lambda entry: entry[0])[: max(_CANDIDATES, 2 * self._most)]
        lesions.sort(key=lambda entry: -(entry[2].diameter_mm or 0))
        own = [(item, np.array(lesion.point)) for _, item, lesion in lesions]
        mirrored = [(item, np.array([self._extent(item)[:, 0].sum() - at[0], *at[1:]])) for item, at in own]
        low, high = self._extent(items[0])
        spread = [self._place(items[0], low + at * (high - low)) for at in _spread(self._most, len(low))]
        places = [*(self._place(item, point) for item, point in (*own, *mirrored)), *spread]
        sources = [self._patient[item.reference.group] for item, _ in own]
        return np.array(places), np.array([*sources, *sources, *[-1] * len(spread)])

    def _lesions_hit(self, item: StudyItem, target: StudyTarget) -> NDArray[np.intp]:
        points, hits = self._points(item, self._places), np.full(len(self._places), _FALSE)
        if (inside := np.flatnonzero(target.contains(points))).size:
            for n, (lesion, part) in enumerate(zip(item.reference.lesions, target.parts(), strict=False)):
                hits[inside[part.contains(points[inside])]] = n if lesion.counts else _IGNORED
        return hits

    def _best_rows(self, fold: int, answers: frozenset[tuple[str, str]]) -> list[int]:
        """Take, time after time, the place that hits most of the other folds' lesions that none has hit yet."""
        free = (self._sources < 0) | (self._sources % _FOLDS != fold)
        rows, lesions, worth, earlier = list[int](), list[int](), list[float](), 0
        for item in self._sample:
            patient, hits = self._patient[item.reference.group], self._hits[item.case.id]
            if patient % _FOLDS != fold and answers <= item.reference.answers.items():
                hitting = np.flatnonzero(free & (hits >= 0))
                rows += hitting.tolist()
                lesions += (hits[hitting] + earlier).tolist()
                worth += np.where(self._sources[hitting] == patient, _OWN_HIT, 1).tolist()
                earlier += len(item.reference.lesions)
        row_of, lesion_of, gain = np.array(rows, np.intp), np.array(lesions, np.intp), np.array(worth)
        chosen: list[int] = []
        while len(chosen) < self._most:
            chosen.append(best := int(np.where(free, np.bincount(row_of, gain, len(free)), -1).argmax()))
            free[best] = False
            gain[np.isin(lesion_of, lesion_of[row_of == best])] = 0
        return chosen

    def _extent(self, item: StudyItem) -> Floats:
        return np.array(self._image_kind.extent(item.case.main_series), dtype=np.float64)

    def _place(self, item: StudyItem, point: Floats) -> Floats:
        low, high = self._extent(item)
        return point if self._fixed else (point - low) / (high - low)

    def _points(self, item: StudyItem, places: Floats) -> Floats:
        low, high = self._extent(item)
        return np.round(places if self._fixed else low + places * (high - low), 4)


def _spread(count: int, axes: int) -> Floats:
    """The centre, and then places that fill the middle evenly however many are taken. The steps are irrational."""
    steps = np.sqrt([2, 3, 5][:axes])
    return np.asarray(0.5 + _SPREAD * ((0.5 + np.outer(np.arange(count), steps)) % 1 - 0.5))
