"""Sorting runs into boards, within which their scores can be compared, and ranking the runs on each board."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from urllib.parse import quote, urlencode

from overread.core.contract import AnySuite
from overread.core.results import PROCEDURE_ONLY, Estimate
from overread.core.score import Metric
from overread.reports import wording
from overread.reports.comparison.pairs import judges_of, paired
from overread.reports.leaderboard.table import (
    CEILING,
    FLOOR,
    ReportCell,
    ReportTable,
    count_cell,
    estimate_cell,
    number_cell,
)
from overread.reports.stored import StoredRun, moot_options
from overread.reports.wording import MetricLine, agent_name, run_line, setting_text, settings_apart
from overread.runner.aggregation import grouped

Ranks = Mapping[int, tuple[int, int]]


@dataclass(frozen=True)
class BoardEntry:
    """A run on a board. `number` is its place in the report, from 1."""

    number: int
    run: StoredRun
    name: str

    def link(self, filters: Mapping[str, str] | None = None) -> str:
        """The address of the run's episodes that pass these filters."""
        return f"#run-{self.number}" + (f"?{urlencode(filters, quote_via=quote)}" if filters else "")

    @property
    def heading(self) -> ReportCell:
        labels = [label for label in self.run.labels if label != "synthetic data"]
        return ReportCell(self.name, flag=", ".join(labels), link=self.link())


@dataclass(frozen=True)
class Board:
    """Runs that took the same test. `conditions` describes that test in words."""

    members: Sequence[BoardEntry]
    conditions: Sequence[str]

    @property
    def suite(self) -> AnySuite:
        return self.members[0].run.plan.suite

    @property
    def benchmark(self) -> str:
        return self.members[0].run.results.benchmark

    @property
    def caption(self) -> str:
        return f"{self.benchmark}: {', '.join(self.conditions)}"

    @cached_property
    def metrics(self) -> list[Metric]:
        """The metrics that any run measured, with the suite's leading ones first."""
        declared = {metric.key: metric for entry in self.members for metric in entry.run.plan.suite.metrics}
        keys = dict.fromkeys([*self.suite.reporting().leading_metrics, *declared])
        ordered = [wording.with_caveat(declared[key], self.members[0].run.results) for key in keys if key in declared]
        return [metric for metric in ordered if any(_measured(entry, metric) for entry in self.members)] or ordered[:1]

    @cached_property
    def lead(self) -> Metric:
        """The metric by which the runs are ranked."""
        return self.first_common(self.metrics) or self.metrics[0]

    def first_common(self, metrics: Iterable[Metric]) -> Metric | None:
        """The first of `metrics` that every run measured. Controls count only if there are no other runs."""
        systems = [entry for entry in self.members if not entry.run.results.control] or self.members
        return next((metric for metric in metrics if all(_measured(entry, metric) for entry in systems)), None)

    def estimate(self, entry: BoardEntry) -> Estimate:
        return entry.run.results.metrics.get(self.lead.key) or Estimate(value=None, n=0)

    def is_ranked(self, entry: BoardEntry) -> bool:
        """An incomplete score gets no rank: the cases that it lacks may be the hard ones."""
        estimate = self.estimate(entry)
        return not entry.run.results.control and estimate.status == "complete" and estimate.value is not None

    @cached_property
    def entries(self) -> list[BoardEntry]:
        """Ranked runs, then incomplete ones, then controls; each best first."""

        def place(entry: BoardEntry) -> tuple[bool, bool, bool, float]:
            value, sign = self.estimate(entry).value, -1 if self.lead.higher_is_better else 1
            return not self.is_ranked(entry), entry.run.results.control, value is None, sign * (value or 0)

        return sorted(self.members, key=place)

    def line(self, entry: BoardEntry, metric: Metric, task: str | None = None) -> MetricLine:
        """A run's score between the floor and the ceiling, which are the same for the whole board."""
        return run_line(metric, entry.run.results, task, [member.run.results for member in self.members])

    def bounds(self, metric: Metric, task: str | None = None) -> tuple[float | None, float | None]:
        line = self.line(self.entries[0], metric, task)
        return line.floor, line.ceiling


