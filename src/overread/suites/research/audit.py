"""The audit of a research benchmark.

Each track has a function that checks one case, and yields the names of the checks in `audit.toml` that it fails.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import JsonValue

from overread.core.audit import Exposure, Finding, Flaw, findings_of
from overread.core.files import Files
from overread.core.records import checked
from overread.core.texts import data_of
from overread.errors import InputError
from overread.imaging.misplacement import misplaced_mask
from overread.imaging.pictures import read_picture
from overread.imaging.volume import Mask, Volume
from overread.imaging.volumes import read_volume
from overread.metrics.findings import findings_section
from overread.suites.research.tracks.detection.boxes import IMAGE, DetectionParameters, DetectionTruth
from overread.suites.research.tracks.enhancement import (
    INPUT,
    OUTPUT,
    EnhancementParameters,
    EnhancementTruth,
    read_array,
)
from overread.suites.research.tracks.segmentation.masks import SegmentationParameters, on_grid, upright
from overread.suites.research.tracks.vqa import QUESTION, QuestionFile
from overread.suites.research.types import ResearchItem, ResearchSettings, TrackName
from overread.text import fold_label

_TEXT_SUFFIXES = (".txt", ".json", ".jsonl", ".csv", ".tsv", ".xml", ".md", ".yaml", ".yml")
_Parameters = Mapping[str, JsonValue]
# A report that says nothing may still hold these: headings, and the marks of de-identification.
_NO_FINDING = frozenset({"findings", "impression", "none", "null", "nan", "n", "a", "xxxx"})


def _is_text(name: str) -> bool:
    return name.endswith(_TEXT_SUFFIXES)


def _searchable(text: str) -> str:
    """The words and numbers of `text`, each between spaces, so that a substring matches whole words only."""
    return " " + " ".join(re.findall(r"\d+\.\d+|\w+", re.sub(r"(?<=\d)\.0+\b", "", text.casefold()))) + " "


class _LeakFinder:
    """Opens files for the checks, and finds the references whose content is also in the public half.

    The agent sees every case's folder, so any case's files can give another's reference away.
    """

    def __init__(self, files: Files) -> None:
        self.files = files
        self._public: set[str] = set()
        self._private: dict[str, set[str]] = defaultdict(set)
        self._source_id = ""

    def begin(self, item: ResearchItem) -> None:
        """Start on a case. A stored file's name gives its half and the hash of its bytes."""
        self._source_id = item.reference.source_id
        self._public |= set(map(_hash_in, item.case.files.values()))
        for name in item.reference.files.values():
            self._private[_hash_in(name)].add(self._source_id)
            if name.startswith("public/"):
                self._public.add(_hash_in(name))

    def volume(self, name: str) -> Volume:
        volume = read_volume(self.files.paths(name))
        self._remember(name, upright(volume.values, volume.grid))
        return volume

    def array(self, name: str) -> NDArray[Any]:
        values = read_array(self.files.path(name))
        self._remember(name, values)
        return values

    def texts(self, item: ResearchItem, *, but: str = "") -> Iterator[str]:
        """The case's public documents and text files in searchable form, except the document called `but`."""
        yield from (_searchable(" ".join(_leaves(value))) for name, value in item.case.documents.items() if name != but)
        for name in filter(_is_text, item.case.files.values()):
            yield _searchable(self.files.path(name).read_text(encoding="utf-8", errors="replace").replace("\\n", " "))

    def exposed(self) -> set[str]:
        """The cases whose reference is a public file, byte for byte or value for value."""
        return {source_id for key in self._public & self._private.keys() for source_id in self._private[key]}

    def _remember(self, name: str, values: NDArray[Any]) -> None:
        if values.min() == values.max():
            return
        key = hashlib.sha256(np.ascontiguousarray(values, dtype=np.float32).data).hexdigest()
        if name.startswith("public/"):
            self._public.add(key)
        else:
            self._private[key].add(self._source_id)


def _hash_in(name: str) -> str:
    return name.rpartition("/")[2].partition(".")[0]


