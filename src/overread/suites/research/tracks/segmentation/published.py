"""AutoMedBench's scores of masks. It compares arrays as they are stored, and ignores their position in space."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from overread.errors import InputError
from overread.imaging.volumes import read_volume
from overread.metrics.segmentation import dice
from overread.suites.research.tracks.published import PublishedScore, SubmittedCohort, delivery, rating_of
from overread.suites.research.tracks.segmentation.masks import (
    LABEL_MAP,
    LESION,
    ORGAN,
    SegmentationParameters,
    WrongSize,
    read_submitted,
)

_ORGANS = ("liver", "kidney", "pancreas")
# These are scored in place of the output, whatever the task's organ. They never make a case valid.
OTHER_NAMES = {
    ORGAN: [f"{organ}.nii.gz" for organ in _ORGANS],
    LESION: [f"{organ}_lesion.nii.gz" for organ in _ORGANS],
}
_GOOD, _OKAY = 0.70, 0.30


@dataclass(frozen=True)
class _Compared:
    """One readable file against its reference. A file of another shape has no `dice`."""

    dice: Mapping[str, float]
    valid: bool = False
    reference_is_empty: bool = False


def score_masks(cohort: SubmittedCohort, task: SegmentationParameters) -> PublishedScore:
    """Without a readable lesion mask or label map for every case, nothing is earned."""
    required = LESION if task.kind == "binary" else LABEL_MAP
    found: dict[str, list[_Compared]] = {output: [] for output in task.values}
    valid = True
    for item, given in zip(cohort.items, cohort.outputs, strict=True):
        for output in task.values:
            names = [name for name in (*OTHER_NAMES.get(output, ()), output) if name in given]
            reference = cohort.files.path(item.reference.files[output]) if names else Path()
            compared = {name: _compare(given[name], reference, output, task) for name in names}
            if output == required:
                valid &= bool((own := compared.get(output)) and own.valid)
            # An unreadable organ mask stops the published scorer. Here it has no overlap.
            if names and (first := compared[names[0]] or (_Compared({}) if output == ORGAN else None)):
                found[output].append(first)
    completion = len(found[required]) / len(cohort.items)
    means = _means(found, task) if completion == 1 else dict.fromkeys((each.name for each in task.structures), 0.0)
    score, valid = fmean(means.values()), valid and completion == 1
    what, rated = ("lesion Dice", means["lesion"]) if task.kind == "binary" else ("mean Dice", score)
    basis = f"{what} {rated:.4f}; A from {_GOOD}, B from {_OKAY}" if valid else f"not every {required} is valid"
    parts = {f"dice_{name}_published": mean for name, mean in means.items()} if task.kind == "binary" else {}
    s4, s5 = delivery(completion, valid=valid, has_results=score > 0)
    return PublishedScore(score, s4, s5, rating_of(rated, _GOOD, _OKAY, valid=valid), basis, parts)


def _means(found: Mapping[str, Sequence[_Compared]], task: SegmentationParameters) -> dict[str, float]:
    """Each structure's mean Dice. A lesion mask counts only if it has the right shape and the case has a lesion."""
    means = {}
    for name, output, _ in task.structures:
        counted = [each for each in found[output] if output != LESION or (each.dice and not each.reference_is_empty)]
        means[name] = fmean(each.dice.get(name, 0.0) for each in counted) if counted else 0.0
    return means


def _compare(path: Path, reference_file: Path, output: str, task: SegmentationParameters) -> _Compared | None:
    """None if the file cannot be read as the compressed NIfTI that its name promises."""
    reference = read_volume(reference_file)
    try:
        mask = read_submitted(path, reference.grid.shape)
    except WrongSize:
        return _Compared({})
    except InputError:
        return None
    if not mask.compressed:
        return None
    if mask.stored_shape != reference.grid.shape:
        return _Compared({})
    with np.errstate(all="ignore"):
        # Voxels that are background on both sides decide nothing, and are most of a scan.
        stored = mask.exact_values()
        matter = ((stored != 0) | (reference.values != 0)).T
        values, true = stored.T[matter], reference.values.T[matter]
        labels: NDArray[Any] = np.rint(values) if output == LABEL_MAP else values > 0.5
        valid = np.isin(labels if output == LABEL_MAP else values, [0, *task.values[output]]).all()
    structures = (structure for structure in task.structures if structure.output == output)
    dices = {name: dice(np.isin(labels, wanted), np.isin(true, wanted)) for name, _, wanted in structures}
    return _Compared(dices, bool(valid), not true.any())
