"""From a benchmark and settings to the list of episodes to play."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from overread.core.benchmark import Benchmark
from overread.core.contract import AnyItem, AnySuite, Assignment, Controls
from overread.core.episode import Episode
from overread.core.options import read_options
from overread.core.plugins import load_plugin


@dataclass(frozen=True, slots=True)
class PlannedEpisode:
    """One episode to play: an assignment, and which repeat of it."""

    assignment: Assignment[Any]
    repeat: int = 0

    @property
    def id(self) -> str:
        return f"{self.assignment.id}-r{self.repeat}"

    def episode(self, **fields: Any) -> Episode:
        """An episode for this planned that no environment recorded."""
        return Episode(assignment=self.assignment.id, repeat=self.repeat, **fields)


class Plan:
    """A benchmark with its suite set up, cut to the first `limit` cases."""

    def __init__(
        self, benchmark: Benchmark, options: Mapping[str, object], *, limit: int | None = None, repeats: int = 1
    ) -> None:
        self.benchmark = benchmark
        self.suite = _set_up(benchmark, options)
        whole: list[AnyItem] = benchmark.items(self.suite.case_type, self.suite.reference_type)
        items = whole[:limit]
        self.items = {item.case.id: item for item in items}
        self.assignments = self.suite.assignments(items, whole)
        self.episodes = [
            PlannedEpisode(assignment, repeat) for repeat in range(repeats) for assignment in self.assignments
        ]
        self.public = benchmark.files.public()

    @cached_property
    def controls(self) -> Controls:
        return self.suite.controls(list(self.items.values()), self.benchmark.files)

    @cached_property
    def for_controls(self) -> "Plan":
        """This plan, with the set-up of the suite that its controls play."""
        return self._set_up_as(self.controls.suite)

    @cached_property
    def for_blind(self) -> "Plan":
        return self._set_up_as(self.controls.blind_suite or self.controls.suite)

    def _set_up_as(self, suite: AnySuite | None) -> "Plan":
        plan = copy(self)
        plan.suite = suite or self.suite
        return plan

    def items_of(self, planned: PlannedEpisode) -> list[AnyItem]:
        return [self.items[case.id] for case in planned.assignment.cases]

    def name_of(self, planned: PlannedEpisode) -> str:
        """How a message to the user names the planned's case."""
        items = self.items_of(planned)
        return f'case "{items[0].reference.source_id}" ({planned.assignment.id})' if len(items) == 1 else planned.id


def _set_up(benchmark: Benchmark, options: Mapping[str, object]) -> AnySuite:
    suite_type = load_plugin("suite", benchmark.manifest.suite)
    chosen = read_options(suite_type.options_type, options, owner=f'the suite "{suite_type.name}"')
    suite: AnySuite = suite_type(benchmark.manifest.settings, chosen)
    return suite
