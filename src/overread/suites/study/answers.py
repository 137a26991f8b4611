"""The form of a submission, and reading its answers and evidence whether they came as fields or as text."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, JsonValue, WithJsonSchema, create_model

from overread.core.episode import Episode
from overread.core.records import Record
from overread.core.submission import answer_text
from overread.imaging.geometry import PointPx, PointRAS
from overread.imaging.slices import AXES, PLANES
from overread.metrics.answers import extract_yes_no
from overread.suites.study.choices import LABEL_KEYS, read_options
from overread.suites.study.findings.entries import POINT_KEYS, FindingsList, MarkedFinding, read_entries, read_entry
from overread.suites.study.findings.lists import LIST_KEYS, ListsInText, without_tokens
from overread.suites.study.positions import coordinates, slice_position
from overread.suites.study.replies import MentionedPoint, Parts, flattened, parts_of
from overread.suites.study.types import StudySettings

_ANSWER_KEYS = ("answer", "evidence", "selected_option", "localizations", *LABEL_KEYS)
_POINT_KEYS = ("point_ras_mm", "ras", "rsa", "point_ras", "ras_mm", "point_mm")
_PIXEL_KEYS = ("points_px", "localizations", "point_px", "points")
# Numbers in a row, or after a word for a position.
_POSITION = re.compile(r"\d(?: ?mm)?, ?[-+]?\d|\b(?:points?|ras|rsa|coordinates)(?![a-z])[^\n.\d]{0,40}\d", re.I)
_EVIDENCE_LINE = re.compile(r"^(?:evidence|points?(?:_\w++| \([^()\n]*+\))?|ras|rsa) ?:(.*)", re.I | re.M)
# What is written in place of evidence to say that there is none.
_NOTHING = re.compile(r"[\W_]*+(?:(?:n/?a|none|null|nil|unknown|no|not)\b.*)?", re.I | re.S)


@dataclass(frozen=True)
class ParsedSubmission:
    """What the agent answered and pointed at.

    `problem` describes a point that was given but could not be read. `unread` names each part of the evidence that
    seems to have been offered and was not read: "point", a key slice's plane, "finding 3", or "findings" for a
    whole list.
    """

    answers: dict[str, str] = field(default_factory=dict)
    rule: str = ""
    failure: str | None = None
    point: PointRAS | None = None
    key_slices: dict[str, float] = field(default_factory=dict)
    points: tuple[PointPx, ...] = ()
    fields: dict[str, bool] = field(default_factory=dict)
    problem: str = ""
    unread: frozenset[str] = frozenset()
    findings: tuple[MarkedFinding, ...] = ()

    @property
    def points_at_something(self) -> bool:
        return bool(self.point or self.points or self.findings or self.problem)

    @property
    def why_no_point(self) -> str:
        return self.problem or ("no point could be read" if "point" in self.unread else "no point was given")


def read_episode(episode: Episode, settings: StudySettings) -> ParsedSubmission:
    """An episode's answer. Where it lists no findings, they are the marks that stood in the viewer."""
    # An episode that ended without an answer scores zero, whatever was marked.
    calls = episode.calls if settings.findings and episode.submission is not None else ()
    marks = next((call.result.facts["findings"] for call in reversed(calls) if "findings" in call.result.facts), None)
    return read_submission(episode.submission, settings, marks if isinstance(marks, list) else ())


def read_submission(
    submission: Mapping[str, object] | None, settings: StudySettings, marks: Sequence[object] = ()
) -> ParsedSubmission:
    keys = (*_ANSWER_KEYS, *(question.key for question in settings.questions))
    try:
        if settings.findings:
            return _read_findings(submission or {}, keys, settings, marks)
        return _read_evidence(submission or {}, keys, settings)
    except RecursionError:
        return ParsedSubmission(rule="no_answer", failure="unparseable")


def _read_options(given: Mapping[str, object], after: str, settings: StudySettings) -> ParsedSubmission:
    found = read_options(given, after, settings.questions)
    failures = (found[question.key].failure for question in settings.questions if question.counts)
    answers = {key: answer.value for key, answer in found.items() if answer.value is not None}
    rule = found[settings.questions[0].key].rule if settings.questions else ""
    return ParsedSubmission(answers, rule, next(filter(None, failures), None))


