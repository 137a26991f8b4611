"""The form of `Suite` that version 0.1 taught, in which every hook is a member of its own.

Plug-ins that import it from here keep working. New ones should use `overread.core.Suite`, which documents each hook.
"""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import JsonValue

from overread.core import contract
from overread.core.artefacts import Artefacts
from overread.core.audit import Exposure, Finding
from overread.core.benchmark import C, R
from overread.core.contract import AnyItem, AnySuite, Assignment, Controls, Options, Played, RunScores
from overread.core.environment import Agent
from overread.core.episode import Episode
from overread.core.files import Files
from overread.core.results import Analysis
from overread.core.score import Score
from overread.core.services import Services
from overread.core.submission import Answer, AnswerTable
from overread.errors import InputError

__all__ = ["AnyItem", "AnySuite", "Assignment", "Controls", "Played", "RunScores", "Suite"]


class FlatSuite(contract.Suite[C, R, Options]):
    """Gives the flat hooks their defaults, and hands them to Overread in the groups that it asks for."""

    default_turns: int | None = None
    default_seconds: float | None = None
    reproducible = True
    results_from: Literal["cases", "references", "services"] = "cases"
    outside_code: str | None = None
    judge_divides = False
    leading_metrics: Sequence[str] = ()
    stage_metrics: Sequence[str] = ()
    submission_options: ClassVar[Mapping[str, JsonValue]] = {}
    audit_options: ClassVar[Mapping[str, JsonValue]] = {}
    portable_options: ClassVar[frozenset[str]] = frozenset()
    dividing_options: ClassVar[Sequence[str] | None] = None

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        rules = contract.OptionRules(
            cls.submission_options, cls.audit_options, cls.portable_options, cls.dividing_options
        )
        if rules != contract.OptionRules():
            cls.option_rules = rules

    def plan(self, items: Sequence[AnyItem]) -> list[Assignment[C]]:
        return super().assignments(items, items)

    def plan_within(self, items: Sequence[AnyItem], whole: Sequence[AnyItem]) -> list[Assignment[C]]:
        return self.plan(items)

    def assignments(self, items: Sequence[AnyItem], whole: Sequence[AnyItem]) -> list[Assignment[C]]:
        return self.plan_within(items, whole)

    def read_submission(self, path: Path) -> list[Answer]:
        from overread.sources.submissions import read_answers  # A plug-in's `super()` call expects the answers.

        return read_answers(path, AnswerTable())

    def connect(self, services: Services) -> None:
        pass

    def prepare(self, hidden: Sequence[Path]) -> None:
        pass

    def start(self, services: Services) -> None:
        self.connect(services)
        self.prepare(services.hidden)

    def baseline(self) -> Agent | None:
        return None

    def holds_pixels(self, artefact: str) -> bool:
        return False

    def playing(self) -> contract.PlayHooks:
        return contract.PlayHooks(
            default_turns=self.default_turns,
            default_seconds=self.default_seconds,
            baseline=self.baseline,
            # Version 0.1 took an option of this name to open the network, so restricted data must stay guarded.
            egress=[contract.Egress("The suite's data")] if getattr(self.options, "network", False) else [],
            reproducible=self.reproducible,
            results_from=self.results_from,
            outside_code=self.outside_code,
            holds_pixels=self.holds_pixels,
        )

    def exposure(self, item: AnyItem) -> Exposure:
        return Exposure()

    def audit(self, items: Sequence[AnyItem], files: Files) -> list[Finding]:
        return []

    def auditing(self) -> contract.AuditHooks:
        return contract.AuditHooks(self.exposure, self.audit)

    def notes(self, items: Sequence[AnyItem]) -> list[str]:
        return []

    def classes(self, item: AnyItem, score: Score) -> tuple[str, str] | None:
        return None

    def analyses(self, played: Iterable[Played], files: Files, artefacts: Artefacts) -> dict[str, Analysis]:
        return {}

    @classmethod
    def across(cls, runs: Sequence[RunScores]) -> dict[str, Analysis]:
        return {}

    def export(self, episode: Episode, item: AnyItem, files: Files, artefacts: Artefacts) -> dict[str, bytes]:
        raise InputError(f'the suite "{self.name}" has no evidence to export')

    def reporting(self) -> contract.ReportHooks:
        return contract.ReportHooks(
            notes=self.notes,
            classes=self.classes,
            analyses=self.analyses,
            across=self.across,
            export=self.export,
            leading_metrics=self.leading_metrics,
            stage_metrics=self.stage_metrics,
            judge_divides=self.judge_divides,
        )


Suite = FlatSuite
