"""The `study` suite, and the scene in which an agent reads one case."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path

from pydantic import JsonValue

from overread.core.artefacts import Artefacts
from overread.core.contract import (
    Assignment,
    AuditHooks,
    ChallengeHooks,
    Controls,
    OptionRules,
    PlayHooks,
    ReportHooks,
    Suite,
)
from overread.core.environment import Agent
from overread.core.episode import Episode
from overread.core.files import Files
from overread.core.frame import Frame
from overread.core.judge import Judge
from overread.core.panel import Panel
from overread.core.reading import ReadingHooks
from overread.core.records import checked
from overread.core.scene import Observation, Scene
from overread.core.score import Score
from overread.core.services import Services
from overread.core.submission import Answer, AnswerTable
from overread.core.texts import text_of
from overread.errors import InputError
from overread.imaging.operations.bundle import read_bundle
from overread.imaging.overlay import draw_cue
from overread.imaging.slicer import require_slicer
from overread.suites.study.alterations import AlteredCases
from overread.suites.study.answers import findings_form, read_episode, read_submission, yes_no_form
from overread.suites.study.audit import audit_studies, exposure_of
from overread.suites.study.controls import controls_of
from overread.suites.study.diagnosis import analyses
from overread.suites.study.export import files_for
from overread.suites.study.findings.baseline import mark_blobs
from overread.suites.study.findings.controls import FindingsControls
from overread.suites.study.findings.entries import POINT_KEYS
from overread.suites.study.findings.panel import findings_panel
from overread.suites.study.findings.review import review_of
from overread.suites.study.findings.scoring import findings_note, score_findings, unearned_checks
from overread.suites.study.findings.tools import MarkTools
from overread.suites.study.image_kind import ImageKind, evidence_overlays
from overread.suites.study.metrics import metrics_of
from overread.suites.study.named_frames import named_frame
from overread.suites.study.operations import check_options, operation_tools
from overread.suites.study.options import StudyOptions
from overread.suites.study.pixels import EpisodePixels
from overread.suites.study.readers import readers_answers
from overread.suites.study.reading import StudyForm
from overread.suites.study.regions import asks_a_question
from overread.suites.study.response import SUMS, scored_sums, with_sums
from overread.suites.study.scoring import first_classes, has_evidence, score_study
from overread.suites.study.slides import SLIDES
from overread.suites.study.types import StudyCase, StudyItem, StudyReference, StudySettings
from overread.suites.study.unit_mixup import mixup_notes
from overread.suites.study.viewer.forms import in_positions
from overread.suites.study.viewer.images import Alteration, CaseImages
from overread.suites.study.viewer.volumes import UndrawnViewer
from overread.suites.study.volumes import VOLUMES

log = logging.getLogger(__name__)

# An agent that makes one call a turn needs about four for a lesion: to go there, look closer, measure and mark.
_TURNS, _TURNS_PER_MARK = 20, 4
_OUTLINED = "outlined"


class _StudyScene(Scene):
    """A case in its viewer. On Track C there are no tools, and the brief shows montages."""

    frames_may_shrink = True

    def __init__(
        self,
        case: StudyCase,
        images: CaseImages,
        image_kind: ImageKind,
        settings: StudySettings,
        options: StudyOptions,
        *,
        outlined: bool = True,
    ) -> None:
        self._asks_for_point = settings.asks_for_point(outlined=outlined)
        self._case = case
        self._settings = settings
        self._options = options
        self._cue = images.alteration.cue
        self._viewer = image_kind.viewer(case, images, options)
        self.tools = () if options.track == "C" else self._viewer.tools()
        if settings.findings and options.track != "C":
            self.tools = [*self.tools, *MarkTools(self._viewer, case.evidence_series, settings.findings).tools()]
        if options.track == "B":
            self.tools = [*self.tools, *operation_tools(self._viewer, options)]
        self.tools = [in_positions(tool, options.positions) for tool in self.tools]
        if options.by_person:
            self.tools = [*self.tools, *self._viewer.page_tools()]
        keys = tuple(field.key for field in settings.fields)
        self.submission = yes_no_form(keys) if keys else image_kind.submission
        if settings.findings:
            self.submission = findings_form(settings.kind)
        if settings.recist:
            self.submission = with_sums(self.submission)

    def brief(self) -> Observation:
        shown = self._viewer.montages() if self._options.track == "C" else self._viewer.opening_view()
        if self._cue:
            shown = self._with_cue(shown)
        case, settings = self._case, self._settings
        text = text_of(
            __package__,
            "brief.jinja",
            case=case,
            settings=settings,
            options=self._options,
            shown=shown.text,
            asks_for_point=self._asks_for_point,
        )
        facts = {
            "kind": settings.kind,
            "question": settings.questions[0].text,
            "options": settings.questions[0].options,
            "questions": {question.key: question.options for question in settings.questions},
            "fields": [field.key for field in settings.fields],
            "negative": settings.negative,
            "evidence_series": case.evidence_series,
            **({"shown": case.shown} if case.shown else {}),
            "max_points": self._options.max_points,
        }
        if settings.findings:
            facts["findings"] = settings.findings.model_dump()
        return Observation(text, shown.frames, {**facts, **shown.data})

    def _with_cue(self, shown: Observation) -> Observation:
        """Add the cue, in words that are the same for a lesion and a decoy, and a frame with ticks that aim at it."""
        near, place = self._viewer.show_point(self._cue)
        [frame] = near.frames
        name = "findings_cue.jinja" if self._settings.findings else "cue.jinja"
        text = text_of(__package__, name, case=self._case, point=list(self._cue), frame=frame.view["number"])
        key = "cue_ras_mm" if self._settings.kind == "volumes" else "cue_px"
        data = {**shown.data, **near.data, "frames": [*shown.data["frames"], frame.view], key: list(self._cue)}
        ticked = Frame(draw_cue(frame.image, place), frame.view)
        return Observation(f"{shown.text}\n{near.text}\n{text}", (*shown.frames, ticked), data)

    def delivered(self, observation: Observation) -> Observation:
        return self._viewer.screen.delivered(observation)

    def close(self) -> None:
        self._viewer.close()


def _disclosed(assignment: Assignment[StudyCase]) -> tuple[Alteration, bool]:
    """How the run's setting alters the case, and whether the benchmark has outlines."""
    alteration = Alteration.model_validate(
        {key: told for key, told in assignment.disclosed.items() if key != _OUTLINED}
    )
    return alteration, bool(assignment.disclosed.get(_OUTLINED, True))


