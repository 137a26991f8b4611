"""Making `study` benchmarks: opening each study, placing its mask, and adding it as a case.

Every importer of studies, and the compiler, ends in `StudyWriter`.
"""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Literal

import numpy as np

from overread.core.texts import data_of
from overread.core.writer import BenchmarkWriter, opaque_id
from overread.datasets.study_layout import FollowUp, StudyLayout
from overread.datasets.study_response import derive_response
from overread.datasets.study_transforms import between
from overread.errors import InputError
from overread.imaging.dicom import scan
from overread.imaging.geometry import Floats
from overread.imaging.hounsfield import TAKEN_FOR_CT, in_hounsfield_units
from overread.imaging.outlines import Outline, read_structures
from overread.imaging.slides import Slide
from overread.imaging.sources import OpenedImage, open_source, spread_indices
from overread.imaging.volume import Mask, Volume
from overread.imaging.volumes import SeveralVolumes, stripped
from overread.metrics.recist import COMPLETE
from overread.sources.outlines import read_any_outline
from overread.suites.study.types import (
    RESPONSE,
    StoredGrid,
    StoredLesion,
    StudyCase,
    StudyReference,
    StudySeries,
    SumOfDiameters,
)
from overread.text import words_of

log = logging.getLogger(__name__)

_MOST_LABELS = 16


@dataclass(frozen=True)
class Study:
    """A case as a source gives it. `series` maps the names that the agent will see to images."""

    source_id: str
    series: Mapping[str, Path | tuple[Path, ...]]
    answers: Mapping[str, str]
    mask: Path | None = None
    roi: str | None = None
    mask_series: str | None = None
    patient: str = ""
    subgroups: Mapping[str, str] = field(default_factory=dict)
    follow_up: FollowUp = field(default_factory=FollowUp)
    # The rest is for publishers' protocols.
    spaces: Mapping[str, int] | None = None  # Each series' frame of reference, where the files do not state it.
    optional: Collection[str] = ()  # Series that are dropped if they cannot be read.
    largest_only: bool = False  # Whether only the mask's largest lesion counts.
    holes: Collection[str] = ()  # Structures to subtract from a slide's outline.
    reference: Mapping[str, object] = field(default_factory=dict)  # Further fields of the reference.
    case: Mapping[str, object] = field(default_factory=dict)  # Further fields of the case.


class StudyError(InputError):
    """Bad input in one part of a study: a series, by its name, "mask" or "prior_mask"."""

    def __init__(self, part: str, error: InputError) -> None:
        super().__init__(error.cause, file=error.file, place=error.place, fix=error.fix)
        self.part = part


@dataclass(frozen=True)
class OpenedStudy:
    """A study whose files have been checked and handed to the writer."""

    study: Study
    series: tuple[StudySeries, ...]
    anchors: Sequence[str]  # The series that evidence may refer to; the mask was read on the first.
    region: str | None  # The private file of what the mask outlines, if it outlines anything.
    scales: Mapping[str, float | None]  # By series, the millimetres in a unit of its coordinates, if that is known.
    lesions: tuple[StoredLesion, ...] = ()  # Measured only where findings are asked for.
    transforms: Mapping[str, Floats] = field(default_factory=dict)  # By series, the affine from the mask's space.