def _read_evidence(
    submission: Mapping[str, object], keys: tuple[str, ...], settings: StudySettings
) -> ParsedSubmission:
    fields, (given, _, after) = _read_fields(_parts(submission, keys), settings)
    chosen = _read_options(given, after, settings)
    negative = settings.is_negative(chosen.answers)
    # A point that a sentence only mentions is no evidence beside a negative answer, or beside a stated point.
    if isinstance(given.get("point_ras_mm"), MentionedPoint) and (negative or _value(given, "ras", "rsa")):
        del given["point_ras_mm"]
    evidence = _evidence(given, settings, negative=negative)
    return replace(evidence, answers=chosen.answers, rule=chosen.rule, failure=chosen.failure, fields=fields)


def _read_findings(
    submission: Mapping[str, object], keys: tuple[str, ...], settings: StudySettings, marks: Sequence[object]
) -> ParsedSubmission:
    """The findings are the first of: a list in the answer's form, the viewer's marks, a list in prose, a lone point."""
    lists, answer = ListsInText(settings.kind), submission.get("answer")
    text = lists.replaced(answer) if isinstance(answer, str) else ""
    given, before, after = _parts({**submission, "answer": text or answer}, (*keys, *LIST_KEYS))
    found, is_in_form = lists.chosen(given, f"{before}\n{after}".strip() or text, after)
    if isinstance(given.get("answer"), str):
        given["answer"] = without_tokens(str(given["answer"]))
    chosen = _read_options(given, without_tokens(after), settings)
    if marks and not is_in_form:
        found = read_entries(marks, settings.kind)
    elif found is None:
        found = _lone_finding(given, text, settings, negative=settings.is_negative(chosen.answers))
    return replace(chosen, findings=found.findings, unread=found.unread)


def _lone_finding(given: Mapping[str, object], text: str, settings: StudySettings, *, negative: bool) -> FindingsList:
    """The finding of an answer that has no list, such as one with the evidence of a benchmark that asks for a point."""
    stated = {key: value for key, value in given.items() if key not in ("answer", "evidence")}
    point = stated.get(POINT_KEYS[settings.kind])
    if not isinstance(point, MentionedPoint) and (finding := read_entry(stated, settings.kind)):
        # A text may give further points in a form that is not read.
        return FindingsList((finding,), frozenset({"findings"} if _POSITION.search(str(given.get("answer"))) else ()))
    if isinstance(point, list) and point:
        return read_entries(point, settings.kind)
    # Beside a negative answer, a position in words is where the agent looked.
    offered = not negative and _POSITION.search(f"{stated} {given.get('evidence')} {text}")
    return FindingsList(unread=frozenset({"findings"} if offered else ()))


def _parts(submission: Mapping[str, object], keys: tuple[str, ...]) -> Parts:
    """Split the answer's text into its values. A value that was submitted as a field replaces the text's."""
    stated = flattened(submission)
    answer = stated.pop("answer", "")
    parts = parts_of(answer, keys) if isinstance(answer, str) else Parts({"answer": answer})
    return parts._replace(values=parts.values | stated)


def _evidence(given: Mapping[str, object], settings: StudySettings, *, negative: bool) -> ParsedSubmission:
    point, points, problem = None, [], ""
    # A bare "point" is in the frame of reference that the brief asks for.
    bare = ("point",) if settings.kind == "volumes" else ()
    if stated := [written for key in (*_POINT_KEYS, *bare) if (written := _value(given, key))]:
        numbers, *rivals = {tuple(coordinates(written, "ras")) for written in stated}
        point = PointRAS(*numbers) if numbers and not rivals else None
        problem = "" if point else "the point is not three finite numbers, or has a rival"
    if written := _value(given, *_PIXEL_KEYS, *(() if bare else ("point",))):
        entries = [written] if coordinates(written, "xy") or not isinstance(written, list) else written
        pairs = [coordinates(entry, "xy") for entry in entries]
        points = [PointPx(*pair) for pair in pairs] if all(pairs) else []
        problem = problem if points else "the points are not pairs of finite numbers"
    slices, unread = _key_slices(given)
    # Beside a negative answer, words explain why there is no point. Beside key slices, they may be only those.
    words = [given.get(key) for key in (*_POINT_KEYS, *_PIXEL_KEYS, "point")]
    if not (slices or unread):
        words += [given.get("evidence"), _EVIDENCE_LINE.findall(str(given.get("answer")))]
    offered = _POSITION.search(f"{given.get('evidence')} {given.get('answer')}") or (not negative and _says(words))
    if not (point or points) and (problem or offered):
        unread.add("point")
    return ParsedSubmission(
        point=point, key_slices=slices, points=tuple(points), problem=problem, unread=frozenset(unread)
    )


