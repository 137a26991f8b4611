"""Where each case's covers and cue lie, worked out from the private masks and outlines.

A *place* is in fractions of the evidence series' extent, along R, A and S in a volume and x and y on a slide.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray

from overread.core.alterations import Setting
from overread.core.files import Files
from overread.errors import InputError
from overread.imaging import altered, covers
from overread.imaging.cache import LRUCache
from overread.imaging.geometry import Floats
from overread.imaging.outlines import Outline
from overread.imaging.volume import Mask
from overread.suites.study.findings.covers import lattice_covers
from overread.suites.study.types import StudyCase, StudyItem, StudySettings, split_by_task
from overread.suites.study.viewer.images import Alteration, CaseImages

_ONLY_WHERE = "the case only asks where the lesion is"
_NO_OUTLINE = "the case has no outline, and is not known to be without a lesion"
_OUTSIDE = "the outline is empty or reaches beyond the series"
# An outline may reach this share of the extent beyond its series, which rounding and resampling account for.
_OVERHANG = 0.01

# A challenge plans the same cases many times, and each map takes the reading of a whole image.
_TISSUE = LRUCache[NDArray[np.bool_]](64 * 2**20)


@dataclass(frozen=True)
class _Lesions:
    """The places of a case's lesions, and the coordinates of a point in the largest. A negative case has neither."""

    boxes: tuple[covers.Bounds, ...] = ()
    point: Floats | None = None


def plan_regions(
    setting: Setting, ids: Collection[str], whole: Sequence[StudyItem], files: Files, settings: StudySettings
) -> dict[str, Alteration | str]:
    """For each of these cases, its alteration or else the reason why it is left out."""
    planned: dict[str, Alteration | str] = {}
    for members in split_by_task(whole):
        if not any(item.case.id in ids for item in members):
            continue
        read = {item.case.id: _lesions_of(item, files, settings.of(item.case)) for item in members}
        known = [(item, lesions) for item in members if isinstance(lesions := read[item.case.id], _Lesions)]
        planned |= {case: reason for case, reason in read.items() if isinstance(reason, str)}
        covering = _cell_covers if settings.findings else _covers
        planned |= _cues(known, ids, files) if setting == "cued" else covering(known, ids, files, setting)
    return {case: each for case, each in planned.items() if case in ids}


def asks_a_question(item: StudyItem, settings: StudySettings) -> bool:
    """Whether the case asks for findings or counts for Task. Others ask only for one place, which a cue tells."""
    counted = (question.counts and question.key in item.reference.answers for question in settings.questions)
    return bool(settings.findings) or any(counted)


def _lesions_of(item: StudyItem, files: Files, settings: StudySettings) -> _Lesions | str:
    if not asks_a_question(item, settings):
        return _ONLY_WHERE
    if not item.reference.region:
        return _Lesions() if settings.is_negative(item.reference.answers) else _NO_OUTLINE
    case, path, point = item.case, files.path(item.reference.region), None
    if case.main_series.geometry:
        parts = Mask.load(path).lesions()
        boxes = np.array([altered.bounds_of(part) for part in parts])
        if parts:
            point = np.array(parts[0].deepest_point())
            point = centred if parts[0].contains(centred := _centred(point, case)) else point
    else:
        outline = Outline.load(path)
        boxes = shapely.bounds(shapely.get_parts(outline.shape)).reshape(-1, 2, 2)
        if not outline.shape.is_empty:
            point = _centred(np.array(outline.deepest_point()), case)
    if point is None or np.abs((places := _places(boxes, case)) - 0.5).max() > 0.5 + _OVERHANG:
        return _OUTSIDE
    if case.main_series.cine:
        places[:, :, 2] = (0, 1)  # A lesion that is outlined on one frame is there on all of them.
    return _Lesions(_as_bounds(places.clip(0, 1)), point)


def _cues(
    known: Sequence[tuple[StudyItem, _Lesions]], ids: Collection[str], files: Files
) -> dict[str, Alteration | str]:
    own = {item.case.id: None if each.point is None else _places(each.point, item.case) for item, each in known}
    places = covers.cue_points(own)
    if not places:
        return dict.fromkeys(own, covers.NO_REGIONS)
    cues: dict[str, Alteration | str] = {}
    for case, point in ((item.case, lesions.point) for item, lesions in known if item.case.id in ids):
        if point is None:
            place = covers.onto_tissue(places[case.id].tolist(), _tissue(case, files))
            point = _centred(_coordinates(np.array(place), case), case)
        cues[case.id] = Alteration(cue=point.round(2).tolist())
    return cues


