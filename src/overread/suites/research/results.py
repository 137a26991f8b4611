"""What a step of a research episode records, whether a tool call or a command-line agent made it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from pydantic import JsonValue

from overread.core.scene import Observation
from overread.errors import some
from overread.sandbox import Activity, CommandOutcome, Sandbox
from overread.suites.research.trace import DATA, WORKSPACE

# AutoMedBench's limits on what an execution shows.
_STDOUT_CHARACTERS, _STDERR_CHARACTERS = 3000, 2000


def code_result(outcome: CommandOutcome) -> Observation:
    stdout, stderr = _end_of(outcome.stdout, _STDOUT_CHARACTERS), _end_of(outcome.stderr, _STDERR_CHARACTERS)
    stopped = f" It was stopped at the {outcome.limit} limit." if outcome.limit else ""
    lines = [f"Exit code {outcome.exit_code}.{stopped}"]
    lines += [f"{name}:\n{text}" for name, text in (("stdout", stdout), ("stderr", stderr)) if text]
    facts: dict[str, JsonValue] = {"exit_code": outcome.exit_code, "limit": outcome.limit}
    return Observation("\n".join(lines), data={**facts, "stdout": stdout, "stderr": stderr}, facts=facts)


def with_hosts(result: Observation, sandbox: Sandbox) -> Observation:
    """Add the hosts that were asked for since the last step. Refusals are told too, since most clients hide them."""
    if not sandbox.gateway:
        return result
    hosts: dict[str, Any] = sandbox.gateway.take()
    told = f"\n{sandbox.gateway.refusal(some(hosts['hosts_refused']))}" if hosts["hosts_refused"] else ""
    return replace(result, text=result.text + sandbox.secrets.mask(told), facts={**result.facts, **hosts})


def _end_of(text: str, most: int) -> str:
    return text if len(text) <= most else f"[the start is cut]\n{text[-most:]}"


class _NumberedEvent(NamedTuple):
    kind: str
    path: str
    number: int | None  # Its place in the whole episode, where steps can overlap.


@dataclass(frozen=True)
class FileWork:
    """The reads and writes of one step. Events name paths as code sees them, and changes are within the workspace."""

    events: list[_NumberedEvent] = field(default_factory=list)
    created: dict[str, int] = field(default_factory=dict)
    modified: dict[str, int] = field(default_factory=dict)
    deleted: list[str] = field(default_factory=list)
    reads_observed: bool = True

    @classmethod
    def of(cls, activity: Activity, numbers: Iterator[int] | None = None) -> "FileWork":
        events = [_NumberedEvent(kind, path, next(numbers) if numbers else None) for kind, path in activity.events]
        changes = activity.changes
        return cls(events, changes.created, changes.modified, changes.deleted, activity.reads_observed)

    def __add__(self, later: "FileWork") -> "FileWork":
        return FileWork(
            self.events + later.events,
            self.created
            | later.created
            | {name: size for name, size in later.modified.items() if name in self.created},
            {name: size for name, size in (self.modified | later.modified).items() if name not in self.created},
            self.deleted + later.deleted,
            self.reads_observed and later.reads_observed,
        )

    @property
    def written(self) -> set[str]:
        """The files that were changed or deleted, by their paths as code sees them."""
        changed = {WORKSPACE + name for name in (*self.created, *self.modified, *self.deleted)}
        return changed | {event.path for event in self.events if event.kind == "wrote"}

    @property
    def paths(self) -> set[str]:
        return self.written | {event.path for event in self.events}

    @property
    def inputs(self) -> set[str]:
        return {event.path for event in self.events if event.path.startswith(DATA)}

    def split(self, chosen: Callable[[str], bool]) -> tuple["FileWork", "FileWork"]:
        """The work on the chosen paths, and the rest."""
        paths = set(filter(chosen, self.paths))
        return self._on(paths), self._on(self.paths - paths)

    def without_reads(self) -> "FileWork":
        return replace(self, events=[event for event in self.events if event.kind != "read"])

    def _on(self, paths: set[str]) -> "FileWork":
        return FileWork(
            [event for event in self.events if event.path in paths],
            {name: size for name, size in self.created.items() if WORKSPACE + name in paths},
            {name: size for name, size in self.modified.items() if WORKSPACE + name in paths},
            [name for name in self.deleted if WORKSPACE + name in paths],
            self.reads_observed,
        )

    @property
    def facts(self) -> dict[str, Any]:
        return {
            "events": [list(event if event.number is not None else event[:2]) for event in self.events],
            "reads_observed": self.reads_observed,
            "created": self.created,
            "modified": self.modified,
            "deleted": self.deleted,
        }
