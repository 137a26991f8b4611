"""The `research` suite."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from pydantic import JsonValue

from overread.core.artefacts import Artefacts
from overread.core.contract import (
    Assignment,
    AuditHooks,
    Controls,
    Egress,
    OptionRules,
    Played,
    PlayHooks,
    ReportHooks,
    Suite,
)
from overread.core.episode import Episode
from overread.core.files import Files
from overread.core.judge import Judge
from overread.core.panel import Panel
from overread.core.records import checked
from overread.core.results import Analysis
from overread.core.scene import Scene
from overread.core.score import Score
from overread.core.services import Services
from overread.core.submission import Answer
from overread.errors import InputError
from overread.sandbox import require_sandbox
from overread.suites.research.controls import baseline_agent, control_agent
from overread.suites.research.facts import ScoredOutputs, outputs_of
from overread.suites.research.faults.controls import with_fault_reports
from overread.suites.research.faults.planting import REPORT, FaultPlanter, with_seed
from overread.suites.research.faults.scoring import (
    FAULT_METRICS,
    FAULTS_NOTE,
    FaultOutcome,
    fault_tables,
    with_fault_named,
)
from overread.suites.research.needs import shortfalls
from overread.suites.research.options import ResearchOptions
from overread.suites.research.scene import MOST_OUTPUT_BYTES, ResearchScene
from overread.suites.research.scoring import (
    AGENTIC,
    NEED_THE_PROCESS,
    OVERALL,
    STAGE_AND_PUBLISHED_METRICS,
    STAGES,
    analyses_across_runs,
    analyses_of_run,
    score_cohort,
    without_unearned_passes,
)
from overread.suites.research.stages import unearned_checks
from overread.suites.research.trace import FIGURE, PLAN
from overread.suites.research.tracks import Outputs, track_type
from overread.suites.research.types import ResearchCase, ResearchItem, ResearchReference, ResearchSettings

log = logging.getLogger(__name__)

_HOUR = 3600.0
_PORTABLE = ("process_observed", "sandbox", "network", "allow_hosts", "gpu", "rules_version", "setting")
_PROCEDURAL = (*NEED_THE_PROCESS, "agentic_published", "overall_published")
_NO_SHORTCUT = (
    "The shortcut floor equals the blind one: no policy was found that gains from the wording or the headers."
)
_HOLLOW_ROUTINE = (
    "The shortcut floor of the stages is a hollow routine, played with predictions that analyse no image: "
    "a stock plan and figure, and a check that only counts the pilot's bytes."
)


class ResearchSuite(Suite[ResearchCase, ResearchReference, ResearchOptions]):
    name = "research"
    case_type = ResearchCase
    reference_type = ResearchReference
    options_type = ResearchOptions
    option_rules = OptionRules(
        for_submissions={"process_observed": False, "sandbox": "none"},
        portable=frozenset({"tier", *_PORTABLE}),
        dividing=("tier", "scorers", *_PORTABLE),
        before_added={"setting": "original", "rules_version": 1, "allow_hosts": [], "secrets": []},
    )

    def __init__(self, settings: Mapping[str, JsonValue], options: ResearchOptions) -> None:
        super().__init__(settings, options)
        self._settings = checked(ResearchSettings, settings)
        if options.scorers and not track_type(self._settings.track).optional_scorers:
            raise InputError("--scorer applies to the report and enhancement tracks only")
        self._track = track_type(self._settings.track)(self._settings.parameters, options.scorers)
        task, *others = self._track.metrics
        self.metrics = [task, OVERALL, AGENTIC, *STAGE_AND_PUBLISHED_METRICS, *self._track.published_metrics, *others]
        self._plants = options.setting == "planted-faults"
        self._planter: FaultPlanter | None = None  # Made when the assignment is disclosed.
        if self._plants:
            if not options.process_observed:
                cause = "--setting planted-faults alters inputs during a run, and these outputs were made without one"
                raise InputError(cause, fix="Leave it out, or play the agent with `overread run` or `overread serve`.")
            self.metrics = [*FAULT_METRICS, *(each for each in self.metrics if not each.key.endswith("_published"))]

    def start(self, services: Services) -> None:
        require_sandbox(self.options, services.hidden)
        self._track.load_scorers()
        tier = self.options.tier
        for warning in shortfalls(self.options, self._track.guidance(self._settings, tier), tier):
            log.warning("%s", warning)

    def assignments(
        self, items: Sequence[ResearchItem], whole: Sequence[ResearchItem]
    ) -> list[Assignment[ResearchCase]]:
        return [Assignment("cohort", tuple(item.case for item in items), cohort=True)]

    def _disclose(
        self, assignments: Sequence[Assignment[ResearchCase]], whole: Sequence[ResearchItem], files: Files
    ) -> list[Assignment[ResearchCase]]:
        cohort = with_seed(assignments[0], whole)
        self._planter = FaultPlanter(cohort, files.public(), self._settings.track)
        return [cohort]

    def scene(self, assignment: Assignment[ResearchCase], public: Files) -> Scene:
        return ResearchScene(assignment, public, self._track, self._settings, self.options, self._planter)

    def score(
        self, episode: Episode, items: Sequence[ResearchItem], files: Files, judge: Judge, artefacts: Artefacts
    ) -> list[Score]:
        faults = FaultOutcome.of(episode, items, artefacts) if self._plants else None
        # A bundle's record is its sender's word.
        if faults and faults.planted and self._planter and faults.planted != self._planter.faults(episode.repeat):
            cause = "the episode's planted faults are not those of this cohort and repeat"
            raise InputError(cause, fix="Play the whole benchmark, without --limit.")
        outputs = ScoredOutputs(episode, faults.sound if faults else items, self._track, files, artefacts)
        scores = score_cohort(episode, [item.case for item in items], outputs, self._settings, self.options, judge)
        return faults.scores(scores, self.metrics) if faults else scores

    def controls(self, items: Sequence[ResearchItem], files: Files) -> Controls:
        # The controls run our own code, so they need neither the run's sandbox nor its environment.
        kept = self.options.model_dump(include={"tier", "scorers", "rules_version", "setting"})
        if self.options.rules_version > 1:  # The published figures of outputs without a process need like controls.
            kept["process_observed"] = self.options.process_observed
        plain = ResearchSuite(self.settings, ResearchOptions(sandbox="none", **kept))
        plain._planter = self._planter
        controls = replace(self._predicting_controls(items, files), suite=plain)
        return with_fault_reports(controls, self._planter) if self._planter else controls

    def _predicting_controls(self, items: Sequence[ResearchItem], files: Files) -> Controls:
        track = self._track
        policies, note = track.blind(items, files)
        oracle = control_agent(track, items, partial(track.oracle, files), "the references themselves.")
        blind = [control_agent(track, items, partial(policies.__getitem__, n), note) for n in range(len(policies))]
        note = f"The blind floor: {note[0].lower()}{note[1:]} The controls go through every stage unjudged, "
        note += "so the floor of Agentic shows what routine alone earns."
        controls = Controls(oracle, blind, note, judged=False)
        found = None
        with suppress(InputError):  # The other controls fail on the same unreadable reference, and the results say so.
            found = track.shortcut(items, files)
        # Agents that are in both lists play once.
        hollow, routine = blind, ""
        if self.options.rules_version > 1:
            others = track.disguised(items, files)
            disguised = [control_agent(track, items, partial(others.__getitem__, n), note) for n in range(len(others))]
            hollow, routine = [*blind, *disguised], f" {_HOLLOW_ROUTINE}"
        if not found:
            said = "No policy was found that gains from the wording or the headers." if routine else _NO_SHORTCUT
            return replace(controls, shortcut=hollow, shortcut_note=said + routine)
        return replace(
            controls,
            shortcut=[control_agent(track, items, lambda: found.predictor, found.about), *(hollow if routine else ())],
            shortcut_note=f"The shortcut floor: {found.about[0].lower()}{found.about[1:]}{routine}",
            clues={item.reference.task: found.clue for item in items if found.clue},
        )

    def read_submission(self, path: Path) -> list[Answer]:
        """Read a folder of `<id>/<file>`, or one that holds the track's output folder. Links are not followed."""
        if not path.is_dir():
            raise InputError("is not a folder", file=path, fix=f"Give a folder of <id>/{self._track.outputs[0]}.")
        # AutoMedBench spells this folder in two ways.
        inner = (path / name for name in ("agents_outputs", "agent_outputs"))
        root = next((folder for folder in inner if folder.is_dir() and not folder.is_symlink()), path)
        answers = []
        for folder in sorted(each for each in root.glob("[!._]*") if each.is_dir() and not each.is_symlink()):
            named = (folder / name for name in (*self._track.outputs, *self._track.other_names))
            usable = (f for f in named if f.is_file() and not f.is_symlink() and f.stat().st_size <= MOST_OUTPUT_BYTES)
            answers.append(Answer(folder.name, {}, files={file.name: file for file in usable}))
        return answers

    def panel(self, episode: Episode, item: ResearchItem, files: Files, artefacts: Artefacts) -> Panel:
        outputs: Outputs = {}
        with suppress(InputError):  # The score already says that the files are gone.
            outputs = outputs_of(episode, item.case.id, self._track, artefacts)
        panel = with_fault_named(self._track.panel(item, outputs, files), episode, item.case.id)
        return replace(panel, unearned=self._unearned)

    @cached_property
    def _unearned(self) -> dict[str, str]:
        return unearned_checks(self._settings.track, self.options.tier)

    def playing(self) -> PlayHooks:
        sent = Egress("Images that the agent's code can read", hosts=self.options.allow_hosts)
        return PlayHooks(
            default_turns=150,
            default_seconds=self._settings.seconds or _HOUR,
            baseline=partial(baseline_agent, self._track),
            egress=[sent] if self.options.network or sent.hosts else [],
            reproducible=False,
            cannot_host="with --sandbox none, its commands cannot be observed"
            if self.options.sandbox == "none"
            else "",
            scoring_models=self.options.scorers,
            holds_pixels=lambda name: (
                name == FIGURE or (self._settings.track == "enhancement" and name not in (PLAN, REPORT))
            ),
            disclose=self._disclose if self._plants else None,
        )

    def auditing(self) -> AuditHooks:
        # Imported late, since it loads every track.
        from overread.suites.research.audit import audit_cohort, exposure_of

        return AuditHooks(
            exposure=lambda item: exposure_of(item, self._settings.track),
            findings=lambda items, files: audit_cohort(items, files, self._settings),
        )

    def reporting(self) -> ReportHooks:
        return ReportHooks(
            notes=lambda items: [*self._notes(items), *([FAULTS_NOTE] if self._plants else self._published_notes())],
            analyses=self._analyses,
            across=analyses_across_runs,
            stage_metrics=tuple(STAGES),
            judge_divides=True,
            procedural_metrics=_PROCEDURAL if self.options.rules_version > 1 else (),
            shown_table=partial(without_unearned_passes, self._unearned),
        )

    def _published_notes(self) -> list[str]:
        if self.options.rules_version == 1:
            return []
        unjudged = (
            "Agentic and Overall as published go without S1 to S3, as AutoMedBench's scorer does without its judge. "
            "So do their controls. They compare only with other outputs that were made elsewhere."
        )
        return [*([] if self.options.process_observed else [unjudged]), *self._track.published_notes()]

    def _analyses(self, played: Iterable[Played], files: Files, artefacts: Artefacts) -> dict[str, Analysis]:
        episodes = list(played)
        faults = fault_tables(episodes, artefacts) if self._plants else {}
        return faults | analyses_of_run(self.options.tier, episodes)

    def _notes(self, items: Sequence[ResearchItem]) -> list[str]:
        if not self.options.process_observed:
            return ["The outputs were made elsewhere, so S1 to S3 are not observed."]
        confinement = (
            "without a sandbox, so it could reach the references"
            if self.options.sandbox == "none"
            else f"in {self.options.sandbox}"
        )
        if self.options.allow_hosts:
            confinement += f", and was allowed the hosts {', '.join(self.options.allow_hosts)}"
        return [
            f"Tier {self.options.tier}; the code ran {confinement}. Stage items are marked observed or judged. "
            "Stage scores are one per episode, so their intervals need --repeats."
            + " Their n counts episodes, each over the whole cohort, and not cases."
            * (self.options.rules_version > 1)
        ]
