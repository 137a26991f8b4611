"""`import dicom`: sorting a PACS export into a study manifest that the user reviews."""

from overread.datasets.importer import Drafter
from overread.datasets.pacs.draft import draft_manifest
from overread.datasets.pacs.findings import Draft, LeftOut
from overread.datasets.pacs.labels import DicomOptions

DRAFTER = Drafter(draft_manifest, suites=("study",), options=DicomOptions)

__all__ = ["DRAFTER", "Draft", "LeftOut", "draft_manifest"]
