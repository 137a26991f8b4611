"""AutoMedBench's staged data (`public/<id>/`, `private/<id>/`) with a task folder (`config.yaml` and its hints)."""

import logging
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import Field

from overread.core.benchmark import Description, Provenance
from overread.core.records import Flag, checked
from overread.core.writer import BenchmarkWriter
from overread.datasets.importer import Importer
from overread.datasets.options import ImportOptions, QuestionText
from overread.errors import InputError, some
from overread.suites.research.types import Guidance, ResearchSettings, Tier, TrackName
from overread.tables import Row, open_table, read_text, read_yaml, visible_files

log = logging.getLogger(__name__)

_CONFIG = "config.yaml"
_NOT_USED = ("clinical_score_backend", "clinical_metric_weights", "rating_thresholds")
# A track is known by the private file of its cases. Each module's `staged` reads that track's folders.
_TRACKS: dict[str, tuple[TrackName, str]] = {
    "dseg.nii.gz": ("segmentation", "msd"),
    "lesion.nii.gz": ("segmentation", "msd"),
    "organ.nii.gz": ("segmentation", "msd"),
    "reference.npy": ("enhancement", "enhancement"),
    "boxes.json": ("detection", "boxes"),
    "report.txt": ("report", "iu_xray"),
    "answer.json": ("vqa", "staged_questions"),
}


class AutoMedBenchOptions(ImportOptions):
    """The options of `import automedbench`."""

    question: QuestionText = None
    task: Annotated[Path | None, Flag(metavar="DIR")] = Field(default=None, description="The task's folder.")


def _read(source: Path, options: AutoMedBenchOptions, writer: BenchmarkWriter) -> Description:
    task = options.task or source
    if not (task / _CONFIG).is_file():
        raise InputError(f"holds no {_CONFIG}", file=task, fix="Give the task's folder with --task.")
    config = _mapping(task / _CONFIG)
    if ignored := [key for key in _NOT_USED if key in config]:
        log.warning("%s: not used: %s. Metrics and their weights are fixed.", task / _CONFIG, ", ".join(ignored))
    data = _data_folder(source, str(config.get("data_dir_name") or ""))
    cases = []
    for public in sorted(path for path in (data / "public").glob("[!._]*") if path.is_dir()):
        if (private := data / "private" / public.name).is_dir():
            cases.append((public.name, public, private))
        else:
            writer.leave_out(public.name, "it has no private folder")
    names = [path.name for _, _, private in cases[:1] for path in visible_files(private)]
    known = _TRACKS | (
        {config["output_filename"]: _TRACKS["dseg.nii.gz"]}
        if "tissue_labels" in config and "output_filename" in config
        else {}
    )
    track, module = next((known[name] for name in names if name in known), (None, ""))
    if track is None:
        cause = f"holds no case with one of {', '.join(_TRACKS)}" + (f"; the first has {some(names)}" if names else "")
        raise InputError(cause, file=data / "private")
    parameters = import_module(f"{__package__}.{module}").staged(
        config, cases[: options.limit], _ground_truth(data), writer
    )
    description = options.question or config.get("task_description")
    if not description:
        raise InputError('has no "task_description"', file=task / _CONFIG)
    values = {
        "track": track,
        "description": str(description).strip(),
        "parameters": parameters,
        "seconds": config.get("time_limit_s"),
    }
    try:
        settings = checked(
            ResearchSettings, values | {"guidance": {tier: _guidance(task, tier) for tier in ("lite", "standard")}}
        )
    except InputError as error:
        raise error.at(task) from error
    name, provenance = str(config.get("task_id") or task.resolve().name), Provenance(importer="automedbench")
    return Description(name=name, suite="research", settings=settings.model_dump(mode="json"), provenance=provenance)


def _mapping(path: Path) -> Mapping[str, Any]:
    content = read_yaml(path)
    if not isinstance(content, Mapping):
        raise InputError("must be a mapping of names to values", file=path)
    return content


def _data_folder(source: Path, name: str) -> Path:
    bases: Sequence[Path] = (source, source / "data", *(parent / "data" for parent in source.resolve().parents[:2]))
    for folder in (place for base in bases for place in (base / name, base)):
        if (folder / "public").is_dir() and (folder / "private").is_dir():
            return folder
    fix = "Give the folder that holds public/ and private/, and the task's folder with --task."
    raise InputError(f"holds no staged data{f' called {name}' if name else ''}", file=source, fix=fix)


def _ground_truth(data: Path) -> dict[str, Row]:
    path = data / "private" / "ground_truth.csv"
    if not path.is_file():
        return {}
    table = open_table(path)
    column = table.require("patient_id", "question_id", "case_id", "id")
    return {row.text(column): row for row in table.rows}


def _guidance(task: Path, tier: Tier) -> Guidance:
    """Only this tier's part of the model notes, and requirements for Lite alone: Standard must find its own."""
    info = _mapping(task / "model_info.yaml") if (task / "model_info.yaml").is_file() else {}
    method = next((value for key, value in info.items() if str(key).casefold().startswith(tier)), "")
    requirements = task / "requirements.txt"
    hints = {f"s{n}": task / f"{tier}_s{n}.md" for n in (1, 2, 3)}
    return Guidance(
        method=(
            method if isinstance(method, str) else yaml.safe_dump(method, allow_unicode=True, sort_keys=False)
        ).strip(),
        requirements=_text(requirements) if tier == "lite" else "",
        hints={stage: text for stage, path in hints.items() if (text := _text(path))},
    )


def _text(path: Path) -> str:
    return read_text(path).strip() if path.is_file() and path.stat().st_size else ""


IMPORTER = Importer(_read, suites=("research",), options=AutoMedBenchOptions)
