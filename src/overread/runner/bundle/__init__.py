"""A run as one file for a benchmark's owner, who trusts nothing in it and scores it again."""

from overread.runner.bundle.archive import opened
from overread.runner.bundle.manifest import BundleManifest
from overread.runner.bundle.packing import pack
from overread.runner.bundle.receiving import Received
from overread.runner.bundle.sharing import share

__all__ = ["BundleManifest", "Received", "opened", "pack", "share"]
