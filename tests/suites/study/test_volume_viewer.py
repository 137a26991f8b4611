"""The contract that both volume viewers keep."""

import tempfile
from importlib.util import find_spec
from pathlib import Path

import nibabel
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from tests.conftest import absent
from tests.support.studies import (
    AFFINE,
    IN_LARGE,
    LARGE,
    at,
    drive,
    import_studies,
    lesions,
    one_study,
    score_one,
    values_of,
    write_nifti,
)


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return one_study(tmp_path_factory.mktemp("study"), boxes=[LARGE])


@pytest.fixture(scope="module", params=["builtin", "slicer"])
def viewer(request):
    if request.param == "slicer" and not find_spec("slicer_core"):
        absent('the "slicer" extra is not installed')
    return request.param


def bright_centre(observation, frame=0):
    """The screen position of what is bright. Lettering has no blue, and a colour bar lies at the right edge."""
    blue = np.asarray(observation.frames[frame].image, dtype=float)[..., 2]
    if "scale" in observation.frames[frame].view["tiles"][0]:
        blue[:, -20:] = 0
    weights = np.where(blue > blue.max() / 2, blue, 0)
    y, x = (np.average(index + 0.5, weights=weights) for index in np.indices(blue.shape))
    return {"x": 1000 * x / blue.shape[1], "y": 1000 * y / blue.shape[0]}


@st.composite
def affines(draw):
    """Any rotation, mirroring, spacing and origin, with a gantry's tilt."""
    affine = np.eye(4)
    spacing = [draw(st.floats(0.4, 3)) * draw(st.sampled_from([-1, 1])) for _ in range(3)]
    tilt = np.array([[1, 0, 0], [0, 1, draw(st.sampled_from([0, 0.3]))], [0, 0, 1]])
    affine[:3, :3] = (
        Rotation.from_euler("xyz", [draw(st.floats(-180, 180)) for _ in range(3)], degrees=True).as_matrix()
        @ tilt
        * spacing
    )
    affine[:3, 3] = [draw(st.floats(-900, 900)) for _ in range(3)]
    return affine


@settings(max_examples=25)
@given(
    affines(), st.tuples(*[st.integers(3, 12)] * 3), st.sampled_from(["axial", "coronal", "sagittal"]), st.floats(1, 3)
)
def test_a_point_picked_on_a_frame_is_the_right_ras_point(viewer, affine, voxel, plane, zoom):
    values = np.zeros((16, 17, 18), np.float32)
    values[voxel] = 1000
    truth = nibabel.affines.apply_affine(affine, voxel)

    def agent(environment):
        environment.call("window", width=1000, level=500)
        environment.call("view", plane=plane)
        environment.call("zoom", factor=zoom)
        spot = bright_centre(environment.call("jump", point_ras_mm=truth))
        return environment.call("point_to_ras", **spot).data["point_ras_mm"], environment.call("probe", **spot).data[
            "values"
        ]

    with tempfile.TemporaryDirectory() as folder:
        write_nifti(Path(folder) / "a.nii", values, affine)
        point, probed = drive(
            import_studies(Path(folder), [{"id": "s", "label": "x", "MR": "a.nii"}]), agent, viewer=viewer
        )
    assert point == pytest.approx(truth, abs=0.1) and probed == {"MR": 1000}


@settings(max_examples=8)
@given(
    affines(),
    st.permutations(range(3)),
    st.permutations(range(3)),
    st.tuples(*[st.sampled_from([-1, 1])] * 3),
    st.tuples(*[st.sampled_from([-0.6, -0.5, 0, 0.5, 0.6])] * 3),
)
def test_scores_and_frames_do_not_depend_on_how_the_files_are_stored(
    viewer, affine, image_order, mask_order, flips, offset
):
    mask = lesions(np.s_[20:21, 9:10, 30:31], np.s_[21:25, 10:12, 31:33])
    point = nibabel.affines.apply_affine(affine, np.add((20, 9, 30), offset)).tolist()
    outcomes = []
    for orders in (None, (image_order, mask_order)):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            for n, (file, values) in enumerate((("a.nii", mask * np.int16(90)), ("m.nii", mask))):
                # NIfTI-2 holds 64-bit affines, so that the two copies really are the same object.
                image = nibabel.Nifti2Image(values, affine)
                (image.as_reoriented(np.c_[orders[n], flips]) if orders else image).to_filename(folder / file)
            bench = import_studies(folder, [{"id": "s", "label": "x", "MR": "a.nii", "mask": "m.nii"}])
            frame = drive(
                bench, lambda environment: environment.call("jump", point_ras_mm=point).frames[0].image, viewer=viewer
            )
            outcomes.append(
                (values_of(score_one(bench, "x", at(point)), "localization", "strict"), np.asarray(frame, int))
            )
    assert outcomes[0][0] == outcomes[1][0] and np.abs(outcomes[0][1] - outcomes[1][1]).max() <= 1
    assert outcomes[0][0] == [1, 1] or any(offset)


