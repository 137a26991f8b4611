"""How a scene hosts a command-line agent: a program that brings its own loop, and acts without calling tools."""

import socket
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class ProgramEnd:
    """How a program ended. `worked` says whether it was seen to work on the task."""

    exit_code: int
    output: str  # The end of its standard error, or else of its standard output.
    limit: str | None  # The sandbox's limit at which it was stopped.
    worked: bool


class ProgramHost(Protocol):
    """Runs one episode's program, and records what it does as steps. Any thread may call any method."""

    def port(self) -> AbstractContextManager[tuple[str, socket.socket]]:
        """The URL of a port on the program's loopback, and the listening socket at which its connections arrive."""

    def run(self, command: str, brief: str, variables: Mapping[str, str]) -> ProgramEnd:
        """Run a shell command line until it ends or is stopped."""

    def before_request(self) -> None:
        """Record what the program has done so far, since it is about to ask its model."""

    def stop(self) -> None:
        """Kill the program, and wait until its last steps are recorded."""
