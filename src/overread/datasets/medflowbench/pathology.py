"""MedFlowBench's two modules of whole slides: BRACS and CAMELYON17."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from overread.datasets.importer import NOT_HERE, SkipMissing, Split
from overread.datasets.medflowbench.download import Candidate, Download, DownloadOptions, module_importer, unusable
from overread.datasets.studies import Study
from overread.errors import InputError
from overread.imaging.outlines import read_structures
from overread.suites.study.metrics import STAGES

log = logging.getLogger(__name__)


class BracsOptions(DownloadOptions):
    """The options of `import bracs`."""

    split: Split = None
    skip_missing: SkipMissing = False


def _bracs_cases(download: Download[BracsOptions], facts: Mapping[str, Any]) -> Iterator[Candidate]:
    """Read `BRACS_<n>.svs`, the workbook `BRACS.xlsx`, and annotations converted from QuPath to GeoJSON."""
    table = download.table("bracs.xlsx", expect=("WSI Filename", "WSI label"), sheet="WSI_Information")
    name, patient, label, subset = map(table.require, ("WSI Filename", "Patient Id", "WSI label", "Set"))
    split = (download.options.split or "").casefold()
    split = facts["splits"].get(split, split)
    if split and split not in facts["splits"].values():
        fix = f"Choose from: {', '.join(facts['splits'])}."
        raise InputError(f'BRACS has no split "{download.options.split}"', fix=fix)
    settings = facts["settings"]
    for row in table.rows:
        stem, answer = row.text(name).removesuffix(".svs"), row.text(label).upper()
        if answer not in settings["questions"][0]["options"]:
            raise row.error(f'"{row.text(label)}" is none of the seven classes', column=label)
        if split and row.text(subset).casefold() != split:
            yield stem, "in another split"
        elif not (slide := download.file(f"{stem}.svs")):
            yield stem, NOT_HERE
        else:
            mask = None if answer in settings["negative"] else _annotation(download, stem)
            try:
                drawn = list(read_structures(mask, None)) if mask else []
            except InputError as error:
                if mask and mask.suffix.casefold() == ".qpdata":
                    raise
                yield unusable(stem, error)
                continue
            names = [name for name in drawn if _class_of(name, facts) == answer]
            if mask and not names:
                log.warning(
                    "%s has no region of its slide's class, %s; it has: %s.", mask, answer, ", ".join(drawn) or "none"
                )
            yield Study(
                source_id=stem,
                series={"HE": slide},
                answers={"wsi_label": answer},
                mask=mask if names else None,
                roi="|".join(names),
                patient=row.text(patient),
                subgroups={"set": row.text(subset)},
            )


def _annotation(download: Download[BracsOptions], stem: str) -> Path | None:
    """The slide's annotation file, if it has one.

    A .qpdata file counts, although reading it fails with advice on converting it. Ignoring it would change scores.
    """
    unconverted = () if download.options.skip_missing else (f"{stem}.qpdata",)
    return download.file(f"{stem}.geojson", f"{stem}.json", *unconverted)


def _class_of(name: str, facts: Mapping[str, Any]) -> str:
    plain = " ".join(re.findall(r"[a-z]+", name.casefold())).removesuffix(" sure")
    return str(facts["classes"].get(plain, plain.upper()))


def _camelyon17_cases(download: Download[DownloadOptions], facts: Mapping[str, Any]) -> Iterator[Candidate]:
    """Read `patient_000_node_0.tif`, `stages.csv`, and the ASAP file or the mask that some slides have."""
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


BRACS = module_importer("bracs", _bracs_cases, BracsOptions)
CAMELYON17 = module_importer("camelyon17", _camelyon17_cases, DownloadOptions)