@pytest.mark.parametrize(
    ("plane", "expected"), [("axial", (250, 375)), ("coronal", (250, 175)), ("sagittal", (375, 175))]
)
def test_the_patients_right_and_front_are_on_the_left_and_the_head_on_top(viewer, bench, plane, expected):
    def agent(environment):
        environment.call("jump", point_ras_mm=IN_LARGE)
        return bright_centre(environment.call("view", plane=plane))

    assert tuple(drive(bench, agent, viewer=viewer).values()) == pytest.approx(expected, abs=2)


def test_measuring_scrolling_and_panning_are_in_millimetres(viewer, bench):
    def agent(environment):
        start = environment.call("view", plane="axial").data["cursor_ras_mm"]
        assert environment.call("measure", x1=0, y1=0, x2=300, y2=400).data["length_mm"] == pytest.approx(40)
        assert environment.call("scroll", slices=-3).data["cursor_ras_mm"][2] == start[2] - 6
        assert environment.call("scroll", slices=999).data["cursor_ras_mm"][2] == 39
        environment.call("zoom", factor=4, x=250, y=375)
        assert environment.call("pan", x=1000, y=500).data["cursor_ras_mm"] == pytest.approx([10, 10, 39], abs=1e-3)
        return environment.call("point_to_ras", x=250, y=375, frame=1).data["point_ras_mm"]

    assert drive(bench, agent, viewer=viewer) == pytest.approx([20, 10, 1], abs=1e-3)


def test_a_position_on_a_contact_sheet_is_in_that_tiles_slice(viewer, bench):
    def agent(environment):
        spot = bright_centre(
            environment.call(
                "contact_sheet",
                start_mm=-40,
                end_mm=40,
                slices=4,
            )
        )
        return spot, environment.call("point_to_ras", **spot).data["point_ras_mm"]

    spot, point = drive(bench, agent, viewer=viewer)
    assert min(spot.values()) > 500 and point == pytest.approx([20, 10, 30], abs=0.2)


def test_the_window_maps_values_to_greys(viewer, bench):
    def grey(environment, **window):
        return environment.call("window", **window).frames[0].image.getpixel((256, 256))[0]

    def agent(e):
        return [grey(e, width=100, level=45), grey(e, preset="ct_brain"), grey(e, level=-20)]

    # A quarter of the way up is 63.75, which Slicer rounds down.
    quarter = {"builtin": 64, "slicer": 63}[viewer]
    assert drive(bench, agent, viewer=viewer) == [quarter, quarter, 255]


@pytest.mark.parametrize(("aligned", "fused"), [((), False), (("ct", "pet"), True)])
def test_series_are_fused_only_when_known_to_share_a_frame_of_reference(viewer, tmp_path, aligned, fused):
    write_nifti(tmp_path / "ct.nii", np.zeros((40, 40, 40), np.int16))
    write_nifti(tmp_path / "pet.nii", lesions(LARGE)[2:], AFFINE + np.eye(4, k=3) * 4)
    bench = import_studies(tmp_path, [{"id": "s", "label": "x", "CT": "ct.nii", "PET": "pet.nii"}], aligned=aligned)

    def agent(environment):
        environment.call("jump", point_ras_mm=IN_LARGE)
        environment.call("window", preset="auto", series="PET")  # The brightest value is then white.
        return environment.call("fuse", series="pet"), environment.call("side_by_side", series="PET")

    fusion, pair = drive(bench, agent, viewer=viewer)
    assert pair.frames[0].image.size == (1024, 512) and ("not known to correspond" in pair.text) != fused
    if fused:
        assert tuple(bright_centre(fusion).values()) == pytest.approx((250, 375), abs=2)
    else:
        assert "not known to share a frame of reference" in fusion.text and not fusion.frames


@pytest.mark.parametrize(
    ("tool", "arguments", "says"),
    [
        ("select_series", {"series": "PET"}, "Series: CT"),
        ("jump", {"point_ras_mm": [0, 0, 99]}, "S -40.0 to 40.0 mm"),
        ("jump", {"point_ras_mm": [0, 0]}, "at least 3 items"),
        ("scroll", {}, "either slices or position_mm"),
        ("window", {"preset": "lungs"}, "ct_lung"),
        ("contact_sheet", {"start_mm": 50, "end_mm": 90}, "covers S from -40.0"),
        ("probe", {"x": 1200, "y": 0}, "less than or equal to 1000"),
        ("point_to_ras", {"x": 1, "y": 1, "frame": 7}, "no frame 7"),
    ],
)
def test_a_bad_argument_comes_back_as_a_usable_error(viewer, bench, tool, arguments, says):
    result = drive(bench, lambda environment: environment.call(tool, **arguments), viewer=viewer)
    assert result.error and says in result.text
