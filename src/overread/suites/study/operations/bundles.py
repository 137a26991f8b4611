"""The MONAI bundle that the user named, as an operation. An agent chooses its prompts, and never a path."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import Field, JsonValue

from overread.core.records import Record
from overread.core.scene import Observation, ToolError
from overread.core.texts import data_of
from overread.imaging.geometry import PointRAS
from overread.imaging.operations.bundle import Bundle, Prompts, infer
from overread.suites.study.operations.operation import SECONDS, Operation
from overread.suites.study.operations.segmenting import Point
from overread.suites.study.operations.workbench import Workbench

_MOST_POINTS, _MOST_NAMED = 32, 12


class Unprompted(Record):
    series: str | None = None
    further_series: list[str] = []
    labels: list[int] = Field(default=[], max_length=254)


class Prompted(Unprompted):
    points_ras_mm: list[Point] = Field(default=[], max_length=_MOST_POINTS)
    background_points_ras_mm: list[Point] = Field(default=[], max_length=_MOST_POINTS)


def bundle_operation(bundle: Bundle) -> Operation:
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
    return Operation("run_bundle", description, Prompted if bundle.takes_prompts else Unprompted, partial(_run, bundle))


def _run(bundle: Bundle, bench: Workbench, given: Unprompted) -> Observation:
    names, prompts = [bench.series(name) for name in (given.series, *given.further_series)], _prompts(bundle, given)
    if len(names) != len(bundle.channels):
        raise ToolError(f"The model takes {len(bundle.channels)} series: {', '.join(bundle.channels)}.")
    for other in names[1:]:
        bench.require_aligned(names[0], other)
    # Made here, so that it is removed even when the work is stopped.
    with TemporaryDirectory(prefix="overread-") as scratch:
        work = partial(infer, bundle, [bench.volume(name) for name in names], prompts, Path(scratch))
        mask, volumes = bench.compute(work, seconds=15 * SECONDS)
    largest = sorted(volumes, key=lambda label: -volumes[label])[:_MOST_NAMED]
    # With points alone, a model numbers its one object as it likes.
    meanings = {} if prompts.inside and not prompts.labels else bundle.labels
    found = ", ".join(f"{meanings.get(label, f'label {label}')} {volumes[label]:.4g} ml" for label in largest)
    how = f"the model found {found or 'nothing'}{' and more' if len(volumes) > len(largest) else ''}"
    facts: dict[str, JsonValue] = {"bundle_sha256": bundle.sha256}
    return bench.add_mask(mask, names[0], how, seeds=len(prompts.inside), facts=facts)


def _prompts(bundle: Bundle, given: Unprompted) -> Prompts:
    labels = tuple(dict.fromkeys(given.labels))
    if unknown := [label for label in labels if label not in (bundle.labels or range(1, 255))]:
        raise ToolError(f"The model has no label {unknown[0]}.")
    if not isinstance(given, Prompted):
        return Prompts(labels)
    if given.background_points_ras_mm and not given.points_ras_mm:
        raise ToolError("Background points need at least one point inside the object.")
    if given.points_ras_mm and len(labels) > 1:
        raise ToolError("Points mark one object, so give at most one label with them.")
    inside, outside = given.points_ras_mm, given.background_points_ras_mm
    return Prompts(labels, tuple(PointRAS(*p) for p in inside), tuple(PointRAS(*p) for p in outside))
