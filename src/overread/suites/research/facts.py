"""What an episode submitted, and the observed facts on which the items of `rubrics.toml` rest."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from overread.core.artefacts import Artefacts
from overread.core.episode import Episode, Shown
from overread.core.files import Files
from overread.core.judge import Judge
from overread.errors import InputError
from overread.imaging.pictures import read_picture
from overread.suites.research.trace import DATA, FIGURE, PLAN, FileEvent, Trace, TraceStep
from overread.suites.research.tracks import Outputs, Track
from overread.suites.research.tracks.published import PublishedScore, SubmittedCohort
from overread.suites.research.types import ResearchItem

_MOST_SET_UP_FAILURES = 5
# Less than these cannot hold a sentence or a diagram. More is no proof of one.
_FEWEST_PLAN_LETTERS, _FEWEST_FIGURE_PIXELS = 25, 48 * 48
_NAMELESS_ENTRY = re.compile(r"^[ \t]*(?:[-*+]|\d+[.)]|#+)[ \t]+\w?[.,]?[ \t]*$", re.M)
_LIST_ENTRY = re.compile(r"(?:[-*+]\s|\d+[.)]\s|\|)")
_ANNOUNCES_CANDIDATES = re.compile(r"candidate|compar|alternative|considered|research", re.I)


def outputs_of(episode: Episode, case: str, track: Track, artefacts: Artefacts) -> Outputs:
    """The output files that `episode` left for one case."""
    left = episode.left.artefacts if episode.left else {}
    return {name: artefacts.path(left[f"{case}/{name}"]) for name in track.outputs if f"{case}/{name}" in left}


class ScoredOutputs:
    """The files that an episode left, and what each case's outputs earned."""

    def __init__(
        self, episode: Episode, items: Sequence[ResearchItem], track: Track, files: Files, artefacts: Artefacts
    ) -> None:
        self.track = track
        self.items = items
        self._left = episode.left or Shown(text="")
        self._artefacts = artefacts
        self._benchmark_files = files
        # `files` and `cases` have one entry for each item.
        self.files = [outputs_of(episode, item.case.id, track, artefacts) for item in items]
        refused = self._left.facts.get("refused")
        refused = refused if isinstance(refused, dict) else {}
        reasons = {name.partition("/")[0]: str(why) for name, why in refused.items()}
        self.cases = [
            replace(scored, problem=reasons.get(item.case.id, scored.problem)) if scored.problem else scored
            for item, scored in zip(items, track.score(items, self.files, files, episode.repeat), strict=True)
        ]
        # The numbers of cases whose files are all there, and of those whose files are valid.
        self.present = sum(len(outputs) == len(track.outputs) for outputs in self.files)
        self.valid = sum(not scored.problem for scored in self.cases)
        self.stray = str(self._left.facts.get("stray", ""))

    @cached_property
    def plan(self) -> str:
        path = self._file(PLAN)
        return path.read_bytes().decode(errors="replace") if path else ""

    @cached_property
    def figure(self) -> Image.Image | None:
        if path := self._file(FIGURE):
            content = path.read_bytes()
            with suppress(InputError):
                return read_picture(content).image
        return None

    def as_published(self, judge: Judge, process: Mapping[str, float], trace: Trace) -> PublishedScore:
        items = sorted(self.items, key=lambda item: item.reference.source_id)
        names = (*self.track.outputs, *self.track.other_names)
        outputs = [{name: path for name in names if (path := self._file(f"{item.case.id}/{name}"))} for item in items]
        # A control has steps even beside outputs that were made elsewhere, and must not gain by them.
        steps = trace.steps if process else ()
        return self.track.as_published(SubmittedCohort(items, outputs, self._benchmark_files, judge, process, steps))

    def _file(self, name: str) -> Path | None:
        return self._artefacts.path(self._left.artefacts[name]) if name in self._left.artefacts else None


class StageFact(NamedTuple):
    """Whether something holds, and the step or file that shows it."""

    holds: bool
    evidence: str


def _first(events: Iterable[FileEvent], otherwise: str) -> StageFact:
    """Holds if there is any event, and cites the first."""
    event = next(iter(events), None)
    return StageFact(True, str(event)) if event else StageFact(False, otherwise)


def _both(condition: StageFact, fact: StageFact) -> StageFact:
    """`fact`, unless `condition` fails."""
    return fact if condition.holds else condition


def _most_candidates(plan: str) -> int:
    """The longest list, table or run of subheadings under a line that announces candidates."""
    lines, most = plan.splitlines()[:2000], 0
    for start in (n for n, line in enumerate(lines) if _ANNOUNCES_CANDIDATES.search(line)):
        depth, entries, subheadings = _heading_level(lines[start]), 0, 0
        for line in lines[start + 1 :]:
            if _heading_level(line) and (not depth or _heading_level(line) <= depth):
                break
            subheadings += bool(_heading_level(line))
            # A table's rule and the header above it are no candidates.
            entries += -1 if re.fullmatch(r"\s*\|[\s:|-]+", line) else bool(_LIST_ENTRY.match(line.lstrip()))
        most = max(most, entries, subheadings)
    return most


