"""What decay correction needs: the injection's dose and time, and the moment whose activity each slice shows."""

import math
import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from statistics import median

from overread.imaging.suv.header import (
    DAY,
    UNDATED,
    PetHeader,
    date_time,
    has_zone,
    midnight,
    moment,
    nearest_day,
    suv_error,
    time_of_day,
)

_DATE_TIME, _TIME = "RadiopharmaceuticalStartDateTime", "RadiopharmaceuticalStartTime"

# The most half-lives between injection and scan: for a stated date, for an inferred one, and without a warning.
_MOST_STATED, _MOST_INFERRED, _MOST_USUAL = 10, 6, 4
# A dynamic scan starts before the injection. For other scans this allows only for clocks that differ.
_LEAD_DYNAMIC, _LEAD_STATIC = timedelta(hours=1), timedelta(minutes=5)

_LARGEST_MBQ = 1e4
_LEAST_MBQ_PER_KG = 0.02
# A usual dose in millicuries, misread as MBq, comes to less than this.
_LEAST_MBQ_PER_KG_IF_UNIT_INFERRED = 0.3

_PRIVATE_TIMES = {
    "Siemens' decay correction time (0071,1022)": (0x0071, "SIEMENS MED PT", 0x22),
    "GE's scan time (0009,100D)": (0x0009, "GEMS_PETD_01", 0x0D),
}
# Two estimates of one moment agree when they change the SUV by less than this share.
_AGREEMENT = 0.01
_ROUNDING = timedelta(seconds=1)


def tracer_of(header: PetHeader) -> PetHeader:
    """The item of the radiopharmaceutical sequence that this slice shows."""
    items = [header.within(item) for item in header.value("RadiopharmaceuticalInformationSequence") or []]
    if len(items) > 1 and (agent := header.number("RadiopharmaceuticalAgentNumber")):
        items = [item for item in items if item.number("RadiopharmaceuticalAgentNumber") == agent]
    if not items:
        raise suv_error("RadiopharmaceuticalInformationSequence is missing")
    dosed = [item for item in items if item.number("RadionuclideTotalDose")] or items[:1]
    facts = ("RadionuclideTotalDose", "RadionuclideHalfLife", _DATE_TIME, _TIME)
    if len({tuple(map(item.text, facts)) for item in dosed}) > 1:
        raise suv_error(f"RadiopharmaceuticalInformationSequence lists {len(dosed)} different injections")
    return dosed[0]


def dose_bq(header: PetHeader, weight_kg: float) -> float:
    stated = tracer_of(header).positive("RadionuclideTotalDose")
    in_mbq = stated < _LARGEST_MBQ
    # Enhanced PET states the dose in MBq by definition.
    inferred = in_mbq and not header.text("DecayCorrected")
    mbq = stated if in_mbq else stated / 1e6
    least = _LEAST_MBQ_PER_KG_IF_UNIT_INFERRED if inferred else _LEAST_MBQ_PER_KG
    if mbq / weight_kg < least or mbq > _LARGEST_MBQ:
        raise suv_error(f"RadionuclideTotalDose is {stated:g}, no likely dose in Bq or MBq for {weight_kg:g} kg")
    if inferred:
        header.warn(f"RadionuclideTotalDose is {stated:g}, too small for Bq; it is read as MBq.")
    return mbq * 1e6


def half_life_s(header: PetHeader) -> float:
    seconds = tracer_of(header).positive("RadionuclideHalfLife")
    if not 1 <= seconds <= 1e10:
        raise suv_error(f"RadionuclideHalfLife is {seconds:g}, which is no half-life of a PET tracer in seconds")
    return seconds


def injected_at(header: PetHeader, scan: datetime, half_life: float) -> datetime:
    """The injection's date and time, on the same calendar as `scan`."""
    stated, time = _stated(header)
    if not time and scan == midnight(scan) and (stated is None or stated == midnight(stated)):
        raise suv_error(f"{_TIME} and the time of the scan are both 00:00:00, as if blanked by an anonymiser")
    dynamic = "DYNAMIC" in header.terms("SeriesType") + header.terms("ImageType")
    lead = min(_LEAD_DYNAMIC if dynamic else _LEAD_STATIC, timedelta(seconds=_MOST_USUAL * half_life))
    if stated and scan.year > UNDATED.year and _fits_scan(stated, scan, lead, _MOST_STATED * half_life):
        injection = stated
        if half_life > DAY.total_seconds() and stated.date() == scan.date():
            header.warn(f"This long-lived tracer was scanned on the day of {_DATE_TIME}; were the dates replaced?")
        if time is not None and not _agree(nearest_day(midnight(stated) + time, stated), stated, half_life):
            header.warn(f"{_TIME} differs from {_DATE_TIME}; the latter, {stated:%H:%M:%S}, is used.")
    else:
        injection = _on_inferred_day(header, stated, time, scan, lead, half_life)
    _warn_if_unusual(header, (scan - injection).total_seconds(), half_life, dynamic=dynamic)
    return injection


