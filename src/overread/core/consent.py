"""The user's consent that a benchmark may read outside its folder.

It is recorded in the user's data folder, since anything inside a benchmark can be written by whoever sent it.
"""

import hashlib
import os
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from overread.errors import InputError, some

_FIRST_USE = "since"


def _records() -> Path:
    chosen = Path(os.environ.get("XDG_DATA_HOME", ""))
    try:
        return (chosen if chosen.is_absolute() else Path.home() / ".local/share") / "overread/trusted"
    except RuntimeError:  # A container's user may have no home, and so no records.
        return Path(os.devnull)


def begin_records() -> None:
    """Note when this user's records began. Raises `OSError` where the data folder cannot be written."""
    _records().mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        (_records() / _FIRST_USE).touch(exist_ok=False)


def give(key: str) -> None:
    """Record a consent. Each is an empty file, so that no lock is needed on a shared file system."""
    begin_records()
    (_records() / key).touch()


def given(key: str) -> bool:
    return os.access(_records() / key, os.F_OK)


def predates_records(listing: Path) -> bool:
    """Whether this user had the file before consents were first recorded. A copy cannot fake its change time."""
    with suppress(OSError):
        begin_records()
    status = listing.stat()
    if hasattr(os, "getuid") and status.st_uid != os.getuid():
        return False
    first_use = _records() / _FIRST_USE
    return not os.access(first_use, os.F_OK) or status.st_ctime_ns <= first_use.stat().st_mtime_ns


def outward_links(root: Path, parts: Iterable[str]) -> dict[str, Path]:
    """The symbolic links at or below these parts of `root` that lead out of it, with where they lead."""
    root, names = root.resolve(), set(parts)
    with os.scandir(root) as entries:
        links = [link for entry in entries if entry.name in names for link in _links(entry, root, set())]
    return {link.relative_to(root).as_posix(): target for link, target in sorted(links)}


def _links(entry: os.DirEntry[str], root: Path, seen: set[Path]) -> Iterator[tuple[Path, Path]]:
    if not entry.is_symlink() and not entry.is_dir():
        return
    target = Path(os.path.realpath(entry))
    if not target.is_relative_to(root):
        yield Path(entry), target
    elif target not in seen and target.is_dir():  # A link that stays inside may lead to one that does not.
        seen.add(target)
        with os.scandir(target) as entries:
            for inner in entries:
                yield from _links(inner, root, seen)


def key_of_links(links: Mapping[str, Path]) -> str:
    return hashlib.sha256(os.fsencode("\0".join(f"{name}\0{target}" for name, target in links.items()))).hexdigest()


def refusal(root: Path, what: str, places: Iterable[Path]) -> InputError:
    fix = f"If it may read them, run: overread trust {shlex.quote(str(root))}"
    return InputError(f"{what}: {some(sorted(set(map(str, places))))}", file=root, fix=fix)
