"""Holding one answer and its evidence against the reference, and saying what kind of miss a miss was."""

import re
from collections.abc import Sequence

from overread.core.episode import Episode
from overread.core.frame import FrameRecord
from overread.core.score import NOT_OBSERVED, Check, Score, Tally
from overread.suites.study.answers import Reading, read_submission
from overread.suites.study.fields import field_checks
from overread.suites.study.medium import Target
from overread.suites.study.metrics import further_values
from overread.suites.study.options import StudyOptions
from overread.suites.study.screen import seen_frames
from overread.suites.study.types import StudyItem, StudyReference, StudySettings


def score_study(
    episode: Episode, item: StudyItem, target: Target | None, settings: StudySettings, options: StudyOptions
) -> Score:
    """`target` is None where the case has no region, and where nothing was submitted."""
    reading, truth = read_submission(episode.submission, settings), item.reference.answers
    frames = list(seen_frames(episode))
    counted = [question.key for question in settings.questions if question.counts and question.key in truth]
    # A case that only asks where the lesion is has no answer to get wrong, and adds nothing to Task.
    task = sum(reading.answers.get(key) == truth[key] for key in counted) / len(counted) if counted else 1.0
    negative = settings.is_negative(truth)
    values: dict[str, float | Tally] = {"task": task} if counted else {}
    checks: list[Check] = []
    miss = None
    if has_evidence(item.reference, settings):
        if settings.fields:
            checks = field_checks(reading.fields, item.reference.fields)
        else:
            checks = _checks(reading, target, negative, settings, options)
        if settings.needs_conversion and target and options.track != "C":
            checks.append(_conversion(episode, item.case.evidence_series))
        evidence = all(check.passed for check in checks)
        seen = any(target.shows_evidence(frame, reading) for frame in frames) if target else bool(frames)
        values |= {"evidence": float(evidence), "strict": task * evidence, "grounded": task * evidence * seen}
        if item.reference.region:
            values["localization"] = float(checks[0].passed)
        if task == 1 and evidence:
            if options.track != "C":
                checks.append(Check(name="grounded", passed=seen, detail=f"{'a' if seen else 'no'} frame had shown it"))
        elif target:
            miss, why = _kind_of_miss(episode, reading, target, checks, frames, right=task == 1)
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
        unscored={"grounded": NOT_OBSERVED} if options.track == "C" and "grounded" in values else {},
        stratum=item.reference.stratum,
        failure=reading.failure or miss,
        answer=_described(reading),
        expected=", ".join(truth.values()),
        rule=reading.rule,
        checks=tuple(checks),
    )


def has_evidence(reference: StudyReference, settings: StudySettings) -> bool:
    """Whether evidence can be scored on this case. The others count for Task alone."""
    return bool(reference.region or reference.fields) or settings.is_negative(reference.answers)


def _conversion(episode: Episode, series: str) -> Check:
    passed = any(call.tool == "point_to_ras" and call.result.facts.get("series") == series for call in episode.calls)
    return Check(
        name="conversion", passed=passed, detail=f"point_to_ras was {'' if passed else 'not '}used on {series}"
    )


def _checks(
    reading: Reading, target: Target | None, negative: bool, settings: StudySettings, options: StudyOptions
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
        # As published: this voids a slide's hit, while a volume's Localization ignores the answer.
        checks.insert(0 if settings.kind == "slides" else 1, contradiction)
    return checks


def _kind_of_miss(
    episode: Episode,
    reading: Reading,
    target: Target,
    checks: Sequence[Check],
    frames: Sequence[FrameRecord],
    *,
    right: bool,
) -> tuple[str, str]:
    by_name = {check.name: check.passed for check in checks}
    if not by_name.get("number of points", True):
        return "too_many_points", "guessing widely is not evidence"
    if by_name["point"]:
        if right and not by_name.get("conversion", True):
            return "no_conversion", "the lesion was marked and named, but not through the viewer as the brief asks"
        if right:
            return "key_slices", "the lesion was marked and named, but a key slice is missing or beside it"
        return "decision", "the lesion was marked, but given the wrong label"
    if how := target.mix_up(reading, frames):
        return "coordinate_mixup", f"the point would hit if read {how}"
    if not episode.turns:
        return "mislocated", "no point lies in the lesion, and what the system looked at is not known"
    if target.on_screen(frames):
        return "recognition", "the lesion was on screen, but was not marked"
    return "search", "the lesion was never on screen"


def first_classes(reference: StudyReference, score: Score, settings: StudySettings) -> tuple[str, str] | None:
    """The first question's true and answered option, read back from what `_described` wrote."""
    first, *others = settings.questions
    if (truth := reference.answers.get(first.key)) is None:
        return None
    if score.values.get(f"task_{first.key}" if others else "task") == 1:
        return truth, truth
    wrong = sorted((option for option in first.options if option != truth), key=len, reverse=True)
    for option in wrong:
        # An unanswered question leaves no gap, so an option that a later one shares needs all the answers after it.
        shared = any(option in question.options for question in others)
        rest = "".join(f", (?:{'|'.join(map(re.escape, q.options))})" for q in others) if shared else ""
        if re.match(f"{re.escape(option)}{rest}(?:$|, | at )", score.answer):
            return truth, option
    return truth, ""


def _described(reading: Reading) -> str:
    places = [reading.point] if reading.point else reading.points[:10]
    return " at ".join(filter(None, [", ".join(reading.answers.values()), ", ".join(map(str, places))]))
