"""Ports of the loopback that code sees, which lead to servers of the harness."""

import os
import shlex
import shutil
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from overread.core.loopback import LOOPBACK
from overread.sandbox.relay import INWARD

_FIRST_PORT = 24801  # below the ports that the kernel hands out
_LONGEST_SOCKET_PATH = 100  # bytes; Linux allows 107 and macOS 103
_ANSWER_SECONDS = 30

Inward = Callable[[int], socket.socket | None]
"""Connects to a port of the sandbox's own loopback, if anything listens there."""


@dataclass(frozen=True)
class Port:
    """Connections to `127.0.0.1:number` inside arrive at `listener`, a listening Unix or TCP socket of the host."""

    number: int
    listener: socket.socket

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.number}"


class Relay:
    """The Unix sockets in `folder`, which a sandbox with a loopback of its own shows read-only at `inside`."""

    def __init__(self, folder: Path, inside: str) -> None:
        self._folder = folder
        self._inside = inside
        self._names: list[str] = []

    @contextmanager
    def port(self) -> Iterator[Port]:
        number = next(number for number in count(_FIRST_PORT) if str(number) not in self._names)
        with self._listening(str(number)) as listener:
            yield Port(number, listener)

    @contextmanager
    def inward(self) -> Iterator[Inward]:
        """The way from the host to the ports inside, for the one command that starts within this block."""

        def connect(port: int) -> socket.socket | None:
            with suppress(OSError), listener.accept()[0] as spare:
                spare.settimeout(_ANSWER_SECONDS)
                spare.sendall(port.to_bytes(2))
                return spare.dup() if spare.recv(1) else None
            return None

        with self._listening(INWARD) as listener:
            listener.settimeout(_ANSWER_SECONDS)
            yield connect

    @contextmanager
    def _listening(self, name: str) -> Iterator[socket.socket]:
        self._folder.mkdir(exist_ok=True)
        shutil.copyfile(Path(__file__).with_name("relay.py"), self._folder / "relay.py")
        with socket.socket(socket.AF_UNIX) as listener:
            bind_unix(listener, self._folder / name)
            listener.listen(socket.SOMAXCONN)
            self._names.append(name)
            try:
                yield listener
            finally:
                self._names.remove(name)
                (self._folder / name).unlink(missing_ok=True)

    def setup(self, python: str) -> str:
        """Shell code that returns once the ports listen. It is empty if there are none."""
        paths = [f"{self._inside}/{name}" for name in ("relay.py", *self._names)]
        return f"{shlex.join([python, '-I', '-S', *paths])} </dev/null >&2 || exit; " if self._names else ""


@contextmanager
def host_port() -> Iterator[Port]:
    """A free port of the host, for code that shares the host's loopback and so needs no relay."""
    with socket.create_server((LOOPBACK, 0), backlog=socket.SOMAXCONN) as listener:
        yield Port(listener.getsockname()[1], listener)


def bind_unix(listener: socket.socket, path: Path) -> None:
    """Bind a Unix socket, even to a path that is longer than an address may be."""
    if len(os.fsencode(path)) <= _LONGEST_SOCKET_PATH:
        listener.bind(str(path))
        return
    folder = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        listener.bind(f"/proc/self/fd/{folder}/{path.name}")
    finally:
        os.close(folder)
