"""A case's findings, measurements and lesions as files for 3D Slicer or QuPath, each named by its outcome."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import shapely
from PIL import ImageColor
from pydantic import ValidationError

from overread.core.episode import Episode
from overread.core.files import Files
from overread.core.panel import MarkStyle
from overread.core.records import Record
from overread.imaging.volume import Mask
from overread.suites.study.answers import ParsedSubmission
from overread.suites.study.export_formats import (
    AGENT,
    REFERENCE_NOTE,
    Colour,
    ExportedFile,
    annotations,
    file_stem,
    markup,
    markups_file,
    segmentation,
)
from overread.suites.study.findings.panel import FINDING_STYLES, LESION_STYLES
from overread.suites.study.findings.review import ReviewedRead, review_of, size_text
from overread.suites.study.image_kind import Point, StudyTarget
from overread.suites.study.slides import SLIDES, SlideTarget
from overread.suites.study.types import StudyItem, StudySeries, StudySettings
from overread.suites.study.volumes import VOLUMES, VolumeTarget

_FINDINGS_NOTE = (
    "The agent's findings (F), each with its size, confidence and outcome. The outcomes give the reference away."
)
_LESIONS_NOTE = f"Each lesion (L), with its true size and whether it was found. {REFERENCE_NOTE}"
# Slicer's glyph for each of the report's shapes.
_GLYPHS = {
    "plus": "Cross2D",
    "cross": "StarBurst2D",
    "diamond": "Diamond2D",
    "solid": "Circle2D",
    "dashed": "Square2D",
    "dotted": "Dash2D",
}


class _MeasuredLine(Record):
    """What a call of `measure` records."""

    series: str
    ends: tuple[tuple[float, ...], tuple[float, ...]]
    length_mm: float | None = None


def findings_files(
    episode: Episode, reading: ParsedSubmission, item: StudyItem, files: Files, settings: StudySettings
) -> Iterator[ExportedFile]:
    volumes, main = settings.kind == "volumes", item.case.main_series
    target = (VOLUMES if volumes else SLIDES).target_of(item, files)
    review = review_of(reading, item, target, settings)
    yield from _for_slicer(review, target, main.name) if volumes else _for_qupath(review, main)
    for number, (name, lines) in enumerate(_measurements(episode, 3 if volumes else 2).items(), start=1):
        stem, holds = f"agent-measurements-{number}-{file_stem(name)}", f"Lines that the agent measured: {len(lines)}."
        if volumes:
            nodes = [markup("Line", label, [("", label, end) for end in ends]) for label, ends in lines.items()]
            yield ExportedFile(f"{stem}.mrk.json", markups_file(nodes), holds, name)
        elif series := next((series for series in item.case.series if series.name == name), None):
            shapes = [(label, shapely.LineString(ends), "Measurement", AGENT) for label, ends in lines.items()]
            yield ExportedFile(f"{stem}.geojson", annotations(shapes, series.bounds[:2]), holds, name)


def _measurements(episode: Episode, axes: int) -> dict[str, dict[str, Sequence[Point]]]:
    """The ends of each measured line, by series and label. A bundle's facts can be any JSON, so they are checked."""
    found: dict[str, dict[str, Sequence[Point]]] = {}
    for number, facts in enumerate((c.result.facts for c in episode.calls if "line" in c.result.facts), start=1):
        try:
            line = _MeasuredLine.model_validate(facts["line"])
        except ValidationError:
            continue
        if all(len(end) == axes for end in line.ends):
            length = "" if line.length_mm is None else f": {size_text(line.length_mm)}"
            found.setdefault(line.series, {})[f"Measurement {number}{length}"] = line.ends
    return found


def _for_slicer(review: ReviewedRead, target: StudyTarget | None, series: str) -> Iterator[ExportedFile]:
    if findings := [(FINDING_STYLES[each.outcome], str(each), each.given.point) for each in review.findings]:
        yield ExportedFile("agent-findings.mrk.json", _point_lists("Agent", findings), _FINDINGS_NOTE, series)
    if lesions := [(LESION_STYLES[each.outcome], str(each), each.stored.point) for each in review.lesions]:
        yield ExportedFile("reference-lesions.mrk.json", _point_lists("Reference", lesions), _LESIONS_NOTE, series)
    missed = [each.outline for each in review.lesions if each.outcome == "missed"]
    if missed and isinstance(target, VolumeTarget):
        inside, grid = np.zeros_like(target.mask.inside), target.mask.grid
        for lesion in missed:
            assert isinstance(lesion, VolumeTarget)
            inside[tuple(grid.nearest_voxels(lesion.mask.points_ras)[0].T)] = True
        content = segmentation(Mask(inside, grid), "Missed lesions", _colour(LESION_STYLES["missed"]))
        yield ExportedFile("reference-missed.seg.nrrd", content, f"The missed lesions. {REFERENCE_NOTE}", series)


def _point_lists(whose: str, points: Sequence[tuple[MarkStyle, str, Point]]) -> bytes:
    """A list for each style, since Slicer gives a whole list one colour and glyph."""
    nodes = []
    for style in dict.fromkeys(style for style, _, _ in points):
        own, colour = [(text, text, at) for its, text, at in points if its == style], [c / 255 for c in _colour(style)]
        look: Mapping[str, object] = {"glyphType": _GLYPHS[style.shape], "color": colour, "selectedColor": colour}
        nodes.append(markup("Fiducial", f"{whose}: {style.meaning}", own, pointLabelsVisibility=True, **look))
    return markups_file(nodes)


def _for_qupath(review: ReviewedRead, series: StudySeries) -> Iterator[ExportedFile]:
    findings = [(str(each), shapely.Point(each.given.point), FINDING_STYLES[each.outcome]) for each in review.findings]
    lesions = [
        (str(each), each.outline.outline.shape, LESION_STYLES[each.outcome])
        for each in review.lesions
        if isinstance(each.outline, SlideTarget)
    ]
    for stem, whose, shapes, holds in (
        ("agent-findings", "Agent", findings, _FINDINGS_NOTE),
        ("reference-lesions", "Reference", lesions, _LESIONS_NOTE),
    ):
        if classed := [(name, shape, f"{whose}, {style.meaning}", _colour(style)) for name, shape, style in shapes]:
            yield ExportedFile(f"{stem}.geojson", annotations(classed, series.bounds[:2]), holds, series.name)


def _colour(style: MarkStyle) -> Colour:
    red, green, blue, *_ = ImageColor.getrgb(style.colour)
    return red, green, blue
