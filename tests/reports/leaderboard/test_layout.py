import csv
import re

import pytest
from playwright.sync_api import expect

import overread
from overread.reports.leaderboard import sections_of
from overread.reports.leaderboard.latex import as_latex
from overread.reports.leaderboard.table import as_csv
from overread.reports.stored import StoredRun
from tests.support.benchmarks import qa_benchmark, score_answers
from tests.support.report_tables import CAPTION, HARD_TABLES, MODEL

SHAPES = [f"heterogeneous shape {n}" for n in range(12)]
# The texts, among those that are drawn, that reach out of their cell or out of the window.
CUT_OFF = """selector => [...document.querySelectorAll(selector)].filter((cell) => {
  if (!cell.checkVisibility()) return false;
  const text = document.createRange();
  text.selectNodeContents(cell);
  const [inner, outer] = [text, cell].map((each) => each.getBoundingClientRect());
  return inner.right > Math.min(outer.right, innerWidth) + 1;
}).map((cell) => cell.textContent)"""


@pytest.mark.parametrize("table", HARD_TABLES, ids=["many", "wordy", "unbroken", "long"])
def test_latex_keeps_every_number_within_the_page_and_uses_no_package(table):
    text = as_latex(table, CAPTION)
    assert text.count(table.rows[0][1].text.split()[0]) == len(table.rows) * (len(table.columns) - 1)
    assert text.count(r"\caption") == 1 and r"\usepackage" not in text
    for columns in re.findall(r"\\begin\{tabular}(.*)", text):
        widths = [float(width) for width in re.findall(r"p\{([\d.]+)em}", columns)]
        # An article's text is 345 pt wide, and an em of \small is 9.25 pt.
        assert 9.25 * (sum(widths) + 0.9 * (len(widths) - 1)) <= 345 and len(widths) > 1
    assert max(page.count("tabularnewline") for page in text.split(r"\end{table*}")) <= 38


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """On the yes/no task, the floor is 3/4. The second run gets half of it right, and the third none."""
    folder = tmp_path_factory.mktemp("layout")
    rows = [{"options": SHAPES, "answer": shape, "task": "finding_attribute.shape"} for shape in SHAPES]
    said = ["yes", "yes", "yes", "no"] * 2
    bench = qa_benchmark(folder, rows + [{"answer": answer, "task": "mass_seen"} for answer in said], (4, 4))
    wrong = ["no" if answer == "yes" else "yes" for answer in said]
    for name, answers in (("best", said), ("half", said[:4] + wrong[4:]), ("none", wrong)):
        score_answers(bench, SHAPES + answers, name)
    overread.score(bench, folder / "best.jsonl", out=folder / "long", name=MODEL)
    return [folder / name for name in ("long", "half", "none")]


def test_tasks_have_titles_and_one_verdict_and_csv_keeps_their_ids(runs):
    [section] = sections_of([StoredRun.open(run) for run in runs], ())
    [tasks] = (table for table in section.breakdowns if table.name == "tasks")
    assert tasks.columns == ["System", "Finding appearance: shape", "mass seen"]
    assert [row[2].flag for row in tasks.rows[1:-1]] == ["", "", "worse than the floor"]
    assert [tasks.rows[n][0].text for n in (0, -1)] == [
        "A perfect reader (ceiling)",
        "Guessing without the image (floor)",
    ]
    assert "Guessing without the image (the floor) earns" in section.headline
    floor = list(csv.DictReader(as_csv(tasks, "").splitlines()))[-1]
    assert (floor["System"], floor["mass_seen"]) == ("Floor (best control without pixels)", "0.75")


def test_the_ranking_fits_a_phone_and_every_table_fits_a4(runs, tmp_path, open_page):
    page = open_page(overread.report(runs, out=tmp_path / "page.html", images=False))
    page.set_viewport_size({"width": 375, "height": 667})
    assert not page.evaluate(CUT_OFF, ".lb-ranking tbody :is(th, td)")
    page.click(".lb-contents >> text=Sensitivity and specificity")
    expect(page.locator("[data-table^=confusion]").first).to_be_in_viewport()
    page.set_viewport_size({"width": 642, "height": 900})  # A4 with margins of 20 mm.
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert not page.evaluate(CUT_OFF, ".lb-table :is(th, td)")
    assert page.locator(".lb-table th:visible", has_text="Specificity").count() == 6