def boards_of(runs: Sequence[StoredRun]) -> list[Board]:
    everyone = [BoardEntry(number, run, agent_name(run.results)) for number, run in enumerate(runs, start=1)]
    tests = grouped(everyone, lambda entry: (entry.run.results.benchmark_hash, _conditions(entry.run)))
    return [board for (_, conditions), entries in tests.items() for board in _by_judge(entries, conditions)]


def _by_judge(entries: Sequence[BoardEntry], conditions: Sequence[str]) -> list[Board]:
    """Split a board by judge. If there is only one judge, runs without any may stay with it as not judged."""
    judges = judges_of([entry.run for entry in entries])
    named = [name for settings, name in judges.items() if settings]
    if len(named) < 2 and not entries[0].run.plan.suite.reporting().judge_divides:
        return [Board(_with_distinct_names(entries), [*conditions, *(f"judge {name}" for name in named)])]
    boards = []
    for number, (settings, name) in enumerate(judges.items(), start=1):
        members = [entry for entry in entries if settings in judges_of([entry.run])]
        said = f"judge {name}" + (f" (settings {number})" if named.count(name) > 1 else "")
        boards.append(Board(_with_distinct_names(members), [*conditions, said if settings else "no judge"]))
    return boards


def _measured(entry: BoardEntry, metric: Metric) -> bool:
    estimate = entry.run.results.metrics.get(metric.key)
    return estimate is not None and (estimate.value is not None or estimate.status == "incomplete")


def _conditions(run: StoredRun) -> tuple[str, ...]:
    cases, total = len(run.plan.items), run.plan.benchmark.manifest.cases
    return (
        *(["synthetic data"] if run.results.synthetic else []),
        f"version {run.results.benchmark_hash[:8]}",
        f"{cases:,} cases" if cases == total else f"first {cases:,} of {total:,} cases",
        *(setting_text(name, value) for name, value in run.dividing_options.items() if value not in (None, [], ())),
    )


def _with_distinct_names(entries: Sequence[BoardEntry]) -> list[BoardEntry]:
    """Tell runs of one agent apart by the settings in which they differ, or else by their number."""
    chosen = {entry.number: _settings_of(entry.run) for entry in entries}
    names = []
    for entry in entries:
        twins = [chosen[other.number] for other in entries if other.name == entry.name]
        names.append(", ".join([entry.name, *settings_apart(chosen[entry.number], twins)]))
    return [
        replace(entry, name=f"{name}, run {entry.number}" if names.count(name) > 1 else name)
        for entry, name in zip(entries, names, strict=True)
    ]


def _settings_of(run: StoredRun) -> dict[str, object]:
    settings = run.record.settings
    model = run.model_settings("name", "base_url", "price")
    return {**model, **settings.options, **settings.budget.model_dump(), "repeats": settings.repeats}


def _unequal_settings(board: Board) -> list[str]:
    """The names of the budgets and options in which the board's runs differ, not counting controls and people."""
    runs = [entry.run for entry in board.members if not (entry.run.results.control or entry.run.results.human)]
    chosen = [{**run.record.settings.options, **run.record.settings.budget.model_dump()} for run in runs]
    moot = moot_options(runs)
    names = dict.fromkeys(name for each in chosen for name in each if name not in moot)
    return [name.replace("_", " ") for name in names if any(each.get(name) != chosen[0].get(name) for each in chosen)]


def wins(runs: Sequence[StoredRun], metric: Metric) -> list[tuple[int, int]]:
    """The positions of winner and loser in each pair that the paired test separates."""
    pairs = paired(runs, metric.key, intervals=False) if len(runs) > 1 else []
    return [(pair.better, pair.first + pair.second - pair.better) for pair in pairs if pair.better is not None]


def rank_ranges(board: Board) -> Ranks:
    """The best and the worst rank that the paired tests allow for each run, by its number."""
    ranked = [entry for entry in board.entries if board.is_ranked(entry)]
    best, worst = [1] * len(ranked), [len(ranked)] * len(ranked)
    for winner, loser in wins([entry.run for entry in ranked], board.lead):
        worst[winner] -= 1
        best[loser] += 1
    return {entry.number: (best[place], worst[place]) for place, entry in enumerate(ranked)}


