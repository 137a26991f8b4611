"""AutoMedBench's staged data (`public/<id>/`, `private/<id>/`) with a task folder (`config.yaml` and its hints)."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BaseModel, Field, JsonValue

from overread.core.benchmark import Description, Provenance
from overread.core.options import Flag
from overread.core.records import checked, parse
from overread.core.writer import BenchmarkWriter
from overread.datasets.importer import Importer, ImportOptions, QuestionText
from overread.datasets.questions import QACaseWriter, SourceQuestion, yes_or_no
from overread.datasets.research import StagedCase
from overread.datasets.research.boxes import staged
from overread.datasets.research.enhancement import add_staged_pairs
from overread.datasets.research.iu_xray import add_staged_reports
from overread.datasets.research.msd import add_staged_segmentations
from overread.errors import InputError, some
from overread.suites.research.tracks.vqa import lettered
from overread.suites.research.types import Guidance, ResearchSettings, Tier, TrackName
from overread.tables import Row, cell_text, open_table, read_json, read_text, read_yaml, resolve_path, visible_files

log = logging.getLogger(__name__)

_CONFIG = "config.yaml"
_NOT_USED = ("clinical_score_backend", "clinical_metric_weights", "rating_thresholds")
# The track is recognised by the file in a case's private folder.
_TRACKS: dict[str, TrackName] = {
    "dseg.nii.gz": "segmentation",
    "lesion.nii.gz": "segmentation",
    "organ.nii.gz": "segmentation",
    "reference.npy": "enhancement",
    "boxes.json": "detection",
    "report.txt": "report",
    "answer.json": "vqa",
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
    track = _track_of(config, cases, data)
    parameters = _ADD_CASES[track](config, cases[: options.limit], _ground_truth(data), writer)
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


def _track_of(config: Mapping[str, Any], cases: Sequence[StagedCase], data: Path) -> TrackName:
    """The track that the first case's private files belong to."""
    names = [path.name for _, _, private in cases[:1] for path in visible_files(private)]
    for name in names:
        if "tissue_labels" in config and name == config.get("output_filename"):
            return "segmentation"
        if name in _TRACKS:
            return _TRACKS[name]
    cause = f"holds no case with one of {', '.join(_TRACKS)}" + (f"; the first has {some(names)}" if names else "")
    raise InputError(cause, file=data / "private")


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


class _StagedQuestion(BaseModel):
    question_id: str | int | None = None
    question: str
    options: dict[str, str] | list[str] | None = None
    images: list[str]


class _StagedAnswer(BaseModel):
    answer_label: str | None = None
    answer_text: str | float | None = None


def _add_staged_questions(
    config: Mapping[str, Any],
    cases: Sequence[StagedCase],
    truth: Mapping[str, Row],
    writer: BenchmarkWriter,
) -> dict[str, JsonValue]:
    questions = QACaseWriter(writer, suite="research")
    for source_id, public, private in cases:
        asked = parse(_StagedQuestion, read_json(public / "question.json"), file=public / "question.json")
        gold = parse(_StagedAnswer, read_json(private / "answer.json"), file=private / "answer.json")
        label, text = (gold.answer_label or "").strip(), cell_text(gold.answer_text).strip()
        own_id = source_id if asked.question_id is None else str(asked.question_id)
        if row := truth.get(own_id) or truth.get(source_id):
            label, text = row.text("answer_label") or label, row.text("answer_text") or text
        options = asked.options if isinstance(asked.options, dict) else lettered(asked.options or ())
        try:
            if list(options) != list(lettered(list(options))) or not asked.images:
                raise InputError(
                    "needs an image, and its options keyed A, B, C and so on", file=public / "question.json"
                )
            answer = options.get(label.upper()) if options else yes_or_no(text) or text
            if not answer:
                raise InputError("gives no answer that fits its question", file=private / "answer.json")
            questions.add(
                SourceQuestion(
                    source_id=source_id,
                    type="choice" if options else "yes_no" if yes_or_no(text) else "open",
                    text=asked.question,
                    images=[_image(name, public) for name in asked.images],
                    answer=answer,
                    options=list(options.values()),
                    subgroups={"question_id": own_id},
                )
            )
        except InputError as error:
            raise error.at(public.parent, f'case "{source_id}"') from error
    return {}


def _image(name: str, folder: Path) -> Path:
    bare = name.replace("\\", "/").rpartition("/")[2]
    places = [resolve_path(name, folder), folder / bare, folder / "images" / bare]
    return next((path for path in places if path.is_file()), places[0])


# Each takes the task's `config.yaml`, the cases, the rows of `ground_truth.csv` by id, and the writer.
# It adds the cases and returns the track's parameters.
_ADD_CASES = {
    "segmentation": add_staged_segmentations,
    "enhancement": add_staged_pairs,
    "detection": staged,
    "report": add_staged_reports,
    "vqa": _add_staged_questions,
}

IMPORTER = Importer(_read, suites=("research",), options=AutoMedBenchOptions)
