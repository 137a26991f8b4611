import numpy as np
import pytest

import overread
from overread.core.frame import FrameRecord
from overread.imaging.operations.registration import Registration, Transform
from overread.suites.study.image_kind import Overlay
from overread.suites.study.operations import Operation, catalogue, workbench
from overread.suites.study.types import StudyCase
from overread.suites.study.viewer.screen import NoArguments
from overread.suites.study.volumes import marks
from tests.support.operations import SHIFT, two_visits
from tests.support.studies import IN_LARGE, at, drive, import_studies, one_study, values_of, write_nifti

B = {"track": "B"}


@pytest.fixture(scope="module")
def visits(tmp_path_factory):
    return two_visits(tmp_path_factory.mktemp("visits"))


def green(shown):
    return (np.asarray(shown.frames[0].image) == (0, 230, 0)).all(axis=-1)


def test_operations_exist_on_track_b_alone(visits):
    a, b, c = (drive(visits, lambda e: {tool.name for tool in e.tools}, track=track) for track in "ABC")
    assert b - a == {each.name for each in catalogue.BUILT_IN if each.kind == "volumes"}
    assert not c
    assert drive(visits, lambda e: e.call("segment_threshold", lower=1).error) == "unknown_tool"


def test_a_mask_is_a_layer_that_is_measured_shown_and_hidden(tmp_path):
    def agent(environment):
        made = environment.call("segment_from_seed", point_ras_mm=IN_LARGE)
        assert made.data["volume_ml"] == pytest.approx(1.728)
        rows, columns = np.nonzero(green(made))
        middle = {"x": (columns.mean() + 0.5) * 1000 / 512, "y": (rows.mean() + 0.5) * 1000 / 512}
        assert environment.call("point_to_ras", **middle).data["point_ras_mm"][:2] == pytest.approx([20, 10], abs=0.2)
        assert environment.call("measure_lesions", mask="mask1").data["lesions"][0]["measurable"]
        values = environment.call("region_statistics", mask="MASK1")
        assert values.data["mean"] == pytest.approx(220)
        assert "SUV" not in values.text
        assert not green(environment.call("hide_layer", layer="mask1")).any()
        assert environment.call("list_layers").data["layers"] == [{"name": "mask1", "kind": "mask", "shown": False}]
        assert green(environment.call("show_layer", layer="mask1")).any()
        assert "is empty" in environment.call("segment_threshold", lower=999).text
        assert "is empty" in environment.call("measure_lesions", mask="mask2").text

    drive(one_study(tmp_path), agent, **B)


def test_a_resampled_series_can_be_fused_and_grounds_an_answer(visits, tmp_path):
    frames = []

    def agent(environment):
        assert environment.call("check_fusion", first="now", second="before").error
        found = environment.call("register", fixed="now", moving="before")
        assert found.data["shift_mm"] == pytest.approx(-SHIFT, abs=0.5)
        assert environment.call("resample", transform="transform1", source="now").error
        assert environment.call("resample", transform="transform1").data["layer"] == "R1_before"
        assert environment.call("check_fusion", first="now", second="R1_before").data["correlation"] > 0.98
        assert not environment.call("fuse", series="now").error
        frames.append(environment.call("jump", point_ras_mm=IN_LARGE).frames[0].record)
        environment.submit("tumour", evidence=at(IN_LARGE))

    results = overread.run(visits, agent=agent, out=tmp_path / "run", options=B)
    assert values_of(results, "strict", "grounded") == [1, 1]
    case = StudyCase.model_validate_json((visits / "public/cases.jsonl").read_text())
    stored = FrameRecord.model_validate_json(frames[0].model_dump_json())
    assert len(marks(stored, case, [Overlay(IN_LARGE)])) == 1


def test_a_series_resampled_away_from_the_evidence_grounds_nothing(visits, tmp_path):
    def agent(environment):
        environment.call("register", fixed="before", moving="now")
        assert "not those of now" in environment.call("resample", transform="transform1").text
        environment.call("jump", point_ras_mm=SHIFT + IN_LARGE)
        environment.submit("tumour", evidence=at(IN_LARGE))

    results = overread.run(visits, agent=agent, out=tmp_path / "run", options=B)
    assert values_of(results, "strict", "grounded") == [1, 0]


