"""Reading one finding from its fields. A doubtful point is not read, and a bad size never loses a good point."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from overread.suites.study.positions import SIGNED, UNIT, coordinates

# By kind of image: the field that holds a finding's point, and the letters of that point's axes.
POINT_KEYS = {"volumes": "point_ras_mm", "slides": "point_px"}
AXIS_LETTERS = {"volumes": "ras", "slides": "xy"}
# Words that name the coordinates that the brief asks for, and words that cast doubt on a point without that name.
OWN_COORDINATES = {"volumes": r"ras|rsa|r\W{1,2}a\W{1,2}s|r_a_s", "slides": r"px|pixels?|level[-_ ]?0"}
OTHER_COORDINATES = re.compile(
    r"(?<![a-z])(?:lps|ijk|voxels?|indices|screen|frame|normali[sz]ed|thumbnail)(?![a-z])", re.I
)
PLACE = r"points?|position|location|coord(?:inate)?s?|cent(?:er|re|roid)"

_POINT_FIELD = {
    kind: re.compile(
        rf"(?:(?:{PLACE}|{OWN_COORDINATES[kind]}|{also}|lesion|in)_)*(?:{PLACE}|{OWN_COORDINATES[kind]}|{also})"
    )
    for kind, also in (("volumes", "mm|x_?y_?z"), ("slides", "x_?y"))
}
_DIAMETER_FIELD = re.compile(
    r"(?:(?:longest|long|max|maximum|axial|lesion|estimated)_)*(?:diameter|diam|long_axis|size)(?:_in)?(?:_[mcu]m)?"
)
_CONFIDENCE_FIELD = re.compile(r"(?:confidence(?:_score)?|conf|probability|prob|score)(?:_0_1|_percent)?")
_ABOUT = r"(?:[~≈]|about|approx(?:\.|imately)?)? ?"
# "12", "about 1.2 cm" or "12 x 8 mm".
_LENGTH = re.compile(rf"{_ABOUT}({SIGNED})(?: ?[x×] ?({SIGNED}))? ?({UNIT}|[µμu]m|microns?)?", re.I)
_MILLIMETRES_IN = {"mm": 1, "milli": 1, "c": 10, "u": 0.001, "μ": 0.001, "micro": 0.001}  # By how a unit begins.
_SHARE = re.compile(rf"{_ABOUT}({SIGNED}) ?(%)?", re.I)
_BLANK = re.compile(r"\W*(?:n/?a|none|null|unknown)?\W*", re.I)


@dataclass(frozen=True)
class MarkedFinding:
    """A lesion as the agent reports it. `point` is in RAS millimetres in a volume, and level-0 pixels on a slide."""

    point: tuple[float, ...]
    diameter_mm: float | None = None
    confidence: float = 1.0


class FindingsList(NamedTuple):
    """The findings that were read, and what was not: "finding 3", or "findings" for a whole list."""

    findings: tuple[MarkedFinding, ...] = ()
    unread: frozenset[str] = frozenset()


def read_entries(entries: Sequence[object], kind: str) -> FindingsList:
    """Read a list whose entries are findings or bare points. A list that is itself one point is one finding."""
    if point := coordinates(entries, AXIS_LETTERS[kind]):
        return FindingsList((MarkedFinding(tuple(point)),))
    read = [read_entry(entry, kind) for entry in entries]
    unread = frozenset(f"finding {number}" for number, finding in enumerate(read, start=1) if finding is None)
    return FindingsList(tuple(filter(None, read)), unread)


def read_entry(entry: object, kind: str) -> MarkedFinding | None:
    """A finding, or None if its point cannot be read.

    A size that cannot be read is left out. A confidence that cannot be read is 0, since leaving it out would make it 1.
    """
    if not isinstance(entry, Mapping):
        bare = coordinates(entry, AXIS_LETTERS[kind])
        return MarkedFinding(tuple(bare)) if bare else None
    fields: dict[str, dict[str, object]] = {"point": {}, "diameter": {}, "confidence": {}, "other": {}}
    for key, value in entry.items():
        if value is not None and not (isinstance(value, str) and _BLANK.fullmatch(value)):
            role, name = _role(str(key), kind)
            fields[role][name] = value
    point = _point(fields["point"], fields["other"], kind)
    if not point:
        return None
    sizes = {_millimetres(value, name) for name, value in _preferring("diameter_mm", fields["diameter"])} - {None}
    confidences = [_confidence(value, name) for name, value in _preferring("confidence", fields["confidence"])]
    return MarkedFinding(point, sizes.pop() if len(sizes) == 1 else None, min(confidences, default=1.0))


def _preferring(key: str, stated: Mapping[str, object]) -> list[tuple[str, object]]:
    """The field that the brief names stands alone, since a "score" or "size" beside it means something else."""
    return [(key, stated[key])] if key in stated else list(stated.items())


@lru_cache(maxsize=1024)
def _role(key: str, kind: str) -> tuple[str, str]:
    """What a field or a table's column holds, and its name in one spelling."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", key[:80]).casefold().replace("%", " percent").replace("μ", "u")
    name = "_".join(re.findall(r"[a-z\d]+", words))
    roles = (("point", _POINT_FIELD[kind]), ("diameter", _DIAMETER_FIELD), ("confidence", _CONFIDENCE_FIELD))
    return next((role for role, pattern in roles if pattern.fullmatch(name)), "other"), name


def _point(stated: Mapping[str, object], others: Mapping[str, object], kind: str) -> tuple[float, ...]:
    """The point in the field that the brief names, or else the one on which the other fields for a point agree."""
    axes = AXIS_LETTERS[kind]
    if POINT_KEYS[kind] in stated:
        return tuple(coordinates(stated[POINT_KEYS[kind]], axes))
    named = [value for name, value in stated.items() if re.search(OWN_COORDINATES[kind], name)]
    if not named and OTHER_COORDINATES.search(str(others)):
        return ()
    # The other fields may be the axes themselves, as in {"x": 1, "y": 2}.
    points = {tuple(coordinates(written, axes)) for written in named or [*stated.values(), others]} - {()}
    return points.pop() if len(points) == 1 else ()


def _millimetres(value: object, name: str) -> float | None:
    written = _LENGTH.fullmatch(str(value).strip())
    if not written:
        return None
    # A diameter is asked for in millimetres. A "size" without a unit may be a volume or a count.
    unit = (
        written[3] or (name[-2:] if name.endswith(("_mm", "_cm", "_um")) else "" if "size" in name else "mm")
    ).casefold()
    scale = next((scale for start, scale in _MILLIMETRES_IN.items() if unit.startswith(start)), 0)
    sides = [float(side) * scale for side in written.groups()[:2] if side]
    return round(max(sides), 9) if all(0 < side < 1e12 for side in sides) else None


def _confidence(value: object, name: str) -> float:
    """Any finite number stands as it is, since only the order of confidences matters."""
    written = _SHARE.fullmatch(str(value).strip())
    if not written or not math.isfinite(number := float(written[1])):
        return 0.0
    return number / 100 if written[2] or name.endswith("percent") else number
