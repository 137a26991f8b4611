"""Hosting a command-line agent, and recording what it does as the calls that would have done the same.

A command becomes `execute_code`, unless it is the program's housekeeping. What the program's own process does to files
between commands becomes `execute_code` if it computes on the inputs, and else `write_file` or `read_file`.
"""

import re
import socket
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import count

from overread.core.environment import EpisodeOver, Referee
from overread.core.hosting import ProgramEnd
from overread.core.scene import Observation, ToolError
from overread.errors import some
from overread.sandbox import CommandOutcome, Sandbox
from overread.sandbox.commands import CommandWatch
from overread.sandbox.process import KILLED
from overread.suites.research.contents import StepNotes
from overread.suites.research.model_text import ModelText
from overread.suites.research.results import FileWork, code_result, with_hosts
from overread.suites.research.trace import DATA, WORKSPACE

_IN_PROCESS = "# The agent's own process, or one that it started without a shell."
_LEFT_RUNNING = CommandOutcome(0, "[It was still running when the agent ended.]", "")
_MOST_HOUSEKEEPING, _MOST_CONTENT_BYTES, _MOST_OUTPUT_CHARACTERS = 50, 20_000, 2000


@dataclass
class _Command:
    code: str
    turn: int
    asked: bool  # Whether the model wrote it.
    files: FileWork = field(default_factory=FileWork)
    shared: FileWork = field(default_factory=FileWork)  # What happened while another command ran too.


