"""Findings in the report, the leaderboard and the exports. The lesions are those of `tests.support.studies`."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
import shapely

import overread
from overread.api.sharing import export
from overread.cli.runs import _results_lines
from overread.core.benchmark import Item
from overread.core.episode import Episode
from overread.core.results import Analysis, CurveAxes, Estimate
from overread.core.score import Metric
from overread.imaging.masks import read_markups
from overread.reports.comparison.text import comparison_lines
from overread.reports.stored import StoredRun
from overread.reports.wording import FLOOR_AT_BEST, NOT_DISTINCT, WORSE, MetricLine
from tests.support.benchmarks import write_lines
from tests.support.studies import IN_FOCI, IN_LARGE, IN_SMALL, IN_SPECK, findings_benchmark, findings_slides

NOWHERE = (-1.0, 1.0, -33.0)
PARTLY = [
    {"point_ras_mm": IN_LARGE, "diameter_mm": 12, "confidence": 0.9},
    {"point_ras_mm": NOWHERE, "diameter_mm": 5, "confidence": 0.95},
    {"point_ras_mm": IN_SPECK},
]


def scored(bench, name, **findings):
    rows = [{"id": case, "answer": "tumour", "findings": own} for case, own in findings.items()]
    overread.score(bench, write_lines(bench.parent / f"{name}.jsonl", rows), out=bench.parent / name)
    return StoredRun.open(bench.parent / name)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """In "s", LARGE is found and SMALL is missed, and one mark is false. In "t", SMALL is found."""
    bench = findings_benchmark(tmp_path_factory.mktemp("findings"))
    return scored(bench, "partly", s=PARTLY, t=[{"point_ras_mm": IN_SMALL, "confidence": 0.99}], n=[])


def item_of(run):
    return next(item for item in run.plan.items.values() if item.reference.source_id == "s")


def played(item, findings):
    return Episode(assignment=item.case.id, ending="submitted", submission={"answer": "tumour", "findings": findings})


def panel_of(run, findings, item=None):
    item = item or item_of(run)
    episode = played(item, json.loads(json.dumps(findings)))
    return run.plan.suite.panel(episode, item, run.plan.benchmark.files, run.folder.artefacts)


def test_each_outcome_has_a_close_up_with_its_own_shape_and_the_sizes(run):
    panel = panel_of(run, PARTLY)
    assert [(each.caption, [mark.style.shape for mark in each.marks]) for each in panel.close_ups] == [
        ("L2 missed: 7.31 mm", ["dashed", "square"]),
        ("F2 false: 5 mm, confidence 0.95", ["cross"]),
        ("L1 found: 15.8 mm; F1 said 12 mm", ["solid", "plus"]),
        ("L3 too small: 2 mm", ["dotted", "diamond"]),
    ]
    for picture in (panel.close_ups[0], panel.close_ups[2]):
        image, centre = picture.load(), np.mean(picture.marks[0].points, axis=0)
        assert image.getpixel(tuple((centre * image.size).astype(int).tolist()))[2] > 200
    # R -27 and S -17, on a coronal slice that runs from 40 to -40 both ways.
    assert panel.pictures[1].marks[0].points == [pytest.approx((67 / 80, 57 / 80))]


def test_a_flood_of_marks_gets_a_few_pictures_and_the_rest_are_counted(run):
    flood = [{"point_ras_mm": [n / 100, 0, 0]} for n in range(1000)]
    panel = panel_of(run, [{"point_ras_mm": [1e5, 0, 0]}, *flood])
    assert len(panel.close_ups) == 12 and len(panel.table.rows) == 3 + 200
    assert [picture.caption.split()[1] for picture in panel.close_ups] == ["missed:"] * 2 + ["false:"] * 9 + ["too"]
    assert "992 of 1,001 false" in panel.close_ups_note and "outside the image: 1." in panel.close_ups_note


def test_no_mark_is_called_false_where_the_lesions_are_unknown(run):
    item = item_of(run)
    unknown = Item(item.case, item.reference.model_copy(update={"region": None, "lesions": ()}))
    assert {row[1] for row in panel_of(run, PARTLY, unknown).table.rows} == {"not judged"}


def test_the_earlier_study_is_shown_at_the_same_place_and_the_shown_columns_appear(run):
    item, shift = item_of(run), np.eye(4)
    shift[:3, 3] = np.subtract(IN_LARGE, IN_SMALL)
    before = item.case.main_series.model_copy(update={"name": "before", "prior": True, "space": 1})
    case = item.case.model_copy(update={"series": (*item.case.series, before), "shown": {"indication": "cough"}})
    panel = panel_of(
        run, [], Item(case, item.reference.model_copy(update={"true_transforms": {"before": shift.tolist()}}))
    )
    assert panel.question.startswith("indication: cough\n") and panel.close_ups[3].caption.startswith("L2 missed")
    # SMALL's place in the later study is LARGE's in the earlier one, and LARGE's section is four times as large.
    earlier, later = ((np.asarray(each.load())[..., 2] > 127).sum() for each in panel.close_ups[2:4])
    assert earlier / later == pytest.approx(4, rel=0.15)


def test_the_page_draws_the_legend_the_episodes_frames_and_one_curve_for_each_run(run, tmp_path, open_page):
    def agent(environment):
        environment.call("jump", point_ras_mm=IN_SMALL)
        environment.submit("tumour", findings=[{"point_ras_mm": [0, 0, IN_SMALL[2]]}])

    overread.run(run.plan.benchmark.root, agent=agent, out=tmp_path / "b", options={"track": "A", "image_size": 128})
    page = open_page(tmp_path / "b/report.html")
    case = page.locator(".case", has_text="L3 too small")
    assert case.locator(".legend").inner_text().split("\n") == ["false mark", "missed lesion", "too small to count"]
    case.locator(".steps summary").click()
    assert case.locator(".stage .tag").all_inner_texts() == ["L2", "F1"]
    assert page.locator(".lb-tick").all_text_contents() == ["1/8", "1/4", "1/2", "1", "2", "4", "8"]


def test_the_curves_of_a_board_share_a_figure_that_is_exported_with_its_points(run, tmp_path):
    silent = scored(run.plan.benchmark.root, "silent", s=[], t=[], n=[])
    runs = [run.folder.root, silent.folder.root]
    overread.report(runs, out=tmp_path / "r.html", export=tmp_path / "x", images=False)
    [figure], [table] = ((tmp_path / "x").glob(f"*froc-rates.{suffix}") for suffix in ("svg", "csv"))
    assert figure.read_text().count("<polyline") == 2 and "(floor): FROC" in figure.read_text()
    assert "max points" not in table.read_text()
    # One of three lesions comes before the false mark, which is a third of one a case, and one after it.
    recalls = [float(row["recall"]) for row in csv.DictReader(table.read_text("utf-8-sig").splitlines())]
    assert recalls == pytest.approx([1 / 3] * 2 + [2 / 3] * 5 + [0] * 7, abs=1e-4)
    lines = "\n".join(comparison_lines(overread.compare(runs)))
    assert f"#1 {FLOOR_AT_BEST} (0.00 per case), #2 {FLOOR_AT_BEST}" in lines


def test_pooled_metrics_have_a_value_for_each_case_and_errors_say_their_direction(run):
    cases = {row["source_id"]: row for row in overread.cases(run.folder.root)}
    assert [cases[name]["lesion_recall"] for name in "stn"] == [0.5, 1, None] and "froc" not in cases["s"]
    assert cases["s"]["diameter_error_mm"] == pytest.approx((15.79 - 12 + 7.31) / 2, abs=0.01)
    lower = [line.split()[0] for line in _results_lines(run.results) if line.endswith("lower is better")]
    assert "false_marks" in lower and "lesion_recall" not in lower


def test_hindsight_is_held_against_an_error_in_its_own_direction():
    error = Metric("e", "E", "", unit="mm", higher_is_better=False, best=0.0)
    line = MetricLine(error, Estimate(value=8, low=7, high=9, n=30), floor=5, ceiling=0, hindsight=10)
    assert line.against_floor == WORSE
    assert replace(line, estimate=Estimate(value=8, low=7, high=9, n=2)).against_floor == ""
    assert replace(line, floor=12, hindsight=7.5).against_floor == NOT_DISTINCT


def test_a_curve_names_its_columns_and_draws_only_what_a_log_axis_can_hold():
    table = {"title": "t", "columns": ("a", "b"), "rows": ((0, 0), (1, 0.5), (2, None))}
    assert Analysis(**table, curve=CurveAxes(x="a", y="b", log_x=True)).points == [(1, 0.5)]
    with pytest.raises(ValueError, match="among the columns"):
        Analysis(**table, curve=CurveAxes(x="a", y="c"))


def test_our_own_reader_reads_the_exported_findings_back(run, tmp_path):
    [folder] = export(run.folder.root, out=tmp_path, case="s")
    points = [point for each in read_markups(folder / "agent-findings.mrk.json") for point in each.points_ras]
    assert points == [IN_LARGE, NOWHERE, IN_SPECK]


def test_on_a_slide_each_outcome_is_pictured_and_exported_as_a_class(tmp_path):
    findings = [{"point_px": IN_FOCI[0], "diameter_mm": 1.5}, {"point_px": [30, 480]}]
    run = scored(findings_slides(tmp_path), "run", s=findings, n=[])
    shapes = [[mark.style.shape for mark in picture.marks] for picture in panel_of(run, findings).close_ups]
    assert all(shape in own for shape, own in zip(("dashed", "cross", "plus", "dotted"), shapes, strict=True))
    [folder] = export(run.folder.root, out=tmp_path / "out", case="s")
    marks, lesions = (
        json.loads((folder / f"{n}.geojson").read_text()) for n in ("agent-findings", "reference-lesions")
    )
    assert [each["properties"]["classification"]["name"] for each in lesions["features"]] == [
        f"Reference, {meaning}" for meaning in ("found lesion", "missed lesion", "too small to count")
    ]
    assert marks["features"][0]["properties"]["name"] == "F1 hit on L1: 1.5 mm, confidence 1"
    assert shapely.geometry.shape(lesions["features"][0]["geometry"]).contains(shapely.Point(IN_FOCI[0]))
