"""Who leads, and who cannot be told apart."""

from collections.abc import Mapping

from overread.reports import wording
from overread.reports.leaderboard.boards import Board, Entry, unequal_settings
from overread.reports.leaderboard.table import Cell, Table, count_cell, estimate_cell, number_cell
from overread.reports.leaderboard.wins import wins
from overread.reports.line import Line

FLOOR, CEILING = "Floor (best blind control)", "Ceiling (oracle control)"

Ranks = Mapping[int, tuple[int, int]]


def rank_ranges(board: Board) -> Ranks:
    """By run's number: the best and the worst place that the paired tests leave open."""
    ranked = [entry for entry in board.entries if board.ranks(entry)]
    best, worst = [1] * len(ranked), [len(ranked)] * len(ranked)
    for winner, loser in wins([entry.run for entry in ranked], board.lead):
        worst[winner] -= 1
        best[loser] += 1
    return {entry.number: (best[place], worst[place]) for place, entry in enumerate(ranked)}


def standing(board: Board, entry: Entry) -> str:
    """Where the run's interval lies against the floor."""
    return Line(board.lead, board.estimate(entry), *board.bounds(board.lead)).standing


def headline(board: Board, ranks: Ranks) -> str:
    """The board's answer, in a sentence or two."""
    top, lead = board.entries[0], board.lead
    estimate, (floor, _) = board.estimate(top), board.bounds(lead)
    if estimate.value is None:
        return f"No run has a score for {lead.label}."
    score = wording.value_text(estimate)
    if len(ranks) > 1:
        tied = [entry.name for entry in board.entries[1:] if ranks.get(entry.number, (0,))[0] == 1]
        others = " and ".join(tied) if len(tied) < 3 else f"{len(tied)} others"
        clear = ", and is clearly ahead of the rest" if ranks[top.number] == (1, 1) else ""
        doubt = f", but these cases cannot tell it from {others}" if tied else clear
        said = f"{top.name} is first on {lead.label} with {score}{doubt}."
    else:
        flag = f" ({top.heading.flag})" if top.heading.flag else ""
        said = f"{top.name}{flag} scores {score} on {lead.label}."
    if floor is None:
        return said
    place = f", so this is {where}" if (where := standing(board, top)) else ""
    return f"{said} The best blind control earns {wording.figure(floor, lead.unit)}{place}."


def ranking_table(board: Board, ranks: Ranks) -> Table:
    lead, blank = board.lead, Cell("")
    floor, ceiling = board.bounds(lead)
    rows = [
        [
            entry.heading,
            Cell(" to ".join(map(str, dict.fromkeys(ranks[entry.number]))) if entry.number in ranks else "unranked"),
            estimate_cell(board.estimate(entry), entry.link()),
            Cell(standing(board, entry)),
            count_cell(board.estimate(entry).n, entry.link()),
        ]
        for entry in board.entries
    ]
    top, bottom = (
        [Cell(name), blank, number_cell(value, lead.unit), blank, blank]
        for name, value in ((CEILING, ceiling), (FLOOR, floor))
    )
    notes = [
        f"{lead.label}: {lead.description}",
        "An episode has one score, so intervals and tests need --repeats."
        if lead.per_episode
        else "Each score has its 95% interval, from resampling patients.",
    ]
    if len(ranks) > 1:
        notes.append(
            "A range of ranks is a tie: a paired test on the same cases cannot tell those places apart "
            "(5% level, Holm's correction over all pairs)."
        )
    if len(ranks) < len(rows):
        notes.append("Control agents and incomplete scores get no rank.")
    if unequal := unequal_settings(board):
        notes.append(f"The runs differ in: {', '.join(unequal)}.")
    columns = ["System", "Rank", lead.label, "Against the floor", "Scored"]
    return Table("ranking", "Ranking", " ".join(notes), columns, [top, *rows, bottom])
