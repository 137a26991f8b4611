"""How much an agent's accuracy depends on the image: its run under each setting, compared with its original run."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np

from overread.core.contract import RunScores
from overread.core.results import Analysis
from overread.metrics.fractions import paired_means

_Row = tuple[str | int | float | None, ...]


def by_setting(runs: Sequence[RunScores]) -> dict[str, Analysis]:
    """The table of visual dependence. Each altered run is paired with the same agent's most similar original run."""
    originals = [run for run in runs if _setting(run) == "original"]
    altered: dict[int, list[RunScores]] = defaultdict(list)
    for run in (run for run in runs if _setting(run) != "original"):
        same = [n for n, o in enumerate(originals) if (o.agent, o.benchmark_hash) == (run.agent, run.benchmark_hash)]
        if same:
            altered[min(same, key=lambda n: len(_other_differences(originals[n], run)))].append(run)
    several = len({run.benchmark_hash for run in runs}) > 1
    rows = tuple(
        (originals[n].agent + (f" on {originals[n].benchmark_hash[:8]}" if several else ""), *row)
        for n, others in sorted(altered.items())
        for row in _rows(originals[n], others)
    )
    table = Analysis(
        title="Visual dependence",
        description="Accuracy on the items that all of an agent's compared runs scored. The drop is the original's "
        "accuracy minus the setting's, paired by item, with a 95% interval that resamples patients. "
        "An agent that does not use the image has no drop.",
        columns=("agent", "task", "setting", "items", "original", "in that setting", "drop", "low", "high"),
        rows=rows,
    )
    return {"visual_dependence": table} if rows else {}


def _rows(original: RunScores, others: Sequence[RunScores]) -> Iterator[_Row]:
    base, *theirs = map(_accuracies, (original, *others))
    common = sorted(set(base).intersection(*theirs))
    tasks = defaultdict(list)
    for case in common:
        tasks[original.tasks.get(case, "")].append(case)
    parts = [("all tasks", common)] if len(tasks) > 1 else []
    for task, cases in (*parts, *sorted(tasks.items())):
        for run, accuracies in zip(others, theirs, strict=True):
            pairs = [(base[case], accuracies[case]) for case in cases]
            low, high = paired_means(pairs, [original.groups[case] for case in cases]) or (None, None)
            before, after = np.mean(pairs, axis=0).tolist()
            unlike = _other_differences(original, run)
            setting = _setting(run) + (f" (not like for like: {', '.join(unlike)})" if unlike else "")
            yield task, setting, len(cases), before, after, before - after, low, high


def _setting(run: RunScores) -> str:
    return str(run.options.get("setting", "original"))


def _accuracies(run: RunScores) -> dict[str, float]:
    """Each case's accuracy, averaged over its repeats."""
    plays = defaultdict(list)
    for score in run.scores:
        plays[score.case].append(score.passed)
    return {case: fmean(passed) for case, passed in plays.items()}


def _other_differences(original: RunScores, other: RunScores) -> list[str]:
    """What differs besides the setting, and so could explain a drop. The judge does not affect accuracy."""
    ours, theirs = ({**run.options, **run.conditions} for run in (original, other))
    names = (name for name in ours | theirs if name not in ("setting", "judge"))
    return [name.replace("_", " ") for name in names if ours.get(name) != theirs.get(name)]
