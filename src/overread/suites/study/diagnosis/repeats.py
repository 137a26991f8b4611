"""How far the repeats of one case agree."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from overread.core.episode import Episode
from overread.imaging.operations.registration import dice
from overread.suites.study.answers import read_submission
from overread.suites.study.diagnosis.masks import FinalMask
from overread.suites.study.operations.facts import MadeTransform, recorded
from overread.suites.study.types import StudySettings

Row = tuple[str | int | float | None, ...]


def answer_agreement(episodes: Sequence[Episode], settings: StudySettings) -> Row:
    """A missing answer agrees with nothing, so that silence cannot pass for consistency."""
    readings = (read_submission(episode.submission, settings).answers for episode in episodes)
    keys = [question.key for question in settings.questions]
    counts = Counter(tuple(answers.get(key, "?") for key in keys) for answers in readings if answers)
    agreeing = sum(count * (count - 1) for count in counts.values()) / (len(episodes) * (len(episodes) - 1))
    commonest, times = min(counts.items(), key=lambda entry: (-entry[1], entry[0]), default=((), 0))
    return len(episodes), counts.total(), len(counts), ", ".join(commonest) or None, times, round(agreeing, 4)


def registration_spreads(episodes: Sequence[Episode]) -> Iterator[Row]:
    """For each pair of series that two or more repeats registered, by each repeat's last transform of it."""
    landmarks = defaultdict(list)
    for episode in episodes:
        last = {(made.base, made.origin): made for _, made in recorded(episode, MadeTransform)}
        for pair, made in last.items():
            landmarks[pair].append(np.array(made.landmarks_ras))
    for (fixed, moving), found in sorted(landmarks.items()):
        if gaps := [float(np.linalg.norm(a - b, axis=1).mean()) for a, b in combinations(found, 2)]:
            yield fixed, moving, len(found), round(float(np.mean(gaps)), 2), round(max(gaps), 2)


def mask_agreement(finals: Sequence[FinalMask | None]) -> Row:
    """A mask against none is 0. Two without masks, or in different frames of reference, are not compared."""
    scores = []
    for first, second in combinations(finals, 2):
        if first and second:
            scores += [dice(first.mask, second.mask) or 0.0] if first.space == second.space else []
        elif first or second:
            scores.append(0.0)
    mean, least = (round(float(np.mean(scores)), 4), round(min(scores), 4)) if scores else (None, None)
    return len(finals), sum(final is not None for final in finals), len(scores), mean, least
