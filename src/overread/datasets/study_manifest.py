"""`import studies`: a table with a row per case, and a column per series."""

import logging
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import Field

from overread.core.benchmark import Description, Provenance
from overread.core.options import Flag
from overread.core.texts import data_of
from overread.core.writer import BenchmarkWriter
from overread.datasets.importer import (
    NOT_HERE,
    Importer,
    RoiPattern,
    StripHeaders,
    TableOptions,
    chosen_rows,
    other_cells,
)
from overread.datasets.studies import OpenedStudy, Study, StudyError, StudyWriter, negative_labels
from overread.errors import InputError
from overread.sources.ids import Spellings
from overread.suites.study.types import Question, StudySettings
from overread.tables import Row, Table, open_table

log = logging.getLogger(__name__)

_ROLES = ("id", "label", "patient", "mask", "roi", "mask_series", "split")
_IMAGE_FILE = re.compile(r"\.(nii|nii\.gz|nrrd|nhdr|mha|mhd|dcm|svs|ndpi|mrxs|scn|tiff?|png|jpe?g)$", re.I)
ANNOTATION = re.compile(
    r"mask|seg|contour|annotation|outline|label|truth|rtstruct|(^|[\W_])(gt|[gcp]tv|[rv]oi)($|[\W_\d])|^(lesion|tumou?r)s?$",
    re.I,
)
_QUESTION = "diagnosis"


class StudyManifestOptions(TableOptions):
    """The options of `import studies`."""

    roi: RoiPattern = None
    strip: StripHeaders = False
    negative: Annotated[tuple[str, ...], Flag(metavar="LABEL")] = Field(
        default=(), description="A label that means no lesion."
    )
    aligned: Annotated[tuple[str, ...], Flag(metavar="A,B", separator=",")] = Field(
        default=(), description="Series that share coordinates, or all."
    )
    private: Annotated[tuple[str, ...], Flag(metavar="NAME")] = Field(
        default=(), description="A column of paths to hide."
    )


def _read(source: Path, options: StudyManifestOptions, writer: BenchmarkWriter) -> Description:
    table = open_table(source, sheet=options.sheet, expect=("id", "label", *options.columns.values()))
    base, roles = options.images or source.parent, _roles(table, options.columns)
    split = {roles["split"] or table.require("split"): options.split} if options.split else {}
    rows = [row for _, row in chosen_rows(table, options.where | split)]
    if not rows:
        raise InputError("holds no cases to import", file=source)
    others = [column for column in table.columns if column not in roles.values() and column not in options.private]
    series = _series_columns(table, rows, others, base)
    log.info("Series: %s.", ", ".join(series))
    for name in {word.casefold() for word in options.aligned} - {"all", *(column.casefold() for column in series)}:
        raise InputError(f'--aligned names "{name}", which is no series', fix=f"Choose from: all, {', '.join(series)}.")
    label, patient = Spellings(), Spellings()
    studies = StudyWriter(writer, copy=options.copy_files, strip=options.strip, aligned=options.aligned)
    # Options come from every row, so that a subset is asked the same question as the whole.
    labels = sorted({label(row.text(roles["label"])) for row in table.rows} - {""}, key=str.casefold)
    kept = [column for column in table.columns if column not in roles.values() and column not in series]
    ready: dict[str, tuple[Row, Study]] = {}
    for row in rows:
        study = _study(
            row, roles, series, base, options, label(row.text(roles["label"])), patient(row.text(roles["patient"]))
        )
        if study.source_id in ready:
            raise row.error(
                f"repeats the id of {ready[study.source_id][0].place}",
                column=roles["id"],
                fix="Give each case its own id.",
            )
        ready[study.source_id] = row, replace(study, subgroups=other_cells(row, kept))
    present = [
        pair for pair in ready.values() if not options.skip_missing or all(map(_exists, pair[1].series.values()))
    ]
    for source_id in sorted(ready.keys() - {study.source_id for _, study in present}):
        writer.leave_out(source_id, NOT_HERE)
    for row, study in present[: options.limit]:
        try:
            studies.add(study)
        except StudyError as error:
            raise error.at(
                source, f'{row.place}, column "{error.part if error.part in series else roles["mask"]}"'
            ) from error
    offered = _options(labels, options.options)
    # Rows that were not imported count too, so that a subset means the same by its labels as the whole.
    bare = {case.study.source_id for case in studies.added if not case.region}
    masked = (row for row in table.rows if not _is_blank(row, roles["mask"]) and row.text(roles["id"]) not in bare)
    negative = _negative_labels(offered, options.negative, {label(row.text(roles["label"])) for row in masked})
    _check_masks(studies.added, negative, {key: row for key, (row, _) in ready.items()})
    studies.finish(_QUESTION)
    text = options.question or data_of(__package__, "words.toml")["studies"]["question"]
    question = Question(key=_QUESTION, text=text, options=offered)
    settings = StudySettings(kind=studies.kind or "volumes", questions=(question,), negative=negative)
    provenance = Provenance(importer="studies", split=options.split)
    return Description(name=source.stem, suite="study", settings=settings.as_json(), provenance=provenance)


def _roles(table: Table, chosen: Mapping[str, str]) -> dict[str, str | None]:
    for role in chosen.keys() - set(_ROLES):
        raise InputError(f'--column has no role "{role}"', fix=f"Choose from: {', '.join(_ROLES)}.")
    found = {role: table.find(role, f"{role}_id") if role == "patient" else table.find(role) for role in _ROLES}
    found |= {role: table.require(name) if name else None for role, name in chosen.items()}
    return found | {role: found[role] or table.require(role) for role in ("id", "label")}


