"""Opening each study, placing its mask, and adding it to a benchmark."""

import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Literal

from overread.core.texts import data_of
from overread.core.writer import BenchmarkWriter, Half, opaque_id
from overread.datasets.studies.anchors import evidence_series
from overread.datasets.studies.spaces import covering, placed_mask, spaces_of
from overread.datasets.studies.study import Added, Study, StudyError
from overread.errors import InputError
from overread.imaging.dicom import is_dicom, read_header, scan
from overread.imaging.masks import referenced_series
from overread.imaging.outlines import Outline, read_outline, read_structures
from overread.imaging.slides import Slide
from overread.imaging.sources import OpenedImage, open_source
from overread.imaging.volume import Mask, Volume
from overread.imaging.volumes import stripped
from overread.suites.study.types import Series, StoredGrid, StudyCase, StudyReference

log = logging.getLogger(__name__)

_WARNINGS_PER_KIND = 3
_MOST_LABELS = 16
_PRIVATE: Half = "private"


class Studies:
    """Reads every image once, so that a bad file is found now and not in the middle of a paid run."""

    def __init__(
        self, writer: BenchmarkWriter, *, copy: bool = False, strip: bool = False, aligned: Sequence[str] = ()
    ) -> None:
        self.kind: Literal["volumes", "slides"] | None = None
        self.added: list[Added] = []
        self._writer = writer
        self._copy, self._strip, self._aligned = copy, strip, aligned
        self._scan = lru_cache(maxsize=4)(scan)
        self._warned: Counter[str] = Counter()

    def add(self, study: Study) -> None:
        self.added.append(self.read(study))

    def read(self, study: Study) -> Added:
        """Check the study and hand its files to the writer, but make no case of it yet."""
        with ExitStack() as stack:
            sources = {name: source for name in study.series if (source := self._open(study, name, stack))}
            volumes = {name: source.image for name, source in sources.items() if isinstance(source.image, Volume)}
            spaces = study.spaces or spaces_of(volumes, self._aligned) or {name: n for n, name in enumerate(sources)}
            try:
                anchors, region = self._region(study, sources, volumes, spaces) if study.mask else ([], None)
            except InputError as error:
                raise StudyError("mask", error) from error
            series = tuple(self._series(name, source, spaces[name]) for name, source in sources.items())
        return Added(study, series, anchors, region)

    def finish(self, task: str) -> None:
        """Hand the cases to the writer."""
        self.write(task, self.added)

    def write(self, task: str, cases: Sequence[Added]) -> None:
        """Hand one task's cases to the writer."""
        for added, anchor in zip(cases, evidence_series(cases), strict=True):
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
                ).model_copy(update=study.reference),
            )

    def _open(self, study: Study, name: str, stack: ExitStack) -> OpenedImage | None:
        try:
            source = open_source(study.series[name], self._scan)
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
            if name not in study.optional:
                raise StudyError(name, error) from error
            self._warn(study, name, [f"is left out: {error.cause}"])
            return None
        self._warn(study, name, source.image.warnings)
        if isinstance(source.image, Volume) and _like_labels(source.image):
            self._warn(study, name, ["It has so few values that it may be a mask, and the agent will see it."])
        return source

    def _region(
        self, study: Study, sources: Mapping[str, OpenedImage], volumes: Mapping[str, Volume], spaces: Mapping[str, int]
    ) -> tuple[Sequence[str], str | None]:
        """The series that evidence may refer to, and the private file of what it outlines, if anything."""
        assert study.mask is not None
        names = [study.mask_series] if study.mask_series else list(sources)
        for name in (name for name, source in sources.items() if source.files[0].resolve() == study.mask.resolve()):
            raise InputError(f'is also the series "{name}", which the agent would see', file=study.mask)
        region: Mask | Outline
        if volumes:
            if len(names) > 1 and (uids := referenced_series(study.mask)):
                firsts = {name: sources[name].files[0] for name in names if is_dicom(sources[name].files[0])}
                names = [
                    name for name, file in firsts.items() if read_header(file).get("SeriesInstanceUID") in uids
                ] or names
            anchor, region = placed_mask(study.mask, {name: volumes[name] for name in names}, spaces, study.roi)
            empty, suffix = not region.inside.any(), ".npz"
            if study.largest_only and not empty:
                region = replace(region.lesions()[0], warnings=region.warnings)
            anchors = covering(region, volumes, spaces, anchor)
        else:
            anchor, slide = names[0], sources[names[0]].image
            if len(names) > 1 or not isinstance(slide, Slide):
                fix = 'Name the one that it was drawn on in a column "mask_series".'
                raise InputError(f"could belong to any of the images {', '.join(names)}", file=study.mask, fix=fix)
            region = read_outline(study.mask, slide, roi=study.roi)
            for hole in study.holes:
                others = tuple(warning for warning in region.warnings if not warning.startswith(f'"{hole}"'))
                region = replace(region.without(read_structures(study.mask, slide)[hole]), warnings=others)
            anchors, empty, suffix = names, region.shape.is_empty, ".json"
        self._warn(study, "mask", region.warnings)
        return ([], None) if empty else (anchors, self._writer.store(region.to_bytes(), suffix, half=_PRIVATE))

    def _series(self, name: str, source: OpenedImage, space: int) -> Series:
        image, copy = source.image, self._copy
        if isinstance(image, Slide):
            if copy and len(source.files) > 1:
                raise StudyError(
                    name, InputError("is a slide of several files, which --copy cannot rename", file=source.files[0])
                )
            return Series(
                name=name, file=self._writer.include(source.files, copy=copy), space=space, bounds_px=image.bounds
            )
        if self._strip or (copy and len(source.files) > 1 and image.frame_of_reference is None):
            # A detached header names its data file, so the two cannot be copied under opaque names.
            file = self._writer.store(*stripped(image))
        else:
            file = self._writer.include(source.files, copy=copy)
        return Series(
            name=name,
            file=file,
            space=space,
            modality=image.modality or _modality_in(name),
            units=image.units,
            inverted=image.inverted,
            geometry=StoredGrid.of(image.grid),
        )

    def _warn(self, study: Study, part: str, warnings: Sequence[str]) -> None:
        for warning in warnings:
            kind = re.sub(r"[\d.]+", "", warning)
            self._warned[kind] += 1
            if self._warned[kind] <= _WARNINGS_PER_KIND:
                more = " (Not repeated for further cases.)" if self._warned[kind] == _WARNINGS_PER_KIND else ""
                log.warning('Case "%s", %s: %s%s', study.source_id, part, warning, more)


def _modality_in(name: str) -> str | None:
    words = set(re.findall(r"[a-z0-9]+", name.casefold()))
    found = [code for code, known in data_of(__package__, "words.toml")["modalities"].items() if words & set(known)]
    return str(found[0]) if len(found) == 1 else None


def _like_labels(volume: Volume) -> bool:
    values = volume.values
    return bool(values.min() == 0 < values.max() <= _MOST_LABELS and (values == values.round()).all())
