"""`trust`."""

from pathlib import Path

from overread.api.paths import PathLike, as_path
from overread.core import consent
from overread.core.benchmark import FILES, PARTS, read_manifest
from overread.core.disk import sha256_of
from overread.core.files import FileEntry
from overread.core.records import Record, each_line


class Trusted(Record):
    """What a benchmark reads outside its folder."""

    path: str
    folders: dict[str, int]
    links: dict[str, str]
    recorded: bool

    def __str__(self) -> str:
        if not self.folders and not self.links:
            return f"{self.path} names nothing outside itself."
        lines = [f"{self.path} {'may now read' if self.recorded else 'asks to read'}:"]
        lines += [f"  {count} of the files in {folder}" for folder, count in self.folders.items()]
        return "\n".join([*lines, *(f"  {target}, through the link {name}" for name, target in self.links.items())])


def trust(benchmark: PathLike, *, show: bool = False) -> Trusted:
    """Let a benchmark read the files outside its folder that it names now. With `show`, only list their folders."""
    root = as_path(benchmark)
    read_manifest(root)
    links = consent.outward_links(root, PARTS)
    keys = [consent.key_of_links(links)] if links else []
    folders: dict[str, int] = {}
    if (root / FILES).is_file():
        for source in (source for entry in each_line(FileEntry, root / FILES) for source in entry.sources):
            folder = str(Path(source.path).resolve().parent)
            folders[folder] = folders.get(folder, 0) + 1
        keys += [sha256_of([root / FILES])] if folders else []
    for key in () if show else keys:
        consent.give(key)
    targets = {name: str(target) for name, target in links.items()}
    return Trusted(path=str(benchmark), folders=dict(sorted(folders.items())), links=targets, recorded=not show)
