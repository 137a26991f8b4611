"""`export` and `export_items`."""

import filecmp
import logging
import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from overread.api.common import PathLike, as_path
from overread.core.benchmark import Benchmark
from overread.core.disk import staging, write_atomically
from overread.core.records import Record, checked
from overread.errors import InputError
from overread.runner.folder import RunFolder
from overread.runner.plan import Plan
from overread.suites.qa.export import write_parquet, write_vlmevalkit
from overread.suites.qa.options import QAOptions
from overread.suites.qa.types import qa_items

_log = logging.getLogger(__name__)
_LONGEST_NAME = 48
_WRITERS = {"parquet": write_parquet, "vlmevalkit": write_vlmevalkit}
_FORMAT_OF = {".parquet": "parquet", ".tsv": "vlmevalkit"}


class Exported(Record):
    """What `export_items` wrote. `left_out` counts, by item type, what the layout cannot score."""

    file: Path
    layout: str
    items: int
    left_out: dict[str, int]


def export_items(
    benchmark: PathLike, *, out: PathLike, format: str | None = None, image_size: int | None = None
) -> Exported:
    """Write a `qa` benchmark's items, with their images and answers, as one file for another tool.

    `format` is "parquet" or "vlmevalkit", and by default follows from the suffix of `out`. No file is ever replaced.
    """
    opened, target = Benchmark(as_path(benchmark)), as_path(out)
    items, layout = qa_items(opened, "exported as items"), format or _FORMAT_OF.get(target.suffix.lower(), "")
    if layout not in _WRITERS:
        cause = f'there is no format "{format}"' if format else f'the name "{target.name}" does not tell the format'
        raise InputError(cause, fix="Give --format parquet or --format vlmevalkit.")
    if target.is_symlink() or (target.exists() and not target.is_file()):
        raise InputError("exists and is not a plain file", file=target, fix="Give --out a new file's name.")
    size = {} if image_size is None else {"image_size": image_size}
    options = checked(QAOptions, {"box_convention": "resized", **size})
    with staging(target) as yard:
        with (yard / layout).open("wb") as file:
            written = _WRITERS[layout](file, opened, items, options)
            file.flush()
            os.fsync(file.fileno())
        if target.exists() and not filecmp.cmp(yard / layout, target, shallow=False):
            raise InputError("exists and differs from this export", file=target, fix="Choose another --out.")
        (yard / layout).replace(target)
    left_out = Counter(item.case.type for item in items) - Counter(item.case.type for item in written)
    return Exported(file=target, layout=layout, items=len(written), left_out={str(k): n for k, n in left_out.items()})


def export(run: PathLike, *, out: PathLike, case: str | None = None, benchmark: PathLike | None = None) -> list[Path]:
    """Write each finished episode's evidence for a clinician's own viewer, and return the folders.

    There is a folder for each case and repeat. `case` is a source id or a public one. `benchmark` is needed only if
    the benchmark's folder has moved. No file is ever replaced.
    """
    folder, target = RunFolder(as_path(run)), as_path(out)
    plan = folder.plan(as_path(benchmark) if benchmark else None)
    files_of = plan.suite.reporting().export
    if files_of is None:
        raise InputError(f'the suite "{plan.suite.name}" has no evidence to export')
    chosen, names = _chosen(plan, case, folder.root), _folder_names(plan)
    written, unfinished = [], 0
    for slot in plan.episodes:
        for item in (item for item in plan.items_of(slot) if item.case.id in chosen):
            episode = folder.episode(slot)
            if episode.ending == "errored":
                unfinished += 1
                continue
            place = target / f"{names[item.case.id]}-r{slot.repeat}"
            _write(place, files_of(episode, item, plan.benchmark.files, folder.artefacts))
            written.append(place)
    if not written:
        raise InputError("has no finished episode to export", file=folder.root, fix="Repeat the `run` command.")
    if unfinished:
        _log.warning("Episodes that errored or were not played are left out (%d).", unfinished)
    return list(dict.fromkeys(written))


def _chosen(plan: Plan, case: str | None, run: Path) -> set[str]:
    if case is None:
        return set(plan.items)
    found = {key for key, item in plan.items.items() if item.reference.source_id == case} or plan.items.keys() & {case}
    if not found:
        examples = ", ".join(item.reference.source_id for item in list(plan.items.values())[:5])
        raise InputError(f'has no case "{case}"', file=run, fix=f"Its first cases are: {examples}.")
    return found


def _folder_names(plan: Plan) -> dict[str, str]:
    """By public id, which is added where two would be the same folder, even on a disk that ignores case."""
    names = {}
    for key, item in plan.items.items():
        plain = "".join(letter if letter.isalnum() or letter == "-" else "_" for letter in item.reference.source_id)
        names[key] = plain.strip("_-")[:_LONGEST_NAME] or key
    uses = Counter(name.casefold() for name in names.values())
    return {key: name if uses[name.casefold()] == 1 else f"{name}.{key}" for key, name in names.items()}


def _write(place: Path, contents: Mapping[str, bytes]) -> None:
    """A file that differs may hold a clinician's corrections, so it stops the whole folder."""
    for name, content in contents.items():
        path = place / name
        if path.parent != place or name == "..":
            raise ValueError(f"a suite must export plain file names, not {name!r}")
        if path.is_symlink() or (path.exists() and not (path.is_file() and path.read_bytes() == content)):
            raise InputError("exists and differs from this run's export", file=path, fix="Choose another --out.")
    for name, content in contents.items():
        if not (place / name).exists():
            write_atomically(place / name, content)
