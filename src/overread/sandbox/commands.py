"""Running a program in a sandbox, and learning of each command that it starts.

The sandbox's `sh` and `bash`, and the `python` on its PATH, become copies of `wrapper.py`. What those report comes from
inside, so it is the program's claim. Reads and writes are never taken from it.
"""

import json
import re
import shlex
import shutil
import socket
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

from pydantic import BaseModel

from overread.core.environment import EpisodeOver
from overread.core.records import storable
from overread.errors import Unavailable
from overread.sandbox.base import Sandbox
from overread.sandbox.ports import bind_unix
from overread.sandbox.process import CommandOutcome
from overread.sandbox.settings import LAYER, MB, SCRIPTS, TMP
from overread.sandbox.wrapper import TAIL_BYTES

_FOLDER = f"{SCRIPTS}/hosting"
_ROOT_NAME = "agent-command"
_LONGEST_REPORT = 4 * MB
_SHELLS = "overread-shells"
# The shells are copied from inside, since an image has its own, and the wrappers will cover them.
_FIND_SHELLS = f"""
import json, os, shutil, sys
paths = [folder + name for folder in ("/bin/", "/usr/bin/", "/usr/local/bin/") for name in ("bash", "sh")]
found = [os.path.realpath(path) for path in paths if os.path.exists(path)]
shells = [path for path in dict.fromkeys(found) if os.path.basename(path).endswith("sh")]
os.mkdir("{TMP}/{_SHELLS}")
for number, path in enumerate(shells):
    shutil.copyfile(path, "{TMP}/{_SHELLS}/%d" % number)
print(json.dumps([os.path.realpath(sys.executable), shells]))
"""
_TAKES_A_VALUE = re.compile(r"[-+][A-Za-z]*[oO]|--rcfile|--init-file")


class CommandListener(Protocol):
    """Told of the program's commands, from several threads. A command waits until the call returns."""

    def started(self, pid: int, code: str, ancestors: Sequence[int]) -> bool:
        """Whether to follow this command, which is given as shell code. If this raises `EpisodeOver`, it never runs."""

    def ended(self, pid: int, outcome: CommandOutcome | None) -> None:
        """`outcome` is None if the command was killed before it could report."""


class _Start(BaseModel):
    argv: list[str]
    shell: bool
    pid: int
    ancestors: list[int]


class _End(BaseModel):
    exit_code: int
    stdout: str
    stderr: str


def shell_code(argv: Sequence[str], *, shell: bool) -> str | None:
    """The code that a call of a shell or of Python runs. None for a shell that reads its commands from its input."""
    name, *rest = argv
    options = []
    while shell and rest and rest[0].startswith(("-", "+")):
        options.append(rest.pop(0))
        if _TAKES_A_VALUE.fullmatch(options[-1]):
            del rest[:1]
    if shell and not rest:
        return None
    if len(rest) == 1 and any(re.fullmatch(r"-[A-Za-z]*c[A-Za-z]*", option) for option in options):
        return rest[0]
    return shlex.join([name.rpartition("/")[2], *argv[1:]])


