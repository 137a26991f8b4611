"""Scoring an answer that lists every lesion."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from overread.core.episode import Episode
from overread.core.panel import NOT_REQUIRED
from overread.core.score import NOT_OBSERVED, Check, Score, Tally
from overread.suites.study.answers import ParsedSubmission, read_episode
from overread.suites.study.findings.matching import Matching, match_findings
from overread.suites.study.findings.metrics import mark_values, over_lesions
from overread.suites.study.findings.misses import Miss, lesion_misses
from overread.suites.study.findings.tables import case_counts
from overread.suites.study.image_kind import StudyTarget
from overread.suites.study.metrics import further_values
from overread.suites.study.options import StudyOptions
from overread.suites.study.scoring import NO_FRAMES, Viewing, described, has_evidence, task_value
from overread.suites.study.types import FindingsRules, StudyItem, StudySettings
from overread.suites.study.viewer.images import CaseImages
from overread.suites.study.visibility import Sight

_MOST_NAMED = 5


def score_findings(
    episode: Episode,
    item: StudyItem,
    target: StudyTarget | None,
    images: CaseImages,
    sight: Sight[Any] | None,
    settings: StudySettings,
    options: StudyOptions,
) -> Score:
    """Score one episode. `target` is None if the case has no mask or outline, or if nothing was submitted."""
    assert settings.findings
    reading, reference = read_episode(episode, settings), item.reference
    task = task_value(reading, reference, settings)
    right = episode.submission is not None and task in (None, 1)
    values: dict[str, float | Tally] = {} if task is None else {"task": task}
    values |= further_values(item, episode.repeat, reading.answers, None, settings)
    score = Score(
        case=item.case.id,
        passed=right,
        values=values,
        stratum=reference.stratum,
        failure=reading.failure,
        answer=described(reading),
        expected=", ".join(reference.answers.values()),
        rule=reading.rule,
    )
    if not has_evidence(reference, settings):
        return score

    matching = match_findings(reading.findings, reference.lesions, target, settings.findings.max_marks)
    viewing = Viewing.of(episode, sight, options)
    observed, unscored = options.track != "C", {}
    grounded = viewing.visible({n: matching.parts[n] for n in matching.found}) if observed else set()
    if matching.counted and not observed:
        unscored["grounded_recall"] = NOT_OBSERVED
    elif viewing.lacks_pixels and len(grounded) < len(matching.found):
        unscored["grounded_recall"], grounded = NO_FRAMES, set()
    misses = lesion_misses(episode, reading, matching, target, viewing, images, options)
    fault = _fault(reading, matching, misses, right=right, negative=settings.is_negative(reference.answers))
    values |= mark_values(matching) | {"complete_read": float(fault is None)}
    wrong_label = bool(reading.answers) and not right
    checks = list(_checks(reading, matching, misses, right=right))
    if matching.counted:
        values["grounded_recall"] = over_lesions(len(grounded), len(matching.counted))
    if matching.found and not unscored:
        detail = f"{len(grounded)} of the {len(matching.found)} that were marked had been visible in a frame"
        checks.append(Check(name="grounded", passed=len(grounded) == len(matching.found), detail=detail))
    return score.model_copy(
        update={
            "passed": fault is None,
            "values": values,
            "unscored": unscored,
            "failure": reading.failure or fault,
            "checks": tuple(checks),
            "counts": case_counts(matching, misses, len(reading.unread), settings, wrong_label=wrong_label),
        }
    )


def findings_note(items: Sequence[StudyItem], rules: FindingsRules) -> str:
    counts = Counter(lesion.counts for item in items for lesion in item.reference.lesions)
    return (
        f"Lesions that count: {counts[True]}. Under {rules.min_diameter_mm:g} mm, and so neither counted nor "
        f"penalised: {counts[False]}. Only a case's {rules.max_marks} most confident marks can hit."
    )


def _fault(
    reading: ParsedSubmission, matching: Matching, misses: Mapping[int, Miss], *, right: bool, negative: bool
) -> str | None:
    """The first thing that keeps the read from being complete, if there is one."""
    kinds = Counter(kind for kind, _ in misses.values())
    faults = {
        "unreadable_evidence": bool(reading.unread),
        "too_many_marks": matching.over_cap,
        "coordinate_mixup": "coordinate_mixup" in kinds,
    }
    # Of equally common kinds of miss, that of the largest lesion comes first.
    faults |= {kind: True for kind, _ in kinds.most_common()}
    faults["false_positive" if negative else "false_marks"] = bool(matching.false) or (negative and not right)
    faults["decision"] = not right
    return next((name for name, applies in faults.items() if applies), None)


def _checks(
    reading: ParsedSubmission, matching: Matching, misses: Mapping[int, Miss], *, right: bool
) -> Iterator[Check]:
    """Lesions and findings are numbered from 1, and the lesions with one kind of miss share a check."""
    small = len(matching.lesions) - len(matching.counted)
    detail = f"{len(matching.found)} of {len(matching.counted)} were marked" if matching.counted else "none to mark"
    yield Check(name="lesions", passed=not misses, detail=detail + (f"; {small} too small to count" if small else ""))
    false = [n + 1 for n, outcome in enumerate(matching.outcomes) if outcome == "false"]
    detail = f"{len(false)} of {len(matching.findings)} in no lesion: {_named('finding', false)}" if false else "none"
    yield Check(name="false marks", passed=not false, detail=detail)
    if matching.over_cap:
        detail = f"{len(matching.findings)} were given, and the brief allows {len(matching.allowed)}"
        yield Check(name="number of marks", passed=False, detail=detail)
    if reading.unread:
        unread = sorted(reading.unread, key=lambda name: (len(name), name))
        detail = f"this was offered, but could not be read: {_listed(unread)}"
        yield Check(name="unread findings", passed=False, detail=detail)
    if not right:
        yield Check(name="label", passed=False, detail="the answer is wrong" if reading.answers else "none was read")
    by_kind: defaultdict[str, list[int]] = defaultdict(list)
    for lesion, (kind, _) in misses.items():
        by_kind[kind].append(lesion)
    for kind, lesions in by_kind.items():
        why = misses[lesions[0]][1]
        alike = all(misses[n][1] == why for n in lesions)
        detail = f"{_named('lesion', [n + 1 for n in lesions])}: {'' if alike else 'for the first, '}{why}"
        yield Check(name=kind.replace("_", " "), passed=False, detail=detail)


def unearned_checks(episode: Episode, reading: ParsedSubmission, item: StudyItem) -> dict[str, str]:
    """The checks that pass for want of anything to check. Marking nothing is a merit only where there is no lesion."""
    has_lesions = any(lesion.counts for lesion in item.reference.lesions)
    unearned = {} if has_lesions else {"lesions": NOT_REQUIRED}
    if not reading.findings and (has_lesions or reading.failure or reading.unread or episode.submission is None):
        unearned["false marks"] = "No mark to check"
    return unearned


def _named(noun: str, numbers: Sequence[int]) -> str:
    return f"{noun}{'s' if len(numbers) > 1 else ''} {_listed(numbers)}"


def _listed(names: Sequence[object]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(map(str, names[:_MOST_NAMED])) + (f" and {more} more" if more > 0 else "")
