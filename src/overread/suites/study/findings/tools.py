"""The tools `mark` and `unmark`, in either viewer. The descriptions that an agent reads are in `tools.toml`."""

from pydantic import Field, JsonValue

from overread.core.records import Record
from overread.core.scene import Observation, Tool, ToolError
from overread.core.texts import data_of
from overread.suites.study.findings.entries import POINT_KEYS
from overread.suites.study.types import FindingsRules
from overread.suites.study.viewer import Viewer
from overread.suites.study.viewer.marks import PlacedMark, PlacedMarks
from overread.suites.study.viewer.screen import OptionalPosition, Position


class MarkNumber(Record):
    number: int


class _MarkArguments(OptionalPosition):
    diameter_mm: float | None = Field(default=None, gt=0)
    confidence: float | None = Field(default=None, ge=0, le=1)
    number: int | None = None


class VolumeMark(_MarkArguments):
    point_ras_mm: list[float] | None = Field(default=None, min_length=3, max_length=3)


class SlideMark(_MarkArguments):
    point_px: list[float] | None = Field(default=None, min_length=2, max_length=2)


class MarkTools:
    """Lets the reader of a viewer place marks. Neither tool shows a frame, so the latest frame stays the same."""

    def __init__(self, viewer: Viewer, evidence_series: str, rules: FindingsRules) -> None:
        self._viewer = viewer
        self._evidence = evidence_series
        self._key = POINT_KEYS[viewer.kind]
        self._marks = viewer.drawings.marks = PlacedMarks(rules.max_marks)

    def tools(self) -> list[Tool]:
        texts, arguments = (
            data_of(__package__, "tools.toml"),
            VolumeMark if self._viewer.kind == "volumes" else SlideMark,
        )
        return [
            Tool("mark", texts["mark"].format(key=self._key), arguments, self.mark),
            Tool("unmark", texts["unmark"], MarkNumber, self.unmark),
        ]

    def mark(self, given: _MarkArguments) -> Observation:
        point, number = self._point(given), given.number
        if number is not None:
            self._marks.change(number, point, given.diameter_mm, given.confidence)
        elif point:
            number = self._marks.add(PlacedMark(point, given.diameter_mm, given.confidence))
        else:
            raise ToolError(f"Give x and y on a frame, or {self._key}. To change a mark, give its number.")
        mark = self._marks.standing[number]
        words = [
            f"Mark {number} is at [{', '.join(f'{along:.1f}' for along in mark.point)}] in {self._evidence}",
            "no diameter yet" if mark.diameter_mm is None else f"{mark.diameter_mm:g} mm",
            *([] if mark.confidence is None else [f"confidence {mark.confidence:g}"]),
        ]
        shown = self._viewer.current_series
        is_elsewhere = getattr(given, self._key) and self._viewer.place_of(shown) != self._viewer.drawings.place
        warning = f" Those are not the coordinates of {shown}, which is on show." if is_elsewhere else ""
        return self._result(f"{', '.join(words)}.{warning}", number)

    def unmark(self, given: MarkNumber) -> Observation:
        self._marks.remove(given.number)
        return self._result(f"Mark {given.number} is removed.", given.number)

    def _point(self, given: _MarkArguments) -> tuple[float, ...] | None:
        """The point that the arguments give, if any. It lies within the images, in the evidence's coordinates."""
        point = getattr(given, self._key)
        if given.x is not None and given.y is not None and not point:
            series, located = self._viewer.point_at(Position(x=given.x, y=given.y, frame=given.frame))
            if self._viewer.place_of(series) != self._viewer.drawings.place:
                raise ToolError(
                    f"That position is on {series}, whose coordinates are not those of {self._evidence}. "
                    f"Show {self._evidence} with select_series, find the lesion there, and mark it on that frame."
                )
            point = [round(along, 4) + 0.0 for along in located]
        elif given.x is not None or given.y is not None:
            raise ToolError(f"Give either both x and y, or {self._key}.")
        if point:
            self._viewer.require_within(self._evidence, point)
        return tuple(point) if point else None

    def _result(self, text: str, number: int) -> Observation:
        findings = {each: mark.as_finding(self._key) for each, mark in self._marks.standing.items()}
        listed: list[JsonValue] = [*findings.values()]
        data = {"number": number, "marks": [{"number": each, **finding} for each, finding in findings.items()]}
        return Observation(f"{text} {self._marks.summary()}", data=data, facts={"findings": listed})
