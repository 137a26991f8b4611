import itertools
import math

import numpy as np
import pytest
from sklearn import metrics

from overread.metrics.grading import class_f1, quadratic_kappa


def confusion(true, predicted, classes=4):
    counts = np.zeros((classes, classes + 1))
    np.add.at(counts, (true, predicted), 1)
    return counts


@pytest.mark.parametrize("seed", range(5))
def test_scores_agree_with_scikit_learn(seed):
    generator = np.random.default_rng(seed)
    present = [0, 1, 3]
    true, predicted = generator.choice(present, 60), generator.integers(5, size=60)
    counts = confusion(true, predicted)
    averaged = {"labels": present, "average": "macro"}
    by_class = class_f1(counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)[:-1])
    assert by_class[present].mean() == pytest.approx(metrics.f1_score(true, predicted, **averaged))
    kappa = metrics.cohen_kappa_score(true, predicted % 4, labels=range(4), weights="quadratic")
    assert quadratic_kappa(confusion(true, predicted % 4)) == pytest.approx(kappa)


def test_withholding_any_answer_never_raises_kappa():
    for true in itertools.combinations_with_replacement(range(3), 3):
        for predicted in itertools.product(range(4), repeat=3):
            kappa = quadratic_kappa(confusion(true, predicted, 3))
            for case in range(3):
                withheld = [3 if place == case else answer for place, answer in enumerate(predicted)]
                assert quadratic_kappa(confusion(true, withheld, 3)) <= kappa + 1e-12


@pytest.mark.parametrize("true", [[0, 1, 3], [2, 2]])
def test_full_agreement_scores_one(true):
    assert quadratic_kappa(confusion(true, true)) == 1


def test_no_cases_give_nan_and_a_square_matrix_is_refused():
    assert math.isnan(quadratic_kappa(np.zeros((2, 3))))
    with pytest.raises(ValueError, match="k by k"):
        quadratic_kappa(np.eye(2))
