"""UCSF-PDGM: `UCSF-PDGM-0004_nifti/UCSF-PDGM-0004_<suffix>.nii.gz`, and a metadata table."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from overread.datasets.importer import NOT_HERE, other_cells
from overread.datasets.medflowbench.module import Candidate, Download, VolumeDownloadOptions, module_importer
from overread.datasets.studies import Study

_DIAGNOSIS = "Final pathologic diagnosis (WHO 2021)"


def _candidates(download: Download[VolumeDownloadOptions], facts: Mapping[str, Any]) -> Iterator[Candidate]:
    table = download.table("ucsf-pdgm-metadata*.csv", expect=("ID", _DIAGNOSIS))
    id_column, diagnosis = table.require("ID"), table.require(_DIAGNOSIS)
    for row in table.rows:
        match = re.fullmatch(r"UCSF-PDGM-(\d+)(_FU\w+)?", row.text(id_column), re.I)
        if not match:
            raise row.error(f'"{row.text(id_column)}" is not an id such as UCSF-PDGM-004', column=id_column)
        # The table writes three digits where the folders have four.
        stem = f"UCSF-PDGM-{int(match[1]):04}"

        def find(*suffixes: str, stem: str = stem) -> Path | None:
            return download.file(*(f"{stem}_{suffix}{ending}" for suffix in suffixes for ending in (".nii.gz", ".nii")))

        subtype = row.text(diagnosis).partition(",")[0].strip().casefold()
        series = {name: path for name, suffixes in facts["series"].items() if (path := find(*suffixes))}
        if match[2] or int(match[1]) in facts["follow_ups"]:
            yield stem + (match[2] or ""), "a follow-up of another case"
        elif subtype not in facts["subtypes"]:
            yield stem, "its diagnosis is none of the three subtypes"
        elif len(series) < len(facts["series"]):
            yield stem, "one of its four sequences is not here" if series else NOT_HERE
        else:
            yield Study(
                source_id=stem,
                series=series,
                answers={"diagnosis": facts["subtypes"][subtype]},
                mask=find("tumor_segmentation"),
                roi="*",
                mask_series=next(iter(series)),
                patient=stem,
                subgroups=other_cells(row, [column for column in table.columns if column != id_column]),
                spaces=dict.fromkeys(series, 0),
                largest_only=True,
                reference={"stratum": subtype},
            )


IMPORTER = module_importer("ucsf-pdgm", _candidates, VolumeDownloadOptions)
