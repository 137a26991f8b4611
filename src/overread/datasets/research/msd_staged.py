"""AutoMedBench's staged segmentation cases."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import JsonValue

from overread.core.records import checked
from overread.core.writer import BenchmarkWriter
from overread.datasets.importer import NOT_HERE
from overread.datasets.research.msd_cases import add_case, label_counts, read_channels, read_labels
from overread.datasets.research.msd_layout import named_labels
from overread.errors import InputError, some
from overread.imaging.volume import Volume
from overread.imaging.volumes import read_volume
from overread.suites.research.tracks.segmentation.masks import LABEL_MAP, LESION, SegmentationParameters
from overread.tables import Row


def staged(
    config: Mapping[str, Any],
    cases: Sequence[tuple[str, Path, Path]],
    truth: Mapping[str, Row],
    writer: BenchmarkWriter,
) -> dict[str, JsonValue]:
    """Add each (source id, public folder, private folder) by the task's `config.yaml`; return the `parameters`."""
    task = _task(config)
    for source_id, public, private in cases:
        absent = [name for name in task.values if not (private / name).exists()]
        if not all((public / name).exists() for name in task.inputs):
            writer.leave_out(source_id, NOT_HERE)
            continue
        if absent and not (absent == [LESION] and _has_no_lesion(truth.get(source_id))):
            writer.leave_out(source_id, f"its reference {absent[0]} is not here")
            continue
        channels = [channel for name in task.inputs for channel in read_channels(public / name)]
        if len(channels) != len(task.inputs):
            raise InputError("holds a 4D image", file=public, fix="Save each channel as a file, and list them all.")
        grid = channels[0].volume.grid
        masks = {
            name: Volume(np.zeros(grid.shape, np.uint8), grid) if name in absent else _mask(private / name, task)
            for name in task.values
        }
        add_case(writer, task, source_id, channels, masks, copy=False)
    return task.model_dump(mode="json")


def _task(config: Mapping[str, Any]) -> SegmentationParameters:
    multiclass = "tissue_labels" in config or "multi" in str(config.get("task_type", "")).casefold()
    if multiclass and config.get("output_filename", LABEL_MAP) != LABEL_MAP:
        raise InputError(f'"output_filename" is "{config["output_filename"]}"', fix=f"Call the label maps {LABEL_MAP}.")
    if multiclass and not config.get("tissue_labels"):
        raise InputError('a multiclass task needs "tissue_labels"', fix="List them, as in {1: liver, 2: spleen}.")
    given = config.get("input_filename") or ("t2w.nii.gz" if multiclass else "ct.nii.gz")
    names = list(map(str, given if isinstance(given, list) else [given]))
    if not all(name.endswith(".nii.gz") and Path(name).name == name for name in names):
        raise InputError(f'"input_filename" is {given!r}, where the name of a .nii.gz file is expected')
    values = {
        "kind": "multiclass" if multiclass else "binary",
        "inputs": dict.fromkeys(names, str(config.get("modality") or "")),
        "labels": named_labels(config["tissue_labels"]) if multiclass else {},
        "organ": str(config.get("organ") or ""),
        "tolerance_mm": config.get("tolerance_mm", 1.0),
    }
    return checked(SegmentationParameters, values)


def _has_no_lesion(row: Row | None) -> bool:
    return row is not None and row.text("lesion_present").casefold() in ("0", "0.0", "false", "no")


def _mask(path: Path, task: SegmentationParameters) -> Volume:
    if task.kind == "binary":
        volume = read_volume(path)
        return Volume((volume.values > 0.5).astype(np.uint8), volume.grid)
    mask = read_labels(path)
    if unknown := sorted(label_counts(mask).keys() - set(task.values[LABEL_MAP])):
        cause = f"holds the labels {some(list(map(str, unknown)))}, which the task does not list"
        raise InputError(cause, file=path, fix='Add them to "tissue_labels".')
    return mask
