"""Importers: one per layout in which data is published or kept."""

from overread.datasets.importer import Drafter, Importer, ImportOptions

__all__ = ["Drafter", "ImportOptions", "Importer"]
