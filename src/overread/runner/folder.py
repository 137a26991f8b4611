"""A run on disk: its settings in `run.json`, and a file for each episode, which is written whole."""

import json
import logging
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from itertools import islice
from pathlib import Path
from platform import python_version
from typing import Literal

from pydantic import Field, JsonValue, ValidationError

from overread.agents.endpoints import Secrets
from overread.core.artefacts import Artefacts
from overread.core.benchmark import Benchmark
from overread.core.disk import exclusively, require_vacant, write_atomically
from overread.core.environment import Budget
from overread.core.episode import Episode, Fault, Usage
from overread.core.frame import Frame
from overread.core.image_limits import ImageLimits
from overread.core.model import ModelSettings
from overread.core.records import Record, Stored, load
from overread.core.results import SubmissionProblems
from overread.errors import InputError
from overread.runner.corrections import is_correction
from overread.runner.plan import Plan, PlannedEpisode

log = logging.getLogger(__name__)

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

RECORD, RESULTS, SCORES, CASES, REPORT = "run.json", "results.json", "scores.jsonl", "cases.csv", "report.html"
USAGE_LOG, EPISODES, FRAMES, VERDICTS = "usage.jsonl", "episodes", "frames", "verdicts"
ARTEFACTS, TOOL_CACHE = "artefacts", "tool-cache"
NOT_RUN = "not_run"
_WRITERS = 8
Role = Literal["agent", "judge"]


class Settings(Record):
    """Everything that determines a run's episodes. A run is resumed only under equal settings."""

    benchmark_hash: str
    agent: str
    agent_code: str | None = Field(default=None, description="A hash of a Python agent, or of a submission.")
    model: ModelSettings | None = None
    options: dict[str, JsonValue] = Field(default={}, description="The suite's own settings.")
    budget: Budget = Budget()
    limit: int | None = Field(default=None, ge=1)
    repeats: int = Field(default=1, ge=1)
    image_limits: ImageLimits | None = Field(default=None, description="The model's, when the run began.")


class BundleOrigin(Record):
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
    outside: BundleOrigin | None = None
    created: str
    versions: dict[str, str]


def _differences(stored: Settings, asked: Settings) -> list[str]:
    """Describe each setting that differs, as in `temperature was 0.0, now 0.7`."""
    if stored.benchmark_hash != asked.benchmark_hash:
        return [f"the benchmark was {stored.benchmark_hash[:12]}, now {asked.benchmark_hash[:12]}"]
    if stored.agent != asked.agent:
        return [f'the agent or model was "{stored.agent}", now "{asked.agent}"']
    return [
        "its content has changed"
        if name == "agent_code"
        else f"{name.partition('.')[2] or name} was {_shown(was)}, now {_shown(now)}"
        for name, (was, now) in _changes(stored, asked).items()
    ]


def _changes(stored: Settings, asked: Settings) -> dict[str, tuple[JsonValue, JsonValue]]:
    was, now = (dict(_flattened(settings.model_dump(mode="json"))) for settings in (stored, asked))
    return {name: (was.get(name), now.get(name)) for name in was | now if was.get(name) != now.get(name)}


def _flattened(values: Mapping[str, JsonValue], prefix: str = "") -> Iterator[tuple[str, JsonValue]]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _shown(value: JsonValue) -> str:
    return "not set" if value is None else json.dumps(value, ensure_ascii=False)


def package_versions() -> dict[str, str]:
    found = {"python": python_version()}
    for package in _RECORDED_PACKAGES:
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    return found


class UsageEntry(Record):
    """A line of `usage.jsonl`: the usage of one reply, which is kept even if its episode never ends."""

    role: Role
    usage: Usage


