"""Taking the sender's folders out of a trace."""

import re
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from overread.core.episode import CallStep, Episode, ReplyStep, Shown

LOCAL = "<local>"
_TRACEBACK_FOLDER = re.compile(r'(?<=File ")(?:/|[A-Za-z]:\\)[^"\n]*(?=[/\\][^"/\\\n]*", line )')


class LocalPaths:
    """Answers, and the facts that scorers read, are never altered."""

    def __init__(self, folders: Iterable[Path]) -> None:
        ours = [Path.cwd(), Path(sys.prefix), Path(sys.base_prefix), Path(__file__).parents[2]]
        forms = (form for folder in (*folders, *ours) for form in (folder.absolute(), folder.resolve()))
        # A folder at the top, such as /data, says nothing of a machine, and is also a path inside the sandbox.
        named = {str(form) for form in forms if len(form.parts) > 2} | ({str(Path.home())} - {"/"})
        patterns = [re.escape(name) for name in sorted(named, key=len, reverse=True)]
        patterns.insert(0, re.escape(str(Path(tempfile.gettempdir(), "overread-"))) + r"[\w.-]+")
        self._pattern = re.compile(rf"(?<![\w.-])(?:{'|'.join(patterns)})(?![\w-])")

    def text(self, text: str) -> str:
        return self._pattern.sub(LOCAL, _TRACEBACK_FOLDER.sub(LOCAL, text))

    def episode(self, episode: Episode) -> Episode:
        update = {
            "brief": episode.brief and self._shown(episode.brief),
            "steps": tuple(map(self._step, episode.steps)),
            "detail": self.text(episode.detail),
            # A server's complaint can name its address.
            "fault": episode.fault and episode.fault.model_copy(update={"detail": ""}),
        }
        return episode.model_copy(update=update)

    def _step(self, step: ReplyStep | CallStep) -> ReplyStep | CallStep:
        if isinstance(step, ReplyStep):
            return step.model_copy(update={"text": self.text(step.text), "reasoning": self.text(step.reasoning)})
        given = {name: self.text(value) if isinstance(value, str) else value for name, value in step.arguments.items()}
        return step.model_copy(update={"arguments": given, "result": self._shown(step.result)})

    def _shown(self, shown: Shown) -> Shown:
        return shown.model_copy(update={"text": self.text(shown.text)})
