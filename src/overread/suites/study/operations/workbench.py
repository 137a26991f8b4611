"""What an operation is, the workbench that it works on, and the facts that it records for diagnosis and export."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np
from pydantic import BaseModel, Field, JsonValue

from overread.core.artefacts import Artefacts
from overread.core.episode import CallStep, Episode
from overread.core.records import Record
from overread.core.scene import Observation, ToolError
from overread.imaging.operations import OperationError, isolated
from overread.imaging.operations.registration import Transform
from overread.imaging.operations.segmentation import inner_point
from overread.imaging.volume import Mask, Volume
from overread.suites.study.viewer.display import Viewport
from overread.suites.study.viewer.screen import match_name

# The limits on one operation's processor time, and on the size of an episode's layers.
SECONDS = 120.0
MOST_BYTES = 2 << 30
LANDMARKS_A_SIDE = 4

F = TypeVar("F", bound="LayerFact")
T = TypeVar("T")
Kind = Literal["volumes", "slides"]


@dataclass(frozen=True)
class Operation:
    """A Track B tool. `run` gets a `Workbench`, or on slides a `SlideBench`, and the validated arguments."""

    name: str
    description: str
    arguments: type[BaseModel]
    run: Callable[[Any, Any], Observation]
    kind: Kind = "volumes"


class BaseBench:
    """What the workbenches for volumes and for slides share."""

    def compute(self, work: Callable[[], T], *, seconds: float | None = None) -> T:
        """Do picklable `work` in a process of its own, on one thread, within a limit of processor time."""
        try:
            return isolated(work, seconds=seconds or SECONDS)
        except OperationError as error:
            raise ToolError(str(error)) from error


def with_heading(
    text: str, shown: Observation, data: Mapping[str, object] | None = None, **recorded: Any
) -> Observation:
    """Put an operation's result ahead of the frames that show it. `recorded` may be `facts` and `artefacts`."""
    return replace(shown, text=f"{text}\n{shown.text}".strip(), data={**shown.data, **(data or {})}, **recorded)


def rounded(values: Any, digits: int = 3) -> list[float]:
    return [round(float(value), digits) + 0.0 for value in values]


def point_text(point: Any) -> str:
    return f"[{', '.join(f'{value:.1f}' for value in rounded(point, 1))}]"


class LayerFact(Record):
    """What a call records under `key` about a layer that it made."""

    key: ClassVar[str]

    def as_facts(self) -> dict[str, JsonValue]:
        return {self.key: self.model_dump(mode="json")}


class MadeMask(LayerFact):
    """A new mask, which is stored as the call's artefact with the name `layer`."""

    key = "mask"
    layer: str
    series: str = Field(description="The series that it was made on, which may be a resampled one.")
    base: str = Field(description="The case's series in whose coordinates it lies.")
    volume_ml: float
    voxels: int
    seeds: int = 0


class MadeTransform(LayerFact):
    key = "transform"
    layer: str
    method: str
    fixed: str
    moving: str
    base: str = Field(description="The case's series in whose coordinates `fixed` lies.")
    origin: str = Field(description="The case's series whose values `moving` holds.")
    landmarks_ras: list[list[float]] = Field(description="Where a lattice over `base` lands in `origin`.")


class MadeSeries(LayerFact):
    key = "resampled"
    layer: str
    origin: str
    transform: str | None


def recorded(episode: Episode, kind: type[F]) -> Iterator[tuple[CallStep, F]]:
    """Each call of an episode that recorded this kind of fact, with the fact."""
    for call in episode.calls:
        if kind.key in call.result.facts:
            yield call, kind.model_validate(call.result.facts[kind.key])


def load_mask(call: CallStep, made: MadeMask, artefacts: Artefacts) -> Mask:
    return Mask.load(artefacts.path(call.result.artefacts[made.layer]))


def masks_of(episode: Episode, artefacts: Artefacts) -> list[tuple[MadeMask, Mask]]:
    """Each mask that an episode made, in order, with what was recorded about it."""
    return [(made, load_mask(call, made, artefacts)) for call, made in recorded(episode, MadeMask)]


@dataclass(frozen=True)
class Lineage:
    """Where a series comes from: it is the case's series `origin`, moved by `transforms` into the space of `base`."""

    origin: str
    base: str
    transforms: tuple[str, ...] = ()


@dataclass(frozen=True)
class MaskLayer:
    mask: Mask
    series: str


@dataclass(frozen=True)
class TransformLayer:
    transform: Transform
    method: str
    fixed: str
    moving: str


