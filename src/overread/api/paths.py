"""Paths as users give them. Apart from `common`, so that a command which runs no episodes starts quickly."""

import os
from pathlib import Path

PathLike = str | os.PathLike[str]


def as_path(path: PathLike) -> Path:
    return Path(path).expanduser()
