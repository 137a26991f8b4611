"""Turning the loose forms in which the public functions take their arguments into one form each."""

import os
from collections.abc import Sequence
from pathlib import Path

from overread.core.model import ModelSettings

PathLike = str | os.PathLike[str]


def as_path(path: PathLike) -> Path:
    return Path(path).expanduser()


def optional_path(path: PathLike | None) -> Path | None:
    return as_path(path) if path else None


def as_paths(paths: PathLike | Sequence[PathLike]) -> list[Path]:
    """One path or several, as a list."""
    return [as_path(paths)] if isinstance(paths, str | os.PathLike) else [as_path(path) for path in paths]


def model_settings(model: str | ModelSettings | None) -> ModelSettings | None:
    return ModelSettings(name=model) if isinstance(model, str) else model