class StudyWriter:
    """Adds studies to a benchmark. It reads every image, so that a bad file is found now and not during a paid run."""

    def __init__(
        self, writer: BenchmarkWriter, *, copy: bool = False, strip: bool = False, aligned: Sequence[str] = ()
    ) -> None:
        self.kind: Literal["volumes", "slides"] | None = None
        self.added: list[OpenedStudy] = []
        self._writer = writer
        self._copy, self._strip, self._aligned = copy, strip, aligned
        self._scan = lru_cache(maxsize=4)(scan)

    def add(self, study: Study) -> None:
        self.added.append(self.read(study))

    def read(self, study: Study) -> OpenedStudy:
        """Check the study and hand its files to the writer, but make no case of it yet."""
        with ExitStack() as stack:
            columns = {name: self._open(study, name, stack) for name in study.series}
            layout = StudyLayout(columns, study.follow_up, self._aligned, study.spaces)
            study, anchors, region = self._with_masks(study, layout)
            layout.check_direction()
            series = tuple(
                self._series(study, name, source, layout.spaces[name]).model_copy(
                    update={"prior": name in layout.prior}
                )
                for name, source in layout.sources.items()
            )
        scales = {name: _mm_per_unit(source.image) for name, source in layout.sources.items()}
        return OpenedStudy(study, series, anchors, region, scales, transforms=layout.transforms)

    def finish(self, task: str) -> None:
        """Write every study that was added, as the cases of one task."""
        self.write(task, self.added)

    def write(self, task: str, cases: Sequence[OpenedStudy]) -> None:
        """Write the given studies as the cases of one task."""
        for added, anchor in zip(cases, _evidence_series(cases), strict=True):
            study, case_id = added.study, opaque_id(added.study.source_id)
            self._writer.add(
                StudyCase(id=case_id, series=added.series, evidence_series=anchor).model_copy(update=study.case),
                StudyReference(
                    id=case_id,
                    source_id=study.source_id,
                    group=study.patient or Path(added.series[0].file).name.partition(".")[0],
                    task=task,
                    subgroups=dict(study.subgroups),
                    answers=dict(study.answers),
                    region=added.region,
                    lesions=added.lesions,
                    true_transforms=_true_transforms(added, anchor),
                ).model_copy(update=study.reference),
            )

    def _open(self, study: Study, column: str, stack: ExitStack) -> dict[str, OpenedImage]:
        """The series that one of the study's sources gives, by name."""
        try:
            opened = self._each_volume(study, column)
            source = next(iter(opened.values()))
            if isinstance(source.image, Slide):
                stack.callback(source.image.close)
            kind: Literal["volumes", "slides"] = "volumes" if isinstance(source.image, Volume) else "slides"
            self.kind = self.kind or kind
            if kind != self.kind:
                cause = "is a volume among 2D images" if kind == "volumes" else "is a 2D image among volumes"
                raise InputError(cause, file=source.files[0], fix="Import the two kinds as separate benchmarks.")
            if kind == "slides" and self._strip:
                raise InputError("--strip applies to volumes only; a slide's label image is never shown in any case")
        except InputError as error:
            if column not in study.optional:
                raise StudyError(column, error) from error
            self._writer.warn(study.source_id, column, [f"is left out: {error.cause}"])
            return {}
        for name, source in opened.items():
            if isinstance(source.image, Slide) and source.image.is_picture:
                self._writer.warn_of_picture(f'{name} of "{study.source_id}"', source.image.warnings)
            else:
                self._writer.warn(study.source_id, name, source.image.warnings)
            if isinstance(source.image, Volume) and _looks_like_mask(source.image):
                self._writer.warn(
                    study.source_id, name, ["It has so few values that it may be a mask, and the agent will see it."]
                )
        return opened

    def _each_volume(self, study: Study, column: str) -> dict[str, OpenedImage]:
        """Several volumes become COLUMN_1, COLUMN_2 and so on, so that their names tell nothing from their headers."""
        try:
            return {column: open_source(study.series[column], self._scan)}
        except SeveralVolumes as several:
            if study.spaces:  # A publisher's protocol fixes the series.
                raise
            volumes, stem = several.volumes, f"{column}_"
        while any(re.fullmatch(rf"{re.escape(stem)}\d+", name, re.I) for name in study.series):
            stem += "v"
        chosen = {f"{stem}{index + 1}": volumes[index] for index in spread_indices(len(volumes))}
        which = "They" if len(chosen) == len(volumes) else f"{len(chosen)} of them, evenly spread,"
        note = f"It holds {len(volumes)} volumes. {which} become the series {', '.join(chosen)}. PATH#N chooses one."
        self._writer.warn(study.source_id, column, [note])
        return {name: OpenedImage.of(volume) for name, volume in chosen.items()}

    def _with_masks(self, study: Study, layout: StudyLayout) -> tuple[Study, Sequence[str], str | None]:
        """The study with what its masks add, the series that evidence may refer to, and the region's private file."""
        if not study.mask:
            return study, [], None
        with _blaming("mask"):
            anchors, region = self._region(study, study.mask, layout)
        empty = not region.inside.any() if isinstance(region, Mask) else region.shape.is_empty
        if (path := study.follow_up.prior_mask) and isinstance(region, Mask):
            with _blaming("prior_mask"):
                _require_unseen(path, layout)
                prior = layout.place_prior_mask(path, study.mask, study.roi)
                layout.check_direction()
                derived = derive_response(layout, path, prior, (anchors[0], region))
            self._writer.warn(study.source_id, "prior_mask", [*prior[1].warnings, *derived.warnings])
            study = replace(
                study,
                answers={**study.answers, RESPONSE: derived.category},
                reference={**study.reference, "sum_of_diameters_mm": SumOfDiameters(**derived.sums._asdict())},
                case={**study.case, "measurable_mm": derived.measurable_mm},
            )
            empty = derived.category == COMPLETE  # Its mask may still hold new specks that are too small to count.
        if empty:
            return study, [], None
        suffix = ".npz" if isinstance(region, Mask) else ".json"
        return study, anchors, self._writer.store(region.to_bytes(), suffix, half="private")

    def _region(self, study: Study, path: Path, layout: StudyLayout) -> tuple[Sequence[str], Mask | Outline]:
        """The series that evidence may refer to, and what the mask outlines."""
        names = layout.candidates(study.mask_series)
        _require_unseen(path, layout)
        region: Mask | Outline
        if layout.volumes:
            anchor, region = layout.place_mask(path, study.mask_series, study.roi)
            if study.largest_only and region.inside.any():
                region = replace(region.lesions()[0], warnings=region.warnings)
            names = layout.anchors(region, anchor)
        else:
            slide, files = layout.sources[names[0]].image, layout.sources[names[0]].files
            if len(names) > 1 or not isinstance(slide, Slide):
                fix = 'Name the one that it was drawn on in a column "mask_series".'
                raise InputError(f"could belong to any of the images {', '.join(names)}", file=path, fix=fix)
            region = read_any_outline(path, slide, files[0], roi=study.roi)
            for hole in study.holes:
                others = tuple(warning for warning in region.warnings if not warning.startswith(f'"{hole}"'))
                region = replace(region.without(read_structures(path, slide)[hole]), warnings=others)
        self._writer.warn(study.source_id, "mask", region.warnings)
        return names, region

    def _series(self, study: Study, name: str, source: OpenedImage, space: int) -> StudySeries:
        image, copy = source.image, self._copy
        if isinstance(image, Slide):
            if copy and len(source.files) > 1:
                raise StudyError(
                    name, InputError("is a slide of several files, which --copy cannot rename", file=source.files[0])
                )
            return StudySeries(
                name=name, file=self._writer.include(source.files, copy=copy), space=space, bounds_px=image.bounds
            )
        if self._strip or not source.alone or (copy and len(source.files) > 1 and image.frame_of_reference is None):
            # A detached header names its data file, so the two cannot be copied under opaque names. A file with
            # several volumes would bring those that were not chosen into a bundle or a sandbox.
            file = self._writer.store(*stripped(image))
        else:
            file = self._writer.include(source.files, copy=copy)
        return StudySeries(
            name=name,
            file=file,
            space=space,
            modality=self._modality(study, name, image),
            units=image.units,
            inverted=image.inverted,
            cine=image.cine,
            geometry=StoredGrid.of(image.grid),
        )

    def _modality(self, study: Study, name: str, volume: Volume) -> str | None:
        """The modality that the file states, else CT if the values show it, else what the series' name says."""
        named = _modality_in(name)
        if volume.modality or named == "CT" or not in_hounsfield_units(volume):
            return volume.modality or named
        self._writer.warn(study.source_id, name, [TAKEN_FOR_CT])
        return "CT"


