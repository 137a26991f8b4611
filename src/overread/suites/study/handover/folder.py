"""Which files an episode hands over, and the note that explains them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import shapely

from overread.core.artefacts import Artefacts
from overread.core.episode import Episode
from overread.core.files import Files
from overread.core.texts import text_of
from overread.errors import InputError
from overread.imaging.outlines import Outline
from overread.imaging.volume import Mask
from overread.suites.study.answers import Reading, read_submission
from overread.suites.study.handover.geojson import annotations
from overread.suites.study.handover.markups import markups
from overread.suites.study.handover.segmentation import segmentation
from overread.suites.study.operations import masks_of
from overread.suites.study.types import Series, StudyItem, StudySettings

_AGENT, _REFERENCE = (255, 160, 0), (0, 200, 120)
_UNREAD = "(no readable answer)"
_YES_NO = {True: "yes", False: "no", None: _UNREAD}
_NOT_THE_AGENTS = "The benchmark's reference, which the agent never saw. Leave it closed for a blinded read."


@dataclass(frozen=True)
class _Part:
    name: str
    content: bytes
    holds: str
    series: str


def files_for(
    episode: Episode, item: StudyItem, files: Files, artefacts: Artefacts, settings: StudySettings
) -> dict[str, bytes]:
    """By file name. What the agent made is named `agent-…`, and the benchmark's outline `reference.…`."""
    reading, volumes = read_submission(episode.submission, settings), settings.kind == "volumes"
    answers = [(asked.text, asked.worded(reading.answers.get(asked.key, _UNREAD))) for asked in settings.questions]
    answer = "; ".join(given for _, given in answers)
    answers += [(asked.text, _YES_NO[reading.fields.get(asked.key)]) for asked in settings.fields]
    if volumes:
        masks = [
            (series.name, name, mask)
            for series in item.case.series
            for name, mask in masks_of(episode, artefacts, within={series.name}).items()
        ]
        parts = list(_for_slicer(reading, answer, masks, item, files))
    else:
        parts = list(_for_qupath(reading, answer, item, files))
    note = text_of(
        __package__,
        "readme.jinja",
        source_id=item.reference.source_id,
        repeat=episode.repeat,
        answers=answers,
        problem=reading.problem,
        volumes=volumes,
        parts=parts,
        sources=[(series, _sources(series, files)) for series in item.case.series],
    )
    return {"README.txt": f"{note}\n".encode(errors="replace")} | {part.name: part.content for part in parts}


def _for_slicer(
    reading: Reading, answer: str, masks: list[tuple[str, str, Mask]], item: StudyItem, files: Files
) -> Iterator[_Part]:
    anchor = item.case.anchor
    if reading.point or reading.key_slices:
        marks = [f"point at {reading.point}"] if reading.point else []
        marks += [f"{plane} key slice at {position:.1f} mm" for plane, position in reading.key_slices.items()]
        content = markups(reading.point, reading.key_slices, anchor.grid, answer)
        yield _Part("agent-evidence.mrk.json", content, f"The agent's {', '.join(marks)}.", anchor.name)
    # A file each, since masks made on different series share neither voxels nor, perhaps, a frame of reference.
    for number, (series, name, mask) in enumerate(masks, start=1):
        yield _Part(
            f"agent-{number}-{re.sub(r'[^0-9A-Za-z]+', '_', name)[:40]}.seg.nrrd",
            segmentation(mask, f"Agent: {name}", _AGENT),
            f"A mask that the agent made, of {mask.volume_ml:.2f} ml.",
            series,
        )
    if item.reference.region:
        content = segmentation(Mask.load(files.path(item.reference.region)), "Reference", _REFERENCE)
        yield _Part("reference.seg.nrrd", content, _NOT_THE_AGENTS, anchor.name)


def _for_qupath(reading: Reading, answer: str, item: StudyItem, files: Files) -> Iterator[_Part]:
    anchor = item.case.anchor
    origin = anchor.bounds[:2]
    if reading.points:
        points = {f"Point {number}: {answer}": shapely.Point(*at) for number, at in enumerate(reading.points, start=1)}
        content = annotations(points, origin, "Agent", _AGENT)
        yield _Part("agent-evidence.geojson", content, "The agent's points.", anchor.name)
    if item.reference.region:
        outline = Outline.load(files.path(item.reference.region))
        content = annotations({"Reference": outline.shape}, origin, "Reference", _REFERENCE)
        yield _Part("reference.geojson", content, _NOT_THE_AGENTS, anchor.name)


def _sources(series: Series, files: Files) -> list[str]:
    try:
        return [str(path) for path in files.paths(series.file)]
    except InputError as error:
        # The evidence is still of use to someone who has their own copy of the images.
        return [f"Not available here: {error}"]
