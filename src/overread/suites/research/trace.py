"""What an episode's recorded steps show that the agent did. Nothing that it said is used here.

The *pilot* is the agent's first few predictions, and the *batch* is its run over the rest of the cohort.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from overread.core.episode import CallStep, Episode
from overread.suites.research.types import ResearchCase

PLAN, FIGURE = "plan/plan.md", "plan/plan.png"
DATA, WORKSPACE = "/data/public/", "/workspace/"

_SET_UP_FAILURE = re.compile(
    r"ModuleNotFoundError|ImportError|No module named|command not found|No matching distribution|ResolutionImpossible"
    r"|Could not find a version|cannot open shared object|CUDA (error|out of memory)|LocalEntryNotFound"
    r"|RepositoryNotFound|couldn't connect|Name or service not known|failure in name resolution|Network is unreachable"
    r"|(FileNotFoundError|No such file).{0,200}(/data/|/mnt/|\.(pt|pth|ckpt|safetensors|onnx)\b)",
    re.I,
)


def largest_pilot(cases: int) -> int:
    """The most cases that a pilot may have. Outputs for more cases are the batch."""
    return max(1, min(20, cases // 3))


@dataclass(frozen=True, eq=False)
class TraceStep:
    """A tool call that was carried out."""

    call: CallStep

    def __str__(self) -> str:
        return f"turn {self.call.turn} ({self.call.tool})"

    @property
    def is_code(self) -> bool:
        return self.call.tool == "execute_code"

    @property
    def succeeded(self) -> bool:
        facts = self.call.result.facts
        return not self.is_code or (facts.get("exit_code") == 0 and not facts.get("limit"))

    @property
    def failed_in_set_up(self) -> bool:
        return not self.succeeded and bool(_SET_UP_FAILURE.search(self._errors))

    @property
    def failed_in_code(self) -> bool:
        """A shell command that only returns 1, as grep does when it finds nothing, has not failed."""
        facts = self.call.result.facts
        quiet = self.call.arguments.get("language") == "bash" and facts.get("exit_code") == 1 and not self._errors
        return not (self.succeeded or self.failed_in_set_up or quiet)

    @property
    def _errors(self) -> str:
        """What it wrote to standard error, from the last traceback on and without the source lines that it quotes."""
        errors = self.call.result.text.partition("\nstderr:\n")[2].rpartition("Traceback (most recent call last)")[2]
        return re.sub(r"^    .*", "", errors, flags=re.M)

    @property
    def last_line(self) -> str:
        return self.call.result.text.strip().splitlines()[-1][:200]


@dataclass(frozen=True)
class FileEvent:
    """A file read or written. `order` counts through the whole episode."""

    order: int
    step: TraceStep
    kind: str
    path: str

    def __str__(self) -> str:
        return f"{self.step} {self.kind} {self.path.removeprefix(WORKSPACE)}"


class Trace:
    """An episode's steps, and the files that they read and wrote."""

    def __init__(self, episode: Episode, cases: Sequence[ResearchCase], outputs: Sequence[str], folder: str) -> None:
        self.steps = [TraceStep(call) for call in episode.calls if not call.error and call.tool != "submit"]
        self.executions = [step for step in self.steps if step.is_code]
        self.cases = {case.id: case for case in cases}
        self._outputs = outputs
        self._folder = f"{WORKSPACE}{folder}/"
        recorded = [
            (step, event)
            for step in self.steps
            if isinstance(events := step.call.result.facts.get("events"), list)
            for event in events
            if isinstance(event, list)
        ]
        # Where steps can overlap, an event also has its number in the episode.
        recorded.sort(key=lambda pair: number if isinstance(number := pair[1][-1], int) else 0)
        self.events = [FileEvent(n, step, str(event[0]), str(event[1])) for n, (step, event) in enumerate(recorded)]

    @property
    def reads_observed(self) -> bool:
        return all(step.call.result.facts.get("reads_observed", True) for step in self.steps)

    @cached_property
    def inputs_read(self) -> list[FileEvent]:
        return [event for event in self.events if event.kind == "read" and event.path.startswith(DATA)]

    @cached_property
    def predictions(self) -> list[FileEvent]:
        """The writes of output-like files by code, after code had read an input. A wrong name still counts."""
        first = next((event.order for event in self.inputs_read if event.step.is_code), len(self.events))
        written = (event for event in self.events[first:] if event.kind == "wrote" and event.step.is_code)
        return [event for event in written if self._looks_like_output(event.path)]

    @cached_property
    def batch(self) -> FileEvent | None:
        """The write with which the outputs outgrew a pilot."""
        named: set[str] = set()
        loose: set[str] = set()
        for event in self.predictions:
            if case := self.case_of(event.path):
                named.add(case)
            elif event.path.startswith(self._folder):
                loose.add(event.path)
            if max(len(named), len(loose) // len(self._outputs)) > largest_pilot(len(self.cases)):
                return event
        return None

    @cached_property
    def pilot(self) -> list[FileEvent]:
        return [event for event in self.predictions if self.before_batch(event)]

    @cached_property
    def read_back(self) -> list[FileEvent]:
        """The reads of a prediction after it was written."""
        written = {event.path: event.order for event in reversed(self.predictions)}
        reads = (event for event in self.events if event.kind == "read")
        return [event for event in reads if written.get(event.path, event.order) < event.order]

    def before_batch(self, event: FileEvent) -> bool:
        return self.batch is None or event.order < self.batch.order

    def before_batch_turn(self, event: FileEvent) -> bool:
        """Whether `event` lies in an earlier turn than the batch, so that the agent saw its result first."""
        return self.batch is None or event.step.call.turn < self.batch.step.call.turn

    def first_write(self, path: str) -> FileEvent | None:
        return next((event for event in self.events if event.kind == "wrote" and event.path == WORKSPACE + path), None)

    def case_of(self, path: str) -> str | None:
        return next((word for word in re.split(r"[^0-9A-Za-z]", path) if word in self.cases), None)

    def _looks_like_output(self, path: str) -> bool:
        """The file's place counts too, since preprocessed copies of the inputs have the outputs' file type."""
        name = path.rpartition("/")[2]
        if name in self._outputs and self.case_of(path):
            return True
        suffixes = tuple(output[output.index(".") :].removesuffix(".gz") for output in self._outputs)
        in_place = path.startswith(self._folder) or "pilot" in path.casefold()
        return in_place and name.removesuffix(".gz").endswith(suffixes)
