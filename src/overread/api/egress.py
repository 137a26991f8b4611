"""Saying what is about to leave this machine, and refusing it for restricted data."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path

from overread.agents.endpoints import remote_host, remote_host_of_url
from overread.core.contract import Egress
from overread.core.model import ModelSettings
from overread.errors import InputError
from overread.runner.folder import RECORD, RunFolder
from overread.runner.plan import Plan

log = logging.getLogger(__name__)


def to_model(model: ModelSettings | None, what: str) -> list[str]:
    """A sentence that says where `what` goes, unless the model runs on this machine."""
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


def from_tools(declared: Iterable[Egress]) -> list[str]:
    """A sentence for each thing that a suite's own tools send to another machine, whoever drives them."""
    sentences = []
    for egress in declared:
        if egress.to is None:
            sentences.append(f"{egress.what} may go to any host")
        elif isinstance(egress.to, ModelSettings):
            sentences += to_model(egress.to, egress.what)
        elif host := remote_host_of_url(egress.to):
            sentences.append(f"{egress.what} go to {host}")
    return sentences


def check(sent: Iterable[str], *, source: Path, restricted: bool, allow_remote: bool) -> None:
    """Warn of what is about to be sent, or refuse it. Call this before a model is opened."""
    lines = list(sent)
    if lines and restricted and not allow_remote:
        fix = "Use a model on this machine, or add --allow-remote if the data's terms permit it."
        raise InputError(f"is restricted, so nothing was sent. {'. '.join(lines)}", file=source, fix=fix)
    for line in lines:
        log.warning("%s.", line)


def check_run(plan: Plan, sent: Iterable[str], *, allow_remote: bool) -> None:
    benchmark = plan.benchmark
    check(sent, source=benchmark.root, restricted=benchmark.manifest.restricted, allow_remote=allow_remote)
