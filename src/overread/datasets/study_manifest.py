"""`import studies`: a table with a row per case, and a column per series."""

import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from overread.core.benchmark import Description, Provenance
from overread.core.options import Flag
from overread.core.texts import data_of
from overread.core.writer import BenchmarkWriter
from overread.datasets.importer import (
    Importer,
    RoiPattern,
    StripHeaders,
    TableOptions,
    chosen_rows,
    other_cells,
)
from overread.datasets.odd_rows import MissingImage, OddRows
from overread.datasets.studies import OpenedStudy, Study, StudyError, StudyWriter, negative_labels
from overread.datasets.study_lesions import MIN_DIAMETER_MM, with_lesions
from overread.errors import InputError
from overread.sources import Columns, Spellings
from overread.sources.files import find_file, find_scan, is_from_elsewhere
from overread.sources.ids import names_nothing
from overread.suites.study.types import StudyQuestion, StudySettings
from overread.tables import Row, open_table

log = logging.getLogger(__name__)

_ROLES = ("id", "label", "patient", "mask", "roi", "mask_series", "split")
IMAGE_FILE = re.compile(r"\.(nii|nii\.gz|nrrd|nhdr|mha|mhd|dcm|svs|ndpi|mrxs|scn|tiff?|png|jpe?g)(#\d+)?$", re.I)
# A header like these holds the answer, and its files must not be shown to the agent.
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
    ask: Literal["findings"] | None = Field(default=None, description="Ask for every lesion, and not for one point.")
    min_diameter_mm: Annotated[float | None, Flag(metavar="MM")] = Field(
        default=None, ge=0, allow_inf_nan=False, description="Smaller lesions do not count as findings (default 3)."
    )


def _read(source: Path, options: StudyManifestOptions, writer: BenchmarkWriter) -> Description:
    if options.min_diameter_mm is not None and not options.ask:
        raise InputError("--min-diameter-mm applies only to findings", fix="Add --ask findings, or leave it out.")
    table = open_table(source, sheet=options.sheet, expect=("id", "label", *options.columns.values()))
    columns = Columns(table, _ROLES, options.columns)
    id_column, label_column = columns.require("id"), columns.require("label")
    split = {columns.require("split"): options.split} if options.split else {}
    rows = [row for _, row in chosen_rows(table, options.where | split)]
    if not rows:
        raise InputError("holds no cases to import", file=source)
    base = options.images or source.parent
    series = _series_columns(columns, rows, base, options.private)
    columns.report(grouped_by="study", also={"series": series})
    for name in {word.casefold() for word in options.aligned} - {"all", *(column.casefold() for column in series)}:
        raise InputError(f'--aligned names "{name}", which is no series', fix=f"Choose from: all, {', '.join(series)}.")
    # Options come from every row, so that a subset is asked the same question as the whole.
    spelled = Spellings()
    labels = {row: spelled(row.text(label_column)) for row in table.rows}
    cases = StudyWriter(writer, copy=options.copy_files, strip=options.strip, aligned=options.aligned)
    odd, row_of = OddRows(writer, source, len(rows), skip=options.skip_missing), dict[str, Row]()
    for row in rows:
        with odd.reading(row.text(id_column), row.place):
            study = _study(row, columns, series, labels[row], base, options.roi)
            if (first := row_of.setdefault(study.source_id, row)) is not row:
                raise row.error(f"repeats the id of {first.place}", column=id_column, fix="Give each case its own id.")
            absent = [name for name in study.series if not _is_there(row, name, base)]
            if absent and options.skip_missing:
                raise MissingImage.of(row.error("does not exist", column=absent[0]))
            try:
                if len(cases.added) != options.limit:
                    cases.add(study)
            except StudyError as error:
                column = error.part if error.part in series else columns["mask"]
                placed = error.at(source, f'{row.place}, column "{column}"')
                raise MissingImage.of(placed) if absent else placed from error
    odd.settle()
    offered = _options(sorted(set(labels.values()) - {""}, key=str.casefold), options.options)
    # Rows that were not imported count too, so that a subset means the same by its labels as the whole.
    empty = {case.study.source_id for case in cases.added if not case.region}
    masked = (row for row in table.rows if not names_nothing(row.text(columns["mask"])))
    outlined = {labels[row] for row in masked if row.text(id_column) not in empty}
    negative = _negative_labels(offered, options.negative, outlined)
    _check_masks(cases.added, negative, row_of)
    added, rules = cases.added, None
    if options.ask:
        least = MIN_DIAMETER_MM if options.min_diameter_mm is None else options.min_diameter_mm
        added, rules = with_lesions(added, writer, least)
    cases.write(_QUESTION, added)
    text = options.question or data_of(__package__, "words.toml")["studies"]["question"]
    question = StudyQuestion(key=_QUESTION, text=text, options=offered)
    settings = StudySettings(kind=cases.kind or "volumes", questions=(question,), negative=negative, findings=rules)
    provenance = Provenance(importer="studies", split=options.split)
    return Description(name=source.stem, suite="study", settings=settings.as_json(), provenance=provenance)


