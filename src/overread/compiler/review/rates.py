"""From verdicts to pass rates."""

from collections import defaultdict
from collections.abc import Sequence

from pydantic import Field

from overread.compiler.review.sample import CRITERIA, Sample
from overread.compiler.review.verdicts import Verdict
from overread.core.benchmark import Manifest
from overread.core.records import Record, Stored

ALL_FOUR = "all_four"


class Rate(Record):
    """The share of reviewed items that passed, with Wilson's 95% interval."""

    value: float | None
    low: float | None
    high: float | None
    passed: int
    reviewed: int
    unreviewed: int
    unreviewed_as_failed: float = Field(description="The share of the whole sample that passed.")


class FailedItem(Record):
    id: str
    source_id: str
    task: str
    question: str
    criteria: tuple[str, ...]
    comment: str


class Reviewed(Stored):
    """The outcome of a review. Rates are by criterion, and for `all_four` together."""

    benchmark: str
    benchmark_hash: str
    items: int
    sample: int
    seed: int
    rates: dict[str, Rate]
    tasks: dict[str, dict[str, Rate]]
    failed: tuple[FailedItem, ...]


def pass_rates(manifest: Manifest, sample: Sample, verdicts: Sequence[Verdict]) -> Reviewed:
    by_task = defaultdict(list)
    for verdict in verdicts:
        by_task[verdict.item.reference.task].append(verdict)
    return Reviewed(
        benchmark=manifest.name,
        benchmark_hash=manifest.digest,
        items=manifest.cases,
        sample=len(verdicts),
        seed=sample.seed,
        rates=_rates(verdicts),
        tasks={task: _rates(by_task[task]) for task in sorted(by_task)},
        failed=tuple(_failure(verdict) for verdict in verdicts if _all_four(verdict) is False),
    )


def _all_four(verdict: Verdict) -> bool | None:
    """One fail decides; a pass takes all four."""
    if not all(verdict.passed.values()):
        return False
    return True if len(verdict.passed) == len(CRITERIA) else None


def _rates(verdicts: Sequence[Verdict]) -> dict[str, Rate]:
    rates = {key: _rate([verdict.passed.get(key) for verdict in verdicts]) for key in CRITERIA}
    return rates | {ALL_FOUR: _rate([_all_four(verdict) for verdict in verdicts])}


def _rate(outcomes: Sequence[bool | None]) -> Rate:
    from scipy.stats import binomtest

    passed, unreviewed = outcomes.count(True), outcomes.count(None)
    reviewed = len(outcomes) - unreviewed
    low, high = binomtest(passed, reviewed).proportion_ci(method="wilson") if reviewed else (None, None)
    return Rate(
        value=passed / reviewed if reviewed else None,
        low=low,
        high=high,
        passed=passed,
        reviewed=reviewed,
        unreviewed=unreviewed,
        unreviewed_as_failed=passed / len(outcomes),
    )


def _failure(verdict: Verdict) -> FailedItem:
    case, reference = verdict.item.case, verdict.item.reference
    return FailedItem(
        id=case.id,
        source_id=reference.source_id,
        task=reference.task,
        question=case.question,
        criteria=tuple(key for key, passed in verdict.passed.items() if not passed),
        comment=verdict.comment,
    )