def headline(board: Board, ranks: Ranks) -> str:
    """Say in a sentence or two who leads, and how that compares with the floor."""
    top, lead = board.entries[0], board.lead
    estimate, line = board.estimate(top), board.line(top, lead)
    if estimate.value is None:
        return f"No run has a score for {lead.label}."
    score = wording.value_text(estimate)
    if len(ranks) > 1:
        tied = [entry.name for entry in board.entries[1:] if ranks.get(entry.number, (0,))[0] == 1]
        others = " and ".join(tied) if len(tied) < 3 else f"{len(tied)} others"
        clear = ", and is clearly ahead of the rest" if ranks[top.number] == (1, 1) else ""
        doubt = f", but these cases cannot tell it from {others}" if tied else clear
        waiting = any(board.estimate(entry).status == "incomplete" for entry in board.entries)
        name = f"{top.name} (a person)" if top.run.results.human else top.name
        said = f"{'Among the complete runs, ' * waiting}{name} is first on {lead.label} with {score}{doubt}."
    else:
        flag = f" ({top.heading.flag})" if top.heading.flag else ""
        said = f"{top.name}{flag} scores {score} on {lead.label}."
    if line.floor is None:
        return said
    means = f" with a shortcut{line.using}" if line.by_shortcut else ""
    place = f", so this is {line.against_floor}" if line.against_floor else ""
    if not line.floor_complete:
        place = " on the cases where it was scored, so there is no verdict"
    said += f" {wording.GUESSING.capitalize()} (the floor) earns {wording.figure(line.floor, lead.unit)}{means}{place}."
    said += line.in_hindsight
    confirming = (m for key in board.suite.reporting().confirming_metrics for m in board.metrics if m.key == key)
    return f"{said} {line.unconfirmed_by(*(board.line(top, m) for m in confirming))}".strip()


def ranking_table(board: Board, ranks: Ranks) -> ReportTable:
    lead, blank = board.lead, ReportCell("")
    floor, ceiling = board.bounds(lead)
    rows = [
        [
            entry.heading,
            ReportCell(
                " to ".join(map(str, dict.fromkeys(ranks[entry.number]))) if entry.number in ranks else "unranked"
            ),
            estimate_cell(board.estimate(entry), entry.link()),
            ReportCell(board.line(entry, lead).against_floor),
            count_cell(board.estimate(entry).n, entry.link()),
        ]
        for entry in board.entries
    ]
    top, bottom = (
        [ReportCell(name), blank, number_cell(value, lead.unit), blank, blank]
        for name, value in ((CEILING, ceiling), (FLOOR, floor))
    )
    notes = [
        f"{lead.label}: {lead.description}",
        "An episode has one score, so intervals and tests need --repeats."
        if lead.per_episode
        else "Each score has its 95% interval, with patients as the independent units.",
    ]
    if len(ranks) > 1:
        notes.append(
            "A range of ranks is a tie: a paired test on the same cases cannot tell those places apart "
            "(5% level, Holm's correction over all pairs)."
        )
    if len(ranks) < len(rows):
        notes.append("Control agents and incomplete scores get no rank.")
    if any(board.estimate(entry).status == "incomplete" for entry in board.entries):
        notes.append("An incomplete score is not held against the floor, and the ranks are among the complete runs.")
    if (line := board.line(board.entries[0], lead)).by_shortcut:
        notes.append(f"The floor is a shortcut that sees no pixels{line.using and ','}{line.using}.")
    if all(entry.run.results.predates_shortcut for entry in board.entries):
        notes.append(wording.NO_SHORTCUT)
    if PROCEDURE_ONLY in board.members[0].run.results.caveats.values():
        notes.append(f'A measure marked "{PROCEDURE_ONLY}" can be earned by a hollow routine, and decides no rank.')
    if unequal := _unequal_settings(board):
        notes.append(f"The runs differ in: {', '.join(unequal)}.")
    columns = ["System", "Rank", lead.label, "Against the floor", "Scored"]
    return ReportTable("ranking", "Ranking", " ".join(notes), columns, [top, *rows, bottom])
