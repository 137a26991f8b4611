"""A case's lesions and findings with their outcomes in words, alike in the report and in an export.

Both are numbered from 1, as in the score's checks: L1 is the largest lesion, and F1 the first finding that was given.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from overread.suites.study.answers import ParsedSubmission
from overread.suites.study.findings.entries import MarkedFinding
from overread.suites.study.findings.matching import Outcome, match_findings
from overread.suites.study.image_kind import StudyTarget
from overread.suites.study.scoring import has_evidence
from overread.suites.study.types import StoredLesion, StudyItem, StudySettings

LesionOutcome = Literal["found", "missed", "too small"]
FindingOutcome = Outcome | Literal["unjudged"]

_WORDS: dict[FindingOutcome, str] = {
    "hit": "hit on {}",
    "repeat": "second mark in {}",
    "too_small": "in {}, which is too small",
    "beyond_cap": "in {}, beyond the cap",
    "false": "false",
    "unjudged": "not judged",
}


def size_text(diameter_mm: float | None) -> str:
    return "no size" if diameter_mm is None else f"{diameter_mm:.3g} mm" if diameter_mm < 100 else f"{diameter_mm:g} mm"


@dataclass(frozen=True)
class ReviewedFinding:
    name: str
    given: MarkedFinding
    outcome: FindingOutcome
    lesion: str = ""  # The name of the lesion in which its mark lies.

    @property
    def verdict(self) -> str:
        return _WORDS[self.outcome].format(self.lesion)

    def __str__(self) -> str:
        return f"{self.name} {self.verdict}: {size_text(self.given.diameter_mm)}, confidence {self.given.confidence:g}"


@dataclass(frozen=True)
class ReviewedLesion:
    name: str
    stored: StoredLesion
    outline: StudyTarget
    hit: ReviewedFinding | None

    @property
    def outcome(self) -> LesionOutcome:
        return "found" if self.hit else "missed" if self.stored.counts else "too small"

    def __str__(self) -> str:
        size = f": {size_text(self.stored.diameter_mm)}" if self.stored.diameter_mm is not None else ""
        said = f"; {self.hit.name} said {size_text(self.hit.given.diameter_mm)}" if self.hit else ""
        return f"{self.name} {self.outcome}{size}{said}"


@dataclass(frozen=True)
class ReviewedRead:
    lesions: Sequence[ReviewedLesion]
    findings: Sequence[ReviewedFinding]


def review_of(
    reading: ParsedSubmission, item: StudyItem, target: StudyTarget | None, settings: StudySettings
) -> ReviewedRead:
    """Match as the score does. Where the lesions are unknown or their outline is lost, no mark is called false."""
    assert settings.findings
    stored = item.reference.lesions
    if not has_evidence(item.reference, settings) or (stored and target is None):
        return ReviewedRead(
            (), [ReviewedFinding(f"F{n}", given, "unjudged") for n, given in enumerate(reading.findings, 1)]
        )
    matching = match_findings(reading.findings, stored, target, settings.findings.max_marks)
    outcomes = zip(reading.findings, matching.outcomes, matching.lesion_of, strict=True)
    findings = [
        ReviewedFinding(f"F{n}", given, outcome, "" if lesion is None else f"L{lesion + 1}")
        for n, (given, outcome, lesion) in enumerate(outcomes, start=1)
    ]
    lesions = [
        ReviewedLesion(f"L{n}", lesion, part, None if hit is None else findings[hit])
        for n, (lesion, part, hit) in enumerate(zip(stored, matching.parts, matching.finding_of, strict=True), start=1)
    ]
    return ReviewedRead(lesions, findings)
