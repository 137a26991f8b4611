"""Taking images past Inspect and the OpenAI client, which serialise and hash every one again in every turn.

They get a short stand-in for each image, which our HTTP client replaces. The server gets the same bytes.
"""

import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from overread.core.frame import Frame
from overread.errors import Unavailable

# Random, so that no text holds it. Hexadecimal digits are also valid base64.
_MARK = secrets.token_hex(16)
_STAND_IN = re.compile(f"{_MARK}([0-9a-f]{{64}})".encode())
_request: ContextVar[tuple[dict[str, Frame], set[str]]] = ContextVar("frames, and which of them are unsent")


def stand_in(frame: Frame) -> str:
    """What takes the place of the frame's base64 text."""
    return _MARK + frame.record.sha256


@contextmanager
def standing_in(frames: Iterable[Frame]) -> Iterator[set[str]]:
    """Within this block `filled` knows these frames. Gives the hashes of those that it has not yet put in a request."""
    known = {frame.record.sha256: frame for frame in frames}
    unsent = set(known)
    token = _request.set((known, unsent))
    try:
        yield unsent
    finally:
        _request.reset(token)


def require_sent(unsent: set[str]) -> None:
    """A reply to a stand-in must never be scored."""
    if unsent:
        raise Unavailable("harness_error", f"{len(unsent)} of the images did not reach the request")


def filled(body: bytes) -> bytes:
    """A request's body with each image in place of its stand-in."""
    parts = _STAND_IN.split(body)
    for position in range(1, len(parts), 2):
        known, unsent = _request.get()
        digest = parts[position].decode()
        parts[position] = known[digest].png_base64
        unsent.discard(digest)
    return b"".join(parts)