class RunFolder:
    def __init__(self, root: Path, secrets: Secrets | None = None) -> None:
        self.root = root
        self.artefacts = Artefacts(root / ARTEFACTS)
        self.secrets = secrets or Secrets()

    def record(self) -> RunRecord:
        if not (self.root / RECORD).is_file():
            cause = f"is not a run: it has no {RECORD}" if self.root.exists() else "does not exist"
            raise InputError(cause, file=self.root, fix="Make one with `overread run` or `overread score`.")
        return load(RunRecord, self.root / RECORD)

    def plan(self, benchmark_path: Path | None = None, *, or_public_half: bool = False) -> Plan:
        """Rebuild the run's plan. The benchmark must have the hash that the run recorded."""
        record = self.record()
        known = [self.root.resolve() / path for path in record.benchmark_paths]
        fix = "Give its folder with --benchmark."
        candidates = [benchmark_path] if benchmark_path else [path for path in known if path.is_dir()]
        for path in candidates:
            benchmark = Benchmark(path, or_public_half=or_public_half)
            if benchmark.manifest.digest == record.settings.benchmark_hash:
                settings = record.settings
                plan = Plan(benchmark, settings.options, limit=settings.limit, repeats=settings.repeats)
                plan.image_limits = settings.image_limits
                return plan
        if candidates:
            raise InputError(f"was made on another benchmark than {candidates[-1]}", file=self.root, fix=fix)
        raise InputError(f"its benchmark is no longer at {known[-1]}", file=self.root, fix=fix)

    def locked(self) -> AbstractContextManager[None]:
        return exclusively(self.root / ".lock", guarding=self.root)

    @contextmanager
    def claimed(self, asked: RunRecord, *, server_moved: bool = False, plan: Plan | None = None) -> Iterator[RunRecord]:
        """Start the run, or resume it if its settings are the same. No other process can write meanwhile.

        With `plan`, a setting may also be corrected after a fault, if no finished episode depends on it.
        """
        if not (self.root / RECORD).is_file():
            require_vacant(self.root, holding="a run")
        self.root.mkdir(parents=True, exist_ok=True)
        with self.locked():
            fresh = not (self.root / RECORD).is_file()
            record = asked if fresh else self._resumed(asked, server_moved, plan)
            self.write(RECORD, record)
            try:
                yield record
            except InputError:
                # A mistyped model must not leave a run behind that then refuses the corrected command.
                if fresh and not self._holds_work():
                    self._clear()
                raise

    def _resumed(self, asked: RunRecord, server_moved: bool, plan: Plan | None) -> RunRecord:
        stored = self.record()
        if stored.settings.image_limits != asked.settings.image_limits and self._holds_finished_episode():
            # The known limits change between releases, and one score must not mix two sizes of frame.
            settings = asked.settings.model_copy(update={"image_limits": stored.settings.image_limits})
            asked = asked.model_copy(update={"settings": settings})
        changed = _differences(stored.settings, asked.settings)
        only_address = len(changed) == 1 and changed[0].startswith("base_url ")
        if changed and plan and self._may_correct(stored.settings, asked.settings, plan, server_moved):
            log.warning("Resuming with other settings, on which no finished episode depends: %s.", "; ".join(changed))
        elif changed and not (only_address and server_moved):
            if self._holds_work():
                fix = "Repeat the first command to resume it, or choose another --out."
                fix += " If the same model is served there, add --server-moved." if only_address else ""
                raise InputError(f"holds a run with other settings: {'; '.join(changed)}", file=self.root, fix=fix)
            self._clear()
            return asked
        kept = {"created": stored.created, "versions": stored.versions, "judge": asked.judge or stored.judge}
        return asked.model_copy(update=kept)

    def _may_correct(self, stored: Settings, asked: Settings, plan: Plan, server_moved: bool) -> bool:
        changes = _changes(stored, asked)
        if server_moved:
            changes.pop("model.base_url", None)
        if changes.keys() & {"benchmark_hash", "agent"} or not self._holds_work():
            return False
        if self._holds_finished_episode():
            plan.image_limits = stored.image_limits
            return bool(changes) and is_correction(changes, plan, self.episode)
        # Only the bill is kept, since the episodes of other settings may have other ids.
        shutil.rmtree(self.root / EPISODES, ignore_errors=True)
        return True

    def _holds_work(self) -> bool:
        return bool(self.usage("agent").tokens) or self._holds_finished_episode()

    def _holds_finished_episode(self) -> bool:
        return any(load(Episode, path).ending != "errored" for path in (self.root / EPISODES).glob("[!.]*.json"))

    def _clear(self) -> None:
        for name in (EPISODES, FRAMES, VERDICTS, ARTEFACTS, TOOL_CACHE):
            shutil.rmtree(self.root / name, ignore_errors=True)
        for name in (RESULTS, SCORES, CASES, REPORT, USAGE_LOG, RECORD):
            (self.root / name).unlink(missing_ok=True)

    def write(self, name: str, content: Record | str | Iterator[str]) -> None:
        """Write a record, a text or a stream of lines, with any secret in it masked."""
        if isinstance(content, Record):
            content = content.model_dump_json(indent=2) + "\n"
        self._store(name, map(self.secrets.mask, [content] if isinstance(content, str) else content))

    def _store(self, name: str, pieces: Iterable[str]) -> None:
        write_atomically(self.root / name, pieces)

    def episode(self, planned: PlannedEpisode) -> Episode:
        """Read the stored episode. One that has not been played counts as errored."""
        path = self.root.joinpath(EPISODES, f"{planned.id}.json")
        try:
            return load(Episode, path)
        except InputError as error:
            if isinstance(error.__cause__, FileNotFoundError | NotADirectoryError):
                return planned.episode(ending="errored", fault=Fault(reason=NOT_RUN))
            error.fix = error.fix or "Delete this file and repeat the `run` command to play the case again."
            raise

    def keep_episode(self, planned: PlannedEpisode, episode: Episode) -> None:
        self.write(f"{EPISODES}/{planned.id}.json", episode)

    def keep_episodes(self, played: Iterable[tuple[PlannedEpisode, Episode]]) -> None:
        """Write episodes on several threads, since each write waits for the disk."""
        remaining = iter(played)
        with ThreadPoolExecutor(_WRITERS) as pool:
            while group := list(islice(remaining, 32 * _WRITERS)):
                list(pool.map(lambda pair: self.keep_episode(*pair), group))

    def frame_path(self, sha256: str) -> Path:
        return self.root / FRAMES / sha256[:2] / f"{sha256}.png"

    def keep_frame(self, frame: Frame) -> None:
        path = self.frame_path(frame.record.sha256)
        if not path.exists():
            write_atomically(path, frame.png)

    def keep_usage(self, usage: Usage, role: Role = "agent") -> None:
        # One write to a file opened for appending is not interleaved; the leading newline ends a torn line.
        line = "\n" + UsageEntry(role=role, usage=usage).model_dump_json()
        descriptor = os.open(self.root / USAGE_LOG, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        try:
            os.write(descriptor, line.encode())
        finally:
            os.close(descriptor)

    def usage(self, role: Role) -> Usage:
        """The total usage in this role, over all attempts."""
        return self.usage_since(0, role)[0]

    def usage_since(self, offset: int, role: Role) -> tuple[Usage, int]:
        """The usage logged after byte `offset`, and the offset at which the last whole entry ends."""
        total = Usage()
        with suppress(FileNotFoundError), (self.root / USAGE_LOG).open("rb") as file:
            file.seek(offset)
            for line in file:
                with suppress(ValidationError):
                    entry = UsageEntry.model_validate_json(line)
                    if entry.role == role:
                        total += entry.usage
                    offset = file.tell()
        return total, offset
