"""The terms on which a bundle is scored: the sender chooses a mode, and the owner all that costs or counts."""

import json
from collections.abc import Mapping

from overread.core.benchmark import Benchmark
from overread.core.plugins import load_plugin
from overread.errors import InputError, some
from overread.runner.bundle.archive import Archive
from overread.runner.bundle.manifest import MANIFEST, WITHHELD, BundleManifest, without_text
from overread.runner.plan import Plan

MOST_REPEATS = 100


def plan_for(archive: Archive, benchmark: Benchmark, options: Mapping[str, object]) -> Plan:
    """The whole benchmark, whatever limit the sender set. `options` are the owner's."""
    sent, ours = archive.manifest.settings, benchmark.manifest
    if sent.benchmark_hash != ours.digest:
        theirs = f'"{archive.manifest.benchmark[:80]}" {sent.benchmark_hash[:12]}'
        cause = f'was made on {theirs}, and {benchmark.root} is "{ours.name}" {ours.digest[:12]}'
        raise InputError(cause, file=archive.path, fix="Score it on the version that it was made on.")
    if sent.repeats > MOST_REPEATS:
        raise InputError(f"has {sent.repeats} repeats, over the limit of {MOST_REPEATS}", file=archive.path)
    if barred := sorted(sent.options.keys() - load_plugin("suite", ours.suite).portable_options):
        raise archive.refusal(f"sets options that only the benchmark's owner may set: {some(barred)}", MANIFEST)
    for name in options.keys() & sent.options.keys():
        if options[name] != sent.options[name]:
            cause = f"was played with {_flag(name, sent.options[name])}, not {options[name]}"
            raise InputError(cause, file=archive.path, fix="Leave the option out.")
    try:
        return Plan(benchmark, {**sent.options, **options}, repeats=sent.repeats)
    except InputError as error:
        raise error.at(archive.path) from error


def not_applied(manifest: BundleManifest, plan: Plan) -> list[str]:
    """The sender's options that the scoring does not share, as flags."""
    used = plan.suite.options.model_dump(mode="json")
    return [
        _flag(name, value)
        for name, value in without_text(manifest.left_out).items()
        if name in used and value != used[name]
    ]


def _flag(name: str, value: object) -> str:
    flag = f"--{name.replace('_', '-')}"
    return flag if value is True or value == WITHHELD else f"{flag} {json.dumps(value).strip(chr(34))[:80]}"
