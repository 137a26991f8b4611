"""Published scores for generated text: SacreBLEU, COCO's BLEU and ROUGE-L, and METEOR.

A corpus score is split into counts that add up over cases, and a function of their sum.
"""

import math
import re
import shutil
import subprocess
from collections import Counter
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from overread.errors import InputError, Unavailable, missing_extra

if TYPE_CHECKING:
    from sacrebleu.metrics.bleu import BLEU

_HAN = re.compile(r"[\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff]")


def bleu_statistics(prediction: str, reference: str) -> list[int]:
    """SacreBLEU's counts: prediction length, reference length, matching 1- to 4-grams, and predicted 1- to 4-grams.

    Letter case matters. The tokenizer is `zh` if the reference holds a Chinese character, else `13a`.
    """
    score = _sacrebleu("zh" if _HAN.search(reference) else "13a").sentence_score(prediction, [reference])
    return [score.sys_len, score.ref_len, *score.counts, *score.totals]


def bleu_from_statistics(summed: Sequence[float]) -> float:
    """BLEU from 0 to 1 for one case's statistics or their sum, with effective order and `exp` smoothing."""
    predicted_length, reference_length, *ngrams = (float(number) for number in summed)
    matching, predicted = ngrams[:4], ngrams[4:]
    if matching[0] == 0:
        return 0.0
    # SacreBLEU's exp(log(100)) is 100.00000000000004.
    if matching == predicted and predicted_length >= reference_length:
        return 1.0
    # SacreBLEU takes only whole lengths, and means over repeats are not, so the brevity penalty is ours.
    brevity = math.exp(min(0.0, 1 - reference_length / predicted_length))
    score = _sacrebleu("13a").compute_bleu(matching, predicted, 1, 1, "exp", effective_order=True)  # type: ignore[arg-type]
    return min(1.0, brevity * score.score / 100)


@cache
def _sacrebleu(tokenizer: str) -> "BLEU":
    from sacrebleu.metrics.bleu import BLEU

    return BLEU(tokenize=tokenizer, effective_order=True)


_ORDERS = (1, 2, 3, 4)
# The COCO scorer's guards against zero. They show in the fifth decimal when an order has no match.
_TINY, _SMALL = 1e-15, 1e-9


def coco_words(text: str) -> list[str]:
    """Split for the COCO scores, at white space and before full stops. Case and other punctuation are kept."""
    return text.replace(".", " .").split()


def bleu_counts(prediction: Sequence[str], reference: Sequence[str]) -> list[int]:
    """The counts of `bleu_statistics`, as the COCO caption scorer makes them for report generation papers."""
    matching = [(_ngrams(prediction, n) & _ngrams(reference, n)).total() for n in _ORDERS]
    return [len(prediction), len(reference), *matching, *(max(0, len(prediction) - n + 1) for n in _ORDERS)]


def bleu_scores(summed: Sequence[float]) -> list[float]:
    """BLEU-1 to BLEU-4 of one case's counts, or of their sum over a corpus."""
    length, expected, *ngrams = summed
    matching, predicted = ngrams[:4], ngrams[4:]
    if not matching[0]:
        return [0.0] * 4
    if matching == predicted and length == expected:
        return [1.0] * 4
    brevity = math.exp(min(0.0, 1 - expected / length))
    precisions = [(hit + _TINY) / (said + _SMALL) for hit, said in zip(matching, predicted, strict=True)]
    return [brevity * math.pow(math.prod(precisions[:n]), 1 / n) for n in _ORDERS]


def rouge_l(prediction: Sequence[str], reference: Sequence[str], *, beta: float = 1.2) -> float:
    """The F-measure of the longest common subsequence, with recall weighted by `beta`."""
    common = _common_length(prediction, reference)
    if not common:
        return 0.0
    precision, recall = common / len(prediction), common / len(reference)
    return (1 + beta**2) * precision * recall / (recall + beta**2 * precision)


def _ngrams(words: Sequence[str], n: int) -> Counter[tuple[str, ...]]:
    return Counter(tuple(words[start : start + n]) for start in range(len(words) - n + 1))


