"""Flaws of one task's hidden masks and outlines."""

from collections.abc import Iterator, Sequence

from overread.core.files import Files
from overread.core.flaws import Flaw
from overread.errors import InputError
from overread.imaging.misplacement import misplaced_mask, misplaced_outline
from overread.imaging.outlines import Outline
from overread.imaging.slides import open_slide
from overread.imaging.volume import Mask
from overread.imaging.volumes import read_volume
from overread.suites.study.controls import StudyControls
from overread.suites.study.medium import Medium
from overread.suites.study.options import StudyOptions
from overread.suites.study.scoring import has_evidence
from overread.suites.study.types import Series, StudyItem, StudySettings

# The point is fitted on these masks, so it always hits one and may hit a second by chance.
_FEWEST_HITS = 3


def region_flaws(
    items: Sequence[StudyItem], files: Files, medium: Medium, settings: StudySettings, options: StudyOptions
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
            checks = list(_checks(reference.region, item.case.anchor, files))
        except InputError:
            checks = ["mask_unchecked"]
        yield from (Flaw(check, reference.source_id) for check in checks)
        if not {"mask_empty", "mask_unchecked"} & set(checks):
            usable.setdefault((reference.region, item.case.anchor.file), item)
    if len(usable) >= _FEWEST_HITS:
        sample, _, hits = StudyControls(list(usable.values()), files, medium, settings, options).hits()
        best = hits[hits.sum(axis=1).argmax()]
        if best.sum() >= max(_FEWEST_HITS, len(sample) / 2):
            hit = (item.reference for item, inside in zip(sample, best, strict=True) if inside)
            yield from (Flaw("mask_fixed_point", each.source_id, f"{best.sum()} of {len(sample)}") for each in hit)


def _checks(region: str, series: Series, files: Files) -> Iterator[str]:
    if series.geometry:
        mask, grid = Mask.load(files.path(region)), series.grid
        share = mask.volume_ml / (grid.voxel_ml.sum() * grid.shape[0] * grid.shape[1])
        fault = misplaced_mask(mask, read_volume(files.paths(series.file))) if share else "empty"
    else:
        outline = Outline.load(files.path(region))
        share = outline.area_px / (series.bounds[2] * series.bounds[3])
        with open_slide(files.paths(series.file)[0]) as slide:
            fault = misplaced_outline(outline, slide) if share else "empty"
    if fault:
        yield f"mask_{fault}"
    if share > 0.5:
        yield "mask_large"
