"""CAMELYON17: `patient_000_node_0.tif`, `stages.csv`, and an ASAP file or a mask for some slides."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from overread.datasets.importer import NOT_HERE
from overread.datasets.medflowbench.module import Candidate, Download, DownloadOptions, module_importer, unusable
from overread.datasets.studies import Study
from overread.errors import InputError
from overread.imaging.outlines import read_structures
from overread.suites.study.staging import STAGES


def _candidates(download: Download[DownloadOptions], facts: Mapping[str, Any]) -> Iterator[Candidate]:
    table = download.table("stages.csv", "stage_labels.csv", expect=("patient", "stage"))
    name, stage, centre = table.require("patient"), table.require("stage"), table.find("center")
    classes, spelling = facts["settings"]["questions"][0]["options"], {known.casefold(): known for known in STAGES}
    stages, nodes = {}, defaultdict(list)
    for row in table.rows:
        file, said = Path(row.text(name)), row.text(stage).casefold()
        if said not in (spelling if file.suffix == ".zip" else classes):
            raise row.error(f'"{row.text(stage)}" is not a stage that fits {file}', column=stage)
        if file.suffix == ".zip":
            stages[file.stem] = spelling[said]
        else:
            nodes[file.stem.partition("_node")[0]].append((file.stem, said, row))
    for patient, slides in nodes.items():
        whole = patient in stages and all(download.file(f"{stem}.tif") for stem, _, _ in slides)
        for stem, said, row in slides:
            if not (slide := download.file(f"{stem}.tif")):
                yield stem, NOT_HERE
                continue
            mask = None if said == "negative" else download.file(f"{stem}.xml", f"{stem}_mask.tif")
            try:
                roi, holes = _tumour(mask, facts) if mask else (None, [])
            except InputError as error:
                yield unusable(stem, error)
                continue
            yield Study(
                source_id=stem,
                series={"HE": slide},
                answers={
                    "largest_metastasis": said,
                    "tumor_presence": "no_tumor" if said == "negative" else "tumor_present",
                },
                mask=mask,
                roi=roi,
                holes=holes,
                patient=patient,
                subgroups={"center": row.text(centre)} if centre else {},
                reference={"patient_stage": stages[patient], "patient_slides": len(slides)} if whole else {},
            )


def _tumour(mask: Path, facts: Mapping[str, Any]) -> tuple[str, list[str]]:
    """The structures that count, and those to subtract. In a mask that has the value 2, 1 is normal tissue."""
    drawn = {name.casefold(): name for name in read_structures(mask, None)}
    if mask.suffix.casefold() == ".xml":
        holes = [drawn[hole] for group, hole in facts["holes"].items() if group in drawn and hole in drawn]
        return "|".join(facts["tumour_groups"]), holes
    return "2" if "2" in drawn else "*", []


IMPORTER = module_importer("camelyon17", _candidates, DownloadOptions)