def _leaves(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _leaves(each)
    else:
        yield str(value)


def _segmentation(item: ResearchItem, parameters: _Parameters, finder: _LeakFinder) -> Iterator[str]:
    task = checked(SegmentationParameters, parameters)
    masks = {output: finder.volume(name) for output, name in item.reference.files.items()}
    drawn = [mask for mask in masks.values() if mask.values.any()]
    if not drawn:
        yield "mask_empty"
    for output, values in task.values.items():
        if output not in masks:
            yield "case_unreadable"
        elif not np.isin(masks[output].values, [0, *values]).all():
            yield "mask_unknown_label"
    for shown, name in item.case.files.items():
        image = None if _is_text(name) else finder.volume(name)
        if image is None or shown not in task.inputs:
            continue
        if not all(_same_voxels(mask, image) for mask in masks.values()):
            yield "mask_grid"
        if shown == min(task.inputs):
            misplacements = (misplaced_mask(Mask(mask.values != 0, mask.grid), image) for mask in drawn)
            yield from (f"mask_{kind}" for kind in misplacements if kind)


def _same_voxels(mask: Volume, image: Volume) -> bool:
    with suppress(InputError):
        on_grid(mask.values, mask.grid, image.grid)
        return True
    return False


def _enhancement(item: ResearchItem, parameters: _Parameters, finder: _LeakFinder) -> Iterator[str]:
    arrays = {shown: finder.array(name) for shown, name in item.case.files.items() if shown.endswith(".npy")}
    given, target = arrays[INPUT], finder.array(item.reference.files[OUTPUT])
    denoising = checked(EnhancementParameters, parameters).kind == "denoising"
    if target.shape != EnhancementTruth.of(item).shape or (denoising and given.shape != target.shape):
        yield "target_shape"
    if target.min() == target.max():
        yield "target_flat"
    elif given.shape == target.shape and np.allclose(given, target, rtol=0, atol=1e-6 * np.ptp(target.astype(float))):
        yield "input_is_target"


def _detection(item: ResearchItem, parameters: _Parameters, finder: _LeakFinder) -> Iterator[str]:
    truth = DetectionTruth.of(item)
    classes = set(map(fold_label, checked(DetectionParameters, parameters).classes))
    width, height = read_picture(finder.files.path(item.case.files[IMAGE])).image.size
    if (width, height) != (truth.width, truth.height):
        yield "box_image_size"
    if len(set(truth.boxes)) < len(truth.boxes):
        yield "box_twice"
    texts = list(finder.texts(item))
    for each in truth.boxes:
        x1, y1, x2, y2 = each.box
        if not (x1 < x2 and y1 < y2):
            yield "box_degenerate"
        elif min(x1, y1) < 0 or x2 > width or y2 > height:
            yield "box_outside"
        if fold_label(each.label) not in classes:
            yield "box_unknown_class"
        spellings = (_searchable(str(box)) for box in (each.box, (x1, y1, x2 - x1, y2 - y1)))
        if any(spelling in text for spelling in spellings for text in texts):
            yield "reference_public"


def _report(item: ResearchItem, parameters: _Parameters, finder: _LeakFinder) -> Iterator[str]:
    findings = _searchable(findings_section(str(item.reference.truth.get("findings") or "")))
    if not set(findings.split()) - _NO_FINDING:
        yield "reference_empty"
    elif any(findings in text for text in finder.texts(item)):
        yield "reference_public"


def _vqa(item: ResearchItem, parameters: _Parameters, finder: _LeakFinder) -> Iterator[str]:
    options, answer = (
        QuestionFile.of(item).options,
        str(item.reference.truth["answer"]),
    )
    if not answer.strip():
        yield "reference_empty"
    elif options and answer not in (*options, *options.values()):
        yield "answer_not_an_option"
    elif any(_searchable(options.get(answer, answer)) in text for text in finder.texts(item, but=QUESTION)):
        yield "reference_public"


_CHECKS: dict[TrackName, Callable[[ResearchItem, _Parameters, _LeakFinder], Iterator[str]]] = {
    "segmentation": _segmentation,
    "enhancement": _enhancement,
    "detection": _detection,
    "report": _report,
    "vqa": _vqa,
}


def exposure_of(item: ResearchItem, track: TrackName) -> Exposure:
    # A bare array has no header, and is no image that the common checks can open.
    scans = [file for file in item.case.files.values() if not _is_text(file) and not file.endswith(".npy")]
    truth = item.reference.truth
    if track != "vqa":
        return Exposure(scans, answer=str(truth.get("findings", "")))
    asked, answer = QuestionFile.of(item), str(truth["answer"])
    categorical = bool(asked.options) or answer.casefold() in ("yes", "no")
    return Exposure(scans, asked.question, list(asked.options.values()), asked.options.get(answer, answer), categorical)


def audit_cohort(items: Sequence[ResearchItem], files: Files, settings: ResearchSettings) -> list[Finding]:
    flaws: list[Flaw] = []
    finder = _LeakFinder(files)
    for item in items:
        try:
            finder.begin(item)
            for check in _CHECKS[settings.track](item, settings.parameters, finder):
                flaws.append(Flaw(check, item.reference.source_id))
        except InputError:
            flaws.append(Flaw("case_unreadable", item.reference.source_id))
    flaws += (Flaw("reference_public", source_id) for source_id in finder.exposed())
    return findings_of(flaws, data_of(__package__, "audit.toml") | data_of("overread.imaging", "misplacement.toml"))
