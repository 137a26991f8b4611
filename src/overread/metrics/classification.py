"""Scores of a confusion matrix `counts[true, predicted]`, k by k + 1.

The last column counts cases with no usable answer. A matrix without cases scores NaN.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray


def class_f1(hits: ArrayLike, true: ArrayLike, predicted: ArrayLike) -> NDArray[np.float64]:
    """2TP / (2TP + FP + FN) of each class, from its three counts; 0 for a class that never occurs.

    It takes no matrix, because items with options of their own make thousands of classes.
    No answer is a false negative of its class, and no class's false positive.
    """
    occurrences = np.add(true, predicted, dtype=np.float64)
    return np.asarray(2 * np.asarray(hits) / np.where(occurrences > 0, occurrences, np.inf), dtype=np.float64)


def quadratic_kappa(counts: ArrayLike) -> float:
    """Cohen's kappa with quadratic weights, for classes in their natural order.

    Kappa is 1 - observed / chance disagreement. A case without an answer adds the most that any answer
    could to the first and the least to the second, so it never scores above any answer; the floor is -1.
    Full agreement is 1, even with a single class, where the ratio is 0 / 0.
    """
    matrix = _checked(counts)
    answered, missing, true = matrix[:, :-1], matrix[:, -1], matrix.sum(axis=1)
    if true.sum() == 0:
        return math.nan
    grades = np.arange(len(matrix))
    weights = (grades[:, None] - grades) ** 2
    observed = (weights * answered).sum() + np.maximum(weights.max(axis=1), 1) @ missing
    if observed == 0:
        return 1.0
    chance_by_answer = true @ weights / true.sum()
    chance = chance_by_answer @ answered.sum(axis=0) + chance_by_answer.min() * missing.sum()
    return max(-1.0, float(1 - observed / chance)) if chance > 0 else -1.0


def _checked(counts: ArrayLike) -> NDArray[np.float64]:
    matrix = np.asarray(counts, dtype=np.float64)
    if matrix.ndim != 2 or matrix.shape[1] != matrix.shape[0] + 1:
        raise ValueError(f"Expected a confusion matrix of k by k + 1, got shape {matrix.shape}.")
    return matrix
