"""Finding suites and importers by name. Ours and third parties' come through the same entry points."""

from importlib.metadata import entry_points
from typing import Any

from overread.errors import InputError


def plugin_names(kind: str) -> list[str]:
    return sorted(entry_points(group=f"overread.{kind}s").names)


def built_in_plugins(kind: str) -> dict[str, Any]:
    """Overread's own suites or importers, by name. No third party's code is loaded."""
    entries = entry_points(group=f"overread.{kind}s")
    return {entry.name: entry.load() for entry in entries if entry.module.startswith("overread.")}


def load_plugin(kind: str, name: str) -> Any:
    """The object registered as `name` in the group `overread.suites` or `overread.importers`."""
    for entry in entry_points(group=f"overread.{kind}s", name=name):
        return entry.load()
    raise InputError(f'there is no {kind} called "{name}"', fix=f"Choose from: {', '.join(plugin_names(kind))}.")
