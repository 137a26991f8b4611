"""The Indiana University collection of chest radiographs and their reports, in its CSV layout."""

import io
import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import JsonValue

from overread.core.benchmark import Description, Provenance
from overread.core.writer import BenchmarkWriter, opaque_id
from overread.datasets.importer import NOT_HERE, ImageFolder, Importer, ImportOptions
from overread.errors import InputError, some
from overread.imaging.pictures import read_picture
from overread.metrics.findings import findings_section
from overread.suites.research.tracks.report import MANIFEST, ReportParameters, ReportTruth, normalise_report
from overread.suites.research.tracks.report.published import StagedReport
from overread.suites.research.types import ResearchCase, ResearchReference, ResearchSettings
from overread.tables import open_table, resolve_path, visible_files

log = logging.getLogger(__name__)

_CREDIT = "Indiana University chest X-ray collection: Demner-Fushman et al., JAMIA (2016), through NLM Open-i."
# Open-i's CXR7_IM-2263-1001.png is 7_IM-2263-1001.dcm.png in the CSV layout.
_IMAGE = re.compile(r"(?:cxr)?0*(\d+)_(?:\d+_)?(im-[\d-]+)(?:\.dcm)?\.(?:png|jpe?g)")


class IUXrayOptions(ImportOptions):
    """The options of `import iu-xray`."""

    images: ImageFolder = None


def _read(source: Path, options: IUXrayOptions, writer: BenchmarkWriter) -> Description:
    table = open_table(resolve_path("indiana_reports.csv", source) if source.is_dir() else source, expect=("uid",))
    uid, findings, impression = (table.require(name) for name in ("uid", "findings", "impression"))
    images = _images(options.images or table.path.parent)
    listed = _projections(resolve_path("indiana_projections.csv", table.path.parent))
    limits, added, incomplete = ReportParameters(), 0, []
    for row in table.rows:
        if added == options.limit:
            break
        if not (study := row.text(uid).lstrip("0")):
            raise row.error("is blank", column=uid)
        if study not in images:
            writer.leave_out(study, NOT_HERE)
            continue
        here, views = images[study], listed.get(study, {})
        ordered = [here[name] for name in sorted(here, key=lambda name: (views.get(name) != "frontal", name))]
        subgroups = {
            "section": "findings" if row.text(findings) else "impression",
            "views": "some" if views.keys() - here.keys() else "all",
        }
        try:
            if add_report_case(writer, limits, study, ordered, row.text(findings) or row.text(impression), subgroups):
                added += 1
                incomplete += [study] if subgroups["views"] == "some" else []
        except InputError as error:
            raise error.at(table.path, row.place) from error
    if incomplete:
        log.warning("Studies lack some of the views that were reported (%d): %s.", len(incomplete), some(incomplete))
    task = "Write the findings section of the radiology report for each chest radiograph study."
    settings = ResearchSettings(
        track="report", description=task, parameters=limits.model_dump(mode="json", exclude_none=True)
    )
    return Description(
        name="iu-xray",
        suite="research",
        settings=settings.model_dump(mode="json"),
        provenance=Provenance(importer="iu-xray", credit=_CREDIT),
        licence="CC-BY-NC-ND-4.0",
    )


def _images(folder: Path) -> dict[str, dict[str, Path]]:
    """The image files by study and view. A view that is present under both naming schemes is taken once."""
    found: dict[str, dict[str, Path]] = defaultdict(dict)
    for path in visible_files(folder, recursive=True):
        if name := _IMAGE.fullmatch(path.name.casefold()):
            found[name[1]].setdefault(name[2], path)
    if not found:
        cause = "holds no image named like CXR7_IM-2263-1001.png or 7_IM-2263-1001.dcm.png"
        raise InputError(cause, file=folder, fix="Give their folder with --images.")
    return found


def _projections(path: Path) -> dict[str, dict[str, str]]:
    found: dict[str, dict[str, str]] = defaultdict(dict)
    if path.exists():
        table = open_table(path, expect=("filename", "projection"))
        filename, projection = table.require("filename"), table.require("projection")
        for row in table.rows:
            if name := _IMAGE.fullmatch(row.text(filename).casefold()):
                found[name[1]][name[2]] = row.text(projection).casefold()
    return found


def add_report_case(
    writer: BenchmarkWriter,
    limits: ReportParameters,
    source_id: str,
    views: Sequence[Path],
    report: str,
    subgroups: Mapping[str, str],
    *,
    staged: StagedReport | None = None,
) -> str:
    """Add one study and return its scored text, or leave it out and return "".

    `staged` is given for AutoMedBench's data, whose JPEG files are copied instead of being encoded again.
    """
    findings = findings_section(normalise_report(report))
    if not any(map(str.isalnum, findings)):
        writer.leave_out(source_id, "its report is empty")
        return ""
    perfect = limits.report_with(findings)
    if limits.problem(perfect) or findings_section(perfect).split() != findings.split():
        writer.leave_out(source_id, "its own report would not be a valid submission")
        return ""
    files = {
        f"images/{n:02}.jpg": writer.store(_jpeg(view, bool(staged), writer), ".jpg") for n, view in enumerate(views, 1)
    }
    case_id = opaque_id(source_id)
    manifest: JsonValue = {"case_id": case_id, "image_count": len(files), "image_files": list(files)}
    truth = ReportTruth(findings=findings, staged=staged).model_dump(mode="json", exclude_none=True)
    writer.add(
        ResearchCase(id=case_id, files=files, documents={MANIFEST: manifest}),
        ResearchReference(
            id=case_id, source_id=source_id, group=source_id, task="report", subgroups=dict(subgroups), truth=truth
        ),
    )
    return findings


def _jpeg(path: Path, as_stored: bool, writer: BenchmarkWriter) -> bytes:
    picture = read_picture(path)
    writer.warn_of_picture(path.name, picture.warnings)
    if as_stored and picture.suffix == ".jpg" and not picture.stretched:
        return path.read_bytes()
    encoded = io.BytesIO()
    picture.shown.save(encoded, "JPEG", quality=95)
    return encoded.getvalue()


IMPORTER = Importer(_read, suites=("research",), options=IUXrayOptions)
