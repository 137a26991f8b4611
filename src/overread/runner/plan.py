"""The list of episodes that a benchmark and a run's settings call for."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from overread.core.benchmark import Benchmark
from overread.core.contract import AnyItem, AnySuite, Assignment, Controls
from overread.core.environment import Budget, Recorder, Referee
from overread.core.episode import Episode
from overread.core.image_limits import FrameFitter, ImageLimits
from overread.core.options import fields_of, read_options
from overread.core.plugins import load_plugin
from overread.errors import InputError


@dataclass(frozen=True, slots=True)
class PlannedEpisode:
    """One episode to play: an assignment, and which repeat of it."""

    assignment: Assignment[Any]
    repeat: int = 0

    @property
    def id(self) -> str:
        return f"{self.assignment.id}-r{self.repeat}"

    def episode(self, **fields: Any) -> Episode:
        """Make a record for an episode that was not played here, such as one whose answer is missing."""
        return Episode(assignment=self.assignment.id, repeat=self.repeat, **fields)


class Plan:
    """A benchmark with its suite set up, cut to the first `limit` cases."""

    def __init__(
        self, benchmark: Benchmark, options: Mapping[str, object], *, limit: int | None = None, repeats: int = 1
    ) -> None:
        self.benchmark = benchmark
        self.suite = _set_up(benchmark, options)
        whole: list[AnyItem] = benchmark.items(self.suite.case_type, self.suite.reference_type)
        self.assignments = self.suite.assignments(whole[:limit], whole)
        if disclose := self.suite.playing().disclose:
            self.assignments = disclose(self.assignments, whole, benchmark.files)
        # A setting may leave out the cases that it cannot alter.
        assigned = {case.id for assignment in self.assignments for case in assignment.cases}
        self.items = {item.case.id: item for item in whole[:limit] if item.case.id in assigned}
        self.episodes = [
            PlannedEpisode(assignment, repeat) for repeat in range(repeats) for assignment in self.assignments
        ]
        self.public = benchmark.files.public()
        # Set from a run's settings, once it is known whether the run is new or resumed.
        self.image_limits: ImageLimits | None = None

    @property
    def stored_options(self) -> dict[str, Any]:
        """The suite's options as a run stores them."""
        implied = self.suite.option_rules.before_added.items()
        options = self.suite.options.model_dump(mode="json")
        return {name: value for name, value in options.items() if (name, value) not in implied}

    def require_fitting_player(self, *, human: bool) -> None:
        """Refuse to give an agent what a suite offers only to people, such as the page's tools."""
        options, for_people = self.suite.options, self.suite.option_rules.for_people
        for name in (field.name for field in fields_of(type(options)) if field.marks.internal and not human):
            if name in for_people and getattr(options, name) == for_people[name]:
                raise InputError(f'the option "{name}" is only for a person, in `overread read`', fix="Leave it out.")

    @cached_property
    def by_id(self) -> dict[str, PlannedEpisode]:
        return {planned.id: planned for planned in self.episodes}

    @cached_property
    def controls(self) -> Controls:
        return self.suite.controls(list(self.items.values()), self.benchmark.files)

    @cached_property
    def for_controls(self) -> "Plan":
        """This plan, with the suite set up as it is for the oracle."""
        return self._with_suite(self.controls.suite)

    @cached_property
    def for_blind(self) -> "Plan":
        return self._with_suite(self.controls.blind_suite or self.controls.suite)

    @cached_property
    def for_shortcut(self) -> "Plan":
        return self._with_suite(self.controls.shortcut_suite) if self.controls.shortcut_suite else self.for_blind

    def _with_suite(self, suite: AnySuite | None) -> "Plan":
        plan = copy(self)
        plan.suite, plan.image_limits = suite or self.suite, None
        return plan

    def referee(
        self,
        planned: PlannedEpisode,
        budget: Budget,
        recorder: Recorder | None = None,
        *,
        replaying: Episode | None = None,
    ) -> Referee:
        """Set up the episode's scene. The caller closes it by calling the referee's `episode`."""
        fitter = FrameFitter(self.image_limits, replaying.frames if replaying else None)
        assignment = replace(planned.assignment, repeat=planned.repeat) if planned.repeat else planned.assignment
        return Referee(self.suite.scene(assignment, self.public), budget, recorder, fitter)

    def items_of(self, planned: PlannedEpisode) -> list[AnyItem]:
        return [self.items[case.id] for case in planned.assignment.cases]

    def group_of(self, case: str) -> str:
        return str(self.items[case].reference.group)

    def name_of(self, planned: PlannedEpisode) -> str:
        """Name the episode's case for a message to the user."""
        items = self.items_of(planned)
        return f'case "{items[0].reference.source_id}" ({planned.assignment.id})' if len(items) == 1 else planned.id


def implied_options(benchmark: Benchmark, stored: Mapping[str, object]) -> dict[str, object]:
    """The options that a stored run has by not naming them, where today's default is another."""
    earlier = load_plugin("suite", benchmark.manifest.suite).option_rules.before_added
    return {name: value for name, value in earlier.items() if name not in stored}


def _set_up(benchmark: Benchmark, options: Mapping[str, object]) -> AnySuite:
    suite_type = load_plugin("suite", benchmark.manifest.suite)
    chosen = read_options(suite_type.options_type, options, owner=f'the suite "{suite_type.name}"')
    suite: AnySuite = suite_type(benchmark.manifest.settings, chosen)
    return suite