def _is_there(row: Row, column: str, base: Path) -> bool:
    return (find_scan(str(row.value(column)), [base]) or _moved(row, column, base)) is not None


def _moved(row: Row, column: str, base: Path) -> Path | None:
    """The file for a path that may have been written on another computer."""
    text = str(row.value(column)).strip()
    return find_file(text, [base]) if is_from_elsewhere(text) and "\x00" not in text else None


def _series_columns(columns: Columns, rows: Sequence[Row], base: Path, private: Sequence[str]) -> list[str]:
    """Columns that hold paths. A bare word that happens to name a folder, such as a site or a class, is no path."""

    def is_path(row: Row, column: str) -> bool:
        text = row.value(column)
        if not isinstance(text, str) or not re.search(r"\w", text):
            return False
        return bool(IMAGE_FILE.search(text.strip())) or _is_there(row, column, base)

    def holds_paths(column: str) -> bool:
        cells = Counter(row.text(column) for row in rows if is_path(row, column))
        return any(count == 1 or re.search(r"[/\\.]", text) for text, count in cells.items())

    table, candidates = columns.table, [column for column in columns.others if column not in private]
    series = list(filter(holds_paths, candidates))
    # A column such as "subject" can name both the patient and the folder that holds the scan.
    if not series and (patient := columns["patient"]) and patient not in private and holds_paths(patient):
        series = [patient]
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
    for column in candidates:
        if column not in series and all(re.search(r"\S[/\\]\S*[/\\]\S", str(row.value(column))) for row in rows):
            log.warning('%s: column "%s" is kept private, since none of its paths exists.', table.path, column)
    return series


def _study(row: Row, columns: Columns, names: Sequence[str], label: str, base: Path, roi: str | None) -> Study:
    def path_in(column: str | None) -> Path | None:
        if column is None or names_nothing(row.text(column)):
            return None
        return _moved(row, column, base) or row.path(column, base)

    for role in ("id", "label"):
        if not row.text(columns[role]):
            raise row.error("is blank", column=columns[role], fix=f"Give the case's {role}, or delete the row.")
    series = {name: path for name in names if (path := path_in(name))}
    if not series:
        raise row.error(f"names no image in {', '.join(names)}")
    wanted = row.text(columns["mask_series"])
    anchor = next((name for name in series if name.casefold() == wanted.casefold()), None)
    # One of a column's several volumes, as `CT_2`. Whether there is such a volume shows when the column is read.
    if not anchor and (numbered := re.fullmatch(r"(.+)[_#](\d+)", wanted)):
        anchor = next((f"{name}_{numbered[2]}" for name in series if name.casefold() == numbered[1].casefold()), None)
    if wanted and not anchor:
        raise row.error(
            f'"{wanted}" is none of this row\'s series ({", ".join(series)})', column=columns["mask_series"]
        )
    return Study(
        source_id=row.text(columns["id"]),
        series=series,
        answers={_QUESTION: label},
        mask=path_in(columns["mask"]),
        roi=row.text(columns["roi"]) or roi,
        mask_series=anchor,
        patient=columns.patient(row),
        subgroups=other_cells(row, [name for name in columns.others if name not in names]),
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
    """The labels that mean no lesion: the user's, else the usual words that no outlined case has."""
    spelling = {option.casefold(): option for option in offered}
    for word in {word.casefold() for word in declared} - spelling.keys():
        raise InputError(f'--negative "{word}" is none of the labels', fix=f"Choose from: {', '.join(offered)}.")
    if declared:
        return tuple(dict.fromkeys(spelling[word.casefold()] for word in declared))
    usual = [spelling[word] for word in negative_labels() if word in spelling]
    return tuple(label for label in usual if outlined and label not in outlined)


def _check_masks(added: Sequence[OpenedStudy], negative: Sequence[str], rows: Mapping[str, Row]) -> None:
    """Refuse a mask that contradicts its label, and warn of cases that have none."""
    unmasked: Counter[str] = Counter()
    for case in added:
        label, row = case.study.answers[_QUESTION], rows[case.study.source_id]
        if case.region and label in negative:
            raise row.error(f'"{label}" is declared negative, but its mask outlines a lesion')
        if not case.region and label not in negative:
            if case.study.mask:
                raise row.error(
                    f"{case.study.mask} outlines nothing", fix=f'If "{label}" means no lesion, say so with --negative.'
                )
            unmasked[label] += 1
    if negative:
        log.info("Negative, and so needing no point: %s.", ", ".join(negative))
    if unmasked:
        counts = ", ".join(f"{label} {count}" for label, count in unmasked.items())
        log.warning(
            "Cases without a mask count for Task alone (%s). If a label means no lesion, add --negative LABEL.", counts
        )


IMPORTER = Importer(_read, suites=("study",), options=StudyManifestOptions)
