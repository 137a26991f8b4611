from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation

from overread.imaging.geometry import Grid, lattice
from overread.imaging.masks import read_mask
from overread.imaging.operations import OperationError
from overread.imaging.operations.landmarks import Landmarks
from overread.imaging.operations.registration import register
from overread.imaging.operations.search import CoarsePair, best_fit
from overread.imaging.volume import Volume
from overread.imaging.volumes import read_volume

CORNERS = np.array([[0.0, 0, 0], [60, 0, 0], [0, 60, 0], [0, 0, 60]])


def volume(values, origin=(0, 0, 0)):
    affine = np.diag([5.0, 5, 5, 1])
    affine[:3, 3] = origin
    return Volume(values.astype("f4"), Grid(values.shape, affine))


def texture(shape, seed=0):
    return gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.2)


PART = texture((16, 16, 16))


def test_a_part_of_opposite_contrast_is_found_at_the_end_of_a_long_volume_from_either_side():
    whole = texture((20, 20, 70))
    part, whole = volume(-whole[2:18, 3:19, 52:68], (400, 0, 0)), volume(whole)
    points, shift = lattice(part.grid, 3), np.array([10 - 400, 15, 260])
    assert np.abs(register(part, whole, "rigid").transform.to_moving(points) - points - shift).max() < 1
    assert np.abs(register(whole, part, "rigid").transform.to_moving(points + shift) - points).max() < 1


@pytest.mark.parametrize(
    ("small", "large", "why"),
    [
        (PART, texture((20, 20, 30), seed=1), "nowhere better than unrelated"),
        (PART, np.concatenate([PART, PART]), "another 80 mm away"),
        (np.tile(PART[:6], (3, 1, 1)), np.tile(PART[:6], (3, 1, 1)), "another 30 mm away"),
    ],
    ids=["unrelated", "twice", "periodic"],
)
def test_a_fit_in_doubt_is_refused_with_the_cure(small, large, why):
    with pytest.raises(OperationError, match=f"{why}.*fixed_points_ras_mm"):
        best_fit(CoarsePair.of(volume(small), volume(large)))


def test_a_like_outline_with_other_contents_is_no_fit():
    ball = np.linalg.norm(np.indices((16,) * 3) - 7.5, axis=0) < 6.5
    first, second = (volume(ball * (0.1 + np.abs(texture(ball.shape, seed)))) for seed in (1, 2))
    with pytest.raises(OperationError, match="nowhere better than unrelated"):
        best_fit(CoarsePair.of(first, replace(second, values=np.roll(second.values, 1, 0) ** 3)))


def test_a_limb_is_not_placed_on_the_other_limb():
    limb = PART + PART[::-1] + 0.7 * texture(PART.shape, seed=1)
    with pytest.raises(OperationError, match="opposite sides"):
        best_fit(CoarsePair.of(volume(limb), volume(limb[::-1])))


def test_one_rough_pair_of_points_chooses_between_two_places():
    start = Landmarks.of([[40, 40, 40]], [[126, 35, 43]])
    found = register(volume(PART), volume(np.concatenate([PART, PART])), "rigid", start)
    assert found.refined
    assert found.transform.to_moving([40, 40, 40]) == pytest.approx([120, 40, 40], abs=1)


def test_points_that_the_images_do_not_confirm_stand_alone():
    found = register(volume(PART), volume(texture(PART.shape, 1)), "affine", Landmarks.of([[9, 9, 9]], [[12, 9, 9]]))
    assert not found.refined
    assert found.transform.to_moving([0, 0, 0]).tolist() == [3, 0, 0]


def test_three_pairs_give_the_rotation():
    turn = Rotation.from_euler("xyz", (70, -20, 150), degrees=True)
    matrix = Landmarks.of(CORNERS[:3], turn.apply(CORNERS[:3]) + 7).matrix
    assert matrix[:3] == pytest.approx(np.c_[turn.as_matrix(), [7, 7, 7]])


@pytest.mark.parametrize(
    ("fixed", "moving", "why"),
    [
        (CORNERS[:2], CORNERS[1::-1], "contradict"),
        (CORNERS, CORNERS * (-1, 1, 1), "contradict"),
        ([[0, 0, 0], [30, 1, 0], [60, 0, 0]], [[0, 0, 0], [30, 0, 1], [60, 0, 0]], "one line"),
        (np.zeros((3, 3)), np.zeros((3, 3)), "one line"),
    ],
)
def test_points_that_fix_no_rigid_transform_are_refused(fixed, moving, why):
    with pytest.raises(OperationError, match=why):
        Landmarks.of(fixed, moving)


def test_a_real_thigh_mr_is_found_in_its_whole_body_pet(data):
    folders = [data / "soft-tissue-sarcoma-dicom/STS_001" / name for name in ("MR_T2", "FDG_PET")]
    mr, pet = (read_volume(folder / "image") for folder in folders)
    in_mr, in_pet = (
        read_mask(at / "mask", on, roi="GTV_Mass").centroid for at, on in zip(folders, (mr, pet), strict=True)
    )
    assert np.linalg.norm((best_fit(CoarsePair.of(mr, pet)).matrix @ [*in_mr, 1])[:3] - in_pet) < 25
