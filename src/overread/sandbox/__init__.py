"""Where model-written code runs: public data read-only, a writable workspace, and nothing else of the host."""

from overread.sandbox.activity import Activity, FileChanges
from overread.sandbox.base import Sandbox
from overread.sandbox.checks import check_sandbox, open_sandbox, require_sandbox
from overread.sandbox.ports import Port
from overread.sandbox.process import CommandOutcome
from overread.sandbox.settings import SandboxSettings
from overread.sandbox.workspace import Workspace

__all__ = [
    "Activity",
    "CommandOutcome",
    "FileChanges",
    "Port",
    "Sandbox",
    "SandboxSettings",
    "Workspace",
    "check_sandbox",
    "open_sandbox",
    "require_sandbox",
]
