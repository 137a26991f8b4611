"""Reading a box. Four numbers count only if the reply presents them as its answer, in a layout that is understood."""

import math
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from overread.metrics.answers.markup import plain, strip_reasoning
from overread.metrics.answers.phrases import REFUSAL, any_of, lazy, sentence_before
from overread.metrics.answers.statements import MAX_REPLY_CHARACTERS, Extracted, agreed, read_reply
from overread.metrics.boxes import Box, BoxOrder

_NUMBER = r"(?<![\w.])-?(?:\d++(?:\.\d++|\.(?=[,\]]))?|\.\d++)(?:e[+-]?\d{1,3})?"
_VALUE = rf"""["']?({_NUMBER})(?: ?(?:px|pixels|%))?["']?"""
_NEXT = r"(?:\s*+[,;]\s*+|\s++)"
_POINT = rf"[\[(]\s*+{_VALUE}{_NEXT}{_VALUE}\s*+[\])]"
_POINTS = lazy(rf"{_POINT}(?:[\s,-]*+(?:to |and )?{_POINT})++")
_CORNER = lazy(r"(?i:(?:top|upper|bottom|lower)[ _-]?(?:left|right))")
_ONE_POINT = lazy(_POINT)
_BRACKETED = lazy(rf"[\[({{>]\s*+{_NEXT.join([_VALUE] * 4)}[\s,]*+[\])}}<]|{f'<({_NUMBER})>' * 4}")
# A run that opens a bracket without closing it was cut off, perhaps inside its last number.
_RUN = lazy(rf"(?P<cut>[\[(]\s*+)?(?P<numbers>{_NUMBER}(?:(?: ?[,;] ?| ){_NUMBER})*+)")
# PaliGemma writes y first on a grid of 1024, and Florence writes x first on a grid of 1000.
_PALIGEMMA, _FLORENCE = lazy(r"<loc(\d{4})>" * 4), lazy(r"<loc_(\d{1,3})>" * 4)

# Each way to name a number, and the name that is used here.
_NAMES = {
    "xmin": "x[_ -]?min|min_?x|left",
    "ymin": "y[_ -]?min|min_?y|top",
    "xmax": "x[_ -]?max|max_?x|right",
    "ymax": "y[_ -]?max|max_?y|bottom",
    "cx": "c_?x|x_?c|x[_ ]cent(?:er|re)|cent(?:er|re)[_ ]x",
    "cy": "c_?y|y_?c|y[_ ]cent(?:er|re)|cent(?:er|re)[_ ]y",
    "w": "w|width",
    "h": "h|height",
    **{axis + end: f"{axis}[_ ]?{end}" for axis in "xy" for end in "012"},
    "x": "x",
    "y": "y",
}
_NAME = rf"\b(?:{'|'.join(_NAMES.values())})\b"
_NAMED = lazy(
    rf"""(?P<name>{_NAME})["']?(?: ?[=:] ?|(?<=width|eight)(?: of)? )["']?(?P<number>{_NUMBER})%?""", re.IGNORECASE
)
_LEGEND = lazy(rf"{_NAME}(?:\)?, ?\(?{_NAME}){{3}}|\b(?:xyxy|yxyx|xywh|cxcywh)\b", re.IGNORECASE)
_RANGE = (
    rf"""["']?(?:[ _]range)?["']? ?(?:[=:]|from|between)? ?[\[(]?{_VALUE} ?"""
    r"""(?:,|-|to|and) ?(?:[xy] ?= ?)?(\d++(?:\.\d++)?)%?[\])]?"""
)
_RANGES = lazy(rf"\b([xy]){_RANGE}[\s,;\"']{{1,8}}(?:and )?(?:from )?(?!\1)([xy]){_RANGE}", re.IGNORECASE)
_SHAPE = lazy(any_of("box_shapes"))
_IMAGE_SIZE = lazy(
    r"\bimage(?:'s|(?:[ _:=,]{1,3}(?:has|is|an?|of|and|size|width|height|wide|pixels|\d++))){1,12}", re.I
)
_CENTRE = lazy(r"cent(?:er|re)", re.IGNORECASE)
_CENTRE_POINT = lazy(rf"cent(?:er|re)(?:e?d)?(?: at|:| =)? {_POINT}", re.IGNORECASE)
_FRACTIONS = lazy(r"normali[sz]ed|fractions?\b|relative", re.IGNORECASE)
_PRESENTS = lazy(
    rf"""(?:\A|[:=>\])|,]|[^\x00-\x7f]|{any_of("box_leads")}|{_CORNER.pattern}(?: corner)?)[\s\[({{<"'~]*+\Z"""
)
_DISOWNED = lazy(
    (
        rf"{any_of('negations', 'suppositions', 'box_remarks')}(?:(?!"
        rf"{any_of('contrasts')}|; |(?<!comparison)(?<!reference)(?:,| and) the ).)*+\Z"
    ),
    re.DOTALL,
)
_NO_IMAGE = lazy(any_of("no_image"))
_CONTRAST = lazy(any_of("contrasts"))


