"""The segmentation track: volumes with an organ and its lesions, or with several labels in one map."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from statistics import fmean
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import JsonValue

from overread.core.files import Files
from overread.core.panel import Mark, Panel, Picture
from overread.core.score import Metric, Tally
from overread.errors import InputError, some
from overread.imaging.geometry import Grid
from overread.imaging.outlines.raster import trace
from overread.imaging.slices import automatic_window, draw_slice, view_of
from overread.imaging.volume import Mask, Volume
from overread.imaging.volumes import read_volume, stripped
from overread.metrics.guessing import Feature
from overread.metrics.segmentation import LabelScores, dice, segmentation_scores
from overread.suites.research.tracks import Outputs, Predictor, ScoredCase, Shortcut, Track
from overread.suites.research.tracks.published import PublishedScore, SubmittedCohort, twin
from overread.suites.research.tracks.segmentation.masks import (
    LABEL_MAP,
    LESION,
    SegmentationParameters,
    SegmentationTruth,
    SubmittedMask,
    WrongSize,
    read_submitted,
    upright,
)
from overread.suites.research.tracks.segmentation.published import OTHER_NAMES, score_masks
from overread.suites.research.tracks.shortcut import by_guessed_kind, third_of
from overread.suites.research.types import ResearchItem

_MOST_PICTURES = 4
_ATLAS_SHAPE = (64, 64, 64)
_PICTURE_SIDE = 384
_MOST_RINGS = 40


class SegmentationTrack(Track):
    name = "segmentation"
    parameters_type = SegmentationParameters
    parameters: SegmentationParameters
    baseline_method = (
        "Clusters the smoothed intensities and keeps the connected region of the class that fills the middle of "
        "the image; labels divide it along its length, and lesions are its outlying intensities."
    )

    def __init__(self, parameters: Mapping[str, JsonValue], scorers: Sequence[str] = ()) -> None:
        super().__init__(parameters, scorers)
        self._structures, self._values = self.parameters.structures, self.parameters.values
        self._keys = _metric_keys([structure.name for structure in self._structures])
        self.outputs = tuple(self._values)
        self.other_names = [name for output in self.outputs for name in OTHER_NAMES.get(output, ())]
        if self.parameters.kind == "binary":
            self.published_metrics = (
                twin("dice_organ", "Organ Dice", "The mean over the organ masks that are there."),
                twin("dice_lesion", "Lesion Dice", "The mean over the cases that have a lesion."),
            )
        distance = "The 95th percentile Hausdorff distance. A missing or invented structure costs the image's diagonal."
        near = f"The share of both surfaces that lies within {self.parameters.tolerance_mm:g} mm of the other."
        self.metrics = (
            Metric("task", "Dice", "Overlap with the reference, as the mean over cases and foreground labels."),
            Metric("hd95", "HD95", distance, unit="mm", higher_is_better=False, best=0.0),
            Metric("surface_dice", "Surface Dice", near),
            *(Metric(key, f"Dice, {name}", "The mean over cases.") for name, key in self._keys.items()),
        )

    def _score_case(self, item: ResearchItem, outputs: Outputs, files: Files, repeat: int) -> ScoredCase:
        truth = SegmentationTruth.of(item)
        problems = [f"{name} is missing" for name in self.outputs if name not in outputs]
        published: dict[str, float | None] = {}
        pairs: dict[str, tuple[NDArray[Any], Volume]] = {}
        for name in (name for name in self.outputs if name in outputs):
            reference = _reference(item, name, files)
            found: SubmittedMask | InputError | None = None
            try:
                found = read_submitted(outputs[name], reference.grid.shape)
                pairs[name] = self._labels(found, name, reference), reference
            except InputError as error:
                found = found or error
                problems.append(f"{name} {error.cause}")
            published |= _published_dice(name, self._structures_in(name), found, reference.values)
        expected = _volumes_text({name: truth.volumes_ml[name] for name in self._keys})
        values: dict[str, float | Tally] = {metric.key: 0.0 for metric in self.metrics}
        if problems:
            values["hd95"] = truth.diagonal_mm
            return ScoredCase(values, "; ".join(problems), expected=expected, notes={"published": published})
        scores = {name: score for output, pair in pairs.items() for name, score in self._scores(output, *pair).items()}
        for key, field in (("task", "dice"), ("hd95", "hd95"), ("surface_dice", "surface_dice")):
            values[key] = fmean(score[field] for score in scores.values())
        values |= {self._keys[name]: score.dice for name, score in scores.items()}
        voxel_ml = float(reference.grid.voxel_ml[0])
        answer = _volumes_text({name: scores[name].predicted_voxels * voxel_ml for name in self._keys})
        notes = {
            "published": published,
            "drawn": [name for name, score in scores.items() if score.predicted_voxels],
            "present": [name for name, score in scores.items() if score.reference_voxels],
        }
        return ScoredCase(values, answer=answer, expected=expected, notes=notes)

    def _structures_in(self, output: str) -> dict[str, tuple[int, ...]]:
        return {structure.name: structure.values for structure in self._structures if structure.output == output}

    def _labels(self, found: SubmittedMask, output: str, reference: Volume) -> NDArray[Any]:
        return found.labels_on(reference.grid, self._values[output], rounding=self.parameters.kind == "multiclass")

    def _scores(self, output: str, labels: NDArray[Any], reference: Volume) -> dict[str, LabelScores]:
        def score(ours: NDArray[Any], theirs: NDArray[Any], wanted: Sequence[int]) -> dict[int, LabelScores]:
            spacing = reference.grid.spacing_mm
            return segmentation_scores(ours, theirs, spacing, labels=wanted, tolerance_mm=self.parameters.tolerance_mm)

        structures = self._structures_in(output)
        single = score(labels, reference.values, [values[0] for values in structures.values() if len(values) == 1])
        return {
            name: single[values[0]]
            if len(values) == 1
            else score(np.isin(labels, values), np.isin(reference.values, values), [1])[1]
            for name, values in structures.items()
        }

    def as_published(self, cohort: SubmittedCohort) -> PublishedScore:
        return score_masks(cohort, self.parameters)

    def published(self, cases: Sequence[ScoredCase]) -> float:
        """The mean over structures of each one's mean Dice, or 0 if any case lacks its lesion mask or label map."""
        dices = [case.notes["published"] for case in cases]
        required = [structure.name for structure in self._structures if structure.output in (LESION, LABEL_MAP)]
        if any(name not in case for case in dices for name in required):
            return 0.0
        counted = ([value for case in dices if (value := case.get(name)) is not None] for name in self._keys)
        return fmean(fmean(values) if values else 0.0 for values in counted)

    def _method_fits(self, valid: Sequence[ScoredCase]) -> tuple[bool, str]:
        drawn, present = ({name for case in valid for name in case.notes[part]} for part in ("drawn", "present"))
        if never := [name for name in self._keys if name in present - drawn]:
            return False, f"none of the {len(valid)} valid cases has any voxel of: {some(never)}"
        return True, f"the {len(valid)} valid cases cover every structure that their references hold"

    def blind(self, items: Sequence[ResearchItem], files: Files) -> tuple[Sequence[Predictor], str]:
        @cache
        def atlas(name: str) -> NDArray[Any]:
            return _fit_atlas((_reference(item, name, files) for item in items), self._values[name])

        def usual(item: ResearchItem) -> dict[str, bytes]:
            grid = _reference(item, self.outputs[0], files).grid
            return {name: stripped(Volume(_atlas_on(atlas(name), grid), grid))[0] for name in self.outputs}

        def empty(item: ResearchItem) -> dict[str, bytes]:
            grid = _reference(item, self.outputs[0], files).grid
            return dict.fromkeys(self.outputs, stripped(Volume(np.zeros(grid.shape, np.uint8), grid))[0])

        return (usual, empty), (
            "Draws each label where it most often lies in the scored references, stretched to the image's size; "
            "or draws nothing."
        )

    def shortcut(self, items: Sequence[ResearchItem], files: Files) -> Shortcut | None:
        features, kinds = [], []
        for item in items:
            # A reference lies on its image's grid, so its header says what the image's does.
            mask = _reference(item, self.outputs[-1], files)
            present = frozenset(name for name, volume in SegmentationTruth.of(item).volumes_ml.items() if volume)
            features.append(_header_features(mask.grid))
            kinds.append((present, _place(mask)))
        kind_is = "a case's structures and their place"
        return by_guessed_kind(items, features, kinds, lambda alike: self.blind(alike, files)[0][0], kind_is)

    def baseline_script(self) -> str:
        task = f"TASK.update(image={min(self.parameters.inputs)!r}, labels={self._values!r})"
        return f"{super().baseline_script()}\n\n{task}\n"

    def panel(self, item: ResearchItem, outputs: Outputs, files: Files) -> Panel:
        key = item.case.files[min(self.parameters.inputs)]
        image = cache(lambda: read_volume(files.path(key)))
        volumes = SegmentationTruth.of(item).volumes_ml
        shown = sorted(self._structures, key=lambda structure: not volumes[structure.name])[:_MOST_PICTURES]
        pictures = []
        for name in self.outputs:
            reference = _reference(item, name, files)
            labels = np.zeros(reference.grid.shape, np.uint8)
            if name in outputs:
                with suppress(InputError):
                    labels = self._labels(read_submitted(outputs[name], reference.grid.shape), name, reference)
            for structure in (structure for structure in shown if structure.output == name):
                true, predicted = np.isin(reference.values, structure.values), np.isin(labels, structure.values)
                pictures.append(_slice_picture(structure.name, true, predicted, reference.grid, key, image))
        return Panel(f"Segment: {some(list(self._keys), most=12)}.", pictures)


