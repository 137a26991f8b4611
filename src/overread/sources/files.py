"""Finding the file that a cell means: by its path, or by its name among a folder's files.

Both build on `overread.tables.resolve_path`, which forgives backslashes, letter case and Unicode form.
"""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from overread.sources.ids import fold_cell, vocabulary
from overread.tables import resolve_path

_LEADING_ZEROS = re.compile(r"(?<!\d)0+(?=\d)")
_LONGEST_PATH = 4096


def find_file(
    name: str, folders: Iterable[Path], *, suffixes: Sequence[str] = (), or_last_part: bool = False
) -> Path | None:
    """The file that `name` means in the first of `folders` that has it.

    Each of `suffixes` is tried in turn, for a name that lacks its extension. With `or_last_part`, the name is also
    tried without its folders, which may be those of the machine that wrote it.
    """
    name = name.strip()
    if not 0 < len(name) < _LONGEST_PATH:
        return None
    names = [name, parts_of(name)[-1]] if or_last_part else [name]
    spellings = [written + suffix for written in names for suffix in ("", *suffixes)]
    paths = (resolve_path(spelling, folder) for folder in folders for spelling in spellings)
    # Path.is_file would raise on a name that is too long.
    return next(filter(os.path.isfile, paths), None)


def find_scan(name: str, folders: Iterable[Path]) -> Path | None:
    """Like `find_file`, but `name` may also be a folder of DICOM files, or one series as `folder#SeriesInstanceUID`."""
    if "\x00" in name:
        return None
    series_folder, _, uid = name.rpartition("#")
    for folder in folders:
        if os.path.exists(path := resolve_path(name, folder)):  # noqa: PTH110
            return path
        if series_folder and os.path.isdir(path := resolve_path(series_folder, folder)):  # noqa: PTH112
            return Path(f"{path}#{uid}")
    return None


class FileIndex:
    """Files under a root, looked up by name. A look-up returns every equally good match, and never chooses."""

    def __init__(self, root: Path, files: Iterable[Path]) -> None:
        # Each file's folders below the root.
        self.folders = {file: file.parts[len(root.parts) : -1] for file in files}
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        self._by_unpadded_stem: dict[str, list[Path]] = defaultdict(list)
        for file in self.folders:
            stem = folded_stem(file.name)
            self._by_stem[stem].append(file)
            self._by_unpadded_stem[_LEADING_ZEROS.sub("", stem)].append(file)

    def with_stem(self, stem: str) -> list[Path]:
        """The files whose name without its extension is `stem`, in any letter case."""
        return self._by_stem.get(unicodedata.normalize("NFC", stem).casefold(), [])

    def named(self, cell: str) -> list[Path]:
        """The files that a cell could name, with or without extension, folders and leading zeros."""
        *folders, name = (part.casefold() for part in parts_of(cell))
        stem, suffix = folded_stem(fold_cell(name)), split_suffix(name)[1]
        # "a.dcm" is also how a table names the converted "a.dcm.png".
        found = self.with_stem(stem) or self.with_stem(name)
        found = found or self._by_unpadded_stem.get(_LEADING_ZEROS.sub("", stem), [])
        found = [file for file in found if self._lies_in(file, folders)]
        return [file for file in found if suffix and file.name.casefold().endswith(suffix)] or found

    def _lies_in(self, file: Path, folders: Sequence[str]) -> bool:
        """Files of one name in benign/ and malignant/ are different, so folders must agree as far as both go."""
        pairs = zip(reversed(folders), reversed(self.folders[file]), strict=False)
        return all(named == real.casefold() for named, real in pairs)


def parts_of(cell: str) -> list[str]:
    """The folders and the name in a path that is written with either slash."""
    return [part for part in cell.replace("\\", "/").split("/") if part not in ("", ".", "..")] or [cell]


def split_suffix(name: str) -> tuple[str, str]:
    """A file's name without its extension, and the extension in lower case. Dots in a UID or a date start none."""
    found = _known_suffix().search(name)
    return (name[: found.start()], found[0].casefold()) if found else (name, "")


def folded_stem(name: str) -> str:
    """A file's name without its extension, in lower case."""
    return unicodedata.normalize("NFC", split_suffix(name)[0]).casefold()


@cache
def _known_suffix() -> re.Pattern[str]:
    known = [re.escape(suffix) for suffixes in vocabulary("suffixes").values() for suffix in suffixes]
    return re.compile(f"({'|'.join(known)})$", re.IGNORECASE)
