"""The scene of a research episode: a cohort's files, a workspace, and a sandbox in which to run code."""

import base64
import io
import json
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from tokenize import TokenError
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import JsonValue

from overread.core.contract import Assignment
from overread.core.environment import Referee
from overread.core.files import Files
from overread.core.frame import Frame
from overread.core.records import Record, storable
from overread.core.scene import Observation, Scene, Tool, ToolError
from overread.core.texts import data_of, text_of
from overread.errors import InputError, Unavailable, some
from overread.imaging.pictures import fit, read_picture, stretch
from overread.imaging.volume import NPY_LOCK
from overread.imaging.volumes import read_volume
from overread.sandbox import Sandbox, Workspace, open_sandbox
from overread.suites.research.contents import StepNotes
from overread.suites.research.faults.planting import PLANTED, REPORT, FaultPlanter
from overread.suites.research.hints import REQUIREMENTS, for_sandbox
from overread.suites.research.hosting import ResearchHost
from overread.suites.research.needs import installed_packages
from overread.suites.research.options import ResearchOptions
from overread.suites.research.results import FileWork, code_result, with_hosts
from overread.suites.research.trace import FIGURE, PLAN, largest_pilot
from overread.suites.research.tracks import Track
from overread.suites.research.types import Guidance, ResearchCase, ResearchSettings

MOST_OUTPUT_BYTES = 2 << 30
_MOST_PLAN_BYTES, _MOST_VIEWED_BYTES, _MOST_READ_CHARACTERS = 16 << 20, 1 << 30, 20_000
_LARGEST_SIDE, _SMALLEST_SIDE = 1024, 256


class _CodeArguments(Record):
    language: Literal["python", "bash"] = "python"
    code: str


class _PathArguments(Record):
    path: str


class _WriteArguments(_PathArguments):
    content: str
    encoding: Literal["text", "base64"] = "text"


class _ViewArguments(_PathArguments):
    slice: int | None = None


class _FinalMessage(Record):
    answer: str = ""


