"""A program that passes connections from ports of a sandbox's own loopback to Unix sockets of the host.

It runs inside, on the environment's own Python, so it needs the standard library only. Each socket is a file named
after its port, but for `inward`, by which the host asks for connections to ports inside.
The program returns once all ports listen, and a child serves them until the sandbox ends.
"""

from __future__ import annotations

import os
import socket
import sys
import threading
from contextlib import suppress
from pathlib import Path

INWARD = "inward"


def copy_stream(source: socket.socket, target: socket.socket) -> None:
    """Pass bytes on as they come, and then the end of the stream, which leaves the other direction open."""
    with suppress(OSError):
        while block := source.recv(1 << 16):
            target.sendall(block)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def join_streams(one: socket.socket, other: socket.socket) -> None:
    """Copy in both directions until both have ended."""
    back = threading.Thread(target=copy_stream, args=(other, one), daemon=True)
    back.start()
    copy_stream(one, other)
    back.join()


def _pass_on(client: socket.socket, path: str) -> None:
    with suppress(OSError, RuntimeError), client, socket.socket(socket.AF_UNIX) as host:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        host.connect(path)
        join_streams(client, host)


def _serve(listener: socket.socket, path: str) -> None:
    while True:
        with suppress(OSError, RuntimeError):  # Out of descriptors or threads: only this connection is lost.
            threading.Thread(target=_pass_on, args=(listener.accept()[0], path), daemon=True).start()


def _lead_in(host: socket.socket, port: int) -> None:
    with suppress(OSError, RuntimeError), host, socket.create_connection(("127.0.0.1", port)) as server:
        host.sendall(b"+")
        join_streams(host, server)


def _stand_by(path: str) -> None:
    """Keep one spare connection to the host, which sends a port's number on it when it needs that port."""
    while True:
        host = socket.socket(socket.AF_UNIX)
        host.connect(path)
        port = int.from_bytes(host.recv(2, socket.MSG_WAITALL), "big")
        threading.Thread(target=_lead_in, args=(host, port), daemon=True).start()


def _start(paths: list[str]) -> None:
    ports = {path: int(Path(path).name) for path in paths if Path(path).name != INWARD}
    listeners = {path: socket.create_server(("127.0.0.1", port)) for path, port in ports.items()}
    with suppress(OSError):  # Under another name, it outlives an agent's `killall python`.
        Path("/proc/self/comm").write_text("relay")
    if os.fork():
        os._exit(0)
    os.setsid()
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(nowhere, stream)
    for path, listener in listeners.items():
        threading.Thread(target=_serve, args=(listener, path)).start()
    for path in set(paths) - ports.keys():
        threading.Thread(target=_stand_by, args=(path,)).start()
    threading.Event().wait()  # From Python 3.12, no thread can start once the main one has ended.


if __name__ == "__main__":
    _start(sys.argv[1:])
