import numpy as np
import pytest

from overread.imaging.geometry import Grid, PointRAS
from overread.imaging.operations import OperationError
from overread.imaging.operations.measurement import longest_diameter_mm, measure_lesions, project, uptake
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


@on_every_grid
def test_the_longest_axial_diameter_of_a_turned_ellipsoid_is_that_of_its_formula(grid):
    turn = np.array([[0.8, -0.6, 0], [0.6, 0.8, 0], [0, 0, 1]])
    mask = mask_of(grid, lambda points: ellipsoid((15.4, 8.4, 20))(points @ turn)).tight()
    assert longest_diameter_mm(mask, "axial") == pytest.approx(30.8, abs=1)


def mask_at(voxels, affine):
    inside = np.zeros((14, 14, 14), dtype=bool)
    inside[tuple(np.array(voxels).T + 1)] = True
    return Mask(inside, Grid(inside.shape, np.array(affine, dtype=float))).tight()


AXIAL, CORONAL = np.diag([0.7, 0.7, 6, 1]), [[0.7, 0, 0, 0], [0, 0, 6, 0], [0, 0.7, 0, 0], [0, 0, 0, 1]]


@pytest.mark.parametrize(
    ("voxels", "affine", "expected"),
    [
        ([(0, 0, 0)], AXIAL, 0.7),
        ([(0, 0, 0)], CORONAL, 6),
        ([(0, 0, k) for k in range(9)], AXIAL, 0.7),
        ([(i, 0, 0) for i in range(3)], np.eye(4), 3),
        # From centre to centre, and on to where (1 - x)(1 - y) is one half at either end.
        ([(i, i, 0) for i in range(10)], np.eye(4), (9 + 2 * (1 - 0.5**0.5)) * 2**0.5),
        # The longest is not on the slice where RANO's product is greatest.
        ([*((i, j, 0) for i in range(5) for j in range(5)), *((i, 0, 1) for i in range(12))], np.eye(4), 12),
    ],
)
def test_small_and_thin_lesions_are_measured_to_their_edge(voxels, affine, expected):
    assert longest_diameter_mm(mask_at(voxels, affine), "axial") == pytest.approx(expected, abs=0.02)


def test_a_lesion_between_two_cuts_has_the_size_of_its_voxels():
    tilted = [[1, 0, 0, 0], [0, 0.8, -0.6, 0], [0, 0.6, 0.8, 0], [0, 0, 0, 1]]
    assert 1 <= longest_diameter_mm(mask_at([(0, 0, 0), (1, 1, 1)], tilted), "axial") < 2


def test_the_longest_diameter_agrees_with_scikit_image_on_ragged_lesions():
    from scipy.ndimage import gaussian_filter
    from scipy.spatial.distance import pdist
    from skimage.measure import find_contours, regionprops

    inside = gaussian_filter(np.random.default_rng(0).normal(size=(40, 40, 6)), 1.2) > 0.15
    lesions = Mask(inside, Grid(inside.shape, np.diag([0.5, 0.5, 3, 1]))).lesions()
    assert len(lesions) > 5
    for lesion in lesions:
        pieces = [piece for cut in lesion.inside.transpose(2, 0, 1) for piece in regionprops(cut.astype(int))]
        contours = (np.concatenate(find_contours(np.pad(piece.image, 1), 0.5)) for piece in pieces)
        pixels = longest_diameter_mm(lesion, "axial") / 0.5
        assert pixels == pytest.approx(max(pdist(contour).max() for contour in contours), abs=0.15)
        # Its Feret diameter first fills the convex hull with pixels, which can add one at an end.
        assert pixels == pytest.approx(max(piece.feret_diameter_max for piece in pieces), abs=0.5)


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
