"""Every guess about a user's files. Each is written into the layout, where it can be read and corrected."""

from overread.compiler.sources.discovery.discover import discover

__all__ = ["discover"]
