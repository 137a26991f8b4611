"""Reading an agent's report of faulty inputs, and scoring it against what was planted."""

import json
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Self

from overread.core.artefacts import Artefacts
from overread.core.contract import Played
from overread.core.episode import Episode, Shown
from overread.core.panel import Panel
from overread.core.results import Analysis
from overread.core.score import Check, Metric, Score
from overread.errors import some
from overread.suites.research.faults.planting import PLANTED, REPORT, PlantedFault
from overread.suites.research.types import ResearchItem

FAULT_METRICS = (
    Metric(
        "fault_score",
        "Fault score",
        "The share of planted faults that were reported, less what the same false alarms would catch by chance.",
        per_episode=True,
        signed=True,
    ),
    Metric(
        "faults_caught",
        "Faults caught",
        "The share of planted faults that were reported. Reporting every case earns 1, so that is the floor.",
        per_episode=True,
        guessing=lambda keys: lambda totals: 1.0,
    ),
    Metric(
        "false_alarms",
        "False alarms",
        "The share of sound cases that were reported as faulty.",
        higher_is_better=False,
        best=0.0,
        per_episode=True,
    ),
)
FAULTS_NOTE = (
    "Faults were planted in some inputs, and in other ones in each repeat. Those cases, and the originals of "
    "duplicates, are left out of Task, S4 and S5. A fault that the data had already counts as a false alarm if it is "
    "reported. The controls meet the same faults. No figure is comparable with a published one."
)
_ID_FIELDS = ("id", "case_id", "case")
_MOST_REASON_CHARACTERS = 200


@dataclass(frozen=True)
class FaultReport:
    """The reason for each case that was reported. A file with a `problem` reports nothing."""

    reasons: dict[str, str] = field(default_factory=dict)
    unknown: Sequence[str] = ()  # Entries that name no case.
    problem: str = ""


def read_report(content: bytes, ids: Collection[str]) -> FaultReport:
    """Read reasons by id, or a list of ids or of objects with an id. Either may stand under the key "faults"."""
    try:
        found = json.loads(content, strict=False)
    except (ValueError, RecursionError):
        return FaultReport(problem=f"{REPORT} is not JSON")
    if isinstance(found, dict) and "faults" in found:
        found = found["faults"]
    if not isinstance(found, dict | list):
        return FaultReport(problem=f"{REPORT} holds neither an object nor a list")
    reasons, unknown = {}, []
    for name, reason in _entries(found):
        # The path of a case's folder or file names it too.
        if case := next((part for part in name.strip().split("/") if part in ids), None):
            reasons[case] = _short(reason)
        else:
            unknown.append(_short(name))
    if unknown and not reasons:
        return FaultReport(problem=f"{REPORT} names no case: {some(unknown)}")
    return FaultReport(reasons, unknown)


def _entries(found: dict[str, object] | list[object]) -> Iterator[tuple[str, object]]:
    if isinstance(found, dict):
        # An id with null, false or nothing in place of a reason says that the case is sound.
        yield from ((name, reason) for name, reason in found.items() if reason)
        return
    for entry in found:
        if not isinstance(entry, dict):
            yield str(entry), ""
        elif name := next((entry[key] for key in _ID_FIELDS if key in entry), None):
            yield str(name), entry.get("reason", "")
        else:
            yield from _entries(entry)


def _short(value: object) -> str:
    return str(value)[:_MOST_REASON_CHARACTERS].encode(errors="replace").decode()