def _reference(item: ResearchItem, output: str, files: Files) -> Volume:
    return read_volume(files.path(item.reference.files[output]))


def _metric_keys(names: Sequence[str]) -> dict[str, str]:
    words = ["_".join(re.findall(r"[a-z0-9]+", name.casefold())) for name in names]
    if not all(words) or len(set(words)) < len(words):
        words = [f"{number}_{word}".rstrip("_") for number, word in enumerate(words, start=1)]
    return {name: f"dice_{word}" for name, word in zip(names, words, strict=True)}


def _volumes_text(volumes_ml: Mapping[str, float]) -> str:
    return some([f"{name} {volume:.2f} mL" for name, volume in volumes_ml.items()], most=8)


def _published_dice(
    output: str, structures: Mapping[str, tuple[int, ...]], found: SubmittedMask | InputError, reference: NDArray[Any]
) -> Mapping[str, float | None]:
    """AutoMedBench's Dice of each structure in one file, on the arrays as stored. None drops the case from the mean."""
    misshapen = isinstance(found, WrongSize) or (
        isinstance(found, SubmittedMask) and found.values.shape != reference.shape
    )
    if output == LESION and (misshapen or not reference.any()):
        return dict.fromkeys(structures)
    if misshapen or isinstance(found, InputError):
        return dict.fromkeys(structures, 0.0)
    with np.errstate(invalid="ignore"):
        labels = found.values > 0.5 if output != LABEL_MAP else np.rint(found.values)
        drawn = (labels != 0) | (reference != 0)
        ours, theirs = labels.T[drawn.T], reference.T[drawn.T]
        return {name: dice(np.isin(ours, values), np.isin(theirs, values)) for name, values in structures.items()}


