"""The contract test for suites. Overread's own four pass it, and a plug-in's tests should call it."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_origin

import overread
from overread.api.arguments import PathLike, as_path
from overread.core.benchmark import Benchmark
from overread.core.files import Files
from overread.core.options import fields_of
from overread.core.results import Results
from overread.runner.folder import RunFolder
from overread.runner.plan import Plan
from overread.runner.scoring import VerdictCache

_TOLERANCE = 1e-6


def check_suite(benchmark: PathLike, *, options: Mapping[str, object] | None = None) -> None:
    """Raise `AssertionError` if the suite of this benchmark breaks a rule that Overread's results rely on.

    It plays the controls and an agent that only reads the brief, then scores again, replays, audits and reports.

    Args:
        benchmark: A small benchmark of the suite. It is not changed.
        options: The suite's options for these runs.

    Example:
        >>> overread.import_benchmark("counts", "spots.csv", out="bench")
        >>> check_suite("bench", options={"tolerance": 1})
    """
    plan = Plan(Benchmark(as_path(benchmark)), options or {})
    _check_declarations(plan)
    _check_assignments(plan)
    with TemporaryDirectory() as scratch:
        runs = {name: Path(scratch, name) for name in ("oracle", "blind", "idle")}
        _check_empty_episodes(plan, RunFolder(Path(scratch, "empty")))
        oracle = overread.run(benchmark, out=runs["oracle"], agent="oracle", options=options)
        overread.run(benchmark, out=runs["blind"], agent="blind", options=options)
        idle = overread.run(benchmark, out=runs["idle"], agent=_read_the_brief, options=options)
        _check_results(plan, oracle, idle)
        _require(
            overread.rescore(runs["oracle"]) == oracle, "Scoring the same episodes again must give the same results."
        )
        for run in (runs["oracle"], runs["idle"]):
            difference = overread.replay(run, trust_code=True).difference
            _require(difference is None, f"A replay must repeat the run, unless `reproducible` is false: {difference}")
        overread.report(list(runs.values()), out=Path(scratch, "report.html"))
    overread.audit(benchmark)


def _require(holds: bool, rule: str) -> None:
    if not holds:
        raise AssertionError(rule)


def _read_the_brief(environment: overread.Environment) -> None:
    str(environment.brief)


def _check_declarations(plan: Plan) -> None:
    suite = plan.suite
    _require(suite.name == plan.benchmark.manifest.suite, "`name` must be the name of the suite's entry point.")
    keys = [metric.key for metric in suite.metrics]
    _require(0 < len(keys) == len(set(keys)), "A suite needs at least one metric, and no two with the same key.")
    _require(set(suite.reporting().confirming_metrics) <= set(keys), "`confirming_metrics` must be declared metrics.")
    fields, rules = suite.options_type.model_fields, suite.option_rules
    required = [name for name, field in fields.items() if field.is_required()]
    _require(not required, f"Every option needs a default, since the audit gives none: {required}")
    unordered = [field.name for field in fields_of(suite.options_type) if get_origin(field.type) in (set, frozenset)]
    _require(not unordered, f"A set is stored in any order, so a run could not resume. Make it a tuple: {unordered}")
    for hooks in (suite.playing(), suite.auditing(), suite.reporting()):
        for name, value in vars(hooks).items():
            is_used = getattr(suite, name, value) == value
            _require(is_used, f"The member `{name}` has no effect until it is given to `{type(hooks).__name__}`.")
    named = {*rules.for_submissions, *rules.for_audit, *rules.portable, *rules.before_added, *(rules.dividing or ())}
    _require(named <= fields.keys(), f"`option_rules` names options that do not exist: {sorted(named - fields.keys())}")


def _check_assignments(plan: Plan) -> None:
    ids = [assignment.id for assignment in plan.assignments]
    _require(len(ids) == len(set(ids)), "No two assignments may have the same id.")
    covered = {case.id for assignment in plan.assignments for case in assignment.cases}
    _require(covered == plan.items.keys(), "The assignments must cover every case.")


def _check_empty_episodes(plan: Plan, folder: RunFolder) -> None:
    """The score of an empty episode stands in for a case that could not be played, so it may need no file."""
    no_files, judge = Files(folder.root, ()), VerdictCache(folder, None)
    for planned in plan.episodes:
        items = plan.items_of(planned)
        try:
            scores = plan.suite.score(planned.episode(ending="missing"), items, no_files, judge, folder.artefacts)
        except (overread.InputError, OSError) as error:
            raise AssertionError(f"An empty episode must be scored without opening a file: {error}") from error
        cases = [score.case for score in scores]
        _require(cases == [item.case.id for item in items], "`score` must give one score for each case, in order.")
        _require(not any(score.passed for score in scores), "An empty episode must not pass.")
        unknown = {key for score in scores for key in score.values} - {metric.key for metric in plan.suite.metrics}
        _require(not unknown, f"Scores have values for metrics that the suite does not declare: {sorted(unknown)}")


def _check_results(plan: Plan, oracle: Results, idle: Results) -> None:
    _require(oracle.complete and idle.complete, f"No case may be unscored: {oracle.unscored or idle.unscored}")
    _require(not oracle.incomplete_floors, f"Each blind policy and shortcut must be scored: {oracle.incomplete_floors}")
    for metric in plan.suite.metrics:
        estimate = oracle.metrics.get(metric.key)
        if estimate is None or estimate.value is None:
            continue
        reached = f'The oracle must reach the best value of "{metric.key}", {metric.best}, but got {estimate.value}.'
        _require(metric.oracle_may_fall_short or abs(estimate.value - metric.best) < _TOLERANCE, reached)
        left_out = idle.metrics.get(metric.key)
        counted = left_out is not None and left_out.n == estimate.n
        _require(
            counted, f'Cases without an answer must still count in "{metric.key}", or leaving them out would help.'
        )
    # The first metric may apply to no case, as Task does where only findings are asked for.
    lead = next((metric for metric in plan.suite.metrics if metric.key in idle.metrics), None)
    if lead is None:
        raise AssertionError("Cases without an answer must have a value for some metric.")
    _require(idle.metrics[lead.key].value != lead.best, f'An agent that gives no answer reaches the best "{lead.key}".')
