"""BRACS: `BRACS_<n>.svs`, the workbook `BRACS.xlsx`, and annotations converted from QuPath's files to GeoJSON."""

import logging
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from overread.datasets.importer import NOT_HERE
from overread.datasets.medflowbench.module import Candidate, Download, DownloadOptions, module_importer, unusable
from overread.datasets.options import SkipMissing, Split
from overread.datasets.studies import Study
from overread.errors import InputError
from overread.imaging.outlines import read_structures

log = logging.getLogger(__name__)


class BracsOptions(DownloadOptions):
    """The options of `import bracs`."""

    split: Split = None
    skip_missing: SkipMissing = False


def _candidates(download: Download[BracsOptions], facts: Mapping[str, Any]) -> Iterator[Candidate]:
    table = download.table("bracs.xlsx", expect=("WSI Filename", "WSI label"), sheet="WSI_Information")
    name, patient, label, subset = map(table.require, ("WSI Filename", "Patient Id", "WSI label", "Set"))
    split = (download.options.split or "").casefold()
    split = facts["splits"].get(split, split)
    if split and split not in facts["splits"].values():
        raise InputError(
            f'BRACS has no split "{download.options.split}"', fix=f"Choose from: {', '.join(facts['splits'])}."
        )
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
    """Reading a .qpdata file raises the error that explains its conversion. Ignoring it would change scores."""
    unconverted = () if download.options.skip_missing else (f"{stem}.qpdata",)
    return download.file(f"{stem}.geojson", f"{stem}.json", *unconverted)


def _class_of(name: str, facts: Mapping[str, Any]) -> str:
    plain = " ".join(re.findall(r"[a-z]+", name.casefold())).removesuffix(" sure")
    return str(facts["classes"].get(plain, plain.upper()))


IMPORTER = module_importer("bracs", _candidates, BracsOptions)
