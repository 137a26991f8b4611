"""From an export and a label table to a manifest, a patient at a time."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path

from overread.datasets.pacs.contours import MASK_MODALITIES, choose_mask, contours_by_study
from overread.datasets.pacs.destination import Destination
from overread.datasets.pacs.export import Export, Series, Study
from overread.datasets.pacs.findings import Draft, Findings
from overread.datasets.pacs.integrity import is_usable
from overread.datasets.pacs.kinds import named
from overread.datasets.pacs.labels import DicomOptions, Label, labels_of, open_labels
from overread.datasets.pacs.manifest import Case, manifest_text
from overread.errors import InputError
from overread.imaging.dicom.stack import listed


def draft_manifest(source: Path, options: DicomOptions, out: Path) -> Draft:
    """Sort the DICOM files under `source` into a row per labelled study. `out` is a folder, or a `.csv` file."""
    destination, table, findings = Destination.at(out), open_labels(options), Findings()
    ours = {destination.manifest, destination.left_out, table.path.resolve()}
    export = Export(source.resolve(), findings, ignoring=ours)
    if not export.studies:
        raise InputError("holds no readable DICOM files", file=source, fix="If the export is an archive, unpack it.")
    labels = labels_of(export.studies, table, options.columns, findings)
    cases: list[Case] = []
    sorter = _Sorter(export, labels, options, findings)
    for studies in _by_patient(export.studies):
        cases += sorter.cases(studies, room=options.limit and options.limit - len(cases))
    if not cases:
        losses = sorted(findings.left_out, key=lambda entry: not entry.patient)
        reasons = listed((f"{entry.patient} {entry.what}: {entry.reason}".strip() for entry in losses), 5)
        raise InputError(f"holds no labelled study with a usable CT, PET or MR volume ({reasons})", file=source)
    destination.write(manifest_text(cases, options.roi, destination.manifest.parent, findings), findings.left_out)
    return Draft(
        manifest=str(destination.manifest),
        cases=len(cases),
        left_out=tuple(findings.left_out),
        to_review=tuple(findings.to_review),
    )


def _by_patient(studies: Sequence[Study]) -> list[list[Study]]:
    """Studies without a patient id are not known to be one person's."""
    groups: dict[str | Study, list[Study]] = defaultdict(list)
    for study in studies:
        groups[study.patient or study].append(study)
    return list(groups.values())


class _Sorter:
    def __init__(self, export: Export, labels: Mapping[Study, Label], options: DicomOptions, findings: Findings):
        self._export = export
        self._labels = labels
        self._roi = options.roi
        self._findings = findings
        self._ids = {study.patient.casefold() for study in export.studies}

    def cases(self, studies: Sequence[Study], *, room: int | None) -> list[Case]:
        """The rows of one patient, at most `room` of them."""
        labelled = [study for study in studies if study in self._labels]
        usable = {study: kept for study in labelled if room != 0 and (kept := self._usable(study))}
        for study in labelled if room == 0 else list(usable)[room:] if room else ():
            self._findings.leave_out(study.patient, str(study), study.folder, "is beyond --limit")
        self._account_for_imageless(studies, masks_placed=bool(usable))
        if not usable:
            return []
        ids = dict(zip(usable, self._case_ids(list(usable)), strict=True))
        self._review_identity(studies, ids)
        masks = contours_by_study(studies, self._findings)
        for study in studies:
            for mask in masks.get(study, ()) if study not in usable else ():
                self._findings.leave_out(study.patient, str(mask), mask.path, "was drawn on a study that is left out")
        cases = []
        for study, kept in list(usable.items())[:room]:
            chosen = choose_mask(ids[study], masks.get(study, ()), kept, self._roi, self._findings)
            series = {
                name: (each.folder, None if self._export.has_own_folder(each) else each.uid)
                for name, each in kept.items()
            }
            cases.append(Case(ids[study], study.patient, self._labels[study], series, *(chosen or (None, ""))))
        return cases

    def _usable(self, study: Study) -> dict[str, Series]:
        candidates = [series for series in study.series if series.modality not in MASK_MODALITIES]
        kept = named([series for series in candidates if is_usable(series, self._export, self._findings)])
        if candidates and not kept:
            self._findings.leave_out(study.patient, str(study), study.folder, "has no usable CT, PET or MR volume")
        return kept

    def _account_for_imageless(self, studies: Sequence[Study], *, masks_placed: bool) -> None:
        """Reports and masks that are filed as studies of their own, which no other step would mention."""
        for study in studies:
            for series in () if any(each.is_image for each in study.series) else study.series:
                is_mask = series.modality in MASK_MODALITIES
                if not (masks_placed if is_mask else study in self._labels):
                    reason = "belongs to no study in the manifest"
                    self._findings.leave_out(study.patient, str(series), series.folder, reason)

    def _case_ids(self, studies: Sequence[Study]) -> Iterator[str]:
        if len(studies) == 1 and studies[0].patient:
            yield studies[0].patient
            return
        for study in studies:
            stem = "_".join(filter(None, [study.patient or "study", study.date]))
            names = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
            name = next(name for name in names if name.casefold() not in self._ids)
            self._ids.add(name.casefold())
            yield name

    def _review_identity(self, studies: Sequence[Study], ids: Mapping[Study, str]) -> None:
        patient, people = studies[0].patient, {person for study in studies for person in study.people}
        for part, what in enumerate(("names", "birth dates")):
            if len(found := {person[part] for person in people} - {""}) > 1:
                self._findings.review(patient, f"the files state {len(found)} different {what}. Is this one person?")
        for place, uses in Counter(self._labels[study].place for study in ids).items():
            if uses > 1:
                sharing = ", ".join(name for study, name in ids.items() if self._labels[study].place == place)
                note = f"{uses} studies ({sharing}) share the label in {place}. Delete those that it does not describe."
                self._findings.review(patient, note)
