"""Drawing a reader's marks and measurements on the tiles that hold them.

They are drawn in colours of contours, without smoothing and without a dark patch behind the text. The rule of
visibility leaves such pixels out, so a drawing can never make a lesion count as seen.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from PIL import Image, ImageDraw

from overread.imaging.overlay import lettering
from overread.suites.study.viewer.marks import PlacedMarks
from overread.suites.study.viewer.screen import CONTOUR_COLOURS, Box

_MARK_COLOUR, _LINE_COLOUR = (dict(CONTOUR_COLOURS)[name] for name in ("green", "blue"))
# A measurement cannot be removed, so a tile shows only the latest ones that it holds.
_MOST_LINES = 6
_LEAST_RADIUS = 6

Pixel = tuple[float, float]
Place = int | str
"""A frame of reference of volumes, or the name of a slide."""


@dataclass(frozen=True)
class MeasuredLine:
    place: Place
    ends: Sequence[Sequence[float]]
    length: str


class Drawings:
    """An episode's marks, which lie in the evidence's `place`, and its measurements."""

    def __init__(self, place: Place) -> None:
        self.place = place
        self.marks: PlacedMarks | None = None  # Only where findings are asked for.
        self.lines: list[MeasuredLine] = []

    def draw(
        self, image: Image.Image, place: Place, pixel_of: Callable[[Sequence[float]], Pixel | None], clear: float
    ) -> list[Box]:
        """Draw on a square tile, and give the boxes drawn in. `pixel_of` gives None for a point off the tile's slice.

        A mark is a ring, which leaves about `clear` pixels around its point uncovered.
        """
        boxes: list[Box] = []
        lines = ((line, [end for end in map(pixel_of, line.ends) if end]) for line in self.lines if line.place == place)
        for line, ends in [(line, ends) for line, ends in lines if _reaches(image, ends)][-_MOST_LINES:]:
            boxes += _draw_line(image, ends, line.length)
        if self.marks and place == self.place:
            radius = min(max(clear, _LEAST_RADIUS), image.width / 8)
            for number, mark in self.marks.standing.items():
                if (pixel := pixel_of(mark.point)) and _reaches(image, [pixel]):
                    boxes += _draw_mark(image, pixel, radius, str(number))
        return boxes


def _reaches(image: Image.Image, pixels: Sequence[Pixel]) -> bool:
    """Whether the box around these pixels overlaps the tile."""
    return bool(pixels) and all(min(along) <= image.width and max(along) >= 0 for along in zip(*pixels, strict=True))


def _draw_mark(image: Image.Image, pixel: Pixel, radius: float, number: str) -> list[Box]:
    width = 2 if image.width >= 400 else 1
    (x, y), reach = map(math.floor, pixel), math.ceil(radius) + width
    ring = (x - reach, y - reach, x + reach, y + reach)
    ImageDraw.Draw(image).ellipse(ring, outline=_MARK_COLOUR, width=width)
    return [ring, _write_beside(image, number, (x - reach, x + reach), y - reach, _MARK_COLOUR)]


def _draw_line(image: Image.Image, ends: Sequence[Pixel], length: str) -> list[Box]:
    """A line with a dot at each end that is on the slice. A short one is thin, so as to leave its lesion in view."""
    draw, whole = ImageDraw.Draw(image), [(math.floor(x), math.floor(y)) for x, y in ends]
    draw.line(whole, fill=_LINE_COLOUR, width=2 if image.width >= 400 and math.dist(whole[0], whole[-1]) > 40 else 1)
    for x, y in whole:
        draw.rectangle((x - 1, y - 1, x + 1, y + 1), fill=_LINE_COLOUR)
    (left, left_y), (right, y) = min(whole), max(whole)
    # The length goes below, since a mark's number goes above.
    text = _write_beside(image, length, (left - 6, right + 6), y + (16 if image.width >= 400 else 9), _LINE_COLOUR)
    return [(left - 1, min(left_y, y) - 1, right + 1, max(left_y, y) + 1), text]


def _write_beside(image: Image.Image, text: str, span: tuple[int, int], y: int, colour: tuple[int, int, int]) -> Box:
    """Write to the right of a span of columns, or to its left where the tile ends."""
    letters = lettering(text, large=image.width >= 400)
    left = span[1] if span[1] + letters.width <= image.width else max(span[0] - letters.width, 0)
    top = min(max(y - letters.height // 2, 0), image.height - letters.height)
    image.paste(colour, (left, top), letters)
    return left, top, left + letters.width, top + letters.height
