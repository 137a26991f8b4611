"""The metrics that the `study` suite reports, with CAMELYON17's pN staging. All but Grounded are MedFlowBench's."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from overread.core.score import Key, Metric, Tally, Totals
from overread.metrics.grading import quadratic_kappa
from overread.suites.study.findings.metrics import FINDINGS_METRICS
from overread.suites.study.response import SUMS_ERROR
from overread.suites.study.types import StudyItem, StudyReference, StudySettings

STAGES = ("pN0", "pN0(i+)", "pN1mi", "pN1", "pN2")


def stage_of(nodes: Sequence[str]) -> str:
    """A patient's pN stage from each lymph node's largest metastasis. Isolated tumour cells do not involve a node."""
    if "macro" in nodes:
        return "pN1" if sum(node in ("micro", "macro") for node in nodes) <= 3 else "pN2"
    return "pN1mi" if "micro" in nodes else "pN0(i+)" if "itc" in nodes else "pN0"


def _node_tally(reference: StudyReference, repeat: int, said: str | None) -> Tally:
    patient = (reference.group, str(repeat), str(reference.patient_stage), str(reference.patient_slides))
    return [((*patient, reference.id, said or ""), 1.0)]


def stage_kappa(keys: Sequence[Key]) -> Callable[[Totals], float]:
    """Quadratic kappa over the patients whose nodes were all scored. An unanswered node leaves its patient unstaged.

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


_MAIN_METRICS = (
    Metric("task", "Task", "The answer is right. With several questions, the share of them."),
    Metric("evidence", "Evidence", "All evidence holds; a negative case is called so, with no point."),
    Metric("strict", "Strict", "The answer is right and its evidence holds: Task, where Evidence passes."),
    Metric("localization", "Localization", "Cases with an outlined lesion: the point is inside one."),
    Metric("grounded", "Grounded", "Strict, and the lesion was visible at the point in a frame before the answer."),
)
_FURTHER_METRICS = (
    Metric("balanced_accuracy", "Balanced accuracy", "Mean recall over the options' coarser groups."),
    Metric(
        "evidence_published",
        "Evidence as published",
        "Localization among the outlined cases that were called positive; n counts all outlined cases.",
    ),
    Metric(
        "stage_kappa", "Stage kappa", "Quadratic kappa of patients' pN stages; n counts their slides.", pool=stage_kappa
    ),
)


def metrics_of(settings: StudySettings) -> list[Metric]:
    metrics = [
        replace(metric, balanced=True, description=f"{metric.description} Averaged over classes.")
        if metric.key in settings.balanced
        else metric
        for metric in ((_MAIN_METRICS[0], *FINDINGS_METRICS) if settings.findings else _MAIN_METRICS)
    ]
    several = settings.questions if len(settings.questions) > 1 else ()
    by_question = [Metric(f"task_{q.key}", f"Task: {q.key.replace('_', ' ')}", "That question alone.") for q in several]
    return [*metrics, *by_question, *[SUMS_ERROR] * settings.recist, *_FURTHER_METRICS]


def further_values(
    item: StudyItem, repeat: int, said: Mapping[str, str], localization: float | Tally | None, settings: StudySettings
) -> dict[str, float | Tally]:
    """One case's values for the metrics that only some benchmarks have."""
    truth, first = item.reference.answers, settings.questions[0]
    values: dict[str, float | Tally] = {}
    if len(settings.questions) > 1:
        values |= {f"task_{key}": float(said.get(key) == answer) for key, answer in truth.items()}
    if group := first.groups.get(truth.get(first.key, "")):
        hit = first.groups.get(said.get(first.key, "")) == group
        values["balanced_accuracy"] = [((group, "sum"), float(hit)), ((group, "cases"), 1.0)]
    if settings.nodal_staging and isinstance(localization, float):
        called = first.key in said and said[first.key] not in settings.negative
        values["evidence_published"] = [(("", "sum"), localization * called), (("", "cases"), float(called))]
    if item.reference.patient_stage:
        values["stage_kappa"] = _node_tally(item.reference, repeat, said.get(first.key))
    return values
