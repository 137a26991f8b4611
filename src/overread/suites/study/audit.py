"""The audit of a `study` benchmark: flaws in its masks and outlines, and labels that the metadata gives away."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from overread.core.audit import Exposure, Finding, Flaw, findings_of
from overread.core.files import Files
from overread.core.texts import data_of
from overread.errors import InputError
from overread.imaging.misplacement import misplaced_mask, misplaced_outline
from overread.imaging.outlines import Outline
from overread.imaging.slides import open_slide
from overread.imaging.volume import Mask
from overread.imaging.volumes import read_volume
from overread.suites.study.controls import StudyControls
from overread.suites.study.image_kind import ImageKind
from overread.suites.study.options import StudyOptions
from overread.suites.study.scoring import has_evidence
from overread.suites.study.types import StudyCase, StudyItem, StudySeries, StudySettings, split_by_task

# The fixed point is fitted on these masks, so it always hits one and may hit a second by chance.
_FEWEST_HITS = 3
_SHUFFLES = 1999
_SUSPECT, _CERTAIN = 0.01, 0.001  # p-values
_MOST_VALUES = 8
_LISTED = ("the names of the series", "the number of series")


def exposure_of(item: StudyItem, settings: StudySettings) -> Exposure:
    """What the shared checks need of an item, for the first question that counts. A shared question gives no text."""
    scans, answers = [series.file for series in item.case.series], item.reference.answers
    text, told = item.case.question.text if item.case.question else "", item.case.shown
    for question in settings.questions:
        if question.counts and question.key in answers:
            return Exposure(scans, text, question.options, answers[question.key], categorical=True, context=told)
    return Exposure(scans, text, context=told)


def audit_studies(
    items: Sequence[StudyItem], files: Files, image_kind: ImageKind, settings: StudySettings, options: StudyOptions
) -> list[Finding]:
    flaws: list[Flaw] = []
    for members in split_by_task(items):
        flaws += _region_flaws(members, files, image_kind, settings, options)
        flaws += _metadata_leaks([(item, exposure_of(item, settings.of(item.case)).answer) for item in members])
    return findings_of(flaws, data_of(__package__, "audit.toml") | data_of("overread.imaging", "misplacement.toml"))


def _region_flaws(
    items: Sequence[StudyItem], files: Files, image_kind: ImageKind, settings: StudySettings, options: StudyOptions
) -> Iterator[Flaw]:
    outlined = any(item.reference.region for item in items)
    usable: dict[tuple[str, str], StudyItem] = {}
    for item in items:
        reference, own = item.reference, settings.of(item.case)
        if not reference.region:
            if outlined and not has_evidence(reference, own):
                yield Flaw("mask_missing", reference.source_id)
            continue
        if own.is_negative(reference.answers):
            yield Flaw("mask_on_negative", reference.source_id)
        try:
            checks = list(_failed_checks(reference.region, item.case.main_series, files))
        except InputError:
            checks = ["mask_unchecked"]
        yield from (Flaw(check, reference.source_id) for check in checks)
        if not {"mask_empty", "mask_unchecked"} & set(checks):
            usable.setdefault((reference.region, item.case.main_series.file), item)
    if len(usable) >= _FEWEST_HITS:
        sample, _, hits = StudyControls(list(usable.values()), files, image_kind, settings, options).hits()
        best = hits[hits.sum(axis=1).argmax()]
        if best.sum() >= max(_FEWEST_HITS, len(sample) / 2):
            hit = (item.reference for item, inside in zip(sample, best, strict=True) if inside)
            yield from (Flaw("mask_fixed_point", each.source_id, f"{best.sum()} of {len(sample)}") for each in hit)


def _failed_checks(region: str, series: StudySeries, files: Files) -> Iterator[str]:
    if series.geometry:
        mask, grid = Mask.load(files.path(region)), series.grid
        share = mask.volume_ml / (grid.voxel_ml.sum() * grid.shape[0] * grid.shape[1])
        fault = misplaced_mask(mask, replace(read_volume(files.paths(series.file)), grid=grid)) if share else "empty"
    else:
        outline = Outline.load(files.path(region))
        share = outline.area_px / (series.bounds[2] * series.bounds[3])
        with open_slide(files.paths(series.file)[0]) as slide:
            fault = misplaced_outline(outline, slide) if share else "empty"
    if fault:
        yield f"mask_{fault}"
    if share > 0.5:
        yield "mask_large"


def _metadata_leaks(labelled: Sequence[tuple[StudyItem, str]]) -> Iterator[Flaw]:
    """Find the labels that can be guessed from the list of series, without looking at a pixel.

    A fact leaks if it predicts the labels half-way between chance and perfection, and shuffled labels rarely do as
    well.
    """
    # One case per patient and label, since a patient's cases share both their scanner and their label.
    once = {(item.reference.group, label): item for item, label in labelled if label}
    classes, labels = np.unique([label for _, label in once], return_inverse=True)
    if len(classes) < 2:
        return
    facts = [_metadata(item.case) for item in once.values()]
    for name in facts[0]:
        bins = _binned([each[name] for each in facts], len(classes))
        if not bins.any():
            continue
        random = np.random.default_rng(0)
        table = _class_shares(bins, labels)
        reached = _balanced_accuracy(table)
        if reached < (1 + 1 / len(classes)) / 2:
            continue
        shuffled = np.array(
            [_balanced_accuracy(_class_shares(bins, random.permutation(labels))) for _ in range(_SHUFFLES)]
        )
        p = (1 + (shuffled >= reached - 1e-9).sum()) / (1 + _SHUFFLES)
        if p <= _SUSPECT and reached >= (1 + shuffled.mean()) / 2:
            certain = name in _LISTED and p <= _CERTAIN and reached > 1 - 1e-9
            check, guessed = (
                "series_give_label" if certain else "series_hint_label",
                table.argmax(axis=1)[bins] == labels,
            )
            for item, right in zip(once.values(), guessed, strict=True):
                if right:
                    yield Flaw(check, item.reference.source_id, f"{name} ({reached:.0%})")


def _metadata(case: StudyCase) -> dict[str, Hashable]:
    main = case.main_series
    facts: dict[str, Hashable] = {
        _LISTED[0]: tuple(series.name for series in case.series),
        _LISTED[1]: len(case.series),
        "the modality": (main.modality, main.units),
    }
    if main.geometry is None:
        return facts | {"the width": main.bounds[2], "the height": main.bounds[3]}
    (columns, rows, slices), spacing = main.grid.shape, main.grid.spacing_mm
    return facts | {
        "the matrix size": columns * rows,
        "the number of slices": slices,
        "the pixel size": round(spacing[0], 2),
        "the slice spacing": round(spacing[2], 2),
        "the position of the scan": round(float(main.grid.bounds_ras[:, 2].mean())),
    }


def _binned(values: Sequence[Any], classes: int) -> NDArray[np.intp]:
    """Number each value's category. Numbers that take many values go into bins of equal count."""
    codes = {value: code for code, value in enumerate(dict.fromkeys(values))}
    if isinstance(values[0], tuple) or len(codes) <= min(_MOST_VALUES, len(values) / 3):
        return np.array([codes[value] for value in values])
    count = classes * int(np.clip(len(values) // (5 * classes), 1, 4))
    return np.searchsorted(np.quantile(values, np.arange(1, count) / count), values)


def _class_shares(bins: NDArray[np.intp], labels: NDArray[np.intp]) -> NDArray[np.float64]:
    """The share of each class [columns] that falls in each bin [rows]."""
    classes = labels.max() + 1
    counts = np.bincount(bins * classes + labels, minlength=(bins.max() + 1) * classes).reshape(-1, classes)
    return np.asarray(counts / counts.sum(axis=0), dtype=np.float64)


def _balanced_accuracy(table: NDArray[np.float64]) -> float:
    """The balanced accuracy of guessing, for each bin, the class with the largest share in it."""
    return float(table.max(axis=1).sum() / table.shape[1])
