"""Denoising and super-resolution tasks: from paired files, or from clean volumes that are degraded here."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from overread.core.benchmark import Description, Provenance
from overread.core.records import checked
from overread.core.writer import BenchmarkWriter
from overread.datasets.importer import NOT_HERE, Importer
from overread.datasets.research.enhancement_cases import EnhancementOptions, Pair, Pairs
from overread.datasets.research.enhancement_degraded import Degradation, degraded_pairs
from overread.datasets.research.enhancement_files import folder_pairs, listed_pairs, stated_range, stem_of
from overread.errors import InputError
from overread.suites.research.tracks.enhancement import INPUT, OUTPUT, EnhancementParameters, read_array
from overread.suites.research.types import ResearchSettings
from overread.tables import Row

_REFERENCE = "reference.npy"
_GOALS = {"denoising": "Remove the noise from each image.", "super-resolution": "Restore each image's resolution."}


def _read(source: Path, options: EnhancementOptions, writer: BenchmarkWriter) -> Description:
    how = None if options.degrade is None else Degradation.parse(options.degrade)
    if options.labels and (how or not source.is_dir()):
        raise InputError("--labels applies only to a folder of inputs, without --degrade")
    if how:
        found = degraded_pairs(source, how, options, writer)
    else:
        found = folder_pairs(source, options, writer) if source.is_dir() else listed_pairs(source, options)
    pairs = Pairs(writer)
    for pair in found:
        pairs.add(pair)
        if pairs.count == options.limit:
            break
    task = pairs.task(options.data_range)
    description = options.question or f"{_GOALS[task.kind]} {how or ''}".strip()
    settings = ResearchSettings(track="enhancement", description=description, parameters=task.model_dump(mode="json"))
    return Description(
        name=f"{stem_of(source.resolve())}-{task.kind}",
        suite="research",
        settings=settings.model_dump(mode="json"),
        provenance=Provenance(importer="enhancement"),
    )


def staged(
    config: Mapping[str, Any],
    cases: Sequence[tuple[str, Path, Path]],
    truth: Mapping[str, Row],
    writer: BenchmarkWriter,
) -> dict[str, JsonValue]:
    """Add each (source id, public folder, private folder) by the task's `config.yaml`; return the `parameters`."""
    for key, name in (("input_filename", INPUT), ("output_filename", OUTPUT)):
        if config.get(key, name) != name:
            raise InputError(f'"{key}" is "{config[key]}"', fix=f"This track's file is called {name}.")
    pairs = Pairs(writer)
    for source_id, public, private in cases:
        if not (public / INPUT).exists():
            writer.leave_out(source_id, NOT_HERE)
        elif not (private / _REFERENCE).exists():
            writer.leave_out(source_id, f"its reference {_REFERENCE} is not here")
        else:
            data_range = stated_range(truth[source_id], "data_range") if source_id in truth else None
            images = read_array(public / INPUT), read_array(private / _REFERENCE)
            pairs.add(Pair(source_id, source_id, *images, data_range))
    stated = {"units": str(config.get("intensity_units") or ""), "intensity_range": config.get("intensity_range")}
    return checked(EnhancementParameters, pairs.task().model_dump() | stated).model_dump(mode="json")


IMPORTER = Importer(_read, suites=("research",), options=EnhancementOptions)