def _fits_scan(injection: datetime, scan: datetime, lead: timedelta, most_seconds: float) -> bool:
    """Whether the scan starts at most `lead` before the injection, and at most `most_seconds` after it."""
    return -lead.total_seconds() <= (scan - injection).total_seconds() <= most_seconds


def _on_inferred_day(
    header: PetHeader,
    stated: datetime | None,
    time: timedelta | None,
    scan: datetime,
    lead: timedelta,
    half_life: float,
) -> datetime:
    """The injection's time of day, put on the last day that fits the scan. For a date that is missing or wrong."""
    problem = f"{_DATE_TIME} ({stated:%Y-%m-%d %H:%M}) does not fit the scan's date" if stated else ""
    if DAY.total_seconds() < _MOST_INFERRED * half_life:
        reason = f"with a half-life of {half_life / 3600:.1f} hours the day of injection cannot be inferred"
        raise suv_error(f"{problem or f'{_DATE_TIME} is missing'}, and {reason}")
    injection = midnight(scan) + time if time is not None else stated or scan
    injection += (scan + lead - injection) // DAY * DAY
    if not _fits_scan(injection, scan, lead, _MOST_INFERRED * half_life):
        name = _DATE_TIME if time is None else _TIME
        raise suv_error(f"{name} is {injection:%H:%M:%S}, which does not fit a scan at {scan:%H:%M:%S}")
    if problem or injection.date() != scan.date():
        minutes = (scan - injection).total_seconds() / 60
        problem = problem or f"{_TIME} has no date"
        header.warn(f"{problem}; the injection is put {minutes:.0f} minutes before the scan.")
    return injection


def _stated(header: PetHeader) -> tuple[datetime | None, timedelta | None]:
    tracer = tracer_of(header)
    text, time = tracer.text(_DATE_TIME), time_of_day(tracer, _TIME)
    stated = date_time(header, text, _DATE_TIME)
    if stated is None and time is None:
        raise suv_error(f"{_DATE_TIME} and {_TIME} are missing")
    if stated and has_zone(text) and not header.text("TimezoneOffsetFromUTC"):
        if time is None:
            header.warn(f"TimezoneOffsetFromUTC is missing, so the scan is taken to be in the zone of {_DATE_TIME}.")
        else:
            # The plain time is on the scanner's clock, whichever zone that is in.
            stated = nearest_day(midnight(stated) + time, stated)
    return stated, time


def _warn_if_unusual(header: PetHeader, uptake_s: float, half_life: float, *, dynamic: bool) -> None:
    if uptake_s > _MOST_USUAL * half_life:
        header.warn(f"The scan is {uptake_s / half_life:.1f} half-lives after the injection; check {_TIME}.")
    elif uptake_s <= 0 and not dynamic:
        header.warn(f"The scan does not start after the injection; check {_TIME}.")


def _agree(first: datetime, second: datetime, half_life_s: float) -> bool:
    return abs(first - second).total_seconds() * math.log(2) / half_life_s < _AGREEMENT


def corrected_to(headers: Sequence[PetHeader], half_life_s: float) -> list[datetime]:
    """The moment that each slice is decay-corrected to, for `DecayCorrection` START and for enhanced PET."""
    keyword = "DecayCorrectionDateTime"
    stated = [date_time(header, header.text(keyword), keyword) for header in headers]
    if all(stated):
        return list(filter(None, stated))
    if not headers[0].text("DecayCorrection"):
        raise suv_error(f"DecayCorrected is YES, but {keyword} is missing")
    starts = _acquisition_starts(headers)
    series = min(filter(None, (moment(header, "Series") for header in headers)), default=None)
    private = _private_times(headers, min(starts, default=series), half_life_s)
    return private or [_scan_start(headers, series, starts, half_life_s)] * len(headers)


def measured_at(headers: Sequence[PetHeader], half_life_s: float) -> list[datetime]:
    """For values without decay correction: when each frame's count rate equalled its average."""
    stated = [date_time(header, header.text("FrameReferenceDateTime"), "FrameReferenceDateTime") for header in headers]
    if all(stated) and not headers[0].text("DecayCorrection"):
        return list(filter(None, stated))
    starts = _acquisition_starts(headers)
    if not starts:
        raise suv_error("the values are not decay-corrected, and AcquisitionTime is missing")
    offsets = _frame_offsets(headers)
    if len(set(starts)) == 1 and len(set(offsets)) > 1:
        headers[0].warn("All slices have one AcquisitionTime, so each bed position is timed by FrameReferenceTime.")
        starts = [start + offset for start, offset in zip(starts, offsets, strict=True)]
        if not _offsets_mark_starts(headers[0], offsets):
            return starts
    return [start + _to_average(header, half_life_s) for header, start in zip(headers, starts, strict=True)]


