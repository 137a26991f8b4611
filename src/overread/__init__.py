"""Overread: benchmarks for medical AI agents. These names are the public interface; `overread.core` adds plug-ins."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from overread.api.builds import build, lock
    from overread.api.challenges import challenge
    from overread.api.checkup import doctor
    from overread.api.curation import author, review, review_results
    from overread.api.demonstration import demo
    from overread.api.images import info
    from overread.api.importers import import_benchmark
    from overread.api.inspecting import inspect_task
    from overread.api.plans import compile_benchmark, plan
    from overread.api.readers import read
    from overread.api.reports import audit, cases, compare, report, summary
    from overread.api.runs import replay, rescore, run
    from overread.api.server import serve
    from overread.api.sharing import bundle, export, export_items, trust
    from overread.api.submissions import score
    from overread.core.environment import Budget, Environment
    from overread.core.model import ModelSettings, Pace
    from overread.core.results import Results
    from overread.errors import InputError, Unavailable

# Each name is loaded from its module on first use, so that `overread --help` does not wait for NumPy.
_MODULES = {
    "api.builds": ["build", "lock"],
    "api.challenges": ["challenge"],
    "api.checkup": ["doctor"],
    "api.curation": ["author", "review", "review_results"],
    "api.demonstration": ["demo"],
    "api.images": ["info"],
    "api.importers": ["import_benchmark"],
    "api.inspecting": ["inspect_task"],
    "api.plans": ["compile_benchmark", "plan"],
    "api.readers": ["read"],
    "api.reports": ["audit", "cases", "compare", "report", "summary"],
    "api.runs": ["replay", "rescore", "run"],
    "api.submissions": ["score"],
    "api.server": ["serve"],
    "api.sharing": ["bundle", "export", "export_items", "trust"],
    "core.environment": ["Budget", "Environment"],
    "core.model": ["ModelSettings", "Pace"],
    "core.results": ["Results"],
    "errors": ["InputError", "Unavailable"],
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
    "challenge",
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
    "read",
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
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"overread.{module}"), name)
    raise AttributeError(f"module 'overread' has no attribute {name!r}")
