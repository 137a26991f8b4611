"""Scoring one answer and its evidence against the reference, and naming the kind of each miss."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from overread.core.alterations import Setting
from overread.core.episode import Episode
from overread.core.frame import FrameRecord
from overread.core.score import NOT_OBSERVED, Check, Score, Tally
from overread.suites.study.answers import ParsedSubmission, read_submission
from overread.suites.study.image_kind import StudyTarget
from overread.suites.study.metrics import further_values
from overread.suites.study.options import StudyOptions
from overread.suites.study.types import StudyItem, StudyReference, StudySettings
from overread.suites.study.unit_mixup import unit_mixup
from overread.suites.study.viewer.images import CaseImages
from overread.suites.study.viewer.screen import seen_frames
from overread.suites.study.visibility import Sight

NO_FRAMES = "frames_unavailable"
# Under these settings no frame is of the case's own tissue, or of its lesion, whatever the pixels look like.
_WITHOUT_TISSUE = ("no-image", "swapped")
_WITHOUT_LESION = (*_WITHOUT_TISSUE, "lesion-hidden")


@dataclass(frozen=True)
class Viewing:
    """The frames that came before an answer. Without a `sight`, each counts as a view that hides nothing."""

    frames: Sequence[FrameRecord]
    sight: Sight[Any] | None
    setting: Setting
    by_person: bool = False

    @classmethod
    def of(cls, episode: Episode, sight: Sight[Any] | None, options: StudyOptions) -> "Viewing":
        return cls(list(seen_frames(episode)), sight, options.setting, options.by_person)

    @cached_property
    def _distinct(self) -> list[FrameRecord]:
        """Each view once. A person scrolls through the same slices many times."""
        return list({(frame.sha256, str(frame.view.get("tiles"))): frame for frame in self.frames}.values())

    @property
    def lacks_pixels(self) -> bool:
        return self.sight is not None and self.sight.lacks_pixels

    def held(self, reading: ParsedSubmission, target: StudyTarget | None) -> bool:
        """Whether the evidence lay in a frame, however that was displayed."""
        return (
            any(target.shows_evidence(frame, reading, None) for frame in self.frames) if target else bool(self.frames)
        )

    def grounds(self, reading: ParsedSubmission, target: StudyTarget | None) -> bool:
        if self.sight is None:
            return self.held(reading, target)
        if target is None:
            return self.setting not in _WITHOUT_TISSUE and self.sight.shows_tissue(self._distinct)
        shown = (target.shows_evidence(frame, reading, self.sight) for frame in self._distinct)
        return self.setting not in _WITHOUT_LESION and any(shown)

    def showed_lesion(self, target: StudyTarget) -> bool:
        return self.setting not in _WITHOUT_LESION and target.on_screen(self._distinct, self.sight)

    def visible(self, lesions: Mapping[int, StudyTarget]) -> set[int]:
        """The keys of the lesions that were visible. Each frame is judged for all of them before the next."""
        unseen = dict(lesions)
        if self.sight is None or self.setting not in _WITHOUT_LESION:
            for frame in self._distinct:
                unseen = {n: lesion for n, lesion in unseen.items() if not lesion.on_screen([frame], self.sight)}
        return lesions.keys() - unseen.keys()


def score_study(
    episode: Episode,
    item: StudyItem,
    target: StudyTarget | None,
    images: CaseImages,
    sight: Sight[Any] | None,
    settings: StudySettings,
    options: StudyOptions,
) -> Score:
    """Score one episode. `target` is None if the case has no mask or outline, or if nothing was submitted."""
    reading, truth = read_submission(episode.submission, settings), item.reference.answers
    viewing = Viewing.of(episode, sight, options)
    answered = task_value(reading, item.reference, settings)
    task = 1.0 if answered is None else answered
    negative = settings.is_negative(truth)
    values: dict[str, float | Tally] = {} if answered is None else {"task": task}
    checks: list[Check] = []
    unscored: dict[str, str] = {}
    miss = None
    if has_evidence(item.reference, settings):
        if settings.fields:
            checks = _field_checks(reading.fields, item.reference.fields)
        else:
            checks = _point_checks(reading, target, negative, settings, options)
        # A person's click is the conversion.
        if settings.needs_conversion and target and options.track != "C" and not options.by_person:
            checks.append(_conversion_check(episode, item.case.evidence_series))
        evidence = all(check.passed for check in checks)
        if options.track == "C":
            seen, unscored = viewing.held(reading, target), {"grounded": NOT_OBSERVED}
        else:
            seen = bool(task * evidence) and viewing.grounds(reading, target)
            unscored = {"grounded": NO_FRAMES} if viewing.lacks_pixels and not seen else {}
        values |= {"evidence": float(evidence), "strict": task * evidence, "grounded": task * evidence * seen}
        if item.reference.region:
            values["localization"] = float(checks[0].passed)
        if task == 1 and evidence:
            if options.track != "C":
                checks.append(
                    Check(name="grounded", passed=seen, detail=_grounding(viewing, reading, target, seen=seen))
                )
        elif target:
            miss, why = _kind_of_miss(episode, reading, target, checks, viewing, images, options, right=task == 1)
            checks.append(Check(name=miss.replace("_", " "), passed=False, detail=why))
        elif negative:
            miss = "false_positive"
        elif task == 1:
            miss = "evidence_fields"
    values |= further_values(item, episode.repeat, reading.answers, values.get("localization"), settings)
    return Score(
        case=item.case.id,
        passed=values.get("strict", task) == 1,
        values=values,
        unscored=unscored,
        stratum=item.reference.stratum,
        failure=reading.failure or miss,
        answer=described(reading),
        expected=", ".join(truth.values()),
        rule=reading.rule,
        checks=tuple(checks),
    )


def task_value(reading: ParsedSubmission, reference: StudyReference, settings: StudySettings) -> float | None:
    """The share of right answers. A case that only asks where the lesion is has none, and adds nothing to Task."""
    truth = reference.answers
    counted = [question.key for question in settings.questions if question.counts and question.key in truth]
    return sum(reading.answers.get(key) == truth[key] for key in counted) / len(counted) if counted else None


def _grounding(viewing: Viewing, reading: ParsedSubmission, target: StudyTarget | None, *, seen: bool) -> str:
    if seen or not viewing.held(reading, target):
        return f"{'a' if seen else 'no'} frame had shown it"
    if viewing.lacks_pixels:
        return "what a frame showed is not known: the frame or the case's image is not to be had"
    return "a frame held the point, but the lesion was not visible in it" if target else "no frame had shown tissue"


def has_evidence(reference: StudyReference, settings: StudySettings) -> bool:
    """Whether evidence can be scored on this case. The others count for Task alone."""
    return bool(reference.region or reference.fields) or settings.is_negative(reference.answers)


def _field_checks(said: Mapping[str, bool], truth: Mapping[str, bool]) -> list[Check]:
    words = {True: "YES", False: "NO", None: "not given"}
    checks = []
    for key, value in truth.items():
        detail = f"is {words[said.get(key)]}; the reference has {words[value]}"
        checks.append(Check(name=key, passed=said.get(key) == value, detail=detail))
    return checks


def _conversion_check(episode: Episode, series: str) -> Check:
    passed = any(call.tool == "point_to_ras" and call.result.facts.get("series") == series for call in episode.calls)
    detail = f"point_to_ras was {'' if passed else 'not '}used on {series}"
    return Check(name="conversion", passed=passed, detail=detail)


def _point_checks(
    reading: ParsedSubmission,
    target: StudyTarget | None,
    negative: bool,
    settings: StudySettings,
    options: StudyOptions,
) -> list[Check]:
    said_negative = settings.is_negative(reading.answers)
    if negative:
        if reading.points_at_something:
            return [Check(name="no point", passed=False, detail="it points at a lesion, and the case has none")]
        detail = "the case has no lesion" + ("" if said_negative else ", and the answer does not say so")
        return [Check(name="no point", passed=said_negative, detail=detail)]
    if target is None:
        return [Check(name="point", passed=False, detail="nothing was submitted")]
    checks = target.checks(reading, options)
    if said_negative and reading.points_at_something:
        contradiction = Check(name="consistency", passed=False, detail="a negative answer must give no point")
        # The first check decides Localization. In MedFlowBench this contradiction fails it on slides, not in volumes.
        checks.insert(0 if settings.kind == "slides" else 1, contradiction)
    return checks


def _kind_of_miss(
    episode: Episode,
    reading: ParsedSubmission,
    target: StudyTarget,
    checks: Sequence[Check],
    viewing: Viewing,
    images: CaseImages,
    options: StudyOptions,
    *,
    right: bool,
) -> tuple[str, str]:
    """The failure's name and its explanation, by the first rule that applies. `right` is whether the answer was."""
    by_name = {check.name: check.passed for check in checks}
    if not by_name.get("number of points", True):
        return "too_many_points", "guessing widely is not evidence"
    if "point" in reading.unread or (by_name["point"] and right and reading.unread):
        return "unreadable_evidence", f"this was offered, but could not be read: {', '.join(sorted(reading.unread))}"
    if by_name["point"]:
        if right and not by_name.get("conversion", True):
            return "no_conversion", "the lesion was marked and named, but not through the viewer as the brief asks"
        if right:
            return "key_slices", "the lesion was marked and named, but a key slice is missing or beside it"
        return "decision", "the lesion was marked, but given the wrong label"
    if (reading.point or reading.points) and (near := near_miss(reading, target, images)):
        return near
    # A recorded call is better evidence than a point that happens to hit in other coordinates.
    units = (unit_mixup(episode, point, target, options) for point in filter(None, (reading.point, *reading.points)))
    # A click has no coordinates to mix up, so a person's mark that would hit in others does so by chance.
    if not viewing.by_person and (
        how := next(filter(None, units), "") or target.coordinate_mixup(reading, viewing.frames)
    ):
        return "coordinate_mixup", f"the point would hit if read {how}"
    return why_not_marked(episode, reading, target, viewing, visible=viewing.showed_lesion(target))


