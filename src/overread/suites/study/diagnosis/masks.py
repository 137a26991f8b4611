"""What kind of mask an episode ended with."""

from dataclasses import dataclass
from typing import Literal

from overread.core.artefacts import Artefacts
from overread.core.episode import Episode
from overread.imaging.geometry import extent_ml
from overread.imaging.operations.registration import dice
from overread.imaging.volume import Mask
from overread.suites.study.operations.facts import MadeMask, load_mask, recorded
from overread.suites.study.types import StudyCase

MaskClass = Literal["broad", "local", "seed-only", "absent"]

# A seed and the six voxels that share its faces.
SEED_VOXELS = 7
BROAD_TIMES_OUTLINE, BROAD_SHARE_OF_SERIES = 5, 0.1


@dataclass(frozen=True)
class FinalMask:
    made: MadeMask
    mask: Mask
    space: int


def final_mask(episode: Episode, case: StudyCase, artefacts: Artefacts) -> FinalMask | None:
    """The last mask with anything in it: in the evidence's frame of reference if there is one, else in any."""
    spaces = {series.name: series.space for series in case.series}
    filled = [(call, made) for call, made in recorded(episode, MadeMask) if made.voxels]
    preferred = [(call, made) for call, made in filled if spaces[made.base] == case.anchor.space] or filled
    if not preferred:
        return None
    call, made = preferred[-1]
    return FinalMask(made, load_mask(call, made, artefacts), spaces[made.base])


def classify(final: FinalMask | None, case: StudyCase, outline: Mask | None) -> tuple[MaskClass, float | None]:
    """The class, and the Dice with the case's outline where the two can be compared."""
    if final is None:
        return "absent", None
    if outline is not None and final.space == case.anchor.space:
        overlap, most_ml = dice(final.mask, outline), BROAD_TIMES_OUTLINE * outline.volume_ml
    else:
        base = next(series for series in case.series if series.name == final.made.base)
        overlap, most_ml = None, BROAD_SHARE_OF_SERIES * extent_ml(base.grid)
    if final.made.voxels <= SEED_VOXELS * final.made.seeds:
        return "seed-only", overlap
    return ("broad" if final.made.volume_ml > most_ml else "local"), overlap
