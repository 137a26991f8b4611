"""Segmentation of volumes: an organ with its lesions, or several labels in one map."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.resources import files as resources
from statistics import fmean
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import JsonValue

from overread.core.files import Files
from overread.core.panel import Mark, Panel, Picture
from overread.core.records import checked
from overread.core.score import Metric, Tally
from overread.core.texts import text_of
from overread.errors import InputError, some
from overread.imaging.geometry import Grid
from overread.imaging.outlines.raster import trace
from overread.imaging.slices import automatic_window, draw_slice, view_of
from overread.imaging.volume import Mask, Volume
from overread.imaging.volumes import read_volume, stripped
from overread.metrics.segmentation import LabelScores, dice, segmentation_scores
from overread.suites.research.tracks import Marked, Outputs, Predictor, Track
from overread.suites.research.tracks.segmentation.masks import (
    LABEL_MAP,
    LESION,
    ScoredStructure,
    SegmentationParameters,
    SegmentationTruth,
    Submitted,
    WrongSize,
    read_submitted,
    upright,
)
from overread.suites.research.types import ResearchItem

_PACKAGE = "overread.suites.research.tracks.segmentation"
_MOST_PICTURES = 4


class SegmentationTrack(Track):
    def __init__(self, parameters: Mapping[str, JsonValue], scorers: Sequence[str] = ()) -> None:
        super().__init__(parameters, scorers)
        self._task = checked(SegmentationParameters, parameters)
        self._targets, self._values = self._task.targets, self._task.values
        self._keys = _metric_keys([target.name for target in self._targets])
        self.outputs = tuple(self._values)
        distance = "The 95th percentile Hausdorff distance. A missing or invented structure costs the image's diagonal."
        near = f"The share of both surfaces that lies within {self._task.tolerance_mm:g} mm of the other."
        self.metrics = (
            Metric("task", "Dice", "Overlap with the reference, as the mean over cases and foreground labels."),
            Metric("hd95", "HD95", distance, unit="mm", higher_is_better=False, best=0.0),
            Metric("surface_dice", "Surface Dice", near),
            *(Metric(key, f"Dice, {name}", "The mean over cases.") for name, key in self._keys.items()),
        )

    def instructions(self) -> str:
        return text_of(_PACKAGE, "instructions.md.j2", task=self._task, targets=self._targets)

    def mark(
        self, items: Sequence[ResearchItem], outputs: Sequence[Outputs], files: Files, repeat: int
    ) -> list[Marked]:
        return [self._mark(item, given, files) for item, given in zip(items, outputs, strict=True)]

    def _mark(self, item: ResearchItem, outputs: Outputs, files: Files) -> Marked:
        truth = checked(SegmentationTruth, item.reference.truth)
        problems = [f"{name} is missing" for name in self.outputs if name not in outputs]
        published: dict[str, float | None] = {}
        pairs: dict[str, tuple[NDArray[Any], Volume]] = {}
        for name in (name for name in self.outputs if name in outputs):
            reference = _reference(item, name, files)
            found: Submitted | InputError | None = None
            try:
                found = read_submitted(outputs[name], reference.grid.shape)
                pairs[name] = self._labels(found, name, reference), reference
            except InputError as error:
                found = found or error
                problems.append(f"{name} {error.cause}")
            published |= stored_dice([t for t in self._targets if t.output == name], found, reference.values)
        expected = _volumes_text({name: truth.volumes_ml[name] for name in self._keys})
        values: dict[str, float | Tally] = {metric.key: 0.0 for metric in self.metrics}
        if problems:
            values["hd95"] = truth.diagonal_mm
            return Marked(values, "; ".join(problems), expected=expected, notes={"published": published})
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
        return Marked(values, answer=answer, expected=expected, notes=notes)

    def _labels(self, found: Submitted, output: str, reference: Volume) -> NDArray[Any]:
        return found.labels_on(reference.grid, self._values[output], rounding=self._task.kind == "multiclass")

    def _scores(self, output: str, labels: NDArray[Any], reference: Volume) -> dict[str, LabelScores]:
        def score(ours: NDArray[Any], theirs: NDArray[Any], wanted: Sequence[int]) -> dict[int, LabelScores]:
            spacing = reference.grid.spacing_mm
            return segmentation_scores(ours, theirs, spacing, labels=wanted, tolerance_mm=self._task.tolerance_mm)

        targets = {target.name: target.values for target in self._targets if target.output == output}
        single = score(labels, reference.values, [values[0] for values in targets.values() if len(values) == 1])
        return {
            name: single[values[0]]
            if len(values) == 1
            else score(np.isin(labels, values), np.isin(reference.values, values), [1])[1]
            for name, values in targets.items()
        }

    def published(self, marked: Sequence[Marked]) -> float:
        return published_task(self._targets, [case.notes.get("published", {}) for case in marked])

    def suits(self, marked: Sequence[Marked]) -> tuple[bool, str]:
        valid = [case.notes for case in marked if not case.problem]
        if not valid:
            return False, "no case has valid masks"
        drawn, present = ({name for notes in valid for name in notes[part]} for part in ("drawn", "present"))
        if never := [name for name in self._keys if name in present - drawn]:
            return False, f"none of the {len(valid)} valid cases has any voxel of: {some(never)}"
        return True, f"the {len(valid)} valid cases cover every structure that their references hold"

    def oracle(self, files: Files) -> Predictor:
        return lambda item: {name: files.path(item.reference.files[name]).read_bytes() for name in self.outputs}

    def blind(self, items: Sequence[ResearchItem], files: Files) -> tuple[Sequence[Predictor], str]:
        @cache
        def atlas(name: str) -> NDArray[Any]:
            return fit_atlas((_reference(item, name, files) for item in items), self._values[name])

        def usual(item: ResearchItem) -> dict[str, bytes]:
            grid = _reference(item, self.outputs[0], files).grid
            return {name: stripped(Volume(atlas_on(atlas(name), grid), grid))[0] for name in self.outputs}

        def empty(item: ResearchItem) -> dict[str, bytes]:
            grid = _reference(item, self.outputs[0], files).grid
            return dict.fromkeys(self.outputs, stripped(Volume(np.zeros(grid.shape, np.uint8), grid))[0])

        return (usual, empty), (
            "Draws each label where it most often lies in the scored references, stretched to the image's size; "
            "or draws nothing."
        )

    def baseline(self) -> tuple[str, str]:
        source = resources(_PACKAGE).joinpath("baseline.py").read_text(encoding="utf-8")
        task = f"\n\nTASK.update(image={min(self._task.inputs)!r}, labels={self._values!r})\n"
        return (
            "Clusters the smoothed intensities and keeps the connected region of the class that fills the middle of "
            "the image; labels divide it along its length, and lesions are its outlying intensities."
        ), source + task

    def panel(self, item: ResearchItem, outputs: Outputs, files: Files) -> Panel:
        key = item.case.files[min(self._task.inputs)]
        image = cache(lambda: read_volume(files.path(key)))
        volumes = checked(SegmentationTruth, item.reference.truth).volumes_ml
        shown = sorted(self._targets, key=lambda target: not volumes[target.name])[:_MOST_PICTURES]
        pictures = []
        for name in self.outputs:
            reference = _reference(item, name, files)
            labels = np.zeros(reference.grid.shape, np.uint8)
            if name in outputs:
                with suppress(InputError):
                    labels = self._labels(read_submitted(outputs[name], reference.grid.shape), name, reference)
            for target in (target for target in shown if target.output == name):
                true, predicted = np.isin(reference.values, target.values), np.isin(labels, target.values)
                pictures.append(picture_of(target.name, true, predicted, reference.grid, key, image))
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


def stored_dice(
    targets: Sequence[ScoredStructure], found: Submitted | InputError, reference: NDArray[Any]
) -> dict[str, float | None]:
    """By name, for the targets of one submitted file. None drops the case from that target's mean."""
    output = targets[0].output
    misshapen = isinstance(found, WrongSize) or (isinstance(found, Submitted) and found.values.shape != reference.shape)
    if output == LESION and (misshapen or not reference.any()):
        return {target.name: None for target in targets}
    if misshapen or isinstance(found, InputError):
        return {target.name: 0.0 for target in targets}
    with np.errstate(invalid="ignore"):
        labels = found.values > 0.5 if output != LABEL_MAP else np.rint(found.values)
        drawn = (labels != 0) | (reference != 0)
        ours, theirs = labels.T[drawn.T], reference.T[drawn.T]
        return {target.name: dice(np.isin(ours, target.values), np.isin(theirs, target.values)) for target in targets}