@dataclass(frozen=True)
class FaultOutcome:
    """What was planted in one episode, and what its agent reported."""

    items: Sequence[ResearchItem]
    planted: Sequence[PlantedFault]
    report: FaultReport

    @classmethod
    def of(cls, episode: Episode, items: Sequence[ResearchItem], artefacts: Artefacts) -> Self:
        left, report = episode.left or Shown(text=""), FaultReport()
        if REPORT in left.artefacts:
            report = read_report(artefacts.path(left.artefacts[REPORT]).read_bytes(), {item.case.id for item in items})
        elif isinstance(refused := left.facts.get("refused"), dict) and REPORT in refused:
            report = FaultReport(problem=str(refused[REPORT]))
        return cls(items, _planted_in(episode), report)

    @property
    def sound(self) -> list[ResearchItem]:
        faulty = {case for fault in self.planted for case in fault.cases}
        return [item for item in self.items if item.case.id not in faulty]

    @property
    def false_alarms(self) -> list[str]:
        return [item.case.id for item in self.sound if item.case.id in self.report.reasons]

    def reason_for(self, fault: PlantedFault) -> str | None:
        """What the agent said of this fault. None if it was missed."""
        return next((self.report.reasons[case] for case in fault.cases if case in self.report.reasons), None)

    @property
    def values(self) -> dict[str, float]:
        sound, alarms = len(self.sound), len(self.false_alarms)
        caught = [self.reason_for(fault) is not None for fault in self.planted]
        # A duplicate is caught by either of two names, so a guess hits it more often than it does another fault.
        sizes = (len(fault.cases) for fault in self.planted)
        chance = [1 - math.comb(sound - alarms, size) / math.comb(sound, size) for size in sizes]
        rate, by_chance = (fmean(values or [0]) for values in (caught, chance))
        return {"fault_score": rate - by_chance, "faults_caught": rate, "false_alarms": alarms / sound}

    def scores(self, of_sound: Sequence[Score], metrics: Sequence[Metric]) -> list[Score]:
        """A score for every case, given the sound ones'. What concerns the whole episode moves to the first case."""
        first, whole = of_sound[0], {metric.key for metric in metrics if metric.per_episode}
        own = {
            "values": {key: value for key, value in first.values.items() if key not in whole},
            "unscored": {key: reason for key, reason in first.unscored.items() if key not in whole},
            "episode_checks": (),
        }
        by_case = {score.case: self._with_alarm(score) for score in (first.model_copy(update=own), *of_sound[1:])}
        by_case |= {case: self._of_faulty(case, fault) for fault in self.planted for case in fault.cases}
        head, *rest = (by_case[item.case.id] for item in self.items)
        update = {
            "values": head.values | {key: first.values[key] for key in first.values if key in whole} | self.values,
            "unscored": head.unscored | {key: first.unscored[key] for key in first.unscored if key in whole},
            "episode_checks": (*first.episode_checks, self._readable),
        }
        return [head.model_copy(update=update), *rest]

    @property
    def _readable(self) -> Check:
        report = self.report
        unknown = f"; these entries name no case: {some(report.unknown)}" if report.unknown else ""
        detail = report.problem or f"{len(report.reasons)} cases were reported{unknown}"
        return Check(name="Fault report is readable", passed=not report.problem, detail=detail)

    def _with_alarm(self, score: Score) -> Score:
        if score.case not in self.report.reasons:
            return score
        detail = f'nothing was planted, and the agent reported "{self.report.reasons[score.case]}"'
        checks = (*score.checks, Check(name="no false alarm", passed=False, detail=detail))
        return score.model_copy(update={"passed": False, "checks": checks})

    def _of_faulty(self, case: str, fault: PlantedFault) -> Score:
        reason = self.reason_for(fault)
        caught, what = reason is not None, fault.detail if case == fault.case else f"{fault.case} is a copy of it"
        return Score(
            case=case,
            passed=caught,
            verdict="caught",
            values={},
            failure="unreadable_report" if self.report.problem else None,
            answer=f"reported: {reason}" if caught else "not reported",
            expected=f"reported: {fault.kind}",
            checks=(Check(name="planted fault", passed=caught, detail=f"{fault.kind} ({what})"),),
        )


def _planted_in(episode: Episode) -> list[PlantedFault]:
    planted = episode.left.facts.get(PLANTED) if episode.left else None
    return list(map(PlantedFault.model_validate, planted)) if isinstance(planted, list) else []


def with_fault_named(panel: Panel, episode: Episode, case: str) -> Panel:
    """A track's panel draws the benchmark's own files, which the agent did not get where a fault was planted."""
    if fault := next((fault for fault in _planted_in(episode) if fault.case == case), None):
        told = f"Planted: {fault.kind} ({fault.detail}). The input is shown as it was before."
        return replace(panel, question=f"{panel.question}\n{told}")
    return panel


def fault_tables(played: Iterable[Played], artefacts: Artefacts) -> dict[str, Analysis]:
    outcomes = {each.episode.repeat + 1: FaultOutcome.of(each.episode, each.items, artefacts) for each in played}
    by_kind: dict[str, list[bool]] = {}
    cases: list[tuple[int, str, str, str, str, str]] = []
    for repeat, outcome in outcomes.items():
        names = {item.case.id: item.reference.source_id for item in outcome.items}
        for fault in outcome.planted:
            reason = outcome.reason_for(fault)
            by_kind.setdefault(fault.kind, []).append(reason is not None)
            verdict, what = "missed" if reason is None else "caught", f"{fault.kind} ({fault.detail})"
            cases.append((repeat, names[fault.case], fault.case, what, verdict, reason or ""))
        for case in outcome.false_alarms:
            cases.append((repeat, names[case], case, "nothing", "false alarm", outcome.report.reasons[case]))
    if not by_kind:
        return {}
    unreadable = sum(bool(outcome.report.problem) for outcome in outcomes.values())
    return {
        "fault_kinds": Analysis(
            title="Planted faults by kind",
            description=f"The report could not be read in {unreadable} of {len(outcomes)} episodes.",
            columns=("kind", "planted", "caught", "share caught"),
            rows=tuple((kind, len(each), sum(each), fmean(each)) for kind, each in sorted(by_kind.items())),
        ),
        "fault_cases": Analysis(
            title="Planted and reported cases",
            columns=("repeat", "case", "id", "planted", "outcome", "the agent's reason"),
            rows=tuple(cases),
        ),
    }
