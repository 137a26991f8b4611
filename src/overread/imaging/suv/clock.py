"""DICOM dates and times, as naive date-times on the scanner's own clock."""

import re
from datetime import datetime, timedelta
from functools import lru_cache

from overread.imaging.suv.header import Header, refusal

DAY = timedelta(days=1)
UNDATED = datetime(1000, 1, 1)
"""Stands in for a date that was removed. No real date is near it, so nothing can match it by chance."""

_TIME = re.compile(r"(\d\d)(?::?(\d\d)(?::?(\d\d(?:\.\d*)?))?)?")
_ZONE = re.compile(r"([+-])(\d\d):?(\d\d)")


def time_of_day(header: Header, keyword: str) -> timedelta | None:
    text = header.text(keyword)
    return _time(text, keyword) if text else None


def moment(header: Header, prefix: str) -> datetime | None:
    """The `Series` or `Acquisition` date and time. A missing date is taken from the series or the study."""
    time = time_of_day(header, f"{prefix}Time")
    if time is None:
        return date_time(header, header.text(f"{prefix}DateTime"), f"{prefix}DateTime") if prefix != "Series" else None
    if prefix != "Series" and not _date(header.text(f"{prefix}Date")) and (series := moment(header, "Series")):
        return nearest_day(midnight(series) + time, series)
    dates = (_date(header.text(f"{source}Date")) for source in (prefix, "Series", "Acquisition", "Study"))
    return next(filter(None, dates), UNDATED) + time


def date_time(header: Header, text: str, name: str) -> datetime | None:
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
    raise refusal(f'{name} holds "{text}", which is not a time of day')


@lru_cache(maxsize=16)
def _date(text: str) -> datetime | None:
    """None also for placeholders such as 00000000 and 00010101."""
    try:
        date = datetime.strptime(re.sub(r"[.-]", "", text), "%Y%m%d")
    except ValueError:
        return None
    return date if UNDATED.year < date.year < 9999 else None


def _zone(text: str, name: str) -> timedelta:
    match = _ZONE.fullmatch(text)
    if not match:
        raise refusal(f'{name} holds "{text}", which is not an offset from UTC')
    return (1 if match[1] == "+" else -1) * timedelta(hours=int(match[2]), minutes=int(match[3]))
