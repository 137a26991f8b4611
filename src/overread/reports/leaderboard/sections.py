"""All that is shown of one board, for the page and the exports alike."""

from collections.abc import Sequence
from dataclasses import dataclass

from overread.reports.leaderboard.boards import Board, boards_of
from overread.reports.leaderboard.breakdowns import cost_table, failure_table, metric_map, stage_map, task_map
from overread.reports.leaderboard.confusion import Confusion, confusion_of
from overread.reports.leaderboard.ranking import headline, rank_ranges, ranking_table
from overread.reports.leaderboard.subgroups import require_columns, subgroup_table
from overread.reports.leaderboard.table import Table
from overread.reports.stored import StoredRun


@dataclass(frozen=True)
class Section:
    board: Board
    headline: str
    ranking: Table
    subgroups: Sequence[Table]
    breakdowns: Sequence[Table]
    cost: Table | None
    confusions: Sequence[Confusion]

    @property
    def tables(self) -> list[Table]:
        matrices = (table for confusion in self.confusions for table in confusion.tables)
        return [self.ranking, *self.subgroups, *self.breakdowns, *filter(None, [self.cost]), *matrices]


def sections_of(runs: Sequence[StoredRun], by: Sequence[str]) -> list[Section]:
    require_columns(runs, by)
    return [_section(board, by) for board in boards_of(runs)]


def _section(board: Board, by: Sequence[str]) -> Section:
    ranks = rank_ranges(board)
    return Section(
        board,
        headline(board, ranks),
        ranking_table(board, ranks),
        subgroups=[table for column in dict.fromkeys(by) if (table := subgroup_table(board, column))],
        breakdowns=[table for make in (metric_map, task_map, stage_map, failure_table) if (table := make(board))],
        cost=cost_table(board),
        confusions=[each for each in map(confusion_of, board.entries) if each.tables or each.left_out],
    )