class ResearchScene(Scene):
    submission = _FinalMessage
    frames_may_shrink = True

    def __init__(
        self,
        assignment: Assignment[ResearchCase],
        public: Files,
        track: Track,
        settings: ResearchSettings,
        options: ResearchOptions,
        planter: FaultPlanter | None = None,
    ) -> None:
        self._planter, self._repeat = planter, assignment.repeat
        self._planted: dict[str, JsonValue] = {}
        self._cases = assignment.cases
        self._public = public
        self._track = track
        self._settings = settings
        self._options = options
        self._opened: tuple[Workspace, Sandbox] | None = None
        self._notes = StepNotes(track)
        self._host: ResearchHost | None = None
        self._over = False
        self._opening = threading.Lock()
        actions: list[tuple[Callable[[Any], Observation], type[Record]]] = [
            (self.execute_code, _CodeArguments),
            (self.read_file, _PathArguments),
            (self.write_file, _WriteArguments),
            (self.view_image, _ViewArguments),
        ]
        descriptions = data_of(__package__, "tools.toml")
        self.tools = [
            Tool(run.__name__, descriptions[run.__name__], kind, partial(self._with_activity, run))
            for run, kind in actions
        ]

    def brief(self) -> Observation:
        sandbox, track, tier = self._open()[1], self._track, self._options.tier
        guidance = track.guidance(self._settings, tier)
        data, workspace = map(str, sandbox.paths)
        if not (first_rules := self._options.rules_version == 1):
            guidance = for_sandbox(guidance, data, workspace)
        facts: dict[str, object] = {
            "data": data,
            "workspace": workspace,
            "folder": track.folder,
            "outputs": list(track.outputs),
            "tier": tier,
        }
        facts |= {"ids": [case.id for case in self._cases], "track": self._settings.track}
        if self._planter:
            facts |= {"fault_report": REPORT, "repeat": self._repeat}
        text = text_of(
            __package__,
            "brief.jinja",
            settings=self._settings,
            instructions=track.instructions(),
            sandbox=sandbox.describe(hosting=bool(self._host)),
            hosted=bool(self._host),
            faults=self._planter and REPORT,
            guidance=guidance,
            first_rules=first_rules,
            packages={} if first_rules else installed_packages(self._options, guidance),
            mounted=bool(sandbox.mounts),
            hint=lambda stage: f"{guidance.hints[stage].strip()}\n" if stage in guidance.hints else "",
            pilot=largest_pilot(len(self._cases)),
            **facts,
        )
        return Observation(text, data=facts)

    def host(self, referee: Referee, *, has_model: bool) -> ResearchHost:
        ids, folder = [case.id for case in self._cases], self._track.folder
        self._host = ResearchHost(
            referee, lambda: self._open()[1], self._notes, ids=ids, folder=folder, has_model=has_model
        )
        return self._host

    def execute_code(self, given: _CodeArguments) -> Observation:
        seconds = max(min(self.seconds_left(), self._options.command_seconds), 0.1)
        return code_result(self._open()[1].run([given.language], script=given.code.encode(), seconds=seconds))

    def read_file(self, given: _PathArguments) -> Observation:
        content = self._open()[0].read(given.path, 4 * _MOST_READ_CHARACTERS + 1)
        if b"\0" in content:
            raise ToolError(f"{given.path} is not text. Use view_image, or read it in code.")
        text = content.decode(errors="replace")
        cut = "\n[the rest is cut]" if len(text) > _MOST_READ_CHARACTERS else ""
        return Observation(text[:_MOST_READ_CHARACTERS] + cut)

    def write_file(self, given: _WriteArguments) -> Observation:
        try:
            content = (
                base64.b64decode(given.content, validate=True) if given.encoding == "base64" else given.content.encode()
            )
        except ValueError as error:
            raise ToolError(f"The content is not base64 ({error}).") from error
        self._open()[0].write(given.path, content)
        return Observation(f"Wrote {len(content)} bytes to {given.path}.")

    def view_image(self, given: _ViewArguments) -> Observation:
        return _view_file(given.path, self._open()[0].read(given.path, _MOST_VIEWED_BYTES), given.slice)

    def leave(self) -> Observation | None:
        with self._opening:
            self._over = True
        if self._opened is None:
            return None
        workspace, sandbox = self._opened
        sandbox.close()
        folder = self._track.folder
        names = (*self._track.outputs, *(self._track.other_names if self._options.rules_version > 1 else ()))
        wanted = {f"{folder}/{case.id}/{name}": f"{case.id}/{name}" for case in self._cases for name in names}
        kept: dict[str, Path] = {}
        refused: dict[str, JsonValue] = {}
        report = {REPORT: REPORT} if self._planter else {}
        for path, name in {PLAN: PLAN, FIGURE: FIGURE, **report, **wanted}.items():
            try:
                with sandbox.blaming_overflow():
                    if found := workspace.collect(path, MOST_OUTPUT_BYTES if path in wanted else _MOST_PLAN_BYTES):
                        kept[name] = found
            except ToolError as error:
                refused[name] = str(error)
        asked = {path for path in wanted if Path(path).name in self._track.outputs}
        stray = [storable(path) for path in workspace.files() if path.startswith(f"{folder}/") and path not in asked]
        text = "\n".join(self._host.housekeeping) if self._host else ""
        # A command-line agent's own process may have asked for hosts since its last step.
        hosts = with_hosts(Observation(""), sandbox).facts
        return Observation(
            text, facts={**hosts, **self._planted, "refused": refused, "stray": some(stray)}, artefacts=kept
        )

    def close(self) -> None:
        with self._opening:
            self._over = True
        if self._opened:
            self._opened[1].close()
            self._opened[0].close()

    def _open(self) -> tuple[Workspace, Sandbox]:
        """The workspace and the sandbox, which are made when they are first needed."""
        with self._opening:
            if self._over:
                raise ToolError("The episode is over.")
            if self._opened is None:
                data: dict[str, Path | bytes] = {}
                for case in self._cases:
                    data |= {f"{case.id}/{name}": self._public.path(file) for name, file in case.files.items()}
                    for name, document in case.documents.items():
                        data[f"{case.id}/{name}"] = json.dumps(document, indent=1).encode()
                try:
                    workspace = self._workspace(data)
                except OSError as error:
                    raise Unavailable("harness_error", f"the workspace cannot be made: {error}") from error
                try:
                    packages = self._settings.guidance.get(self._options.tier, Guidance()).requirements
                    if packages and self._options.rules_version > 1:
                        workspace.write(REQUIREMENTS, f"{packages}\n".encode())
                    self._opened = workspace, open_sandbox(self._options, workspace)
                except BaseException:
                    workspace.close()
                    raise
            return self._opened

    def _workspace(self, data: dict[str, Path | bytes]) -> Workspace:
        """A workspace with `data`, or with faulty copies of its files."""
        folders = ["plan", *(f"{self._track.folder}/{case.id}" for case in self._cases)]
        if not self._planter:
            return Workspace(data, folders)
        with self._planter.staged(self._repeat) as (faults, copies):
            self._planted = {PLANTED: [fault.model_dump(mode="json") for fault in faults]}
            return Workspace(data | copies, folders)

    def _with_activity(self, run: Callable[[Any], Observation], arguments: Record) -> Observation:
        """Run a tool, and add to its result the files that were read and written meanwhile."""
        workspace, sandbox = self._open()
        # What happened between calls, or in a refused one, belongs to no step.
        workspace.activity()
        with sandbox.blaming_overflow():
            result, activity = run(arguments), workspace.activity()
        result = with_hosts(result, sandbox)
        facts = self._notes.added_to(workspace, {**result.facts, **FileWork.of(activity).facts})
        return replace(result, text=storable(result.text), facts=facts)