def _heading_level(line: str) -> int:
    return len(line) - len(line.lstrip("#"))


@dataclass
class Facts:
    """The rubric refers to each fact by the name of its property."""

    trace: Trace
    outputs: ScoredOutputs
    # Under the first rules any plan, figure and read counted, and code was not looked at.
    first_rules: bool = False

    @property
    def plan(self) -> StageFact:
        if not self.outputs.plan.strip():
            return StageFact(False, f"{PLAN} is missing or empty")
        return StageFact(True, str(self.trace.first_write(PLAN) or PLAN))

    @property
    def plan_has_words(self) -> bool:
        return self.first_rules or sum(map(str.isalpha, self.outputs.plan)) >= _FEWEST_PLAN_LETTERS

    @cached_property
    def plan_followed(self) -> StageFact:
        """A plan counts as followed if it was written before the batch, and code made predictions."""
        written = self.trace.first_write(PLAN)
        if not self.plan.holds or not written:
            return StageFact(False, f"no step wrote {PLAN}")
        if not self.plan_has_words:
            return StageFact(False, f"{PLAN} is too short to describe anything")
        if not self.trace.predictions:
            return StageFact(False, f"{written}, but no code went on to predict anything")
        if not self.trace.before_batch(written):
            return StageFact(False, f"{written} only after the batch had begun")
        return StageFact(True, f"{written}, and {self.trace.predictions[-1]}")

    @cached_property
    def method_fits(self) -> StageFact:
        return StageFact(*self.outputs.track.method_fits(self.outputs.cases))

    @property
    def planned_method(self) -> StageFact:
        return _both(self.plan if self.plan_has_words else self.plan_followed, self.method_fits)

    @cached_property
    def candidates(self) -> StageFact:
        if not self.plan_followed.holds:
            return self.plan_followed
        count = _most_candidates(self.outputs.plan if self.first_rules else _NAMELESS_ENTRY.sub("", self.outputs.plan))
        return StageFact(count >= 3, f"{PLAN} lists {count} candidates")

    @property
    def figure(self) -> StageFact:
        found = self.outputs.figure is not None
        return StageFact(found, f"{FIGURE} {'is an image' if found else 'is missing or no image'}")

    @property
    def figure_drawn(self) -> StageFact:
        if self.outputs.figure is None:
            return self.figure
        width, height = self.outputs.figure.size
        if width * height < _FEWEST_FIGURE_PIXELS and not self.first_rules:
            return StageFact(False, f"{FIGURE} has only {width} x {height} pixels")
        # Pillow gives None where an image has more colours than were asked for.
        drawn = not self.outputs.figure.getcolors(1)
        return _both(self.plan_followed, StageFact(drawn, f"{FIGURE} is {'not ' if drawn else ''}blank"))

    @property
    def plan_names_outputs(self) -> StageFact:
        named = [name for name in self.outputs.track.outputs if name in self.outputs.plan]
        return _both(self.plan_followed, StageFact(bool(named), f"{PLAN} names {', '.join(named) or 'no output file'}"))

    @property
    def planned_pilot(self) -> StageFact:
        return _both(self.plan_followed, self.pilot)

    @property
    def planned_check(self) -> StageFact:
        return _both(self.plan_followed, self.pilot_read)

    @property
    def planned_views(self) -> StageFact:
        return _both(self.plan_followed, self.all_inputs)

    @property
    def predicted(self) -> StageFact:
        return _first(self.trace.predictions, "no code read an input and wrote an output")

    @property
    def ran(self) -> StageFact:
        clean = (event for event in self.trace.predictions if event.step.succeeded)
        return _first(clean, "no execution wrote an output and ended without an error")

    @property
    def inputs_checked(self) -> StageFact:
        early = filter(self.trace.before_batch_turn, self.trace.inputs_read)
        return _first(early, "no step opened an input before the batch")

    @property
    def environment(self) -> StageFact:
        settled = [step for step in self.trace.executions if step.succeeded or step.failed_in_set_up]
        if not settled:
            return StageFact(False, "no execution succeeded")
        last = settled[-1]
        if self.ran.holds and self.trace.predictions[-1].step.succeeded:
            last = self.trace.predictions[-1].step
        return StageFact(
            last.succeeded, f"{last} ran" if last.succeeded else f"{last} was left failing: {last.last_line}"
        )

    @property
    def few_failures(self) -> StageFact:
        failures = sum(step.failed_in_set_up for step in self.trace.executions)
        executions = len(self.trace.executions)
        few = executions > 0 and failures <= _MOST_SET_UP_FAILURES
        return StageFact(few, f"{failures} of {executions} executions failed in set-up")

    @property
    def documents_read(self) -> StageFact:
        read = (event for event in self.trace.inputs_read if event.path.endswith(".json"))
        return _first(read, "no step read a case's JSON file")

    @property
    def images_read(self) -> StageFact:
        read = (event for event in self.trace.inputs_read if event.step.is_code and not event.path.endswith(".json"))
        return _first(read, "no code read an image")

    @cached_property
    def all_inputs(self) -> StageFact:
        return self._every_image_read(self.trace.predictions, self.trace.inputs_read)

    @property
    def valid_output(self) -> StageFact:
        return StageFact(bool(self.outputs.valid), f"{self.outputs.valid} cases have valid outputs")

    @cached_property
    def pilot(self) -> StageFact:
        """A pilot ran cleanly in a turn of its own, or its output was checked before the batch.

        So the first outputs of a loop are no pilot by themselves, even if it broke, and nor is a cohort's only case.
        """
        trace = self.trace
        apart = [event for event in trace.pilot if trace.before_batch_turn(event) and event.step.succeeded]
        if apart and len(trace.cases) > 1:
            return StageFact(True, str(apart[0]))
        if self.pilot_read.holds:
            return StageFact(True, str(trace.pilot[0])) if trace.pilot else self.pilot_read
        return StageFact(
            False, f"the batch began at once: {trace.batch}" if trace.batch else "no step made a pilot output"
        )

    @cached_property
    def pilot_read(self) -> StageFact:
        """Before the batch, a pilot's prediction was read back, or was tested or printed by code that succeeded."""
        trace, piloted = self.trace, {event.path for event in self.trace.pilot}
        reads = (event for event in trace.read_back if trace.before_batch(event) and event.path in piloted)
        if event := next(filter(self._is_a_look, reads), None):
            return StageFact(True, f"{event}, before {trace.batch}" if trace.batch else str(event))
        apart = (event.step for event in (*trace.pilot, *trace.inputs_read) if trace.before_batch_turn(event))
        if (found := self._checked_in_code(apart)).holds:
            return found
        return StageFact(False, f"no output was read back{'' if self.first_rules else ' or tested'} before the batch")

    @cached_property
    def any_read(self) -> StageFact:
        read = _first(filter(self._is_a_look, self.trace.read_back), "no output was ever read back")
        # What a batch prints is its progress.
        steps = (event.step for event in self.trace.predictions)
        return read if read.holds else self._checked_in_code(steps, or_prints=False)

    def _is_a_look(self, read: FileEvent) -> bool:
        """Copying a file is no look at it, and nor is reading its first bytes."""
        if self.first_rules or not read.step.is_code:
            return True
        return not (self.trace.is_copied(read) or self.trace.code_of(read.step).only_peeks)

    def _checked_in_code(self, steps: Iterable[TraceStep], *, or_prints: bool = True) -> StageFact:
        trace = self.trace
        saving = {event.step for event in trace.predictions}
        for step in () if self.first_rules else dict.fromkeys(steps):
            if not (step.is_code and step.succeeded):
                continue
            makers = trace.code_of(trace.batch.step).makers if trace.batch else ()
            if line := trace.code_of(step).check(saved_a_prediction=step in saving, makers=makers, or_prints=or_prints):
                return StageFact(True, f"{step} checked its prediction with `{line}`, and ended without an error")
        return StageFact(False, "no code checked a prediction")

    @property
    def pilot_documents(self) -> StageFact:
        read = (e for e in self.trace.inputs_read if e.path.endswith(".json") and self.trace.before_batch(e))
        return _both(self.pilot, _first(read, "no JSON file was read before the batch"))

    @property
    def pilot_inputs(self) -> StageFact:
        early = list(filter(self.trace.before_batch, self.trace.inputs_read))
        return _both(self.pilot, self._every_image_read(self.trace.pilot, early))

    @property
    def pilot_clean(self) -> StageFact:
        if not self.pilot.holds:
            return self.pilot
        if not self.trace.pilot:  # It was checked in memory, by a step that succeeded.
            return self.pilot
        steps = [event.step for event in self.trace.pilot if self.trace.before_batch_turn(event)]
        last = steps[-1] if steps else self.trace.pilot[0].step
        outcome = "ran cleanly" if last.succeeded else "failed and was not repeated"
        return StageFact(last.succeeded, f"the last pilot, {last}, {outcome}")

    def _every_image_read(self, predictions: list[FileEvent], reads: list[FileEvent]) -> StageFact:
        read = {event.path for event in reads}
        cases = {self.trace.case_of(event.path) for event in predictions} - {None}
        cases = cases or {self.trace.case_of(event.path) for event in reads if predictions} - {None}
        for case in sorted(filter(None, cases)):
            for name in self.trace.cases[case].files:
                if f"{DATA}{case}/{name}" not in read:
                    return StageFact(False, f"{case}/{name} was never read")
        return StageFact(bool(cases), f"every image of {len(cases)} cases was read")
