"""A patient's pN stage from the largest metastasis in each lymph node, by CAMELYON17's rules."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from overread.core.score import Key, Tally, Totals
from overread.metrics.grading import quadratic_kappa
from overread.suites.study.types import StudyReference

STAGES = ("pN0", "pN0(i+)", "pN1mi", "pN1", "pN2")


def stage_of(nodes: Sequence[str]) -> str:
    """Isolated tumour cells do not make a node count as involved."""
    if "macro" in nodes:
        return "pN1" if sum(node in ("micro", "macro") for node in nodes) <= 3 else "pN2"
    return "pN1mi" if "micro" in nodes else "pN0(i+)" if "itc" in nodes else "pN0"


def node_tally(reference: StudyReference, repeat: int, said: str | None) -> Tally:
    patient = (reference.group, str(repeat), str(reference.patient_stage), str(reference.patient_slides))
    return [((*patient, reference.id, said or ""), 1.0)]


def stage_kappa(keys: Sequence[Key]) -> Callable[[Totals], float]:
    """Over the patients whose nodes are all counted. One unanswered node leaves its patient unstaged.

    When runs are compared, `keys` hold the answers of all of them, and only the totals tell which were given.
    """
    nodes = defaultdict(list)
    for column, key in enumerate(keys):
        nodes[key[:4]].append(column)

    @cache
    def cell(given: tuple[int, ...]) -> int:
        said = [keys[column][5] for column in given]
        called = STAGES.index(stage_of(said)) if all(said) else len(STAGES)
        return STAGES.index(keys[given[0]][2]) * (len(STAGES) + 1) + called

    def value(totals: Totals) -> float:
        counts, weights = np.zeros(len(STAGES) * (len(STAGES) + 1)), totals.tolist()
        for (_, _, _, slides), columns in nodes.items():
            given = tuple(column for column in columns if weights[column])
            if len(given) == int(slides):
                # Patients are resampled whole, so any one node's total is its patient's weight.
                counts[cell(given)] += weights[given[0]]
        return quadratic_kappa(counts.reshape(len(STAGES), -1))

    return value
