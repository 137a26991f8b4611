"""The `qa` suite, assembled."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from overread.core.artefacts import Artefacts
from overread.core.contract import Assignment, AuditHooks, Controls, OptionRules, PlayHooks, ReportHooks, Suite
from overread.core.episode import Episode
from overread.core.files import Files
from overread.core.judge import Judge
from overread.core.panel import Mark, Panel, Picture
from overread.core.scene import Scene
from overread.core.score import Score
from overread.core.submission import answer_text
from overread.metrics.boxes import Box
from overread.suites.qa.audit import audit, exposure
from overread.suites.qa.controls import controls
from overread.suites.qa.dependence import by_setting
from overread.suites.qa.options import QAOptions
from overread.suites.qa.scene import (
    SWAPPED_FOR,
    Disclosed,
    Donors,
    QuestionScene,
    brief_text,
    caption,
    note,
    shown_image,
)
from overread.suites.qa.scoring import METRICS, answered_box, score_item, unlettered
from overread.suites.qa.types import ImageFile, QACase, QAItem, QAReference


class QASuite(Suite[QACase, QAReference, QAOptions]):
    name = "qa"
    metrics = METRICS
    case_type = QACase
    reference_type = QAReference
    options_type = QAOptions
    option_rules = OptionRules(
        portable=frozenset({"image_size", "box_convention", "box_order", "setting"}), dividing=("setting",)
    )

    def playing(self) -> PlayHooks:
        return PlayHooks(default_turns=5)

    def auditing(self) -> AuditHooks:
        return AuditHooks(exposure, lambda items, files: audit(items))

    def reporting(self) -> ReportHooks:
        notes = [] if self.options.setting == "original" else [note(self.options.setting)]
        return ReportHooks(notes=lambda items: notes, classes=_classes, across=by_setting)

    def assignments(self, items: Sequence[QAItem], whole: Sequence[QAItem]) -> list[Assignment[QACase]]:
        assignments = super().assignments(items, whole)
        if self.options.setting != "swapped":
            return assignments
        donors = Donors(whole)
        return [
            replace(assignment, disclosed=donors.for_item(item).model_dump(mode="json"))
            for assignment, item in zip(assignments, items, strict=True)
        ]

    def scene(self, assignment: Assignment[QACase], public: Files) -> Scene:
        return QuestionScene(assignment.cases[0], public, self.options, Disclosed.model_validate(assignment.disclosed))

    def score(
        self, episode: Episode, items: Sequence[QAItem], files: Files, judge: Judge, artefacts: Artefacts
    ) -> list[Score]:
        return [score_item(episode, item, self.options, judge) for item in items]

    def controls(self, items: Sequence[QAItem], files: Files) -> Controls:
        return controls(items, self.options)

    def panel(self, episode: Episode, item: QAItem, files: Files, artefacts: Artefacts) -> Panel:
        marks = []
        if item.reference.box:
            image = item.case.images[0]
            marks.append(Mark("reference", _corners(item.reference.box, image)))
            if box := answered_box(answer_text(episode.submission), item, self.options):
                marks.append(Mark("answer", _corners(box, image)))
        pictures = [
            self._picture(source, image, files, () if n else marks)
            for n, (source, image) in enumerate(zip(self._seen(episode, item.case), item.case.images, strict=False))
        ]
        return Panel(episode.brief.text if episode.brief else brief_text(item.case, self.options), pictures)

    def _seen(self, episode: Episode, case: QACase) -> list[str]:
        """The files behind the episode's frames."""
        if self.options.setting == "swapped":
            recorded = episode.brief.facts.get(SWAPPED_FOR) if episode.brief else None
            return list(map(str, recorded)) if isinstance(recorded, list) else []
        return [] if self.options.setting == "no-image" else [image.file for image in case.images]

    def _picture(self, source: str, image: ImageFile, files: Files, marks: Sequence[Mark]) -> Picture:
        options = self.options
        key = f"{source} {options.setting} {options.shown(image)}"
        return Picture(key, partial(shown_image, source, image, files, options), caption(options.setting), marks)


def _classes(item: QAItem, score: Score) -> tuple[str, str] | None:
    if item.case.type not in ("choice", "yes_no"):
        return None
    return item.reference.answer, unlettered(item, score.answer)


def _corners(box: Box, image: ImageFile) -> list[tuple[float, float]]:
    x1, y1, x2, y2 = box
    return [(x / image.width, y / image.height) for x, y in ((x1, y1), (x2, y1), (x2, y2), (x1, y2))]
