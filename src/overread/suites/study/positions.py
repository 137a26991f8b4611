"""Reading the numbers of a piece of evidence, with their units and axis letters. What is in doubt is not read."""

import math
import re
from collections.abc import Mapping

SIGNED = r"[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?"
NUMBER = rf"(?<![\w.]){SIGNED}"
UNIT = r"(?:[mc]m|(?:milli|centi)met(?:er|re)s?|px|pixels?)\b"
# The names of each axis. "Left" and "posterior" are not among them: the sign of "L -5" is in doubt.
_AXIS_NAMES = {"r": "r|x|right", "a": "a|y|anterior", "s": "s|z|superior", "x": "x", "y": "y"}
_AXIS = rf"(?:{'|'.join(_AXIS_NAMES.values())})(?:_mm|_px)?(?![a-z])"
# One coordinate: "51.7", "R = 51.7 mm" or "51.7 mm (R)".
COORDINATE = (
    rf"""["']?(?:{_AXIS}["']?(?: \(\w{{1,10}}\))? ?[:=]? ?["']?)?{SIGNED}"""
    rf"""(?: ?{UNIT})?(?: ?\({_AXIS}\)| ?[RAS](?=[,;\])]|$))?["']?"""
)
SEPARATOR = r"(?:[,;|\s]|(?<=\n)\d[.)] (?=[a-z])|(?<= )(?:and|/) ){1,16}"
_COORDINATE = re.compile(COORDINATE, re.I | re.M)
_LIST = re.compile(
    rf"(?:RAS[ :=]{{0,3}})?[\[({{\s]*+(?P<entries>[^\[\]{{}}]*?)[\s,]*+(?:[\])}}](?: ?(?P<unit>{UNIT}))?)?\.?", re.I
)
_INDEX = re.compile(r"\b(?:slice|index|frame|image)(?: number)? ?[#=:]? ?\d++(?:(?:/| of )\d++)?(?!\.\d| ?[mc]m)", re.I)
_LEADING = re.compile(rf"({SIGNED}(?: ?{UNIT})?)(?:[,;.](?!\d)| ?\((?!{SIGNED} ?mm\))| - (?!\d))", re.I)
_WITH_UNIT = re.compile(rf"{NUMBER}(?: ?{UNIT})?", re.I)
# A dash that is apart from its number, or a direction such as "left", may or may not stand for a minus sign.
_DOUBTFUL_SIGN = re.compile(
    r"- +\.?\d|\w-\d|\b(?:[LPI]|left|posterior|inferior|minus) ?[=:]? ?[-+]?\d"
    r"|\d ?(?:mm )?(?:[LPI]|left|posterior|inferior)\b",
    re.I,
)
_DASHES = re.compile(r"(?<![\w)])[−–—‑‐](?=\.?\d)")
_LONGEST = 200


def plain_minus(text: str) -> str:
    """The text with a hyphen for each dash that stands for a minus sign."""
    return _DASHES.sub("-", text)


def coordinates(written: object, axes: str) -> list[float]:
    """One number for each letter of `axes`, from a list, a mapping or text. It is empty if any is in doubt.

    RAS axes are in millimetres, and x and y in pixels. An axis's name outranks its place in the list.
    """
    if isinstance(written, str):
        written = _entries(plain_minus(written).strip(), len(axes))
    if isinstance(written, Mapping):
        named = {key: value for key, value in written.items() if re.fullmatch(_AXIS, str(key), re.I)}
        written = [f"{key}: {value}" for key, value in named.items()]
    if not isinstance(written, list | tuple) or len(written) != len(axes):
        return []
    by_axis = dict(_coordinate(entry, usual, axes) for usual, entry in zip(axes, written, strict=True))
    numbers = [by_axis.get(axis, math.nan) for axis in axes]
    # No image is this large, and the square of a much larger distance would overflow.
    return numbers if all(abs(number) < 1e12 for number in numbers) else []


def _entries(text: str, count: int) -> list[str]:
    """The coordinates of a list that is written as text, if it holds nothing else."""
    listed = _LIST.fullmatch(text) if len(text) <= _LONGEST else None
    if not listed:
        return []
    body = listed["entries"]
    # The bracket that closes "27 (S)" is not the list's.
    body += ")" * (body.count("(") - body.count(")"))
    whole = re.fullmatch(SEPARATOR.join([f"({COORDINATE})"] * count), body, re.I | re.M)
    return [f"{entry} {listed['unit']}" if listed["unit"] else entry for entry in whole.groups()] if whole else []


def _coordinate(entry: object, usual: str, axes: str) -> tuple[str, float]:
    """The axis that an entry belongs to, and its number. That is NaN if the entry is not understood."""
    text = plain_minus(entry).strip() if isinstance(entry, str) else ""
    if isinstance(entry, int | float) and not isinstance(entry, bool):
        return usual, float(entry) if abs(entry) < 1e12 else math.nan
    if not _COORDINATE.fullmatch(text):
        return usual, math.nan
    words = re.findall("[a-z]+", re.sub(SIGNED, " ", text).casefold())
    units = {word[0] for word in words if re.fullmatch(UNIT, word)}
    named = [axis for word in words for axis in axes if re.fullmatch(_AXIS_NAMES[axis], word)]
    names_other = not named and any(re.fullmatch(_AXIS, word) for word in words)
    if names_other or len(set(named)) > 1 or len(units) > 1 or not units <= ({"p"} if axes == "xy" else {"m", "c"}):
        return usual, math.nan
    number = float(re.findall(SIGNED, text)[0])
    return named[0] if named else usual, round(number * 10, 9) if units == {"c"} else number


def slice_position(written: object, axis: str) -> float | None:
    """The millimetres of a key slice along `axis`, if both the number and its sign are beyond doubt."""
    if plain := coordinates([written], axis):
        return plain[0]
    if not isinstance(written, str):
        return None
    text = re.sub(rf"\b{axis.upper()} ?[=:]? ?(?=[-+.\d])", "", re.sub("[−–—‑‐]", "-", written)).strip()
    if leading := _LEADING.match(text):
        numbers = [leading[1]]
    else:
        text = _INDEX.sub("", text)
        numbers = [] if _DOUBTFUL_SIGN.search(text) else _WITH_UNIT.findall(text)
    return next(iter(coordinates(numbers, axis)), None)
