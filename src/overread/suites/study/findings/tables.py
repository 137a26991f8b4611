"""A run's tables of findings: recall and size error by size, the FROC curve, and the kinds of miss.

Each score carries its counts, so the tables open no file. Their words are in the suite's `diagnosis.toml`.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise

import numpy as np

from overread.core.score import Key, Score, Tally
from overread.metrics.froc import RATES, recall_at, thinned
from overread.suites.study.findings.matching import Matching
from overread.suites.study.findings.metrics import curve_of
from overread.suites.study.findings.misses import Miss
from overread.suites.study.types import StudySettings

_Row = tuple[str | int | float | None, ...]

# On slides, 0.2 and 2 mm part isolated tumour cells, micrometastases and macrometastases.
_EDGES_MM = {"volumes": (5, 10, 20), "slides": (0.2, 2, 5, 10, 20)}
_NO_SCALE, _ALL = "no scale", "all"
_MOST_POINTS = 100
_OTHER_MARKS = {
    "false": "false mark",
    "repeat": "second mark in a lesion",
    "too_small": "mark in a lesion too small to count",
    "beyond_cap": "mark in a lesion, beyond the cap",
}


def _bins(settings: StudySettings) -> list[str]:
    edges = _EDGES_MM[settings.kind]
    between = (f"{low} to under {high} mm" for low, high in pairwise(edges))
    return [f"under {edges[0]} mm", *between, f"{edges[-1]} mm and over"]


def case_counts(
    matching: Matching, misses: Mapping[int, Miss], unread: int, settings: StudySettings, *, wrong_label: bool
) -> Tally:
    """What one case adds to the tables."""
    counts: defaultdict[Key, float] = defaultdict(float)
    found, bins = matching.found, _bins(settings)
    for n in matching.counted:
        true = matching.lesions[n].diameter_mm
        size = _NO_SCALE if true is None else bins[bisect_right(_EDGES_MM[settings.kind], true)]
        counts["lesions", size] += 1
        counts["marked", size] += n in found
        if n in found and true is not None and (said := found[n].diameter_mm) is not None:
            error = said - true
            counts["measured", size] += 1
            counts["error", size] += abs(error)
            counts["bias", size] += error
    for kind, _ in misses.values():
        counts["miss", kind] += 1
    for outcome, count in Counter(matching.outcomes).items():
        counts["finding", outcome] += count
    counts["finding", "unread"] = unread
    counts["case", "too many marks"], counts["case", "wrong label"] = matching.over_cap, wrong_label
    return [(key, float(count)) for key, count in sorted(counts.items()) if count]


class FindingsTables:
    """Adds up the scores of a run's finished episodes."""

    def __init__(self, settings: StudySettings) -> None:
        self.episodes = 0
        self._sizes = [*_bins(settings), _NO_SCALE]
        self._froc: defaultdict[Key, float] = defaultdict(float)
        self._totals: defaultdict[Key, float] = defaultdict(float)
        self._episodes_with: Counter[Key] = Counter()

    def add(self, score: Score) -> None:
        if not isinstance(marks := score.values.get("froc"), list):
            return
        self.episodes += 1
        for key, count in marks:
            self._froc[key] += count
        for key, count in score.counts:
            self._totals[key] += count
            self._totals[key[0], _ALL] += count
            self._episodes_with[key] += 1

    def rows(self) -> dict[str, list[_Row]]:
        """Each table's rows, by its key."""
        tables = {
            "recall_by_size": list(self._recall()),
            "size_error": list(self._size_errors()),
            "kinds_of_miss": list(self._misses()),
        }
        keys = sorted(self._froc)
        if keys and (curve := curve_of(keys)(np.array([self._froc[key] for key in keys]))):
            tables["froc_rates"] = list(zip(RATES, recall_at(curve).round(4).tolist(), strict=True))
            tables["froc_curve"] = list(map(tuple, np.column_stack(thinned(curve, _MOST_POINTS)).round(4).tolist()))
        return tables

    def _recall(self) -> Iterator[_Row]:
        for size in self._sizes:
            if lesions := int(self._totals["lesions", size]):
                marked = int(self._totals["marked", size])
                yield size, marked, lesions, round(marked / lesions, 4)

    def _size_errors(self) -> Iterator[_Row]:
        for size in (*self._sizes, _ALL):
            if measured := int(self._totals["measured", size]):
                means = (round(self._totals[name, size] / measured, 3) + 0.0 for name in ("error", "bias"))
                yield size, measured, int(self._totals["lesions", size]), *means

    def _misses(self) -> Iterator[_Row]:
        kinds = sorted((key for key in self._episodes_with if key[0] == "miss"), key=lambda k: (-self._totals[k], k))
        names: dict[Key, str] = {key: key[1].replace("_", " ") for key in kinds}
        names |= {("finding", outcome): name for outcome, name in _OTHER_MARKS.items()}
        names["finding", "unread"] = "could not be read"
        names |= {("case", name): name for name in ("too many marks", "wrong label")}
        for key, name in names.items():
            if episodes := self._episodes_with[key]:
                yield "lesion" if key[0] == "miss" else key[0], name, int(self._totals[key]), episodes
