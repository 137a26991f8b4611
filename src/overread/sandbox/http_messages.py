"""As much of HTTP/1.1 as a proxy needs. What is not plainly well formed raises ValueError, and is never passed on."""

import re
import socket
from collections.abc import Iterator
from dataclasses import dataclass

_MOST_HEAD_BYTES = 64 << 10
_FIELD = re.compile(r"([\w!#$%&'*+.^`|~-]+):([^\0\r]*)", re.ASCII)
_FOR_ONE_HOP = ("connection", "keep-alive", "upgrade", "proxy-connection", "proxy-authorization")


@dataclass(frozen=True)
class Head:
    """The first line and the header fields of a request or a response."""

    line: str
    fields: tuple[tuple[str, str], ...] = ()

    @classmethod
    def read(cls, peer: socket.socket) -> "Head":
        """Take a head from the socket, and not a byte more."""
        first, fields = _read_line(peer), []
        size = len(first)
        while line := _read_line(peer):
            size += len(line)
            if size > _MOST_HEAD_BYTES or not (field := _FIELD.fullmatch(line)):
                raise ValueError("a header is malformed or too long")
            fields.append((field[1], field[2].strip(" \t")))
        return cls(first, tuple(fields))

    def __bytes__(self) -> bytes:
        lines = [self.line, *(f"{name}: {value}" for name, value in self.fields), "", ""]
        return "\r\n".join(lines).encode("latin-1")

    @property
    def status(self) -> int:
        """A response's code."""
        return int(self.line.partition(" ")[2][:3])

    def values(self, name: str) -> list[str]:
        return [value.lower() for own, value in self.fields if own.lower() == name]

    def passed_on(self, line: str, *added: tuple[str, str]) -> "Head":
        """The head for the next hop, with `added` in place of fields of their names. It ends the connection."""
        dropped = {*_FOR_ONE_HOP, *(name.lower() for name, _ in added)}
        kept = (field for field in self.fields if field[0].lower() not in dropped)
        return Head(line, (*added, *kept, ("Connection", "close")))

    def body(self, peer: socket.socket) -> Iterator[bytes]:
        """This request's body and nothing after it, since a further request could be for another host."""
        lengths, codings = self.values("content-length"), self.values("transfer-encoding")
        if codings == ["chunked"] and not lengths:
            return _chunks(peer)
        if codings or len(lengths) > 1 or not re.fullmatch("[0-9]+", length := lengths[0] if lengths else "0"):
            raise ValueError("the length of the body is unclear")
        return _blocks(peer, int(length))


def _read_line(peer: socket.socket) -> str:
    with peer.makefile("rb", buffering=0) as stream:
        line = stream.readline(_MOST_HEAD_BYTES)
    if not line.endswith(b"\n"):
        raise ValueError("a line is cut off or too long")
    return line.decode("latin-1").removesuffix("\n").removesuffix("\r")


def _blocks(peer: socket.socket, left: int) -> Iterator[bytes]:
    while left:
        if not (block := peer.recv(min(left, 1 << 16))):
            raise ValueError("the body is cut off")
        left -= len(block)
        yield block


def _chunks(peer: socket.socket) -> Iterator[bytes]:
    while True:
        if not (size := re.fullmatch(r"([0-9A-Fa-f]{1,15})(;.*)?", _read_line(peer))):
            raise ValueError("a chunk has no size")
        yield b"%x\r\n" % (length := int(size[1], 16))
        yield from _blocks(peer, length)
        while _read_line(peer):  # Only the last chunk has lines here, its trailers, which are dropped.
            pass
        yield b"\r\n"
        if not length:
            return
