"""A share with an interval that stays honest at 0 and 1, where resampling finds no spread."""

import math
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

_Z = NormalDist().inv_cdf(0.975)


def clustered_share(hits: NDArray[np.bool_], groups: NDArray[np.intp]) -> tuple[float, float, float] | None:
    """The share of `hits` and Wilson's 95% interval, on the number of independent cases that they are worth.

    `groups` numbers each case's patient. With one case a patient, this is the plain Wilson interval.
    """
    if not len(hits):
        return None
    share, sizes = float(hits.mean()), np.bincount(groups)
    variance = float(((np.bincount(groups, hits) - share * sizes) ** 2).sum()) / len(hits) ** 2
    # Without any spread between patients to go by, a patient's cases are taken to go together wholly.
    worth = share * (1 - share) / variance if variance > 1e-18 else len(hits) ** 2 / float((sizes**2).sum())
    pull = _Z**2 / min(worth, len(hits))
    centre, half = share + pull / 2, math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return share, max((centre - half) / (1 + pull), 0.0), min((centre + half) / (1 + pull), 1.0)
