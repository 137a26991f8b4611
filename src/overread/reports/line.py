"""A metric's row on the page, and its finding in plain words."""

from dataclasses import dataclass

from overread.core.results import Estimate
from overread.core.score import Metric
from overread.reports.wording import figure, incomplete_text, interval_text

_MEANINGS = {
    "better than the floor": "That is better than answering blind, which earns {floor}.",
    "worse than the floor": "That is worse than answering blind, which earns {floor}.",
    "not distinct from the floor": "These cases cannot tell that apart from answering blind, which earns {floor}.",
    "": "Answering blind earns {floor}.",
}


@dataclass(frozen=True)
class Line:
    """A metric's row: its estimate between its floor and ceiling."""

    metric: Metric
    estimate: Estimate
    floor: float | None
    ceiling: float | None

    def at(self, value: float) -> float:
        """Where `value` lies on the row's bar, in per cent. A fraction's bar covers at least 0 to 1."""
        shown = (self.estimate.value, self.estimate.low, self.estimate.high, self.floor, self.ceiling)
        known = [0.0, 0.0 if self.metric.unit else 1.0, *(number for number in shown if number is not None)]
        return round(100 * (value - min(known)) / (max(known) - min(known) or 1), 2)

    @property
    def standing(self) -> str:
        """Where the interval lies against the floor, in words."""
        low, high = self.estimate.low, self.estimate.high
        # An interval without width only says that the cases all scored alike, which is no evidence.
        if self.floor is None or low is None or high is None or low == high:
            return ""
        if low <= self.floor <= high:
            return "not distinct from the floor"
        return "better than the floor" if (low > self.floor) == self.metric.higher_is_better else "worse than the floor"

    @property
    def finding(self) -> str:
        estimate, interval = self.estimate, interval_text(self.estimate)
        spread = f" (95% interval {interval})" if estimate.low != estimate.high else ""
        score = f"{self.metric.label}: {figure(estimate.value, estimate.unit)}{spread}"
        sentences = [score + ("." if self.metric.higher_is_better else ", where lower is better.")]
        if estimate.status == "incomplete":
            sentences.append(f"This is {incomplete_text(estimate)}.")
        if self.floor is not None:
            # The floor covers every case, so a score over only some of them is not held against it.
            standing = self.standing if estimate.status == "complete" else ""
            sentences.append(_MEANINGS[standing].format(floor=figure(self.floor, estimate.unit)))
        return " ".join(sentences)
