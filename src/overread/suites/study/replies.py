"""Finding an answer's parts in a model's text: a JSON object, or labelled values as MedFlowBench writes them."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from overread.metrics.answers import json_objects, strip_reasoning

_DASHES = re.compile(r"(?<![\w)])[−–—‑‐](?=\.?\d)")
_SIGNED = r"[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?"
_NUMBER = rf"(?<![\w.]){_SIGNED}"
_IS = r"""[*_`"' ]{0,4}[:=][*_`\s]{0,6}"""
_TRIPLE = r"(?: ?mm)?[,;\s]{1,12}".join([rf"""["']?(?:([RAS])["']? ?[:=]? ?)?({_SIGNED})"""] * 3)
_POINT = re.compile(rf"\b(?:rsa|ras|point_ras_mm){_IS}[\[({{]?\s{{0,12}}{_TRIPLE}(?: ?mm)?\s{{0,12}}[\])}}]?", re.I)
_AXES = {"axial": "S", "coronal": "A", "sagittal": "R"}
_LABEL = r"\b(?:key_slice_|(?:rsa|ras|point_ras_mm|(?:final )?answer)\W{0,4}[:=])"
_SLICE = re.compile(
    rf"""\bkey_slice_(axial|coronal|sagittal)_mm(?: ?\([RAS]\))?[*_`"' ]{{0,4}}[:=][*_` ]{{0,6}}"""
    rf"""(\n *{_SIGNED}(?: ?mm)? *$|(?:(?!{_LABEL}).)*)|["'](axial|coronal|sagittal){_IS}({_SIGNED})""",
    re.I | re.M,
)
_INDEX = re.compile(r"\b(?:slice|index|frame|image)(?: number)? ?[#=:]? ?\d++(?:(?:/| of )\d++)?(?!\.\d| ?mm)", re.I)
_LEADING = re.compile(rf"({_SIGNED})(?: ?mm)?(?:[,;.](?!\d)| ?\((?!{_SIGNED} ?mm\))| - (?!\d))")
# A dash that is apart from its number, or a direction such as "left", may or may not stand for a minus sign.
_DOUBTFUL_SIGN = re.compile(
    r"- +\.?\d|\w-\d|\b(?:[LPI]|left|posterior|inferior|minus) ?[=:]? ?[-+]?\d"
    r"|\d ?(?:mm )?(?:[LPI]|left|posterior|inferior)\b",
    re.I,
)
_IN_SENTENCE = re.compile(r"[a-z]{2}(?<!mm),? \(?\Z")
_ANSWER = re.compile(r"\banswer[*_` ]{0,4}:", re.I)
_POINTS = re.compile(rf"\bpoints_px{_IS}([-+\d\s.,\[\]()]{{1,20000}})", re.I)
_XY = re.compile(rf"""["']x["'] ?: ?({_NUMBER})\s{{0,20}},\s{{0,20}}["']y["'] ?: ?({_NUMBER})""")
_HEADING = re.compile(r"[*_`#]{0,6}\bevidence[*_` ]{0,4}:[*_` ]*$|(?-i:\bEVIDENCE:)", re.I | re.M)
_QUOTED_ANSWER = re.compile(r"""["']answer["'] ?: ?(["'])(.{1,500}?)\1""", re.I)


class MentionedPoint(list[str]):
    """A point that stands in the middle of a sentence. It is marked by its type, since a reply could forge a key."""


class Parts(NamedTuple):
    """The values that a reply states, and the text before and after its JSON object."""

    values: dict[str, object]
    before: str = ""
    after: str = ""


def flattened(values: Mapping[str, object]) -> dict[str, object]:
    """One mapping with lower-case keys, in which the contents of `answer` and `evidence` are moved to the top level."""
    flat = {str(key).casefold(): value for key, value in values.items() if value is not None}
    if isinstance(nested := flat.get("answer"), Mapping):
        flat = flattened(nested) | {key: value for key, value in flat.items() if key != "answer"}
    evidence = flat.get("evidence")
    if isinstance(evidence, str):
        read = _last_object(evidence, ())[0] or _labelled_values(evidence)
        evidence = {key: value for key, value in read.items() if key != "answer"}
    return _updated(flat, flattened(evidence)) if isinstance(evidence, Mapping) else flat


def parts_of(reply: str, keys: tuple[str, ...]) -> Parts:
    """Read the last JSON object that has one of `keys` and the evidence lines after it, or else the labelled values."""
    text = _DASHES.sub("-", strip_reasoning(reply))
    if not text:
        return Parts({"answer": reply})
    stated, start, end = _last_object(text, keys)
    if not stated:
        return Parts(_labelled_values(text))
    before, later = text[:start], _labelled_values(text[end:])
    if _ANSWER.search(text, end) and _HEADING.search(text, end) and later.keys() - {"answer"}:
        return Parts(later)
    after = str(later.pop("answer"))
    # Beside an object that holds only evidence, the answer is in the words around it.
    return Parts(_updated({"answer": f"{before}\n{after}"} | flattened(stated), later), before, after)


def _updated(earlier: dict[str, object], later: dict[str, object]) -> dict[str, object]:
    """Let later values replace earlier ones, except that a point which is only mentioned replaces nothing."""
    return earlier | {
        k: value for k, value in later.items() if k not in earlier or not isinstance(value, MentionedPoint)
    }


def _last_object(text: str, keys: tuple[str, ...]) -> tuple[dict[str, object], int, int]:
    """The last outermost object that has one of `keys` (any, if none is asked for), with its span."""
    found: tuple[dict[str, object], int, int] = ({}, 0, 0)
    for candidate in json_objects(text):
        if not keys or {key.casefold() for key in candidate.value} & set(keys):
            found = candidate
    return found


def _labelled_values(text: str) -> dict[str, object]:
    """The last of each labelled value, with the remaining text as `answer`. This also reads broken JSON."""
    text = _DASHES.sub("-", text)
    values: dict[str, object] = {}
    slices = [((a or b).casefold(), line or number) for a, line, b, number in _SLICE.findall(text)]
    if slices:
        values["key_slices_mm"] = {plane: _position(written, _AXES[plane]) for plane, written in slices}
    if points := list(_POINT.finditer(text)):
        values["point_ras_mm"] = _point(max(reversed(points), key=_prominence))
    for written in _POINTS.findall(text):
        numbers = re.findall(_NUMBER, written)
        values["points_px"] = [numbers[n : n + 2] for n in range(0, len(numbers), 2)]
    if pairs := _XY.findall(text.rpartition("localizations")[2] if "localizations" in text else ""):
        values["points_px"] = [list(pair) for pair in pairs]
    if quoted := _QUOTED_ANSWER.findall(text):
        return values | {"answer": quoted[-1][1]}
    for pattern in (_SLICE, _POINT, _POINTS):
        text = pattern.sub("", text)
    return values | {"answer": _HEADING.sub("\n", text).strip()}


def _prominence(point: re.Match[str]) -> int:
    """Rank a point by where it stands: 2 at the start of a line, 0 within a sentence, and 1 elsewhere."""
    before = point.string[max(point.start() - 20, 0) : point.start()].rpartition("\n")[2]
    return 0 if _IN_SENTENCE.search(before) else 1 if re.search(r"[^\W_]", before) else 2


def _point(point: re.Match[str]) -> list[str]:
    """A point's numbers in the order R, A, S. If an axis is named twice, too few are returned to make a point."""
    written = zip("RAS", point.groups()[::2], point.groups()[1::2], strict=True)
    by_axis = {(letter or usual).upper(): number for usual, letter, number in written}
    numbers = [by_axis[axis] for axis in "RAS" if axis in by_axis]
    return numbers if _prominence(point) else MentionedPoint(numbers)


def _position(written: str, axis: str) -> str | None:
    """The millimetres on a key slice's line, if both the number and its sign are beyond doubt."""
    text = re.sub(rf"\b{axis} ?[=:]? ?(?=[-+.\d])", "", re.sub("[−–—‑‐]", "-", written)).strip()
    if leading := _LEADING.match(text):
        return leading[1]
    text = _INDEX.sub("", text)
    numbers = re.findall(_NUMBER, text)
    return numbers[0] if len(numbers) == 1 and not _DOUBTFUL_SIGN.search(text) else None
