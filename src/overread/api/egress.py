"""Saying what is about to leave this machine, and refusing it for restricted data."""

import logging
import os
import shlex
from collections.abc import Iterable
from pathlib import Path

from overread.agents.endpoints import remote_host, remote_host_of_url
from overread.core import consent
from overread.core.contract import Egress
from overread.core.model import ModelSettings
from overread.errors import InputError, some
from overread.runner.folder import RECORD, RunFolder
from overread.runner.plan import Plan

log = logging.getLogger(__name__)


def to_model(model: ModelSettings | None, what: str) -> list[str]:
    """A sentence that says where `what` goes, unless the model runs on this machine."""
    host = remote_host(model, os.environ) if model else None
    return [f"{what} go to {host} ({model.name})"] if model and host else []


def to_judge(judge: ModelSettings | None, folder: RunFolder) -> list[str]:
    """A run asks its recorded judge again when none is given, but only if this user chose that judge."""
    if judge is None and (folder.root / RECORD).is_file():
        record = folder.record()
        judge = record.judge if consent.given(record.judge_key) else None
    return to_model(judge, "Answers and references")


def require_own_scorers(plan: Plan, folder: RunFolder) -> None:
    """Refuse to load, and perhaps to download, a scoring model that only a received run names."""
    if (models := plan.suite.playing().scoring_models) and not consent.given(folder.record().options_key):
        cause = f"scoring it would start {some(models)}, and nothing shows that you chose that"
        fix = f"If it may, run: overread trust {shlex.quote(str(folder.root))}"
        raise InputError(cause, file=folder.root, fix=fix)


def from_tools(declared: Iterable[Egress]) -> list[str]:
    """A sentence for each thing that a suite's own tools send to another machine, whoever drives them."""
    sentences = []
    for egress in declared:
        if egress.to is None:
            sentences.append(f"{egress.what} may go to {', '.join(egress.hosts) or 'any host'}")
        elif isinstance(egress.to, ModelSettings):
            sentences += to_model(egress.to, egress.what)
        elif host := remote_host_of_url(egress.to):
            sentences.append(f"{egress.what} go to {host}")
    return sentences


def check(sent: Iterable[str], *, source: Path, restricted: bool, allow_remote: bool) -> None:
    """Warn of what is about to be sent, or refuse it. Call this before a model is opened."""
    lines = list(sent)
    if lines and restricted and not allow_remote:
        fix = "Add --allow-remote if the data's terms permit it. A model on this machine does not need it."
        raise InputError(f"is restricted, so nothing was sent. {'. '.join(lines)}", file=source, fix=fix)
    for line in lines:
        log.warning("%s.", line)


def check_run(plan: Plan, sent: Iterable[str], *, allow_remote: bool) -> None:
    benchmark = plan.benchmark
    check(sent, source=benchmark.root, restricted=benchmark.manifest.restricted, allow_remote=allow_remote)
