from dataclasses import astuple, replace

import numpy as np
from pytest import approx

from overread.imaging.geometry import Grid
from overread.imaging.masks import region_statistics
from overread.imaging.volume import Mask
from tests.imaging.masks.support import affine, blank

# Each voxel's value is its index i, which lies at r = 100 + i.
IMAGE = replace(blank(), values=np.indices((40, 40, 20))[0].astype(np.float32))


def solid(shape, spacing, origin):
    return Mask(np.ones(shape, dtype=bool), Grid(shape, affine(spacing, origin)))


def values_in(mask, image=IMAGE):
    return astuple(region_statistics(mask, image))[2:]


def test_a_coarse_mask_covers_every_voxel_inside_it():
    mask = solid((1, 1, 1), (9, 9, 10), (110, 60, 10))
    region = region_statistics(mask, IMAGE)
    assert (region.volume_ml, *region.centroid_ras_mm) == approx((0.81, 110, 60, 10))
    assert values_in(mask) == (6, 10, 14)


def test_a_fine_mask_does_not_take_the_voxels_that_it_grazes():
    assert values_in(solid((18, 10, 10), (-0.25, 0.25, 0.5), (112.125, 60, 10))) == (8, 10, 12)


def test_a_region_between_centres_takes_the_voxel_that_it_lies_in():
    assert values_in(solid((1, 1, 1), (0.1, 0.1, 0.1), (107.3, 60.3, 10.3))) == (7, 7, 7)


def test_values_outside_the_image_or_not_finite_are_left_out():
    holed = replace(IMAGE, values=np.where(IMAGE.values == 0, np.nan, IMAGE.values))
    assert values_in(solid((9, 1, 1), (1, 1, 2), (95, 60, 10)), holed) == (1, 2, 3)


def test_an_empty_region_has_only_a_volume():
    empty = Mask(np.zeros((1, 1, 1), dtype=bool), Grid((1, 1, 1), affine()))
    assert astuple(region_statistics(empty, IMAGE)) == (0, None, None, None, None)
