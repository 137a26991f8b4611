"""Matching an answer's findings to the reference's lesions. The score, the report and the export all go by this."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from overread.errors import InputError
from overread.suites.study.findings.entries import MarkedFinding
from overread.suites.study.image_kind import StudyTarget
from overread.suites.study.types import StoredLesion

Outcome = Literal["hit", "repeat", "too_small", "false", "beyond_cap"]
"""What became of a finding. A mark in no lesion is "false" wherever it ranks, so "beyond_cap" lies in a lesion."""


@dataclass(frozen=True)
class Matching:
    """Findings are numbered from 0 in the order given, and lesions in the reference's order."""

    findings: Sequence[MarkedFinding]
    outcomes: Sequence[Outcome]  # By finding.
    lesion_of: Sequence[int | None]  # By finding: the lesion in which its mark lies.
    allowed: Sequence[int]  # The findings within the cap, the most confident first.
    lesions: Sequence[StoredLesion]
    finding_of: Sequence[int | None]  # By lesion: the finding that hit it. A lesion that does not count has none.
    parts: Sequence[StudyTarget]  # By lesion: its outline. It is empty if no target was given.

    @property
    def counted(self) -> list[int]:
        """The lesions that are large enough to count."""
        return [n for n, lesion in enumerate(self.lesions) if lesion.counts]

    @property
    def found(self) -> dict[int, MarkedFinding]:
        """The finding that hit each lesion that was hit."""
        return {n: self.findings[finding] for n, finding in enumerate(self.finding_of) if finding is not None}

    @property
    def missed(self) -> list[int]:
        return [n for n in self.counted if self.finding_of[n] is None]

    @property
    def false(self) -> list[MarkedFinding]:
        return [finding for finding, outcome in zip(self.findings, self.outcomes, strict=True) if outcome == "false"]

    @property
    def over_cap(self) -> bool:
        return len(self.findings) - self.outcomes.count("too_small") > len(self.allowed)


def match_findings(
    findings: Sequence[MarkedFinding], lesions: Sequence[StoredLesion], target: StudyTarget | None, max_marks: int
) -> Matching:
    """Give each lesion its most confident mark within the cap. Of equally confident marks, the first given leads.

    A mark in a lesion that is too small takes no place under the cap, or finding it would be penalised.
    `target` outlines `lesions`. It may be None if the case has no lesion, or if there are no findings.
    """
    parts = target.parts() if target else ()
    if (target or findings) and len(parts) != len(lesions):
        problem = f"the reference lists {len(lesions)} lesions, and its mask or outline has {len(parts)}"
        raise InputError(problem, fix="Import the benchmark again.")
    lesion_of = _lesions_at(findings, target, parts)
    outcomes: list[Outcome] = ["false" if at is None or lesions[at].counts else "too_small" for at in lesion_of]
    heeded = (n for n, outcome in enumerate(outcomes) if outcome != "too_small")
    ranked = sorted(heeded, key=lambda n: -findings[n].confidence)
    finding_of: list[int | None] = [None] * len(lesions)
    for rank, n in enumerate(ranked):
        if (lesion := lesion_of[n]) is None:
            continue
        if rank >= max_marks:
            outcomes[n] = "beyond_cap"
        elif finding_of[lesion] is None:
            outcomes[n], finding_of[lesion] = "hit", n
        else:
            outcomes[n] = "repeat"
    return Matching(findings, outcomes, lesion_of, ranked[:max_marks], lesions, finding_of, parts)


def _lesions_at(
    findings: Sequence[MarkedFinding], target: StudyTarget | None, parts: Sequence[StudyTarget]
) -> list[int | None]:
    numbers = np.full(len(findings), -1)
    if target and findings:
        points = np.array([finding.point for finding in findings], dtype=np.float64)
        left = np.flatnonzero(target.contains(points))
        for number, part in enumerate(parts):
            if not left.size:
                break
            inside = np.array(part.contains(points[left]))
            numbers[left[inside]], left = number, left[~inside]
    return [None if number < 0 else number for number in numbers.tolist()]
