"""Whether the benchmark still holds what was imported."""

from pathlib import Path

from overread.core.audit import Finding, found
from overread.core.benchmark import CASES, FILES, MANIFEST, REFERENCES, Manifest
from overread.core.disk import sha256_of
from overread.core.files import FileEntry
from overread.errors import InputError
from overread.reports.audit.subject import Subject
from overread.tables import visible_files

_FIX = "Put the originals back, or import the benchmark again."


def changed_lists(root: Path, manifest: Manifest) -> list[Finding]:
    changed = [
        name
        for name in (CASES, REFERENCES, FILES)
        if not (root / name).is_file() or sha256_of([root / name]) != manifest.hashes.get(name)
    ]
    return found("hashes", "error", changed, f"Lists are missing, or do not match their hashes in {MANIFEST}.", _FIX)


def changed_files(subject: Subject) -> list[Finding]:
    changed = [
        f"{entry.sources[0].path if entry.sources else entry.name}"
        + (f" (case {subject.case_of[entry.name]})" if entry.name in subject.case_of else "")
        for entry in subject.entries
        if not _intact(subject, entry)
    ]
    return found("hashes", "error", changed, "Files are missing, or have changed since the import.", _FIX)


def _intact(subject: Subject, entry: FileEntry) -> bool:
    try:
        paths = subject.files.paths(entry.name)
        # A run trusts the size and time of a file that was left in place. An audit does not.
        return not entry.sources or sha256_of(paths) == entry.sha256
    except (InputError, OSError):
        return False


def stray_files(subject: Subject) -> list[Finding]:
    root = subject.plan.benchmark.root
    listed = {CASES, *(entry.name for entry in subject.entries)}
    present = (path.relative_to(root) for path in visible_files(root / "public", recursive=True))
    stray = [str(path) for path in present if Path(*path.parts[:3]).as_posix() not in listed]
    message = "The public folder holds files that the benchmark does not list. Whoever gets the folder gets them."
    return found("stray_files", "warning", stray, message, "Move them out.")
