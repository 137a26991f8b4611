"""Whether a command-line agent's model asked for a command or a file, by the replies that passed the proxy."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from overread.core.episode import CallStep, ReplyStep
from overread.suites.research.trace import WORKSPACE

_REPLIES_READ = 8  # An agent may hold several conversations at once.


class ModelText:
    """The latest replies among `steps`, which grow as the episode goes on."""

    def __init__(self, steps: Sequence[ReplyStep | CallStep]) -> None:
        self._steps = steps

    def asks_for(self, code: str) -> bool:
        """Whether the model wrote this command, or a part of more than one word that the program has wrapped."""
        command = _words(code)
        for reply in self._latest(_REPLIES_READ) if command.strip() else ():
            parts = _parts(reply)
            if any(command in _words(written) for written in (reply.text, *parts)):
                return True
            if any(len(part.split()) > 1 and _words(part) in command for part in parts):
                return True
        return False

    def named_files(self) -> set[str]:
        """The paths that end a line of the last reply's calls, as with a file tool or a patch, but not in code."""
        lines = (line for reply in self._latest(1) for part in _parts(reply) for line in part.splitlines())
        names = (line.split()[-1].removeprefix("./") for line in lines if line.strip())
        return {name if name.startswith("/") else WORKSPACE + name for name in names}

    def _latest(self, count: int) -> Iterator[ReplyStep]:
        return islice((step for step in reversed(self._steps) if isinstance(step, ReplyStep)), count)


def _words(text: str) -> str:
    """The text without its punctuation, which an agent's quoting changes."""
    return " " + " ".join(re.findall(r"\w+", re.sub(r"\\+[nt]", " ", text))) + " "


def _parts(reply: ReplyStep) -> list[str]:
    """The reply's fenced blocks, and the texts among its calls' arguments."""
    parts: list[str] = re.findall(r"```[^\n]*\n(.*?)```", reply.text, re.S)
    for arguments in (entry.text for entry in reply.transcript if entry.kind == "call"):
        try:
            parts += _strings(json.loads(arguments))
        except (ValueError, RecursionError):
            parts.append(arguments)
    return parts


def _strings(value: object) -> list[str]:
    if isinstance(value, dict):
        return [text for entry in value.values() for text in _strings(entry)]
    if isinstance(value, list):
        return [" ".join(text for entry in value for text in _strings(entry))]
    return [value] if isinstance(value, str) else []
