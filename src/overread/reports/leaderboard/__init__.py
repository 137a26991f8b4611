"""The leaderboard, as part of the report page and as exported tables and figures. It needs no script.

Figures are SVG. They take the page's colours there, and are black on white as files.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from textwrap import wrap

from markupsafe import Markup

from overread.core.disk import require_vacant, write_atomically
from overread.core.pages import templates
from overread.errors import InputError
from overread.reports.leaderboard.boards import Board, boards_of, headline, rank_ranges, ranking_table
from overread.reports.leaderboard.breakdowns import (
    CONFUSION_NOTE,
    MOST_CLASSES,
    Confusion,
    confusion_of,
    cost_table,
    failure_table,
    metric_map,
    require_columns,
    stage_map,
    subgroup_table,
    task_map,
)
from overread.reports.leaderboard.curves import Curves, curves_of
from overread.reports.leaderboard.latex import as_latex
from overread.reports.leaderboard.layout import parts_of
from overread.reports.leaderboard.readers import with_readers
from overread.reports.leaderboard.table import ReportCell, ReportTable, as_csv, as_markdown
from overread.reports.stored import StoredRun

STYLE = files(__package__).joinpath("templates", "leaderboard.css").read_text("utf-8")
_EXPORT_LIST = ".overread-export"
_TEMPLATES = templates(__package__)
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_PRINT_WIDTH = 50.0  # What A4 has room for, in the ems of `layout`. The style sheet scales the type to match.
_LETTER_WIDTH = 7.2  # Pixels, generous for a 12 px sans-serif.


@dataclass(frozen=True)
class BoardSection:
    """Everything that is shown of one board, on the page and in the exports alike."""

    board: Board
    headline: str
    ranking: ReportTable
    readers: Sequence[ReportTable]
    subgroups: Sequence[ReportTable]
    breakdowns: Sequence[ReportTable]
    cost: ReportTable | None
    confusions: Sequence[Confusion]
    curves: Sequence[Curves]

    @property
    def tables(self) -> list[ReportTable]:
        matrices = (table for confusion in self.confusions for table in confusion.tables)
        curves = (each.table for each in self.curves)
        return [
            self.ranking,
            *self.readers,
            *self.subgroups,
            *self.breakdowns,
            *filter(None, [self.cost]),
            *matrices,
            *curves,
        ]


def sections_of(runs: Sequence[StoredRun], by: Sequence[str]) -> list[BoardSection]:
    require_columns(runs, by)
    return [_section(board, by) for board in boards_of(runs)]


def _section(board: Board, by: Sequence[str]) -> BoardSection:
    ranks = rank_ranges(board)
    return BoardSection(
        board,
        headline(board, ranks),
        *with_readers(board, ranking_table(board, ranks)),
        subgroups=[table for column in dict.fromkeys(by) if (table := subgroup_table(board, column))],
        breakdowns=[table for make in (metric_map, task_map, stage_map, failure_table) if (table := make(board))],
        cost=cost_table(board),
        confusions=[each for each in map(confusion_of, board.entries) if each.tables or each.left_out],
        curves=curves_of(board),
    )


def leaderboard(runs: Sequence[StoredRun], *, by: Sequence[str] = ()) -> Markup:
    """Render a section for each test that the runs took. `by` names columns of the source to split scores by."""
    html = _TEMPLATES.get_template("leaderboard.html").render(
        sections=sections_of(runs, by),
        cost_figure=_cost_figure,
        curve_figure=_curve_figure,
        score_axis=_score_axis,
        print_parts=lambda table: parts_of(table, _PRINT_WIDTH),
        print_width=_PRINT_WIDTH,
        most_classes=MOST_CLASSES,
        confusion_note=CONFUSION_NOTE,
    )
    return Markup(html)


def export_leaderboard(runs: Sequence[StoredRun], folder: Path, *, by: Sequence[str] = ()) -> None:
    """Write each table and figure as a file. An earlier export is replaced, and other files are left alone."""
    listing = folder / _EXPORT_LIST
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


def _files(section: BoardSection, prefix: str) -> Iterator[tuple[str, str]]:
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
            yield f"{stem}.svg", _ranking_figure(board, table)
        elif table is section.cost:
            yield f"{stem}.svg", _cost_figure(board, table)
        elif table.shaded:
            yield f"{stem}.svg", _heat_figure(board, table)
        yield from ((f"{stem}.svg", _curve_figure(board, each)) for each in section.curves if each.table is table)


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.casefold())[:60].strip("-")


@dataclass(frozen=True)
class _Axis:
    """Round ticks that span some values, laid from pixel `start` to pixel `end`."""

    ticks: Sequence[float]
    start: float
    end: float

    @classmethod
    def over(cls, values: Iterable[float | None], start: float, end: float) -> "_Axis":
        known = [0.0, *(value for value in values if value is not None)]
        least, span = min(known), max(known) - min(known) or 1.0
        power = 10.0 ** math.floor(math.log10(span / 5))
        step = next(power * times for times in (1, 2, 5, 10) if span / (power * times) <= 5 + 1e-9)
        steps = range(math.floor(least / step + 1e-9), math.ceil((least + span) / step - 1e-9) + 1)
        return cls([number * step for number in steps], start, end)

    def __call__(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self.start + share * (self.end - self.start), 1)


def _score_axis(board: Board, cells: Iterable[ReportCell], start: float, end: float) -> _Axis:
    shown = (value for cell in cells for value in (cell.value, cell.low, cell.high))
    return _Axis.over([*shown, *board.bounds(board.lead), None if board.lead.unit else 1.0], start, end)


def _ranking_figure(board: Board, table: ReportTable) -> Markup:
    rows = [(row[0].plain, row[2]) for row in table.rows[1:-1]]
    left = _width(name for name, _ in rows)
    x = _score_axis(board, (cell for _, cell in rows), left, left + 480)
    return _render_svg("ranking", board, board.lead.label, left + 680, 24 * len(rows) + 56, rows=rows, x=x)


def _cost_figure(board: Board, table: ReportTable) -> Markup:
    points = [(row[0], row[1].value, row[3]) for row in table.rows if row[3].value is not None]
    return _render_svg(
        "cost",
        board,
        table.title,
        640 + _width(name.plain for name, _, _ in points),
        max(340, 18 * len(points) + 30),
        points=points,
        x=_Axis.over((spent for _, spent, _ in points), 60, 540),
        y=_score_axis(board, (score for _, _, score in points), 290, 20),
        spent=table.columns[1],
    )


def _curve_figure(board: Board, curves: Curves) -> Markup:
    xs, ys = zip(*(point for line in curves.lines for point in line.points), strict=True)
    if curves.axes.log_x:
        low, high = math.floor(math.log2(min(xs))), math.ceil(math.log2(max(xs)))
        x = _Axis(range(low, max(high, low + 1) + 1), 60, 500)
        ticks = [(x(power), f"{2**power:,}" if power >= 0 else f"1/{2**-power:,}") for power in x.ticks]
    else:
        x = _Axis.over(xs, 60, 500)
        ticks = [(x(tick), f"{tick:,g}") for tick in x.ticks]
    y = _Axis.over([*ys, curves.floor, curves.metric.best if curves.metric else None], 290, 20)
    scale = math.log2 if curves.axes.log_x else float
    return _render_svg(
        "curves",
        board,
        curves.table.title,
        560 + _width([curves.floor_text, *(text for line in curves.lines for text in (line.name, line.value))]),
        max(340, 36 * len(curves.lines) + 70),
        curves=curves,
        lines=[(line, [(x(scale(across)), y(up)) for across, up in line.points]) for line in curves.lines],
        ticks=ticks,
        x=x,
        y=y,
    )


def _heat_figure(board: Board, table: ReportTable) -> Markup:
    edges = [0.0]
    for number, column in enumerate(table.columns):
        texts = (text for row in table.rows for text in (row[number].text, row[number].detail, row[number].flag))
        edges.append(edges[-1] + _width([column, *texts]))
    return _render_svg("heat", board, table.title, edges[-1], 46 * len(table.rows) + 30, table=table, edges=edges)


def _width(texts: Iterable[str]) -> int:
    return round(_LETTER_WIDTH * max(map(len, texts), default=0)) + 24


def _render_svg(kind: str, board: Board, title: str, width: float, height: float, **values: object) -> Markup:
    width = max(width, 480, _width([title]))
    floor, ceiling = board.bounds(board.lead)
    svg = _TEMPLATES.get_template(f"{kind}.svg").render(
        title=title,
        caption=wrap(board.caption, int(width / _LETTER_WIDTH)),
        width=width,
        height=height,
        measure=board.lead.label,
        bounds=[(name, value) for name, value in (("floor", floor), ("ceiling", ceiling)) if value is not None],
        bound_labels={"floor": "guessing", "ceiling": "perfect"},
        **values,
    )
    return Markup(_NOT_XML.sub("\ufffd", svg))