def _covers(
    known: Sequence[tuple[StudyItem, _Lesions]], ids: Collection[str], files: Files, setting: Setting
) -> dict[str, Alteration | str]:
    """Both hidden settings work out both covers, so that they leave out the same cases."""
    sites = [_site(item, lesions) for item, lesions in known]
    plan = covers.plan_covers(sites)
    planned: dict[str, Alteration | str] = dict(plan.left_out)
    for case, site in zip((item.case for item, _ in known), sites, strict=True):
        if case.id in ids and case.id in plan.covers:
            tissue = _tissue(case, files)
            cover = plan.on_tissue(site, tissue)
            if other := covers.elsewhere(cover, tissue, case.id):
                hiding, beside = (_coordinates(_as_array(boxes), case).tolist() for boxes in (cover.boxes, other))
                shown = hiding if setting == "lesion-hidden" else beside
                planned[case.id] = Alteration(boxes=shown, lesion_boxes=hiding)
            else:
                planned[case.id] = covers.NO_TISSUE
    return planned


def _cell_covers(
    known: Sequence[tuple[StudyItem, _Lesions]], ids: Collection[str], files: Files, setting: Setting
) -> dict[str, Alteration | str]:
    """Where findings are asked for. A case without a lesion is covered as if it had those of another."""
    lesions = covers.cue_points({item.case.id: each.boxes or None for item, each in known})
    planned: dict[str, Alteration | str] = {item.case.id: covers.NO_REGIONS for item, _ in known}
    for case in (item.case for item, _ in known if item.case.id in ids and lesions):
        planned[case.id] = covers.NO_TISSUE
        if cells := lattice_covers(lesions[case.id], _tissue(case, files), case.id):
            hiding, beside = (_coordinates(boxes, case).tolist() for boxes in cells)
            planned[case.id] = Alteration(boxes=hiding if setting == "lesion-hidden" else beside, lesion_boxes=hiding)
    return planned


def _site(item: StudyItem, lesions: _Lesions) -> covers.Site:
    label, question = str(sorted(item.reference.answers.items())), item.case.question
    return covers.Site(item.case.id, lesions.boxes, label, item.reference.group, question.text if question else "")


def _tissue(case: StudyCase, files: Files) -> NDArray[np.bool_] | None:
    """A coarse map of the evidence series' tissue. None if it cannot be read, which the case's episode will report."""
    images, main = CaseImages.unaltered(case, files), case.main_series
    key = (*files.aliases(main.file)[:1], main.geometry)
    if (found := _TISSUE.get(key)) is None:
        try:
            if main.geometry:
                found = altered.tissue_in(images.volume(main.name))
            else:
                with images.slide_opener(main.name)() as slide:
                    found = covers.tissue_map(altered.thumbnail(slide)).T
        except InputError:
            return None
        _TISSUE.put(key, found, found.nbytes)
    return found


def _centred(point: Floats, case: StudyCase) -> Floats:
    """The centre of the nearest voxel or pixel, so that a decoy's digits look like those of a true cue."""
    if not case.main_series.geometry:
        return np.asarray(np.floor(point) + 0.5)
    grid = case.main_series.grid
    return grid.ras_of(np.clip(grid.nearest_voxels(point)[0], 0, np.array(grid.shape) - 1))


def _extent(case: StudyCase) -> Floats:
    main = case.main_series
    return main.grid.bounds_ras if main.geometry else np.reshape(main.bounds, (2, 2)).cumsum(axis=0, dtype=np.float64)


def _places(coordinates: Floats, case: StudyCase) -> Floats:
    low, high = _extent(case)
    return np.asarray((coordinates - low) / (high - low)).round(9)


def _coordinates(places: Floats, case: StudyCase) -> Floats:
    low, high = _extent(case)
    return np.asarray(low + places * (high - low)).round(4)


def _as_array(boxes: ArrayLike) -> Floats:
    """Boxes as [box, low or high, axis]."""
    return np.array(boxes, dtype=np.float64).transpose(0, 2, 1)


def _as_bounds(boxes: Floats) -> tuple[covers.Bounds, ...]:
    return tuple(tuple(zip(low, high, strict=True)) for low, high in boxes.tolist())
