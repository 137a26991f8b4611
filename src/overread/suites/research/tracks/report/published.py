"""How AutoMedBench scores reports, faults included: "no edema" is edema, and a degree sign is not valid."""

import logging
import re
import string
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from pydantic import Field

from overread.core.records import Record
from overread.core.texts import data_of
from overread.errors import Unavailable
from overread.metrics.generation import bleu_counts, bleu_scores, coco_words, meteor_score, rouge_l
from overread.metrics.report_models import micro_scores
from overread.suites.research.tracks.published import PublishedScore, delivery, rating_of, twin

log = logging.getLogger(__name__)

# A scorer's name and pairs of (prediction, reference), to its numbers for each pair.
Compare = Callable[[str, Sequence[tuple[str, str]]], list[list[float]]]

LIGHTWEIGHT_PARTS = (
    twin("observation_f1", "Observation F1", "Mean F1 of AutoMedBench's 12 observations, read by its patterns."),
    twin("report_similarity", "Report similarity", "Mean ROUGE-L F1 of words in lower case, without punctuation."),
)
SEVEN_PARTS = (
    twin("bleu", "BLEU", "Mean of corpus BLEU-1 to BLEU-4."),
    twin("meteor", "METEOR", "Corpus METEOR 1.5."),
    twin("rouge_l", "ROUGE-L", "Mean F-measure (β = 1.2), where only spaces part words."),
    twin("radgraph_f1", "RadGraph F1", "Mean partial reward, with the first RadGraph model."),
    twin("chexbert_precision", "CheXbert precision", "Micro precision over 14 labels."),
    twin("chexbert_recall", "CheXbert recall", "Micro recall over 14 labels."),
    twin("chexbert_f1", "CheXbert F1", "Micro F1 over 14 labels."),
)
# The published weights of those parts, in their order and under their names in a task's `config.yaml`.
_LIGHTWEIGHT = {"observation_f1": 0.7, "report_similarity": 0.3}
_MICRO = ("micro_average_precision", "micro_average_recall", "micro_average_f1")
_SEVEN = dict.fromkeys(("BLEU", "METEOR", "ROUGE_L", "F1RadGraph", *_MICRO), 0.142857)

_RULES = data_of(__package__, "published.toml")
_HEADING = re.compile(r"^\s*+([A-Z][A-Z /(),-]{1,40})\s*:\s*", re.M)
_FINDINGS_HEADINGS = ("FINDING", "FINDINGS", "REFERENCE FINDINGS", "CHEST, TWO VIEWS")
_WORD = re.compile(r"[a-z0-9]+(?:-[a-z0-9]+)?")


class StagedReport(Record):
    """A reference as the published scorer reads it."""

    findings: str
    observations: tuple[str, ...] | None = Field(default=None, description="Those present, if the source lists them.")


class RatingThresholds(Record):
    good: float = 0.80
    okay: float = 0.55


# The scored part of a valid report, and its reference.
_Pairs = Sequence[tuple[str, StagedReport]]


def score_reports(
    reports: Sequence[str | None],
    references: Sequence[StagedReport],
    weights: Mapping[str, float],
    thresholds: RatingThresholds,
    compare: Compare | None,
) -> PublishedScore:
    """`reports` holds None for each that is missing or not valid. With `compare` the score has seven parts, else two.

    A task's own `weights` apply if they are for these parts.
    """
    metrics, usual = (SEVEN_PARTS, _SEVEN) if compare else (LIGHTWEIGHT_PARTS, _LIGHTWEIGHT)
    keys, parts, unscored = [metric.key for metric in metrics], [0.0] * len(metrics), {}
    pairs = [(scored_part(said), true) for said, true in zip(reports, references, strict=True) if said is not None]
    valid = len(pairs) == len(reports)
    try:
        if valid:
            parts = _seven_parts(pairs, compare) if compare else _lightweight_parts(pairs)
    except Unavailable as error:
        log.warning("The published figures are unscored. %s", error.detail)
        unscored = dict.fromkeys((*keys, "task_published", "resolved_published"), error.reason)
    by_name = dict(zip(usual, parts, strict=True))
    chosen = weights if weights.keys() & usual.keys() else usual
    task = round(sum(weight * by_name.get(name, 0.0) for name, weight in chosen.items()), 4)
    s4, s5 = delivery(round(len(pairs) / len(reports), 4), valid=valid, has_results=bool(pairs))
    basis = f"Task {task:g}, with A from {thresholds.good:g} and B from {thresholds.okay:g}"
    return PublishedScore(
        task=task,
        s4=round(s4, 4),
        s5=s5,
        rating=rating_of(task, thresholds.good, thresholds.okay, valid=valid),
        basis=basis if valid else f"{len(pairs)} of {len(reports)} reports are printable ASCII within the limits",
        parts=dict(zip(keys, parts, strict=True)),
        unscored=unscored,
    )


