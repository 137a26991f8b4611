"""The people on a board: their panel's row in the ranking, and the tables that set them beside the models."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from overread.core.titles import case_name, task_title
from overread.reports.comparison.agreement import CORRECTING, VARYING_OPTIONS, PanelAnswers
from overread.reports.comparison.readers import PanelMetric, ReaderPanel, margins_of
from overread.reports.comparison.text import agreement_title, confidence_text, margin_text, signed
from overread.reports.leaderboard.boards import Board, BoardEntry
from overread.reports.leaderboard.table import ReportCell, ReportTable, count_cell, estimate_cell, number_cell


def with_readers(board: Board, ranking: ReportTable) -> tuple[ReportTable, list[ReportTable]]:
    """The ranking with what it must say of people, and the further tables. Without people, nothing changes."""
    entries = board.entries
    if not any(entry.run.results.human for entry in entries):
        return ranking, []
    panel, lead = ReaderPanel([entry.run for entry in entries]), board.lead
    answers, found = PanelAnswers(panel.readers), panel.on(lead, margins_of({lead.key: lead}, None)[lead.key])
    limits = sorted({turns for entry in entries if (turns := entry.run.record.settings.budget.max_turns)})
    limited = f"; runs with a limit had {' or '.join(map(str, limits))}" if limits else ""
    notes = [ranking.note, f"People have no limit on turns{limited}."]
    rows = list(ranking.rows)
    if found and len(panel.readers) > 1:
        rows.insert(1 + _place(board, found), _panel_row(board, found, [entries[at] for at in panel.readers]))
        notes.append("The panel is the mean of the readers. Its interval allows for other readers and other patients.")
    tables = [*_against(board, found), *_agreement(answers), *_disputed(entries, answers)]
    return replace(ranking, rows=rows, note=" ".join([*notes, *panel.notes(), *answers.notes()])), tables


def _place(board: Board, found: PanelMetric) -> int:
    """How many runs stand above the panel. Like a run, an incomplete panel comes after the ranked ones."""
    ranked = [board.estimate(entry).value for entry in board.entries if board.is_ranked(entry)]
    if found.panel.unscored:
        return len(ranked)
    return sum(board.lead.best_of([value, found.panel.value]) == value for value in ranked)


def _panel_row(board: Board, found: PanelMetric, readers: Sequence[BoardEntry]) -> list[ReportCell]:
    estimate = found.panel
    partial = f"only the {estimate.n:,} cases that all have read" if estimate.unscored else ""
    name = ReportCell(f"Panel of {len(readers)} readers", flag=f"the mean of {', '.join(one.name for one in readers)}")
    return [
        name.flagged(partial and "incomplete"),
        ReportCell("unranked"),
        replace(estimate_cell(estimate, ""), flag=partial),
        ReportCell(replace(board.line(readers[0], board.lead), estimate=estimate).against_floor),
        count_cell(estimate.n),
    ]


def _against(board: Board, found: PanelMetric | None) -> Iterator[ReportTable]:
    if found is None:
        return
    rows = []
    for each in found.against:
        if not (entry := board.entries[each.run]).run.results.control:
            interval = "" if each.low is None else f"{signed(each.low)} to {signed(each.high)}"
            gap = ReportCell(
                signed(each.difference), interval, value=each.difference, low=each.low, high=each.high, numeric=True
            )
            scores = (number_cell(value, found.unit) for value in (each.value, each.panel))
            verdict = ReportCell(each.verdict or "no verdict", flag=each.remark)
            rows.append([entry.heading, verdict, gap, *scores, count_cell(each.n)])
    note = (
        "The difference is the system's score minus the readers' mean, with its 95% interval. A system is superior if "
        "the whole interval favours it, non-inferior if the interval rules out its being worse by the margin, and "
        "inferior if it is shown to be worse by more than that. Undecided does not mean equal. The margin here is the "
        "default: choose yours before you look, and give it to `overread compare --margin`."
    )
    if rows:
        columns = ["System", f"Verdict ({margin_text(found)})", "Difference", found.label, "Readers", "Cases"]
        yield ReportTable("against-readers", "Models against the readers", note, columns, rows)


def _agreement(answers: PanelAnswers) -> Iterator[ReportTable]:
    tasks = answers.agreement(pairs=False)
    rows = [
        [
            ReportCell(agreement_title(each), flag="" if each.same_options else VARYING_OPTIONS),
            estimate_cell(each.everyone.share, ""),
            estimate_cell(each.everyone.kappa, ""),
            count_cell(each.everyone.share.n),
        ]
        for each in tasks
        if each.everyone
    ]
    note = (
        "Agreement is the share of pairs of readers who gave the same answer, right or wrong. Kappa is 0 for what "
        "chance gives and 1 if all agree. Only answers that every reader gave count. The 95% intervals are over "
        "patients, for these readers. `overread compare` also gives each pair."
    )
    if rows:
        columns = ["Task", "Agreement", "Fleiss' kappa", "Answers"]
        ids = {agreement_title(each): ": ".join(filter(None, [each.task, each.topic])) for each in tasks}
        yield ReportTable("reader-agreement", "How far the readers agree", note, columns, rows, ids)


def _disputed(entries: Sequence[BoardEntry], answers: PanelAnswers) -> Iterator[ReportTable]:
    episodes = {at: {row.score.case: row.episode for row in run.rows} for at, run in answers.readers.items()}

    def link(reader: int, case: str) -> str:
        return entries[reader].link({"case": episodes[reader][case]})

    rows = [
        [
            ReportCell(case_name(label.source_id, label.task), link=link(label.readers[0], label.id)),
            ReportCell(label.about or task_title(label.task)),
            ReportCell(label.reference),
            ReportCell(label.answer),
            ReportCell(label.support),
            ReportCell(confidence_text(label)),
        ]
        for label in answers.disputed()
    ]
    if rows:
        columns = ["Case", "About", "Reference", "Readers' answer", "Who", "Confidence (1 to 5)"]
        title = f"Where the readers agree against the reference ({len(rows):,})"
        yield ReportTable("disputed-labels", title, CORRECTING, columns, rows)