def _says(value: object) -> bool:
    """Whether a value, or any value inside it, is more than a blank or an "N/A"."""
    if isinstance(value, Mapping):
        value = list(value.values())
    return any(map(_says, value)) if isinstance(value, list | tuple) else not _NOTHING.fullmatch(str(value))


def _key_slices(given: Mapping[str, object]) -> tuple[dict[str, float], set[str]]:
    """The position of each key slice that can be read, and the planes of those that were given and cannot."""
    stated = _value(given, "key_slices_mm", "key_slices")
    if isinstance(stated, str) and " or " not in stated:
        stated = flattened({"evidence": f"key_slices_mm: {stated}"}).get("key_slices_mm", stated)
    by_plane = {str(key).casefold(): value for key, value in stated.items()} if isinstance(stated, Mapping) else {}
    slices: dict[str, float] = {}
    unread: set[str] = set()
    for plane in PLANES:
        written = _value({**given, **by_plane}, plane, f"{plane}_mm", f"key_slice_{plane}_mm")
        position = slice_position(written, "ras"[AXES[plane][2]])
        if position is not None:
            slices[plane] = position
        elif written or (stated and not by_plane):
            unread.add(plane)
    return slices, unread


def _value(given: Mapping[str, object], *keys: str) -> object:
    """The first value of `keys` that holds a digit, so not "N/A". A list that is written as text is parsed."""
    value = next((given[key] for key in keys if re.search(r"\d", str(given.get(key)))), None)
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            return json.loads(value.replace("'", '"').replace("(", "[").replace(")", "]"))
    return value


def submission_form(*, required: bool = False, **evidence_fields: Any) -> type[BaseModel]:
    """The arguments of the `submit` tool, given the fields of its evidence as pydantic's (type, default) pairs.

    The name "Evidence" appears in the error that an agent gets for malformed evidence, and so in stored episodes.
    """
    evidence = create_model("Evidence", __base__=Record, **evidence_fields)
    declared: Any = (evidence, ...) if required else (evidence | None, None)
    return create_model("Submission", __base__=Record, answer=(str, ...), evidence=declared)


@cache
def findings_form(kind: str) -> type[BaseModel]:
    """The arguments of `submit` where findings are asked for. A bad size or confidence does not get them refused."""
    length = 3 if kind == "volumes" else 2
    number: Any = (Annotated[JsonValue, WithJsonSchema({"type": "number"})], Field(default_factory=lambda: None))
    fields: dict[str, Any] = {POINT_KEYS[kind]: (list[float], Field(min_length=length, max_length=length))}
    finding: Any = create_model("Finding", __base__=Record, **fields, diameter_mm=number, confidence=number)
    return create_model("Submission", __base__=Record, answer=(str, ...), findings=(list[finding] | None, None))


@cache
def yes_no_form(keys: tuple[str, ...]) -> type[BaseModel]:
    """The arguments of `submit` in a benchmark whose evidence is a set of yes/no fields."""
    fields: dict[str, Any] = dict.fromkeys(keys, (Literal["YES", "NO"], ...))
    return submission_form(required=True, **fields)


def _read_fields(parts: Parts, settings: StudySettings) -> tuple[dict[str, bool], Parts]:
    """Read the yes/no fields, given by key or as lines `NAME: YES`. Also return the reply without those lines."""
    if not settings.fields:
        return {}, parts
    given, keys = parts.values, [asked.key for asked in settings.fields]
    names = "|".join(keys)
    label = rf"[*_`]{{0,4}}\b(?:{names}|(?:final )?answer)\b[*_`\" ]*[:=]"
    line = re.compile(
        rf"[*_`]{{0,4}}\b({names})\b[*_`\" ]*[:=]((?:[*_` ]*\n(?= *(?:yes|no)\W*$))?(?:(?!{label})[^\n,;])*)",
        re.I | re.M,
    )
    answer, evidence = answer_text(given), given.get("evidence")
    earlier = line.findall("\n".join([parts.before, evidence if isinstance(evidence, str) else "", answer]))
    in_order = [*earlier, *given.items(), *line.findall(parts.after)]
    last, found = {key.casefold(): value for key, value in in_order}, {}
    for key in keys:
        stated = answer_text({"answer": last.get(key.casefold())})
        # A reply that copies the template "YES|NO" has chosen neither, just as with "yes/no".
        if (value := extract_yes_no(stated.replace("|", "/")).value) is not None:
            found[key] = value
    return found, Parts(given | {"answer": line.sub("", answer)}, after=line.sub("", parts.after))
