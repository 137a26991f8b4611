"""`run.json`: what a run is, and whether a command asks for that same run."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from platform import python_version

from pydantic import Field, JsonValue

from overread.core.environment import Budget
from overread.core.model import ModelSettings
from overread.core.records import Record, Stored
from overread.core.results import SubmissionProblems

_RECORDED_PACKAGES = (
    "overread",
    "inspect-ai",
    "numpy",
    "pillow",
    "sacrebleu",
    "transformers",
    "torch",
    "simpleitk",
    "slicer-core",
)


class Settings(Record):
    """All that decides a run's episodes. A run is resumed only under equal settings."""

    benchmark_hash: str
    agent: str
    agent_code: str | None = Field(default=None, description="A hash of a Python agent, or of a submission.")
    model: ModelSettings | None = None
    options: dict[str, JsonValue] = Field(default={}, description="The suite's own settings.")
    budget: Budget = Budget()
    limit: int | None = Field(default=None, ge=1)
    repeats: int = Field(default=1, ge=1)


class Outside(Record):
    """What is known of a run that came as a bundle."""

    versions: dict[str, str] = Field(description="The sender's.")
    pixels: bool = Field(description="Whether its frames came with it.")
    repeatable: bool = Field(description="Whether its tool calls can be repeated here.")
    notes: tuple[str, ...]


class RunRecord(Stored):
    settings: Settings
    benchmark_paths: tuple[str, ...] = Field(description="Relative to the run, then absolute.")
    judge: ModelSettings | None = None
    submission: SubmissionProblems | None = None
    outside: Outside | None = None
    created: str
    versions: dict[str, str]


def differences(stored: Settings, asked: Settings) -> list[str]:
    """Each setting that differs, as `temperature was 0.0, now 0.7`."""
    was, now = (dict(_flat(settings.model_dump(mode="json"))) for settings in (stored, asked))
    if stored.benchmark_hash != asked.benchmark_hash:
        return [f"the benchmark was {stored.benchmark_hash[:12]}, now {asked.benchmark_hash[:12]}"]
    if stored.agent != asked.agent:
        return [f'the agent or model was "{stored.agent}", now "{asked.agent}"']
    return [
        "its content has changed"
        if name == "agent_code"
        else f"{name.partition('.')[2] or name} was {_shown(was.get(name))}, now {_shown(now.get(name))}"
        for name in was | now
        if was.get(name) != now.get(name)
    ]


def _flat(values: Mapping[str, JsonValue], prefix: str = "") -> Iterator[tuple[str, JsonValue]]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _shown(value: JsonValue) -> str:
    return "not set" if value is None else json.dumps(value, ensure_ascii=False)


def versions() -> dict[str, str]:
    found = {"python": python_version()}
    for package in _RECORDED_PACKAGES:
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    return found
