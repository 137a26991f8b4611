"""An episode's evidence as files for a clinician's own viewer: 3D Slicer for volumes, and QuPath for slides."""

from collections.abc import Iterator
from contextlib import suppress

import shapely

from overread.core.artefacts import Artefacts
from overread.core.episode import Episode
from overread.core.files import Files
from overread.core.texts import text_of
from overread.errors import InputError, some
from overread.imaging.outlines import Outline
from overread.imaging.volume import Mask
from overread.suites.study.answers import ParsedSubmission, read_episode
from overread.suites.study.export_formats import (
    AGENT,
    REFERENCE,
    REFERENCE_NOTE,
    ExportedFile,
    annotations,
    evidence_markups,
    file_stem,
    segmentation,
    transform_file,
)
from overread.suites.study.findings.export import findings_files
from overread.suites.study.operations.workbench import MadeMask, masks_of
from overread.suites.study.response import read_sums
from overread.suites.study.types import StudyItem, StudySeries, StudySettings

_UNREAD = "(no readable answer)"
_YES_NO = {True: "yes", False: "no", None: _UNREAD}


def files_for(
    episode: Episode,
    item: StudyItem,
    files: Files,
    artefacts: Artefacts,
    settings: StudySettings,
    *,
    by_person: bool = False,
) -> dict[str, bytes]:
    """The exported files by name. What the agent made is named `agent-…`, and the benchmark's outline `reference.…`."""
    reading, volumes = read_episode(episode, settings), settings.kind == "volumes"
    answers = [(asked.text, asked.worded(reading.answers.get(asked.key, _UNREAD))) for asked in settings.questions]
    answer = "; ".join(given for _, given in answers)
    answers += [(asked.text, _YES_NO[reading.fields.get(asked.key)]) for asked in settings.fields]
    if settings.recist:
        with suppress(RecursionError):  # The score counts such a reply as giving no sums.
            sums = (_UNREAD if each is None else f"{each:g} mm" for each in read_sums(episode.submission or {}))
            answers.append(("The sum of diameters, earlier and later", ", ".join(sums)))
    parts = list(findings_files(episode, reading, item, files, settings)) if settings.findings else []
    if volumes:
        parts += _for_slicer(reading, answer, item, files, masks_of(episode, artefacts))
    else:
        parts += _for_qupath(reading, answer, item, files)
    note = text_of(
        __package__,
        "export.jinja",
        source_id=item.reference.source_id,
        repeat=episode.repeat,
        by_person=by_person,
        shown=item.case.shown,
        answers=answers,
        problem=reading.problem or (some(sorted(reading.unread)) if settings.findings and reading.unread else ""),
        volumes=volumes,
        parts=parts,
        sources=[(series, _sources(series, files)) for series in item.case.series],
    )
    return {"README.txt": f"{note}\n".encode(errors="replace")} | {part.name: part.content for part in parts}


def _for_slicer(
    reading: ParsedSubmission, answer: str, item: StudyItem, files: Files, masks: list[tuple[MadeMask, Mask]]
) -> Iterator[ExportedFile]:
    main = item.case.main_series
    if reading.point or reading.key_slices:
        marks = [f"point at {reading.point}"] if reading.point else []
        marks += [f"{plane} key slice at {position:.1f} mm" for plane, position in reading.key_slices.items()]
        content = evidence_markups(reading.point, reading.key_slices, main.grid, answer)
        yield ExportedFile("agent-evidence.mrk.json", content, f"The agent's {', '.join(marks)}.", main.name)
    # Each mask gets its own file, since masks made on different series have different voxels.
    by_series = [
        (made.base, made.layer, mask) for series in item.case.series for made, mask in masks if made.base == series.name
    ]
    for number, (series, name, mask) in enumerate(by_series, start=1):
        yield ExportedFile(
            f"agent-{number}-{file_stem(name)}.seg.nrrd",
            segmentation(mask, f"Agent: {name}", AGENT),
            f"A mask that the agent made, of {mask.volume_ml:.2f} ml.",
            series,
        )
    if item.reference.region:
        content = segmentation(Mask.load(files.path(item.reference.region)), "Reference", REFERENCE)
        yield ExportedFile("reference.seg.nrrd", content, REFERENCE_NOTE, main.name)
    for number, (name, affine) in enumerate(item.reference.true_transforms.items(), start=1):
        holds = f"The true alignment of {name} with {main.name}. Apply it to {name}, and the other files fit both."
        yield ExportedFile(f"reference-{number}-{file_stem(name)}.tfm", transform_file(affine), holds, name)


def _for_qupath(reading: ParsedSubmission, answer: str, item: StudyItem, files: Files) -> Iterator[ExportedFile]:
    main = item.case.main_series
    origin = main.bounds[:2]
    if reading.points:
        points = {f"Point {number}: {answer}": shapely.Point(*at) for number, at in enumerate(reading.points, start=1)}
        content = annotations([(name, point, "Agent", AGENT) for name, point in points.items()], origin)
        yield ExportedFile("agent-evidence.geojson", content, "The agent's points.", main.name)
    if item.reference.region:
        outline = Outline.load(files.path(item.reference.region))
        content = annotations([("Reference", outline.shape, "Reference", REFERENCE)], origin)
        yield ExportedFile("reference.geojson", content, REFERENCE_NOTE, main.name)


def _sources(series: StudySeries, files: Files) -> list[str]:
    try:
        return [str(path) for path in files.paths(series.file)]
    except InputError as error:
        # The evidence is still of use to someone who has their own copy of the images.
        return [f"Not available here: {error}"]
