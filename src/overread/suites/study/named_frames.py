"""For the report: the frame that a call refers to, and the position that it gave on it."""

from collections.abc import Sequence

from pydantic import BaseModel, ValidationError

from overread.core.episode import CallStep
from overread.core.frame import FrameRecord
from overread.core.panel import Mark, MarkStyle, NamedFrame
from overread.suites.study.viewer.screen import extent_of, unit_of

_MEANING, _COLOUR = "position in this call", "#4fd2ff"
_POINT, _LINE = MarkStyle(_MEANING, "diamond", _COLOUR), MarkStyle(_MEANING, "solid", _COLOUR)


class _ScreenArguments(BaseModel):
    """The arguments by which any of the viewer's tools refers to a frame. Others are ignored."""

    frame: int | None = None
    x: float | None = None
    y: float | None = None
    x1: float | None = None
    y1: float | None = None
    x2: float | None = None
    y2: float | None = None

    @property
    def points(self) -> list[tuple[float, float]]:
        pairs = ((self.x, self.y), (self.x1, self.y1), (self.x2, self.y2))
        return [(x, y) for x, y in pairs if x is not None and y is not None]


def named_frame(call: CallStep, earlier: Sequence[FrameRecord]) -> NamedFrame | None:
    """The frame that `call` names by its number, or else the latest if it gives a position."""
    try:
        given = _ScreenArguments.model_validate(call.arguments)
    except ValidationError:
        return None
    if given.frame is None and not (given.points and earlier):
        return None
    number = (earlier[-1].number or len(earlier)) if given.frame is None else given.frame
    frame = next((each for each in earlier if each.number == number), None)
    # A Python agent may read its brief at any time. If that frame is the next by number, it may have been the latest.
    in_doubt = given.frame is None and earlier[0].number == number + 1
    if frame is None or in_doubt:
        return None if given.frame is None else NamedFrame(number, None)
    right, bottom = extent_of((frame.width, frame.height), unit_of(frame))
    points = [(x / right, y / bottom) for x, y in given.points if 0 <= x <= right and 0 <= y <= bottom]
    marks = [Mark("answer", [point], _POINT) for point in points]
    return NamedFrame(number, frame, [*marks, Mark("answer", points, _LINE)] if len(points) == 2 else marks)
