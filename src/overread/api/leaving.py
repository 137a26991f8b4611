"""Saying what is about to leave this machine, and refusing it for restricted data."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path

from overread.agents.endpoints import remote_host
from overread.core.model import ModelSettings
from overread.core.records import checked
from overread.errors import InputError
from overread.runner.folder import RECORD, RunFolder
from overread.runner.plan import Plan

log = logging.getLogger(__name__)


def to_model(model: ModelSettings | None, what: str) -> list[str]:
    host = remote_host(model, os.environ) if model else None
    return [f"{what} go to {host} ({model.name})"] if model and host else []


def to_judge(judge: ModelSettings | None, folder: RunFolder) -> list[str]:
    """A run remembers its judge, and asks it again when none is given."""
    if judge is None and (folder.root / RECORD).is_file():
        judge = folder.record().judge
        # The run may be someone else's, and arguments can make a provider that starts here load code.
        if judge and judge.arguments and not remote_host(judge, os.environ):
            cause = f"would start the judge {judge.name} on this machine with its own arguments"
            raise InputError(cause, file=folder.root / RECORD, fix="Name the judge yourself.")
    return to_model(judge, "Answers and references")


def to_tools(tool_model: str | None, tool_base_url: str | None, documents: object) -> list[str]:
    from overread.suites.tools.toolbox import serper

    model = checked(ModelSettings, {"name": tool_model, "base_url": tool_base_url}) if tool_model else None
    sent = to_model(model, "The tools' images")
    if not documents and serper.serper_key():
        sent += to_model(ModelSettings(name="Serper", base_url=serper.ENDPOINT), "Search queries")
    return sent


def from_environment(plan: Plan) -> list[str]:
    """What the suite's own tools send, whoever drives them."""
    options = plan.suite.options.model_dump()
    sent = ["Images are open to the agent's code, which may reach any host"] if options.get("network") else []
    if plan.suite.results_from == "services" and "tool_model" in options:
        sent += to_tools(options["tool_model"], options["tool_base_url"], options["documents"])
    return sent


def declare(sent: Iterable[str], *, source: Path, restricted: bool, allow_remote: bool) -> None:
    """Call this before anything is sent, and before a model is opened."""
    lines = list(sent)
    if lines and restricted and not allow_remote:
        fix = "Use a model on this machine, or add --allow-remote if the data's terms permit it."
        raise InputError(f"is restricted, so nothing was sent. {'. '.join(lines)}", file=source, fix=fix)
    for line in lines:
        log.warning("%s.", line)


def declare_run(plan: Plan, sent: Iterable[str], *, allow_remote: bool) -> None:
    benchmark = plan.benchmark
    declare(sent, source=benchmark.root, restricted=benchmark.manifest.restricted, allow_remote=allow_remote)
