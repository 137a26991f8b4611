import numpy as np
import pytest

from overread.imaging.geometry import Grid, PointRAS
from overread.imaging.operations import OperationError
from overread.imaging.operations.measurement import measure_lesions, project, uptake
from overread.imaging.operations.registration import dice
from overread.imaging.operations.segmentation import grow, threshold
from overread.imaging.slices import AXES, PLANES
from overread.imaging.volume import Mask
from tests.imaging.operations.phantoms import GRIDS, ellipsoid, sampled

on_every_grid = pytest.mark.parametrize("grid", GRIDS.values(), ids=GRIDS)
ORIGIN = PointRAS(0, 0, 0)


def mask_of(grid, shape):
    return threshold(sampled(grid, shape), 0.5, None)


@on_every_grid
def test_an_ellipsoids_volume_and_diameters_are_those_of_its_formula(grid):
    [lesion], count = measure_lesions(mask_of(grid, ellipsoid((15.4, 8.4, 20))), "axial", 5)
    assert (count, lesion.measurable) == (1, True)
    assert lesion.volume_ml == pytest.approx(4 / 3 * np.pi * 15.4 * 8.4 * 20 / 1000, rel=0.02)
    assert lesion.diameters.longest_mm == pytest.approx(30.8, abs=1)
    assert lesion.diameters.perpendicular_mm == pytest.approx(16.8, abs=1)


def test_a_lesion_is_measurable_from_ten_millimetres_both_ways_on_two_slices():
    grid = Grid((61, 61, 3), np.array([[1.0, 0, 0, -30], [0, 1, 0, -30], [0, 0, 5, 0], [0, 0, 0, 1]]))
    shapes = [ellipsoid((8, 8, 2)), ellipsoid((8, 8, 9), (0, 0, 2.5)), ellipsoid((20, 4, 30))]
    assert [measure_lesions(mask_of(grid, s), "axial", 1)[0][0].measurable for s in shapes] == [False, True, False]


@on_every_grid
def test_suv_statistics_of_a_hot_core_in_a_warm_ball(grid):
    image = sampled(grid, lambda p: 1 + 3 * ellipsoid(12)(p) + 6 * ellipsoid(4, (0, 0, -6))(p))
    found, core_ml = uptake(threshold(image, 2, None), image), threshold(image, 9, None).volume_ml
    assert (found.min, found.max) == (4, 10)
    assert found.mean == pytest.approx(4 + 6 * (4 / 12) ** 3, abs=0.02)
    assert found.peak == pytest.approx(4 + 6 * core_ml, abs=0.02)


@on_every_grid
def test_a_seed_takes_its_own_ball_and_not_a_hotter_neighbour(grid):
    image = sampled(grid, lambda p: 1 + 4 * ellipsoid(8)(p) + 40 * ellipsoid(5, (18, 0, 0))(p))
    for limits in ({"fraction_of_max": 0.41}, {"lower": 3}):
        grown = grow(image, ORIGIN, radius_mm=25, **limits)
        assert grown.mask.volume_ml == pytest.approx(2.145, rel=0.08)
        assert not grown.confined
    assert grow(image, ORIGIN, radius_mm=12).mask.volume_ml == grown.mask.volume_ml
    assert grow(image, ORIGIN, radius_mm=12, lower=0).confined
    with pytest.raises(OperationError, match="value, 5, is not at least 6"):
        grow(image, ORIGIN, radius_mm=12, lower=6)


@on_every_grid
def test_a_threshold_keeps_to_its_box_and_can_drop_small_parts(grid):
    image = sampled(grid, lambda p: ellipsoid(8)(p) | ellipsoid(3, (18, 0, 0))(p))
    boxed = threshold(image, 1, 1, box_ras=np.array([[25, 9, 9], [12, -9, -9]]))
    assert boxed.centroid == pytest.approx((18, 0, 0), abs=0.6)
    for choice in ({"largest_only": True}, {"least_ml": 1}):
        assert threshold(image, 1, 1, **choice).centroid == pytest.approx((0, 0, 0), abs=0.3)
    with pytest.raises(OperationError, match="outside"):
        threshold(image, 1, 1, box_ras=np.array([[500, 0, 0], [600, 9, 9]]))


@on_every_grid
@pytest.mark.parametrize("plane", PLANES)
def test_a_projection_keeps_one_hot_voxel_in_its_place_unless_the_slab_leaves_it_out(grid, plane):
    image, voxel, normal = sampled(grid, lambda p: 0 * p[..., 0]), (40, 15, 33), AXES[plane][2]
    image.values[voxel], point = 7, grid.ras_of(voxel)
    flat = project(image, plane, -99, 99)
    away = np.delete(flat.grid.ras_of(np.argwhere(flat.values == 7)) - point, normal, axis=1)
    assert len(away) and np.abs(away).max() < 1
    assert np.nanmax(project(image, plane, point[normal] + 3, 99).values) == 0


@on_every_grid
def test_dice_across_grids_is_that_of_two_overlapping_balls(grid):
    first, second = mask_of(grid, ellipsoid(12)), mask_of(GRIDS["oblique"], ellipsoid(12, (6, 0, 0)))
    assert dice(first, second) == pytest.approx(1 - 3 / 8 + 1 / 128, abs=0.01)
    assert dice(first, first) == pytest.approx(1)
    assert dice(first, Mask(np.zeros(grid.shape, bool), grid)) == 0
