"""Adding pairs of a degraded and a clean image to a benchmark, wherever they came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from overread.core.writer import BenchmarkWriter, opaque_id
from overread.datasets.options import ImportOptions, LabelTable, QuestionText
from overread.imaging.volume import Volume
from overread.metrics.similarity import WINDOW
from overread.suites.research.tracks.enhancement import (
    INPUT,
    MAX_PIXELS,
    OUTPUT,
    TARGET,
    EnhancementParameters,
    EnhancementTruth,
    array_bytes,
    is_finite,
)
from overread.suites.research.types import ResearchCase, ResearchReference

SLICES_PER_VOLUME = 16


class EnhancementOptions(ImportOptions):
    """The options of `import enhancement`."""

    question: QuestionText = None
    labels: LabelTable = None
    degrade: str | None = Field(default=None, description="How to make the inputs: noise:SIGMA or downsample:FACTOR.")
    seed: int = Field(default=0, description="The noise's seed.")
    data_range: float | None = Field(default=None, gt=0, description="The range for SSIM and PSNR.")


@dataclass(frozen=True, eq=False)
class Pair:
    """Two images, indexed [row, column]. Without a `data_range`, the reference's own span is taken."""

    source_id: str
    group: str
    degraded: NDArray[Any]
    reference: NDArray[Any]
    data_range: float | None = None
    units: str = ""
    subgroups: Mapping[str, str] = field(default_factory=dict)


class Pairs:
    """Adds the pairs that can be scored, and describes the task that they make."""

    def __init__(self, writer: BenchmarkWriter) -> None:
        self.count = 0
        self._writer = writer
        self._enlarges = False
        self._units: set[str] = set()

    def add(self, pair: Pair) -> None:
        if reason := _fault(pair):
            self._writer.leave_out(pair.source_id, reason)
            return
        rows, columns = pair.reference.shape
        truth = EnhancementTruth(shape=(rows, columns), data_range=pair.data_range or span(pair.reference))
        case = ResearchCase(
            id=opaque_id(pair.source_id),
            files={INPUT: self._writer.store(array_bytes(pair.degraded), ".npy")},
            documents={TARGET: {"shape": [rows, columns]}},
        )
        reference = ResearchReference(
            id=case.id,
            source_id=pair.source_id,
            group=pair.group,
            task="enhancement",
            subgroups=dict(pair.subgroups),
            files={OUTPUT: self._writer.store(array_bytes(pair.reference), ".npy", half="private")},
            truth=truth.model_dump(mode="json"),
        )
        self._writer.add(case, reference)
        self.count += 1
        self._enlarges |= pair.degraded.shape != pair.reference.shape
        self._units.add(pair.units)

    def task(self, data_range: float | None = None) -> EnhancementParameters:
        """`data_range` is the one that the user gave. One taken from the references stays private."""
        units = next(iter(self._units)) if len(self._units) == 1 else ""
        kind = "super-resolution" if self._enlarges else "denoising"
        return EnhancementParameters.model_validate({"kind": kind, "units": units, "data_range": data_range})


def _fault(pair: Pair) -> str:
    if min(pair.reference.shape) < WINDOW or pair.reference.size > MAX_PIXELS:
        return f"it has fewer than {WINDOW} pixels a side, or more than {MAX_PIXELS:,} in all"
    if any(ours > theirs for ours, theirs in zip(pair.degraded.shape, pair.reference.shape, strict=True)):
        return "its input is larger than its reference"
    if not (is_finite(pair.degraded) and is_finite(pair.reference)):
        return "it holds NaN or infinity"
    if not span(pair.reference):
        return "its reference is blank"
    return "its input is its reference" if np.array_equal(pair.degraded, pair.reference) else ""


def span(values: NDArray[Any]) -> float:
    """The largest finite value less the smallest."""
    finite = values if is_finite(values) else values[np.isfinite(values)]
    return float(finite.max()) - float(finite.min()) if finite.size else 0.0


def slice_axis(volume: Volume) -> int:
    """The axis across the acquired slices: the last, unless another is clearly coarser."""
    if 1 in volume.grid.shape:
        return 2 - volume.grid.shape[::-1].index(1)
    spacing = volume.grid.spacing_mm
    return int(np.argmax(spacing)) if max(spacing) > 1.1 * spacing[2] else 2


def chosen_slices(size: int) -> list[int]:
    """The middles of equal parts of a stack."""
    count = min(size, SLICES_PER_VOLUME)
    return [(2 * part + 1) * size // (2 * count) for part in range(count)]


def slice_of(volume: Volume, axis: int, index: int) -> NDArray[Any]:
    """As [row, column], the way DICOM stores it."""
    return np.transpose(np.moveaxis(volume.values, axis, 0)[index])