def _header_features(grid: Grid) -> dict[str, Feature]:
    low, high = grid.bounds_ras
    features: dict[str, Feature] = {"the voxels' spacing": " ".join(f"{step:.3g}" for step in grid.spacing_mm)}
    for axis, name in enumerate(("left to right", "back to front", "foot to head")):
        features[f"the image's extent from {name}"] = round(float(high[axis] - low[axis]), 2)
        features[f"the image's position from {name}"] = round(float(high[axis] + low[axis]) / 2, 2)
        features[f"the number of voxels along axis {axis + 1}"] = grid.shape[axis]
        features[f"the spacing along axis {axis + 1}"] = round(grid.spacing_mm[axis], 3)
    return features


def _place(mask: Volume) -> tuple[int, ...]:
    """Roughly where in the image the labelled voxels lie."""
    voxels = np.argwhere(_stretched(upright(mask.values, mask.grid), _ATLAS_SHAPE))
    return third_of((voxels.mean(axis=0) + 0.5) / _ATLAS_SHAPE) if len(voxels) else ()


def _fit_atlas(references: Iterable[Volume], labels: Sequence[int]) -> NDArray[Any]:
    """The blind policy's label map, to be stretched over any image. It draws each label where it usually lies.

    Each label is thresholded at the frequency that gives it the best mean Dice.
    """
    cases = [_stretched(upright(mask.values, mask.grid), _ATLAS_SHAPE) for mask in references]
    atlas, strongest = np.zeros(_ATLAS_SHAPE, np.min_scalar_type(max(labels))), np.zeros(_ATLAS_SHAPE, np.intp)
    for label in labels:
        counts = np.zeros(_ATLAS_SHAPE, np.intp)
        for case in cases:
            counts += case == label
        # The last threshold is one that no voxel reaches, so drawing nothing competes too.
        drawn, total = _at_least(counts, len(cases) + 1), np.zeros(len(cases) + 1)
        for case in cases:
            inside = counts[case == label]
            sizes = drawn + inside.size
            total += np.where(sizes, 2 * _at_least(inside, len(cases) + 1) / np.maximum(sizes, 1), 1.0)
        won = (counts > total.argmax()) & (counts > strongest)
        atlas[won], strongest[won] = label, counts[won]
    return atlas