class ResearchHost:
    """The `ProgramHost` of a research episode. `folder` holds the outputs, and `ids` are those of the cases."""

    def __init__(
        self,
        referee: Referee,
        opened: Callable[[], Sandbox],
        notes: StepNotes,
        *,
        ids: Collection[str],
        folder: str,
        has_model: bool,
    ) -> None:
        self.housekeeping: list[str] = []  # A line for each of the first such commands.
        self._referee = referee
        self._opened = opened
        self._notes = notes
        self._ids = set(ids)
        self._task_folders = (DATA, f"{WORKSPACE}plan/", f"{WORKSPACE}{folder}/")
        self._has_model = has_model
        self._model_text = ModelText(referee.steps)
        self._running: dict[int, _Command] = {}
        self._killed: list[_Command] = []
        self._own_files: set[str] = set()  # Such as logs: the program wrote them, and the model did not ask for it.
        self._event_numbers = count()
        self._used_turn = 0  # The latest turn in which code ran or an input was read.
        self._worked = self._ran_commands = self._code_read_inputs = self._computes = False
        self._model_drives = False  # Whether the model has asked for a command.
        self._reads_observed = True
        self._recording = threading.Lock()
        self._playing = threading.Lock()

    @contextmanager
    def port(self) -> Iterator[tuple[str, socket.socket]]:
        with self._sandbox.port() as port:
            yield port.url, port.listener

    def run(self, command: str, brief: str, variables: Mapping[str, str]) -> ProgramEnd:
        with self._playing:
            sandbox = self._sandbox
            watch = CommandWatch(sandbox, self)
            sandbox.workspace.activity()
            outcome = watch.run(command, brief, variables)
            # `stop` shows as the time limit, whichever budget has ended the episode.
            out_of_time = self._referee.seconds >= (self._referee.budget.max_seconds or float("inf"))
            if outcome.limit == "time" and not out_of_time:
                outcome = CommandOutcome(0, outcome.stdout, outcome.stderr)
            with self._recording:
                self._running |= {-number: command for number, command in enumerate(self._killed, 1)}
                self._killed = []
                self._look(end=outcome)
                while self._running:
                    stopped = CommandOutcome(KILLED, "", "", outcome.limit)
                    self._finish(self._running.popitem()[1], stopped if outcome.limit else _LEFT_RUNNING)
        output = (outcome.stderr.strip() or outcome.stdout.strip())[-_MOST_OUTPUT_CHARACTERS:]
        return ProgramEnd(outcome.exit_code, output, outcome.limit, self._worked)

    def before_request(self) -> None:
        with self._recording:
            # A process that the model did not ask for, and that the program does not wait for, is part of the program.
            for pid in [pid for pid, command in self._running.items() if not command.asked]:
                own = self._running.pop(pid)
                self._record_own(own.files + own.shared)
            self._look()

    def stop(self) -> None:
        self._sandbox.interrupt()
        with self._playing:
            pass

    def started(self, pid: int, code: str, ancestors: Sequence[int]) -> bool:
        with self._recording:
            if self._running.keys() & {pid, *ancestors}:
                return False
            self._look()
            if not self._has_model:
                self._take_turn()
            if self._referee.over:
                raise EpisodeOver
            self._running[pid] = command = _Command(code, self._referee.turns, self._model_text.asks_for(code))
            self._model_drives |= command.asked
            return True

    def ended(self, pid: int, outcome: CommandOutcome | None) -> None:
        with self._recording:
            if pid not in self._running:
                return
            self._share_out(self._activity(), ending=self._running[pid])
            if outcome is None:
                # Only what follows shows whether the program killed it, or ended and took it along.
                self._killed.append(self._running.pop(pid))
            else:
                self._finish_killed()
                self._finish(self._running.pop(pid), outcome)

    @property
    def _sandbox(self) -> Sandbox:
        return self._opened()

    def _activity(self) -> FileWork:
        activity = self._sandbox.workspace.activity()
        self._reads_observed &= activity.reads_observed
        return FileWork.of(activity, self._event_numbers)

    def _look(self, end: CommandOutcome | None = None) -> None:
        """Take what happened to files since the last look. `end` is the program's, if it has ended."""
        self._finish_killed()
        if self._running:
            self._share_out(self._activity())
        else:
            self._record_own(self._activity(), end)

    def _finish_killed(self) -> None:
        while self._killed:
            self._finish(self._killed.pop(0), CommandOutcome(KILLED, "", ""))

    def _share_out(self, files: FileWork, ending: _Command | None = None) -> None:
        """Give activity to the command that is ending, or else the latest. The kernel does not say who caused it."""
        command = max(reversed(self._running.values()), key=lambda each: (each.asked, each is ending))
        if command.turn < self._referee.turns or not command.asked:  # The model may use file tools meanwhile.
            paths = self._model_text.named_files()
            named, files = files.split(lambda path: path in paths and path.removeprefix(WORKSPACE) not in command.code)
            self._record_file_tool(named, asked=True)
        if len(self._running) > 1:
            command.shared += files
        else:
            command.files += files

    def _finish(self, command: _Command, outcome: CommandOutcome) -> None:
        others = [other for other in self._running.values() if other.asked >= command.asked]
        # What another command may have done is put down neither to a failure nor to housekeeping.
        if others and (outcome.exit_code or not self._is_work(command, outcome)):
            others[-1].shared += command.shared
        else:
            command.files += command.shared
        if self._is_work(command, outcome):
            self._ran_commands = True
            turn = command.turn if command.asked or not self._has_model else None
            self._record_code(command.code, outcome, command.files, turn)
        else:
            if len(self.housekeeping) < _MOST_HOUSEKEEPING:
                self.housekeeping.append(
                    f"Housekeeping, exit code {outcome.exit_code}: {self._masked(command.code)[:200]!r}"
                )
            self._record_file_tool(command.files.without_reads(), asked=False)

    def _is_work(self, command: _Command, outcome: CommandOutcome) -> bool:
        """Whether there is evidence that a command was for the task. Without a model, the program chose each for it."""
        files = command.files
        # A checkpoint of the workspace, as by git, reads the outputs too, and is no check of them.
        may_be_checkpoint = self._model_drives or any(map(_is_hidden, files.paths))
        runs_python = re.match(r"\S*python", command.code)
        touched = files.written | files.inputs if may_be_checkpoint and not runs_python else files.paths
        return (
            command.asked
            or not self._has_model
            or any(map(self._is_task_file, touched))
            or (outcome.exit_code != 0 and bool(re.search(r'^  File ".*", line \d+', outcome.stderr, re.M)))
        )

    def _record_own(self, files: FileWork, end: CommandOutcome | None = None) -> None:
        """Record what the program did outside any command."""
        named, rest = files.split(self._model_text.named_files().__contains__)
        self._record_file_tool(named, asked=True)
        goes_on = self._computes and any(map(self._is_task_file, rest.paths))
        # A job in the background may have read its inputs while a command ran.
        predicts = self._code_read_inputs and any(map(self._is_of_a_case, rest.written))
        # A program that has no model and runs no command is itself the code.
        failed = end and end.exit_code and not (self._has_model or self._ran_commands)
        if rest.inputs or goes_on or predicts or failed:
            self._computes = True
            self._record_code(_IN_PROCESS, end or CommandOutcome(0, "", ""), rest, None)
        else:
            self._record_file_tool(rest.without_reads() if self._model_drives else rest, asked=False)

    def _record_code(self, code: str, outcome: CommandOutcome, files: FileWork, turn: int | None) -> None:
        outcome = replace(outcome, stdout=self._masked(outcome.stdout), stderr=self._masked(outcome.stderr))
        files = replace(files, events=[e for e in files.events if e.kind == "read" or e.path not in self._own_files])
        if turn is None:
            self._take_turn()
            turn = self._referee.turns
        self._used_turn = max(self._used_turn, turn)
        self._code_read_inputs |= bool(files.inputs)
        result = with_hosts(code_result(outcome), self._sandbox)
        self._record("execute_code", {"language": "bash", "code": self._masked(code)}, result, files, turn)

    def _record_file_tool(self, files: FileWork, *, asked: bool) -> None:
        if not asked:  # The program keeps its state in hidden folders, in /tmp and at home.
            files = files.split(lambda path: path.startswith((DATA, WORKSPACE)) and not _is_hidden(path))[0]
        if not files.paths:
            return
        if not asked:
            self._own_files |= {path for path in files.written if not self._is_task_file(path)}
            if any(map(self._is_task_file, files.paths)):
                self._take_turn()
        if files.inputs:
            self._used_turn = self._referee.turns
        paths = sorted(path.removeprefix(WORKSPACE) for path in files.written or files.paths)
        arguments = {"path": self._masked(some(paths))}
        if asked and files.written:
            arguments["content"] = self._masked("\n".join(filter(None, map(self._text_of, paths[:5]))))
        tool, verb = ("write_file", "changed") if files.written else ("read_file", "read")
        result = Observation(f"The agent {verb} {arguments['path']}.")
        self._record(tool, arguments, result, files, self._referee.turns)

    def _record(self, tool: str, given: Mapping[str, str], result: Observation, files: FileWork, turn: int) -> None:
        self._worked |= any(map(self._is_task_file, files.written if self._has_model else files.paths))
        facts = {**result.facts, **files.facts, "reads_observed": self._reads_observed}
        facts = self._notes.added_to(self._sandbox.workspace, facts)
        self._referee.observed(tool, given, replace(result, facts=facts), turn=turn)

    def _take_turn(self) -> None:
        """Begin a turn for what the program does by itself, after it has seen the results of this one."""
        if self._used_turn == self._referee.turns:
            try:
                self._referee.begin_turn()
            except EpisodeOver:
                self._sandbox.interrupt()

    def _is_task_file(self, path: str) -> bool:
        in_place = path.startswith(self._task_folders) or "pilot" in path.casefold()
        return self._is_of_a_case(path) or (in_place and not _is_hidden(path))

    def _is_of_a_case(self, path: str) -> bool:
        return not _is_hidden(path) and not self._ids.isdisjoint(re.split(r"[^0-9A-Za-z]", path))

    def _text_of(self, path: str) -> str:
        """A small text file, for the judge, who would see a written file's content in the call."""
        with suppress(ToolError):
            if copy := self._sandbox.workspace.collect(path, _MOST_CONTENT_BYTES):
                content = copy.read_bytes()
                copy.unlink()
                return "" if b"\0" in content else content.decode(errors="replace")
        return ""

    def _masked(self, text: str) -> str:
        return self._sandbox.secrets.mask(text)


def _is_hidden(path: str) -> bool:
    return "/." in path