def _may_have_outlines(items: Sequence[StudyItem]) -> bool:
    try:
        return any(item.reference.region for item in items)
    except InputError:  # A public half does not tell, and a point that was never asked for would cost the score.
        return True


class StudySuite(Suite[StudyCase, StudyReference, StudyOptions]):
    name = "study"
    case_type = StudyCase
    reference_type = StudyReference
    options_type = StudyOptions
    option_rules = OptionRules(
        for_submissions={"track": "C", "viewer_version": 1},
        for_people={"by_person": True},
        portable=frozenset({"track", "viewer", "image_size", "setting", "positions", "viewer_version", "by_person"}),
        dividing=("track", "viewer", "bundle_sha256", "max_points", "setting"),
        before_added={"viewer_version": 1, "positions": "thousandths", "by_person": False},
    )

    def __init__(self, settings: Mapping[str, JsonValue], options: StudyOptions) -> None:
        super().__init__(settings, options)
        self._settings = checked(StudySettings, settings)
        self.metrics = metrics_of(self._settings)
        self._image_kind = VOLUMES if self._settings.kind == "volumes" else SLIDES
        self._judges_pixels = True  # Otherwise each frame counts as a view that hides nothing.
        self._altered = AlteredCases(options.setting, self._settings)

    def scene(self, assignment: Assignment[StudyCase], public: Files) -> Scene:
        [case] = assignment.cases
        alteration, outlined = _disclosed(assignment)
        images = CaseImages(case, public, self.options.setting, alteration)
        return _StudyScene(case, images, self._image_kind, self._settings.of(case), self.options, outlined=outlined)

    def _form(self, assignment: Assignment[StudyCase]) -> StudyForm:
        [case], (alteration, outlined) = assignment.cases, _disclosed(assignment)
        settings = self._settings.of(case)
        return StudyForm(case, self._image_kind, settings, self.options, cue=alteration.cue, outlined=outlined)

    def score(
        self, episode: Episode, items: Sequence[StudyItem], files: Files, judge: Judge, artefacts: Artefacts
    ) -> list[Score]:
        [item] = items
        target = self._image_kind.target_of(item, files) if episode.submission is not None else None
        case, settings = item.case, self._settings.of(item.case)
        # Drawing frames again never runs a MONAI bundle, whose code needs the user's consent.
        plain = self.options.model_copy(update={"bundle": None})

        def scene() -> Scene:
            return _StudyScene(case, self._altered.images(case, files.public()), self._image_kind, settings, plain)

        stateless = ("show",) if self.options.by_person else ()
        with closing(EpisodePixels(episode, artefacts, scene, stateless)) as pixels:
            images = CaseImages.unaltered(case, files)
            checks = (call.result for call in episode.calls if call.tool == "check_fusion")
            in_magenta_and_green = {frame.sha256 for shown in checks for frame in shown.frames}
            sight = (
                self._image_kind.sight(case, images, pixels, in_magenta_and_green, self.options.viewer_version)
                if self._judges_pixels
                else None
            )
            scorer = score_findings if settings.findings else score_study
            score = scorer(episode, item, target, images, sight, settings, self.options)
        return [scored_sums(score, episode.submission, item.reference)]

    def controls(self, items: Sequence[StudyItem], files: Files) -> Controls:
        fitting = FindingsControls if self._settings.findings else None
        controls = controls_of(items, files, self._image_kind, self._settings, self.options, fitting)
        # The controls use no MONAI bundle, so scoring never opens the folder that a run's options name.
        plain = copy(self)
        plain.options = self.options.model_copy(update={"bundle": None})
        # A setting may hide what the oracle looks at, and the ceiling is still that of the benchmark.
        plain._judges_pixels = self.options.setting == "original"
        undrawn = copy(plain)
        undrawn._judges_pixels = False
        if self._image_kind is VOLUMES:
            undrawn._image_kind = replace(VOLUMES, viewer=UndrawnViewer)
        return replace(controls, suite=plain, blind_suite=undrawn)

    def read_submission(self, path: Path) -> AnswerTable:
        def check(answers: list[Answer]) -> None:
            if self._settings.findings and len({answer.id for answer in answers}) < len(answers):
                log.warning("%s: ids repeat. Give each case one row, with all its findings in one list.", path)
            readings = (read_submission(answer.fields, self._settings) for answer in answers)
            if any(reading.point or reading.points or reading.fields or reading.findings for reading in readings):
                return
            if self._settings.findings:
                log.warning(
                    '%s: no row has findings that can be read. They belong under "findings", as a list such as '
                    '[{"%s": [...]}]. --column findings=NAME takes another column.',
                    *(path, POINT_KEYS[self._settings.kind]),
                )
            else:
                log.warning('%s: no row has evidence that can be read. It belongs under "evidence".', path)

        named = [question.key for question in self._settings.questions] + [field.key for field in self._settings.fields]
        named += ["findings"] if self._settings.findings else []
        named += [SUMS] if self._settings.recist else []
        return AnswerTable(("evidence", "point_ras_mm", "key_slices_mm", "points_px", *named), check)

    def panel(self, episode: Episode, item: StudyItem, files: Files, artefacts: Artefacts) -> Panel:
        case, kind, settings = item.case, self._image_kind, self._settings.of(item.case)
        reading, target, images = read_episode(episode, settings), None, self._altered.images(case, files)
        with suppress(InputError):  # The score already says that the mask cannot be read.
            target = kind.target_of(item, files)
        lines = [f"{column}: {text}" for column, text in case.shown.items()]
        lines += [f"{question.text} ({', '.join(question.options)})" for question in settings.questions]
        if settings.findings:
            panel = findings_panel("\n".join(lines), item, images, kind, review_of(reading, item, target, settings))
            panel = replace(panel, unearned=unearned_checks(episode, reading, item))
        else:
            overlays, pictures = evidence_overlays(reading, target), kind.pictures(case, images, reading, target)
            panel = Panel("\n".join(lines), pictures, lambda frame: kind.marks(frame, case, overlays))
        return replace(panel, pictures=list(map(self._altered.captioned, panel.pictures)), named_by=named_frame)

    def start(self, services: Services) -> None:
        check_options(self._settings, self.options)
        if self.options.bundle:
            found = read_bundle(Path(self.options.bundle)).sha256
            if self.options.bundle_sha256 not in (None, found):
                raise InputError("has changed since the run was made", file=self.options.bundle)
            self.options = self.options.model_copy(update={"bundle_sha256": found})
        if self.options.viewer == "slicer":
            if self._settings.kind != "volumes":
                raise InputError("3D Slicer shows volumes, and this benchmark holds slides", fix="Leave out --viewer.")
            require_slicer()

    def playing(self) -> PlayHooks:
        marks = self._settings.findings.max_marks if self._settings.findings else 0
        reading = ReadingHooks(
            form=lambda assignment: self._form(assignment).form(),
            submission=lambda assignment, entries: self._form(assignment).submission(entries),
        )
        return PlayHooks(
            default_turns=_TURNS + _TURNS_PER_MARK * marks,
            baseline=self._baseline,
            outside_code=self.options.bundle,
            challenge=self._challenge(),
            disclose=self._disclose,
            reading=reading if self.options.track == "A" else None,
        )

    def auditing(self) -> AuditHooks:
        return AuditHooks(
            exposure=lambda item: exposure_of(item, self._settings.of(item.case)),
            findings=lambda items, files: audit_studies(items, files, self._image_kind, self._settings, self.options),
        )

    def reporting(self) -> ReportHooks:
        return ReportHooks(
            notes=self._notes,
            advice=lambda scores: mixup_notes(scores, self.options),
            classes=lambda item, score: first_classes(item.reference, score, self._settings.of(item.case)),
            analyses=lambda played, files, artefacts: analyses(
                played, files, artefacts, self._image_kind, self._settings, self.options
            ),
            export=self._export,
            readers_answers=lambda reads, files: readers_answers(reads, files, self._image_kind, self._settings),
            leading_metrics=("froc",) if self._settings.findings else ("strict",),
            # FROC does not depend on the label, so Task cannot confirm it.
            confirming_metrics=("grounded_recall",) if self._settings.findings else ("grounded", "task"),
            unused_options=("max_points",) if self._settings.findings or self._settings.kind == "volumes" else (),
        )

    def _challenge(self) -> ChallengeHooks:
        if not self._settings.findings:
            return ChallengeHooks("task", self._has_region)
        one_label = [len(question.options) for question in self._settings.questions] == [1]
        return ChallengeHooks("lesion_recall", self._has_region, of_marks=True, label=None if one_label else "task")

    def _disclose(
        self, assignments: Sequence[Assignment[StudyCase]], whole: Sequence[StudyItem], files: Files
    ) -> list[Assignment[StudyCase]]:
        """Where no case has an outline, no brief asks for a point. All cases are told alike, so none is given away."""
        altered = self._altered.disclose(assignments, whole, files)
        if self.options.viewer_version < 2 or self._settings.fields or _may_have_outlines(whole):
            return altered
        return [replace(each, disclosed={**each.disclosed, _OUTLINED: False}) for each in altered]

    def _has_region(self, item: StudyItem) -> bool:
        return bool(item.reference.region) and asks_a_question(item, self._settings.of(item.case))

    def _baseline(self) -> Agent:
        if self.options.track == "C":
            raise InputError("the classical baseline uses the viewer's tools", fix="Run it on --track A.")
        rules = self._settings.findings
        return partial(mark_blobs, rules=rules) if rules else self._image_kind.baseline

    def _export(self, episode: Episode, item: StudyItem, files: Files, artefacts: Artefacts) -> dict[str, bytes]:
        return files_for(
            episode, item, files, artefacts, self._settings.of(item.case), by_person=self.options.by_person
        )

    def _notes(self, items: Sequence[StudyItem]) -> list[str]:
        without_outline = sum(not has_evidence(item.reference, self._settings.of(item.case)) for item in items)
        notes = (
            [f"{without_outline} of the cases have no outline, and count for Task alone."] if without_outline else []
        )
        if rules := self._settings.findings:
            notes.append(findings_note(items, rules))
        if self.options.track == "C":
            notes.append(f"Track C: no viewer was used, so Grounded{' recall' if rules else ''} is not observed.")
        else:
            viewer = "3D Slicer's slice logic" if self.options.viewer == "slicer" else "the built-in viewer"
            notes.append(f"Track {self.options.track}, in {viewer}.")
            notes += ["The tools took positions in a frame's pixels."] if self.options.positions == "pixels" else []
        if self.options.by_person:
            notes.append("A frame counts as seen however briefly it was on screen, even if nobody looked at it.")
        return notes + self._altered.notes(items)