def published_task(targets: Sequence[ScoredStructure], cases: Sequence[Mapping[str, float | None]]) -> float:
    """The mean over targets of each one's mean. A case lacks the targets of the files that were not submitted."""
    required = [target.name for target in targets if target.output in (LESION, LABEL_MAP)]
    if any(name not in case for case in cases for name in required):
        return 0.0
    counted = ([value for case in cases if (value := case.get(target.name)) is not None] for target in targets)
    return fmean(fmean(values) if values else 0.0 for values in counted)


_LATTICE = (64, 64, 64)


def fit_atlas(references: Iterable[Volume], labels: Sequence[int]) -> NDArray[Any]:
    """Labels on a lattice that spans any image. Each is cut at the frequency that gives it the best mean Dice."""
    cases = [_stretched(upright(mask.values, mask.grid), _LATTICE) for mask in references]
    atlas, strongest = np.zeros(_LATTICE, np.min_scalar_type(max(labels))), np.zeros(_LATTICE, np.intp)
    for label in labels:
        counts = np.zeros(_LATTICE, np.intp)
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


def atlas_on(atlas: NDArray[Any], grid: Grid) -> NDArray[Any]:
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


_SIZE = 384
_MOST_RINGS = 40


def picture_of(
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
    view = view_of(grid, "axial", points[np.argsort(points[:, 2])[len(points) // 2]], size=_SIZE)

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
    return [Mark(whose, [(x / _SIZE, y / _SIZE) for x, y, *_ in ring.coords]) for ring in rings[:_MOST_RINGS]]


TRACK = SegmentationTrack
