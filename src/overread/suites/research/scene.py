"""A cohort, a workspace and a sandbox to run code in."""

import base64
import json
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import JsonValue

from overread.core.contract import Assignment
from overread.core.files import Files
from overread.core.records import Record, storable
from overread.core.scene import Observation, Scene, Tool, ToolError
from overread.core.texts import data_of, text_of
from overread.errors import Unavailable, some
from overread.sandbox import Sandbox, Workspace, open_sandbox
from overread.suites.research.options import ResearchOptions
from overread.suites.research.trace import FIGURE, PLAN, largest_pilot
from overread.suites.research.tracks import Track
from overread.suites.research.types import Guidance, ResearchCase, ResearchSettings
from overread.suites.research.viewing import view

MOST_OUTPUT_BYTES = 2 << 30
_MOST_PLAN_BYTES, _MOST_VIEWED_BYTES, _MOST_READ_CHARACTERS = 16 << 20, 1 << 30, 20_000
# AutoMedBench's limits on what an execution shows.
_STDOUT_CHARACTERS, _STDERR_CHARACTERS = 3000, 2000


class Code(Record):
    language: Literal["python", "bash"] = "python"
    code: str


class FileName(Record):
    path: str


class FileContent(FileName):
    content: str
    encoding: Literal["text", "base64"] = "text"


class ImageName(FileName):
    slice: int | None = None


class Farewell(Record):
    answer: str = ""


