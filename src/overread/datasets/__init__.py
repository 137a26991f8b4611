"""Importers: one per layout in which data is published or kept."""

from overread.datasets.importer import Drafter, Importer
from overread.datasets.options import ImportOptions

__all__ = ["Drafter", "ImportOptions", "Importer"]
