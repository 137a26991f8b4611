"""Setting several readers' answers to one case side by side: each question, each lesion, and marks in no lesion."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from overread.core.contract import Played
from overread.core.files import Files
from overread.core.reading import ReadersAnswers
from overread.errors import InputError
from overread.imaging.geometry import PointPx, PointRAS
from overread.suites.study.answers import ParsedSubmission, read_episode
from overread.suites.study.findings.matching import match_findings
from overread.suites.study.image_kind import ImageKind, StudyTarget
from overread.suites.study.types import StudySettings

_MARKED, _NOT_MARKED = "marked", "not marked"
_ONE_PLACE = {"volumes": 10.0, "slides": 1000.0}  # In millimetres, and in level-0 pixels.

_Point = tuple[float, ...]


def readers_answers(
    reads: Sequence[Played], files: Files, image_kind: ImageKind, settings: StudySettings
) -> Iterator[ReadersAnswers]:
    [item] = reads[0].items
    reference, settings = item.reference, settings.of(item.case)
    readings = [read_episode(read.episode, settings) for read in reads]
    for question in settings.questions:
        given = [reading.answers.get(question.key, "") for reading in readings]
        topic = question.key if len(settings.questions) > 1 else ""
        yield ReadersAnswers(reference.answers.get(question.key, ""), given, question.options, topic)
    if not (reference.region or settings.is_negative(reference.answers)):
        return  # Without an outline, it is not known where the lesions are.
    points = list(map(_points, readings))
    cap = settings.findings.max_marks if settings.findings else 0
    try:
        target = image_kind.target_of(item, files) if any(points) else None
        matchings = [match_findings(each.findings, reference.lesions, target, cap) for each in readings if cap]
    except InputError:
        yield ReadersAnswers("", [], unknown="its mask or outline cannot be read")
        return
    if matchings:
        for n in matchings[0].counted:
            given = [_NOT_MARKED if each.finding_of[n] is None else _MARKED for each in matchings]
            place = f"lesion {n + 1}, {_place(reference.lesions[n].point)}"
            yield ReadersAnswers(_MARKED, given, (_MARKED, _NOT_MARKED), "lesions_found", place)
    yield from _shared_places([_outside(own, target) for own in points], _ONE_PLACE[settings.kind])


def _points(reading: ParsedSubmission) -> list[_Point]:
    return [*(finding.point for finding in reading.findings), *filter(None, [reading.point]), *reading.points]


def _outside(points: Sequence[_Point], target: StudyTarget | None) -> list[_Point]:
    inside = target.contains(np.array(points, np.float64)) if target and points else [False] * len(points)
    return [point for point, hit in zip(points, inside, strict=True) if not hit]


def _shared_places(marks: Sequence[Sequence[_Point]], reach: float) -> Iterator[ReadersAnswers]:
    """The places at which two or more readers have a mark, those with the most readers first. Each mark counts once."""

    def who(centre: _Point) -> list[bool]:
        return [any(math.dist(point, centre) <= reach for point in own) for own in marks]

    for centre in sorted((point for own in marks for point in own), key=lambda point: (-sum(who(point)), point)):
        if any(centre in own for own in marks) and sum(there := who(centre)) > 1:
            yield ReadersAnswers("no lesion", [_MARKED if near else "" for near in there], place=_place(centre))
            marks = [[point for point in own if math.dist(point, centre) > reach] for own in marks]


def _place(point: _Point) -> str:
    return str(PointRAS(*point) if len(point) == 3 else PointPx(*point))
