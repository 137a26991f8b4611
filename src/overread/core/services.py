"""What a run provides to a suite's tools."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from overread.core.model import Message, ModelSettings, Reply

Ask = Callable[[Sequence[Message]], Reply]
"""Asks a model and waits for its reply, from any thread. Raises `Unavailable` when its server fails."""


@dataclass(frozen=True)
class Services:
    # A folder of the run, for results that must repeat. It may not exist yet.
    cache: Path
    # Raises `InputError` for an unknown model or a missing key. It is None in a replay, which has only the cache.
    open_model: Callable[[ModelSettings], Ask] | None = None
    # The folders that hold references or results, which no agent may be able to reach.
    hidden: Sequence[Path] = ()
