"""What the audit checks in a benchmark of studies."""

from collections import defaultdict
from collections.abc import Sequence

from overread.core.audit import Exposure, Finding
from overread.core.files import Files
from overread.core.flaws import Flaw, findings_of
from overread.core.texts import data_of
from overread.suites.study.audit.regions import region_flaws
from overread.suites.study.audit.tells import tells
from overread.suites.study.medium import Medium
from overread.suites.study.options import StudyOptions
from overread.suites.study.types import StudyItem, StudySettings


def exposure_of(item: StudyItem, settings: StudySettings) -> Exposure:
    """With the first question that counts. A question that all cases share is not the case's own text."""
    scans, answers = [series.file for series in item.case.series], item.reference.answers
    text = item.case.question.text if item.case.question else ""
    for question in settings.questions:
        if question.counts and question.key in answers:
            return Exposure(scans, text, question.options, answers[question.key], categorical=True)
    return Exposure(scans, text)


def audit_studies(
    items: Sequence[StudyItem], files: Files, medium: Medium, settings: StudySettings, options: StudyOptions
) -> list[Finding]:
    tasks: dict[str, list[StudyItem]] = defaultdict(list)
    for item in items:
        tasks[item.reference.task].append(item)
    flaws: list[Flaw] = []
    for members in tasks.values():
        flaws += region_flaws(members, files, medium, settings, options)
        flaws += tells([(item, exposure_of(item, settings.of(item.case)).answer) for item in members])
    return findings_of(flaws, data_of(__name__, "findings.toml") | data_of("overread.imaging", "misplacement.toml"))


__all__ = ["audit_studies", "exposure_of"]
