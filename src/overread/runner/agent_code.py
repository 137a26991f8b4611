"""Keeping a run to one version of the user's modules, so that two Python agents are never mixed in one score."""

from collections.abc import Mapping

from filelock import FileLock
from pydantic import Field

from overread.agents import Driver
from overread.agents.function import function_driver
from overread.agents.own_modules import hashes_of, imported_by, noting_imports, reachable_from
from overread.core.environment import Agent, Referee
from overread.core.records import Stored, load
from overread.errors import InputError, some
from overread.runner.folder import AGENT_MODULES, RunFolder


class AgentModules(Stored):
    """`agent-modules.json`: the hash of each of the user's modules that the run's Python agent uses, by name."""

    found: dict[str, str] = Field(default={}, description="Found before the agent played.")
    loaded: dict[str, str] = Field(default={}, description="Seen only when it imported them.")


def pin_modules(agent: Agent, folder: RunFolder) -> None:
    """Record the agent's modules. A run that holds work is refused if one of them has changed or gone."""
    stored = _stored(folder)
    if stored != AgentModules() and not folder.holds_finished_episode():
        stored = AgentModules()
    now = hashes_of({*stored.found, *stored.loaded})
    _require_unchanged(folder, stored, dict.fromkeys(stored.found, "gone") | now)
    found = hashes_of(reachable_from(agent) - stored.loaded.keys()) | stored.found
    loaded = hashes_of(imported_by(agent.__module__) - found.keys()) | stored.loaded
    if (pinned := AgentModules(found=found, loaded=loaded)) != _stored(folder):
        folder.write(AGENT_MODULES, pinned)


def pinned_driver(agent: Agent, folder: RunFolder) -> Driver:
    """A driver that checks and records the modules that an episode imported, before the episode is kept."""
    driver, home, stored = function_driver(agent), agent.__module__, _stored(folder)
    # A worker may join long after the run began. Its `__main__` is not the client's.
    _require_unchanged(folder, stored, hashes_of({*stored.found, *stored.loaded} - {"__main__"}))
    checked = imported_by(home) & {*stored.found, *stored.loaded}

    async def drive(referee: Referee, assignment: str) -> None:
        with noting_imports(home):
            await driver(referee, assignment)
        new = imported_by(home) - checked
        if hashes := hashes_of(new):
            folder.record()  # The lock would make the folder again, if it was renamed under a worker.
            with FileLock(folder.root / f".{AGENT_MODULES}.lock"):
                known = _stored(folder)
                _require_unchanged(folder, known, hashes)
                loaded = known.loaded | {name: digest for name, digest in hashes.items() if name not in known.found}
                folder.write(AGENT_MODULES, known.model_copy(update={"loaded": loaded}))
        checked.update(new)

    return drive


def _stored(folder: RunFolder) -> AgentModules:
    path = folder.root / AGENT_MODULES
    return load(AgentModules, path) if path.exists() else AgentModules()


def _require_unchanged(folder: RunFolder, stored: AgentModules, now: Mapping[str, str]) -> None:
    pinned = stored.found | stored.loaded
    if changed := sorted(name for name, digest in now.items() if pinned.get(name, digest) != digest):
        cause = (
            f"holds a run of another agent: its content has changed, in the modules that it imports ({some(changed)})"
        )
        raise InputError(cause, file=folder.root, fix="Undo the edit to resume it, or choose another --out.")
