"""Finding the study and the series that each RTSTRUCT or SEG was drawn on."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from overread.core.disk import sha256_of
from overread.datasets.pacs.export import DraftNotes, ExportedSeries, ExportedStudy
from overread.errors import InputError
from overread.imaging.dicom import items, read_dataset, text
from overread.imaging.masks.dicom import frames_of_reference
from overread.imaging.structures import choose_structures

if TYPE_CHECKING:
    from pydicom import Dataset

MASK_MODALITIES = ("RTSTRUCT", "SEG")


@dataclass(frozen=True, eq=False)
class MaskFile:
    """One mask file. `references` are the UIDs of the series that it names."""

    path: Path
    stored_in: ExportedSeries
    structures: tuple[str, ...]
    frames: frozenset[str]
    references: frozenset[str]

    def __str__(self) -> str:
        return f"{self.stored_in.modality} of " + ", ".join(f'"{name}"' for name in self.structures)

    def names(self, series: ExportedSeries) -> bool:
        """A reference does not count against a frame of reference, since anonymisers leave stale ones."""
        return series.uid in self.references and (not self.frames or not series.frame or series.frame in self.frames)

    def selected(self, roi: str | None) -> frozenset[str]:
        try:
            chosen = choose_structures(self.structures, roi or "*", file=self.path)
        except InputError:
            return frozenset()
        return frozenset(name.casefold() for name in chosen)


def contours_by_study(studies: Sequence[ExportedStudy], findings: DraftNotes) -> dict[ExportedStudy, list[MaskFile]]:
    """The masks among one patient's studies, under the study whose images they were drawn on."""
    placed: dict[ExportedStudy, list[MaskFile]] = defaultdict(list)
    for mask in _masks(studies, findings):
        images = [(study, series) for study in studies for series in study.series if series.is_image]
        fitting = [pair for pair in images if mask.names(pair[1])]
        fitting = fitting or [pair for pair in images if pair[1].frame in mask.frames]
        homes = {study for study, _ in fitting}
        homes = {study for study in homes if mask.stored_in in study.series} or homes
        if len(homes) == 1:
            placed[homes.pop()].append(mask)
            continue
        reason = "fits several studies equally" if homes else "matches none of this patient's series"
        findings.leave_out(mask.stored_in.patient, str(mask), mask.path, reason, review=True)
    return placed


def choose_mask(
    case: str, masks: Sequence[MaskFile], kept: Mapping[str, ExportedSeries], roi: str | None, findings: DraftNotes
) -> tuple[Path, str] | None:
    """The study's mask and the column that it was drawn on. Every choice that is made or left open is said."""
    anchors: dict[MaskFile, list[str]] = {}
    for mask in masks:
        columns = [name for name, series in kept.items() if mask.names(series)]
        if columns := columns or [name for name, series in kept.items() if series.frame in mask.frames]:
            anchors[mask] = columns
        else:
            reason = "was drawn on a series that is left out"
            findings.leave_out(mask.stored_in.patient, str(mask), mask.path, reason, review=True)
    if not anchors:
        return None
    ranked = sorted(anchors, key=lambda mask: (list(kept).index(anchors[mask][0]), mask.path))
    chosen = ranked[0] if len(ranked) == 1 else _one_of(case, ranked, anchors, roi, findings)
    if chosen is None:
        return None
    first, *others = anchors[chosen]
    if others:
        note = f"its mask fits {', '.join(anchors[chosen])} alike; mask_series is the first of them, {first}."
        findings.review(case, note)
    elif chosen.references and not chosen.names(kept[first]):
        findings.review(case, f"its mask names a series that is not kept; it is put on {first}, in the same frame.")
    if not chosen.selected(roi):
        findings.review(case, f'"{roi}" matches nothing in its {chosen}. Correct the roi cell.')
    elif not roi and len(chosen.structures) > 1:
        findings.review(case, f"its mask is an {chosen}. Say which count, in the roi cell or with --roi.")
    return chosen.path, first


def _one_of(
    case: str, masks: Sequence[MaskFile], anchors: Mapping[MaskFile, list[str]], roi: str | None, findings: DraftNotes
) -> MaskFile | None:
    fitting = [mask for mask in masks if mask.selected(roi)]
    alike = len({mask.selected(roi) for mask in fitting}) == 1
    chosen, rule = None, "the mask cell is blank. Fill in mask and mask_series"
    if len(fitting) == 1:
        chosen, rule = fitting[0], f'the only one with a structure that matches "{roi}" is used'
    elif alike and len({anchors[mask][0] for mask in fitting}) == len(fitting):
        chosen = fitting[0]
        rule = f"they name the same structures on different series, so that on the first, {anchors[chosen][0]}, is used"
    candidates = "; ".join(f"{mask.path} ({mask}, on {' or '.join(anchors[mask])})" for mask in masks)
    findings.review(case, f"has {len(masks)} masks; {rule}. They are: {candidates}.")
    for mask in masks:
        if mask is not chosen:
            findings.leave_out(mask.stored_in.patient, str(mask), mask.path, f"is one of {len(masks)} masks of {case}")
    return chosen


def _masks(studies: Sequence[ExportedStudy], findings: DraftNotes) -> list[MaskFile]:
    found: dict[str, MaskFile] = {}
    for series in (each for study in studies for each in study.series if each.modality in MASK_MODALITIES):
        for path in series.files:
            try:
                mask = _read_mask(path, series)
            except (InputError, AttributeError, TypeError, ValueError, EOFError, OSError) as error:
                reason = error.cause if isinstance(error, InputError) else f"is incomplete or corrupt ({error})"
                findings.leave_out(series.patient, series.modality, path, reason, review=True)
                continue
            if (first := found.setdefault(sha256_of([path]), mask)) is not mask:
                findings.leave_out(series.patient, str(mask), path, f"is a copy of {first.path}")
    return list(found.values())


def _read_mask(path: Path, series: ExportedSeries) -> MaskFile:
    dataset = read_dataset(path)
    references = list(items(dataset, "ReferencedSeriesSequence"))
    if series.modality == "SEG":
        frames = {text(dataset, "FrameOfReferenceUID")}
        names = [
            text(each, "SegmentLabel") or text(each, "SegmentNumber") for each in items(dataset, "SegmentSequence")
        ]
    else:
        frames, names = {frame or "" for frame in frames_of_reference(dataset).values()}, _drawn_names(dataset)
        for frame in items(dataset, "ReferencedFrameOfReferenceSequence"):
            for study in items(frame, "RTReferencedStudySequence"):
                references += items(study, "RTReferencedSeriesSequence")
    if not names:
        raise InputError("outlines nothing")
    uids = {text(reference, "SeriesInstanceUID") for reference in references}
    return MaskFile(path, series, tuple(dict.fromkeys(names)), frozenset(frames - {""}), frozenset(uids - {""}))


def _drawn_names(dataset: Dataset) -> list[str]:
    """Planning templates list many structures that nobody drew, and points such as the isocentre."""
    drawn = {
        int(roi.ReferencedROINumber)
        for roi in items(dataset, "ROIContourSequence")
        if any(text(each, "ContourGeometricType").startswith("CLOSED") for each in items(roi, "ContourSequence"))
    }
    rois = items(dataset, "StructureSetROISequence")
    return [text(roi, "ROIName") or text(roi, "ROINumber") for roi in rois if int(roi.ROINumber) in drawn]