def _atlas_on(atlas: NDArray[Any], grid: Grid) -> NDArray[Any]:
    labels = np.zeros(grid.shape, atlas.dtype)
    view = upright(labels, grid)
    view[...] = _stretched(atlas, view.shape)
    return labels


def _at_least(counts: NDArray[np.intp], highest: int) -> NDArray[np.intp]:
    """How many of `counts` reach 1, 2 and so on up to `highest`."""
    return np.bincount(counts.ravel(), minlength=highest + 1)[::-1].cumsum()[::-1][1:]


def _stretched(values: NDArray[Any], shape: Sequence[int]) -> NDArray[Any]:
    nearest = ((2 * np.arange(new) + 1) * old // (2 * new) for old, new in zip(values.shape, shape, strict=True))
    return values[np.ix_(*nearest)]


def _slice_picture(
    name: str,
    reference: NDArray[np.bool_],
    predicted: NDArray[np.bool_],
    grid: Grid,
    key: str,
    image: Callable[[], Volume],
) -> Picture:
    """The axial slice through the middle of one structure, or of its prediction where the reference has none."""
    subject = Mask(reference if reference.any() else predicted, grid).tight()
    points = subject.points_ras if subject.inside.any() else grid.bounds_ras.mean(axis=0, keepdims=True)
    view = view_of(grid, "axial", points[np.argsort(points[:, 2])[len(points) // 2]], size=_PICTURE_SIDE)

    def load() -> Image.Image:
        volume = image()
        return Image.fromarray(draw_slice(volume, view, automatic_window(volume)))

    voxels, within = grid.nearest_voxels(view.pixels_ras())
    held = tuple(np.where(within, along, 0) for along in np.moveaxis(voxels, -1, 0))
    marks = [*_outlines("reference", within & reference[held]), *_outlines("answer", within & predicted[held])]
    return Picture(f"{key} axial {view.position_mm}", load, f"{name}, axial at {view.position_mm:.1f} mm", marks)


def _outlines(whose: Literal["reference", "answer"], inside: NDArray[np.bool_]) -> list[Mark]:
    polygons = sorted(trace(inside, 0, 0), key=lambda polygon: -polygon.area) if inside.any() else []
    rings = [ring for polygon in polygons for ring in (polygon.exterior, *polygon.interiors)]
    return [
        Mark(whose, [(x / _PICTURE_SIDE, y / _PICTURE_SIDE) for x, y, *_ in ring.coords])
        for ring in rings[:_MOST_RINGS]
    ]


TRACK = SegmentationTrack