class Workbench(BaseBench):
    """One episode's series and layers, as operations on volumes see them."""

    def __init__(self, port: Viewport) -> None:
        self.port = port
        self.masks: dict[str, MaskLayer] = {}
        self.transforms: dict[str, TransformLayer] = {}
        self.derived: dict[str, Lineage] = {}
        self._evidence = port.current
        self._bytes = 0

    def series(self, wanted: str | None) -> str:
        """The series that an agent names, or else the one on show."""
        return match_name(self.port.display.series, wanted) if wanted else self.port.current

    def volume(self, series: str) -> Volume:
        return self.port.display.volume(series)

    def mask(self, wanted: str) -> tuple[str, MaskLayer]:
        name = match_name(self.masks, wanted, "mask")
        if not self.masks[name].mask.inside.any():
            raise ToolError(f"{name} is empty.")
        return name, self.masks[name]

    def lineage(self, series: str) -> Lineage:
        return self.derived.get(series) or Lineage(series, series)

    def require_aligned(self, first: str, second: str) -> None:
        if self.port.space(first) != self.port.space(second):
            raise ToolError(f"{first} and {second} do not share a frame of reference. Register, then resample.")

    def require_room(self, size: int) -> None:
        if self._bytes + size > MOST_BYTES:
            raise ToolError(f"An episode's layers may take {MOST_BYTES >> 20} MB, and there is no room for this one.")

    def new_name(self, pattern: str) -> str:
        """Replace the first `#` in `pattern` by the lowest number that gives a name which is not yet taken."""
        taken = {name.casefold() for name in (*self.port.display.series, *self.masks, *self.transforms)}
        return next(name for n in count(1) if (name := pattern.replace("#", str(n), 1)).casefold() not in taken)

    def coordinate_warning(self, series: str) -> str:
        """A sentence to append to a result whose coordinates would be wrong as evidence. Otherwise it is empty."""
        if self.port.space(series) == self.port.space(self._evidence):
            return ""
        return f" Its coordinates are not those of {self._evidence}, in which evidence is given."

    def add_mask(
        self, mask: Mask, series: str, how: str, *, seeds: int = 0, facts: Mapping[str, JsonValue] | None = None
    ) -> Observation:
        """Keep a mask made on `series` as a layer, record it, and show a slice through it."""
        mask, name = mask.tight(), self.new_name("mask#")
        self._reserve(mask.inside.nbytes)
        self.masks[name] = MaskLayer(mask, series)
        self.port.display.contours.add(name, self.port.space(series), mask)
        volume_ml, voxels, base = round(mask.volume_ml, 6), int(mask.inside.sum()), self.lineage(series).base
        made = MadeMask(layer=name, series=series, base=base, volume_ml=volume_ml, voxels=voxels, seeds=seeds)
        data: dict[str, object] = {"layer": name, "volume_ml": volume_ml}
        if voxels:
            shown = self.go_to_mask(name)
            point = data["point_ras_mm"] = rounded(self.port.cursor(series))
            text = f"{name} on {series}: {volume_ml:.4g} ml, {how}. The cursor is inside it, at {point_text(point)}."
            text += self.coordinate_warning(series)
        else:
            shown, text = Observation(""), f"{name} on {series} is empty: {how}."
        all_facts = {**made.as_facts(), **(facts or {})}
        return with_heading(text, shown, data, facts=all_facts, artefacts={name: mask.to_bytes()})

    def add_series(self, volume: Volume, source: str, onto: str, transform: str | None = None) -> str:
        """Keep values resampled from `source` into the space of `onto` as a new series, and return its name."""
        self._reserve(volume.values.nbytes)
        before = self.lineage(source)
        # The number comes first, since frames cut long names short.
        name = self.new_name(f"R#_{before.origin}")
        self.port.display.add(name, volume, like=source, space=self.port.space(onto))
        transforms = (*before.transforms, transform) if transform else before.transforms
        self.derived[name] = Lineage(before.origin, self.lineage(onto).base, transforms)
        return name

    def add_transform(self, layer: TransformLayer) -> str:
        self._reserve(0 if layer.transform.displacement is None else layer.transform.displacement.nbytes)
        name = self.new_name("transform#")
        self.transforms[name] = layer
        return name

    def go_to_mask(self, mask: str) -> Observation:
        """Show the mask's series, with the cursor inside the mask."""
        layer = self.masks[mask]
        if self.port.current != layer.series:
            self.port.select(layer.series)
        self.port.move(np.clip(inner_point(layer.mask), *self.port.grid(layer.series).bounds_ras))
        return self.port.show()

    def _reserve(self, size: int) -> None:
        self.require_room(size)
        self._bytes += size
