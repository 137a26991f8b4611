"""Each track's checks of one case. They yield the names of the checks that it fails."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

import numpy as np
from pydantic import JsonValue

from overread.core.records import checked
from overread.errors import InputError
from overread.imaging.mask import Mask
from overread.imaging.misplacement import misplaced_mask
from overread.imaging.pictures import read_picture
from overread.imaging.volume import Volume
from overread.metrics.reports import findings_section
from overread.suites.research.audit.reach import Reach, is_text, plain
from overread.suites.research.tracks.detection import records as detection
from overread.suites.research.tracks.enhancement import types as enhancement
from overread.suites.research.tracks.segmentation import types as segmentation
from overread.suites.research.tracks.segmentation.grids import on_grid
from overread.suites.research.tracks.vqa.track import QUESTION, Asked
from overread.suites.research.types import ResearchItem, TrackName

Parameters = Mapping[str, JsonValue]
# What is left of a report that says nothing: headings, and the marks of de-identification.
_NO_FINDING = frozenset({"findings", "impression", "none", "null", "nan", "n", "a", "xxxx"})


def _segmentation(item: ResearchItem, parameters: Parameters, reach: Reach) -> Iterator[str]:
    task = checked(segmentation.Parameters, parameters)
    masks = {output: reach.volume(name) for output, name in item.reference.files.items()}
    drawn = [mask for mask in masks.values() if mask.values.any()]
    if not drawn:
        yield "mask_empty"
    for output, values in task.values.items():
        if output not in masks:
            yield "case_unreadable"
        elif not np.isin(masks[output].values, [0, *values]).all():
            yield "mask_unknown_label"
    for shown, name in item.case.files.items():
        image = None if is_text(name) else reach.volume(name)
        if image is None or shown not in task.inputs:
            continue
        if not all(_same_voxels(mask, image) for mask in masks.values()):
            yield "mask_grid"
        if shown == min(task.inputs):
            faults = (misplaced_mask(Mask(mask.values != 0, mask.grid), image) for mask in drawn)
            yield from (f"mask_{fault}" for fault in faults if fault)


def _same_voxels(mask: Volume, image: Volume) -> bool:
    with suppress(InputError):
        on_grid(mask.values, mask.grid, image.grid)
        return True
    return False


def _enhancement(item: ResearchItem, parameters: Parameters, reach: Reach) -> Iterator[str]:
    arrays = {shown: reach.array(name) for shown, name in item.case.files.items() if shown.endswith(".npy")}
    given, target = arrays[enhancement.INPUT], reach.array(item.reference.files[enhancement.OUTPUT])
    denoising = checked(enhancement.Parameters, parameters).kind == "denoising"
    if target.shape != checked(enhancement.Truth, item.reference.truth).shape or (
        denoising and given.shape != target.shape
    ):
        yield "target_shape"
    if target.min() == target.max():
        yield "target_flat"
    elif given.shape == target.shape and np.allclose(given, target, rtol=0, atol=1e-6 * np.ptp(target.astype(float))):
        yield "input_is_target"


def _detection(item: ResearchItem, parameters: Parameters, reach: Reach) -> Iterator[str]:
    truth = checked(detection.Truth, item.reference.truth)
    classes = set(map(detection.fold, checked(detection.Parameters, parameters).classes))
    width, height = read_picture(reach.files.path(item.case.files[detection.IMAGE])).image.size
    if (width, height) != (truth.width, truth.height):
        yield "box_image_size"
    if len(set(truth.boxes)) < len(truth.boxes):
        yield "box_twice"
    texts = list(reach.texts(item))
    for each in truth.boxes:
        x1, y1, x2, y2 = each.box
        if not (x1 < x2 and y1 < y2):
            yield "box_degenerate"
        elif min(x1, y1) < 0 or x2 > width or y2 > height:
            yield "box_outside"
        if detection.fold(each.label) not in classes:
            yield "box_unknown_class"
        spellings = (plain(str(box)) for box in (each.box, (x1, y1, x2 - x1, y2 - y1)))
        if any(spelling in text for spelling in spellings for text in texts):
            yield "reference_public"


def _report(item: ResearchItem, parameters: Parameters, reach: Reach) -> Iterator[str]:
    findings = plain(findings_section(str(item.reference.truth.get("findings") or "")))
    if not set(findings.split()) - _NO_FINDING:
        yield "reference_empty"
    elif any(findings in text for text in reach.texts(item)):
        yield "reference_public"


def _vqa(item: ResearchItem, parameters: Parameters, reach: Reach) -> Iterator[str]:
    options, answer = Asked.model_validate(item.case.documents[QUESTION]).options, str(item.reference.truth["answer"])
    if not answer.strip():
        yield "reference_empty"
    elif options and answer not in (*options, *options.values()):
        yield "answer_not_an_option"
    elif any(plain(options.get(answer, answer)) in text for text in reach.texts(item, but=QUESTION)):
        yield "reference_public"


CHECKS: dict[TrackName, Callable[[ResearchItem, Parameters, Reach], Iterator[str]]] = {
    "segmentation": _segmentation,
    "enhancement": _enhancement,
    "detection": _detection,
    "report": _report,
    "vqa": _vqa,
}
