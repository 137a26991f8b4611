"""Reads one slice's attributes, wherever a classic, enhanced or legacy-converted PET file keeps them.

Dates and times are naive date-times on the scanner's own clock.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from overread.errors import InputError
from overread.imaging.dicom.parsing import dictionary_entry

if TYPE_CHECKING:
    from pydicom import DataElement, Dataset


_FIX = "Export the series again with that attribute right, or give a volume that is already in SUV."
# Their meaning depends on neither the character set nor the byte order.
_PLAIN_TEXT = ("CS", "DA", "DS", "DT", "IS", "TM")

DAY = timedelta(days=1)
UNDATED = datetime(1000, 1, 1)
"""Stands in for a date that was removed. No real date is near it, so nothing can match it by chance."""

_TIME = re.compile(r"(\d\d)(?::?(\d\d)(?::?(\d\d(?:\.\d*)?))?)?")
_ZONE = re.compile(r"([+-])(\d\d):?(\d\d)")


def suv_error(cause: str, fix: str = _FIX) -> InputError:
    return InputError(f"PET cannot be converted to SUV: {cause}", fix=fix)


@dataclass(frozen=True)
class PetHeader:
    """One slice's attributes, sought in each of `scopes` in turn. Assumptions made are added to `warnings`.

    The slices of a series share `converted`, so that bytes which they all repeat are parsed once.
    """

    scopes: tuple[Dataset, ...]
    warnings: list[str] = field(default_factory=list)
    converted: dict[tuple[str, bytes], DataElement] = field(default_factory=dict)
    _found: dict[str, Any] = field(default_factory=dict, init=False)
    _inner: dict[int, PetHeader] = field(default_factory=dict, init=False)

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def value(self, keyword: str) -> Any:
        """An attribute's value, or None where it is absent or empty."""
        if keyword not in self._found:
            try:
                self._found[keyword] = self._search(keyword)
            except (ValueError, TypeError, OverflowError) as error:
                raise suv_error(f"{keyword} cannot be read ({error})") from error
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
            raise suv_error(f"{keyword} is {'missing' if number is None else f'{number:g}'}")
        return number

    def within(self, item: Dataset) -> PetHeader:
        if id(item) not in self._inner:
            self._inner[id(item)] = PetHeader((item,), self.warnings, self.converted)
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
        raise suv_error(f'{name} is "{value}", which is not a number')
    return number


def headers_of(datasets: Sequence[Dataset], warnings: list[str]) -> list[PetHeader]:
    """One header for each stored frame, in the order given."""
    headers: list[PetHeader] = []
    converted: dict[tuple[str, bytes], DataElement] = {}
    for dataset in datasets:
        count = int(PetHeader((dataset,)).number("NumberOfFrames") or 1)
        frames = dataset.get("PerFrameFunctionalGroupsSequence") or []
        if frames and len(frames) != count:
            raise suv_error(f"PerFrameFunctionalGroupsSequence has {len(frames)} items for {count} frames")
        shared = tuple(_macros(dataset.get("SharedFunctionalGroupsSequence") or []))
        headers += [
            PetHeader((*_macros(frames[n : n + 1]), *shared, dataset), warnings, converted) for n in range(count)
        ]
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


def time_of_day(header: PetHeader, keyword: str) -> timedelta | None:
    text = header.text(keyword)
    return _time(text, keyword) if text else None


def moment(header: PetHeader, prefix: str) -> datetime | None:
    """The `Series` or `Acquisition` date and time. A missing date is taken from the series or the study."""
    time = time_of_day(header, f"{prefix}Time")
    if time is None:
        return date_time(header, header.text(f"{prefix}DateTime"), f"{prefix}DateTime") if prefix != "Series" else None
    if prefix != "Series" and not _date(header.text(f"{prefix}Date")) and (series := moment(header, "Series")):
        return nearest_day(midnight(series) + time, series)
    dates = (_date(header.text(f"{source}Date")) for source in (prefix, "Series", "Acquisition", "Study"))
    return next(filter(None, dates), UNDATED) + time


def date_time(header: PetHeader, text: str, name: str) -> datetime | None:
    """A DT value, moved into the series' time zone where both are stated. None if it has no time of day."""
    local, zone = (text[:-5], text[-5:]) if has_zone(text) else (text, "")
    if len(local) <= 8:
        return None
    parsed = (_date(local[:8]) or UNDATED) + _time(local[8:], name)
    series_zone = header.text("TimezoneOffsetFromUTC")
    return parsed - _zone(zone, name) + _zone(series_zone, "TimezoneOffsetFromUTC") if zone and series_zone else parsed


def has_zone(text: str) -> bool:
    return bool(re.search(r"[+-]\d{4}$", text))


def midnight(when: datetime) -> datetime:
    return when.replace(hour=0, minute=0, second=0, microsecond=0)


def nearest_day(when: datetime, anchor: datetime) -> datetime:
    """`when`, moved by whole days to within twelve hours of `anchor`."""
    return when + round((anchor - when) / DAY) * DAY


def _time(text: str, name: str) -> timedelta:
    if match := _TIME.fullmatch(text):
        hours, minutes, seconds = (float(part or 0) for part in match.groups())
        if hours < 24 and minutes < 60 and seconds < 61:
            return timedelta(hours=hours, minutes=minutes, seconds=seconds)
    raise suv_error(f'{name} holds "{text}", which is not a time of day')


@lru_cache(maxsize=16)
def _date(text: str) -> datetime | None:
    """Parse a date. None if it is invalid, or a placeholder such as 00000000 or 00010101."""
    try:
        date = datetime.strptime(re.sub(r"[.-]", "", text), "%Y%m%d")
    except ValueError:
        return None
    return date if UNDATED.year < date.year < 9999 else None


def _zone(text: str, name: str) -> timedelta:
    match = _ZONE.fullmatch(text)
    if not match:
        raise suv_error(f'{name} holds "{text}", which is not an offset from UTC')
    return (1 if match[1] == "+" else -1) * timedelta(hours=int(match[2]), minutes=int(match[3]))
