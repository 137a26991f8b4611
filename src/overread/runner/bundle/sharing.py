"""A benchmark's public half as one file, for those who may play it and may not see its references."""

from pathlib import Path
from tempfile import TemporaryDirectory

from overread.core.benchmark import CASES, FILES, MANIFEST, PUBLIC_FILES, Benchmark
from overread.core.files import FileEntry
from overread.core.records import load_lines
from overread.errors import InputError
from overread.runner.bundle.archive import require_replaceable, write_archive


def share(benchmark: Benchmark, target: Path, *, pixels: bool) -> int:
    """Returns the number of images."""
    require_replaceable(target, first=MANIFEST)
    root = benchmark.root
    entries = [entry for entry in load_lines(FileEntry, root / FILES) if entry.name.startswith("public/")]
    if in_place := sum(bool(entry.sources) for entry in entries):
        cause = f"refers to {in_place} images outside itself"
        raise InputError(cause, file=root, fix="Import it again with --copy, and score bundles on that copy.")
    if entries and not pixels:
        fix = "Check them for identifiers with `overread audit`. If you may share them, add --pixels."
        raise InputError(f"its public half holds {len(entries)} images", file=root, fix=fix)
    paths = [root / CASES, *(path for entry in entries for path in benchmark.files.paths(entry.name))]
    members = {path.relative_to(root).as_posix(): path for path in paths}
    with TemporaryDirectory(prefix="overread-bundle-") as scratch:
        members[PUBLIC_FILES] = listing = Path(scratch, "files")
        listing.write_bytes("".join(f"{entry.model_dump_json(exclude_defaults=True)}\n" for entry in entries).encode())
        write_archive(target, (MANIFEST, (root / MANIFEST).read_bytes()), members)
    return len(entries)