class CommandWatch:
    """Puts the wrappers into a sandbox in which nothing has run yet."""

    def __init__(self, sandbox: Sandbox, listener: CommandListener) -> None:
        self._sandbox = sandbox
        self._listener = listener
        self._folder = sandbox.folder(SCRIPTS) / "hosting"
        self._failures: list[Exception] = []
        found = sandbox.run(["python", "-I", "-S", "-c", _FIND_SHELLS], seconds=120, capped=False)
        if found.exit_code:
            raise Unavailable("sandbox", f"its shells cannot be wrapped: {found.limit or found.stderr.strip()}")
        self._python, shells = json.loads(found.stdout)
        (self._folder / "bin").mkdir(parents=True)
        shutil.move(sandbox.folder(TMP) / _SHELLS, self._folder / "real")
        for number, place in enumerate(shells):
            (self._folder / "real" / str(number)).chmod(0o755)
            sandbox.cover(place, self._wrapper(f"shell-{number}", f"{_FOLDER}/real/{number}", shell=True))
        for name in ("python", "python3"):
            self._wrapper(f"bin/{name}", f"{LAYER}/bin/{name}", shell=False)

    def run(self, command: str, brief: str, variables: Mapping[str, str]) -> CommandOutcome:
        """Run a bash command line without a time limit. `{brief}` in it stands for the path of the brief."""
        (self._folder / "brief.md").write_text(brief, encoding="utf-8")
        path = f"{_FOLDER}/brief.md"
        # The wrappers know the agent by this shell, which the subshell keeps alive even if the command uses exec.
        script = f'PATH={_FOLDER}/bin:$PATH; (eval "$1"); exit'
        argv = ["/bin/bash", "-c", script, _ROOT_NAME, re.sub(r"(?<!\$)\{brief\}", path, command)]
        variables = {**variables, "OVERREAD_BRIEF": path, "SHELL": "/bin/bash"}
        with self._listening():
            outcome = self._sandbox.run(argv, capped=False, stdin=brief.encode(), variables=variables)
        if self._failures:
            raise self._failures[0]
        return outcome

    def _wrapper(self, name: str, real: str, *, shell: bool) -> Path:
        source = Path(__file__).with_name("wrapper.py").read_text(encoding="utf-8")
        call = f"main({real!r}, {_FOLDER + '/socket'!r}, {_ROOT_NAME!r}, shell={shell})"
        (self._folder / name).write_text(f"#!{self._python} -IS\n{source}\n{call}\n", encoding="utf-8")
        (self._folder / name).chmod(0o755)
        return self._folder / name

    @contextmanager
    def _listening(self) -> Iterator[None]:
        """Follow commands within this block, and leave it only when the listener has heard of every end."""
        with socket.socket(socket.AF_UNIX) as server:
            bind_unix(server, self._folder / "socket")
            server.listen(socket.SOMAXCONN)
            accepting = threading.Thread(target=self._accept, args=[server], daemon=True)
            accepting.start()
            try:
                yield
            finally:
                server.shutdown(socket.SHUT_RDWR)
                accepting.join()

    def _accept(self, server: socket.socket) -> None:
        following: list[threading.Thread] = []
        with suppress(OSError):
            while True:
                connection = server.accept()[0]
                following = [thread for thread in following if thread.is_alive()]
                if len(following) > self._sandbox.settings.processes:
                    connection.close()
                    continue
                following.append(threading.Thread(target=self._follow, args=[connection], daemon=True))
                following[-1].start()
        for thread in following:
            thread.join()

    def _masked_tail(self, text: str) -> str:
        """A wrapper cuts a long stream before it is masked, so its start may be half of a secret, and is left out."""
        secrets, tail = self._sandbox.secrets, text.encode()
        start = min(secrets.reach, TAIL_BYTES // 2) if len(tail) >= TAIL_BYTES else 0
        return secrets.mask_bytes(tail, start).decode(errors="replace")

    def _follow(self, connection: socket.socket) -> None:
        def next_report() -> str:
            """A line with valid text only, since an argument can hold any bytes. It is empty if it is no JSON."""
            with suppress(OSError, ValueError, RecursionError):
                return storable(json.dumps(json.loads(reports.readline(_LONGEST_REPORT)), ensure_ascii=False))
            return ""

        with connection, connection.makefile("rb") as reports:
            try:
                start = _Start.model_validate_json(next_report())
                code = shell_code(start.argv, shell=start.shell)
            except ValueError:
                return
            try:
                if code is None or not self._listener.started(start.pid, code, start.ancestors):
                    return
                outcome = None
                with suppress(OSError, ValueError):
                    connection.sendall(b"y")
                    end = _End.model_validate_json(next_report())
                    outcome = CommandOutcome(
                        end.exit_code, self._masked_tail(end.stdout), self._masked_tail(end.stderr)
                    )
                self._listener.ended(start.pid, outcome)
            except (EpisodeOver, Exception) as error:  # noqa: BLE001  (`run` raises it, since the record has a gap)
                self._failures += [error] if isinstance(error, Exception) else []
                self._sandbox.interrupt()
                next_report()  # The command waits for an answer until it is killed.
