"""What the report shows of the `tools` suite: each case's panel, diagnostics of rollouts, and gaps between modes."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from statistics import StatisticsError, correlation, fmean

import numpy as np

from overread.core.contract import Played, RunScores
from overread.core.files import Files
from overread.core.panel import Comparison, Panel, Picture
from overread.core.results import Analysis
from overread.core.score import Score
from overread.imaging.pictures import read_picture
from overread.metrics.fractions import paired_means
from overread.suites.tools.scoring import ANOTHER_ROUTE, REASONING, Rollout, reference_calls, score_step, step_of
from overread.suites.tools.types import Mode

_MOST_CHARACTERS = 700
_CORRELATED = ("inst_acc", "tool_acc", "arg_acc", "summ_acc", "tool_f1", *REASONING)
_ByCase = dict[str, dict[str, float]]


def _cell(tool: str, arguments: Mapping[str, object], result: str = "") -> str:
    text = f"{tool} {json.dumps(arguments, ensure_ascii=False)}" + (f"\n→ {result}" if result else "")
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}…"


def panel_of(rollout: Rollout, mode: Mode, files: Files) -> Panel:
    """The agent's trajectory beside the reference's."""
    item, case = rollout.item, rollout.item.case
    pictures = [Picture(name, lambda: read_picture(files.path(name)).image)] if (name := case.image or "") else []
    if mode == "backbone":
        return Panel(case.question, pictures)
    made = [_cell(c.tool, c.arguments, c.result.text if c.error or mode != "step" else "") for c in rollout.calls]
    made += [f"Answer: {rollout.answer[:_MOST_CHARACTERS]}"] if rollout.answer else []
    expected = [_cell(c.tool, c.arguments, c.result) for c in reference_calls(item, first_of_turn=mode == "step")]
    expected.append(f"Answer: {item.reference.answer}")
    if mode == "step":
        step = step_of(rollout.episode.assignment)
        made, expected = ["(given)"] * step + made[:1], expected[: step + 1]
        departure = None if score_step(rollout).passed else step
    else:
        departure = rollout.departure.step - 1 if rollout.departure else None
    rows = list(zip_longest(made, expected, fillvalue=""))
    unearned = {ANOTHER_ROUTE: "The reference's route is not required"}
    return Panel(case.question, pictures, comparison=Comparison(rows, departure), unearned=unearned)


def analyses_of_run(played: Sequence[Played]) -> dict[str, Analysis]:
    if not played:
        return {}
    tables = _diagnostics(played)
    if rows := tuple(_correlations(_by_case([each.scores[0] for each in played]))):
        columns = ("metric", "tasks", "Pearson r")
        tables["correlations"] = Analysis(title="Correlation with Gacc", columns=columns, rows=rows)
    return tables


def _by_case(scores: Sequence[Score]) -> _ByCase:
    """For each metric, each task's mean over its steps and repeats."""
    found: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for score in scores:
        for key, value in score.values.items():
            if isinstance(value, float) and key not in score.unscored:
                found[key][score.case].append(value)
    return {key: {case: fmean(values) for case, values in cases.items()} for key, cases in found.items()}


def _diagnostics(played: Sequence[Played]) -> dict[str, Analysis]:
    rollouts = [Rollout(each.episode, each.items[0]) for each in played]
    holds = {
        "strict success": lambda r: r.departure is None,
        "under-calling": lambda r: len(r.used) < len(r.expected),
        "over-calling": lambda r: len(r.used) > len(r.expected),
        "premature stop": lambda r: bool(r.answer) and len(r.calls) < len(r.expected),
        "protocol error": lambda r: "protocol_error" in map(r.error_of, r.calls),
        "argument error": lambda r: "argument_error" in map(r.error_of, r.calls),
    }
    counts = {name: sum(map(test, rollouts)) for name, test in holds.items()}
    right = defaultdict(list)
    for rollout, each in zip(rollouts, played, strict=True):
        if rollout.departure:
            right[rollout.departure.kind, rollout.departure.step].append(each.scores[0].passed)
    return {
        "rollouts": Analysis(
            title="Rollout diagnostics",
            description="Calls that were refused do not count as calls. A rollout can be in several rows.",
            columns=("diagnosis", "rollouts", "share"),
            rows=tuple((name, count, count / len(rollouts)) for name, count in counts.items()),
        ),
        "first_failure": Analysis(
            title="First departure from the reference",
            description="A departure is a failure only where the answer was not right. "
            "A rollout that a server or a tool broke is unscored, under its reason.",
            columns=("kind", "step", "rollouts", "answer right", "answer not right"),
            rows=tuple((*at, len(was), was.count(True), was.count(False)) for at, was in sorted(right.items())),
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


def _other_differences(auto: RunScores, other: RunScores) -> list[str]:
    """The settings besides the mode in which two runs differ, and which so could explain a gap."""
    mode, tools = other.options["mode"], auto.options["tools"]
    shared = ("offer", "tools", "tool_model", "documents") if mode == "gold" else ("offer",) if mode == "step" else ()
    unlike = [name for name in shared if auto.options[name] != other.options[name]]
    unlike += [name for name in auto.conditions if auto.conditions[name] != other.conditions[name]]
    return unlike + (["auto had recorded tools"] if mode == "backbone" and tools == "recorded" else [])


def between_modes(runs: Sequence[RunScores]) -> dict[str, Analysis]:
    """Each agent's other modes against its `auto` run on the same benchmark."""
    gaps, related = [], []
    others = [run for run in runs if run.options["mode"] != "auto"]
    for auto in (run for run in runs if run.options["mode"] == "auto"):
        base = _by_case(auto.scores)
        for other in (run for run in others if (run.agent, run.benchmark_hash) == (auto.agent, auto.benchmark_hash)):
            mode, values = str(other.options["mode"]), _by_case(other.scores)
            if mode == "step":
                related += [(auto.agent, *row) for row in _correlations(values | base)]
                values = {"answer_match": values.get("summ_acc", {})}
            if differences := _other_differences(auto, other):
                mode += f" (not like for like: {', '.join(differences)})"
            gaps += [(auto.agent, mode, *row) for row in _gaps(values, base, auto.groups)]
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


def _gaps(values: _ByCase, base: _ByCase, groups: Mapping[str, str]) -> Iterator[tuple[str | float | None, ...]]:
    """For each metric of the answer: the tasks that both runs have, both means, their gap and its interval."""
    for key in ("g_acc", "answer_match"):
        if cases := sorted(base.get(key, {}).keys() & values.get(key, {}).keys()):
            pairs = [(values[key][case], base[key][case]) for case in cases]
            interval = paired_means(pairs, [groups[case] for case in cases])
            in_mode, in_auto = np.mean(pairs, axis=0).tolist()
            yield key, len(cases), in_mode, in_auto, in_mode - in_auto, *(interval or (None, None))
