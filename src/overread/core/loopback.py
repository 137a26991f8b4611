"""What the servers for outside agents and for readers share: a port of this machine, a token, and how they stop."""

import hmac
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from overread.errors import InputError

LOOPBACK = "127.0.0.1"
TOKEN_VARIABLE = "OVERREAD_TOKEN"
_SHORTEST_TOKEN = 16


def listen(port: int, flag: str) -> socket.socket:
    """Take a port of this machine. `flag` is the one by which the user named it."""
    try:
        return socket.create_server((LOOPBACK, port))
    except (OSError, OverflowError) as error:
        fix = f"Choose another, or {flag} 0 for any free one."
        raise InputError(f"the port {port} cannot be used ({error})", fix=fix) from error


def chosen_token() -> str | None:
    """The token that the user set in the environment, if any."""
    token = os.environ.get(TOKEN_VARIABLE)
    if token and (len(token) < _SHORTEST_TOKEN or not all("!" <= character <= "~" for character in token)):
        cause = f"{TOKEN_VARIABLE} must be at least {_SHORTEST_TOKEN} ASCII characters, without spaces"
        raise InputError(cause, fix="Unset it to have a token made.")
    return token or None


def bears_token(authorization: bytes, token: str) -> bool:
    """Whether this Authorization header holds the token. The time that it takes tells nothing of the token."""
    scheme, _, given = authorization.partition(b" ")
    return scheme.lower() == b"bearer" and hmac.compare_digest(given, token.encode())


@contextmanager
def stopped_by_signals(stop: threading.Event) -> Iterator[None]:
    """Let SIGINT and SIGTERM set `stop`. Only a further SIGINT interrupts the writing of results."""
    received: list[int] = []

    def handle(number: int, _: object) -> None:
        if number == signal.SIGINT and received:
            raise KeyboardInterrupt
        received.append(number)
        # The interrupted code may hold the event's lock.
        threading.Thread(target=stop.set).start()

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def run_until(stop: threading.Event, transport: Callable[[], None]) -> threading.Thread:
    """Run `transport` until it ends or `stop` is set. Its thread is a daemon, as a read cannot be interrupted."""

    def run() -> None:
        try:
            transport()
        finally:
            stop.set()

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    # Python runs signal handlers only in this thread, and only when it wakes.
    while not stop.wait(0.2):
        pass
    return thread
