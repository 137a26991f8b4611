"""What the audit checks in a research task."""

from collections.abc import Sequence

from overread.core.audit import Exposure, Finding
from overread.core.files import Files
from overread.core.flaws import Flaw, findings_of
from overread.core.texts import data_of
from overread.errors import InputError
from overread.suites.research.audit.reach import Reach, is_text
from overread.suites.research.audit.references import CHECKS
from overread.suites.research.tracks.vqa.track import QUESTION, Asked
from overread.suites.research.types import ResearchItem, ResearchSettings, TrackName


def exposure_of(item: ResearchItem, track: TrackName) -> Exposure:
    # A bare array has no header, and is no image that the common checks can open.
    scans = [file for file in item.case.files.values() if not is_text(file) and not file.endswith(".npy")]
    truth = item.reference.truth
    if track != "vqa":
        return Exposure(scans, answer=str(truth.get("findings", "")))
    asked, answer = Asked.model_validate(item.case.documents[QUESTION]), str(truth["answer"])
    categorical = bool(asked.options) or answer.casefold() in ("yes", "no")
    return Exposure(scans, asked.question, list(asked.options.values()), asked.options.get(answer, answer), categorical)


def audit_cohort(items: Sequence[ResearchItem], files: Files, settings: ResearchSettings) -> list[Finding]:
    flaws: list[Flaw] = []
    reach = Reach(files)
    for item in items:
        try:
            reach.note(item)
            for check in CHECKS[settings.track](item, settings.parameters, reach):
                flaws.append(Flaw(check, item.reference.source_id))
        except InputError:
            flaws.append(Flaw("case_unreadable", item.reference.source_id))
    flaws += (Flaw("reference_public", source_id) for source_id in reach.exposed())
    return findings_of(flaws, data_of(__name__, "findings.toml") | data_of("overread.imaging", "misplacement.toml"))


__all__ = ["audit_cohort", "exposure_of"]
