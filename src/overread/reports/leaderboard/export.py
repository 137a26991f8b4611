"""Every table and figure of the leaderboard as a file of its own."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from overread.core.disk import require_vacant, write_atomically
from overread.errors import InputError
from overread.reports.leaderboard.figures import cost_figure, heat_figure, ranking_figure
from overread.reports.leaderboard.formats import as_csv, as_latex, as_markdown
from overread.reports.leaderboard.sections import Section, sections_of
from overread.reports.stored import StoredRun

_LIST = ".overread-export"


def export_leaderboard(runs: Sequence[StoredRun], folder: Path, *, by: Sequence[str] = ()) -> None:
    """Replace the files of an earlier export, which the folder lists, and leave all others alone."""
    listing = folder / _LIST
    if listing.is_file():
        ours = set(listing.read_text("utf-8", "replace").splitlines()) & {path.name for path in folder.iterdir()}
    else:
        require_vacant(folder, holding="an Overread export")
        ours = set()
    contents = {
        name: text
        for number, section in enumerate(sections_of(runs, by), start=1)
        for name, text in _files(section, f"{number}-{_slug(section.board.benchmark)}")
    }
    for name in sorted(contents.keys() - ours):
        if (folder / name).exists():
            raise InputError("exists, and Overread did not write it", file=folder / name, fix="Move it away.")
    # Listed before they are written, so that an interrupted export can be repeated.
    write_atomically(listing, "\n".join(sorted(ours | contents.keys())))
    for name, text in contents.items():
        write_atomically(folder / name, text)
    for name in ours - contents.keys():
        (folder / name).unlink()
    write_atomically(listing, "\n".join(sorted(contents)))


def _files(section: Section, prefix: str) -> Iterator[tuple[str, str]]:
    board, taken = section.board, set()
    for table in section.tables:
        stem = wanted = f"{prefix}-{_slug(table.name)}"
        copy = 1
        while stem in taken:
            stem = f"{wanted}-{(copy := copy + 1)}"
        taken.add(stem)
        for suffix, write in (("csv", as_csv), ("md", as_markdown), ("tex", as_latex)):
            yield f"{stem}.{suffix}", write(table, board.caption)
        if table is section.ranking:
            yield f"{stem}.svg", ranking_figure(board, table)
        elif table is section.cost:
            yield f"{stem}.svg", cost_figure(board, table)
        elif table.shaded:
            yield f"{stem}.svg", heat_figure(board, table)


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.casefold())[:60].strip("-")
