"""Operations that make masks: by threshold, from a seed, and with the user's MONAI bundle."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Self

import numpy as np
from pydantic import Field, JsonValue, model_validator

from overread.core.records import Record
from overread.core.scene import Observation, ToolError
from overread.core.texts import data_of
from overread.imaging.geometry import PointRAS
from overread.imaging.operations.bundle import Bundle, Prompts, infer
from overread.imaging.operations.segmentation import grow, limits_text, threshold
from overread.suites.study.operations.workbench import SECONDS, Operation, Workbench

_MOST_POINTS, _MOST_NAMED = 32, 12

# No image needs more than these bounds, and larger numbers would overflow when compared with 32-bit voxels.
Number = Annotated[float, Field(ge=-1e30, le=1e30)]
Point = Annotated[list[Annotated[float, Field(ge=-1e6, le=1e6)]], Field(min_length=3, max_length=3)]


class Limits(Record):
    series: str | None = None
    lower: Number | None = None
    upper: Number | None = None

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.lower is not None and self.upper is not None and self.lower > self.upper:
            raise ValueError("lower is above upper")
        return self


class Threshold(Limits):
    box_ras_mm: list[Point] | None = Field(default=None, min_length=2, max_length=2)
    min_volume_ml: float = Field(default=0, ge=0)
    largest_only: bool = False


class SeededGrowth(Limits):
    point_ras_mm: Point
    radius_mm: float = Field(default=40, gt=0, le=200)
    fraction_of_max: float | None = Field(default=None, gt=0, le=1)


def segment_threshold(bench: Workbench, given: Threshold) -> Observation:
    if given.lower is None and given.upper is None:
        raise ToolError("Give lower, upper or both.")
    name, box = bench.series(given.series), np.array(given.box_ras_mm) if given.box_ras_mm else None
    work = partial(threshold, bench.volume(name), given.lower, given.upper)
    mask = bench.compute(partial(work, box_ras=box, least_ml=given.min_volume_ml, largest_only=given.largest_only))
    return bench.add_mask(mask, name, f"values {limits_text(given.lower, given.upper)}")


def segment_from_seed(bench: Workbench, given: SeededGrowth) -> Observation:
    if given.fraction_of_max and given.lower is not None:
        raise ToolError("Give lower or fraction_of_max, not both.")
    name = bench.series(given.series)
    work = partial(grow, bench.volume(name), PointRAS(*given.point_ras_mm), radius_mm=given.radius_mm)
    grown = bench.compute(partial(work, lower=given.lower, upper=given.upper, fraction_of_max=given.fraction_of_max))
    how = f"values {limits_text(grown.lower, grown.upper)}"
    if grown.confined:
        how += f"; the radius of {given.radius_mm:g} mm stopped it, so it has leaked or is cut short"
    return bench.add_mask(grown.mask, name, how, seeds=1)


class BundleArguments(Record):
    series: str | None = None
    further_series: list[str] = []
    labels: list[int] = Field(default=[], max_length=254)


class PromptedBundleArguments(BundleArguments):
    points_ras_mm: list[Point] = Field(default=[], max_length=_MOST_POINTS)
    background_points_ras_mm: list[Point] = Field(default=[], max_length=_MOST_POINTS)


def bundle_operation(bundle: Bundle) -> Operation:
    """The operation that runs a bundle. An agent chooses its series and prompts, and never a path."""
    words = data_of(__package__, "tools.toml")["bundle"]
    labels = ", ".join(f"{number} {name}" for number, name in bundle.labels.items())
    parts = [
        words["run_bundle"],
        bundle.task and words["task"].format(bundle.task.rstrip(".")),
        len(bundle.channels) > 1 and words["channels"].format(", ".join(bundle.channels)),
        bundle.takes_prompts and words["prompts"],
        labels and words["labels"].format(labels),
    ]
    description = " ".join(part for part in parts if part)
    return Operation(
        "run_bundle",
        description,
        PromptedBundleArguments if bundle.takes_prompts else BundleArguments,
        partial(_run_bundle, bundle),
    )


def _run_bundle(bundle: Bundle, bench: Workbench, given: BundleArguments) -> Observation:
    names, prompts = [bench.series(name) for name in (given.series, *given.further_series)], _prompts(bundle, given)
    if len(names) != len(bundle.channels):
        raise ToolError(f"The model takes {len(bundle.channels)} series: {', '.join(bundle.channels)}.")
    for other in names[1:]:
        bench.require_aligned(names[0], other)
    # This process owns the folder, so that it is removed even when the work is stopped.
    with TemporaryDirectory(prefix="overread-") as scratch:
        work = partial(infer, bundle, [bench.volume(name) for name in names], prompts, Path(scratch))
        mask, volumes = bench.compute(work, seconds=15 * SECONDS)
    largest = sorted(volumes, key=lambda label: -volumes[label])[:_MOST_NAMED]
    # Given points alone, a model gives its one object any number, so the labels' names do not apply.
    meanings = {} if prompts.inside and not prompts.labels else bundle.labels
    found = ", ".join(f"{meanings.get(label, f'label {label}')} {volumes[label]:.4g} ml" for label in largest)
    how = f"the model found {found or 'nothing'}{' and more' if len(volumes) > len(largest) else ''}"
    facts: dict[str, JsonValue] = {"bundle_sha256": bundle.sha256}
    return bench.add_mask(mask, names[0], how, seeds=len(prompts.inside), facts=facts)


def _prompts(bundle: Bundle, given: BundleArguments) -> Prompts:
    labels = tuple(dict.fromkeys(given.labels))
    if unknown := [label for label in labels if label not in (bundle.labels or range(1, 255))]:
        raise ToolError(f"The model has no label {unknown[0]}.")
    if not isinstance(given, PromptedBundleArguments):
        return Prompts(labels)
    if given.background_points_ras_mm and not given.points_ras_mm:
        raise ToolError("Background points need at least one point inside the object.")
    if given.points_ras_mm and len(labels) > 1:
        raise ToolError("Points mark one object, so give at most one label with them.")
    inside, outside = given.points_ras_mm, given.background_points_ras_mm
    return Prompts(labels, tuple(PointRAS(*p) for p in inside), tuple(PointRAS(*p) for p in outside))
