"""Comparing runs of one benchmark on the cases that all of them scored."""

from overread.reports.comparison.pairs import paired
from overread.reports.comparison.records import Pair

__all__ = ["Pair", "paired"]
