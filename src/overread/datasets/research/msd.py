"""Segmentation data in the layout of the Medical Segmentation Decathlon or of nnU-Net."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from overread.core.benchmark import Description, Provenance
from overread.core.records import checked
from overread.core.writer import BenchmarkWriter
from overread.datasets.importer import NOT_HERE, Importer
from overread.datasets.options import CopyFiles, ImportOptions, LabelTable, QuestionText, Split
from overread.datasets.research.msd_cases import add_case, label_counts, read_channels, read_labels
from overread.datasets.research.msd_layout import SPLITS, Labels, declared_in, images_by_case, root_of, volumes_in
from overread.datasets.research.msd_staged import staged
from overread.errors import InputError, some
from overread.suites.research.tracks.segmentation.masks import LABEL_MAP, SegmentationParameters
from overread.suites.research.types import ResearchSettings

__all__ = ["IMPORTER", "staged"]


class MSDOptions(ImportOptions):
    """The options of `import msd`."""

    split: Split = None
    question: QuestionText = None
    labels: LabelTable = None
    copy_files: CopyFiles = False


def _read(source: Path, options: MSDOptions, writer: BenchmarkWriter) -> Description:
    split = (options.split or "train").casefold()
    if split not in SPLITS:
        raise InputError(f'this layout has no split "{options.split}"', fix=f"Choose from: {', '.join(SPLITS)}.")
    root = root_of(source, SPLITS[split][0])
    declared = declared_in(root)
    labelled = volumes_in(options.labels or root / SPLITS[split][1])
    images = images_by_case(volumes_in(root / SPLITS[split][0]), labelled)
    for source_id in sorted(images.keys() ^ labelled.keys()):
        writer.leave_out(source_id, "it has no label file" if source_id in images else NOT_HERE)
    paired = sorted(images.keys() & labelled.keys())
    if not paired:
        raise InputError("has no image with a label file of the same name", file=root)
    labels = declared.labels or _labels_in((labelled[source_id] for source_id in paired), root)
    numbers = sorted({number for source_id in paired for number in images[source_id]})
    task, added = None, 0
    for source_id in paired:
        if added == options.limit:
            break
        if len(images[source_id]) < len(numbers):
            writer.leave_out(source_id, "one of its channels is not here")
            continue
        channels = [channel for number in numbers for channel in read_channels(images[source_id][number])]
        task = task or _task(labels, declared.channels or [""] * len(channels))
        if len(channels) != len(task.inputs):
            cause = f"has {len(channels)} channels, where the task has {len(task.inputs)}"
            raise InputError(cause, file=images[source_id][numbers[0]], fix="Check the files and dataset.json.")
        mask = read_labels(labelled[source_id])
        found = label_counts(mask).keys()
        if declared.ignore in found:
            writer.leave_out(source_id, 'it is only partly annotated (it holds the label "ignore")')
        elif unknown := sorted(found - set(task.values[LABEL_MAP])):
            cause = f"holds the labels {some(list(map(str, unknown)))}, which dataset.json does not list"
            raise InputError(cause, file=labelled[source_id], fix='Add them to "labels".')
        else:
            added += add_case(writer, task, source_id, channels, {LABEL_MAP: mask}, copy=options.copy_files)
    name = declared.name or root.resolve().name
    settings = ResearchSettings(
        track="segmentation",
        description=options.question or f"Segment each volume of the data set {name}: {some(list(labels), most=12)}.",
        parameters=task.model_dump(mode="json") if task else {},
    )
    return Description(
        name=name,
        suite="research",
        settings=settings.model_dump(mode="json"),
        provenance=Provenance(importer="msd", split=split, credit=declared.credit or None),
        licence=declared.licence or None,
    )


def _labels_in(paths: Iterable[Path], root: Path) -> Labels:
    """From every label file, so that a limit on the cases does not change the task."""
    values = sorted({value for path in paths for value in label_counts(read_labels(path))})
    if not values:
        raise InputError("has only empty label files", file=root)
    return {f"label {value}": (value,) for value in values}


def _task(labels: Labels, channels: Sequence[str]) -> SegmentationParameters:
    names = ["image.nii.gz"] if len(channels) == 1 else [f"image_{n:04}.nii.gz" for n in range(len(channels))]
    inputs = dict(zip(names, channels, strict=True))
    return checked(SegmentationParameters, {"kind": "multiclass", "inputs": inputs, "labels": labels})


IMPORTER = Importer(_read, suites=("research",), options=MSDOptions)