def _common_length(first: Sequence[str], second: Sequence[str]) -> int:
    """The bit-parallel method: one integer holds a row of the usual table, with a zero wherever it steps up."""
    places: dict[str, int] = {}
    for position, word in enumerate(second):
        places[word] = places.get(word, 0) | 1 << position
    row = full = (1 << len(second)) - 1
    for word in first:
        matched = row & places.get(word, 0)
        row = ((row + matched) | (row - matched)) & full
    return len(second) - row.bit_count()


_METEOR_COUNTS = 23
# METEOR's English parameters, and its weights for exact, stem, synonym and paraphrase matches.
_ALPHA, _BETA, _GAMMA, _DELTA = 0.85, 0.2, 0.6, 0.75
_WEIGHTS = (1.0, 0.6, 0.8, 0.6)
_CHUNKS = 20
_START_SECONDS, _PAIR_SECONDS = 300, 30


class Meteor:
    """METEOR 1.5's counts, from the Java program that pycocoevalcap ships, run as pycocoevalcap runs it."""

    def __init__(self, *, keep_bars: bool = False) -> None:
        self._keep_bars = keep_bars
        package, java = find_spec("pycocoevalcap"), shutil.which("java")
        if not package or not package.submodule_search_locations:
            raise missing_extra("METEOR scores", "reports")
        if not java:
            raise InputError("METEOR needs Java, which is not on the PATH", fix="Install a Java runtime.")
        jar = Path(next(iter(package.submodule_search_locations))) / "meteor" / "meteor-1.5.jar"
        options = ["-Xmx2G", "-Dfile.encoding=UTF-8", "-Duser.language=en"]
        self._command = [java, *options, "-jar", str(jar), "-", "-", "-stdio", "-l", "en", "-norm"]

    def __call__(self, pairs: Sequence[tuple[str, str]]) -> list[list[float]]:
        """The counts of each (prediction, reference)."""
        if not pairs:
            return []
        lines = "".join(f"SCORE ||| {self._field(reference)} ||| {self._field(said)}\n" for said, reference in pairs)
        seconds = _START_SECONDS + _PAIR_SECONDS * len(pairs)
        try:
            done = subprocess.run(self._command, input=lines.encode(), capture_output=True, timeout=min(seconds, 86400))
            rows = [[float(number) for number in line.split()] for line in done.stdout.splitlines()]
        except (OSError, ValueError, subprocess.TimeoutExpired) as error:
            raise Unavailable("scorer_failed", f"METEOR: {error}") from error
        if [len(row) for row in rows] != [_METEOR_COUNTS] * len(pairs):
            raise Unavailable("scorer_failed", f"METEOR: {done.stderr.decode(errors='replace')[:300]}")
        for row in rows:
            # METEOR charges no fragmentation to a text that matches whole and in order.
            if row[_CHUNKS] == 1 and row[:2] == row[-2:]:
                row[_CHUNKS] = 0.0
        return rows

    def _field(self, text: str) -> str:
        """Three bars and line breaks are the program's separators. It takes fewer bars, if they are kept, for words."""
        if self._keep_bars:
            return " ".join(text.replace("|||", "").split()) or "|"
        return " ".join(text.replace("|", " ").split())


def meteor_score(summed: Sequence[float]) -> float:
    """METEOR of one case's counts, or of their sum over a corpus."""
    chunks, *matched = summed[_CHUNKS:]
    if not all(matched):
        return 0.0
    precision, recall = _weighted_share(summed[0:_CHUNKS:2]), _weighted_share(summed[1:_CHUNKS:2])
    mean = precision * recall / (_ALPHA * precision + (1 - _ALPHA) * recall)
    return float(mean * (1 - _GAMMA * (2 * chunks / sum(matched)) ** _BETA))


def _weighted_share(side: Sequence[float]) -> float:
    """`side` is one text's words and function words, then its matched content and function words by stage."""
    words, function, *stages = side
    matches = zip(_WEIGHTS, stages[::2], stages[1::2], strict=True)
    found = sum(weight * (_DELTA * content + (1 - _DELTA) * other) for weight, content, other in matches)
    return found / (_DELTA * (words - function) + (1 - _DELTA) * function)
