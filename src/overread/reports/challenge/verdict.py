"""What an agent's score relies on, as a pure function of its values for the same cases under each setting."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from math import nan
from statistics import fmean
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from overread.core.alterations import Setting
from overread.core.records import Record
from overread.metrics.fractions import CaseScores, Interval, difference_interval, index_of

Reliance = Literal["lesion", "elsewhere", "image", "nothing", "undecided"]
CasePlays = Mapping[str, Sequence[float | None]]
"""By case, the value of each repeat from 0 to 1. None stands for an unscored one."""

Selection = NDArray[np.bool_] | bool

MARGIN = 0.05  # A drop that is demonstrably smaller counts as none.
# Beyond the larger of these, more cases are said not to help.
_MOST_TIMES, _MOST_CASES = 20, 1000
# The columns of a setting's values: the mean of the scored repeats, and with the unscored ones as 0 and as 1.
_SCORED, _LEAST, _MOST = range(3)


class Drop(Record):
    """A score, and how far it lies below another on the same cases."""

    value: float | None = Field(default=None, description="The mean over the cases, with their repeats averaged.")
    against: float | None = Field(default=None, description="The score that it is held against, on those cases.")
    drop: float | None = Field(default=None, description="`against` minus `value`.")
    low: float | None = Field(default=None, description="The drop's 95% interval, with patients as the units.")
    high: float | None = None
    cases: int = Field(description="Those that were scored on both sides.")
    unscored: int = Field(default=0, description="Cases with an unscored play on either side.")


@dataclass(frozen=True)
class Outcomes:
    """Each array has a row for each case. A setting's row is NaN where it leaves the case out."""

    values: Mapping[Setting, NDArray[np.float64]]
    patients: NDArray[np.intp]
    regions: NDArray[np.bool_]  # Whether the place of the case's lesion is known.
    of_marks: bool = False  # Whether a value is the share of the case's lesions that were marked.

    @classmethod
    def of(
        cls, plays: Mapping[Setting, CasePlays], patients: Mapping[str, str], regions: Collection[str]
    ) -> "Outcomes":
        """The outcomes of the cases that `patients` lists, in its order."""
        values = {setting: np.array([_means(own.get(case, ())) for case in patients]) for setting, own in plays.items()}
        return cls(values, index_of(list(patients.values())), np.array([case in regions for case in patients]))

    def only(self, rows: NDArray[np.intp] | NDArray[np.bool_]) -> "Outcomes":
        values = {name: own[rows] for name, own in self.values.items()}
        return Outcomes(values, self.patients[rows], self.regions[rows], self.of_marks)

    def played(self, *settings: Setting) -> NDArray[np.bool_]:
        """Which cases belong to all of these settings."""
        if not self.values.keys() >= set(settings):
            return np.zeros(len(self.patients), bool)
        return np.asarray(~np.isnan([self.values[setting][:, _LEAST] for setting in settings]).any(axis=0))

    @property
    def complete(self) -> bool:
        return not any((own[:, _LEAST] < own[:, _MOST]).any() for own in self.values.values())

    @property
    def withheld(self) -> Setting:
        """The setting that shows whether the image matters. An agent may refuse without an image, and yet ignore it."""
        return "swapped" if "swapped" in self.values else "no-image"

    def drop(self, setting: Setting, against: Setting = "original", among: Selection = True) -> Drop:
        """The drop on the cases that were scored on both sides."""
        rows = self.played(setting, against) & among
        if not rows.any():
            return Drop(cases=0)
        before, after = self.values[against][rows], self.values[setting][rows]
        unscored = int(((before[:, _LEAST] < before[:, _MOST]) | (after[:, _LEAST] < after[:, _MOST])).sum())
        scored = ~np.isnan(before[:, _SCORED] + after[:, _SCORED])
        if not scored.any():
            return Drop(cases=0, unscored=unscored)
        first, second = before[scored, _SCORED], after[scored, _SCORED]
        interval = (0.0, 0.0) if setting == against else _interval(first, second, self.patients[rows][scored])
        figures = {"value": second.mean(), "against": first.mean(), "drop": (first - second).mean()}
        figures |= dict(zip(("low", "high"), interval or (), strict=False))
        rounded = {name: round(float(figure), 10) + 0.0 for name, figure in figures.items()}
        return Drop(**rounded, cases=len(first), unscored=unscored)

    def costs(self, setting: Setting, against: Setting = "original", among: Selection = True) -> bool:
        """Whether the drop is above zero by its interval, however the unscored plays would have gone."""
        return self._bounds((against, _LEAST), (setting, _MOST), among)[0] > 0

    def costs_little(self, setting: Setting, against: Setting = "original", among: Selection = True) -> bool:
        """Whether the drop is under the margin by its interval, however the unscored plays would have gone."""
        return self._bounds((against, _MOST), (setting, _LEAST), among)[1] < MARGIN

    def spares(self, setting: Setting) -> bool:
        """Whether the setting costs little, and a score is left. A recall under the margin has too little to lose."""
        return self.costs_little(setting) and not (self.of_marks and (self.drop(setting).value or 0) < MARGIN)

    def _bounds(self, before: tuple[Setting, int], after: tuple[Setting, int], among: Selection) -> Interval:
        rows = self.played(before[0], after[0]) & among
        if not rows.any():
            return -1.0, 1.0
        first, second = (self.values[setting][rows, column] for setting, column in (before, after))
        return _interval(first, second, self.patients[rows]) or (-1.0, 1.0)


