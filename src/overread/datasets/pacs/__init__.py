"""`import dicom`: sorting a PACS export into a study manifest that the user reviews."""

from overread.datasets.importer import Drafter
from overread.datasets.pacs.export import DraftManifest
from overread.datasets.pacs.labels import DicomOptions
from overread.datasets.pacs.manifest import draft_manifest

DRAFTER = Drafter(draft_manifest, suites=("study",), options=DicomOptions)

__all__ = ["DRAFTER", "DraftManifest", "draft_manifest"]
