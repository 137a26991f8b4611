"""Reading a submission, whether it came as fields or as text."""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from overread.imaging.geometry import PointPx, PointRAS
from overread.imaging.slices import PLANES
from overread.suites.study.choices import LABEL_KEYS, read_options
from overread.suites.study.fields import read_fields
from overread.suites.study.replies import InPassing, Parts, flattened, parts_of
from overread.suites.study.types import StudySettings

_ANSWER_KEYS = ("answer", "evidence", "selected_option", "localizations", *LABEL_KEYS)


@dataclass(frozen=True)
class Reading:
    """What the agent answered and pointed at. `problems` says what was given but could not be read."""

    answers: dict[str, str] = field(default_factory=dict)
    rule: str = ""
    failure: str | None = None
    point: PointRAS | None = None
    key_slices: dict[str, float] = field(default_factory=dict)
    points: tuple[PointPx, ...] = ()
    fields: dict[str, bool] = field(default_factory=dict)
    problem: str = ""

    @property
    def points_at_something(self) -> bool:
        return bool(self.point or self.points or self.problem)


def read_submission(submission: Mapping[str, object] | None, settings: StudySettings) -> Reading:
    try:
        return _read(submission or {}, settings)
    except RecursionError:
        return Reading(rule="no_answer", failure="unparseable")


def _read(submission: Mapping[str, object], settings: StudySettings) -> Reading:
    keys = (*_ANSWER_KEYS, *(question.key for question in settings.questions))
    fields, (given, _, after) = read_fields(_parts(submission, keys), settings)
    found = read_options(given, after, settings.questions)
    failures = (found[question.key].failure for question in settings.questions if question.counts)
    answers = {key: answer.value for key, answer in found.items() if answer.value is not None}
    if isinstance(given.get("point_ras_mm"), InPassing) and (
        settings.is_negative(answers) or _value(given, "ras", "rsa")
    ):
        del given["point_ras_mm"]
    point, key_slices, points, problem = _evidence(given)
    return Reading(
        answers=answers,
        rule=found[settings.questions[0].key].rule if settings.questions else "",
        failure=next(filter(None, failures), None),
        point=point,
        key_slices=key_slices,
        points=points,
        fields=fields,
        problem=problem,
    )


def _parts(submission: Mapping[str, object], keys: tuple[str, ...]) -> Parts:
    """What was submitted as a field outranks what the answer's text says."""
    stated = flattened(submission)
    answer = stated.pop("answer", "")
    parts = parts_of(answer, keys) if isinstance(answer, str) else Parts({"answer": answer})
    return parts._replace(values=parts.values | stated)


def _evidence(given: Mapping[str, object]) -> tuple[PointRAS | None, dict[str, float], tuple[PointPx, ...], str]:
    point, points, problem = None, [], ""
    if written := _value(given, "point_ras_mm", "ras", "rsa"):
        numbers = _numbers(written, "ras")
        point, problem = (PointRAS(*numbers), "") if numbers else (None, "the point is not three finite numbers")
    if written := _value(given, "points_px", "localizations"):
        entries = [written] if _numbers(written, "xy") or not isinstance(written, list) else written
        pairs = [_numbers(entry, "xy") for entry in entries]
        points = [PointPx(*pair) for pair in pairs] if all(pairs) else []
        problem = problem if points else "the points are not pairs of finite numbers"
    stated = _value(given, "key_slices_mm")
    by_plane = {str(key).casefold(): value for key, value in stated.items()} if isinstance(stated, Mapping) else {}
    positions = {plane: by_plane.get(plane, given.get(f"key_slice_{plane}_mm")) for plane in PLANES}
    slices: dict[str, float] = {plane: at[0] for plane in PLANES if (at := _numbers([positions[plane]], "v"))}
    return point, slices, tuple(points), problem


def _value(given: Mapping[str, object], *keys: str) -> object:
    """The first of these that holds a digit, so not "N/A" or nulls. A spreadsheet's cell holds it as text."""
    value = next((given[key] for key in keys if re.search(r"\d", str(given.get(key)))), None)
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            return json.loads(value.replace("'", '"').replace("(", "[").replace(")", "]"))
    return value


def _numbers(written: object, names: str) -> list[float]:
    """A number for each of `names`, from a list or a mapping; nothing if any is missing or not finite."""
    if isinstance(written, Mapping):
        written = [written.get(name, written.get(name.upper())) for name in names]
    if not isinstance(written, list) or len(written) != len(names) or any(isinstance(n, bool) for n in written):
        return []
    try:
        numbers = [float(entry) for entry in written]
    except (TypeError, ValueError, OverflowError):
        return []
    # Beyond this no image reaches, and squares of distances would overflow.
    return numbers if all(math.isfinite(number) and abs(number) < 1e12 for number in numbers) else []
