"""How results are put into words and figures, alike on the page and in the terminal."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from overread.core.episode import Usage
from overread.core.results import Estimate, Results
from overread.core.score import Metric

_MEANINGS = {
    "better than the floor": "That is better than answering blind, which earns {floor}.",
    "worse than the floor": "That is worse than answering blind, which earns {floor}.",
    "not distinct from the floor": "These cases cannot tell that apart from answering blind, which earns {floor}.",
    "": "Answering blind earns {floor}.",
}


def figure(value: float | None, unit: str | None = None) -> str:
    if value is None:
        return "–"
    return f"{value:.2f} {unit}" if unit else f"{value:.3f}"


def cell(value: str | float | None) -> str:
    return str(value) if isinstance(value, str | int) else figure(value)


def value_text(estimate: Estimate) -> str:
    return estimate.status if estimate.status.startswith("not") else figure(estimate.value, estimate.unit)


def interval_text(estimate: Estimate) -> str:
    if estimate.low is None:
        return ""
    # A metric with a unit has no known range. If its cases all score alike, their interval has no width.
    return "no spread" if estimate.low == estimate.high else f"{figure(estimate.low)} to {figure(estimate.high)}"


def incomplete_text(estimate: Estimate) -> str:
    if estimate.status != "incomplete":
        return ""
    return (
        f"incomplete: {figure(estimate.unscored_as_zero, estimate.unit)} with its {estimate.unscored} unscored as zero"
    )


def usage_text(usage: Usage) -> str:
    cost = "" if usage.cost is None else f", cost {usage.cost:,.4f}"
    return f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out{cost}"


def agent_name(results: Results) -> str:
    """The agent's name. A Python agent is shortened to its module and function."""
    return re.sub(r"^(?:[A-Za-z_]\w*\.)+(?=[A-Za-z_]\w*:[A-Za-z_]\w*$)", "", results.agent)


def setting_text(name: str, value: object) -> str:
    if isinstance(value, bool):
        value = "yes" if value else "no"
    return f"{name.replace('_', ' ')} {' and '.join(map(str, value)) if isinstance(value, list) else value}"


def settings_apart(own: Mapping[str, object], twins: Sequence[Mapping[str, object]]) -> list[str]:
    """Describe the settings in `own` that differ in any of `twins`, which are the runs of the same agent."""
    differing = (name for name, value in own.items() if any(twin.get(name) != value for twin in twins))
    return [setting_text(name, own[name]) for name in differing if own[name] is not None]


def labels(results: Results) -> list[str]:
    """The warnings that must appear wherever these results are shown."""
    flags = {"synthetic data": results.synthetic, "control agent": results.control, "incomplete": not results.complete}
    return [label for label, applies in flags.items() if applies]


def tallies(results: Results) -> dict[str, str]:
    """The counts that are shown beside a run's metrics, by heading. Empty ones are left out."""

    def counts(values: dict[str, int]) -> str:
        return ", ".join(f"{name.replace('_', ' ')} {count:,}" for name, count in values.items() if count)

    episodes, submission = results.episodes, results.submission
    lines = {
        "Episodes": f"{episodes.finished:,} of {episodes.planned:,} finished",
        "Served as": ", ".join(results.delivery.served) if results.delivery else "",
        "Failures": counts(results.failures),
        "Reading rules": counts(results.rules),
        "Truncated replies": f"{results.truncated:,}" if results.truncated else "",
        "Unscored": counts(results.unscored),
        "Submission's ids": counts({name: len(ids) for name, ids in submission}) if submission else "",
        "Usage": usage_text(results.usage) if results.usage.tokens else "",
        "Judge": f"{results.judge} ({usage_text(results.judge_usage)})" if results.judge else "",
    }
    return {heading: text for heading, text in lines.items() if text}


@dataclass(frozen=True)
class MetricLine:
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
    def against_floor(self) -> str:
        """Where the interval lies against the floor, in words."""
        # The floor covers every case, so a score over only some of them is not held against it.
        if self.estimate.status != "complete":
            return ""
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
            sentences.append(_MEANINGS[self.against_floor].format(floor=figure(self.floor, estimate.unit)))
        return " ".join(sentences)
