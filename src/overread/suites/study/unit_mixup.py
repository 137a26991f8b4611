"""Recognising a miss that came from giving a screen position in pixels for thousandths, or the other way round."""

import math
from collections.abc import Callable, Iterator, Sequence

from overread.core.episode import Episode
from overread.core.frame import FrameRecord
from overread.core.score import Score
from overread.suites.study.image_kind import Point, StudyTarget
from overread.suites.study.options import Positions, StudyOptions
from overread.suites.study.viewer.screen import Position, extent_of

# The tools that turn a screen position into a point of an answer.
_POINTING = ("point_to_ras", "point_to_pixels", "mark")
# An answer may round a converted point to whole millimetres or level-0 pixels, which moves it by less than this.
_ROUNDED = 2.0
# The notes suggest the other unit once it explains this share of a run's failed cases.
_OFTEN = 0.2


def unit_mixup(episode: Episode, point: Point, target: StudyTarget, options: StudyOptions) -> str:
    """Name the other unit, as `coordinate_mixup` names coordinates, if the call that gave a point would hit in it.

    Otherwise the text is empty, as it always is in version 1 of the viewer.
    """
    return unit_mixups(episode, target, options)(point, target)


def unit_mixups(episode: Episode, target: StudyTarget, options: StudyOptions) -> Callable[[Point, StudyTarget], str]:
    """`unit_mixup` as a function of a point and of the target or one of its parts. The calls are read only once."""
    other, pairs = _other_unit(options), []
    for given, frame in _pointings(episode) if options.viewer_version > 1 else ():
        taken, meant = (_point_at(given, frame, unit, target) for unit in (options.positions, other))
        if taken and meant:
            pairs.append((taken, meant))

    def mixup(point: Point, lesions: StudyTarget) -> str:
        hits = any(math.dist(taken, point) < _ROUNDED and lesions.contains([meant])[0] for taken, meant in pairs)
        return f"with the tool's x and y as {other}, as --positions {other} does" if hits else ""

    return mixup


def mixup_notes(scores: Sequence[Score], options: StudyOptions) -> list[str]:
    """Suggest the other unit if it explains many failures. Among several cases, one alone may be chance."""
    other = _other_unit(options)
    mixed = sum(any(f"--positions {other}" in check.detail for check in score.checks) for score in scores)
    failed = sum(not score.passed for score in scores)
    if not mixed or mixed < max(min(2, len(scores)), _OFTEN * failed):
        return []
    return [
        f"In {mixed} of the episodes, a position that missed would have hit if read as {other}. The agent seems to "
        f"give {other}, which these scores count against it: run it again with --positions {other}."
    ]


def _other_unit(options: StudyOptions) -> Positions:
    return "thousandths" if options.positions == "pixels" else "pixels"


def _point_at(given: Position, frame: FrameRecord, unit: Positions, target: StudyTarget) -> Point | None:
    width, height = extent_of((frame.width, frame.height), unit)
    return target.point_on(frame, (given.x / width, given.y / height))


def _pointings(episode: Episode) -> Iterator[tuple[Position, FrameRecord]]:
    """The position and the frame of each call that pointed at one."""
    opening = list(episode.brief.frames if episode.brief else ())
    shown: list[FrameRecord] = []
    for call in episode.calls:
        given = {name: value for name, value in call.arguments.items() if name in Position.model_fields}
        if call.tool in _POINTING and not call.error and None not in (given.get("x"), given.get("y")):
            position = Position.model_validate(given)
            if position.frame is None:
                # A Python agent may read its brief at any time, so the brief's frame may have been the latest.
                frames = [*shown[-1:], *opening[-1:]]
            else:
                frames = [frame for frame in (*opening, *shown) if frame.view.get("number") == position.frame]
            yield from ((position, frame) for frame in frames)
        shown += call.result.frames
