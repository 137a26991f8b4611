"""Overread: benchmarks for medical AI agents. The names below are the whole public interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from overread.api.auditing import audit
    from overread.api.authoring import author
    from overread.api.building import build, lock
    from overread.api.bundling import bundle
    from overread.api.checkup import doctor
    from overread.api.comparing import cases, compare, summary
    from overread.api.demonstration import demo
    from overread.api.describing import info
    from overread.api.exporting import export, export_items
    from overread.api.importing import import_benchmark
    from overread.api.inspecting import inspect_task
    from overread.api.planning import compile_benchmark, plan
    from overread.api.replaying import replay
    from overread.api.reporting import report
    from overread.api.reviewing import review, review_results
    from overread.api.running import run
    from overread.api.scoring import rescore, score
    from overread.api.serving import serve
    from overread.api.trusting import trust
    from overread.core.environment import Budget, Environment
    from overread.core.model import ModelSettings, Pace
    from overread.core.results import Results
    from overread.errors import InputError, Unavailable

# Loaded on first use, so that `overread --help` does not wait for NumPy.
_HOMES = {
    "Budget": "core.environment",
    "Environment": "core.environment",
    "InputError": "errors",
    "ModelSettings": "core.model",
    "Pace": "core.model",
    "Results": "core.results",
    "Unavailable": "errors",
    "audit": "api.auditing",
    "author": "api.authoring",
    "build": "api.building",
    "bundle": "api.bundling",
    "cases": "api.comparing",
    "compare": "api.comparing",
    "compile_benchmark": "api.planning",
    "demo": "api.demonstration",
    "doctor": "api.checkup",
    "export": "api.exporting",
    "export_items": "api.exporting",
    "import_benchmark": "api.importing",
    "info": "api.describing",
    "inspect_task": "api.inspecting",
    "lock": "api.building",
    "plan": "api.planning",
    "replay": "api.replaying",
    "report": "api.reporting",
    "rescore": "api.scoring",
    "review": "api.reviewing",
    "review_results": "api.reviewing",
    "run": "api.running",
    "score": "api.scoring",
    "serve": "api.serving",
    "summary": "api.comparing",
    "trust": "api.trusting",
}

__all__ = [
    "Budget",
    "Environment",
    "InputError",
    "ModelSettings",
    "Pace",
    "Results",
    "Unavailable",
    "audit",
    "author",
    "build",
    "bundle",
    "cases",
    "compare",
    "compile_benchmark",
    "demo",
    "doctor",
    "export",
    "export_items",
    "import_benchmark",
    "info",
    "inspect_task",
    "lock",
    "plan",
    "replay",
    "report",
    "rescore",
    "review",
    "review_results",
    "run",
    "score",
    "serve",
    "summary",
    "trust",
]


def __getattr__(name: str) -> Any:
    if name == "metrics":
        return import_module("overread.metrics")
    if name not in _HOMES:
        raise AttributeError(f"module 'overread' has no attribute {name!r}")
    return getattr(import_module(f"overread.{_HOMES[name]}"), name)
