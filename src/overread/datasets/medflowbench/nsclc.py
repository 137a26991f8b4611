"""NSCLC Radiogenomics: DICOM series that `metadata.csv` indexes, and a table of clinical labels."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from overread.datasets.importer import NOT_HERE, other_cells
from overread.datasets.medflowbench.module import Candidate, Download, VolumeDownloadOptions, module_importer
from overread.datasets.studies import Study
from overread.imaging.dicom import Series, scan
from overread.imaging.masks import referenced_series
from overread.tables import Row, Table, open_table

log = logging.getLogger(__name__)

# Fewer slices than this make a scout or a dose report.
_FEWEST_SLICES = 3


def _candidates(download: Download[VolumeDownloadOptions], facts: Mapping[str, Any]) -> Iterator[Candidate]:
    table = download.table("*data_labels*.csv", expect=("Case ID", "Histology"))
    id_column, folders = table.require("Case ID", "Patient ID"), _folders(download)
    for row in table.rows:
        subject = row.text(id_column).upper()
        if not subject.startswith("R01-"):
            yield subject, "not of the R01 cohort"
            continue
        answers = _answers(table, row, facts)
        scans = [scan(folder) for folder in folders.get(subject, ())]
        found = [series for each in scans for series in each.series]
        series, mask = _choose(found)
        if series and not mask and (skipped := [file for each in scans for file in each.skipped]):
            path, cause = min(skipped, key=lambda file: file[0].suffix.casefold() != ".dcm")
            log.warning('Case "%s" has no SEG that can be read. It may be %s, which %s', subject, path, cause)
        if not answers:
            yield subject, "none of its labels is known"
        elif not series:
            yield subject, "it has no CT here" if found else NOT_HERE
        else:
            yield Study(
                source_id=subject,
                series={name: tuple(each.files) for name, each in series.items()},
                answers=answers,
                mask=mask,
                # The segments' names are unreliable: some tumours are called "Heart".
                roi="*",
                mask_series="CT",
                patient=subject,
                subgroups=other_cells(row, [column for column in table.columns if column != id_column]),
                optional=("PET", "CT_of_PET"),
                largest_only=True,
            )


def _folders(download: Download[VolumeDownloadOptions]) -> dict[str, list[Path]]:
    """The folders of each subject's name, and those elsewhere that the index lists. An index may omit a series."""
    found = defaultdict(set)
    for path in download.files("metadata.csv"):
        index = open_table(path, expect=("Subject ID", "File Location"))
        subject, location = index.require("Subject ID"), index.require("File Location")
        for row in index.rows:
            if (folder := row.path(location, path.parent)) and folder.is_dir():
                found[row.text(subject).upper()].add(folder.resolve())
    for folder in filter(Path.is_dir, download.root.rglob("[Rr]01-*")):
        found[folder.name.upper()].add(folder.resolve())
    return {subject: sorted(one for one in own if own.isdisjoint(one.parents)) for subject, own in found.items()}


def _answers(table: Table, row: Row, facts: Mapping[str, Any]) -> dict[str, str]:
    """A question whose cell fits no option is not scored."""
    boxes = {option: table.require(f"Tumor Location (choice={name})") for name, option in facts["locations"].items()}
    ticked = [option for option, column in boxes.items() if row.text(column).casefold() == "checked"]
    answers = {"location": ticked[0]} if len(ticked) == 1 else {}
    for key, column in facts["columns"].items():
        cell = row.text(table.require(column["name"]))
        if options := [option for pattern, option in column["values"].items() if re.search(pattern, cell, re.I)]:
            answers[key] = options[0]
    return answers


def _choose(found: Sequence[Series]) -> tuple[dict[str, Series], Path | None]:
    """The CT that was segmented (else the longest diagnostic one), the corrected PET and its CT, and the SEG."""
    volumes = sorted(
        (s for s in found if s.is_image and len(s.files) >= _FEWEST_SLICES), key=lambda s: (-len(s.files), s.uid)
    )
    cts = [series for series in volumes if series.modality == "CT"]
    pet = next((s for s in volumes if s.modality == "PT" and "ATTN" in (s.header.get("CorrectedImage") or ())), None)
    seg = next((series for series in found if series.modality == "SEG"), None)
    if not cts:
        return {}, None
    drawn_on = referenced_series(seg.files[0]) if seg else set()

    def preference(ct: Series) -> tuple[bool, bool, bool]:
        beside_seg, beside_pet = (
            bool(other and other.frame_of_reference == ct.frame_of_reference) for other in (seg, pet)
        )
        return ct.uid in drawn_on, beside_seg, not beside_pet

    chosen = {"CT": max(cts, key=preference)}
    if pet:
        chosen["PET"] = pet
        companions = [ct for ct in cts if ct.frame_of_reference == pet.frame_of_reference]
        if companions and chosen["CT"].frame_of_reference != pet.frame_of_reference:
            chosen["CT_of_PET"] = companions[0]
    return chosen, seg.files[0] if seg else None


IMPORTER = module_importer("nsclc", _candidates, VolumeDownloadOptions)
