"""A MONAI bundle's folder, read as data. Nothing here runs its code."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from overread.errors import InputError
from overread.tables import read_json, read_yaml

_CONFIGS = ("inference.json", "inference.yaml", "inference.yml")


@dataclass(frozen=True)
class Bundle:
    """`keys` are those of its inference configuration; `labels` and `channels` come from its metadata."""

    root: Path
    config: Path
    keys: frozenset[str]
    task: str
    labels: dict[int, str]
    channels: tuple[str, ...]
    sha256: str

    @property
    def takes_prompts(self) -> bool:
        """As VISTA3D does, in `input_dict`."""
        return "input_dict" in self.keys


def read_bundle(folder: Path) -> Bundle:
    root = folder.resolve()
    config = next((path for name in _CONFIGS if (path := root / "configs" / name).is_file()), None)
    if config is None:
        cause = "has no configs/inference.json or .yaml" if root.is_dir() else "is not a folder"
        raise InputError(cause, file=folder, fix="Give --bundle the folder of an unpacked MONAI bundle.")
    keys, metadata = frozenset(_mapping(config)), _mapping(root / "configs" / "metadata.json")
    if "output_dir" not in keys or not keys & {"input_dict", "datalist"}:
        fix = 'It must read its images from "datalist" or "input_dict", and save a label map in "output_dir".'
        raise InputError("has no place for an input or an output", file=config, fix=fix)
    outputs, inputs = (_channels(metadata, side) for side in ("outputs", "inputs"))
    labels = {number: name for number, name in outputs.items() if number}
    files = sorted(path for path in root.rglob("*") if path.is_file() and _counts(path.relative_to(root)))
    digest = _digest(root, tuple((path, path.stat().st_size, path.stat().st_mtime_ns) for path in files))
    task = str(metadata.get("task") or metadata.get("name") or "")
    return Bundle(root, config, keys, task, labels, tuple(inputs.values()) or ("image",), digest)


def _mapping(path: Path) -> dict[str, Any]:
    content = read_json(path) if path.suffix == ".json" else read_yaml(path)
    if not isinstance(content, dict):
        raise InputError("does not hold a mapping", file=path)
    return content


def _channels(metadata: dict[str, Any], side: str) -> dict[int, str]:
    """The `channel_def` of the first input or output. A bundle need not have one."""
    try:
        first = next(iter(metadata["network_data_format"][side].values()))
        return dict(sorted((int(number), str(name)) for number, name in first["channel_def"].items()))
    except (KeyError, StopIteration, TypeError, ValueError, AttributeError):
        return {}


def _counts(relative: Path) -> bool:
    return not any(part.startswith(".") or part == "__pycache__" for part in relative.parts)


@lru_cache(maxsize=4)
def _digest(root: Path, files: tuple[tuple[Path, int, int], ...]) -> str:
    """Of the files' names and contents. Their sizes and times spare hashing the weights for every episode."""
    digest = hashlib.sha256()
    for path, _, _ in files:
        with path.open("rb") as file:
            digest.update(f"{path.relative_to(root).as_posix()}\0".encode())
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