def negative_labels() -> list[str]:
    """The labels that mean "no lesion" unless one of their cases has a lesion outlined, in lower case."""
    return list(data_of(__package__, "words.toml")["studies"]["negative"])


@contextmanager
def _blaming(part: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise StudyError(part, error) from error


def _require_unseen(mask: Path, layout: StudyLayout) -> None:
    for name in (name for name, source in layout.sources.items() if source.files[0].resolve() == mask.resolve()):
        raise InputError(f'is also the series "{name}", which the agent would see', file=mask)


def _true_transforms(case: OpenedStudy, evidence: str) -> dict[str, tuple[tuple[float, ...], ...]]:
    """The affine from the evidence's series into each series of another space, where both have a transform."""
    spaces = {series.name: series.space for series in case.series}
    known = case.transforms if evidence in case.transforms else {}
    affines = {name: between(known, evidence, name) for name in known if spaces[name] != spaces[evidence]}
    return {name: tuple(map(tuple, (np.round(affine, 9) + 0.0).tolist())) for name, affine in affines.items()}


def _modality_in(name: str) -> str | None:
    """The modality that a series' name states, as "T1" does for MR."""
    words = set(words_of(name))
    modalities = data_of(__package__, "words.toml")["studies"]["modalities"]
    found = [code for code, known in modalities.items() if words & set(known)]
    return str(found[0]) if len(found) == 1 else None


def _mm_per_unit(image: Volume | Slide) -> float | None:
    if isinstance(image, Slide):
        return image.microns_per_pixel / 1000 if image.microns_per_pixel else None
    return 1.0 if image.calibrated else None


def _looks_like_mask(volume: Volume) -> bool:
    values = volume.values
    return bool(values.min() == 0 < values.max() <= _MOST_LABELS and (values == values.round()).all())


def _evidence_series(cases: Sequence[OpenedStudy]) -> list[str]:
    """The series that each case's brief names for evidence, chosen so that it does not give the label away.

    Cases with a mask share one series as far as they can. Cases without one name each series as often as those do.
    """
    usable = Counter(name for case in cases for name in case.anchors)
    drawn = Counter(case.anchors[0] for case in cases if case.anchors)
    outlined = [max(case.anchors, key=lambda name: (usable[name], drawn[name], name), default=None) for case in cases]
    chosen = []
    for case, anchor in zip(cases, outlined, strict=True):
        names = [series.name for series in case.series if not series.prior]
        usual = [anchor] if anchor else sorted(name for name in outlined if name and name in names)
        usual = usual or [case.study.mask_series if case.study.mask_series in names else names[0]]
        chosen.append(usual[int(opaque_id(case.study.source_id)[1:], 16) % len(usual)])
    _warn_of_giveaway(cases, chosen)
    return chosen


def _warn_of_giveaway(cases: Sequence[OpenedStudy], chosen: Sequence[str]) -> None:
    """Warn if a case's series, which its brief lists, predict its label."""
    by_brief: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    for case, anchor in zip(cases, chosen, strict=True):
        by_brief[anchor, *(series.name for series in case.series)].update(list(case.study.answers.values())[:1])
    informed = sum(max(counts.values()) for counts in by_brief.values())
    blind = max(sum(by_brief.values(), Counter()).values(), default=0)
    # Even by chance, each different brief predicts about one more case.
    if informed - blind >= max(len(by_brief), len(cases) / 20):
        log.warning(
            "Which series a case has, or has its mask on, predicts its label: %d of %d cases, against %d by the "
            "commonest label. An agent can use that, and the blind floor does not.",
            *(informed, len(cases), blind),
        )
