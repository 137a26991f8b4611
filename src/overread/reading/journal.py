"""The file to which everything that happens in an open case is appended, so that a restart can restore the case."""

from contextlib import suppress
from pathlib import Path

from pydantic import Field, JsonValue, ValidationError

from overread.core.disk import make_folder
from overread.core.reading import FormEntries
from overread.core.records import Record
from overread.runner.folder import JOURNALS, RunFolder


class JournalLine(Record):
    """A call of `tool`, a new state of the entries, or only more reading time."""

    tool: str | None = None
    arguments: dict[str, JsonValue] = {}
    entries: FormEntries | None = None
    revision: int = 0
    tab: str = Field(default="", description="The one that made this revision.")
    seconds: float = Field(default=0.0, ge=0)


class CaseJournal:
    """Each line is handed to the system before its request is answered, so it outlives a killed process."""

    def __init__(self, folder: RunFolder, name: str) -> None:
        self._folder = folder
        self._name = f"{name}.jsonl"

    @property
    def path(self) -> Path:
        return self._folder.root / JOURNALS / self._name

    def append(self, line: JournalLine) -> None:
        # The leading newline ends a line that a crash tore.
        text = "\n" + self._folder.secrets.mask(line.model_dump_json(exclude_defaults=True))
        make_folder(self.path.parent, self._folder.root)
        with self.path.open("ab") as file:
            file.write(text.encode())

    def lines(self) -> list[JournalLine]:
        """The whole lines. The request of a torn one was never answered, so nothing depends on it."""
        found = []
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            for text in file:
                with suppress(ValidationError):
                    found.append(JournalLine.model_validate_json(text))
        return found

    def delete(self) -> None:
        self.path.unlink(missing_ok=True)
