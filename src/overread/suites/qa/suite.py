"""The `qa` suite, with its report panel and its audit checks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from pydantic import JsonValue

from overread.core.alterations import REGION_SETTINGS
from overread.core.artefacts import Artefacts
from overread.core.audit import Exposure, Finding, found
from overread.core.contract import (
    Assignment,
    AuditHooks,
    ChallengeHooks,
    Controls,
    OptionRules,
    Played,
    PlayHooks,
    ReportHooks,
    Suite,
)
from overread.core.episode import Episode
from overread.core.files import Files
from overread.core.judge import Judge
from overread.core.panel import Mark, Panel, Picture
from overread.core.reading import ReadersAnswers, ReadingHooks
from overread.core.scene import Scene
from overread.core.score import Score
from overread.metrics.boxes import Box
from overread.suites.qa.controls import controls
from overread.suites.qa.options import QAOptions
from overread.suites.qa.reading import entered_submission, reading_form
from overread.suites.qa.regions import alterations, has_region
from overread.suites.qa.scene import (
    ALTERATION,
    SWAPPED_FOR,
    ItemAlteration,
    QuestionScene,
    brief_text,
    donor_pool,
    setting_caption,
    setting_note,
    shown_image,
)
from overread.suites.qa.scoring import IOU_CORRECT, METRICS, answered_box, expected, score_item, unlettered
from overread.suites.qa.types import ImageFile, QACase, QAItem, QAReference
from overread.text import fold_label

_SMALLEST_SIDE_PX = 3


class QASuite(Suite[QACase, QAReference, QAOptions]):
    name = "qa"
    metrics = METRICS
    case_type = QACase
    reference_type = QAReference
    options_type = QAOptions
    option_rules = OptionRules(
        portable=frozenset({"image_size", "box_convention", "box_order", "setting"}), dividing=("setting",)
    )

    _left_out = ""  # A note on the cases that the setting cannot alter.

    def playing(self) -> PlayHooks:
        disclose = self._disclose if self.options.setting in REGION_SETTINGS else None
        reading = ReadingHooks(reading_form, partial(entered_submission, options=self.options))
        challenge = ChallengeHooks("accuracy", has_region)
        return PlayHooks(default_turns=5, disclose=disclose, challenge=challenge, reading=reading)

    def _disclose(
        self, assignments: Sequence[Assignment[QACase]], whole: Sequence[QAItem], files: Files
    ) -> list[Assignment[QACase]]:
        altered, self._left_out = alterations(self.options.setting, [each.id for each in assignments], whole, files)
        return [_disclosing(each, altered[each.id]) for each in assignments if each.id in altered]

    def auditing(self) -> AuditHooks:
        return AuditHooks(_exposure, _findings)

    def reporting(self) -> ReportHooks:
        notes = [] if self.options.setting == "original" else [setting_note(self.options.setting)]
        return ReportHooks(
            notes=lambda items: list(filter(None, [*notes, self._left_out])),
            classes=_classes,
            readers_answers=_readers_answers,
        )

    def assignments(self, items: Sequence[QAItem], whole: Sequence[QAItem]) -> list[Assignment[QACase]]:
        assignments = super().assignments(items, whole)
        if self.options.setting != "swapped":
            return assignments
        donors = donor_pool(whole)
        return [
            _disclosing(assignment, ItemAlteration(donors=donors.for_item(item)))
            for assignment, item in zip(assignments, items, strict=True)
        ]

    def scene(self, assignment: Assignment[QACase], public: Files) -> Scene:
        return QuestionScene(
            assignment.cases[0], public, self.options, ItemAlteration.model_validate(assignment.disclosed)
        )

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
            if box := answered_box(episode, item, self.options):
                marks.append(Mark("answer", _corners(box, image)))
        facts = episode.brief.facts if episode.brief else {}
        altered = ItemAlteration.model_validate(facts.get(ALTERATION, {}))
        pictures = [
            self._picture(source, item.case, n, files, altered, () if n else marks)
            for n, source in enumerate(self._shown_files(facts, item.case)[: len(item.case.images)])
        ]
        return Panel(episode.brief.text if episode.brief else brief_text(item.case, self.options), pictures)

    def _shown_files(self, facts: Mapping[str, JsonValue], case: QACase) -> list[str]:
        """The file that each of the episode's frames was made from. `facts` are those of its brief."""
        setting = self.options.setting
        if setting == "swapped":
            return list(map(str, recorded)) if isinstance(recorded := facts.get(SWAPPED_FOR), list) else []
        unseen = setting == "no-image" or (setting in REGION_SETTINGS and ALTERATION not in facts)
        return [] if unseen else [image.file for image in case.images]

    def _picture(
        self, source: str, case: QACase, position: int, files: Files, altered: ItemAlteration, marks: Sequence[Mark]
    ) -> Picture:
        options, image, drawn = self.options, case.images[position], altered.on_image(case, position)
        key = f"{source} {options.setting} {image.shown_size(options.image_size)}" + (f" {drawn}" * any(drawn))
        load = partial(shown_image, source, image, files, options, *drawn)
        return Picture(key, load, setting_caption(options.setting), marks)


