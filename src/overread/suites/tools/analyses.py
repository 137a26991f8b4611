"""Rollout diagnostics, correlations with Gacc, and the gap between modes."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import StatisticsError, correlation, fmean

import numpy as np

from overread.core.contract import RunScores
from overread.core.results import Analysis
from overread.core.score import Score
from overread.metrics.inference import cluster_interval
from overread.suites.tools.judged import REASONING
from overread.suites.tools.rollout import Rollout

_CORRELATED = ("inst_acc", "tool_acc", "arg_acc", "summ_acc", "tool_f1", *REASONING)
ByCase = dict[str, dict[str, float]]


def by_case(scores: Sequence[Score]) -> ByCase:
    """For each metric, each task's mean over its steps and repeats."""
    found: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for score in scores:
        for key, value in score.values.items():
            if isinstance(value, float) and key not in score.unscored:
                found[key][score.case].append(value)
    return {key: {case: fmean(values) for case, values in cases.items()} for key, cases in found.items()}


def diagnostics(rollouts: Sequence[Rollout]) -> dict[str, Analysis]:
    holds = {
        "strict success": lambda r: r.departure is None,
        "under-calling": lambda r: len(r.used) < len(r.expected),
        "over-calling": lambda r: len(r.used) > len(r.expected),
        "premature stop": lambda r: bool(r.answer) and len(r.calls) < len(r.expected),
        "protocol error": lambda r: "protocol_error" in map(r.error_of, r.calls),
        "argument error": lambda r: "argument_error" in map(r.error_of, r.calls),
    }
    counts = {name: sum(map(test, rollouts)) for name, test in holds.items()}
    first = Counter((r.departure.kind, r.departure.step) for r in rollouts if r.departure)
    return {
        "rollouts": Analysis(
            title="Rollout diagnostics",
            description="Calls that were refused do not count as calls. A rollout can be in several rows.",
            columns=("diagnosis", "rollouts", "share"),
            rows=tuple((name, count, count / len(rollouts)) for name, count in counts.items()),
        ),
        "first_failure": Analysis(
            title="First departure from the reference",
            description="These are the model's. A rollout that a server or a tool broke is unscored, under its reason.",
            columns=("kind", "step", "rollouts"),
            rows=tuple((kind, step, count) for (kind, step), count in sorted(first.items())),
        ),
    }


def _correlations(values: Mapping[str, Mapping[str, float]]) -> list[tuple[str, int, float | None]]:
    rows = []
    for key in (key for key in _CORRELATED if key in values and "g_acc" in values):
        cases = sorted(values[key].keys() & values["g_acc"].keys())
        try:
            r = correlation([values[key][case] for case in cases], [values["g_acc"][case] for case in cases])
        except StatisticsError:  # One of the two does not vary.
            r = None
        rows.append((key, len(cases), r))
    return rows


def correlations(scores: Sequence[Score]) -> dict[str, Analysis]:
    rows = tuple(_correlations(by_case(scores)))
    return (
        {"correlations": Analysis(title="Correlation with Gacc", columns=("metric", "tasks", "Pearson r"), rows=rows)}
        if rows
        else {}
    )


def _unlike(auto: RunScores, other: RunScores) -> list[str]:
    """What else than the mode differs, and so could explain a gap."""
    mode, tools = other.options["mode"], auto.options["tools"]
    shared = ("offer", "tools", "tool_model", "documents") if mode == "gold" else ("offer",) if mode == "step" else ()
    unlike = [name for name in shared if auto.options[name] != other.options[name]]
    unlike += [name for name in auto.conditions if auto.conditions[name] != other.conditions[name]]
    return unlike + (["auto had recorded tools"] if mode == "backbone" and tools == "recorded" else [])


def between_modes(runs: Sequence[RunScores]) -> dict[str, Analysis]:
    """Each agent's other modes against its `auto` run on the same benchmark."""
    gaps, related = [], []
    for auto in (run for run in runs if run.options["mode"] == "auto"):
        base = by_case(auto.scores)
        for other in runs:
            if (other.agent, other.benchmark_hash) != (auto.agent, auto.benchmark_hash) or other.options[
                "mode"
            ] == "auto":
                continue
            mode, theirs = str(other.options["mode"]), by_case(other.scores)
            if mode == "step":
                related += [(auto.agent, *row) for row in _correlations(theirs | base)]
                theirs = {"answer_match": theirs.get("summ_acc", {})}
            if unlike := _unlike(auto, other):
                mode += f" (not like for like: {', '.join(unlike)})"
            for key in ("g_acc", "answer_match"):
                if cases := sorted(base.get(key, {}).keys() & theirs.get(key, {}).keys()):
                    pairs = np.array([(theirs[key][case], base[key][case], 1.0) for case in cases])
                    interval = cluster_interval(
                        pairs, [auto.groups[case] for case in cases], lambda t: (t[0] - t[1]) / t[2]
                    )
                    with_it, without, _ = pairs.mean(axis=0).tolist()
                    gaps.append(
                        (
                            auto.agent,
                            mode,
                            key,
                            len(cases),
                            with_it,
                            without,
                            with_it - without,
                            *(interval or (None, None)),
                        )
                    )
    tables = {
        "controller_gap": Analysis(
            title="Controller gap",
            description="The gain when the route (gold), the steps (step) or the image (backbone) is given. "
            "Paired by task, with a 95% interval.",
            columns=("agent", "mode", "metric", "tasks", "in that mode", "in auto", "gap", "low", "high"),
            rows=tuple(gaps),
        ),
        "correlations": Analysis(
            title="Correlation with Gacc", columns=("agent", "metric", "tasks", "Pearson r"), rows=tuple(related)
        ),
    }
    return {key: table for key, table in tables.items() if table.rows}
