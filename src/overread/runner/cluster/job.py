"""What the client sends to a worker. The worker reads settings from the run's folder, and keys from its environment."""

import os
import pickle
import sys
from dataclasses import dataclass
from importlib import invalidate_caches
from importlib.util import find_spec
from pathlib import Path

from overread.agents.endpoints import Secrets, masked_command, without_secrets
from overread.agents.function import agent_code, agent_name, load_agent
from overread.core import consent
from overread.core.environment import Agent
from overread.core.model import ModelSettings, Pace
from overread.errors import InputError, missing_extra
from overread.runner.episodes import named_agent
from overread.runner.folder import RunFolder
from overread.runner.plan import Plan
from overread.runner.record import Settings, package_versions
from overread.runner.results import CONTROL_AGENTS

_KEY_ADVICE = "No key is sent to workers: set it in their environment, and read it from there."
_used_folders: set[Path] = set()
_OWN_PATH = tuple(sys.path)


@dataclass(frozen=True)
class WorkerAgent:
    """The agent that workers play. Only a function is sent, pickled: a model or a named agent is in the settings."""

    pickled: bytes | None = None

    def load(self, plan: Plan, settings: Settings) -> Agent:
        if self.pickled:
            try:
                function: Agent = pickle.loads(self.pickled)
            except Exception as error:
                cause = f'the agent "{settings.agent}" cannot be loaded ({type(error).__name__}: {error})'
                raise InputError(cause, fix="Install its modules there, or put them in the working folder.") from error
            return function
        if settings.agent not in CONTROL_AGENTS and agent_code(load_agent(settings.agent)) != settings.agent_code:
            raise InputError(f'the code of "{settings.agent}" is not the code that the run began with')
        return named_agent(settings.agent, plan)


def require_dask() -> None:
    if not find_spec("distributed"):
        raise missing_extra("--workers and --cluster", "cluster")


def agent_for_workers(
    agent: str | Agent | None, model: ModelSettings | None, secrets: Secrets, command: str | None = None
) -> WorkerAgent:
    """Prepare the agent for sending. One that cannot be pickled, or that holds a key, is refused."""
    require_dask()
    if without_secrets(model) != model:
        raise InputError("--base-url holds a login or a query, or --model-arg holds a key", fix=_KEY_ADVICE)
    if command and masked_command(command, secrets) != command:
        raise InputError("--agent-command holds the value of a key", fix=f"{_KEY_ADVICE} --secret passes it on.")
    if not callable(agent):
        return WorkerAgent()
    import cloudpickle

    try:
        pickled: bytes = cloudpickle.dumps(agent)
    except Exception as error:
        cause = f'the agent "{agent_name(agent)}" cannot be sent to workers ({type(error).__name__}: {error})'
        raise InputError(cause, fix="Put it in a module, and give it as package.module:function.") from error
    if secrets.mask(text := pickled.decode("latin-1")) != text:
        raise InputError(f'the agent "{agent_name(agent)}" holds the value of a key', fix=_KEY_ADVICE)
    return WorkerAgent(pickled)


@dataclass(frozen=True)
class Job:
    """A run for a worker to join. Without an `agent`, the worker only scores."""

    run: Path
    benchmark: Path
    directory: Path
    pace: Pace
    versions: dict[str, str]
    agent: WorkerAgent | None
    consents: frozenset[str] = frozenset()

    @classmethod
    def of(cls, plan: Plan, folder: RunFolder, pace: Pace, agent: WorkerAgent | None) -> "Job":
        return cls(
            folder.root.resolve(),
            plan.benchmark.root,
            Path.cwd(),
            pace,
            package_versions(),
            agent,
            frozenset(consent.relied_on),
        )

    def require_versions(self) -> None:
        """Refuse a worker whose packages differ from the client's, since the run records the client's versions."""
        for package, here in package_versions().items():
            wanted, parts = self.versions.get(package, here), 2 if package == "python" else None
            if here.partition("+")[0].split(".")[:parts] != wanted.partition("+")[0].split(".")[:parts]:
                raise InputError(f"it has {package} {here}, not {wanted}", fix="Give it this command's environment.")

    def enter_directory(self) -> None:
        """Resolve relative paths and modules as the client does, and forget the modules of earlier runs' folders."""
        if not self.directory.is_dir():
            raise InputError(f"it cannot see the working folder {self.directory}", fix="Run from shared storage.")
        os.chdir(self.directory)
        for name, module in list(sys.modules.items()):
            top, file = name.partition(".")[0], getattr(module, "__dict__", {}).get("__file__")
            homes = (folder / home for folder in _used_folders for home in (top, f"{top}.py"))
            if top not in ("overread", "__main__") and file and any(map(Path(file).is_relative_to, homes)):
                del sys.modules[name]
        sys.path[:] = [entry for entry in sys.path if entry in _OWN_PATH or Path(entry) not in _used_folders]
        sys.path.append(str(self.directory))
        _used_folders.add(self.directory)
        invalidate_caches()
