"""A `qa` benchmark's items, answers included, in the layouts of other tools. Images are written as they are read."""

from overread.suites.qa.export.parquet import write_parquet
from overread.suites.qa.export.vlmevalkit import write_vlmevalkit

__all__ = ["write_parquet", "write_vlmevalkit"]
