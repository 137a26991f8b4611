"""What runs have in common: a benchmark, the meaning of a metric, and the cases that all of them scored."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from overread.core.score import NOT_MEASURED, Metric, Score
from overread.errors import InputError
from overread.reports.stored import StoredRun

OUTSIDE_LIMIT = "outside_limit"

Plays = dict[int, list[Score]]
"""A case's fully scored repeats in one run, each with a score per step."""


@dataclass(frozen=True)
class SharedCases:
    """`plays` has an entry per run, each with the same cases in sorted order."""

    plays: list[dict[str, Plays]]
    dropped: dict[str, int]


def require_comparable(runs: Sequence[StoredRun]) -> None:
    def listed(texts: Sequence[object]) -> str:
        return "; ".join(f"{run.folder.root} has {text}" for run, text in zip(runs, texts, strict=True))

    settings = [run.record.settings for run in runs]
    if len({its.benchmark_hash for its in settings}) > 1:
        names = [f"{run.results.benchmark} {run.results.benchmark_hash[:12]}" for run in runs]
        fix = "Run every agent on one version of the benchmark."
        raise InputError(f"the runs are of different benchmark versions: {listed(names)}", fix=fix)
    if len({str(its.options.get("mode")) for its in settings}) > 1:
        modes = listed([f"mode {its.options.get('mode')}" for its in settings])
        fix = "Compare runs of one mode, or show them side by side with `overread report`."
        raise InputError(f"the runs' numbers do not mean the same: {modes}", fix=fix)


def metric_of(run: StoredRun, key: str) -> Metric | None:
    """The metric, if the run set out to measure it."""
    estimate = run.results.metrics.get(key)
    if estimate is None or estimate.status in NOT_MEASURED.values():
        return None
    return next((metric for metric in run.plan.suite.metrics if metric.key == key), None)


def obstacle(runs: Sequence[StoredRun], key: str) -> str | None:
    """Why the runs cannot be compared on this metric."""
    metrics = [metric for run in runs if (metric := metric_of(run, key))]
    if len(metrics) < len(runs):
        return "not measured in every run"
    if len({(metric.label, metric.description, metric.unit) for metric in metrics}) > 1:
        return "the runs' settings define it differently"
    if metrics[0].per_episode and len({frozenset(run.plan.items) for run in runs}) > 1:
        return "it is one value for a whole cohort, and the cohorts differ"
    judged = metrics[0].judged or (metrics[0].per_episode and runs[0].plan.suite.judge_divides)
    if judged and len(judges := judges_of(runs)) > 1:
        return f"the judges or their settings differ ({', '.join(sorted(set(judges.values())))})"
    return None


def judges_of(runs: Sequence[StoredRun]) -> dict[str, str]:
    """The name of each distinct judge, by all that shapes its verdicts."""
    judges = [run.record.judge for run in runs]
    return {
        judge.model_dump_json(exclude={"base_url", "price"}) if judge else "": judge.name if judge else "none"
        for judge in judges
    }


def shared_cases(runs: Sequence[StoredRun], key: str | None, *, same_repeats: bool = False) -> SharedCases:
    """The cases that every run scored on this metric; without one, those that every run played and marked.

    With `same_repeats`, a case keeps only the repeats that every run has of it.
    """
    plays, reasons = zip(*(_plays(run, key) for run in runs), strict=True)
    kept = sorted(set.intersection(*map(set, plays)))
    if same_repeats:
        for case in kept:
            common = sorted(set.intersection(*(set(its[case]) for its in plays)))
            for its in plays:
                its[case] = {repeat: its[case][repeat] for repeat in common}
        kept = [case for case in kept if plays[0][case]]
    lost = set().union(*plays, *reasons).difference(kept)

    def reason(case: str) -> str:
        lacking = [why.get(case, OUTSIDE_LIMIT) for its, why in zip(plays, reasons, strict=True) if case not in its]
        return OUTSIDE_LIMIT if OUTSIDE_LIMIT in lacking else min(lacking, default="no_common_repeat")

    dropped = dict(sorted(Counter(map(reason, lost)).items()))
    return SharedCases([{case: its[case] for case in kept} for its in plays], dropped)


def _plays(run: StoredRun, key: str | None) -> tuple[dict[str, Plays], dict[str, str]]:
    """A repeat with an unscored step is left out whole, or the runs would be compared on different steps."""
    steps: dict[tuple[str, int], list[Score]] = defaultdict(list)
    spoilt = {}
    for row in run.rows:
        if key is None or key in row.score.values:
            steps[row.score.case, row.repeat].append(row.score)
            if reason := row.score.unscored.get(key) if key else row.fault and row.fault.reason:
                spoilt[row.score.case, row.repeat] = reason
    plays: dict[str, Plays] = defaultdict(dict)
    for case, repeat in sorted(steps.keys() - spoilt.keys()):
        plays[case][repeat] = steps[case, repeat]
    return dict(plays), {case: reason for (case, _), reason in sorted(spoilt.items())}
