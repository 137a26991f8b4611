"""Compiling volumes and slides into a `study` benchmark."""

from overread.compiler.studies.cases import add_studies

__all__ = ["add_studies"]