def valid_text(path: Path | None, min_chars: int, max_chars: int, min_letters: int) -> str | None:
    """A submitted report, or None unless it is printable ASCII within the limits."""
    if path is None:
        return None
    with path.open(encoding="ascii", errors="replace") as stream:
        text = stream.read(max_chars + 1)
    within = min_chars <= len(text) <= max_chars and sum(map(str.isalpha, text)) >= min_letters
    return text if within and text.strip() and set(text) <= set(string.printable) else None


def scored_part(report: str) -> str:
    """The first section of findings that holds text, under a heading in capitals. Without one, the whole report."""
    _, *pieces = _HEADING.split(report)
    sections = zip(pieces[::2], map(str.strip, pieces[1::2]), strict=True)
    return next((text for name, text in sections if text and name.strip() in _FINDINGS_HEADINGS), report.strip())


def observations(text: str) -> set[str]:
    plain = _plain(text)
    return {
        name
        for name, rule in _RULES.items()
        if _pattern(rule["mentioned"]).search(plain)
        and not ("cancels" in rule and _pattern(rule["cancels"]).search(plain))
    }


@cache
def _pattern(source: str) -> re.Pattern[str]:
    spelled_out = re.sub("NO|WITHOUT", lambda cue: rf"{cue[0].lower()} [^.]{{0,120}}\b", source)
    return re.compile(rf"\b(?:{spelled_out})\b")


def _plain(text: str) -> str:
    return " ".join(text.lower().replace("\ufeff", " ").replace("final report", " ").split())


def _lightweight_parts(pairs: _Pairs) -> list[float]:
    """The published scorer looks for the findings a second time, within the findings."""
    f1, similarity = 0.0, 0.0
    for findings, reference in pairs:
        said, true, listed = scored_part(findings), scored_part(reference.findings), reference.observations
        found, expected = (
            observations(said),
            observations(reference.findings) if listed is None else _RULES.keys() & listed,
        )
        f1 += round(micro_scores((len(found & expected), len(found), len(expected)))[2], 4)
        words, wanted = _WORD.findall(_plain(said)), _WORD.findall(_plain(true))
        similarity += round(rouge_l(words, wanted, beta=1.0), 4) if words or wanted else 1.0
    return [round(total / len(pairs), 4) for total in (f1, similarity)]


def _seven_parts(pairs: _Pairs, compare: Compare) -> list[float]:
    texts = [(said, reference.findings) for said, reference in pairs]
    bleu = bleu_scores(_summed([bleu_counts(coco_words(said), coco_words(true)) for said, true in texts]))
    rouge = np.mean([rouge_l(_between_spaces(said), _between_spaces(true)) for said, true in texts])
    # Without any bar, the counts of Overread's own METEOR serve, and Java need not start again.
    of_meteor = "meteor_with_bars" if any("|" in said + true for said, true in texts) else "meteor"
    meteor, labels, graph = (_summed(compare(name, texts)) for name in (of_meteor, "chexbert", "original_radgraph"))
    micro = micro_scores(labels) if labels[0] else (0.0, 0.0, 0.0)
    parts = (sum(bleu) / 4, meteor_score(meteor), rouge, graph[0] / len(pairs), *micro)
    return [round(float(part), 4) for part in parts]


def _summed(rows: Sequence[Sequence[float]]) -> list[float]:
    return [float(total) for total in np.sum(rows, axis=0)]


def _between_spaces(text: str) -> list[str]:
    """The words of the COCO scorer's ROUGE-L, in which a line break joins two words into one."""
    return re.split(" +", text.replace(".", " ."))
