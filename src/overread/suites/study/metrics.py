"""The figures that the `study` suite reports. All but Grounded are MedFlowBench's."""

from collections.abc import Mapping
from dataclasses import replace

from overread.core.score import Metric, Tally
from overread.suites.study.staging import node_tally, stage_kappa
from overread.suites.study.types import StudyItem, StudySettings

_EVERYWHERE = (
    Metric("task", "Task", "The answer is right. With several questions, the share of them."),
    Metric("evidence", "Evidence", "All evidence holds; a negative case is called so, with no point."),
    Metric("strict", "Strict", "The answer is right and its evidence holds: Task, where Evidence passes."),
    Metric("localization", "Localization", "Cases with an outlined lesion: the point is inside one."),
    Metric("grounded", "Grounded", "Strict, and the evidence lay in a frame that was shown before the answer."),
)
_WHERE_THEY_APPLY = (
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
        for metric in _EVERYWHERE
    ]
    several = settings.questions if len(settings.questions) > 1 else ()
    by_question = [Metric(f"task_{q.key}", f"Task: {q.key.replace('_', ' ')}", "That question alone.") for q in several]
    return [*metrics, *by_question, *_WHERE_THEY_APPLY]


def further_values(
    item: StudyItem, repeat: int, said: Mapping[str, str], localization: float | Tally | None, settings: StudySettings
) -> dict[str, float | Tally]:
    """One case's part in the metrics that only some benchmarks have."""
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
        values["stage_kappa"] = node_tally(item.reference, repeat, said.get(first.key))
    return values