def _scan_start(
    headers: Sequence[PetHeader], series: datetime | None, starts: list[datetime], half_life_s: float
) -> datetime:
    """The scan's start. By the standard it is SeriesTime, but post-processing overwrites that, so it is checked."""
    warn = headers[0].warn
    if not starts:
        if series is None:
            raise suv_error("DecayCorrection is START, but SeriesTime and AcquisitionTime are missing")
        warn("AcquisitionTime is missing, so SeriesTime is taken as the start of the scan unchecked.")
        return series
    first = min(starts)
    if series and abs(nearest_day(series, first) - first) <= _ROUNDING:
        if abs(series - first) > _ROUNDING:
            warn("SeriesDate and AcquisitionDate differ; AcquisitionDate is used.")
        return first
    # No scan lasts half a day: an earlier series time is on a date that was shifted or rewritten.
    usable = series if series and timedelta(0) <= first - series < DAY / 2 else None
    estimates = _starts_from_frames(headers, starts, half_life_s)
    if estimates and _agree(min(estimates), max(estimates), half_life_s):
        start = first + timedelta(seconds=median((estimate - first).total_seconds() for estimate in estimates))
        if usable and _agree(usable, start, half_life_s):
            return usable
        warn(f"SeriesTime is not the start of the scan; {start:%H:%M:%S} was worked out from FrameReferenceTime.")
        return start
    if usable:
        if not _agree(usable, first, half_life_s):
            warn(f"SeriesTime is taken as the start of the scan, though the first AcquisitionTime is {first:%H:%M:%S}.")
        return usable
    if estimates and len(set(starts)) > 1:
        raise suv_error("SeriesTime is not the start of the scan, and the slices' FrameReferenceTime agree on no other")
    warn(f"SeriesTime is not the start of the scan; the first AcquisitionTime, {first:%H:%M:%S}, is used.")
    return first


def _starts_from_frames(headers: Sequence[PetHeader], starts: list[datetime], half_life_s: float) -> list[datetime]:
    offsets = _frame_offsets(headers)
    if not any(offsets):
        return []
    estimates = [start - offset for start, offset in zip(starts, offsets, strict=True)]
    if _offsets_mark_starts(headers[0], offsets):
        return estimates
    if not all(header.number("ActualFrameDuration") for header in headers):
        return []
    return [estimate + _to_average(header, half_life_s) for header, estimate in zip(headers, estimates, strict=True)]


def _offsets_mark_starts(header: PetHeader, offsets: list[timedelta]) -> bool:
    """Whether FrameReferenceTime gives the start of each frame, and not its average time.

    GE's scanners give the start. An offset of 0 shows a start too, since an average always lies later.
    """
    return bool(re.match(r"GE(MS)?(?![A-Z])", header.text("Manufacturer"))) or not min(offsets)


def _frame_offsets(headers: Sequence[PetHeader]) -> list[timedelta]:
    offsets = [header.number("FrameReferenceTime") for header in headers]
    known = [timedelta(milliseconds=ms) for ms in offsets if ms is not None and abs(ms) < 1e10]
    return known if len(known) == len(headers) else []


def _to_average(header: PetHeader, half_life_s: float) -> timedelta:
    """The time from a frame's start to the moment when the decaying activity equals its mean over the frame."""
    keyword = "FrameAcquisitionDuration" if header.number("FrameAcquisitionDuration") else "ActualFrameDuration"
    rate = math.log(2) / half_life_s
    decay = rate * header.positive(keyword) / 1000
    return timedelta(seconds=math.log(decay / -math.expm1(-decay)) / rate)


def _acquisition_starts(headers: Sequence[PetHeader]) -> list[datetime]:
    """When each slice began, or nothing unless all say. A scan that crosses midnight under one date is corrected."""
    keyword = "FrameAcquisitionDateTime"
    found = [date_time(header, header.text(keyword), keyword) or moment(header, "Acquisition") for header in headers]
    starts = list(filter(None, found))
    if len(starts) < len(headers):
        return []
    last = max(starts)
    if last - min(starts) > DAY / 2 and last.date() == min(starts).date():
        return [nearest_day(start, last) for start in starts]
    return starts


def _private_times(headers: Sequence[PetHeader], first: datetime | None, half_life_s: float) -> list[datetime]:
    for name, address in _PRIVATE_TIMES.items():
        times = list(filter(None, (date_time(header, header.private(*address), name) for header in headers)))
        if len(times) < len(headers):
            continue
        if first is None:
            return times
        # Anonymisers shift the public dates and overlook private ones.
        times = [nearest_day(time, first) for time in times]
        if not _agree(min(times), first, half_life_s):
            used = f"{min(times):%H:%M:%S}"
            headers[0].warn(f"{name}, {used}, is used as the start of the scan; the slices begin at {first:%H:%M:%S}.")
        return times
    return []