def _is_blank(row: Row, column: str | None) -> bool:
    """Also what statistics packages write for a missing path."""
    return row.text(column).casefold() in ("", "na", "n/a", "nan", "none", "null", "-", ".")


def _exists(path: object) -> bool:
    """Also for `folder#SeriesInstanceUID`, and for text that is too long to be a name."""
    if not isinstance(path, Path):
        return False
    folder = str(path).rpartition("#")[0] if "#" in path.name else ""
    return os.path.exists(path) or os.path.isdir(folder)  # noqa: PTH110, PTH112


def _series_columns(table: Table, rows: Sequence[Row], columns: Sequence[str], base: Path) -> list[str]:
    """Columns that hold paths. A bare word that happens to name a folder, such as a site or a class, is no path."""

    def is_path(row: Row, column: str) -> bool:
        text = row.value(column)
        if not isinstance(text, str) or not re.search(r"\w", text):
            return False
        return bool(_IMAGE_FILE.search(text.strip())) or _exists(row.path(column, base))

    def holds_paths(column: str) -> bool:
        cells = Counter(row.text(column) for row in rows if is_path(row, column))
        return any(count == 1 or re.search(r"[/\\.]", text) for text, count in cells.items())

    series = [column for column in columns if holds_paths(column)]
    if not series:
        fix = "Give each series a column of paths, absolute or relative to the table (or to --images)."
        raise InputError(
            f"no column holds paths that exist; its columns are: {', '.join(table.columns)}", file=table.path, fix=fix
        )
    for column in filter(ANNOTATION.search, series):
        fix = f"Use it with --column mask='{column}', hide it with --private '{column}', or rename it if it is a scan."
        raise InputError(
            f'"{column}" looks like annotations, and would be shown to the agent', file=table.path, fix=fix
        )
    for column in columns:
        if column not in series and all(re.search(r"\S[/\\]\S*[/\\]\S", str(row.value(column))) for row in rows):
            log.warning('%s: column "%s" is kept private, since none of its paths exists.', table.path, column)
    return series


def _study(
    row: Row,
    roles: Mapping[str, str | None],
    columns: Sequence[str],
    base: Path,
    options: StudyManifestOptions,
    label: str,
    patient: str,
) -> Study:
    for role in ("id", "label"):
        if not row.text(roles[role]):
            raise row.error("is blank", column=roles[role], fix=f"Give the case's {role}, or delete the row.")
    series = {column: path for column in columns if not _is_blank(row, column) and (path := row.path(column, base))}
    if not series:
        raise row.error(f"names no image in {', '.join(columns)}")
    wanted = row.text(roles["mask_series"])
    anchor = next((name for name in series if name.casefold() == wanted.casefold()), None)
    if wanted and not anchor:
        raise row.error(f'"{wanted}" is none of this row\'s series ({", ".join(series)})', column=roles["mask_series"])
    return Study(
        source_id=row.text(roles["id"]),
        series=series,
        answers={_QUESTION: label},
        mask=None if _is_blank(row, roles["mask"]) else row.path(roles["mask"], base),
        roi=row.text(roles["roi"]) or options.roi,
        mask_series=anchor,
        patient=patient,
    )


def _options(labels: Sequence[str], stated: Sequence[str]) -> tuple[str, ...]:
    """The distinct labels, or the user's own list in the labels' spelling."""
    spelling = {label.casefold(): label for label in labels}
    offered = tuple(dict.fromkeys(spelling.get(option.casefold(), option) for option in stated or labels))
    if missing := [label for label in labels if label not in offered]:
        raise InputError(f"--options leaves out the labels {', '.join(missing)}")
    if len(offered) == 1:
        log.warning('Every case is "%s", so Task will be 1 for any agent. --options adds other answers.', offered[0])
    return offered


def _negative_labels(offered: Sequence[str], declared: Sequence[str], outlined: Set[str]) -> tuple[str, ...]:
    spelling = {option.casefold(): option for option in offered}
    for word in {word.casefold() for word in declared} - spelling.keys():
        raise InputError(f'--negative "{word}" is none of the labels', fix=f"Choose from: {', '.join(offered)}.")
    usual = [spelling[word] for word in negative_labels() if word in spelling]
    negative = [spelling[word.casefold()] for word in declared] or [
        word for word in usual if outlined and word not in outlined
    ]
    return tuple(dict.fromkeys(negative))


def _check_masks(added: Sequence[OpenedStudy], negative: Sequence[str], rows: Mapping[str, Row]) -> None:
    bare: Counter[str] = Counter()
    for case in added:
        label, row = case.study.answers[_QUESTION], rows[case.study.source_id]
        if case.region and label in negative:
            raise row.error(f'"{label}" is declared negative, but its mask outlines a lesion')
        if not case.region and label not in negative:
            if case.study.mask:
                raise row.error(
                    f"{case.study.mask} outlines nothing", fix=f'If "{label}" means no lesion, say so with --negative.'
                )
            bare[label] += 1
    if negative:
        log.info("Negative, and so needing no point: %s.", ", ".join(negative))
    if bare:
        counts = ", ".join(f"{label} {count}" for label, count in bare.items())
        log.warning(
            "Cases without a mask count for Task alone (%s). If a label means no lesion, add --negative LABEL.", counts
        )


IMPORTER = Importer(_read, suites=("study",), options=StudyManifestOptions)
