"""Benchmarks that ask for every lesion."""