class _Written(NamedTuple):
    """Four numbers and their span. `names` say what each is, and `scale` what spans the image, if the reply says so."""

    rule: str
    span: tuple[int, int]
    numbers: Sequence[str]
    names: Sequence[str] = ()
    scale: int | None = None


def extract_box(
    reply: str, *, order: BoxOrder | None = None, extent: tuple[float, float] | None = None
) -> Extracted[Box]:
    """The four numbers of the reply's only box, in the stated convention.

    Pass the benchmark's stated `order`, and coordinates that the reply names (`xmin=…`) are arranged in
    it, so that converting them puts each on the axis that the model named. Without `order` they stay as
    written, and count only if that is xyxy or yxyx. `extent` is the whole image's width and height in the stated
    convention. It is needed to read a box that names a scale of its own, such as per cent.
    """

    def read(text: str, explicit: bool) -> Extracted[Box] | None:
        text = _CENTRE_POINT.sub(r"cx=\1, cy=\2", text)
        found = [*_named(text), *_ranges(text), *_tokens(text)]
        found += [] if any(box.rule == "axis_ranges" for box in found) else [*_bracketed(text), *_corners(text)]
        standing = [box for box in found or _bare(text) if not _is_disowned(_lead_up(text, box))]
        if not any(_PRESENTS.search(_lead_up(text, box)[-40:]) for box in standing):
            return None
        if _NO_IMAGE.search(text) or (REFUSAL.search(text) and not _CONTRAST.search(text)):
            return None
        # A legend may stand before the marker of an explicit answer, so the whole reply is searched.
        boxes = {_as_stated(box, text, said, order, extent) for box in standing}
        return None if None in boxes else agreed({box for box in boxes if box}, standing[0].rule)

    said = _Conventions.of(reply)
    return read_reply(reply, read)


class _Conventions(NamedTuple):
    """What a reply says about its numbers anywhere outside its reasoning."""

    legends: set[tuple[str, ...]]
    other_shape: bool
    centred: bool
    fractions: bool

    @classmethod
    def of(cls, reply: str) -> "_Conventions":
        text = plain(strip_reasoning(reply)[:MAX_REPLY_CHARACTERS])
        legends = {
            tuple(map(_usual_name, re.findall(_NAME, legend, re.I) or re.findall("c?.", legend)))
            for legend in _LEGEND.findall(text)
        }
        text = _IMAGE_SIZE.sub("", text)
        return cls(legends, bool(_SHAPE.search(text)), bool(_CENTRE.search(text)), bool(_FRACTIONS.search(text)))


def _usual_name(name: str) -> str:
    return next((usual for usual, spellings in _NAMES.items() if re.fullmatch(spellings, name, re.IGNORECASE)), "")


def _named(text: str) -> Iterator[_Written]:
    matches = list(_NAMED.finditer(text))
    # The image's own width and height may be given beside the corners.
    if len(matches) % 4:
        matches = [match for match in matches if _usual_name(match["name"]) not in ("w", "h")]
    for first in range(0, len(matches) - 3, 4):
        four = matches[first : first + 4]
        numbers, names = [match["number"] for match in four], [_usual_name(match["name"]) for match in four]
        yield _Written("named_coordinates", (four[0].start(), four[-1].end()), numbers, names)


