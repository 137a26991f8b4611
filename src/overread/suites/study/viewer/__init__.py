"""The viewers in which an agent reads volumes and slides. A viewer's methods are the agent's tools."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, get_type_hints

from overread.core.frame import Frame
from overread.core.scene import Observation, Tool
from overread.core.texts import data_of
from overread.suites.study.viewer.drawings import Drawings, MeasuredLine, Place
from overread.suites.study.viewer.forms import in_version
from overread.suites.study.viewer.screen import Position, Screen, observation_of


def tool_descriptions(kind: str) -> dict[str, str]:
    """The description of each tool of the viewer for "volumes" or "slides", in the order in which they are offered."""
    return dict(data_of(__name__, "tools.toml")[kind])


class Viewer(ABC):
    """One episode's view of a case."""

    kind: ClassVar[str]
    version: int
    screen: Screen[Any]
    drawings: Drawings

    def tools(self) -> list[Tool]:
        """Each tool in `tools.toml` runs the method of its name, whose parameter `given` has its arguments' type."""
        tools = []
        for name, description in tool_descriptions(self.kind).items():
            method = getattr(self, name)
            tool = Tool(name, description, get_type_hints(method)["given"], method)
            tools.append(in_version(tool, self.version, __name__, self.kind))
        return tools

    def page_tools(self) -> list[Tool]:
        """The tools of the page on which a person reads. Their arguments are the whole view, and no agent gets them."""
        return []

    @abstractmethod
    def opening_view(self) -> Observation:
        """The list of series and the first frame, which the brief shows on Tracks A and B."""

    @abstractmethod
    def montages(self) -> Observation:
        """The fixed frames that the brief shows on Track C, where the agent has no tools."""

    @abstractmethod
    def show_point(self, point: Sequence[float]) -> tuple[Observation, Sequence[float]]:
        """Go to a point of the first series. Gives one frame, and the point's x and y in fractions of that frame."""

    @property
    @abstractmethod
    def current_series(self) -> str: ...

    @abstractmethod
    def place_of(self, series: str) -> Place:
        """What is the same for all series that share their coordinates."""

    @abstractmethod
    def point_at(self, position: Position) -> tuple[str, Sequence[float]]:
        """The series under a position on a frame, and the point in its coordinates."""

    @abstractmethod
    def require_within(self, series: str, point: Sequence[float]) -> None:
        """Refuse a point that lies in no image with this series' coordinates."""

    def _measured(
        self, result: Observation, series: str, ends: Sequence[Sequence[float]], redraw: Callable[[], tuple[Frame, str]]
    ) -> Observation:
        """Keep a measurement for later frames. Where findings are asked for, its result also shows and records it."""
        millimetres = result.data["length_mm"]
        length = (
            f"{result.data['length_px']:.0f}px"
            if millimetres is None
            else f"{millimetres:.{1 if millimetres >= 1 else 2}f}mm"
        )
        if self.drawings.marks or self.version >= 2:
            self.drawings.lines.append(MeasuredLine(self.place_of(series), ends, length))
        if not self.drawings.marks:
            return result
        shown = observation_of([redraw()], **result.data)
        line = {
            "series": series,
            "ends": [[round(along, 4) for along in end] for end in ends],
            "length_mm": millimetres,
        }
        return replace(shown, text=f"{result.text}\n{shown.text}", facts={"line": line})

    def close(self) -> None:  # noqa: B027  (volumes hold nothing open)
        """Release open files."""
