import numpy as np
import pytest

import overread
from overread.core.episode import CallStep, Episode, Shown
from overread.suites.study.diagnosis import registration_spreads
from overread.suites.study.operations.workbench import MadeTransform
from tests.support.operations import two_visits
from tests.support.studies import IN_LARGE, at, one_study

REGISTER = ("register", {"fixed": "now", "moving": "before"})
RESAMPLE = ("resample", {"transform": "transform1"})


def diagnosed(bench, out, scripts, track="B"):
    """Each script is the calls of one repeat, and its answer."""
    remaining = list(scripts)

    def agent(environment):
        calls, answer = remaining.pop(0)
        for tool, arguments in calls:
            environment.call(tool, **arguments)
        if answer:
            environment.submit(answer, evidence=at(IN_LARGE))

    pace = overread.Pace(concurrency=1)
    results = overread.run(bench, agent=agent, out=out, options={"track": track}, repeats=len(scripts), pace=pace)
    return {
        key: [dict(zip(table.columns, row, strict=True)) for row in table.rows]
        for key, table in results.analyses.items()
    }


def column(rows, name):
    return [row[name] for row in rows]


def test_milestones_count_only_in_order_and_on_the_transforms_output(tmp_path):
    itself = [("resample", {"source": "before", "onto": "before"}), ("fuse", {"series": "before"})]
    scripts = [
        [("fuse", {"series": "before"})],
        [REGISTER, *itself],
        [("check_fusion", {"first": "now", "second": "R1_before"}), REGISTER, RESAMPLE],
        [REGISTER, RESAMPLE, ("fuse", {"series": "now"})],
    ]
    tables = diagnosed(two_visits(tmp_path), tmp_path / "run", [(calls, "tumour") for calls in scripts])
    assert column(tables["milestones"], "outcome") == ["not registered", "not resampled", "not verified", "complete"]
    assert column(tables["milestones"], "resampled") == [None, None, 3, 2]
    assert column(tables["milestones"], "grade") == [None, "not known", "not known", "not known"]
    [spread] = tables["registration_spread"]
    assert (spread["repeats"], spread["greatest (mm)"]) == (3, 0)
    assert "mask_agreement" not in tables


def test_masks_are_classed_and_compared_over_repeats(tmp_path):
    scripts = [
        [("segment_threshold", {"lower": 0})],
        [("segment_from_seed", {"point_ras_mm": IN_LARGE})],
        [("segment_from_seed", {"point_ras_mm": IN_LARGE, "radius_mm": 1})],
        [("segment_threshold", {"lower": 999})],
    ]
    tables = diagnosed(one_study(tmp_path), tmp_path / "run", [(calls, "tumour") for calls in scripts])
    assert column(tables["mask_classes"], "class") == ["broad", "local", "seed-only", "absent"]
    assert tables["mask_classes"][1]["Dice with outline"] == pytest.approx(2 * 216 / (216 + 243), abs=1e-4)
    pairs = [2 * 216 / 64216, 2 / 64001, 2 / 217, 0, 0, 0]
    assert tables["mask_agreement"][0]["mean Dice"] == pytest.approx(np.mean(pairs), abs=1e-4)
    assert "milestones" not in tables


def test_answers_are_compared_on_any_track_and_silence_agrees_with_nothing(tmp_path):
    bench = one_study(tmp_path)
    tables = diagnosed(bench, tmp_path / "run", [([], a) for a in ("tumour", "C", "cyst", None, None)], track="A")
    [row] = tables.pop("answer_agreement")
    assert (row["answered"], row["commonest"], row["agreement"]) == (3, "tumour", 0.1)
    assert list(tables) == ["hits_by_distance"]
    assert list(diagnosed(bench, tmp_path / "once", [([], "cyst")], track="A")) == ["hits_by_distance"]


def test_the_spread_is_the_distance_between_transforms():
    def episode(shift):
        made = MadeTransform(
            layer="t", method="rigid", fixed="a", moving="b", base="a", origin="b", landmarks_ras=[[shift, 0, 0]]
        )
        call = CallStep(turn=1, tool="register", arguments={}, result=Shown(text="", facts=made.as_facts()))
        return Episode(assignment="s", ending="no_answer", steps=(call,))

    assert list(registration_spreads([episode(0), episode(3), episode(9)])) == [("a", "b", 3, 6, 9)]