def _ranges(text: str) -> Iterator[_Written]:
    for match in _RANGES.finditer(text):
        names = [match[axis].lower() + end for axis in (1, 4) for end in "12"]
        yield _Written("axis_ranges", match.span(), match.group(2, 3, 5, 6), names)


def _tokens(text: str) -> Iterator[_Written]:
    for pattern, names, scale in ((_PALIGEMMA, "yxyx", 1024), (_FLORENCE, "xyxy", 1000)):
        yield from (_Written("location_tokens", m.span(), m.groups(), names, scale) for m in pattern.finditer(text))


def _bracketed(text: str) -> Iterator[_Written]:
    for match in _BRACKETED.finditer(text):
        yield _Written("bracketed", match.span(), [number for number in match.groups() if number])


def _corners(text: str) -> Iterator[_Written]:
    """Pairs of points that stand side by side, or that the reply calls corners."""
    spans = [match.span() for match in _POINTS.finditer(text)]
    if not spans and _CORNER.search(text) and (points := list(_ONE_POINT.finditer(text))):
        spans = [(points[0].start(), points[-1].end())]
    for span in spans:
        numbers = [number for point in _ONE_POINT.findall(text, *span) for number in point]
        if len(numbers) % 4 == 0:
            yield from (
                _Written("bracketed", span[:1] * 2 if len(numbers) > 4 else span, numbers[n : n + 4])
                for n in range(0, len(numbers), 4)
            )


def _bare(text: str) -> Iterator[_Written]:
    for run in _RUN.finditer(text):
        numbers = re.split("[ ,;]+", run["numbers"])
        if len(numbers) == 4 and not run["cut"]:
            yield _Written("four_numbers", run.span(), numbers)


def _lead_up(text: str, box: _Written) -> str:
    return sentence_before(text, box.span[0] + text.startswith(">", box.span[0]))


@lru_cache(maxsize=256)
def _is_disowned(before: str) -> bool:
    """Whether the words before a box deny it, or give it as an example or as the whole image."""
    return bool(_DISOWNED.search(before))


def _as_stated(
    box: _Written, text: str, said: _Conventions, order: BoxOrder | None, extent: tuple[float, float] | None
) -> Box | None:
    """The box in the stated order and scale, or None if its layout or its scale is in doubt."""
    numbers = [float(number) for number in box.numbers]
    names = box.names or next(iter(said.legends), ())
    if not box.names and (len(said.legends) > 1 or (said.other_shape and not names)):
        return None
    if not names:
        names = order or "xyxy"
    elif not order and "".join(name.strip("c")[:1] for name in names) not in ("xyxy", "yxyx", "xywh"):
        return None
    if said.centred and set(names) == set("xywh"):
        return None
    xs, ys = _edges("x", "w", names, numbers), _edges("y", "h", names, numbers)
    if not xs or not ys or not all(map(math.isfinite, numbers)):
        return None
    small = 0 < max(numbers) <= 1 and not all(number.is_integer() for number in numbers)
    scale = 100 if "%" in text[box.span[0] : box.span[1]] else 1 if small and said.fractions else box.scale
    if scale and extent:
        xs, ys = [x * extent[0] / scale for x in xs], [y * extent[1] / scale for y in ys]
    elif (scale and scale != 1) or (small and extent and min(extent) > 1):
        return None
    y_first = order == "yxyx" if order else names[0].startswith("y")
    return (ys[0], xs[0], ys[1], xs[1]) if y_first else (xs[0], ys[0], xs[1], ys[1])


def _edges(axis: str, length: str, names: Sequence[str], numbers: list[float]) -> list[float]:
    """The low and the high edge along one axis. It is empty unless the names give exactly those."""
    given = [(name, number) for name, number in zip(names, numbers, strict=True) if name.lstrip("c")[:1] == axis]
    if len(given) == 2:
        return [number for _, number in sorted(given, key=lambda pair: pair[0].replace("min", "0"))]
    if len(given) != 1 or length not in names or given[0][0].endswith(("max", "2")):
        return []
    (name, start), size = given[0], numbers[names.index(length)]
    return [start - size / 2, start + size / 2] if name.startswith("c") else [start, start + size]
