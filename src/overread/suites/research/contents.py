"""What a step's files held when it ended: which of them are predictions, and the text of the scripts that it ran.

The workspace is not kept, so this is recorded with the step. It rests on public data alone. The agent wrote the files,
so they may hold anything.
"""

import io
import json
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from overread.core.records import storable
from overread.core.scene import ToolError
from overread.core.texts import data_of
from overread.imaging.volume import NPY_LOCK
from overread.sandbox import Workspace
from overread.suites.research.trace import DATA, WORKSPACE
from overread.suites.research.tracks import Track

_MOST_BYTES, _MOST_TEXT_BYTES, _MOST_SCRIPT_BYTES = 32 << 20, 1 << 20, 60_000
# A pilot has at most 20 cases, and is among the first or the last files that a step writes.
_FILES_AT_EACH_END, _MOST_SCRIPTS, _INPUTS_COMPARED = 24, 12, 3
_FEW_LABELS, _IN_REGIONS = 16, 0.8
_SCRIPTS = (".py", ".sh")
_NIFTI_HEADER = 348


class StepNotes:
    """Adds `predictions` and `scripts` to the facts of one episode's steps."""

    def __init__(self, track: Track) -> None:
        self._track = track
        self._rules = data_of(__package__, "rubrics.toml")["contents"]
        self._types = tuple(name[name.index(".") :].removesuffix(".gz") for name in track.outputs)
        self._scripts: dict[str, str] = {}
        self._found: set[str] = set()
        self._inputs: list[str] = []  # The arrays among the inputs that were read, the latest last.

    def added_to(self, workspace: Workspace, facts: Mapping[str, Any]) -> dict[str, Any]:
        """`facts` with the notes, and without the events in /tmp and the home folder that bear on no stage."""
        sources: dict[str, list[str]] = {}
        for kind, path, *_ in facts["events"]:
            if path.startswith(DATA) and path.endswith((".npy", ".nii", ".nii.gz")):
                self._inputs = [*(each for each in self._inputs if each != path), path][-_INPUTS_COMPARED:]
            elif kind == "wrote" and not path.startswith(f"{WORKSPACE}{self._track.folder}/"):
                sources[path] = self._inputs
        typed = [path for path in sources if path.removesuffix(".gz").endswith(self._types)]
        others = [path for path in sources if not path.removesuffix(".gz").endswith(self._types + _SCRIPTS)]
        predictions = {}
        for path in dict.fromkeys([*_ends(typed), *_ends(others)]):
            with suppress(ToolError):  # It is gone, or is no regular file.
                predictions[path] = self._is_prediction(workspace, path, sources[path])

        def matters(path: str) -> bool:
            named = path.removesuffix(".gz").endswith(self._types + _SCRIPTS)
            return path.startswith((DATA, WORKSPACE)) or named or predictions.get(path, False) or path in self._found

        self._found |= {path for path, holds in predictions.items() if holds}
        events = [event for event in facts["events"] if matters(event[1])]
        notes = {
            "predictions": {path: holds for path, holds in predictions.items() if holds or path in typed},
            "scripts": self._changed_scripts(workspace, (path for kind, path, *_ in events if kind == "read")),
        }
        return {**facts, "events": events, **{name: found for name, found in notes.items() if found}}

    def _changed_scripts(self, workspace: Workspace, read: Iterable[str]) -> dict[str, str]:
        """The scripts among the files that were read, but for those whose text an earlier step already holds."""
        changed = {}
        scripts = (path for path in dict.fromkeys(read) if path.endswith(_SCRIPTS) and "/site-packages/" not in path)
        for path in list(scripts)[:_MOST_SCRIPTS]:
            with suppress(ToolError):
                text = storable(workspace.peek(path, _MOST_SCRIPT_BYTES).decode(errors="replace"))
                if self._scripts.get(path) != text:
                    changed[path] = self._scripts[path] = text
        return changed

    def _is_prediction(self, workspace: Workspace, path: str, inputs: Sequence[str]) -> bool:
        name = self._track.name
        if name in ("segmentation", "enhancement"):
            if (values := _values_in(workspace, path)) is None:
                return False
            fits = _is_label_map(values) if name == "segmentation" else _has_target_shape(workspace, values, inputs)
            copies = np.array_equal if name == "segmentation" else _is_rescaled
            originals = (_values_in(workspace, each) for each in inputs)
            return fits and not any(
                each is not None and each.size == values.size and copies(each.ravel(), values.ravel())
                for each in originals
            )
        text = workspace.peek(path, _MOST_TEXT_BYTES).decode(errors="replace")
        if path.rpartition("/")[2] in self._track.outputs:  # No input has that name, and a pilot may be malformed.
            return True
        if name == "report":
            words = {word.casefold() for word in re.findall(self._rules["report"], text, re.I)}
            return path.endswith(".txt") and len(words) > 1
        return _is_json(text) and bool(re.search(self._rules[name], text))