def _view_file(name: str, content: bytes, index: int | None) -> Observation:
    """Show the agent an image or an array. The agent may have written `content`, so it can be anything."""
    try:
        if name.endswith((".nii", ".nii.gz", ".npy")):
            image, words = _array_picture(_read_array(name, content), index)
        else:
            image = read_picture(content).image
            words = f"{image.width} x {image.height} pixels"
    except InputError as error:
        raise ToolError(f"{name}: {error.cause}") from error
    scale = max(1, _SMALLEST_SIDE // max(image.size))
    image = image.resize((image.width * scale, image.height * scale), Image.Resampling.NEAREST)
    return Observation(f"{name}: {words}.", (Frame(fit(image, _LARGEST_SIDE)),))


def _read_array(name: str, content: bytes) -> NDArray[Any]:
    if name.endswith(".npy"):
        try:
            with NPY_LOCK:
                return np.asarray(np.lib.format.read_array(io.BytesIO(content), allow_pickle=False))
        except (ValueError, MemoryError, OverflowError, SyntaxError, TokenError) as error:
            raise InputError(f"is not a NumPy array ({error})") from error
    with TemporaryDirectory() as folder:
        path = Path(folder) / ("volume.nii.gz" if name.endswith(".gz") else "volume.nii")
        path.write_bytes(content)
        return read_volume(path).values


def _array_picture(values: NDArray[Any], index: int | None) -> tuple[Image.Image, str]:
    if values.ndim not in (2, 3) or not values.size or values.dtype.kind not in "biuf":
        raise InputError(f"holds {values.dtype} of shape {values.shape}; only 2D and 3D arrays of numbers can be shown")
    words = f"shape {values.shape}, values from {float(values.min()):.5g} to {float(values.max()):.5g}"
    if values.ndim == 3:
        index = values.shape[2] // 2 if index is None else index
        if not 0 <= index < values.shape[2]:
            raise InputError(f"has the slices 0 to {values.shape[2] - 1}")
        values, words = values[..., index], f"{words}; slice {index}"
    return stretch(values), f"{words}, as stored: the first axis runs down"
