"""Importers that make tasks for the `research` suite."""

from pathlib import Path

StagedCase = tuple[str, Path, Path]
"""A case in AutoMedBench's staged layout: its id, its public folder and its private folder."""
