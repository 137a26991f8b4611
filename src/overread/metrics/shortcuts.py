"""Ways to answer without an image that several suites share: from the wording, the options, or a list of guesses."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from functools import cache
from itertools import pairwise
from statistics import median
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from overread.metrics.guessing import Feature, beyond_chance, guess_labels
from overread.text import fold_label, words_of

T = TypeVar("T")

_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=。)")
# A word or sentence that fewer patients have than this would be remembered, not guessed.
_FEWEST_PATIENTS = 3
_LONGEST_LIST = 30
# With more cases, the cross-validated model finds any threshold that would change a verdict.
MOST_IN_HINDSIGHT = 300


def positions_by(keys: Iterable[Hashable]) -> list[list[int]]:
    """The positions that share each key, the largest group first."""
    groups = defaultdict(list)
    for n, key in enumerate(keys):
        groups[key].append(n)
    return sorted(groups.values(), key=len, reverse=True)


def evenly(values: Sequence[T], most: int) -> Sequence[T]:
    """At most so many of the values, at even steps."""
    return values[:: max(-(-len(values) // most), 1)]


def wording_features(question: str, options: Sequence[str]) -> dict[str, Feature]:
    """What a question and its options tell. Words include pairs of neighbours, and the mark at the end."""
    words = words_of(question)
    pairs = map(" ".join, zip(["^", *words], words, strict=False))
    return {
        "the wording of the question": fold_label(question),
        "words in the question": frozenset([*words, *pairs, f"$ {question.rstrip()[-1:]}"]),
        "the length of the question": len(words),
        "the options on offer": frozenset(options),
        "the order of the options": "\n".join(options),
    }


def text_features(column: str, text: str) -> dict[str, Feature]:
    """What a cell that the agent is shown tells: as a whole, by its words and their pairs, and by its first number."""
    words, name = words_of(text), f'the shown column "{column}"'
    number = _NUMBER.search(re.sub(r"(?<=\d),(?=\d)", ".", text))
    return {
        name: fold_label(text),
        f"the number in {name}": float(number[0]) if number else None,
        f"words in {name}": frozenset([*words, *map(" ".join, pairwise(words))]),
    }


def guess_options(
    questions: Sequence[str], options: Sequence[Sequence[str]], right: Sequence[int], patients: Sequence[str]
) -> tuple[list[int], str]:
    """The position of the option that looks most like other patients' right ones, and the features that were used."""
    features_of = cache(_option_features)
    cases = [features_of(question, tuple(offered)) for question, offered in zip(questions, options, strict=True)]
    guesses = guess_labels(
        [option for case in cases for option in case],
        [n == truth for case, truth in zip(cases, right, strict=True) for n in range(len(case))],
        [patient for case, patient in zip(cases, patients, strict=True) for _ in case],
    )
    shares = iter(guesses.shares)
    chances = ([next(shares).get(True, 0.0) for _ in case] for case in cases)
    return [each.index(max(each)) for each in chances], guesses.used


def _option_features(question: str, options: Sequence[str]) -> list[dict[str, Feature]]:
    asked, words = set(words_of(question)), [frozenset(words_of(option)) for option in options]
    uses = Counter(word for each in words for word in each)
    lengths = [len(option) for option in options]
    usual = median(lengths)
    forms = [(option[:1].isupper(), option[-1:].isalnum(), bool(_NUMBER.search(option))) for option in options]
    relative: dict[str, Sequence[float]] = {
        "the length of the options": lengths,
        "the words that an option shares with the question": [len(each & asked) / (len(each) or 1) for each in words],
        "the words that an option shares with the others": [
            sum(uses[word] for word in each) / (len(each) or 1) for each in words
        ],
        "the option whose length stands out": [abs(length - usual) for length in lengths],
        "the option whose form stands out": [forms.count(form) for form in forms],
        "the size of the options' numbers": [float(at[0]) if (at := _NUMBER.search(text)) else 0 for text in options],
    }
    return [
        {
            "the position of the options": n,
            "the text of the options": option,
            **{name: _standing(values[n], values) for name, values in relative.items()},
            "words in the options": words[n],
        }
        for n, option in enumerate(options)
    ]


