import numpy as np
import pytest
from scipy import ndimage

from overread.metrics import segmentation_scores


@pytest.mark.parametrize("seed", range(120))
def test_near_and_far_surfaces_score_as_by_a_distance_transform(seed):
    random = np.random.default_rng(seed)
    shape = [(300,), (70, 60), (30, 26, 22), (9, 8, 7, 6)][seed % 4]
    spacing = random.choice([0.1, 0.8, 1, 1, 2.5, 7], len(shape))
    tolerance = random.choice([0, 1, 2, 4.1, 30, np.inf])
    field = ndimage.gaussian_filter(random.normal(size=shape), random.uniform(0.5, 4))
    true = field > np.quantile(field, random.uniform(0.3, 0.95))
    predicted = np.roll(true, random.integers(0, 12), 0) | (random.random(shape) < random.choice([0, 0.001, 0.02]))
    a, b = (mask & ~ndimage.binary_erosion(mask) for mask in (predicted, true))
    directed = [ndimage.distance_transform_edt(~end, spacing)[start] for start, end in ((a, b), (b, a))]
    layouts = (np.ascontiguousarray, np.asfortranarray, lambda array: array[::-1].copy()[::-1])
    pair = (layouts[random.integers(3)](np.pad(mask, (3, 1))) for mask in (predicted, true))
    score = segmentation_scores(*pair, spacing, tolerance_mm=tolerance)[1]
    assert score.hd95 == pytest.approx(max(np.percentile(distances, 95) for distances in directed), abs=1e-9)
    assert score.surface_dice == np.mean(np.concatenate(directed) <= tolerance * (1 + 1e-6))
    assert (score.predicted_voxels, score.reference_voxels) == (predicted.sum(), true.sum())
