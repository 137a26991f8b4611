"""How the report shows a case with findings: where each lesion and mark lies, and what became of it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np

from overread.core.frame import FrameRecord
from overread.core.panel import Mark, MarkStyle, Panel
from overread.core.results import Analysis
from overread.suites.study.findings.pictures import SlidePictures, VolumePictures
from overread.suites.study.findings.review import (
    FindingOutcome,
    LesionOutcome,
    ReviewedFinding,
    ReviewedLesion,
    ReviewedRead,
)
from overread.suites.study.image_kind import ImageKind, Overlay, Point, StudyTarget
from overread.suites.study.types import StudyItem
from overread.suites.study.viewer.images import CaseImages

MOST_CLOSE_UPS, MOST_LISTED = 12, 200
_MOST_LABELLED_POINTS, _MOST_LABELLED_TILES = 10, 4  # With more on one picture, labels would hide it.
_BOX_MARGIN, _CLOSE_BOX_MARGIN = 0.015, 0.06  # Shares of the side of a frame, and of a close-up.

_BOX = MarkStyle("missed lesion", "square", "#3cd6ff")
_IGNORED = MarkStyle("mark that is neither a hit nor false", "diamond", "#ffffff")
LESION_STYLES: Mapping[LesionOutcome, MarkStyle] = {
    "found": MarkStyle("found lesion", "solid", "#35e07c"),
    "missed": replace(_BOX, shape="dashed"),
    "too small": MarkStyle("too small to count", "dotted", "#ffffff"),
}
FINDING_STYLES: Mapping[FindingOutcome, MarkStyle] = {
    "hit": replace(LESION_STYLES["found"], shape="plus"),
    "false": MarkStyle("false mark", "cross", "#ff8a3c"),
    "repeat": _IGNORED,
    "too_small": _IGNORED,
    "beyond_cap": _IGNORED,
    "unjudged": replace(_IGNORED, meaning="mark that is not judged"),
}


@dataclass(frozen=True)
class _Place:
    """What a close-up is centred on."""

    point: Point
    lesion: StudyTarget | None
    caption: str


def findings_panel(question: str, item: StudyItem, images: CaseImages, kind: ImageKind, review: ReviewedRead) -> Panel:
    case = item.case
    drawer = (VolumePictures if case.main_series.geometry else SlidePictures)(item, images)
    low, high = kind.extent(case.main_series)
    outside = {f.name for f in review.findings if (np.clip(f.given.point, low, high) != f.given.point).any()}
    ranked = sorted(review.findings, key=lambda f: (f.outcome != "hit", -f.given.confidence))[:MOST_LISTED]
    drawn = [finding for finding in ranked if finding.name not in outside]
    marks = [Overlay(each.given.point, FINDING_STYLES[each.outcome], each.name) for each in drawn]
    overlays = [Overlay(each.outline, LESION_STYLES[each.outcome], each.name) for each in review.lesions]
    # A hit's label would cover its lesion, which has a label of its own.
    overlays += [replace(mark, label="") if mark.style == FINDING_STYLES["hit"] else mark for mark in marks]

    points = [Overlay(each.stored.point, _BOX, each.name) for each in review.lesions if each.outcome == "missed"]
    points += [mark for mark in marks if mark.style != _IGNORED]
    if len(points) > _MOST_LABELLED_POINTS:
        points = [replace(point, label="") for point in points]
    chosen = _chosen(_places(review.lesions, drawn))
    close_ups = (
        replace(picture, marks=_boxed(picture.marks, _CLOSE_BOX_MARGIN))
        for places in chosen.values()
        for place in places
        for picture in drawer.close_ups(place.point, place.lesion, place.caption, overlays)
    )

    def marks_on(frame: FrameRecord) -> list[Mark]:
        found, tiles = _boxed(kind.marks(frame, case, overlays), _BOX_MARGIN), frame.view.get("tiles")
        crowded = isinstance(tiles, list) and len(tiles) > _MOST_LABELLED_TILES
        return [replace(mark, label="") for mark in found] if crowded else found

    return Panel(
        question,
        drawer.overviews(points),
        marks_on,
        close_ups=list(close_ups),
        close_ups_note=_note(review, chosen, outside=len(outside), undrawn=len(review.findings) - len(ranked)),
        table=_table(review, ranked, outside) if review.lesions or review.findings else None,
    )


def _places(lesions: Sequence[ReviewedLesion], findings: Sequence[ReviewedFinding]) -> dict[str, list[_Place]]:
    """By kind, with the worst first: large missed lesions, confident false marks, and sizes that are far out."""

    def size_error(lesion: ReviewedLesion) -> float:
        return abs((lesion.hit.given.diameter_mm or 0) - (lesion.stored.diameter_mm or 0)) if lesion.hit else 0.0

    places: dict[str, list[_Place]] = {kind: [] for kind in ("missed", "false", "unjudged", "found", "too small")}
    for lesion in sorted(lesions, key=size_error, reverse=True):
        point = lesion.hit.given.point if lesion.hit else lesion.stored.point
        places[lesion.outcome].append(_Place(point, lesion.outline, str(lesion)))
    for finding in findings:
        if finding.outcome in places:
            places[finding.outcome].append(_Place(finding.given.point, None, str(finding)))
    return places


def _chosen(places: Mapping[str, Sequence[_Place]]) -> dict[str, Sequence[_Place]]:
    """The kinds take turns, so that each is pictured. After the first, lesions that do not count come last."""
    turns = {kind: [kind] * len(own) for kind, own in places.items()}
    turns["too small"], spare = turns["too small"][:1], turns["too small"][1:]
    order = [kind for turn in zip_longest(*turns.values()) for kind in turn if kind]
    counts = Counter([*order, *spare][:MOST_CLOSE_UPS])
    return {kind: own[: counts[kind]] for kind, own in places.items()}


def _boxed(marks: Sequence[Mark], margin: float) -> list[Mark]:
    """Put a box around each missed lesion, since dashes cannot be made out on a small one."""
    boxed = []
    for mark in marks:
        if mark.style == LESION_STYLES["missed"] and mark.label:
            left, top = (np.min(mark.points, axis=0) - margin).tolist()
            right, bottom = (np.max(mark.points, axis=0) + margin).tolist()
            corners = [(left, top), (right, top), (right, bottom), (left, bottom)]
            boxed += [replace(mark, label=""), replace(mark, points=corners, style=_BOX)]
        else:
            boxed.append(mark)
    return boxed


def _note(review: ReviewedRead, chosen: Mapping[str, Sequence[_Place]], *, outside: int, undrawn: int) -> str:
    totals = Counter[str]([*(each.outcome for each in review.lesions), *(each.outcome for each in review.findings)])
    rest = {kind: totals[kind] - len(places) for kind, places in chosen.items()}
    sentences = ["L is a lesion with its true size, and F a finding."]
    if left := [f"{count:,} of {totals[kind]:,} {kind}" for kind, count in rest.items() if count]:
        sentences.append(f"Without a close-up: {', '.join(left)}. The worst of each kind are shown.")
    if outside:
        sentences.append(f"Marks outside the image: {outside:,}.")
    if undrawn:
        sentences.append(f"The {undrawn:,} least confident marks are not drawn or listed.")
    return " ".join(sentences)


def _table(review: ReviewedRead, listed: Sequence[ReviewedFinding], outside: set[str]) -> Analysis:
    def size(diameter_mm: float | None) -> str:
        return "–" if diameter_mm is None else f"{diameter_mm:.4g}"

    def said(finding: ReviewedFinding | None) -> tuple[str, str]:
        return (size(finding.given.diameter_mm), f"{finding.given.confidence:g}") if finding else ("–", "–")

    def place(point: Point) -> str:
        return ", ".join(f"{round(along, 1):.7g}" for along in point)

    def rows() -> Iterator[tuple[str, ...]]:
        for lesion in review.lesions[:MOST_LISTED]:
            outcome = f"found by {lesion.hit.name}" if lesion.hit else lesion.outcome
            yield lesion.name, outcome, size(lesion.stored.diameter_mm), *said(lesion.hit), place(lesion.stored.point)
        for finding in (each for each in listed if each.outcome != "hit"):
            outcome = finding.verdict + (", outside the image" if finding.name in outside else "")
            yield finding.name, outcome, "–", *said(finding), place(finding.given.point)

    cut = max(len(review.lesions), len(review.findings)) > MOST_LISTED
    return Analysis(
        title=f"Lesions ({len(review.lesions):,}) and findings ({len(review.findings):,})",
        description="The lesions, largest first, and then the findings that were no hit, most confident first."
        + (f" At most {MOST_LISTED} of each are listed; `overread export` has them all." if cut else ""),
        columns=("", "Outcome", "True size (mm)", "Size said (mm)", "Confidence", "Position"),
        rows=tuple(rows()),
    )
