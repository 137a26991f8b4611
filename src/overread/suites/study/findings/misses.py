"""Naming the kind of miss for each lesion that was not hit."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from overread.core.episode import Episode
from overread.imaging.geometry import PointPx, PointRAS
from overread.suites.study.answers import ParsedSubmission
from overread.suites.study.findings.matching import Matching
from overread.suites.study.image_kind import Point, StudyTarget
from overread.suites.study.options import StudyOptions
from overread.suites.study.scoring import Viewing, near_miss, why_not_marked
from overread.suites.study.unit_mixup import unit_mixups
from overread.suites.study.viewer.images import CaseImages

Miss = tuple[str, str]
"""A kind of miss, and its explanation."""

# Read in other coordinates, this share of the marks must hit, and over this many times as many as hit as they are.
_MIXUP_SHARE, _MIXUP_GAIN = 0.25, 2


def lesion_misses(
    episode: Episode,
    reading: ParsedSubmission,
    matching: Matching,
    target: StudyTarget | None,
    viewing: Viewing,
    images: CaseImages,
    options: StudyOptions,
) -> dict[int, Miss]:
    """The kind of miss of each lesion that counts and was not hit, by the first rule that applies."""
    if target is None or not matching.missed:
        return dict.fromkeys(matching.missed, ("no_answer", "nothing was submitted"))
    # A mark in another lesion was meant for that one, and marks beyond the cap would be near everything.
    stray = [matching.findings[n].point for n in matching.allowed if matching.outcomes[n] == "false"]
    late = {n for n, outcome in zip(matching.lesion_of, matching.outcomes, strict=True) if outcome == "beyond_cap"}
    visible = viewing.visible({n: matching.parts[n] for n in matching.missed})
    in_other_unit = unit_mixups(episode, target, options)

    def mixup(point: Point, lesions: StudyTarget) -> str:
        return in_other_unit(point, lesions) or lesions.coordinate_mixup(_as_evidence(point), viewing.frames)

    mixed_up = {} if viewing.by_person else _mixed_up(stray, matching, target, mixup)

    def miss(n: int) -> Miss:
        lesion = matching.parts[n]
        if n in late:
            return "too_many_marks", "the only marks there rank beyond the cap"
        if reading.unread and not reading.findings:
            return "unreadable_evidence", "no finding could be read"
        if n in mixed_up:
            return "coordinate_mixup", f"the marks would hit if read {mixed_up[n]}"
        return _near_miss(stray, lesion, images) or why_not_marked(
            episode, reading, lesion, viewing, visible=n in visible
        )

    return {n: miss(n) for n in matching.missed}


def _as_evidence(point: Point) -> ParsedSubmission:
    """A mark as the evidence of an answer with one point, which is what a target checks."""
    return ParsedSubmission(point=PointRAS(*point)) if len(point) == 3 else ParsedSubmission(points=(PointPx(*point),))


def _near_miss(stray: Sequence[Point], lesion: StudyTarget, images: CaseImages) -> Miss | None:
    return near_miss(_as_evidence(min(stray, key=lesion.distance)), lesion, images) if stray else None


def _mixed_up(
    stray: Sequence[Point], matching: Matching, target: StudyTarget, mixup: Callable[[Point, StudyTarget], str]
) -> dict[int, str]:
    """The lesions that the marks would hit in other coordinates, each with the name of those coordinates.

    Some mark of a long list hits by chance in any coordinates. So one reading must do far better than the marks do as
    they are, and must find several lesions unless it puts every mark in one.
    """
    by_reading = defaultdict(list)
    for point in stray:
        if how := mixup(point, target):
            by_reading[how].append(point)
    how = max(sorted(by_reading), key=lambda name: len(by_reading[name]), default="")
    hitting, marks = by_reading[how], len(matching.allowed)
    if len(hitting) < _MIXUP_SHARE * marks or len(hitting) <= _MIXUP_GAIN * (marks - len(stray)):
        return {}
    lesions = {
        next((n for n, part in enumerate(matching.parts) if mixup(point, part) == how), -1) for point in hitting
    } - {-1}
    return dict.fromkeys(lesions, how) if len(lesions) > 1 or len(hitting) == marks else {}