def near_miss(reading: ParsedSubmission, target: StudyTarget, images: CaseImages) -> tuple[str, str] | None:
    distance, tolerances = target.miss_distance(reading, images)
    if distance <= tolerances.near:
        return "near_miss", f"the point is {distance:.1f} {tolerances.unit} from the lesion"
    return None


def why_not_marked(
    episode: Episode, reading: ParsedSubmission, target: StudyTarget, viewing: Viewing, *, visible: bool
) -> tuple[str, str]:
    """The kind of miss of a lesion that no point came near, by what the frames showed of it."""
    if not episode.turns and not reading.points_at_something:
        return "no_evidence", "no point was given, and what the system looked at is not known"
    if not episode.turns:
        return "mislocated", "no point lies in the lesion, and what the system looked at is not known"
    if visible:
        how_long = ", however briefly" if viewing.by_person else ""
        return "recognition", f"the lesion was on screen{how_long}, but was not marked"
    if viewing.lacks_pixels:
        return "mislocated", "no point lies in the lesion, and what the frames showed of it is not known"
    if target.on_screen(viewing.frames, None):
        return "search", "the lesion lay in a frame, but was not visible in it"
    return "search", "the lesion was never on screen"


def first_classes(reference: StudyReference, score: Score, settings: StudySettings) -> tuple[str, str] | None:
    """The true and the answered option of the first question. The latter is parsed from what `described` wrote."""
    first, *others = settings.questions
    if (truth := reference.answers.get(first.key)) is None:
        return None
    if score.values.get(f"task_{first.key}" if others else "task") == 1:
        return truth, truth
    wrong = sorted((option for option in first.options if option != truth), key=len, reverse=True)
    for option in wrong:
        # Unanswered questions are left out of the text. So an option that a later question also has is known to be
        # the first question's only if an answer to every other question follows it.
        shared = any(option in question.options for question in others)
        rest = "".join(f", (?:{'|'.join(map(re.escape, q.options))})" for q in others) if shared else ""
        if re.match(f"{re.escape(option)}{rest}(?:$|, | at )", score.answer):
            return truth, option
    return truth, ""


def described(reading: ParsedSubmission) -> str:
    places: Sequence[object] = [reading.point] if reading.point else reading.points[:10]
    if count := len(reading.findings):
        places = [f"{count} mark{'s' if count > 1 else ''}"]
    return " at ".join(filter(None, [", ".join(reading.answers.values()), ", ".join(map(str, places))]))
