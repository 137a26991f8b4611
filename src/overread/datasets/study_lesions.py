"""Measuring each lesion of the studies' masks and outlines, for a benchmark that asks for findings."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from overread.core.writer import BenchmarkWriter
from overread.datasets.studies import OpenedStudy
from overread.errors import InputError, some
from overread.imaging.operations.measurement import longest_diameter_mm
from overread.imaging.outlines import Outline
from overread.imaging.volume import Mask
from overread.suites.study.types import FindingsRules, StoredLesion

log = logging.getLogger(__name__)

# The options of a case that has no label but what its mask shows.
PRESENT, ABSENT = "lesion present", "no lesion"
_MIN_DIAMETER_MM = 3.0
# The cap is a multiple of this, with room to spare, so that it does not tell how many lesions a case has.
_MARKS_STEP, _MARKS_PER_LESION = 50, 1.25


def least_diameter(ask: str | None, min_diameter_mm: float | None) -> float | None:
    """The size from which lesions count under `--ask` and `--min-diameter-mm`. None if no findings are asked for."""
    if ask:
        return _MIN_DIAMETER_MM if min_diameter_mm is None else min_diameter_mm
    if min_diameter_mm is not None:
        raise InputError("--min-diameter-mm applies only to findings", fix="Add --ask findings, or leave it out.")
    return None


def labelled_by_mask(case: OpenedStudy, key: str) -> OpenedStudy:
    """The case with the answer to the question `key` that its mask gives. A lesion of any size is present."""
    return replace(case, study=replace(case.study, answers={key: PRESENT if case.region else ABSENT}))


def with_lesions(
    cases: Sequence[OpenedStudy], writer: BenchmarkWriter, min_diameter_mm: float
) -> tuple[list[OpenedStudy], FindingsRules]:
    """The cases with their lesions measured, and the rules under which they are asked for."""
    if not any(case.region for case in cases):
        fix = 'Give each case with a lesion its mask or outline, in a column "mask" or with --column mask=NAME.'
        raise InputError("findings cannot be asked for, since no case has a lesion outlined", fix=fix)
    measured, rules = measured_lesions(cases, writer, min_diameter_mm)
    _report(measured, rules)
    return measured, rules


def measured_lesions(
    cases: Sequence[OpenedStudy], writer: BenchmarkWriter, min_diameter_mm: float
) -> tuple[list[OpenedStudy], FindingsRules]:
    """`with_lesions`, without its check and its messages to the user."""
    measured = []
    for case in cases:
        if case.region:
            found = stored_lesions(writer.path_of(case.region), case.scales[case.anchors[0]], min_diameter_mm)
            measured.append(replace(case, lesions=found))
        else:
            measured.append(case)
    most = max(sum(lesion.counts for lesion in case.lesions) for case in measured)
    cap = _MARKS_STEP * max(1, math.ceil(_MARKS_PER_LESION * most / _MARKS_STEP))
    return measured, FindingsRules(min_diameter_mm=min_diameter_mm, max_marks=cap)


def stored_lesions(region: Path, mm_per_unit: float | None, min_diameter_mm: float) -> tuple[StoredLesion, ...]:
    """The lesions of a stored mask or outline. It is read back as the scorer reads it, so that their order agrees."""
    sizes: list[tuple[Sequence[float], float]]
    if region.suffix == ".npz":
        sizes = [(part.deepest_point(), longest_diameter_mm(part, "axial")) for part in Mask.load(region).lesions()]
    else:
        sizes = [(part.deepest_point(), part.diameter_px) for part in Outline.load(region).lesions()]
    lesions = []
    for point, length in sizes:
        diameter = round(length * mm_per_unit, 4) if mm_per_unit else None
        counts = diameter is None or diameter >= min_diameter_mm
        lesions.append(
            StoredLesion(point=tuple((np.round(point, 4) + 0.0).tolist()), diameter_mm=diameter, counts=counts)
        )
    return tuple(lesions)


def _report(cases: Sequence[OpenedStudy], rules: FindingsRules) -> None:
    lesions = [lesion for case in cases for lesion in case.lesions]
    counted, least = sum(lesion.counts for lesion in lesions), rules.min_diameter_mm
    log.info(
        "Lesions: %d count, and %d are under %g mm, so neither count nor penalise. A case may have up to %d marks.",
        *(counted, len(lesions) - counted, least, rules.max_marks),
    )
    if unscaled := [case.study.source_id for case in cases if case.lesions and case.lesions[0].diameter_mm is None]:
        log.warning(
            "Where an image has no scale, every lesion counts and none has a diameter: %s. --min-diameter-mm and "
            "diameter_error_mm leave those cases alone.",
            some(unscaled),
        )
    sizes = [lesion.diameter_mm for lesion in lesions if lesion.diameter_mm is not None]
    reaching = sum(size >= least for size in sizes)
    if 2 * reaching < len(sizes):
        log.warning(
            "%s of the %d lesions reach %g mm%s. They measure %.3g to %.3g mm, with a median of %.3g. To count more, "
            "make the benchmark again with a lower --min-diameter-mm; 0 counts them all.",
            f"Only {reaching}" if reaching else "None",
            *(len(sizes), least, "" if counted else ", so there is nothing to find and no recall to score"),
            *(min(sizes), max(sizes), np.median(sizes)),
        )
    elif bare := [c.study.source_id for c in cases if c.lesions and not any(lesion.counts for lesion in c.lesions)]:
        log.warning(
            "These cases have lesions, but none of %g mm: %s. --min-diameter-mm lowers that.", least, some(bare)
        )
