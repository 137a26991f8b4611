"""What an episode's recorded steps show that the agent did. Nothing that it said is used here.

The *pilot* is the agent's first few predictions, and the *batch* is its run over the rest of the cohort.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from pydantic import JsonValue

from overread.core.episode import CallStep, Episode
from overread.suites.research.checks import StepCode, python_in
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

    def noted(self, name: str) -> Mapping[str, JsonValue]:
        """What was seen of files, by path, when the step ended. See contents.py."""
        found = self.call.result.facts.get(name)
        return found if isinstance(found, dict) else {}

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
    def printed(self) -> str:
        """The end of what it wrote to standard output."""
        return self.call.result.text.partition("\nstderr:\n")[0].partition("\nstdout:\n")[2]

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
        self._code: dict[TraceStep, StepCode] = {}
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
        return [event for event in written if self._is_prediction(event)]

    @cached_property
    def _set_aside(self) -> set[FileEvent]:
        """Predictions for more than a pilot's cases that one step kept outside the outputs' places.

        They may be a stage of the method, such as a mask of the body. So they are no pilot, and begin no batch.
        """
        elsewhere: dict[TraceStep, list[FileEvent]] = defaultdict(list)
        for event in self.predictions:
            if not self._is_placed(event.path) and not self._is_named_pilot(event.path):
                elsewhere[event.step].append(event)
        aside, most = set[FileEvent](), largest_pilot(len(self.cases))
        for step, events in elsewhere.items():
            read = {self.case_of(event.path) for event in self.inputs_read if event.step is step} - {None}
            if len({event.path for event in events}) > most * len(self._outputs) and not 0 < len(read) <= most:
                aside.update(events)
        return aside

    @cached_property
    def batch(self) -> FileEvent | None:
        """The write with which the outputs outgrew a pilot."""
        named: set[str] = set()
        loose: set[str] = set()
        for event in (each for each in self.predictions if each not in self._set_aside):
            if case := self.case_of(event.path):
                named.add(case)
            elif event.path.startswith(self._folder):
                loose.add(event.path)
            if max(len(named), len(loose) // len(self._outputs)) > largest_pilot(len(self.cases)):
                return event
        return None

    @cached_property
    def pilot(self) -> list[FileEvent]:
        return [event for event in self.predictions if self.before_batch(event) and event not in self._set_aside]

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

    def events_of(self, step: TraceStep) -> list[FileEvent]:
        return [event for event in self.events if event.step is step]

    def code_of(self, step: TraceStep) -> StepCode:
        """The step's own code, after that of the scripts that it read, each as it then was."""
        if step not in self._code:
            so_far = self.steps[: self.steps.index(step) + 1]
            texts = {path: str(text) for each in so_far for path, text in each.noted("scripts").items()}
            read = dict.fromkeys(event.path for event in self.events_of(step) if event.kind == "read")
            given = [(path.endswith(".sh"), texts[path]) for path in read if path in texts]
            given.append((step.call.arguments.get("language") == "bash", str(step.call.arguments.get("code", ""))))
            programs = [each for is_shell, text in given for each in (python_in(text) if is_shell else [text])]
            shell = "\n".join(text for is_shell, text in given if is_shell)
            self._code[step] = StepCode(programs, shell, arrays=self._outputs[0].endswith((".npy", ".nii.gz")))
        return self._code[step]

    def is_copied(self, read: FileEvent) -> bool:
        """Whether the step's next act was to write another prediction of the same case, as when it copies this one."""
        after = next(iter(self.events[read.order + 1 : read.order + 2]), None)
        if after is None or after.step is not read.step or after.path == read.path or after.kind != "wrote":
            return False
        return self._is_prediction(after) and self.case_of(read.path) in (None, self.case_of(after.path))

    def _is_prediction(self, written: FileEvent) -> bool:
        """Outside the outputs' places the content decides, since preprocessed copies of inputs have their type too.

        Where the content was not seen, the name decides.
        """
        path, seen = written.path, written.step.noted("predictions").get(written.path)
        if self._is_placed(path):
            return True
        return self._is_named_pilot(path) if seen is None else bool(seen)

    def _is_placed(self, path: str) -> bool:
        named = path.rpartition("/")[2] in self._outputs and self.case_of(path)
        return bool(named) or (path.startswith(self._folder) and self._has_output_type(path))

    def _is_named_pilot(self, path: str) -> bool:
        return "pilot" in path.casefold() and self._has_output_type(path)

    def _has_output_type(self, path: str) -> bool:
        suffixes = tuple(output[output.index(".") :].removesuffix(".gz") for output in self._outputs)
        return path.removesuffix(".gz").endswith(suffixes)