def _means(plays: Sequence[float | None]) -> tuple[float, float, float]:
    if not plays:
        return nan, nan, nan
    scored = [value for value in plays if value is not None]
    least = sum(scored) / len(plays)
    return fmean(scored) if scored else nan, least, least + (len(plays) - len(scored)) / len(plays)


def _interval(first: NDArray[np.float64], second: NDArray[np.float64], patients: NDArray[np.intp]) -> Interval | None:
    """One patient gives no interval. An unseen patient may differ by the whole scale, however alike the seen are."""
    return difference_interval(CaseScores(first, patients), second, reach=1.0) if np.ptp(patients) else None


def _needs_lesion(outcomes: Outcomes) -> bool:
    """Covering the lesion costs something, and more than an equal cover elsewhere does."""
    return (
        outcomes.costs("lesion-hidden", "elsewhere-hidden", outcomes.regions)
        and outcomes.costs("lesion-hidden", among=outcomes.regions)
        and outcomes.costs(outcomes.withheld)
    )


def _needs_nothing(outcomes: Outcomes) -> bool:
    """The agent does as well without an image, or with another patient's."""
    return outcomes.spares("no-image") or outcomes.spares("swapped")


def _needs_something_else(outcomes: Outcomes) -> bool:
    """The image matters where there is a lesion, and still does when the lesion is covered, at next to no cost.

    An agent that takes every cover for a lesion loses nothing on the cases that have one. It loses on the others,
    so the cover must also cost little over all the cases that got one. Marks can hit by aiming at the covers, so
    this is never shown of them.
    """
    withheld, regions = outcomes.withheld, outcomes.regions
    return (
        not outcomes.of_marks
        and outcomes.costs_little("lesion-hidden", among=regions)
        and outcomes.costs_little("lesion-hidden")
        and outcomes.costs(withheld)
        and outcomes.costs(withheld, among=regions)
        and outcomes.costs(withheld, "lesion-hidden", regions)
    )


def _needs_image(outcomes: Outcomes) -> bool:
    """The image matters, and no pair of covers can say which part of it. Marks that survive a cover may aim at it."""
    covered = outcomes.played("lesion-hidden", "elsewhere-hidden") & outcomes.regions
    survive = outcomes.of_marks and outcomes.costs_little("lesion-hidden", among=outcomes.regions)
    return (survive or not covered.any()) and outcomes.costs(outcomes.withheld)


_RULES: tuple[tuple[Reliance, Callable[[Outcomes], bool]], ...] = (
    ("lesion", _needs_lesion),
    ("nothing", _needs_nothing),
    ("elsewhere", _needs_something_else),
    ("image", _needs_image),
)


def relies_on(outcomes: Outcomes) -> Reliance:
    """The verdict of the first rule that holds."""
    return next((verdict for verdict, holds in _RULES if holds(outcomes)), "undecided")


def more_cases(outcomes: Outcomes) -> int | None:
    """How many more cases would decide if new patients did as the seen ones did. None if very many would not."""
    seen = len(outcomes.patients)
    by_patient = np.argsort(outcomes.patients, kind="stable")

    def verdict_with(cases: int) -> Reliance:
        copy, row = np.divmod(np.arange(cases), seen)
        grown = outcomes.only(by_patient[row])
        return relies_on(replace(grown, patients=grown.patients + copy * (outcomes.patients.max() + 1)))

    # Whole copies keep the rates exactly. A part of one then only refines the count.
    copies = range(2, max(_MOST_TIMES, _MOST_CASES // seen) + 1)
    if verdict_with(copies[-1] * seen) == "undecided":
        return None
    times = copies[bisect_left(copies, True, key=lambda times: verdict_with(times * seen) != "undecided")]
    verdict, counts = verdict_with(times * seen), range((times - 1) * seen + 1, times * seen + 1)
    return counts[bisect_left(counts, True, key=lambda cases: verdict_with(cases) == verdict)] - seen
