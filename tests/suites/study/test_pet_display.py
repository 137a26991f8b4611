"""Windows for PET, fused frames, contact sheets, zooming on an earlier frame, and what of these counts as a label."""

import numpy as np
import pytest

from overread.core.benchmark import Benchmark
from overread.imaging.geometry import Grid
from overread.imaging.slices import SliceView, Window, uptake_window
from overread.imaging.volume import Volume
from overread.runner.plan import Plan
from overread.suites.study.viewer.images import CaseImages
from overread.suites.study.viewer.screen import tiles_of
from overread.suites.study.visibility import PixelSamples
from overread.suites.study.volume_visibility import VolumeSight
from tests.suites.study.make_first_viewer import make_volumes
from tests.support.studies import AFFINE, IN_LARGE, LARGE, drive, lesions

BODY, BLADDER = lesions(np.s_[2:38, 8:34, 4:38]), lesions(np.s_[18:22, 18:22, 6:10])


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    """CT, MR, and a PET without units: 1 in the body, 6 in the lesion and 41 in the bladder."""
    return make_volumes(tmp_path_factory.mktemp("volumes"))


def last(bench, *calls, **options):
    def agent(environment):
        return [environment.call(tool, **arguments) for tool, arguments in calls][-1]

    return drive(bench, agent, **{"image_size": 128} | options)


def sight_of(bench, frame, version=2):
    plan = Plan(Benchmark(bench), {})
    [item] = plan.items.values()
    images = CaseImages.unaltered(item.case, plan.benchmark.files)
    return VolumeSight(item.case, images, lambda record: frame.image, version=version)


@pytest.mark.parametrize(
    ("values", "in_suv", "top"),
    [
        (BODY + 7 * lesions(LARGE) + 55 * BLADDER, True, 5),
        (9 * BODY, True, 9),  # A brain.
        (3000.0 * BODY + 2e5 * BLADDER, False, 6000),
        (0 * BODY, True, 5),
        (0 * BODY, False, 1),
    ],
)
def test_the_window_of_a_pet_follows_ordinary_tissue_and_not_the_bladder(values, in_suv, top):
    volume = Volume(values.astype(np.float32), Grid(values.shape, AFFINE))
    assert uptake_window(volume, in_suv=in_suv) == Window(top, top / 2)


def test_a_projection_of_a_pet_keeps_its_window_and_takes_another(bench):
    pet = {"series": "PET"}
    chosen = ("window", pet | {"width": 8, "level": 4})
    assert "window 8 at level 4." in last(bench, chosen, ("mip", pet), track="B").text
    assert "window 1800 at level 400." in last(bench, ("mip", {"preset": "ct_bone"}), track="B").text


def test_each_layer_of_a_fusion_has_its_own_window_and_the_caption_states_both(bench):
    fuse, wide = ("fuse", {"series": "PET"}), ("window", {"series": "PET", "width": 8, "level": 4})
    text = last(bench, fuse, wide).text
    assert "window 400 at level 40" in text and "PET runs from 0 (clear) through red and yellow to 8 (white)" in text
    text = last(bench, fuse, wide, ("window", {"preset": "pet_auto"})).text
    assert "window 400 at level 40" in text and "to 2 (white)" in text
    assert "to 8 (white)" in last(bench, fuse, wide, ("contact_sheet", {})).text
    over_pet = [("select_series", {"series": "PET"}), ("fuse", {"series": "CT"}), ("window", {"preset": "ct_brain"})]
    text = last(bench, *over_pet).text
    assert "window 2 at level 1" in text and "CT runs from 0 (clear) through red and yellow to 80" in text
    assert "No PET is on show" in last(bench, ("window", {"preset": "pet_auto"})).text


def test_a_contact_sheet_takes_a_plane_and_zoom_goes_into_one_of_its_tiles(bench):
    sheet, elsewhere = ("contact_sheet", {"plane": "coronal", "slices": 4}), ("select_series", {"series": "PET"})
    assert "CT coronal, 2 slices a row, at A = -30.0, -10.0, 10.0, 30.0 mm" in last(bench, sheet).text
    # The third tile is at the bottom left. R 21 and S 27 lie 19 and 13 mm into its 80.
    place = {"x": 19 / 160 * 1000, "y": 500 + 13 / 160 * 1000}
    shown = last(bench, sheet, elsewhere, ("zoom", {"factor": 4, "frame": 1, **place}))
    assert "CT, coronal at A=10.0" in shown.text and shown.data["cursor_ras_mm"] == pytest.approx([21, 10, 27])
    assert "several slices" in last(bench, sheet, ("zoom", {"factor": 2, "frame": 1})).text
    shown = last(
        bench, ("jump", {"point_ras_mm": IN_LARGE}), ("scroll", {"slices": -9}), ("zoom", {"factor": 2, "frame": 1})
    )
    assert shown.data["cursor_ras_mm"] == pytest.approx(IN_LARGE)


@pytest.mark.parametrize(
    ("call", "covered"),
    [(("fuse", {"series": "PET"}), np.s_[13:22, 120:125]), (("contact_sheet", {"slices": 4}), np.s_[75:105, :1])],
    ids=["colour bar", "border"],
)
def test_a_lesion_is_not_visible_by_what_is_drawn_over_it(bench, call, covered):
    [frame] = last(bench, ("window", {"width": 1, "level": 5000}), call).frames
    tile, lesion = tiles_of(frame.record, SliceView)[0], np.zeros((128, 128), bool)
    lesion[covered] = True
    assert np.asarray(frame.image)[covered].min(axis=(0, 1))[0] > 100
    assert not sight_of(bench, frame).shows_lesion(frame.record, tile, lesion, lesion)


@pytest.mark.parametrize(("drawn", "judged"), [(1, 1), (1, 2), (2, 1), (2, 2)])
def test_the_default_window_is_that_of_the_runs_version(bench, drawn, judged):
    [frame] = last(bench, ("select_series", {"series": "PET"}), viewer_version=drawn).frames
    middle = PixelSamples(np.array([[64.5, 64.5]]), np.array([frame.image.getpixel((64, 64))], float))
    [tile] = tiles_of(frame.record, SliceView)
    assert sight_of(bench, frame, judged).is_default(tile, middle) == (drawn == judged)
