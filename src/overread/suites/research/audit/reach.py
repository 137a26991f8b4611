"""References that an agent could copy. It sees every case's folder, so any case's files can give another's away."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from overread.core.files import Files
from overread.imaging.volume import Volume
from overread.imaging.volumes import read_volume
from overread.suites.research.tracks.enhancement.arrays import read_array
from overread.suites.research.tracks.segmentation.grids import upright
from overread.suites.research.types import ResearchItem

_TEXT_SUFFIXES = (".txt", ".json", ".jsonl", ".csv", ".tsv", ".xml", ".md", ".yaml", ".yml")


def is_text(name: str) -> bool:
    return name.endswith(_TEXT_SUFFIXES)


def plain(text: str) -> str:
    """Words and numbers alone, each between spaces."""
    return " " + " ".join(re.findall(r"\d+\.\d+|\w+", re.sub(r"(?<=\d)\.0+\b", "", text.casefold()))) + " "


class Reach:
    """Opens the files for the checks, and remembers which contents lie in which half."""

    def __init__(self, files: Files) -> None:
        self.files = files
        self._public: set[str] = set()
        self._hidden: dict[str, set[str]] = defaultdict(set)
        self._source_id = ""

    def note(self, item: ResearchItem) -> None:
        """Start on a case. A file's name is its half and the hash of its bytes."""
        self._source_id = item.reference.source_id
        self._public |= set(map(_hash_in, item.case.files.values()))
        for name in item.reference.files.values():
            self._hidden[_hash_in(name)].add(self._source_id)
            if name.startswith("public/"):
                self._public.add(_hash_in(name))

    def volume(self, name: str) -> Volume:
        volume = read_volume(self.files.paths(name))
        self._remember(name, upright(volume.values, volume.grid))
        return volume

    def array(self, name: str) -> NDArray[Any]:
        values = read_array(self.files.path(name))
        self._remember(name, values)
        return values

    def texts(self, item: ResearchItem, *, but: str = "") -> Iterator[str]:
        """The case's public documents and text files, made `plain`."""
        yield from (plain(" ".join(_leaves(value))) for name, value in item.case.documents.items() if name != but)
        for name in filter(is_text, item.case.files.values()):
            yield plain(self.files.path(name).read_text(encoding="utf-8", errors="replace").replace("\\n", " "))

    def exposed(self) -> set[str]:
        """The cases whose reference is a public file, byte for byte or value for value."""
        return {source_id for key in self._public & self._hidden.keys() for source_id in self._hidden[key]}

    def _remember(self, name: str, values: NDArray[Any]) -> None:
        if values.min() == values.max():
            return
        key = hashlib.sha256(np.ascontiguousarray(values, dtype=np.float32).data).hexdigest()
        if name.startswith("public/"):
            self._public.add(key)
        else:
            self._hidden[key].add(self._source_id)


def _hash_in(name: str) -> str:
    return name.rpartition("/")[2].partition(".")[0]


def _leaves(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _leaves(each)
    else:
        yield str(value)
