"""Labels that can be told from the list of series, without looking at a pixel."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from overread.core.flaws import Flaw
from overread.suites.study.types import StudyCase, StudyItem

_SHUFFLES = 1999
_SUSPECT, _CERTAIN = 0.01, 0.001
_MOST_VALUES = 8
_LISTED = ("the names of the series", "the number of series")


def tells(labelled: Sequence[tuple[StudyItem, str]]) -> Iterator[Flaw]:
    """A fact tells if it gets half-way from chance to every label, and shuffled labels rarely do as well."""
    # One case per patient and label, since a patient's cases share both their scanner and their label.
    once = {(item.reference.group, label): item for item, label in labelled if label}
    classes, labels = np.unique([label for _, label in once], return_inverse=True)
    if len(classes) < 2:
        return
    facts = [_facts(item.case) for item in once.values()]
    for name in facts[0]:
        bins = _binned([each[name] for each in facts], len(classes))
        if not bins.any():
            continue
        random = np.random.default_rng(0)
        table = _table(bins, labels)
        reached = _accuracy(table)
        if reached < (1 + 1 / len(classes)) / 2:
            continue
        shuffled = np.array([_accuracy(_table(bins, random.permutation(labels))) for _ in range(_SHUFFLES)])
        p = (1 + (shuffled >= reached - 1e-9).sum()) / (1 + _SHUFFLES)
        if p <= _SUSPECT and reached >= (1 + shuffled.mean()) / 2:
            certain = name in _LISTED and p <= _CERTAIN and reached > 1 - 1e-9
            check, told = "series_give_label" if certain else "series_hint_label", table.argmax(axis=1)[bins] == labels
            for item, right in zip(once.values(), told, strict=True):
                if right:
                    yield Flaw(check, item.reference.source_id, f"{name} ({reached:.0%})")


def _facts(case: StudyCase) -> dict[str, Hashable]:
    anchor = case.anchor
    facts: dict[str, Hashable] = {
        _LISTED[0]: tuple(series.name for series in case.series),
        _LISTED[1]: len(case.series),
        "the modality": (anchor.modality, anchor.units),
    }
    if anchor.geometry is None:
        return facts | {"the width": anchor.bounds[2], "the height": anchor.bounds[3]}
    (columns, rows, slices), spacing = anchor.grid.shape, anchor.grid.spacing_mm
    return facts | {
        "the matrix size": columns * rows,
        "the number of slices": slices,
        "the pixel size": round(spacing[0], 2),
        "the slice spacing": round(spacing[2], 2),
        "the position of the scan": round(float(anchor.grid.bounds_ras[:, 2].mean())),
    }


def _binned(values: Sequence[Any], classes: int) -> NDArray[np.intp]:
    """Each value's category. Numbers that take many values go into bins of equal count."""
    codes = {value: code for code, value in enumerate(dict.fromkeys(values))}
    if isinstance(values[0], tuple) or len(codes) <= min(_MOST_VALUES, len(values) / 3):
        return np.array([codes[value] for value in values])
    count = classes * int(np.clip(len(values) // (5 * classes), 1, 4))
    return np.searchsorted(np.quantile(values, np.arange(1, count) / count), values)


def _table(bins: NDArray[np.intp], labels: NDArray[np.intp]) -> NDArray[np.float64]:
    """The share of each class [columns] that falls in each bin [rows]."""
    classes = labels.max() + 1
    counts = np.bincount(bins * classes + labels, minlength=(bins.max() + 1) * classes).reshape(-1, classes)
    return np.asarray(counts / counts.sum(axis=0), dtype=np.float64)


def _accuracy(table: NDArray[np.float64]) -> float:
    """Balanced, of giving each bin its best class."""
    return float(table.max(axis=1).sum() / table.shape[1])
