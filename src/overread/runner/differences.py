"""Describing where a replayed value first departs from the recorded one."""

import json
import math
from itertools import takewhile
from operator import eq

_ABSENT = object()
_SHOWN_CHARACTERS = 100
# Sums and projections differ in their last bits between processors.
_TOLERANCE = 1e-9


def first_change(recorded: object, replayed: object, path: str = "") -> str | None:
    """Describe the first place where two JSON values differ, as in `frames[0].width is 5 in the record, and 6 ...`."""
    if isinstance(recorded, dict) and isinstance(replayed, dict):
        parts = [
            (f"{path}.{key}", recorded.get(key, _ABSENT), replayed.get(key, _ABSENT)) for key in recorded | replayed
        ]
    elif isinstance(recorded, list) and isinstance(replayed, list):
        pairs = zip([*recorded, _ABSENT], [*replayed, _ABSENT], strict=False)
        parts = [(f"{path}[{position}]", *pair) for position, pair in enumerate(pairs)]
    elif _same(recorded, replayed):
        return None
    else:
        start = max(0, _shared_length(recorded, replayed) - _SHOWN_CHARACTERS // 2)
        was, now = _excerpt(recorded, start), _excerpt(replayed, start)
        return f"{path.lstrip('.') or 'it'} is {was} in the record, and {now} on replay"
    return next(filter(None, (first_change(left, right, place) for place, left, right in parts)), None)


def _same(recorded: object, replayed: object) -> bool:
    if isinstance(recorded, float) and isinstance(replayed, float):
        return math.isclose(recorded, replayed, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE)
    return recorded == replayed and isinstance(recorded, bool) == isinstance(replayed, bool)


def _shared_length(recorded: object, replayed: object) -> int:
    if isinstance(recorded, str) and isinstance(replayed, str):
        return sum(takewhile(bool, map(eq, recorded, replayed)))
    return 0


def _excerpt(value: object, start: int) -> str:
    if value is _ABSENT:
        return "absent"
    text = json.dumps(f"...{value[start:]}" if start and isinstance(value, str) else value, ensure_ascii=False)
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}..."
