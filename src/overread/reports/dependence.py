"""Tables over a set of runs: how much each agent's score depends on the image, and which items need none."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from math import prod
from statistics import fmean

import numpy as np

from overread.core.contract import RunScores
from overread.core.results import Analysis
from overread.core.score import Metric
from overread.metrics.fractions import paired_means
from overread.runner.aggregation import grouped, own_value

_Row = tuple[str | int | float | None, ...]


def dependence_tables(
    runs: Sequence[RunScores], metric: Metric, source_ids: Mapping[str, str], *, of_marks: bool = False
) -> list[Analysis]:
    """The tables that these runs of one suite have rows for.

    `metric` says whether a case's answer was right or, if it is `of_marks`, what share of its lesions were marked.
    """
    share = "mean share of a case's lesions that were marked," if of_marks else "share of right answers"
    hashes = dict.fromkeys(run.benchmark_hash for run in runs)
    tables = [_by_setting(runs, metric, share)]
    for digest in hashes:
        own = [run for run in runs if run.benchmark_hash == digest]
        tables += _without_image(own, metric, source_ids, f" on {digest[:8]}" * (len(hashes) > 1))
    return [table for table in tables if table.rows]


def _by_setting(runs: Sequence[RunScores], metric: Metric, share: str) -> Analysis:
    """Each altered run is paired with the same agent's most similar original run."""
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
        for row in _drops(originals[n], others, metric)
    )
    return Analysis(
        title="Visual dependence",
        description=f"The {share} on the items that all of an agent's compared runs scored. The drop is "
        "the original's share minus the setting's, paired by item, with a 95% interval that resamples patients. "
        "An agent that does not use the image has no drop.",
        columns=("agent", "task", "setting", "items", "original", "in that setting", "drop", "low", "high"),
        rows=rows,
    )


def _drops(original: RunScores, others: Sequence[RunScores], metric: Metric) -> Iterator[_Row]:
    base, *theirs = (_values(run, metric) for run in (original, *others))
    common = sorted(set(base).intersection(*theirs))
    tasks = _by_task(original, common)
    parts = [("all tasks", common)] if len(tasks) > 1 else []
    for task, cases in (*parts, *tasks.items()):
        for run, values in zip(others, theirs, strict=True):
            pairs = [(base[case], values[case]) for case in cases]
            low, high = paired_means(pairs, [original.groups[case] for case in cases]) or (None, None)
            before, after = np.mean(pairs, axis=0).tolist()
            unlike = _other_differences(original, run)
            setting = _setting(run) + (f" (not like for like: {', '.join(unlike)})" if unlike else "")
            yield task, setting, len(cases), before, after, before - after, low, high


def _without_image(runs: Sequence[RunScores], metric: Metric, source_ids: Mapping[str, str], on: str) -> list[Analysis]:
    """The items that two or more agents all get right without the image, and the scores with and without those."""
    imageless = {run.agent: run for run in reversed(runs) if _setting(run) == "no-image"}
    if len(imageless) < 2:
        return []
    right = [{case: value == 1 for case, value in _values(run, metric).items()} for run in imageless.values()]
    common = set(right[0]).intersection(*right)
    tasks = _by_task(next(iter(imageless.values())), sorted(common))
    easy = {case: task for task, cases in tasks.items() for case in cases if all(own[case] for own in right)}
    chance = sum(len(cases) * prod(fmean(own[case] for case in cases) for own in right) for cases in tasks.values())
    count = (
        f"Of {len(common):,} common items, {len(easy):,} are answered right in every repeat by all {len(imageless)} "
        f"agents that ran without the image. Chance alone would give {chance:,.1f}, if each agent's right answers in a "
        "task fell on items at random. Agents that favour the same answer agree more, with no fault in the items."
    )
    originals, rows = [run for run in runs if _setting(run) == "original"], list[_Row]()
    for run in originals:
        values = {case: value for case, value in _values(run, metric).items() if case in common}
        rest = [value for case, value in values.items() if case not in easy]
        twins = [other for other in originals if other.agent == run.agent]
        apart = dict.fromkeys(name for twin in twins for name in _other_differences(run, twin))
        name = run.agent + (f" (run {twins.index(run) + 1}, other {', '.join(apart)})" if apart else "")
        if values:
            rows.append((name, len(values), fmean(values.values()), len(rest), fmean(rest) if rest else None))
    return [
        Analysis(
            title=f"Scores without the items that need no image{on}",
            description=f"{count} These are the original runs' scores on the common items.",
            columns=("agent", "items", "score", "other items", "score on the other items"),
            rows=tuple(rows),
        ),
        Analysis(
            title=f"Items that every agent gets right without the image{on}",
            description=count,
            columns=("source id", "task"),
            rows=tuple(sorted((source_ids[case], task) for case, task in easy.items())),
        ),
    ]


def _by_task(run: RunScores, cases: Sequence[str]) -> dict[str, list[str]]:
    return dict(sorted(grouped(cases, lambda case: run.tasks.get(case, "")).items()))


def _setting(run: RunScores) -> str:
    return str(run.options.get("setting", "original"))


def _values(run: RunScores, metric: Metric) -> dict[str, float]:
    """Each scored case's value, averaged over its repeats."""
    plays = defaultdict(list)
    for score in run.scores:
        if (value := own_value(metric, score)) is not None:
            plays[score.case].append(value)
    return {case: fmean(values) for case, values in plays.items()}


def _other_differences(original: RunScores, other: RunScores) -> list[str]:
    """What differs besides the setting, and so could explain a drop. The judge does not affect the metric."""
    ours, theirs = ({**run.options, **run.conditions} for run in (original, other))
    names = (name for name in ours | theirs if name not in ("setting", "judge"))
    return [name.replace("_", " ") for name in names if ours.get(name) != theirs.get(name)]