@pytest.mark.parametrize(("label", "evidence"), [("tumour", at(IN_LARGE)), ("normal", None)])
def test_a_projection_gives_no_point_and_grounds_nothing(tmp_path, label, evidence):
    def agent(environment):
        assert environment.call("mip", plane="axial", start_mm=26, end_mm=28).frames
        for tool in ("point_to_ras", "probe", "pan"):
            assert "no depth" in environment.call(tool, x=250, y=370).text
        environment.submit(label, evidence=evidence)

    bench = one_study(tmp_path, label) if evidence else one_study(tmp_path, label, boxes=())
    results = overread.run(bench, agent=agent, out=tmp_path / "run", options=B)
    assert values_of(results, "strict", "grounded") == [1, 0]


def test_limits_come_back_as_errors_and_the_episode_goes_on(visits, monkeypatch):
    def agent(environment):
        with monkeypatch.context() as patch:
            patch.setattr(workbench, "SECONDS", 0.001)
            assert "stopped at its limit" in environment.call("segment_from_seed", point_ras_mm=IN_LARGE).text
        monkeypatch.setattr(workbench, "MOST_BYTES", 10)
        assert "no room" in environment.call("segment_threshold", lower=0).text
        return environment.call("list_layers").data["layers"]

    assert drive(visits, agent, **B) == []


def test_a_third_party_adds_an_operation_by_entry_point(visits, tmp_path, monkeypatch):
    (tmp_path / "extra-1.dist-info").mkdir()
    (tmp_path / "extra-1.dist-info/METADATA").write_text("Name: extra\nVersion: 1\n")
    (tmp_path / "extra-1.dist-info/entry_points.txt").write_text(f"[overread.operations]\nlayers = {__name__}:EXTRA\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(catalogue, "_third_parties", catalogue._third_parties.__wrapped__)
    assert drive(visits, lambda environment: environment.call("look").frames, **B)


EXTRA = Operation("look", "Show the slice.", NoArguments, lambda bench, _: bench.port.show())


def test_tissue_is_found_on_the_real_slide(data, tmp_path):
    def agent(environment):
        found = environment.call("detect_tissue")
        assert green(found).any()
        assert not green(environment.call("hide_layer", layer="tissue_HE")).any()
        environment.call("zoom", magnification=20)
        close = environment.call("jump", point_px=found.data["pieces"][0]["point_px"])
        return found.data["share"], np.ptp(np.asarray(close.frames[0].image), axis=-1).mean()

    row = {"id": "s", "label": "skin", "HE": data / "whole-slide/CMU-1-Small-Region.svs"}
    share, colour = drive(import_studies(tmp_path, [row], options=["skin", "lung"]), agent, **B)
    assert 0.25 < share < 0.5
    assert colour > 30


def test_a_shift_is_stated_at_the_centre_of_the_smaller_series(tmp_path, monkeypatch):
    write_nifti(tmp_path / "body.nii.gz", np.arange(8000, dtype=np.int16).reshape(20, 20, 20), np.diag([20, 20, 20, 1]))
    write_nifti(tmp_path / "limb.nii.gz", np.arange(1331, dtype=np.int16).reshape(11, 11, 11), np.diag([2, 2, 2, 1]))
    bench = import_studies(tmp_path, [{"id": "s", "label": "x", "body": "body.nii.gz", "limb": "limb.nii.gz"}])
    # A quarter turn, which takes (50, 60, 70) in the body to the limb's centre, (10, 10, 10).
    turn = Transform(np.array([[0.0, -1, 0, 70], [1, 0, 0, -40], [0, 0, 1, -60], [0, 0, 0, 1]]))
    monkeypatch.setattr(workbench.Workbench, "compute", lambda *_, **__: Registration(turn, None, None))
    found = drive(bench, lambda environment: environment.call("register", fixed="body", moving="limb"), **B)
    assert found.data["shift_mm"] == [40, 50, 60]
    assert "at the centre of limb" in found.text
