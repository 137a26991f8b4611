"""The figures that the `qa` suite reports. Pooled ones are computed per task, then averaged over tasks."""

from collections.abc import Callable, Sequence

import numpy as np

from overread.core.score import Key, Metric, Tally, Totals, index_of
from overread.metrics.generation import bleu_from_statistics
from overread.metrics.grading import class_f1


def class_tally(task: str, truth: str, said: str | None) -> Tally:
    tally: Tally = [((task, truth.casefold(), "true"), 1.0)]
    if said is not None:
        tally.append(((task, said.casefold(), "said"), 1.0))
    if said == truth:
        tally.append(((task, truth.casefold(), "hit"), 1.0))
    return tally


def _over_classes(keys: Sequence[Key], *, guessing: bool) -> Callable[[Totals], float]:
    label = index_of([key[:2] for key in keys])
    task = index_of([name for name, _ in dict.fromkeys(key[:2] for key in keys)])
    parts = [np.array([key[2] == part for key in keys]) for part in ("hit", "true", "said")]

    def value(totals: Totals) -> float:
        hit, true, said = (np.bincount(label, totals * part) for part in parts)
        present = true > 0
        classes = np.bincount(task, present)
        if not present.any():
            return float("nan")
        # Guessing in proportion to the labels gives each class its share as F1, so a task's F1s sum to 1.
        summed = np.ones(len(classes)) if guessing else np.bincount(task, class_f1(hit, true, said) * present)
        return float(np.mean(summed[classes > 0] / classes[classes > 0]))

    return value


def bleu_tally(task: str, statistics: Sequence[int]) -> Tally:
    return [((task, str(position)), float(count)) for position, count in enumerate(statistics)]


def _corpus_bleu(keys: Sequence[Key]) -> Callable[[Totals], float]:
    column = {key: position for position, key in enumerate(keys)}
    tasks = sorted({key[0] for key in keys})
    rows = np.array([[column[task, str(position)] for position in range(10)] for task in tasks])

    def value(totals: Totals) -> float:
        scores = [bleu_from_statistics(summed) for summed in totals[rows] if summed.any()]
        return sum(scores) / len(scores) if scores else float("nan")

    return value


METRICS = (
    Metric(
        "accuracy",
        "Accuracy",
        "Share of items answered correctly. Open answers must match after normalising; "
        "a box needs IoU 0.5, a text BLEU 0.5.",
    ),
    Metric(
        "macro_f1",
        "Macro-F1",
        "Choice and yes/no items: F1 averaged over each task's classes, then over tasks.",
        pool=lambda keys: _over_classes(keys, guessing=False),
        guessing=lambda keys: _over_classes(keys, guessing=True),
    ),
    Metric("token_f1", "Token F1", "Open items: overlap of words with the reference."),
    Metric("iou", "IoU", "Box items: mean intersection over union with the reference box."),
    Metric("bleu", "BLEU", "Text items: corpus BLEU of each task, averaged over tasks.", pool=_corpus_bleu),
    Metric(
        "judged_accuracy",
        "Judged accuracy",
        "Accuracy when a judge model decides whether open and text answers mean the same as the reference.",
        judged=True,
    ),
)
