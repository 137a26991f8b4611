"""The tools and the geometry that a person's page gets for volumes."""

import numpy as np
import pytest

from overread.core.benchmark import Benchmark
from overread.imaging.geometry import Grid
from overread.runner.plan import Plan
from overread.suites.study.types import StoredGrid, StudyCase, StudySeries
from overread.suites.study.viewer.volume_page import volume_images
from tests.suites.study.make_first_viewer import make_volumes
from tests.support.reading import reading
from tests.support.studies import IN_LARGE, LARGE, drive, findings_benchmark, one_study

# 80 mm in 160 pixels, so the lesion's point (21, 11) is at x = 80 - 2 * 21 and y = 80 - 2 * 11.
THROUGH_LESION = {"series": "CT", "plane": "axial", "centre_ras": [0, 0, 27], "mm_per_pixel": 0.5, "size": 160}
ON_LESION = (38, 58)


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    """The lesion has 200 HU and an uptake of 6. The MR lies in another frame of reference."""
    return make_volumes(tmp_path_factory.mktemp("volumes"))


def shown(bench, *changes, **options):
    def agent(environment):
        return [environment.call("show", **THROUGH_LESION | change) for change in changes]

    return drive(bench, agent, by_person=True, **options)


def test_only_a_person_gets_the_tools_and_only_their_run_stores_the_option(bench):
    assert drive(bench, lambda environment: environment.call("show", **THROUGH_LESION)).error == "unknown_tool"
    assert "by_person" not in Plan(Benchmark(bench), {}).stored_options
    assert Plan(Benchmark(bench), {"by_person": True}).stored_options["by_person"] is True


def test_a_frame_depends_on_its_own_arguments_alone(bench):
    fusion = {"window": {"width": 1000, "level": 0}, "overlay": {"series": "PET", "window": "auto", "opacity": 0}}
    first, windowed, again = shown(bench, {}, fusion, {})
    assert first.frames[0].record.sha256 == again.frames[0].record.sha256
    assert first.data["windows"] == {"CT": {"width": 400, "level": 40}}
    # 200 HU is 0.9 of the way through the default window, and 0.7 of the way through the other.
    greys = [each.frames[0].image.convert("RGB").getpixel(ON_LESION)[2] for each in (first, windowed)]
    assert greys == pytest.approx([0.9 * 255, 0.7 * 255], abs=0.51)


def test_nothing_is_written_on_a_frame_and_a_fusion_states_its_colours(bench):
    beyond = {"centre_ras": [0, 0, 1000]}
    grey, fused = shown(bench, beyond, beyond | {"overlay": {"series": "PET", "window": {"width": 4, "level": 2}}})
    assert [(each.frames[0].image.mode, each.frames[0].image.getbbox()) for each in (grey, fused)] == [
        ("L", None),
        ("RGB", None),
    ]
    scale = fused.data["colour_scale"]
    assert (grey.data["colour_scale"], scale["low"], scale["high"].split()[0]) == (None, "0", "4")


def test_a_lesion_is_seen_in_the_corner_that_a_label_covers_for_an_agent(tmp_path):
    with reading(one_study(tmp_path), tmp_path / "run") as reader:
        # The lesion is 6 pixels wide, and its middle is 20 pixels from the left and 6 from the top.
        reader.call(**THROUGH_LESION | {"centre_ras": [-100, -138, 27], "mm_per_pixel": 2})
        reader.answer("tumour", marks=[{"point": IN_LARGE}])
    assert reader.results.metrics["grounded"].value == 1


@pytest.mark.parametrize(
    "change",
    [
        {"overlay": {"series": "MR"}},
        {"overlay": {"series": "CT"}},
        {"series": "US"},
        {"window": "liver"},
        {"window": {"width": 0, "level": 0}},
        {"mm_per_pixel": 0},
        {"size": 100_000},
    ],
)
def test_a_view_that_cannot_be_drawn_is_refused_and_the_case_goes_on(bench, change):
    refused, far, then = shown(bench, change, {"centre_ras": [1e6, -1e6, 1e6], "mm_per_pixel": 1e3}, {})
    assert refused.error in ("tool_error", "bad_arguments") and far.frames and then.frames


@pytest.mark.parametrize(("setting", "has_lesion"), [("original", True), ("no-image", False), ("lesion-hidden", False)])
def test_a_setting_alters_the_frames_and_the_values(tmp_path, setting, has_lesion):
    def agent(environment):
        [frame] = environment.call("show", **THROUGH_LESION, window={"width": 100, "level": 150}).frames
        values = environment.call("values_at", series=["CT"], point_ras_mm=IN_LARGE).data["values"]
        return frame.image.getpixel(ON_LESION) == 255, values.get("CT") == 220

    assert drive(findings_benchmark(tmp_path, {"s": (LARGE,)}), agent, by_person=True, setting=setting) == (
        has_lesion,
        has_lesion,
    )


def test_with_a_cue_the_brief_records_only_the_slice_on_which_the_page_opens(tmp_path):
    brief = drive(
        findings_benchmark(tmp_path, {"s": (LARGE,)}),
        lambda environment: environment.brief,
        by_person=True,
        setting="cued",
    )
    positions = [frame.view["tiles"][0]["view"]["centre_ras"][2] for frame in brief.frames]
    assert positions == pytest.approx([brief.data["cue_ras_mm"][2]] * 2, abs=1e-3)


@pytest.mark.parametrize(
    ("third_row", "positions", "expected"),
    [
        ([0, 0, -3, 10], None, [4, 7, 10]),
        ([0, 0, 2, 10], np.array([0, 1, 3.5]), [10, 12, 17]),
        # The middle voxels lie at 2, 4 and 6 mm, and the tilted volume reaches from -1.5 to 8.5 mm.
        ([0, 1, 2, 0], None, [0, 2, 4, 6, 8]),
    ],
)
def test_the_page_scrolls_through_the_stored_slices(third_row, positions, expected):
    grid = Grid((4, 4, 3), np.array([[1.0, 0, 0, 0], [0, 1, 0, 0], third_row, [0, 0, 0, 1]]), positions)
    series = StudySeries(name="CT", file="public/files/a", space=0, geometry=StoredGrid.of(grid))
    [told] = volume_images(StudyCase(id="c", series=(series,), evidence_series="CT"))["series"]
    assert told["slices_mm"]["axial"] == expected and "file" not in told
