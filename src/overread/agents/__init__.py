"""Drivers of an environment, and the models behind them. Only this package imports Inspect."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Protocol

from overread.core.environment import Referee
from overread.core.scene import Tool

Driver = Callable[[Referee, str], Awaitable[None]]
"""Plays one episode, given its referee and the assignment's id."""

__all__ = ["Driver"]


class Episodes(Protocol):
    """A run's episodes, by id. Nothing here leads to a reference."""

    def unfinished(self) -> Sequence[str]:
        """Those still to play, in order."""
        ...

    def tools(self) -> Mapping[str, Sequence[Tool]]:
        """Every tool of any episode by name, once for each form that it takes."""
        ...

    def open(self, episode: str) -> Referee: ...

    def keep(self, episode: str, referee: Referee) -> None:
        """Store the episode as it stands. Unless it is stored again, it is final and scores zero."""
        ...

    def close(self, episode: str, referee: Referee) -> None:
        """End the episode and store it."""
        ...
