"""Leaderboard tables that are hard to fit on paper."""

from string import printable

from overread.reports.leaderboard.table import ReportCell, ReportTable, count_cell

MODEL = "openai-api/together/meta-llama/Llama-4-Maverick-17B-128E-Instruct-FP8"
CAPTION = f"BrEaST-Lesions-USG-clinical-data-Dec-15-2023: version 0123abcd, 256 cases, judge {MODEL}"
SCORE = ReportCell("0.750", detail="0.612 to 0.850", value=0.75, numeric=True)
SIZE = ReportCell("1234.56 mm", "1000.123 to 1500.456", "incomplete: 3 unscored as unanswered", 1234.56, numeric=True)


def table_of(names, columns, cell=SCORE):
    rows = [[ReportCell(name), *[cell] * len(columns)] for name in names]
    return ReportTable("hard", f"{MODEL}: a title", "A note that runs on. " * 20, ["System", *columns], rows)


HARD_TABLES = [
    table_of([f"{MODEL}, run {n}" for n in range(20)], [f"Finding appearance: property {n}" for n in range(20)]),
    table_of(["a", "b"], ["Said heterogeneously dense, which may obscure small masses " * n for n in range(1, 6)]),
    table_of([letter * 60 for letter in printable.strip()], ["W" * 80, "é" * 40], SIZE),
    table_of(["a"] * 2000, ["False marks a case"], count_cell(1_000_000)),
]
