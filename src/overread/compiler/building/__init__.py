"""Builds a benchmark from a locked specification."""

from overread.compiler.building.items import assemble
from overread.compiler.building.report import FLAGS, QUARANTINE, BuildReport

__all__ = ["FLAGS", "QUARANTINE", "BuildReport", "assemble"]
