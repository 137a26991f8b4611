"""The viewers in which an agent reads volumes and slides. A viewer's methods are the agent's tools."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, get_type_hints

from overread.core.scene import Observation, Tool
from overread.core.texts import data_of
from overread.suites.study.viewer.forms import in_version
from overread.suites.study.viewer.screen import Screen


def tool_descriptions(kind: str) -> dict[str, str]:
    """The description of each tool of the viewer for "volumes" or "slides", in the order in which they are offered."""
    return dict(data_of(__name__, "tools.toml")[kind])


class Viewer(ABC):
    """One episode's view of a case."""

    kind: ClassVar[str]
    version: int
    screen: Screen[Any]

    def tools(self) -> list[Tool]:
        """Each tool in `tools.toml` runs the method of its name, whose parameter `given` has its arguments' type."""
        tools = []
        for name, description in tool_descriptions(self.kind).items():
            method = getattr(self, name)
            tool = Tool(name, description, get_type_hints(method)["given"], method)
            tools.append(in_version(tool, self.version, __name__, self.kind))
        return tools

    @abstractmethod
    def opening_view(self) -> Observation:
        """The list of series and the first frame, which the brief shows on Tracks A and B."""

    @abstractmethod
    def montages(self) -> Observation:
        """The fixed frames that the brief shows on Track C, where the agent has no tools."""

    @abstractmethod
    def show_point(self, point: Sequence[float]) -> tuple[Observation, Sequence[float]]:
        """Go to a point of the first series. Gives one frame, and the point's x and y in fractions of that frame."""

    def close(self) -> None:  # noqa: B027  (volumes hold nothing open)
        """Release open files."""
