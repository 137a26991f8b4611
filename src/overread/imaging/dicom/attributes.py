"""Attributes as plain text and numbers, whether they are absent, empty, single or multiple."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from overread.errors import InputError

if TYPE_CHECKING:
    from pydicom import Dataset
    from pydicom.tag import BaseTag


@cache
def dictionary_entry(keyword: str) -> tuple[BaseTag, str]:
    """The tag and VR, which pydicom would find anew at each use."""
    from pydicom.datadict import dictionary_VR
    from pydicom.tag import Tag

    return Tag(keyword), dictionary_VR(keyword)


def _values(dataset: Dataset, keyword: str) -> Sequence[Any]:
    tag, vr = dictionary_entry(keyword)
    element = dataset.get_item(tag)
    if element is None:
        return ()
    # pydicom's conversion of these plain types costs more than reading a slice's pixels.
    if isinstance(element.value, bytes) and element.VR in (vr, None):
        if vr in ("CS", "DS", "IS", "UI"):
            content = element.value.decode("latin-1").strip(" \0")
            return content.split("\\") if content else ()
        if vr == "US" and len(element.value) == 2:
            return (int.from_bytes(element.value, "little" if getattr(element, "is_little_endian", True) else "big"),)
    try:
        value = dataset[tag].value
    except Exception as error:  # pydicom's converters raise many unrelated types
        raise InputError(f"{keyword} cannot be read ({error})") from error
    if value is None or value == "":
        return ()
    return value if isinstance(value, Sequence) and not isinstance(value, str | bytes) else (value,)


def text(dataset: Dataset, keyword: str) -> str:
    """The value, with a backslash between its parts. Empty when absent."""
    return "\\".join(str(part).strip() for part in _values(dataset, keyword))


def numbers(dataset: Dataset, keyword: str) -> tuple[float, ...]:
    """The finite numbers of an attribute. There are none when it is absent or empty."""
    parts = _values(dataset, keyword)
    try:
        parsed = tuple(map(float, parts))
    except (TypeError, ValueError):
        parsed = (math.nan,)
    if not all(map(math.isfinite, parsed)):
        raise InputError(f'{keyword} should hold numbers, but is "{text(dataset, keyword)}"')
    return parsed


def number(dataset: Dataset, keyword: str, default: float) -> float:
    return next(iter(numbers(dataset, keyword)), default)


def first_item(dataset: Dataset, keyword: str) -> Dataset | None:
    return next(iter(items(dataset, keyword)), None)


def items(dataset: Dataset, keyword: str) -> Sequence[Dataset]:
    return _values(dataset, keyword)


def frame_count(dataset: Dataset) -> int:
    return max(int(number(dataset, "NumberOfFrames", 1)), 1)


def sop_class(dataset: Dataset) -> str:
    return text(dataset, "SOPClassUID") or text(getattr(dataset, "file_meta", dataset), "MediaStorageSOPClassUID")


def sop_class_name(dataset: Dataset) -> str:
    from pydicom.config import IGNORE
    from pydicom.uid import UID

    return UID(sop_class(dataset), validation_mode=IGNORE).name


def is_image(dataset: Dataset) -> bool:
    """Whether the object is a picture of the patient. Segmentations and dose grids have pixels, but are not."""
    name = sop_class_name(dataset)
    if "Image Storage" in name:
        return True
    if any(kind in name for kind in ("Segmentation", "RT Dose", "Spectroscopy")):
        return False
    return "Rows" in dataset and text(dataset, "Modality") not in ("SEG", "RTDOSE")


def functional_group(dataset: Dataset, frame: int, keyword: str) -> Dataset:
    """Where a frame's attributes are: its own functional group, else the shared one, else the data set itself."""
    own = items(dataset, "PerFrameFunctionalGroupsSequence")[frame : frame + 1]
    for groups in (*own, *items(dataset, "SharedFunctionalGroupsSequence")):
        if (group := first_item(groups, keyword)) is not None:
            return group
    return dataset