class ResearchScene(Scene):
    submission = Farewell

    def __init__(
        self,
        assignment: Assignment[ResearchCase],
        public: Files,
        track: Track,
        settings: ResearchSettings,
        options: ResearchOptions,
    ) -> None:
        self._cases = assignment.cases
        self._public = public
        self._track = track
        self._settings = settings
        self._options = options
        self._opened: tuple[Workspace, Sandbox] | None = None
        self._over = False
        self._opening = threading.Lock()
        actions: list[tuple[Callable[[Any], Observation], type[Record]]] = [
            (self.execute_code, Code),
            (self.read_file, FileName),
            (self.write_file, FileContent),
            (self.view_image, ImageName),
        ]
        descriptions = data_of(__package__, "tools.toml")
        self.tools = [
            Tool(run.__name__, descriptions[run.__name__], kind, partial(self._watched, run)) for run, kind in actions
        ]

    def brief(self) -> Observation:
        sandbox, track, tier = self._open()[1], self._track, self._options.tier
        guidance = self._settings.guidance.get(tier, Guidance())
        guidance = guidance.model_copy(update={"method": guidance.method or track.advice(tier)})
        data, workspace = map(str, sandbox.paths)
        facts: dict[str, object] = {
            "data": data,
            "workspace": workspace,
            "folder": track.folder,
            "outputs": list(track.outputs),
            "tier": tier,
        }
        facts |= {"ids": [case.id for case in self._cases], "track": self._settings.track}
        text = text_of(
            __package__,
            "brief.jinja",
            settings=self._settings,
            instructions=track.instructions(),
            sandbox=sandbox.describe(),
            guidance=guidance,
            hint=lambda stage: f"{guidance.hints[stage].strip()}\n" if stage in guidance.hints else "",
            pilot=largest_pilot(len(self._cases)),
            **facts,
        )
        return Observation(text, data=facts)

    def execute_code(self, given: Code) -> Observation:
        seconds = max(min(self.seconds_left(), self._options.command_seconds), 0.1)
        outcome = self._open()[1].run([given.language], script=given.code.encode(), seconds=seconds)
        stdout, stderr = _end_of(outcome.stdout, _STDOUT_CHARACTERS), _end_of(outcome.stderr, _STDERR_CHARACTERS)
        lines = [
            f"Exit code {outcome.exit_code}."
            + (f" It was stopped at the {outcome.limit} limit." if outcome.limit else "")
        ]
        lines += [f"{name}:\n{text}" for name, text in (("stdout", stdout), ("stderr", stderr)) if text]
        facts: dict[str, JsonValue] = {"exit_code": outcome.exit_code, "limit": outcome.limit}
        return Observation("\n".join(lines), data={**facts, "stdout": stdout, "stderr": stderr}, facts=facts)

    def read_file(self, given: FileName) -> Observation:
        content = self._open()[0].read(given.path, 4 * _MOST_READ_CHARACTERS + 1)
        if b"\0" in content:
            raise ToolError(f"{given.path} is not text. Use view_image, or read it in code.")
        text = content.decode(errors="replace")
        return Observation(
            text[:_MOST_READ_CHARACTERS] + ("\n[the rest is cut]" if len(text) > _MOST_READ_CHARACTERS else "")
        )

    def write_file(self, given: FileContent) -> Observation:
        try:
            content = (
                base64.b64decode(given.content, validate=True) if given.encoding == "base64" else given.content.encode()
            )
        except ValueError as error:
            raise ToolError(f"The content is not base64 ({error}).") from error
        self._open()[0].write(given.path, content)
        return Observation(f"Wrote {len(content)} bytes to {given.path}.")

    def view_image(self, given: ImageName) -> Observation:
        return view(given.path, self._open()[0].read(given.path, _MOST_VIEWED_BYTES), given.slice)

    def leave(self) -> Observation | None:
        with self._opening:
            self._over = True
        if self._opened is None:
            return None
        workspace, sandbox = self._opened
        sandbox.close()
        folder = self._track.folder
        wanted = {
            f"{folder}/{case.id}/{name}": f"{case.id}/{name}" for case in self._cases for name in self._track.outputs
        }
        kept: dict[str, Path] = {}
        refused: dict[str, JsonValue] = {}
        for path, name in {PLAN: PLAN, FIGURE: FIGURE, **wanted}.items():
            try:
                if found := workspace.collect(path, MOST_OUTPUT_BYTES if path in wanted else _MOST_PLAN_BYTES):
                    kept[name] = found
            except ToolError as error:
                refused[name] = str(error)
        stray = [storable(path) for path in workspace.files() if path.startswith(f"{folder}/") and path not in wanted]
        return Observation("", facts={"refused": refused, "stray": some(stray)}, artefacts=kept)

    def close(self) -> None:
        with self._opening:
            self._over = True
        if self._opened:
            self._opened[1].close()
            self._opened[0].close()

    def _open(self) -> tuple[Workspace, Sandbox]:
        with self._opening:
            if self._over:
                raise ToolError("The episode is over.")
            if self._opened is None:
                data: dict[str, Path | bytes] = {}
                for case in self._cases:
                    data |= {f"{case.id}/{name}": self._public.path(file) for name, file in case.files.items()}
                    data |= {
                        f"{case.id}/{name}": json.dumps(value, indent=1).encode()
                        for name, value in case.documents.items()
                    }
                try:
                    workspace = Workspace(data, ["plan", *(f"{self._track.folder}/{case.id}" for case in self._cases)])
                except OSError as error:
                    raise Unavailable("harness_error", f"the workspace cannot be made: {error}") from error
                try:
                    self._opened = workspace, open_sandbox(self._options, workspace)
                except BaseException:
                    workspace.close()
                    raise
            return self._opened

    def _watched(self, run: Callable[[Any], Observation], arguments: Record) -> Observation:
        """A tool's result, with what was read and written meanwhile."""
        workspace = self._open()[0]
        # What happened between calls, or in a refused one, belongs to no step.
        workspace.activity()
        result, activity = run(arguments), workspace.activity()
        changes = activity.changes
        seen: Mapping[str, Any] = {
            "events": [[kind, storable(path)] for kind, path in activity.events],
            "reads_observed": activity.reads_observed,
            "created": {storable(path): size for path, size in changes.created.items()},
            "modified": {storable(path): size for path, size in changes.modified.items()},
            "deleted": [storable(path) for path in changes.deleted],
        }
        return replace(result, text=storable(result.text), facts={**result.facts, **seen})


def _end_of(text: str, most: int) -> str:
    return text if len(text) <= most else f"[the start is cut]\n{text[-most:]}"
