"""Drivers of an environment, and the models behind them. Only this package imports Inspect."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Protocol

from overread.core.environment import Referee
from overread.core.scene import Tool

__all__ = ["Driver", "Episodes"]

Driver = Callable[[Referee, str], Awaitable[None]]
"""Plays one episode, given its referee and the assignment's id."""


class Episodes(Protocol):
    """A run's episodes by id, for drivers whose agent sets the pace. No method gives access to a reference."""

    def unfinished(self) -> Sequence[str]:
        """The ids of the episodes that are still to be played, in order."""

    def tools(self) -> Mapping[str, Sequence[Tool]]:
        """The tools of all episodes by name. A tool whose arguments differ between episodes has several entries."""

    def open(self, episode: str) -> Referee:
        """Start the episode."""

    def keep(self, episode: str, referee: Referee) -> None:
        """Store the episode as it stands. Unless it is stored again, it is final and scores zero."""

    def close(self, episode: str, referee: Referee) -> None:
        """End the episode and store it."""
