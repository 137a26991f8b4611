"""Importers of `research` benchmarks."""
