"""A task's folder in AutoMedBench's layout: its configuration, its hints, and where its data was staged."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel

from overread.core.records import parse
from overread.errors import InputError, some
from overread.suites.research.hints import REQUIREMENTS, filled
from overread.suites.research.tracks.enhancement.published import TASK_SCALES, PublishedScale, RatingBand
from overread.suites.research.types import Guidance, Tier, TrackName
from overread.tables import read_json, read_text, read_yaml

CONFIG = "config.yaml"


class _Thresholds(BaseModel):
    ssim_min: float
    psnr_min: float


class _Bands(BaseModel):
    A: _Thresholds
    B: _Thresholds
    C: _Thresholds


class _BandsFile(BaseModel):
    bands: _Bands


class TaskFolder:
    """Reads `config.yaml`, `model_info.yaml`, `requirements.txt` and the hints."""

    def __init__(self, path: Path) -> None:
        if not (path / CONFIG).is_file():
            raise InputError(f"holds no {CONFIG}", file=path, fix="Give the task's folder with --task.")
        self.path = path
        self.config = _mapping(path / CONFIG)
        self.name = str(self.config.get("task_id") or path.resolve().name)

    def data(self, source: Path, split: str | None) -> tuple[Path, str | None]:
        """The folder with `public/` and `private/`, and the split that it is named for, if any."""
        name = str(self.config.get("data_dir_name") or "")
        split = split or str(self.config.get("staged_split_name") or "")
        for root in _data_roots(source, name):
            if split and _is_staged(root / split):
                return root / split, split
            if _is_staged(root):
                return root, split if root.resolve().name == split else None
            if root.name == name and (staged := sorted(path.name for path in root.glob("*") if _is_staged(path))):
                cause = f'has no split "{split}"' if split else "holds its data in splits"
                raise InputError(cause, file=root, fix=f"Choose one with --split: {some(staged, 20)}.")
        fix = "Give the folder that holds public/ and private/, and the task's folder with --task."
        raise InputError(f"holds no staged data{f' called {name}' if name else ''}", file=source, fix=fix)

    def guidance(self, tier: Tier, track: TrackName) -> Guidance:
        """The hints for one tier. Only Lite is told the requirements, because Standard must find its own."""
        info = _mapping(self.path / "model_info.yaml") if (self.path / "model_info.yaml").is_file() else {}
        method = next((value for key, value in info.items() if str(key).casefold().startswith(tier)), "")
        if not isinstance(method, str):
            method = yaml.safe_dump(method, allow_unicode=True, sort_keys=False)
        hints = {f"s{n}": self._text(f"{tier}_s{n}.md") for n in (1, 2, 3)}
        if track == "report":  # Its published runner gives both tiers the same help with setting up.
            hints["s2"] = hints["s2"] or self._text("lite_s2.md")
        values = self._placeholders(track) | _method_placeholders(info.get(tier))
        return Guidance(
            method=method.strip(),
            requirements=self._text(REQUIREMENTS) if tier == "lite" else "",
            hints={stage: filled(text, values) for stage, text in hints.items() if text},
        )

    def enhancement_scale(self) -> PublishedScale:
        """The published windows for this task's id, with the rating bands of `baseline_bands.json`."""
        scale, path = TASK_SCALES.get(self.name, PublishedScale()), self.path / "baseline_bands.json"
        if not path.is_file():
            return scale
        bands = parse(_BandsFile, read_json(path), file=path).bands
        return scale.model_copy(update={"bands": {name: RatingBand(**dict(band)) for name, band in bands}})

    def _placeholders(self, track: TrackName) -> dict[str, str]:
        """What the published runners fill in from the configuration. Paths are filled in when a run starts."""
        keys = ("task_description", "task_type", "organ", "modality", "lesion_ratio_min")
        keys_of_files = ("input_filename", "input_format", "output_filename")
        values = _DEFAULTS.get(track, {}) | {
            key: str(self.config[key])
            for key in (*keys, *keys_of_files)
            if isinstance(self.config.get(key), str | int | float)
        }
        if isinstance(labels := self.config.get("tissue_labels"), Mapping):
            values["tissue_labels_brief"] = ", ".join(f"{value}={name}" for value, name in labels.items())
            values["num_foreground_classes"] = str(len(labels))
        return values

    def _text(self, name: str) -> str:
        path = self.path / name
        return read_text(path).strip() if path.is_file() and path.stat().st_size else ""


_DEFAULTS = {
    "segmentation": {"input_filename": "ct.nii.gz", "input_format": "NIfTI", "output_filename": "dseg.nii.gz"},
    "detection": {"input_filename": "image.png", "input_format": "PNG"},
    "enhancement": {"input_filename": "input.npy", "input_format": ".npy"},
}


def _method_placeholders(info: object) -> dict[str, str]:
    if not isinstance(info, Mapping):
        return {}
    named = {key: info[key] for key in ("model_architecture", "model_description", "model_range") if key in info}
    return {key: "; ".join(map(str, value)) if isinstance(value, list) else str(value) for key, value in named.items()}


def _mapping(path: Path) -> Mapping[str, Any]:
    content = read_yaml(path)
    if not isinstance(content, Mapping):
        raise InputError("must be a mapping of names to values", file=path)
    return content


def _is_staged(folder: Path) -> bool:
    return (folder / "public").is_dir() and (folder / "private").is_dir()


def _data_roots(source: Path, name: str) -> Iterator[Path]:
    """Where the data may lie, nearest first. Far above the source, only a folder with the data's own name counts."""
    parents = source.resolve().parents
    for base in (source, source / "data", *(parent / "data" for parent in parents[:2])):
        yield from (base / name, base)
    if name:
        yield from (parent / "data" / name for parent in parents[2:])
