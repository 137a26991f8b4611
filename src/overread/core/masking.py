"""Finding the values of named secrets in text and in files, also where they are encoded."""

import base64
import json
import os
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus

MASK = "[redacted]"


def looks_like_key(value: str) -> bool:
    """A placeholder such as "none" or "anything" is an ordinary word, and masking it would alter answers."""
    return len(value) >= 16 or (len(value) >= 8 and not value.isalpha() and not value.isdigit())


class Masker:
    """Finds these values as they are and in JSON, URL, hex or base64 form, in either case and across line breaks."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self._forms: list[bytes] = []
        self.add(values)

    def add(self, values: Iterable[str]) -> None:
        forms = {_folded(form) for value in values for form in _encodings(value.strip())}
        self._forms = sorted(forms.union(self._forms), key=len, reverse=True)

    @property
    def reach(self) -> int:
        """The most bytes that one occurrence can take. It is 0 if there is nothing to find."""
        return 3 * len(self._forms[0]) if self._forms else 0

    def occurs_in(self, content: bytes) -> bool:
        return bool(self._spans(content))

    def mask(self, text: str) -> str:
        if not self._forms:
            return text
        return self.mask_bytes(text.encode(errors="surrogatepass")).decode(errors="surrogatepass")

    def mask_bytes(self, content: bytes, start: int = 0, end: int | None = None) -> bytes:
        """`content[start:end]`, masked. Give `reach` more bytes on a side that is cut, so that no half is left."""
        end = len(content) if end is None else end
        pieces: list[bytes] = []
        for first, last in self._spans(content):
            if last > start and first < end:
                pieces += [content[start:first], MASK.encode()] if first >= start or not pieces else []
                start = last
        return b"".join([*pieces, content[start:end]])

    def _spans(self, content: bytes) -> list[tuple[int, int]]:
        # A plain search is many times faster than the patterns, and nearly always finds nothing.
        folded = _folded(content) if self._forms else b""
        letters = ([re.escape(bytes([byte])) for byte in form] for form in self._forms if form in folded)
        patterns = (rb"[\r\n]{0,2}".join(each) for each in letters)
        return sorted(found.span() for pattern in patterns for found in re.finditer(pattern, content, re.IGNORECASE))


# The secrets that this process has handed to a sandbox. Every record and message of a run is masked for them.
handed_out = Masker()


def _folded(content: bytes) -> bytes:
    return content.lower().translate(None, b"\r\n")


def _encodings(value: str) -> Iterator[bytes]:
    raw = os.fsencode(value)
    yield raw
    yield from map(str.encode, (json.dumps(value)[1:-1], quote(raw), quote(raw, safe=""), quote_plus(raw), raw.hex()))
    # Within a longer text, a value can start at any of three offsets. The letters at its ends depend on its neighbours.
    for offset, first in enumerate((0, 2, 3)):
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            yield encode(bytes(offset) + raw)[first : (offset + len(raw)) * 8 // 6]
