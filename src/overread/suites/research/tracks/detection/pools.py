"""Tallies of hits and false detections, and the metrics that pool them over cases.

A key is (repeat, class, what is counted, score). Each repeat has its own curves, and their values are averaged.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from overread.core.score import Key, Tally, Totals
from overread.metrics.detection import Counts, Detection, Outcome, average_precision, froc_score


def tallies(
    repeat: int, found: Sequence[Detection], outcomes: Sequence[Outcome], wanted: Mapping[str, int]
) -> tuple[dict[str, Tally], Tally]:
    """One image's tally for each class of `wanted`, which counts the targets, and for all boxes together."""
    run = str(repeat)
    by_class: dict[str, Tally] = {name: [((run, name, "targets", ""), float(count))] for name, count in wanted.items()}
    together: Tally = [((run, "", "images", ""), 1.0), ((run, "", "targets", ""), float(sum(wanted.values())))]
    for kind in ("false", "hit"):
        boxes = [(repr(box.score), box.label) for box, outcome in zip(found, outcomes, strict=True) if outcome == kind]
        boxes.sort(key=itemgetter(0))
        for score, label in boxes:
            _count(together, (run, "", kind, score))
            if label in by_class:
                _count(by_class[label], (run, label, kind, score))
    return by_class, together


def _count(tally: Tally, key: Key) -> None:
    """Equal keys must come one after the other."""
    tally.append((key, tally.pop()[1] + 1.0 if tally[-1][0] == key else 1.0))


class _Curve:
    """Where one curve's counts lie among the totals. The sorting is done once, not in every resample."""

    def __init__(self, keys: Sequence[Key], columns: Mapping[str, Sequence[int]]) -> None:
        self.column = {kind: found[0] for kind, found in columns.items()}
        (self._hits, hits), (self._false, false) = (_ranked(keys, columns.get(kind, ())) for kind in ("hit", "false"))
        # Only a score with a hit can be a best point of the curve.
        self._false_so_far = np.searchsorted(false, hits, side="right")

    def counts(self, totals: Totals) -> tuple[Counts, Counts, float]:
        false = np.append(0.0, totals[self._false].cumsum())[self._false_so_far]
        return totals[self._hits].cumsum(), false, totals[self.column["targets"]]


def _ranked(keys: Sequence[Key], columns: Sequence[int]) -> tuple[NDArray[np.intp], Counts]:
    """The columns by falling score, and their negated scores."""
    negated = -np.array([float(keys[n][3]) for n in columns])
    order = negated.argsort(kind="stable")
    return np.array(columns, dtype=np.intp)[order], negated[order]


def _curves(keys: Sequence[Key]) -> list[list[_Curve]]:
    columns: dict[str, dict[str, dict[str, list[int]]]] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for position, (repeat, label, kind, _) in enumerate(keys):
        columns[repeat][label][kind].append(position)
    return [[_Curve(keys, found) for found in repeat.values()] for repeat in columns.values()]


def _mean(values: Iterable[float]) -> float:
    defined = [value for value in values if not math.isnan(value)]
    return sum(defined) / len(defined) if defined else math.nan


def mean_ap(keys: Sequence[Key]) -> Callable[[Totals], float]:
    """AP averaged over the classes that have references, then over repeats."""
    repeats = _curves(keys)
    return lambda totals: _mean(_mean(average_precision(*c.counts(totals)) for c in curves) for curves in repeats)


def froc(keys: Sequence[Key]) -> Callable[[Totals], float]:
    curves = [only for [only] in _curves(keys)]
    return lambda totals: _mean(froc_score(*c.counts(totals), totals[c.column["images"]]) for c in curves)
