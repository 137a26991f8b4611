"""What operations record for the diagnosis and the export, and reading it back."""

from collections.abc import Iterator
from typing import ClassVar, TypeVar

from pydantic import Field, JsonValue

from overread.core.artefacts import Artefacts
from overread.core.episode import CallStep, Episode
from overread.core.records import Record
from overread.imaging.volume import Mask


class Fact(Record):
    key: ClassVar[str]

    def as_facts(self) -> dict[str, JsonValue]:
        return {self.key: self.model_dump(mode="json")}


class MadeMask(Fact):
    """The call's artefact called `layer` holds the mask."""

    key = "mask"
    layer: str
    series: str = Field(description="The series that it was made on, which may be a resampled one.")
    base: str = Field(description="The case's series in whose coordinates it lies.")
    volume_ml: float
    voxels: int
    seeds: int = 0


class MadeTransform(Fact):
    key = "transform"
    layer: str
    method: str
    fixed: str
    moving: str
    base: str = Field(description="The case's series in whose coordinates `fixed` lies.")
    origin: str = Field(description="The case's series whose values `moving` holds.")
    landmarks_ras: list[list[float]] = Field(description="Where a lattice over `base` lands in `origin`.")


class MadeSeries(Fact):
    key = "resampled"
    layer: str
    origin: str
    transform: str | None


F = TypeVar("F", bound=Fact)


def recorded(episode: Episode, kind: type[F]) -> Iterator[tuple[CallStep, F]]:
    for call in episode.calls:
        if kind.key in call.result.facts:
            yield call, kind.model_validate(call.result.facts[kind.key])


def load_mask(call: CallStep, made: MadeMask, artefacts: Artefacts) -> Mask:
    mask = Mask.load(artefacts.path(call.result.artefacts[made.layer]))
    return Mask(mask.inside, mask.grid, (made.layer,))


def masks_of(episode: Episode, artefacts: Artefacts, *, within: set[str] | None = None) -> dict[str, Mask]:
    """The mask layers that an episode made, in order. `within` keeps those in these case series' coordinates."""
    return {
        made.layer: load_mask(call, made, artefacts)
        for call, made in recorded(episode, MadeMask)
        if within is None or made.base in within
    }
