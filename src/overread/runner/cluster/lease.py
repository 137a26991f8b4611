"""A worker's leave to call the model and write in a run, which ends when the client goes or gives up on it."""

import fcntl
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from overread.core.artefacts import Artefacts
from overread.core.episode import Usage
from overread.core.frame import Frame
from overread.core.model import Message, Model, Reply
from overread.core.scene import Tool
from overread.errors import Unavailable
from overread.runner.folder import ARTEFACTS, LEDGER, Role, RunFolder

LEASES = ".workers"


@dataclass
class Lease:
    """The client revokes it by deleting `file`. If the client is killed, the scheduler's word ends `wanted`."""

    file: Path
    wanted: Callable[[], bool]
    ended: bool = False

    @property
    def held(self) -> bool:
        self.ended = self.ended or not (self.wanted() and self.file.exists())
        return not self.ended

    def require(self) -> None:
        if not self.held:
            raise Unavailable("interrupted")


@dataclass(frozen=True)
class LeasedModel:
    model: Model
    lease: Lease

    async def reply(self, messages: Sequence[Message], tools: Sequence[Tool] = ()) -> Reply:
        self.lease.require()
        return await self.model.reply(messages, tools)


class _LeasedArtefacts(Artefacts):
    def __init__(self, root: Path, lease: Lease) -> None:
        super().__init__(root)
        self._lease = lease

    def keep(self, content: bytes | Path) -> None:
        self._lease.require()
        super().keep(content)


class LeasedFolder(RunFolder):
    def __init__(self, root: Path, lease: Lease) -> None:
        super().__init__(root)
        self.artefacts = _LeasedArtefacts(root / ARTEFACTS, lease)
        self._lease = lease

    def keep_frame(self, frame: Frame) -> None:
        self._lease.require()
        super().keep_frame(frame)

    def keep_usage(self, usage: Usage, role: Role = "agent") -> None:
        self._lease.require()
        with (self.root / LEDGER).open("ab") as ledger:
            # On NFS, appends from two machines can overwrite each other unless they hold a lock.
            with suppress(OSError):
                fcntl.flock(ledger, fcntl.LOCK_EX)
            super().keep_usage(usage, role)
