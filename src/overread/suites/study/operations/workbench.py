"""One episode's series and layers, as operations on volumes see them."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count

import numpy as np
from pydantic import JsonValue

from overread.core.scene import Observation, ToolError
from overread.imaging.operations.registration import Transform
from overread.imaging.operations.segmentation import inner_point
from overread.imaging.volume import Mask, Volume
from overread.suites.study.operations.facts import MadeMask
from overread.suites.study.operations.operation import Bench, headed, point_text, rounded
from overread.suites.study.screen import named
from overread.suites.study.volumes.viewport import Viewport

MOST_BYTES = 2 << 30


@dataclass(frozen=True)
class Lineage:
    """A series holds the values of the case's `origin`, carried through `transforms` into the coordinates of `base`."""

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


class Workbench(Bench):
    def __init__(self, port: Viewport) -> None:
        self.port = port
        self.masks: dict[str, MaskLayer] = {}
        self.transforms: dict[str, TransformLayer] = {}
        self.derived: dict[str, Lineage] = {}
        self._evidence = port.current
        self._bytes = 0

    def series(self, wanted: str | None) -> str:
        """The series that an agent names, or else the one on show."""
        return named(self.port.display.series, wanted) if wanted else self.port.current

    def volume(self, series: str) -> Volume:
        return self.port.display.volume(series)

    def mask(self, wanted: str) -> tuple[str, MaskLayer]:
        name = named(self.masks, wanted, "mask")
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
        """The first name, with a number for the first `#`, that no series or layer has."""
        taken = {name.casefold() for name in (*self.port.display.series, *self.masks, *self.transforms)}
        return next(name for n in count(1) if (name := pattern.replace("#", str(n), 1)).casefold() not in taken)

    def caution(self, series: str) -> str:
        """A sentence for results whose coordinates would be wrong as evidence."""
        if self.port.space(series) == self.port.space(self._evidence):
            return ""
        return f" Its coordinates are not those of {self._evidence}, in which evidence is given."

    def add_mask(
        self, mask: Mask, series: str, how: str, *, seeds: int = 0, facts: Mapping[str, JsonValue] | None = None
    ) -> Observation:
        """Keep a mask made on `series` as a layer, record it, and show a slice through it."""
        mask, name = mask.tight(), self.new_name("mask#")
        self._take(mask.inside.nbytes)
        self.masks[name] = MaskLayer(mask, series)
        self.port.display.contours.add(name, self.port.space(series), mask)
        volume_ml, voxels, base = round(mask.volume_ml, 6), int(mask.inside.sum()), self.lineage(series).base
        made = MadeMask(layer=name, series=series, base=base, volume_ml=volume_ml, voxels=voxels, seeds=seeds)
        data: dict[str, object] = {"layer": name, "volume_ml": volume_ml}
        if voxels:
            shown = self.visit(name)
            point = data["point_ras_mm"] = rounded(self.port.cursor(series))
            text = f"{name} on {series}: {volume_ml:.4g} ml, {how}. The cursor is inside it, at {point_text(point)}."
            text += self.caution(series)
        else:
            shown, text = Observation(""), f"{name} on {series} is empty: {how}."
        return headed(text, shown, data, facts={**made.as_facts(), **(facts or {})}, artefacts={name: mask.to_bytes()})

    def add_series(self, volume: Volume, source: str, onto: str, transform: str | None = None) -> str:
        """Keep values made from `source`, in the coordinates of `onto`, as a new series. Returns its name."""
        self._take(volume.values.nbytes)
        before = self.lineage(source)
        # The number comes first, since frames cut long names short.
        name = self.new_name(f"R#_{before.origin}")
        self.port.display.add(name, volume, like=source, space=self.port.space(onto))
        transforms = (*before.transforms, transform) if transform else before.transforms
        self.derived[name] = Lineage(before.origin, self.lineage(onto).base, transforms)
        return name

    def add_transform(self, layer: TransformLayer) -> str:
        self._take(0 if layer.transform.displacement is None else layer.transform.displacement.nbytes)
        name = self.new_name("transform#")
        self.transforms[name] = layer
        return name

    def visit(self, mask: str) -> Observation:
        """Show the mask's series, with the cursor inside the mask."""
        layer = self.masks[mask]
        if self.port.current != layer.series:
            self.port.select(layer.series)
        self.port.move(np.clip(inner_point(layer.mask), *self.port.display.series[layer.series].grid.bounds_ras))
        return self.port.show()

    def _take(self, size: int) -> None:
        self.require_room(size)
        self._bytes += size