def _standing(value: float, values: Sequence[float]) -> float:
    """Where a value stands among its fellows, from -1 for the only lowest to 1 for the only highest."""
    return sum((value > other) - (value < other) for other in values) / max(len(values) - 1, 1)


def widespread(parts: Iterable[Iterable[str]], patients: Sequence[str]) -> list[str]:
    """The words or sentences that several patients have, the commonest first. `parts` are each case's."""
    had = Counter(part for part, _ in {(part, p) for each, p in zip(parts, patients, strict=True) for part in each})
    return sorted((part for part, n in had.items() if n >= _FEWEST_PATIENTS), key=lambda part: (-had[part], part))


def listed_words(shares: Mapping[str, float], allowed: Collection[str]) -> str:
    """The list of words with the highest expected token F1, given the chances of some normalised answers."""
    answers = [(answer.split(), share) for answer, share in shares.items()]
    worth: dict[str, float] = defaultdict(float)
    for words, share in answers:
        for word in dict.fromkeys(words):
            worth[word] += share / (len(words) + 2)
    ranked = sorted((word for word in worth if word in allowed), key=lambda word: -worth[word])[:_LONGEST_LIST]
    if not ranked:
        return ""
    found = np.array([[word in words for word in ranked] for words, _ in answers]).cumsum(axis=1)
    f1 = found / np.add.outer([len(words) for words, _ in answers], np.arange(1, len(ranked) + 1))
    return " ".join(ranked[: 1 + int((np.array([share for _, share in answers]) @ f1).argmax())])


def listed_sentences(texts: Sequence[str], patients: Sequence[str]) -> str:
    """The commonest sentences, up to the texts' mean length, below which BLEU has a penalty."""
    listed, room = [], sum(map(len, texts)) / len(texts)
    for sentence in widespread(map(_SENTENCE_END.split, texts), patients):
        if room <= 0:
            break
        listed.append(sentence)
        room -= len(sentence) + 1
    return " ".join(listed)


def best_threshold(
    features: Sequence[Mapping[str, Feature]], labels: Sequence[str], weights: Sequence[float]
) -> list[str]:
    """Each case's answer by the one threshold on a number that is right most often on these very cases.

    It is empty if no threshold beats the commonest label. `weights` say what a right answer is worth.
    """
    names, codes = np.unique(labels, return_inverse=True)
    worth = np.eye(len(names))[codes] * np.array(weights)[:, None]
    highest, answers = worth.sum(axis=0).max(), list[str]()
    for name in features[0]:
        numbers = np.array([at for case in features if isinstance(at := case.get(name), int | float)], dtype=float)
        if len(numbers) < len(features) or not np.ptp(numbers):
            continue
        above = numbers > np.unique(numbers)[:-1, None]
        low, high = ~above @ worth, above @ worth
        totals = low.max(axis=1) + high.max(axis=1)
        if totals[cut := totals.argmax()] > highest + 1e-9:
            highest = totals[cut]
            answers = names[np.where(above[cut], high[cut].argmax(), low[cut].argmax())].tolist()
    return answers


def covering(hits: NDArray[Any], most: int) -> list[int]:
    """Greedily choose up to `most` rows that together hit the most columns. A hit may be partial, as an IoU is."""
    earned = hits.astype(float)
    chosen = [int(earned.sum(axis=1).argmax())]
    while len(chosen) < most and (gains := np.maximum(earned - earned[chosen].max(axis=0), 0).sum(axis=1)).any():
        chosen.append(int(gains.argmax()))
    return chosen


def clue_of(cases: Sequence[int], gain: Callable[[int], float], used: Sequence[str], patients: Sequence[str]) -> str:
    """What a policy used where it gained most on these cases, or "" if its gains may be chance."""
    gains = [gain(n) for n in cases]
    if not gains or not beyond_chance(gains, [patients[n] for n in cases]):
        return ""
    totals: dict[str, float] = defaultdict(float)
    for n, gained in zip(cases, gains, strict=True):
        totals[used[n]] += gained
    return max(totals, key=lambda name: totals[name])