def _disclosing(assignment: Assignment[QACase], altered: ItemAlteration) -> Assignment[QACase]:
    return replace(assignment, disclosed=altered.model_dump(mode="json", exclude_unset=True))


def _classes(item: QAItem, score: Score) -> tuple[str, str] | None:
    if item.case.type not in ("choice", "yes_no"):
        return None
    return item.reference.answer, unlettered(item, score.answer)


def _readers_answers(reads: Sequence[Played], files: Files) -> list[ReadersAnswers]:
    [item], scores = reads[0].items, [read.scores[0] for read in reads]
    case, truth = item.case, item.reference.answer
    if case.type in ("choice", "yes_no"):
        given = ["" if score.failure else unlettered(item, score.answer) for score in scores]
        return [ReadersAnswers(truth, given, case.options or ("yes", "no"))]
    if case.type != "open":
        return []
    accepted = [score.passed or score.values["judged_accuracy"] == 1 for score in scores]
    given = [truth if right else fold_label(score.answer) for score, right in zip(scores, accepted, strict=True)]
    return [ReadersAnswers(truth, given)]


def _corners(box: Box, image: ImageFile) -> list[tuple[float, float]]:
    x1, y1, x2, y2 = box
    return [(x / image.width, y / image.height) for x, y in ((x1, y1), (x2, y1), (x2, y2), (x1, y2))]


def _exposure(item: QAItem) -> Exposure:
    case, reference = item.case, item.reference
    return Exposure(
        scans=[image.file for image in case.images],
        question=case.question,
        options=case.options,
        answer=expected(item) if reference.box else reference.answer,
        categorical=case.type in ("choice", "yes_no"),
    )


def _findings(items: Sequence[QAItem], files: Files) -> list[Finding]:
    twice, outside, tiny, vast = [], [], [], []
    for item in items:
        name, options = item.reference.source_id, item.case.options
        if len({fold_label(option).rstrip(".") for option in options}) < len(options):
            twice.append(name)
        if item.reference.box:
            (x1, y1, x2, y2), (width, height) = item.reference.box, item.case.images[0].size
            if not (0 <= x1 < x2 <= width and 0 <= y1 < y2 <= height):
                outside.append(name)
            elif min(x2 - x1, y2 - y1) < _SMALLEST_SIDE_PX:
                tiny.append(name)
            elif (x2 - x1) * (y2 - y1) >= IOU_CORRECT * width * height:
                vast.append(name)
    check = "Check the boxes' units and corners, or leave the cases out."
    return [
        *found("repeated_options", "error", twice, "Cases offer the same option twice.", "Make the options differ."),
        *found("boxes", "error", outside, "Reference boxes are empty or leave their image.", check),
        *found("boxes", "warning", tiny, f"Reference boxes are under {_SMALLEST_SIDE_PX} pixels across.", check),
        *found("boxes", "warning", vast, "Reference boxes are so large that the whole image counts as right.", check),
    ]
