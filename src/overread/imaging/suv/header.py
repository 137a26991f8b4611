"""One slice's attributes, wherever a classic, enhanced or legacy-converted PET file keeps them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from overread.errors import InputError
from overread.imaging.dicom.attributes import dictionary_entry

if TYPE_CHECKING:
    from pydicom import DataElement, Dataset

_FIX = "Export the series again with that attribute right, or give a volume that is already in SUV."
# Their meaning depends on neither the character set nor the byte order.
_PLAIN_TEXT = ("CS", "DA", "DS", "DT", "IS", "TM")


def refusal(cause: str, fix: str = _FIX) -> InputError:
    return InputError(f"PET cannot be converted to SUV: {cause}", fix=fix)


@dataclass(frozen=True)
class Header:
    """`scopes` are searched in order. Assumptions made while reading are added to `warnings`.

    The slices of a series share `converted`, so that bytes which they all repeat are parsed once.
    """

    scopes: tuple[Dataset, ...]
    warnings: list[str] = field(default_factory=list)
    converted: dict[tuple[str, bytes], DataElement] = field(default_factory=dict)
    _found: dict[str, Any] = field(default_factory=dict, init=False)
    _inner: dict[int, Header] = field(default_factory=dict, init=False)

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def value(self, keyword: str) -> Any:
        """None where the attribute is absent or empty."""
        if keyword not in self._found:
            try:
                self._found[keyword] = self._search(keyword)
            except (ValueError, TypeError, OverflowError) as error:
                raise refusal(f"{keyword} cannot be read ({error})") from error
        return self._found[keyword]

    def _search(self, keyword: str) -> Any:
        tag, vr = dictionary_entry(keyword)
        for scope in self.scopes:
            if (stored := scope.get_item(tag)) is None:
                continue
            if stored.is_raw and stored.VR in (vr, None) and vr in _PLAIN_TEXT:
                if (key := (keyword, stored.value)) not in self.converted:
                    self.converted[key] = scope[tag]
                element = self.converted[key]
            else:
                element = scope[tag]
            if not element.is_empty:
                return element.value
        return None

    def text(self, keyword: str) -> str:
        value = self.value(keyword)
        return "" if value is None else str(value).strip().upper()

    def terms(self, keyword: str) -> list[str]:
        value = self.value(keyword) or []
        return [str(term).strip().upper() for term in (value.split("\\") if isinstance(value, str) else value)]

    def number(self, keyword: str) -> float | None:
        value = self.value(keyword)
        return None if value is None or not str(value).strip() else as_number(value, keyword)

    def positive(self, keyword: str) -> float:
        number = self.number(keyword)
        if number is None or number <= 0:
            raise refusal(f"{keyword} is {'missing' if number is None else f'{number:g}'}")
        return number

    def within(self, item: Dataset) -> Header:
        if id(item) not in self._inner:
            self._inner[id(item)] = Header((item,), self.warnings, self.converted)
        return self._inner[id(item)]

    def private(self, group: int, creator: str, element: int) -> str:
        """A private attribute as text; implicit-VR files give it as bytes.

        Anonymisers sometimes drop the creator and keep its block, so the first block counts if nobody claims it.
        """
        for scope in self.scopes:
            claims = {tag.element: _decoded(scope[tag].value) for tag in _creator_tags(scope, group)}
            blocks = [block for block, name in claims.items() if name.casefold() == creator.casefold()]
            for block in blocks or ([] if claims.get(0x10) else [0x10]):
                tag = (group, block << 8 | element)
                if tag in scope and (text := _decoded(scope[tag].value)):
                    return text
        return ""


def as_number(value: Any, name: str) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise refusal(f'{name} is "{value}", which is not a number')
    return number


def headers_of(datasets: Sequence[Dataset], warnings: list[str]) -> list[Header]:
    """One header for each stored frame, in the order given."""
    headers: list[Header] = []
    converted: dict[tuple[str, bytes], DataElement] = {}
    for dataset in datasets:
        count = int(Header((dataset,)).number("NumberOfFrames") or 1)
        frames = dataset.get("PerFrameFunctionalGroupsSequence") or []
        if frames and len(frames) != count:
            raise refusal(f"PerFrameFunctionalGroupsSequence has {len(frames)} items for {count} frames")
        shared = tuple(_macros(dataset.get("SharedFunctionalGroupsSequence") or []))
        headers += [Header((*_macros(frames[n : n + 1]), *shared, dataset), warnings, converted) for n in range(count)]
    return headers


def _macros(groups: Sequence[Dataset]) -> Iterator[Dataset]:
    for group in groups:
        yield group
        yield from (macro.value[0] for macro in group if macro.VR == "SQ" and macro.value)


def _creator_tags(scope: Dataset, group: int) -> list[Any]:
    # Iterating over the data set itself would parse every element.
    tags = scope.keys()
    return [tag for tag in tags if group << 16 | 0x10 <= int(tag) <= group << 16 | 0xFF]


def _decoded(value: Any) -> str:
    text = value.decode("latin-1") if isinstance(value, bytes) else "" if value is None else str(value)
    return text.strip(" \0")