def _ends(paths: list[str]) -> list[str]:
    return paths[:_FILES_AT_EACH_END] + paths[-_FILES_AT_EACH_END:]


def _is_json(text: str) -> bool:
    for part in (text, text.partition("\n")[0]):
        with suppress(ValueError, RecursionError):
            return isinstance(json.loads(part), dict | list)
    return False


def _values_in(workspace: Workspace, path: str) -> NDArray[Any] | None:
    """The numbers of a NumPy or NIfTI file, whatever its name. Of a large one only the first are given, in a row."""
    with suppress(ToolError, ValueError, KeyError, OverflowError, SyntaxError, TokenError, zlib.error):
        if not _header_of(_unpacked(workspace.peek(path, 4096))):
            return None
        content = _unpacked(workspace.peek(path, _MOST_BYTES))
        if (header := _header_of(content)) and header[0].kind in "biuf" and len(header[1]) > 1:
            dtype, shape, start = header
            values = np.frombuffer(content, dtype, (len(content) - start) // dtype.itemsize, start)
            whole = values.size == np.prod(shape, dtype=float)
            return (values.reshape(shape) if whole else values) if values.size else None
    return None


def _unpacked(content: bytes) -> bytes:
    gzipped = content.startswith(b"\x1f\x8b")
    return zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(content, _MOST_BYTES) if gzipped else content


def _header_of(content: bytes) -> tuple[np.dtype[Any], tuple[int, ...], int] | None:
    """The type and the shape of the stored values, and the place where they start."""
    if content.startswith(b"\x93NUMPY\x01"):
        file = io.BytesIO(content)
        file.seek(8)
        with NPY_LOCK:
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        return dtype, shape, file.tell()
    if content[_NIFTI_HEADER - 4 : _NIFTI_HEADER] == b"n+1\0":
        from nibabel.nifti1 import Nifti1Header

        header: Any = Nifti1Header(content[:_NIFTI_HEADER], check=False)  # type: ignore[no-untyped-call,unused-ignore]
        return header.get_data_dtype(), tuple(header["dim"][1 : header["dim"][0] + 1]), int(header["vox_offset"])
    return None


def _is_label_map(values: NDArray[Any]) -> bool:
    """Whole numbers that are few, or that lie in regions of one value."""
    flat = values.ravel()
    drawn = flat[flat != 0]
    if not (np.isfinite(drawn).all() and (drawn > 0).all() and (drawn % 1 == 0).all()):
        return False
    return len(np.unique(drawn)) <= _FEW_LABELS or bool(np.mean(drawn[1:] == drawn[:-1]) > _IN_REGIONS)


def _has_target_shape(workspace: Workspace, values: NDArray[Any], inputs: Sequence[str]) -> bool:
    targets = (workspace.peek(f"{path.rpartition('/')[0]}/target.json", _MOST_TEXT_BYTES) for path in inputs)
    return any(json.loads(target)["shape"] == list(values.squeeze().shape) for target in targets)


def _is_rescaled(original: NDArray[Any], values: NDArray[Any]) -> bool:
    """Whether the values are the original's, reordered or under a map that keeps or turns their order."""
    ordered = values[np.argsort(original, kind="stable")]
    monotonic = (ordered[1:] >= ordered[:-1]).all() or (ordered[1:] <= ordered[:-1]).all()
    return bool(monotonic or np.array_equal(np.sort(original), np.sort(values)))
